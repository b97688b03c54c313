//! The server's values of the fields that a client has written without the right to.

use std::{collections::BTreeMap, time::Duration};

use super::{Ledger, Slot, tables::Site};
use crate::{
    Handle,
    schema::{ComponentId, FieldId},
    value::Cell,
};

/// How long a client's write to a server-owned field lasts, from when the ledger last saw the field change.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Override {
    entity: Handle,
    confirmed: Cell,
    /// None until the tick that follows the latest write.
    expires_at: Option<Duration>,
}

#[derive(Debug, Default)]
pub(super) struct Overrides(BTreeMap<(Slot, FieldId), Override>);

impl Overrides {
    /// Drops a field's override, because the server has sent its value.
    #[inline]
    pub(super) fn confirm(&mut self, slot: Slot, field: FieldId) {
        if !self.0.is_empty() {
            self.0.remove(&(slot, field));
        }
    }
}

impl Ledger {
    /// Whether a client may write a field for good: it is the owner's, or the server sends no changes of it.
    pub(crate) fn is_clients_own(&self, slot: Slot, field: FieldId) -> bool {
        let (field, is_owner) =
            (self.tables.schema.field(field), self.tables.relations(slot).owner.is_some());
        !field.is_updated() || !field.is_sent_to(is_owner) || (is_owner && field.is_from_owner())
    }

    /// Saves a field's stored value, which the client's game is about to replace, if only the server may
    /// write the field. A predicted field is left to its next correction.
    #[cold]
    pub(super) fn note_override(&mut self, site: Site) {
        if self.is_clients_own(site.slot, site.field) || self.withholds_field(site.slot, site.field)
        {
            return;
        }
        let entity = self.tables.row(site.slot).handle;
        let stored = self.tables.columns[site.field.index()].get(site.place);
        let entry = self.overrides.0.entry((site.slot, site.field));
        let fresh = || Override { entity, confirmed: Cell::new(stored), expires_at: None };
        entry.or_insert_with(fresh).expires_at = None;
    }

    /// Drops the overrides of a component, because the server has sent all of it.
    pub(crate) fn confirm_component(&mut self, slot: Slot, component: ComponentId) {
        for field in self.tables.schema.component(component).fields() {
            self.overrides.confirm(slot, field);
        }
    }

    /// Removes the overrides that have expired, and returns the server's value for each.
    pub(crate) fn take_expired_overrides(&mut self, now: Duration) -> Vec<(Slot, FieldId, Cell)> {
        let expired = self.overrides.0.extract_if(.., |_, entry| {
            now >= *entry.expires_at.get_or_insert(now.saturating_add(GRACE))
        });
        let expired =
            expired.filter(|((slot, _), entry)| self.tables.row(*slot).handle == entry.entity);
        expired.map(|((slot, field), entry)| (slot, field, entry.confirmed)).collect()
    }
}
