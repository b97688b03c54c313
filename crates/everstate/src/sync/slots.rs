//! A set of entities that takes a bit for each where they lie close together, and two bytes elsewhere.

use std::ops::RangeInclusive;

use roaring::RoaringBitmap;

use crate::ledger::Slot;

#[derive(Debug, Clone, Default)]
pub(super) struct SlotSet(RoaringBitmap);

impl SlotSet {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn contains(&self, slot: Slot) -> bool {
        !self.is_empty() && self.0.contains(slot.number())
    }

    #[inline]
    pub(super) fn insert(&mut self, slot: Slot) -> bool {
        self.0.insert(slot.number())
    }

    pub(super) fn remove(&mut self, slot: Slot) -> bool {
        self.0.remove(slot.number())
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    pub(super) fn remove_all(&mut self, other: &Self) {
        self.0 -= &other.0;
    }

    pub(super) fn intersects(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    /// The slots whose numbers are in a range, in ascending order.
    pub(super) fn within(&self, numbers: RangeInclusive<u32>) -> impl Iterator<Item = Slot> {
        self.0.range(numbers).filter_map(Slot::new)
    }

    /// Iterates in ascending order.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().filter_map(Slot::new)
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self(slots.into_iter().map(Slot::number).collect())
    }
}
