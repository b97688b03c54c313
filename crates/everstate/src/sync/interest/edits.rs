//! Finds who saw an entity at the moment within a tick when a message was addressed through it.

use super::{Audience, Interest};
use crate::{
    ClientId,
    ledger::{Slot, Tables},
};

/// How many messages were queued in the tick at the first and last change to an entity's rules or anchor.
#[derive(Debug, Clone, Copy)]
pub(super) struct Edits(u32, u32);

/// The recipients of a message that is addressed through an entity.
#[derive(Debug)]
pub(crate) enum MessageAudience {
    /// The clients that see the entity at the end of the tick.
    Later,
    /// The entity's observers at the start of the tick, since its audience changed only after the message.
    Earlier(Vec<ClientId>),
    /// The clients among these that also see the entity at the end of the tick. Its audience may have changed
    /// both before and after the message, so who saw it at that moment is not known.
    Both(Vec<ClientId>),
}

impl Interest {
    /// Returns the recipients of the tick's message at `index`. Call this before the tick's `update`.
    pub(crate) fn witnesses(&self, slot: Slot, index: usize, tables: &Tables) -> MessageAudience {
        let (mut is_before, mut is_after) = (false, !tables.row(slot).marks.replicated);
        for detail in
            [slot].into_iter().chain(self.ancestors(slot)).filter_map(|slot| self.detail(slot))
        {
            if let Some(Edits(first, last)) = detail.edits {
                is_before |= first as usize <= index;
                is_after |= last as usize > index;
            }
        }
        let ancestors = tables.ancestors(slot).filter(|&slot| tables.row(slot).marks.replicated);
        let is_moved = !ancestors.eq(self.ancestors(slot));
        match tables.row(slot).marks.replicated {
            _ if *self.audience(slot) == Audience::Outside => MessageAudience::Later,
            true if is_moved || (is_before && is_after) => {
                MessageAudience::Both(self.observers(slot).collect())
            }
            _ if is_after => MessageAudience::Earlier(self.observers(slot).collect()),
            _ => MessageAudience::Later,
        }
    }

    pub(super) fn note_edit(&mut self, slot: Slot, message_count: usize) {
        let (edits, message_count) = (&mut self.detail_mut(slot).edits, message_count as u32);
        *edits = Some(Edits(edits.map_or(message_count, |Edits(first, _)| first), message_count));
        self.stale.push(slot);
    }

    pub(super) fn forget_edits(&mut self, slot: Slot) {
        if self.detail(slot).is_some() {
            self.detail_mut(slot).edits = None;
        }
    }
}
