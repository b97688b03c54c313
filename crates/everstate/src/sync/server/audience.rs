//! Which fields go to whom.

use super::{naming::is_named, writes::Writes};
use crate::{
    ClientId, Handle, Tick,
    ledger::{NetId, Relations, Slot, Tables},
    schema::FieldId,
    sync::{
        fields::View,
        interest::{Audience, ClientIndex, Interest},
        packet_builder::Peer,
        slots::SlotSet,
    },
};

/// How much sooner an update of a client's own entity goes than that of another just as near.
const OWNER_PRIORITY: f32 = 8.0;

/// The server's ledger as it looks to one client or, with `None`, to all that do not own the entity at hand. An
/// owner is never sent its own writes.
#[derive(Clone, Copy)]
pub(super) struct ServerView<'a>(pub(super) Option<(ClientId, &'a Writes)>);

impl ServerView<'_> {
    pub(super) const OTHERS: Self = Self(None);

    pub(super) fn is_owner(self, relations: &Relations) -> bool {
        self.0.is_some_and(|(client, _)| relations.owner == Some(client))
    }
}

impl View for ServerView<'_> {
    #[inline]
    fn sends(&self, tables: &Tables, slot: Slot, id: FieldId) -> bool {
        let field = tables.schema.field(id);
        match self.0.filter(|&(client, _)| tables.relations(slot).owner == Some(client)) {
            Some((_, writes)) => {
                field.is_sent_to(true) && !(field.is_from_owner() && writes.is_owners(slot, id))
            }
            None => field.is_sent_to(false),
        }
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

/// One client, with the entities that it has been sent.
pub(super) struct Recipient<'a> {
    pub(super) outlook: ServerView<'a>,
    pub(super) known: &'a SlotSet,
    pub(super) interest: &'a Interest,
    pub(super) client_index: ClientIndex,
}

impl View for Recipient<'_> {
    #[inline]
    fn sends(&self, tables: &Tables, slot: Slot, field: FieldId) -> bool {
        self.outlook.sends(tables, slot, field)
    }

    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick {
        self.outlook.server_tick(tables, slot, field)
    }

    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId> {
        self.outlook.target(tables, handle)
    }
}

impl Peer for Recipient<'_> {
    fn wire_slot(&self, _: &Tables, slot: Slot) -> Option<u32> {
        self.known.contains(slot).then(|| slot.number())
    }

    fn lag(&self, tables: &Tables, slot: Slot) -> f32 {
        let priority =
            if self.outlook.is_owner(tables.relations(slot)) { OWNER_PRIORITY } else { 1.0 };
        self.interest.lag(self.client_index, slot) / priority
    }

    fn is_in_zone(&self, slot: Slot) -> bool {
        matches!(self.interest.audience(slot), Audience::Zone(_))
    }
}
