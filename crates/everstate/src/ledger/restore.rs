//! Puts saved values into the ledger a column at a time, and from there into the engine an entity at a time.

use std::num::NonZeroU32;

use super::{Ledger, Patches, SavedColumn, Sink, Slot, tables::Site};
use crate::{
    Cause,
    schema::{ComponentId, Schema},
    stateful::Fields,
    value::{Encoded, Reader},
};

/// The saved components of a batch of entities.
#[derive(Debug)]
pub(crate) struct SavedComponents<'a> {
    components: &'a [ComponentId],
    /// In the order of `components`.
    columns: Vec<SavedColumn<'a>>,
    /// Where each set of components that are inserted together ends.
    step_ends: Vec<usize>,
    /// Whether the ledger has been given the values.
    is_in_ledger: bool,
    is_observed: bool,
}

impl<'a> SavedComponents<'a> {
    /// Copies the values into the ledger, if the entities are empty. Otherwise their patches update the ledger.
    pub(crate) fn new(
        ledger: &mut Ledger,
        slots: &[Slot],
        components: &'a [ComponentId],
        columns: Vec<SavedColumn<'a>>,
        sink: &dyn Sink,
    ) -> Self {
        let tables = &ledger.tables;
        // A type that is written by hand may read bytes that it would never write.
        let fits = |column: &SavedColumn<'_>| {
            let field = tables.schema.field(column.field);
            field.fixed_size.is_none_or(|size| column.series.same_size() == Some(size))
                && (field.may_refer || column.links.links.is_empty())
        };
        let is_in_ledger = columns.iter().all(fits)
            && slots.iter().all(|&slot| tables.component_list(slot).is_empty());
        if is_in_ledger {
            ledger.add_components(slots, components, &columns);
        }
        let observed = Vec::from_iter(components.iter().map(|&id| sink.is_observed(id)));
        let step_ends = step_ends(components, &observed, &columns, &ledger.tables.schema);
        Self { components, columns, step_ends, is_in_ledger, is_observed: observed.contains(&true) }
    }

    /// Whether inserting any of the components runs the game's code.
    pub(crate) fn is_observed(&self) -> bool {
        self.is_observed
    }

    pub(crate) fn has_references(&self) -> bool {
        self.columns.iter().any(|column| !column.links.links.is_empty())
    }

    /// Gives the engine's entity the components in this row of the batch.
    pub(crate) fn restore(&self, slot: Slot, row: usize, ledger: &mut Ledger, sink: &mut dyn Sink) {
        let (entity, mut start, mut rest) = (ledger.tables.row(slot).handle, 0, &self.columns[..]);
        for &end in &self.step_ends {
            let (components, is_last) = (
                &self.components[std::mem::replace(&mut start, end)..end],
                end == self.components.len(),
            );
            let is_here = |column: &&SavedColumn<'_>| components.contains(&column.component);
            let count = if is_last { rest.len() } else { rest.iter().take_while(is_here).count() };
            let (columns, is_in_ledger) =
                (rest.split_off(..count).unwrap_or_default(), self.is_in_ledger);
            let patches = Patches { ledger, slot, components, columns, row, is_in_ledger, is_last };
            for replaced in sink.restore(entity, patches) {
                if self.components[..end].contains(&replaced) {
                    self.restore_again((slot, row), replaced, ledger, sink);
                }
            }
        }
    }

    fn restore_again(
        &self,
        (slot, row): (Slot, usize),
        component: ComponentId,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) {
        let first = self.columns.iter().take_while(|column| column.component != component).count();
        let (entity, components, columns) =
            (ledger.tables.row(slot).handle, &[component], &self.columns[first..]);
        Patches { ledger, slot, components, columns, row, is_in_ledger: false, is_last: false }
            .for_each(|patch| sink.patch(entity, patch));
    }
}

