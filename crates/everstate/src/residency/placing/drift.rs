//! The entities that have moved too little to be saved for it.

use std::mem;

use crate::ledger::Slot;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Unlisted,
    /// The entity's latest move reached a threshold, and so is being saved.
    Saved,
    Drifting,
}

/// Lets a requested checkpoint save every exact pose in time proportional to what has moved, not to the world.
#[derive(Debug, Default)]
pub(super) struct Drift {
    listed: Vec<Slot>,
    /// By slot.
    states: Vec<State>,
}

impl Drift {
    /// Notes that an entity's pose or velocity has changed by less than its threshold.
    #[inline]
    pub(super) fn add(&mut self, slot: Slot) {
        if self.states.len() <= slot.index() {
            self.states.resize(slot.index() + 1, State::Unlisted);
        }
        if mem::replace(&mut self.states[slot.index()], State::Drifting) == State::Unlisted {
            self.listed.push(slot);
        }
    }

    /// Notes that an entity is being saved with the pose and the velocity that it has now.
    #[inline]
    pub(super) fn remove(&mut self, slot: Slot) {
        if let Some(state @ State::Drifting) = self.states.get_mut(slot.index()) {
            *state = State::Saved;
        }
    }

    /// The entities that have drifted since the last call.
    pub(super) fn take(&mut self) -> Vec<Slot> {
        let mut slots = mem::take(&mut self.listed);
        slots.retain(|slot| mem::take(&mut self.states[slot.index()]) == State::Drifting);
        slots
    }
}
