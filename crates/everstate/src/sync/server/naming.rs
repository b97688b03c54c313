//! How a row of the ledger appears to clients.

use crate::{
    ClientId,
    ledger::{Presence, Relations, Row},
};

/// Whether clients have a name for it: either they may see it, or it is elsewhere and may come.
pub(super) fn is_named(row: &Row) -> bool {
    row.marks.replicated || row.presence == Presence::Absent
}

/// The client that owns it, unless that is the host's own player.
pub(super) fn remote_owner(row: &Row, relations: &Relations) -> Option<ClientId> {
    relations.owner.filter(|&owner| row.marks.replicated && owner != ClientId::LOCAL)
}