/// Components are inserted together where that gives what inserting them one by one would. It does not after one
/// whose observer may insert a default, which the saved value has to override. Nor does it for a component that an
/// earlier one requires, and so makes with data that may not have been saved.
fn step_ends(
    components: &[ComponentId],
    observed: &[bool],
    columns: &[SavedColumn<'_>],
    schema: &Schema,
) -> Vec<usize> {
    let (mut ends, mut start) = (Vec::new(), 0);
    for (index, &id) in components.iter().enumerate().skip(1) {
        let component = schema.component(id);
        let is_required = components[start..index]
            .iter()
            .any(|&earlier| schema.component(earlier).insertion.requires.contains(&id));
        let saved = || columns.iter().filter(|column| column.component == id).count();
        let is_all_saved =
            || component.insertion.is_all_tracked && saved() == component.fields().count();
        if observed[index - 1] || (is_required && !is_all_saved()) {
            ends.push(index);
            start = index;
        }
    }
    ends.push(components.len());
    ends
}

impl Ledger {
    /// Gives empty entities their components. A field that was not saved gets its default.
    fn add_components(
        &mut self,
        slots: &[Slot],
        components: &[ComponentId],
        saved: &[SavedColumn<'_>],
    ) {
        let schema = self.tables.schema.clone();
        let set = self.tables.sets.intern(components, &schema);
        for &slot in slots {
            self.tables.sets.assign(slot, set);
            if self.was_present(slot) {
                components.iter().for_each(|&component| self.touch_component(slot, component));
            }
        }
        for &component in components {
            let (free, count) = &mut self.free_rows[component.index()];
            let reused = free.split_off(free.len().saturating_sub(slots.len()));
            let added = slots.len() - reused.len();
            let rows = reused.iter().copied().chain(*count..);
            for (slot, row) in slots.iter().zip(rows) {
                *self.tables.places[component.index()].get_mut(slot.index()) =
                    NonZeroU32::new(row + 1);
            }
            *count += added as u32;
            for id in schema.component(component).fields() {
                let column = &mut self.tables.columns[id.index()];
                let Some(SavedColumn { series, links, .. }) =
                    saved.iter().find(|saved| saved.field == id)
                else {
                    let fresh = Encoded { links: &[], ..schema.field(id).fresh.get() };
                    column.insert_all(&reused, added, std::iter::repeat(fresh), self.tick);
                    continue;
                };
                column.insert_all(&reused, added, series.values(0..slots.len(), links), self.tick);
                self.widths.note(&schema, id, series.largest_size());
                let rows = links.rows.iter().zip(&links.links);
                self.unindexed
                    .extend(rows.map(|(&row, link)| (link.target, slots[row as usize], id)));
            }
        }
    }

    /// Indexes the references of all batches, after the last.
    pub(crate) fn index_references(&mut self) {
        let mut new = std::mem::take(&mut self.unindexed);
        // A merge takes time for the old references too, and is then far quicker for each than an insert.
        if new.len() > self.referrers.len() / 8 {
            self.referrers.append(&mut new.into_iter().collect());
        } else {
            new.sort_unstable();
            self.referrers.extend(new);
        }
    }

    /// Reads the `saved` fields of a new component from the ledger into the engine's value. Where the value may
    /// still differ from the ledger's, or with `checks_values`, the ledger then takes the engine's.
    #[inline(never)]
    pub(super) fn restore<E>(
        &mut self,
        slot: Slot,
        component: ComponentId,
        saved: &[SavedColumn<'_>],
        value: &mut dyn Fields<E>,
        checks_values: bool,
    ) {
        let Some(row) = self.tables.place(slot, component) else {
            return;
        };
        let fields = self.tables.schema.component(component).fields();
        let mut is_exact = !checks_values && fields.clone().count() == saved.len();
        for &SavedColumn { field: id, .. } in saved {
            self.queue_first_hook(slot, id, value, Cause::Restore);
            let field = self.tables.schema.field(id);
            let stored = self.tables.columns[id.index()].get(row);
            is_exact &= field.has_one_encoding;
            if let Err(error) = value.read(field.index, &mut Reader::new(stored)) {
                tracing::error!(
                    "a saved value was checked, and yet {} cannot be read: {error}",
                    field.name
                );
                is_exact = false;
            }
        }
        for (index, field) in fields.enumerate().filter(|_| !is_exact) {
            self.correct(Site { slot, field, place: row }, index, value);
        }
    }

    /// Replaces the first value of a field with the engine's, which counts as no change.
    fn correct<E>(&mut self, site: Site, index: usize, value: &dyn Fields<E>) {
        let field = self.tables.schema.field(site.field);
        let encoded = self.buffer.encode(|writer| value.write(index, writer));
        let encoded = encoded.and_then(|value| value.fitting(field.fixed_size, field.may_refer));
        if encoded
            .as_ref()
            .is_ok_and(|&new| new == self.tables.columns[site.field.index()].get(site.place))
        {
            return;
        }
        let encoded = encoded.map(drop);
        self.unlink(site);
        self.fill(site, encoded);
    }
}
