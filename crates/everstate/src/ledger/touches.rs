//! What has happened in this tick.

use super::{Ledger, Presence, Row, Slot};
use crate::schema::{ComponentId, FieldId};

/// A field took a new value.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Change {
    pub(crate) slot: Slot,
    pub(crate) field: FieldId,
    /// Whether this process made the change, as opposed to receiving it.
    pub(crate) is_local: bool,
}

/// Something other than a value happened to an entity in this tick. Consumers compare `before`
/// with the entity as it is now, so the order of events within a tick never matters to them.
#[derive(Debug)]
pub(crate) struct Touch {
    pub(crate) slot: Slot,
    pub(crate) before: Row,
    /// Those inserted or removed, if it was present before.
    pub(crate) components: Vec<ComponentId>,
    /// Whether its chain of ancestors changed.
    pub(crate) is_moved: bool,
    /// False if all that happened is that it came from the store.
    pub(crate) is_edited: bool,
}

impl Ledger {
    /// Notes that all that has happened to this entity so far is that it was put in place.
    pub(crate) fn mark_placed(&mut self, slot: Slot, needs_saving: bool) {
        let touch = self.touch(slot);
        (touch.is_edited, touch.is_moved) = (needs_saving, false);
    }

    /// Forgets this tick's changes, once every consumer has seen them.
    pub(crate) fn end_tick(&mut self) {
        // What a restore or a burst of spawns needed is given back at the next quiet tick.
        let room = 4 * self.touches.len().max(64);
        self.touches.shrink_to(room);
        while let Some(touch) = self.touches.pop() {
            self.touch_index[touch.slot.index()] = 0;
            if self.tables.row(touch.slot).presence == Presence::Gone {
                *self.tables.rows.get_mut(touch.slot.index()) =
                    Row { generation: touch.before.generation.wrapping_add(1), ..Row::default() };
                self.clear_spot(touch.slot);
                self.free_slots.push(touch.slot);
            }
        }
        self.changes.clear();
        self.destroyed.clear();
        self.moved.clear();
        self.tick = self.tick.next();
        self.hooks.forget_running();
    }

    /// Gives the row to change. Links to other rows have setters of their own.
    pub(crate) fn edit(&mut self, slot: Slot) -> &mut Row {
        self.touch(slot).is_edited = true;
        self.tables.rows.get_mut(slot.index())
    }

    pub(super) fn touch(&mut self, slot: Slot) -> &mut Touch {
        if self.touch_index.len() <= slot.index() {
            self.touch_index.resize(slot.index() + 1, 0);
        }
        let index = &mut self.touch_index[slot.index()];
        if *index == 0 {
            self.touches.push(Touch {
                slot,
                before: self.tables.row(slot).clone(),
                components: Vec::new(),
                is_moved: false,
                is_edited: false,
            });
            *index = self.touches.len() as u32;
        }
        &mut self.touches[*index as usize - 1]
    }

    /// What is saved and sent about an entity depends on all of its ancestors.
    pub(crate) fn touch_family(&mut self, root: Slot) {
        let (mut next, mut waiting) = (Some(root), Vec::new());
        while let Some(slot) = next {
            let touch = self.touch(slot);
            let is_done = touch.is_moved && slot != root;
            (touch.is_moved, touch.is_edited) = (true, true);
            if !is_done {
                waiting.extend(self.children(slot));
            }
            next = waiting.pop();
        }
    }
}
