//! Tells who saw an entity at a moment within a tick, which is who a message through it is for.

use super::{Audience, Interest};
use crate::{
    ClientId,
    ledger::{Slot, Tables},
};

/// How many messages the tick had had at the first change to an entity's rules or anchor, and at the last.
#[derive(Debug, Clone, Copy)]
pub(super) struct Edits(u32, u32);

/// Who a message is for.
#[derive(Debug)]
pub(crate) enum Witnesses {
    /// Those that see its entity at the end of the tick.
    Later,
    /// These, since it has only changed its audience since.
    Earlier(Vec<ClientId>),
    /// Those of these that still see it. It was somewhere in between, and who saw it there is not known.
    Both(Vec<ClientId>),
}

impl Interest {
    /// For the message with this index in its tick. It is asked before the tick's update.
    pub(crate) fn witnesses(&self, slot: Slot, outgoing: usize, tables: &Tables) -> Witnesses {
        let (mut is_before, mut is_after) = (false, !tables.row(slot).marks.replicated);
        for detail in
            [slot].into_iter().chain(self.ancestors(slot)).filter_map(|it| self.detail(it))
        {
            if let Some(Edits(first, last)) = detail.edits {
                is_before |= first as usize <= outgoing;
                is_after |= last as usize > outgoing;
            }
        }
        let ancestors = tables.ancestors(slot).filter(|&it| tables.row(it).marks.replicated);
        let is_moved = !ancestors.eq(self.ancestors(slot));
        match tables.row(slot).marks.replicated {
            _ if *self.audience(slot) == Audience::Outside => Witnesses::Later,
            true if is_moved || (is_before && is_after) => {
                Witnesses::Both(self.observers(slot).collect())
            }
            _ if is_after => Witnesses::Earlier(self.observers(slot).collect()),
            _ => Witnesses::Later,
        }
    }

    pub(super) fn note_edit(&mut self, slot: Slot, outgoing_messages: usize) {
        let (edits, outgoing_messages) =
            (&mut self.detail_mut(slot).edits, outgoing_messages as u32);
        *edits = Some(Edits(edits.map_or(outgoing_messages, |it| it.0), outgoing_messages));
        self.stale.push(slot);
    }

    pub(super) fn forget_edits(&mut self, slot: Slot) {
        if self.detail(slot).is_some() {
            self.detail_mut(slot).edits = None;
        }
    }
}
