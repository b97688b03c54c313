//! Saved entities that are alike, and so are checked and spawned without ever being records.

use std::sync::Arc;

use super::targets::{Exists, target};
use crate::{
    Handle,
    evolution::{NoteKind, Notes, Remark},
    ledger::{Batch, Key, Ledger, Marks, Sink, Slot},
    schema::{ComponentId, FieldId},
    value::{Link, Links, Series},
};

/// How many are given a component at once. What an engine moves about for them stays in the cache.
const STRIDE: usize = 1024;

/// Roots with no place and no prefab, that were saved as this build would save them and can be read.
#[derive(Debug)]
pub(crate) struct ColumnBatch {
    /// Those of its whole file. A link's target has an index in here, or else is to nothing.
    pub(crate) keys: Arc<Vec<Key>>,
    /// The index of each entity's key.
    pub(crate) members: Vec<u32>,
    pub(crate) replicated: bool,
    /// In the order of their names.
    pub(crate) components: Vec<ComponentId>,
    /// Every persisted field of those, in order.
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

    /// A column batch comes only into a world that has been cleared for it, so none of its keys is there.
    pub(super) fn admit(&self, ledger: &mut Ledger, sink: &mut dyn Sink) -> Admitted<'_> {
        let (slots, entities) = ledger.admit_all(self.keys(), self.marks(), sink);
        Admitted { column_batch: self, slots, entities }
    }

    /// `slots` are its own.
    pub(crate) fn arrive(&self, slots: &[Slot], ledger: &Ledger, sink: &mut dyn Sink) {
        for slots in slots.chunks(STRIDE) {
            let entities = Vec::from_iter(slots.iter().map(|&slot| ledger.tables.row(slot).handle));
            sink.arrive_all(&entities, self.marks(), &self.components);
        }
    }
}

/// Gives the column batches of one file their state, once all that they can refer to has been admitted.
pub(super) fn fill(
    column_batches: &[Admitted<'_>],
    exists: Exists<'_>,
    notes: &mut Notes,
    (ledger, sink): (&mut Ledger, &mut dyn Sink),
) {
    let mut by_index =
        vec![None; column_batches.first().map_or(0, |it| it.column_batch.keys.len())];
    for (&index, &entity) in
        column_batches.iter().flat_map(|it| it.column_batch.members.iter().zip(&it.entities))
    {
        by_index[index as usize] = Some(entity);
    }
    column_batches
        .iter()
        .for_each(|column_batch| column_batch.fill(&by_index, exists, notes, (ledger, sink)));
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
        let (column_batch, schema) = (self.column_batch, ledger.tables.schema.clone());
        let mut resolve = |field: FieldId, saved: &Links| {
            let mut links = Links::default();
            for (&row, link) in saved.rows.iter().zip(&saved.links) {
                let index = link.target.index as usize;
                let batched = by_index.get(index).copied().flatten();
                match batched
                    .or_else(|| target(column_batch.keys.get(index)?, exists, ledger, sink))
                {
                    Some(target) => links.push(row as usize, Link { target, ..*link }),
                    None => {
                        let field = schema.field(field);
                        let name = &schema.component(field.component).name;
                        let remark = Remark::new(NoteKind::Dangling, name, field.own_name());
                        notes.add(
                            &column_batch.keys[column_batch.members[row as usize] as usize]
                                .to_string(),
                            &remark,
                        );
                    }
                }
            }
            links
        };
        let saved = Vec::from_iter(
            column_batch.values.iter().map(|(id, it)| (*id, it, resolve(*id, &it.links))),
        );

        for start in (0..self.slots.len()).step_by(STRIDE) {
            let rows = start..self.slots.len().min(start + STRIDE);
            let (slots, entities) = (&self.slots[rows.clone()], &self.entities[rows.clone()]);
            let mut rest = &saved[..];
            for &component in &column_batch.components {
                let count = rest.iter().take_while(|it| schema.field(it.0).component == component);
                let fields = rest.split_off(..count.count()).unwrap_or_default();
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
