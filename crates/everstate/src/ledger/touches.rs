//! What has happened in this tick.

use super::{Ledger, Presence, Relations, Row, Slot, paged::Paged};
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
    /// `None` for a new entity, so that a burst of spawns takes little memory.
    past: Option<Box<Past>>,
    /// Whether the entity's chain of ancestors changed.
    pub(crate) is_moved: bool,
    /// Whether the entity needs saving. False if it was only loaded from the store.
    pub(crate) is_edited: bool,
    /// Whether the game despawned the entity, as opposed to its being unloaded or hidden.
    pub(super) is_despawned: bool,
}

/// An entity as it was before this tick.
#[derive(Debug)]
pub(crate) struct Past {
    pub(crate) row: Row,
    pub(crate) relations: Relations,
    /// The components inserted or removed in this tick, if the entity was present before.
    pub(crate) components: Vec<ComponentId>,
}

impl Touch {
    #[inline]
    pub(crate) fn before(&self) -> &Past {
        static NOTHING: Past =
            Past { row: Row::VACANT, relations: Relations::NONE, components: Vec::new() };
        self.past.as_deref().unwrap_or(&NOTHING)
    }
}

impl Ledger {
    /// Notes that the entity has only been loaded, which counts as no move, and as an edit only if `needs_saving`.
    pub(crate) fn mark_loaded(&mut self, slot: Slot, needs_saving: bool) {
        let touch = self.touch(slot);
        (touch.is_edited, touch.is_moved) = (needs_saving, false);
    }

    /// Removes a component of an entity that has just been loaded, without making the entity count as edited.
    pub(crate) fn remove_quietly(&mut self, slot: Slot, component: crate::schema::ComponentId) {
        let was_edited = self.touch(slot).is_edited;
        self.remove(slot, component);
        self.touch(slot).is_edited = was_edited;
    }

    /// Notes that the game has despawned an entity, here or on this client's server.
    pub(crate) fn mark_despawned(&mut self, slot: Slot) {
        self.touch(slot).is_despawned = true;
    }

    pub(crate) fn is_despawned(&self, slot: Slot) -> bool {
        let index = self.touch_index.get(slot.index()).checked_sub(1);
        index.is_some_and(|index| self.touches[index as usize].is_despawned)
    }

    /// Reverts to a cut of the last tick. Afterwards the ledger can only be saved.
    pub(crate) fn rewind(&mut self, tables: super::Tables) {
        self.tables = tables;
        self.changes.clear();
        self.touches.clear();
        self.destroyed.clear();
        // A move since the cut has marked the entity's pose as saved, though the cut's pose may not be.
        self.moved.retain(|&slot| self.tables.row(slot).marks.persistent);
        self.touch_index = Default::default();
    }

    /// Forgets this tick's changes, once every consumer has seen them.
    pub(crate) fn end_tick(&mut self) {
        // The capacity that a restore or a burst needed is freed at the next quiet tick.
        self.touches.shrink_to(4 * self.touches.len().max(64));
        self.changes.shrink_to(4 * self.changes.len().max(1024));
        while let Some(Touch { slot, .. }) = self.touches.pop() {
            let &Row { presence, generation, .. } = self.tables.row(slot);
            if presence == Presence::Gone {
                *self.tables.rows.get_mut(slot.index()) =
                    Row { generation: generation.wrapping_add(1), ..Row::VACANT };
                self.tables.relations.take(slot.index());
                self.tables.epochs.take(slot.index());
                self.clear_placement(slot);
                self.free_slots.push(slot);
            }
        }
        self.touch_index = Paged::default();
        self.changes.clear();
        self.destroyed.clear();
        self.moved.clear();
        self.tick = self.tick.next();
        self.hooks.forget_running();
    }

    /// Returns the row for editing, and marks the entity as edited. Links to other rows have their own setters.
    pub(crate) fn edit(&mut self, slot: Slot) -> &mut Row {
        self.touch(slot).is_edited = true;
        self.tables.rows.get_mut(slot.index())
    }

    /// Like [`edit`](Self::edit), for the entity's relations.
    pub(crate) fn edit_relations(&mut self, slot: Slot) -> &mut Relations {
        self.touch(slot).is_edited = true;
        self.tables.relations.get_mut(slot.index())
    }

    #[inline]
    pub(super) fn touch(&mut self, slot: Slot) -> &mut Touch {
        let index = match *self.touch_index.get(slot.index()) {
            0 => self.add_touch(slot),
            index => index as usize,
        };
        &mut self.touches[index - 1]
    }

    /// Notes that a component has been inserted or removed.
    #[inline]
    pub(super) fn touch_component(&mut self, slot: Slot, component: ComponentId) {
        let persist = self.tables.schema.component(component).persist;
        let touch = self.touch(slot);
        touch.is_edited |= persist;
        if let Some(Past { row, components, .. }) = touch.past.as_deref_mut()
            && row.presence == Presence::Present
            && !components.contains(&component)
        {
            components.push(component);
        }
    }

    /// An entity's row and its relations as they were before this tick.
    pub(super) fn before(&self, slot: Slot) -> (&Row, &Relations) {
        let index = self.touch_index.get(slot.index()).checked_sub(1);
        let past = index.map(|index| self.touches[index as usize].before());
        past.map_or((self.tables.row(slot), self.tables.relations(slot)), |past| {
            (&past.row, &past.relations)
        })
    }

    pub(crate) fn is_touched(&self, slot: Slot) -> bool {
        *self.touch_index.get(slot.index()) != 0
    }

    /// Whether the entity was in play before this tick.
    #[inline]
    pub(crate) fn was_present(&self, slot: Slot) -> bool {
        self.before(slot).0.presence == Presence::Present
    }

    /// Adds a touch for the entity, and returns one more than its index in `touches`.
    fn add_touch(&mut self, slot: Slot) -> usize {
        let (row, relations) = (self.tables.row(slot), self.tables.relations(slot));
        let past = || {
            Past { row: row.clone(), relations: relations.clone(), components: Vec::new() }.into()
        };
        let past = (row.presence != Presence::Gone).then(past);
        self.touches.push(Touch {
            slot,
            past,
            is_moved: false,
            is_edited: false,
            is_despawned: false,
        });
        *self.touch_index.get_mut(slot.index()) = self.touches.len() as u32;
        self.touches.len()
    }

    /// Touches `root` and its descendants, since what is saved and sent about an entity depends on its ancestors.
    pub(crate) fn touch_family(&mut self, root: Slot) {
        self.forget_lineages(root);
        self.inherit_owner(root);
        self.walk_down(root, |this, slot| {
            let touch = this.touch(slot);
            let is_done = touch.is_moved && slot != root;
            (touch.is_moved, touch.is_edited) = (true, true);
            !is_done
        });
    }
}
