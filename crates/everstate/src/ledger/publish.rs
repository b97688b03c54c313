//! Brings the values of live components into the ledger.

mod refusals;
mod sizes;

use std::{mem, num::NonZeroU32};

pub use self::refusals::RefusalCause;
pub(crate) use self::refusals::Undone;
pub(super) use self::{refusals::Refusals, sizes::Widths};
use super::{Change, Ledger, Presence, Slot, tables::Site};
use crate::{
    Cause, Role, Stateful,
    schema::{ComponentId, FieldId},
    stateful::Fields,
    value::{Buffer, Encoded, Reader, WriteError},
};

impl Ledger {
    /// Publishes every field of a component, adding the component if it is new to the entity.
    #[inline]
    pub(crate) fn publish<T: Stateful<E>, E>(
        &mut self,
        slot: Slot,
        component: ComponentId,
        value: &T,
    ) {
        let Some(row) = self.tables.place(slot, component) else {
            return self.insert(slot, component, value);
        };
        let first = self.tables.schema.component(component).field(0);
        for index in 0..T::FIELDS {
            let field = FieldId(first.0 + index as u32);
            self.publish_field(Site { slot, field, place: row }, index, value, Some(Cause::Set));
        }
    }

    /// Like [`publish_field`](Self::publish_field), for the calls that are not worth a copy for each type.
    #[inline(never)]
    pub(super) fn publish_erased<E>(
        &mut self,
        site: Site,
        index: usize,
        value: &dyn Fields<E>,
        cause: Option<Cause>,
    ) -> bool {
        self.publish_field(site, index, value, cause)
    }

    /// Returns whether the field changed. With no `cause`, the change is local and queues no hook.
    #[inline(always)]
    fn publish_field<E>(
        &mut self,
        site: Site,
        index: usize,
        value: &(impl Fields<E> + ?Sized),
        cause: Option<Cause>,
    ) -> bool {
        let encoded = match self.buffer.encode(|writer| value.write(index, writer)) {
            Ok(encoded) => encoded,
            Err(error) => {
                self.refuse_change(site, error);
                return false;
            }
        };
        let is_same = encoded == self.tables.columns[site.field.index()].get(site.place);
        self.refusals.clear(site.slot, site.field);
        if is_same
            || (self.may_be_mirrored(site, cause) && self.is_as_read(site, index, value.fresh()))
        {
            return false;
        }
        self.change(site, cause)
    }

    /// Whether a sweep has come to a field whose stored value may be a server's, [verbatim](Self::mirror).
    #[inline]
    fn may_be_mirrored(&self, site: Site, cause: Option<Cause>) -> bool {
        self.role == Role::Client
            && cause == Some(Cause::Set)
            && self.tables.schema.field(site.field).is_mirrored()
            && !(self.step_log.is_some() && self.withholds_field(site.slot, site.field))
    }

    /// Whether the buffer has what a type makes of the stored value, as a direction does that is brought back to
    /// length 1. That is no write of the game's.
    #[cold]
    fn is_as_read<E>(&self, site: Site, index: usize, mut fresh: Box<dyn Fields<E>>) -> bool {
        let (stored, mut buffer) =
            (self.tables.columns[site.field.index()].get(site.place), Buffer::default());
        fresh.read(index, &mut Reader::new(stored)).is_ok()
            && buffer
                .encode(|writer| fresh.write(index, writer))
                .is_ok_and(|read| read == self.buffer.encoded())
    }

    /// Stores a server's value verbatim if the client need not detect the change. Returns whether it did.
    #[inline]
    pub(super) fn mirror(&mut self, site: Site, value: Encoded<'_>) -> bool {
        let field = self.tables.schema.field(site.field);
        let is_plain = field.is_mirrored() && field.fixed_size == Some(value.bytes.len());
        if is_plain {
            self.tables.columns[site.field.index()].overwrite(site.place, value);
        }
        is_plain
    }

    /// Counts a field as written locally in this tick, with its current value, so that it is sent again.
    pub(crate) fn reassert(&mut self, slot: Slot, field: FieldId) {
        if let Some(site) = self.site(slot, field) {
            self.tables.columns[field.index()].stamp(site.place, self.tick);
            self.changes.push(Change { slot, field, is_local: true });
        }
    }

    /// Stamps a field as changed in this tick, for replication only. The change list is not affected.
    pub(crate) fn restamp(&mut self, slot: Slot, field: FieldId) {
        if let Some(site) = self.site(slot, field) {
            self.tables.columns[field.index()].stamp(site.place, self.tick);
        }
    }

    pub(super) fn site(&self, slot: Slot, field: FieldId) -> Option<Site> {
        let row = self.tables.place(slot, self.tables.schema.field(field).component)?;
        Some(Site { slot, field, place: row })
    }

