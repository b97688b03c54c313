//! How a row of the ledger appears to clients.

use crate::{
    ClientId,
    ledger::{Presence, Relations, Row},
};

/// Whether an entity has a `NetId`: it is replicated, or is a stand-in for an entity that may be loaded.
pub(super) fn is_named(row: &Row) -> bool {
    row.marks.replicated || row.presence == Presence::Absent
}

/// The client that owns a replicated entity, unless that is the host's own player.
pub(super) fn remote_owner(row: &Row, relations: &Relations) -> Option<ClientId> {
    relations.owner.filter(|&owner| row.marks.replicated && owner != ClientId::LOCAL)
}
