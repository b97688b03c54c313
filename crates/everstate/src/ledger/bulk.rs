//! Reads the ledger many entities at a time, for a save or an unload.

use super::{Slot, Tables};
use crate::{
    schema::{ComponentId, FieldId},
    value::Encoded,
};

impl Tables {
    /// Gives a cut its own copy of the columns that were written last, since the next tick is likely to write
    /// them again. If another thread does this before that tick, the tick has no pages to copy.
    #[cfg(feature = "files")]
    pub(crate) fn unshare_busy_columns(&mut self) {
        let last = self.columns.iter().map(|column| column.written_at).max().filter(|at| at.0 > 0);
        let busy = self.columns.iter_mut().filter(|column| Some(column.written_at) == last);
        busy.for_each(super::column::Column::unshare);
    }

    /// Whether all of a field's values are known to fit in a `Cell` without allocating.
    pub(crate) fn is_short(&self, field: FieldId) -> bool {
        self.columns[field.index()].is_short()
    }

    /// Fills `out` with the row of each entity in the component's columns. Every entity must have the component.
    pub(crate) fn find_rows(&self, slots: &[Slot], component: ComponentId, out: &mut Vec<u32>) {
        let rows = &self.places[component.index()];
        out.clear();
        out.extend(slots.iter().map(|slot| rows.get(slot.index()).map_or(0, |row| row.get() - 1)));
    }

    /// Yields a field's values in these rows.
    pub(crate) fn values(&self, field: FieldId, rows: &[u32]) -> impl Iterator<Item = Encoded<'_>> {
        let column = &self.columns[field.index()];
        rows.iter().map(move |&row| column.get(row as usize))
    }

    /// Like [`values`](Self::values), for a field of a fixed size. Appends the values' bytes to `out`.
    pub(crate) fn append_values(&self, field: FieldId, rows: &[u32], out: &mut Vec<u8>) {
        self.columns[field.index()].append(rows, out);
    }
}
