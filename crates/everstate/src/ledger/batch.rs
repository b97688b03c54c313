//! Inserts many new entities of the same shape into the ledger and the engine, a column at a time.

use std::{num::NonZeroU32, ops::Range};

use super::{Incoming, Ledger, Patch, Slot, Source, tables::Site};
use crate::{
    Cause, Handle, Stateful,
    schema::{ComponentId, FieldId},
    value::{Encoded, Links, Reader, Series},
};

/// The saved values of a field, with their references resolved to entities of this world.
pub(crate) type Saved<'a> = (FieldId, &'a Series, Links);

/// One component, as it was saved, for each of some entities that have just been
/// [reserved](super::Sink::reserve_all).
#[derive(Debug)]
pub struct Batch<'a> {
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) component: ComponentId,
    pub(crate) slots: &'a [Slot],
    pub(crate) entities: &'a [Handle],
    /// The rows of `fields` that belong to these entities.
    pub(crate) rows: Range<usize>,
    pub(crate) fields: &'a [Saved<'a>],
}

impl<'a> Batch<'a> {
    /// The component to insert.
    pub fn component(&self) -> ComponentId {
        self.component
    }

    /// The entities to insert the component on.
    pub fn entities(&self) -> &'a [Handle] {
        self.entities
    }

    /// Calls `apply` for each entity, with the arguments that [`Sink::patch`](super::Sink::patch) would be given.
    pub fn for_each(self, mut apply: impl FnMut(Handle, Patch<'_>)) {
        let mut incoming = Incoming::default();
        for (&slot, row) in self.slots.iter().zip(self.rows) {
            for (field, series, links) in self.fields {
                for value in series.values(row..row + 1, links) {
                    incoming.push(*field, value.bytes, value.links.iter().copied());
                }
            }
            let done =
                incoming.insert_with(self.ledger, slot, self.component, Source::Store, &mut apply);
            self.ledger.mark_loaded(slot, false);
            if let Err(error) = done {
                tracing::error!("a saved value was checked, and yet {error}");
            }
        }
    }

    /// Returns the component of each entity, in order, for the caller to insert. This equals applying each
    /// patch to a default value, so the entities must all exist and lack the component.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as this component.
    pub fn build<T: Stateful<E>, E>(self) -> Vec<T> {
        let Self { ledger, component, slots, rows, fields, .. } = self;
        ledger.tables.schema.expect::<T>(component);
        let mut values = Vec::from_iter(slots.iter().map(|_| T::default()));
        for &(field, series, ref links) in fields {
            let described = ledger.tables.schema.field(field);
            let index = described.index;
            if described.hook.is_some() {
                for (&slot, fresh) in slots.iter().zip(&values) {
                    ledger.queue_first_hook(slot, field, fresh, Cause::Restore);
                }
            }
            for (value, saved) in values.iter_mut().zip(series.values(rows.clone(), links)) {
                if let Err(error) = value.read_field(index, &mut Reader::new(saved)) {
                    let name = &ledger.tables.schema.field(field).name;
                    tracing::error!(
                        "a saved value was checked, and yet {name} cannot be read: {error}"
                    );
                }
            }
        }
        ledger.insert_all(component, slots, &values);
        values
    }
}

impl Ledger {
    /// Indexes the references of all batches, after the last. One sort is far quicker than separate inserts.
    pub(crate) fn index_references(&mut self) {
        if !self.unindexed.is_empty() {
            self.referrers.append(&mut std::mem::take(&mut self.unindexed).into_iter().collect());
        }
    }

    /// Reserves capacity for `count` more entities.
    pub(crate) fn reserve(&mut self, count: usize) {
        self.touches.reserve(count);
    }

    /// Like [`insert`](Self::insert), for entities that were admitted in this tick.
    fn insert_all<T: Stateful<E>, E>(
        &mut self,
        component: ComponentId,
        slots: &[Slot],
        values: &[T],
    ) {
        // Free rows are reused first.
        let reused = self.free_rows[component.index()].0.len().min(slots.len());
        for (&slot, value) in slots[..reused].iter().zip(values) {
            self.insert(slot, component, value);
            self.mark_loaded(slot, false);
        }
        let (slots, values) = (&slots[reused..], &values[reused..]);
        let count = &mut self.free_rows[component.index()].1;
        let first = std::mem::replace(count, *count + slots.len() as u32);
        for (slot, number) in slots.iter().zip(first + 1..) {
            *self.tables.places[component.index()].get_mut(slot.index()) = NonZeroU32::new(number);
        }

        let (schema, mut refused) = (self.tables.schema.clone(), Vec::new());
        for (index, id) in schema.component(component).fields().enumerate() {
            let (field, Self { tables, buffer, unindexed, widths, tick, .. }) =
                (schema.field(id), &mut *self);
            tables.columns[id.index()].extend(values.len(), *tick, |row, page| {
                let encoded = buffer.encode(|writer| values[row].write_field(index, writer));
                match encoded.and_then(|value| value.fitting(field.fixed_size, field.may_refer)) {
                    Ok(value) => {
                        for link in value.links {
                            unindexed.push((link.target, slots[row], id));
                        }
                        widths.note(&schema, id, value.bytes.len());
                        page.push(value);
                    }
                    Err(error) => {
                        page.push(Encoded { links: &[], ..field.fresh.get() });
                        let site =
                            Site { slot: slots[row], field: id, place: first as usize + row };
                        refused.push((site, error));
                    }
                }
            });
        }
        refused.into_iter().for_each(|(site, error)| self.refuse(site, error));
    }
}
