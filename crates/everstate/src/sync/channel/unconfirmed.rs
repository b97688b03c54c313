//! The entities whose structure a peer may not have applied yet. Only their updates have to wait for the
//! stream, so a late piece delays nothing else.

use std::collections::VecDeque;

use crate::{
    ledger::Slot,
    sync::{baselines::Group, slots::SlotSet},
};

/// Beyond this many pieces the oldest two merge, which bounds the cost of a peer that rarely confirms.
const MAX_PIECES: usize = 256;

#[derive(Debug, Default)]
pub(in crate::sync) struct Unconfirmed {
    /// The number of each unconfirmed piece, with the entities that it has steps for.
    pieces: VecDeque<(u64, SlotSet)>,
    all: SlotSet,
}

impl Unconfirmed {
    pub(in crate::sync) fn add(&mut self, piece: u64, slots: &SlotSet) {
        if slots.is_empty() {
            return;
        }
        self.all.add_all(slots);
        match self.pieces.back_mut().filter(|(last, _)| *last == piece) {
            Some((_, earlier)) => earlier.add_all(slots),
            None => self.pieces.push_back((piece, slots.clone())),
        }
        if self.pieces.len() > MAX_PIECES
            && let Some((_, mut oldest)) = self.pieces.pop_front()
        {
            oldest.add_all(&self.pieces[0].1);
            self.pieces[0].1 = oldest;
        }
    }

    pub(super) fn confirm(&mut self, count: u64) {
        if self.pieces.front().is_some_and(|&(first, _)| first <= count) {
            self.pieces.retain(|&(piece, _)| piece > count);
            self.all.clear();
            self.pieces.iter().for_each(|(_, slots)| self.all.add_all(slots));
        }
    }

    pub(in crate::sync) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    #[inline]
    pub(in crate::sync) fn contains(&self, slot: Slot) -> bool {
        self.all.contains(slot)
    }

    /// The members of a group whose structure is unconfirmed.
    pub(in crate::sync) fn among(&self, group: Group) -> impl Iterator<Item = Slot> {
        self.all.within(group.first()..=group.last()).filter(move |&slot| group.contains(slot))
    }

    /// Returns the last unconfirmed piece that has steps for any of these entities, or 0.
    pub(in crate::sync) fn needed_by(&self, slots: &SlotSet) -> u64 {
        self.pieces.iter().rfind(|(_, set)| set.intersects(slots)).map_or(0, |&(piece, _)| piece)
    }
}
