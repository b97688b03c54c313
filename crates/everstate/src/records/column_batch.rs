//! Saved entities of the same shape, which are checked and spawned by column and never become records.

use std::sync::Arc;

use super::targets::{Exists, target};
use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    ledger::{Batch, Key, Ledger, Marks, Sink, Slot},
    schema::{ComponentId, FieldId},
    value::{Link, Links, Series},
};

/// How many entities get a component at once: few enough that the data that an engine moves stays in the cache.
const STRIDE: usize = 1024;

/// Readable root entities with no place and no prefab, that were saved as this build would save them.
#[derive(Debug)]
pub(crate) struct ColumnBatch {
    /// All keys of the file. A link's target is an index into these, and an index out of range means no target.
    pub(crate) keys: Arc<Vec<Key>>,
    /// The index of each entity's key.
    pub(crate) members: Vec<u32>,
    pub(crate) replicated: bool,
    /// The entities' components, in the order of their names.
    pub(crate) components: Vec<ComponentId>,
    /// Every persisted field of `components`, in order.
    pub(crate) values: Vec<(FieldId, Series)>,
}

/// A column batch whose entities exist, and are empty.
pub(super) struct Admitted<'a> {
    column_batch: &'a ColumnBatch,
    pub(super) slots: Vec<Slot>,
    entities: Vec<Handle>,
}

impl ColumnBatch {
    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.members.iter().map(|&index| &self.keys[index as usize])
    }

    fn marks(&self) -> Marks {
        Marks::new(true, self.replicated)
    }

    /// Spawns the entities, empty. The world has been cleared for the load, so none of their keys is in use.
    pub(super) fn admit(&self, ledger: &mut Ledger, sink: &mut dyn Sink) -> Admitted<'_> {
        let (slots, entities) = ledger.admit_all(self.keys(), self.marks(), sink);
        Admitted { column_batch: self, slots, entities }
    }

    /// Tells the sink that the entities have arrived. `slots` are the slots of this batch's entities.
    pub(crate) fn arrive(&self, slots: &[Slot], ledger: &Ledger, sink: &mut dyn Sink) {
        for slots in slots.chunks(STRIDE) {
            let entities = Vec::from_iter(slots.iter().map(|&slot| ledger.tables.row(slot).handle));
            sink.arrive_all(&entities, self.marks(), &self.components);
        }
    }
}

/// Gives the column batches of one file their state, once all that they can refer to has been admitted.
pub(super) fn fill(
    batches: &[Admitted<'_>],
    exists: Exists<'_>,
    notes: &mut Notes,
    (ledger, sink): (&mut Ledger, &mut dyn Sink),
) {
    let key_count = batches.first().map_or(0, |batch| batch.column_batch.keys.len());
    let mut by_index = vec![None; key_count];
    for batch in batches {
        for (&index, &entity) in batch.column_batch.members.iter().zip(&batch.entities) {
            by_index[index as usize] = Some(entity);
        }
    }
    batches.iter().for_each(|batch| batch.fill(&by_index, exists, notes, (ledger, sink)));
    ledger.index_references();
}

impl Admitted<'_> {
    fn fill(
        &self,
        by_index: &[Option<Handle>],
        exists: Exists<'_>,
        notes: &mut Notes,
        (ledger, sink): (&mut Ledger, &mut dyn Sink),
    ) {
        let (batch, schema) = (self.column_batch, ledger.tables.schema.clone());
        let mut resolve = |field: FieldId, saved: &Links| {
            let mut links = Links::default();
            for (&row, link) in saved.rows.iter().zip(&saved.links) {
                let index = link.target.index as usize;
                let batched = by_index.get(index).copied().flatten();
                match batched.or_else(|| target(batch.keys.get(index)?, exists, ledger, sink)) {
                    Some(target) => links.push(row as usize, Link { target, ..*link }),
                    None => {
                        let field = schema.field(field);
                        let name = &schema.component(field.component).name;
                        let remark = Remark::new(NoteKind::Dangling, name, field.own_name());
                        let key = &batch.keys[batch.members[row as usize] as usize];
                        notes.add(&key.to_string(), &remark);
                    }
                }
            }
            links
        };
        let saved = Vec::from_iter(
            batch.values.iter().map(|(id, series)| (*id, series, resolve(*id, &series.links))),
        );

        for start in (0..self.slots.len()).step_by(STRIDE) {
            let rows = start..self.slots.len().min(start + STRIDE);
            let (slots, entities) = (&self.slots[rows.clone()], &self.entities[rows.clone()]);
            let mut rest = &saved[..];
            for &component in &batch.components {
                let own =
                    rest.iter().take_while(|(id, ..)| schema.field(*id).component == component);
                let fields = rest.split_off(..own.count()).unwrap_or_default();
                sink.insert_all(Batch {
                    ledger,
                    component,
                    slots,
                    entities,
                    rows: rows.clone(),
                    fields,
                });
            }
        }
    }
}
