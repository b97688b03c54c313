//! A set of entities that takes a bit for each where they lie close together.

use foldhash::HashMap;

use crate::ledger::Slot;

/// No word is zero.
#[derive(Debug, Clone, Default)]
pub(super) struct SlotSet(HashMap<u32, u64>);

#[inline]
fn locate(slot: Slot) -> (u32, u64) {
    (slot.number() / 64, 1 << (slot.number() % 64))
}

impl SlotSet {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn contains(&self, slot: Slot) -> bool {
        let (word, bit) = locate(slot);
        self.0.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    /// Says whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, slot: Slot) -> bool {
        let (word, bit) = locate(slot);
        let bits = self.0.entry(word).or_default();
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    /// Says whether it was there.
    pub(super) fn remove(&mut self, slot: Slot) -> bool {
        let (word, bit) = locate(slot);
        self.clear_bits(word, bit)
    }

    pub(super) fn clear(&mut self) {
        if !self.is_empty() {
            self.0.clear();
            self.0.shrink_to(64);
        }
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        for (&word, bits) in &other.0 {
            *self.0.entry(word).or_default() |= bits;
        }
    }

    pub(super) fn remove_all(&mut self, other: &Self) {
        for (&word, &bits) in &other.0 {
            self.clear_bits(word, bits);
        }
    }

    pub(super) fn intersects(&self, other: &Self) -> bool {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.0.iter().any(|(word, bits)| many.0.get(word).is_some_and(|others| bits & others != 0))
    }

    /// In an order that differs from run to run.
    pub(super) fn iter(&self) -> impl Iterator<Item = Slot> {
        self.0.iter().flat_map(|(&word, &bits)| {
            let rests = std::iter::successors(Some(bits), |rest| Some(rest & rest.wrapping_sub(1)));
            let rests = rests.take_while(|&rest| rest != 0);
            rests.filter_map(move |rest| Slot::new(word * 64 + rest.trailing_zeros()))
        })
    }

    fn clear_bits(&mut self, word: u32, cleared: u64) -> bool {
        let Some(bits) = self.0.get_mut(&word) else {
            return false;
        };
        let had_any = *bits & cleared != 0;
        *bits &= !cleared;
        if *bits == 0 {
            self.0.remove(&word);
        }
        had_any
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::default();
        slots.into_iter().for_each(|slot| _ = set.insert(slot));
        set
    }
}
