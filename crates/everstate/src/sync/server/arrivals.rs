//! The entities that a client sees and has not been sent, in the order in which they will be.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use crate::{
    ClientId,
    ledger::{Slot, Tables},
    sync::{
        interest::{ClientIndex, Interest},
        slots::SlotSet,
    },
};

/// A family lies together, with parents first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    /// When it came into view plus its lag in seconds, in nanoseconds. So the near go first, and the
    /// far are not overtaken for ever. A client's viewers have 0, and its other entities 1.
    deadline: u64,
    root: Slot,
    depth: u32,
    slot: Slot,
}

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    turns: BinaryHeap<Reverse<Turn>>,
    /// An entity that leaves the view keeps its turn, so that none has more than one for that.
    waiting: SlotSet,
    /// The last of those that were there when the client joined, until it has been taken.
    join_end: Option<Turn>,
}

impl Arrivals {
    pub(super) fn len(&self) -> usize {
        self.turns.len()
    }

    pub(super) fn add(
        &mut self,
        slot: Slot,
        (client, client_index): (ClientId, ClientIndex),
        (interest, tables): (&Interest, &Tables),
        now: Duration,
    ) {
        let (depth, root) = (interest.depth(slot), interest.root(slot));
        let owned =
            [slot, root].into_iter().filter(|&it| tables.relations(it).owner == Some(client));
        let urgency = owned.map(|it| u64::from(!interest.is_viewer(it))).min();
        if self.waiting.insert(slot) || urgency.is_some() {
            let due = || now + Duration::from_secs_f32(interest.lag(client_index, root));
            let deadline = urgency.unwrap_or_else(|| due().as_nanos() as u64);
            self.turns.push(Reverse(Turn { deadline, root, depth, slot }));
        }
    }

    /// It may have left the view, or have been sent, since it was added.
    pub(super) fn take(&mut self) -> Option<Slot> {
        let Reverse(turn) = self.turns.pop()?;
        self.waiting.remove(turn.slot);
        if self.turns.is_empty() {
            self.turns.shrink_to(8);
        }
        Some(turn.slot)
    }

    pub(super) fn mark_join(&mut self) {
        self.join_end = self.turns.iter().map(|turn| turn.0).max();
    }

    pub(super) fn is_past_join(&self) -> bool {
        self.turns.peek().zip(self.join_end).is_none_or(|(next, end)| next.0 > end)
    }
}
