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

/// An entity's position in the send order. A hierarchy sorts together, with parents first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SpawnOrder {
    /// When the entity came into view plus its lag as seconds, in nanoseconds. So near entities go first, and
    /// far ones do not starve. It is 0 for the client's viewers, and 1 for the other entities that it owns.
    deadline: u64,
    root: Slot,
    depth: u32,
    slot: Slot,
}

#[derive(Debug, Default)]
pub(super) struct Arrivals {
    turns: BinaryHeap<Reverse<SpawnOrder>>,
    /// The entities in `turns`. An entity that leaves the view keeps its turn, so coming back adds no other.
    waiting: SlotSet,
    /// The last turn among the entities that were in view when the client joined.
    join_end: Option<SpawnOrder>,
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
            [slot, root].into_iter().filter(|&slot| tables.relations(slot).owner == Some(client));
        let urgency = owned.map(|slot| u64::from(!interest.is_viewer(slot))).min();
        if self.waiting.insert(slot) || urgency.is_some() {
            let due = || now + Duration::from_secs_f32(interest.lag(client_index, root));
            let deadline = urgency.unwrap_or_else(|| due().as_nanos() as u64);
            self.turns.push(Reverse(SpawnOrder { deadline, root, depth, slot }));
        }
    }

    /// Pops the next entity, which may have left the view or been sent since it was added.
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
