//! Reads a cut many entities at a time, for a save of the whole world.

use std::ops::Range;

use super::{Slot, Tables, column::Column, paged::PAGE};
use crate::{
    schema::{ComponentId, FieldId},
    value::Encoded,
};

impl Tables {
    /// Gives a cut its own copy of the columns that were written last, since the next tick is likely
    /// to write them again. Another thread can do so before that tick, which then has none to make.
    pub(crate) fn unshare_busy_columns(&mut self) {
        let last = self.columns.iter().map(|it| it.written_at).max().filter(|it| it.0 > 0);
        self.columns.iter_mut().filter(|it| Some(it.written_at) == last).for_each(Column::unshare);
    }

    /// Every slot, in order, in runs whose entities have the same marks and the same of these components. One
    /// that may have a tie or a spot is in a run by itself.
    pub(crate) fn runs(&self, components: &[ComponentId]) -> impl Iterator<Item = Range<u32>> {
        let end = self.slot_count as usize + 1;
        (0..end.div_ceil(PAGE)).flat_map(move |number| {
            let is_special = self.ties.page(number).is_some() || self.spots.page(number).is_some();
            let mut differs = [is_special; PAGE];
            let mut note = |pairs: &mut dyn Iterator<Item = bool>| {
                differs[1..].iter_mut().zip(pairs).for_each(|(it, differs)| *it |= differs);
            };
            if let Some(rows) = self.rows.page(number) {
                note(&mut rows.array_windows().map(|[a, b]| a.marks != b.marks));
            }
            for places in components.iter().filter_map(|id| self.places[id.index()].page(number)) {
                if places.iter().fold(false, |any, it| any | it.is_none()) {
                    note(&mut places.array_windows().map(|[a, b]| a.is_some() != b.is_some()));
                }
            }
            let (first, end) = ((number * PAGE).max(1), end.min((number + 1) * PAGE));
            let starts = (first..end).filter(|&it| it == first || differs[it % PAGE]);
            let edges = Vec::from_iter(starts.chain([end]).map(|it| it as u32));
            Vec::from_iter(edges.array_windows().map(|&[start, end]| start..end))
        })
    }

    /// Whether all of a field's values are known to be no larger than a cell.
    pub(crate) fn is_short(&self, field: FieldId) -> bool {
        self.columns[field.index()].is_short()
    }

    /// Where the values of these entities are, all of which have the component.
    pub(crate) fn find_places(&self, slots: &[Slot], component: ComponentId, out: &mut Vec<u32>) {
        let places = &self.places[component.index()];
        out.clear();
        out.extend(slots.iter().map(|it| places.get(it.index()).map_or(0, |it| it.get() - 1)));
    }

    /// The values of a field at these places.
    pub(crate) fn values(
        &self,
        field: FieldId,
        places: &[u32],
    ) -> impl Iterator<Item = Encoded<'_>> {
        let column = &self.columns[field.index()];
        places.iter().map(move |&place| column.get(place as usize))
    }

    /// Like [`values`](Self::values), for a field of a fixed size, and only their bytes.
    pub(crate) fn append_values(&self, field: FieldId, places: &[u32], out: &mut Vec<u8>) {
        self.columns[field.index()].append(places, out);
    }
}
