//! Which fields go to whom.

use super::writes::Writes;
use crate::{
    ClientId, Handle, Tick,
    ledger::{NetId, Presence, Row, Slot, Tables},
    schema::{Field, FieldId},
    sync::fields::View,
};

/// Whether clients have a name for it: either they see it, or it is elsewhere and may come.
pub(super) fn is_named(row: &Row) -> bool {
    row.marks.replicated || row.presence == Presence::Absent
}

/// The client that owns it, unless that is the host's own player.
pub(super) fn remote_owner(row: &Row) -> Option<ClientId> {
    row.owner.filter(|&owner| row.marks.replicated && owner != ClientId::LOCAL)
}

/// The server's ledger as it looks to those who are sent the fields that `.0` picks.
struct Audience<P>(P);

trait Picks {
    fn picks(&self, tables: &Tables, slot: Slot, id: FieldId) -> bool;
}

impl<F: Fn(&Field) -> bool> Picks for F {
    #[inline]
    fn picks(&self, tables: &Tables, _: Slot, id: FieldId) -> bool {
        self(tables.schema.field(id))
    }
}

pub(super) fn only(picks: impl Fn(&Field) -> bool) -> impl View {
    Audience(picks)
}

pub(super) fn everyone() -> impl View {
    only(|field| !field.is_to_owner())
}

/// A client sees the owner-only fields of what it owns, and never its own writes.
struct OneClient<'a> {
    client: ClientId,
    writes: &'a Writes,
}

pub(super) fn client(client: ClientId, writes: &Writes) -> impl View {
    Audience(OneClient { client, writes })
}

impl Picks for OneClient<'_> {
    fn picks(&self, tables: &Tables, slot: Slot, id: FieldId) -> bool {
        let field = tables.schema.field(id);
        match tables.row(slot).owner == Some(self.client) {
            true => !(field.is_from_owner() && self.writes.is_owners(slot, id)),
            false => !field.is_to_owner(),
        }
    }
}

impl<P: Picks> View for Audience<P> {
    fn entity(&self, tables: &Tables, slot: Slot) -> Option<u32> {
        tables.row(slot).marks.replicated.then(|| slot.number())
    }

    #[inline]
    fn sends(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool {
        self.0.picks(tables, slot, field)
    }

    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick {
        tables.changed_at(slot, field).unwrap_or_default()
    }

    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId> {
        let slot = tables.slot(handle)?;
        let row = tables.row(slot);
        is_named(row).then(|| NetId { slot: slot.number(), generation: row.generation })
    }
}
