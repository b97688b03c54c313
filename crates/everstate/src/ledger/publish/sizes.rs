//! Whether an entity's state still fits in a blob.

use crate::{
    blob,
    ledger::{Ledger, Slot},
    schema::{FieldId, Schema},
};

/// The largest size that each field has had on any entity. While all of those together fit in one blob, as
/// they do in nearly every world, no entity has to be measured.
#[derive(Debug)]
pub(in crate::ledger) struct Widths {
    /// By field. A field that is not persisted has `usize::MAX`, so it never adds to `blob_size`.
    widest: Vec<usize>,
    blob_size: usize,
}

impl Widths {
    pub(in crate::ledger) fn new(schema: &Schema) -> Self {
        let mut widths = Self { widest: Vec::new(), blob_size: blob::HEADER_SIZE };
        for (_, field) in schema.fields() {
            let size = field.fixed_size.unwrap_or(field.fresh.get().bytes.len());
            widths.widest.push(if field.persist { size } else { usize::MAX });
            widths.blob_size += if field.persist { blob::entry_size(&field.name, size) } else { 0 };
        }
        widths
    }

    #[inline]
    pub(in crate::ledger) fn note(&mut self, schema: &Schema, field: FieldId, size: usize) {
        if size > self.widest[field.index()] {
            self.widen(schema, field, size);
        }
    }

    #[cold]
    fn widen(&mut self, schema: &Schema, field: FieldId, size: usize) {
        let (name, widest) = (&schema.field(field).name, &mut self.widest[field.index()]);
        let growth = blob::entry_size(name, size) - blob::entry_size(name, *widest);
        (*widest, self.blob_size) = (size, self.blob_size.saturating_add(growth));
    }
}

impl Ledger {
    /// Returns a persistent entity's blob size, if over the limit. `resized` overrides one field's size.
    #[inline]
    pub(super) fn oversize(&self, slot: Slot, resized: Option<(FieldId, usize)>) -> Option<usize> {
        let may_be_over = self.widths.blob_size > blob::MAX_SIZE
            || (self.has_unknown_data && self.tables.relations(slot).unknown_data.is_some());
        (may_be_over && self.tables.row(slot).marks.persistent)
            .then(|| self.blob_size(slot, resized))
            .filter(|&size| size > blob::MAX_SIZE)
    }

    #[cold]
    fn blob_size(&self, slot: Slot, resized: Option<(FieldId, usize)>) -> usize {
        let tables = &self.tables;
        let unknown_data = tables.relations(slot).unknown_data.as_deref();
        let mut total = blob::HEADER_SIZE;
        for id in tables.fields(slot).filter(|&id| tables.schema.field(id).persist) {
            let (field, value) =
                (tables.schema.field(id), tables.value(slot, id).unwrap_or_default());
            let size = resized
                .filter(|&(other, _)| other == id)
                .map_or(value.bytes.len(), |(_, size)| size);
            let extras =
                unknown_data.and_then(|data| data.nested.iter().find(|nested| nested.0 == id));
            let merged = extras.and_then(|(_, extras)| extras.merge(value).ok());
            let unknown = merged.map_or(0, |(merged, _)| {
                merged.get().bytes.len().saturating_sub(value.bytes.len())
            });
            if size > 0 || !field.is_handwritten() {
                total += blob::entry_size(&field.name, size + unknown);
            }
        }
        let unknown = unknown_data.into_iter().flat_map(|data| data.rest.entries());
        let sizes =
            unknown.map(|(_, name, entry)| blob::entry_size(&name, entry.value.get().bytes.len()));
        total + sizes.sum::<usize>()
    }
}
