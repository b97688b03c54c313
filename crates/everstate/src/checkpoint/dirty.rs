//! The entities that have changed since the last cut.

use std::mem;

use crate::{ledger::Slot, records::Changed};

#[derive(Debug, Default)]
pub(super) struct Dirty {
    entities: Vec<(Slot, Changed)>,
    /// By slot: one more than the entity's index in `entities`, or 0 if it is not there.
    indices: Vec<u32>,
}

impl Dirty {
    /// Adds to the changes of an entity, and returns false if it had none.
    #[inline]
    pub(super) fn extend(&mut self, slot: Slot, more: Changed) -> bool {
        let index = self.indices.get(slot.index()).and_then(|index| index.checked_sub(1));
        let changed = index.map(|index| &mut self.entities[index as usize].1);
        changed.map(|changed| *changed = changed.and(more)).is_some()
    }

    /// Adds an entity that has no changes yet.
    #[inline]
    pub(super) fn add(&mut self, slot: Slot, changed: Changed) {
        self.indices.resize(self.indices.len().max(slot.index() + 1), 0);
        self.entities.push((slot, changed));
        self.indices[slot.index()] = self.entities.len() as u32;
    }

    pub(super) fn remove(&mut self, slot: Slot) {
        let index =
            self.indices.get_mut(slot.index()).and_then(|index| mem::take(index).checked_sub(1));
        let Some(index) = index else { return };
        self.entities.swap_remove(index as usize);
        if let Some((moved, _)) = self.entities.get(index as usize) {
            self.indices[moved.index()] = index + 1;
        }
    }

    pub(super) fn slots(&self) -> impl Iterator<Item = Slot> {
        self.entities.iter().map(|&(slot, _)| slot)
    }

    pub(super) fn take(&mut self) -> Vec<(Slot, Changed)> {
        self.entities.iter().for_each(|(slot, _)| self.indices[slot.index()] = 0);
        mem::take(&mut self.entities)
    }
}
