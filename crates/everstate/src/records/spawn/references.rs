//! Finds the entities that saved references are to.

use foldhash::HashMap;

use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    ledger::{
        Birth, Edge, Key, Ledger, Presence, SavedColumn, Sink, Slot, is_stale, targets_first,
    },
    records::{ColumnBatch, SavedEntities},
    value::{Link, Links},
};

/// Returns whether an entity that is not in the ledger exists elsewhere.
pub(crate) type Exists<'a> = &'a dyn Fn(&Ledger, &Key) -> bool;

/// Resolves the references of one load, all of whose entities have been admitted.
pub(super) struct References<'a> {
    exists: Exists<'a>,
    /// The births of the entities being spawned, whose birth components may not have been inserted yet.
    births: HashMap<Slot, Birth>,
    /// Each reference to an entity that is in play: its referrer, its target, and whether it is in a collection.
    found: Vec<(Slot, Slot, bool)>,
}

impl<'a> References<'a> {
    pub(super) fn new(entities: &SavedEntities, slots: &[Slot], exists: Exists<'a>) -> Self {
        let births =
            entities.iter().zip(slots).filter_map(|(entity, &slot)| Some((slot, entity.birth()?)));
        Self { exists, births: births.collect(), found: Vec::new() }
    }

    /// Returns a batch's columns, with their references pointing at entities of this world.
    pub(super) fn resolve<'b>(
        &mut self,
        batch: &'b ColumnBatch,
        slots: &[Slot],
        notes: &mut Notes,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Vec<SavedColumn<'b>> {
        let schema = ledger.tables.schema.clone();
        let columns =
            batch.likeness.fields.iter().zip(&batch.columns.values).map(|(&id, series)| {
                let (field, mut links) = (schema.field(id), Links::default());
                for (&row, link) in series.links.rows.iter().zip(&series.links.links) {
                    let (row, named) = (row as usize, batch.target(link.target));
                    let Some(target) =
                        named.and_then(|(key, birth)| self.target(key, birth, ledger, sink))
                    else {
                        let remark = Remark::new(
                            NoteKind::Dangling,
                            &schema.component(field.component).name,
                            field.own_name(),
                        );
                        notes.add(&batch.columns.keys[row].to_string(), &remark);
                        continue;
                    };
                    links.push(row, Link { target, ..*link });
                    let present = ledger.tables.present(target);
                    self.found
                        .extend(present.map(|target| (slots[row], target, field.has_collection)));
                }
                SavedColumn { component: field.component, field: id, series, links }
            });
        columns.collect()
    }

    /// Returns the entity with this key and birth, a stand-in if it is elsewhere, or `None` if it does not exist.
    fn target(
        &self,
        key: &Key,
        birth: Option<Birth>,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Option<Handle> {
        // The reference may have been made to an earlier entity with the key, or to a later one.
        if let Some(slot) = birth.and_then(|_| ledger.find(key)) {
            let known = self.births.get(&slot).copied().or_else(|| ledger.tables.birth(slot));
            match ledger.tables.row(slot).presence {
                Presence::Absent if known.is_some() && known < birth => {
                    ledger.drop_stand_in_for(key, sink)
                }
                _ if is_stale(birth, known) => return None,
                _ => {}
            }
        }
        let handle = match ledger.find(key) {
            Some(slot) => ledger.tables.row(slot).handle,
            None => (self.exists)(ledger, key).then(|| ledger.resolve(key.clone(), sink))?,
        };
        let is_unknown = |&slot: &Slot| ledger.tables.birth(slot).is_none();
        if let Some(stand_in) = birth.and_then(|_| ledger.tables.slot(handle)).filter(is_unknown) {
            ledger.set_birth(stand_in, birth);
        }
        Some(handle)
    }

    /// Returns the indices of `slots`, with each entity after those that it refers to.
    pub(super) fn fill_order(mut self, slots: &[Slot], ledger: &Ledger) -> Vec<usize> {
        self.found.retain(|&(_, target, _)| ledger.is_touched(target));
        let count = if self.found.is_empty() { 0 } else { slots.len() };
        let indices = HashMap::from_iter(slots[..count].iter().copied().zip(0u32..));
        let index = |slot| indices.get(&slot).map(|&index| index as usize);
        let edge =
            |(from, to, is_listed)| Some(Edge { to: index(to)?, from: index(from)?, is_listed });
        targets_first(slots.len(), self.found.into_iter().filter_map(edge).collect())
    }
}

/// Resolves one reference that is no part of a load.
pub(in crate::records) fn find_target(
    key: &Key,
    birth: Option<Birth>,
    exists: Exists<'_>,
    ledger: &mut Ledger,
    sink: &mut dyn Sink,
) -> Option<Handle> {
    References::new(&SavedEntities::default(), &[], exists).target(key, birth, ledger, sink)
}
