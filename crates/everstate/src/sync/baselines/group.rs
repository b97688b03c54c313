//! The entities whose updates are encoded together.

use std::iter;

use crate::ledger::Slot;

/// How many slots a page has.
pub(super) const PAGE: u32 = u64::BITS;

/// Some of the slots of one page, and at least one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::sync) struct Group {
    page: u32,
    members: u64,
    is_in_zone: bool,
}

impl Group {
    /// The most bytes that it takes to name a member after the first.
    pub(in crate::sync) const MAX_GAP_SIZE: usize = 2;

    pub(in crate::sync) fn of(slot: Slot, is_in_zone: bool) -> Self {
        Self { page: slot.number() / PAGE, members: bit(slot.number()), is_in_zone }
    }

    /// Adds a member, if it is in the group's page.
    pub(in crate::sync) fn try_add(&mut self, slot: Slot) -> bool {
        let is_in_page = slot.number() / PAGE == self.page;
        if is_in_page {
            self.members |= bit(slot.number());
        }
        is_in_page
    }

    pub(in crate::sync) fn contains(self, slot: Slot) -> bool {
        slot.number() / PAGE == self.page && self.members & bit(slot.number()) != 0
    }

    pub(in crate::sync) fn first(self) -> u32 {
        self.page * PAGE + self.members.trailing_zeros()
    }

    pub(in crate::sync) fn last(self) -> u32 {
        self.page * PAGE + self.members.ilog2()
    }

    /// Iterates in ascending order.
    pub(in crate::sync) fn slots(self) -> impl Iterator<Item = Slot> {
        let rests = iter::successors(Some(self.members), |rest| {
            Some(rest & (rest - 1)).filter(|&rest| rest != 0)
        });
        rests.filter_map(move |rest| Slot::new(self.page * PAGE + rest.trailing_zeros()))
    }

    pub(super) fn page(self) -> u32 {
        self.page
    }

    /// A [`bit`] for each member.
    pub(super) fn members(self) -> u64 {
        self.members
    }

    pub(super) fn is_in_zone(self) -> bool {
        self.is_in_zone
    }
}

/// A slot's bit in its page.
pub(super) fn bit(slot: u32) -> u64 {
    1 << (slot % PAGE)
}