    /// Stores the buffer as the field's new value, unless it cannot be saved. Returns whether it was stored.
    fn change(&mut self, site: Site, cause: Option<Cause>) -> bool {
        let field = self.tables.schema.field(site.field);
        if let Err(error) = self.buffer.encoded().fitting(field.fixed_size, field.may_refer) {
            self.refuse_change(site, error);
            return false;
        }
        if field.fixed_size.is_none() && field.persist {
            let size = self.buffer.encoded().bytes.len();
            self.widths.note(&self.tables.schema, site.field, size);
            if size > self.tables.columns[site.field.index()].get(site.place).bytes.len()
                && let Some(blob_size) = self.oversize(site.slot, Some((site.field, size)))
            {
                self.refuse_growth(site, blob_size, cause);
                return false;
            }
        }
        let (may_refer, has_hook) = (field.may_refer, field.hook.is_some());
        let cause = if self.step_log.is_some() { self.log_change(site, cause) } else { cause };
        if let (Some(cause), true) = (cause, has_hook) {
            self.queue_hook(site, cause);
        }
        if self.role == Role::Client && cause == Some(Cause::Set) {
            self.note_override(site);
        }
        if may_refer
            && self.buffer.encoded().links
                != self.tables.columns[site.field.index()].get(site.place).links
        {
            self.unlink(site);
            self.link(site);
        }
        self.tables.columns[site.field.index()].set(site.place, self.buffer.encoded(), self.tick);
        let is_local = matches!(cause, None | Some(Cause::Set));
        self.changes.push(Change { slot: site.slot, field: site.field, is_local });
        true
    }

    #[inline(never)]
    pub(super) fn insert<E>(&mut self, slot: Slot, component: ComponentId, value: &dyn Fields<E>) {
        if self.tables.row(slot).presence != Presence::Present {
            return self.note_original(slot, component, value);
        }
        let row = self.allocate(slot, component);
        for (index, field) in self.tables.schema.component(component).fields().enumerate() {
            let encoded = self.buffer.encode(|writer| value.write(index, writer)).map(drop);
            self.fill(Site { slot, field, place: row }, encoded);
        }
        self.log_insertion(slot, component);
        if self.oversize(slot, None).is_some() && self.tables.schema.component(component).persist {
            self.refuse_excess(slot, component);
        }
    }

    fn allocate(&mut self, slot: Slot, component: ComponentId) -> usize {
        self.touch_component(slot, component);
        self.tables.sets.toggle(slot, component, &self.tables.schema);
        let (free, count) = &mut self.free_rows[component.index()];
        let row = free.pop().unwrap_or_else(|| mem::replace(count, *count + 1));
        *self.tables.places[component.index()].get_mut(slot.index()) = NonZeroU32::new(row + 1);
        row as usize
    }

    /// Stores the buffer as the first value of a field.
    pub(super) fn fill(&mut self, site: Site, encoded: Result<(), WriteError>) {
        let (field, column) =
            (self.tables.schema.field(site.field), &mut self.tables.columns[site.field.index()]);
        match encoded
            .and_then(|()| self.buffer.encoded().fitting(field.fixed_size, field.may_refer))
        {
            Ok(value) => {
                column.insert(site.place, value, self.tick);
                self.widths.note(&self.tables.schema, site.field, value.bytes.len());
                self.link(site);
            }
            Err(error) => {
                column.insert(site.place, Encoded { links: &[], ..field.fresh.get() }, self.tick);
                self.refuse(site, error);
            }
        }
    }

    pub(crate) fn remove(&mut self, slot: Slot, component: ComponentId) {
        let Some(row) = self.tables.place(slot, component) else {
            return;
        };
        self.log_removal(slot, component);
        self.keep_own_fields(slot);
        self.touch_component(slot, component);
        self.tables.sets.toggle(slot, component, &self.tables.schema);
        for field in self.tables.schema.component(component).fields() {
            self.unlink(Site { slot, field, place: row });
            self.tables.columns[field.index()].clear(row);
            self.hooks.cancel(slot, field);
            self.refusals.clear(slot, field);
        }
        *self.tables.places[component.index()].get_mut(slot.index()) = None;
        self.free_rows[component.index()].0.push(row as u32);
    }

    /// Adds the references in the buffer to `referrers`.
    fn link(&mut self, site: Site) {
        for link in self.buffer.encoded().links {
            self.referrers.insert((link.target, site.slot, site.field));
        }
    }

    /// Removes the references in the field's stored value from `referrers`.
    pub(super) fn unlink(&mut self, site: Site) {
        for link in self.tables.columns[site.field.index()].get(site.place).links {
            self.referrers.remove(&(link.target, site.slot, site.field));
            self.released.push(link.target);
        }
    }
}
