//! Where each entity is, as far as its record goes.

use std::sync::Arc;

use super::{Key, Ledger, Original, Presence, Slot, Tables};
use crate::{
    place::{Container, Frame, Motion},
    record::Epoch,
};

/// It lasts to the end of the tick in which its entity goes.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct LivePlacement {
    /// The container that the game has put it in. None is the public world's root, here and below.
    pub(crate) declared: Option<Container>,
    /// The container that it is in, or that its outermost persistent ancestor is in.
    pub(crate) container: Option<Container>,
    /// In the space of its nearest persistent ancestor, or of the world.
    pub(crate) motion: Motion,
    pub(crate) scene_id: u32,
    pub(crate) original: Option<Arc<Original>>,
    /// The scale of its pose, unless that is 1. A record has it only as a field.
    pub(crate) scale: Option<[f32; 3]>,
    pub(crate) is_cargo: bool,
    /// Whether it hangs from its parent by a relationship, and so is not in that parent's space.
    pub(crate) is_linked: bool,
    pub(crate) is_server_driven: bool,
}

/// A stored entity that is no more, and the place that it leaves to its cargo.
#[derive(Debug, Clone)]
pub(crate) struct DestroyedEntity {
    pub(crate) key: Key,
    pub(crate) epoch: Epoch,
    /// The entity that it hung from.
    pub(crate) holder: Option<Key>,
    pub(crate) placement: LivePlacement,
}

impl DestroyedEntity {
    /// Of a key that had no entity.
    pub(crate) fn nowhere(key: Key, epoch: Epoch) -> Self {
        Self { key, epoch, holder: None, placement: LivePlacement::default() }
    }
}

impl LivePlacement {
    pub(crate) fn container(&self) -> Container {
        self.container.clone().unwrap_or_default()
    }

    pub(crate) fn frame(&self) -> Frame {
        let scale = self.scale.unwrap_or(Frame::IDENTITY.scale);
        Frame { pose: self.motion.pose.unwrap_or_default(), scale }
    }

    pub(crate) fn has_motion(&self) -> bool {
        self.motion.pose.is_some() || self.motion.velocity.is_some()
    }
}

impl Tables {
    #[inline]
    pub(crate) fn placement(&self, slot: Slot) -> &LivePlacement {
        self.placements.get(slot.index())
    }

    /// Whether it is not saved, and hangs from a scene entity with nothing saved in between.
    pub(crate) fn is_fixture(&self, slot: Slot) -> bool {
        !self.row(slot).marks.persistent
            && self.holder(slot).is_some_and(|holder| self.placement(holder).scene_id != 0)
    }

    /// Whether it is cargo of whatever holds it, and not a part of that.
    pub(crate) fn rides(&self, slot: Slot) -> bool {
        self.relations(slot).is_player || self.placement(slot).is_cargo
    }
}

impl Ledger {
    /// Gives the placement to change. Nothing is saved for that.
    pub(crate) fn placement_mut(&mut self, slot: Slot) -> &mut LivePlacement {
        self.has_placements = true;
        self.tables.placements.get_mut(slot.index())
    }

    pub(crate) fn set_motion(&mut self, slot: Slot, motion: Motion) {
        self.placement_mut(slot).motion = motion;
        if self.tables.geography.is_worth_saving(self.saved_motions.get(slot.index()), &motion) {
            self.mark_motion_saved(slot);
            self.moved.push(slot);
        }
    }

    /// Has each pose and velocity saved that has changed at all.
    pub(crate) fn settle_motions(&mut self) {
        let rows =
            self.tables.rows().filter(|(_, row)| self.has_placements && row.marks.persistent);
        let is_saved = |slot: Slot| {
            self.saved_motions.get(slot.index()).is_same(&self.tables.placement(slot).motion)
        };
        self.moved.extend(rows.map(|(slot, _)| slot).filter(|&slot| !is_saved(slot)));
    }

    pub(crate) fn mark_motion_saved(&mut self, slot: Slot) {
        let motion = self.tables.placement(slot).motion;
        if !self.saved_motions.get(slot.index()).is_same(&motion) {
            *self.saved_motions.get_mut(slot.index()) = motion;
        }
    }

    pub(super) fn clear_placement(&mut self, slot: Slot) {
        if self.has_placements && *self.tables.placement(slot) != LivePlacement::default() {
            *self.placement_mut(slot) = LivePlacement::default();
            self.mark_motion_saved(slot);
        }
    }

    /// Whether it is an entity that the level has placed, and that waits for its saved state.
    pub(crate) fn is_dormant(&self, slot: Slot) -> bool {
        self.tables.row(slot).presence == Presence::Absent
            && self.tables.placement(slot).scene_id != 0
    }

    /// Says what an entity that is about to be destroyed hangs from, whatever was reported last.
    pub(crate) fn set_last_holder(&mut self, slot: Slot, holder: Option<Slot>) {
        // Cargo is set down by way of a `DestroyedEntity` for each that holds it.
        if let Some(holder) = holder {
            self.mark_stored(holder);
            if self.tables.relations(slot).has_absent_cargo {
                self.edit_relations(holder).has_absent_cargo = true;
            }
        }
        let key = holder.and_then(|holder| self.tables.row(holder).key.clone());
        self.last_holders.insert(self.tables.row(slot).handle, key);
    }

    /// The key of what an entity hangs from, or hung from before both were destroyed in this tick.
    pub(crate) fn last_holder(&self, slot: Slot) -> Option<Key> {
        let parent = |&slot: &Slot| self.before(slot).1.parent;
        let was = std::iter::successors(parent(&slot), parent);
        let was = was.map(|it| self.before(it).0).find(|row| row.marks.persistent);
        let row = self.tables.holder(slot).map(|holder| self.tables.row(holder));
        row.or(was).filter(|_| self.tables.placement(slot).scene_id == 0)?.key.clone()
    }
}
