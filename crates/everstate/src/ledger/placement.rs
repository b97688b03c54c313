//! Each entity's container and pose, as needed for its record.

use super::{Key, Ledger, LivePlacement, Presence, Slot, Tables};
use crate::{place::Motion, record::Epoch};

/// A stored entity that has been destroyed, and the place where its cargo is to be set down.
#[derive(Debug, Clone)]
pub(crate) struct DestroyedEntity {
    pub(crate) key: Key,
    pub(crate) epoch: Epoch,
    /// The key of the entity's nearest persistent ancestor.
    pub(crate) holder: Option<Key>,
    pub(crate) placement: LivePlacement,
}

impl DestroyedEntity {
    /// For deleting a record that had no entity in play.
    pub(crate) fn nowhere(key: Key, epoch: Epoch) -> Self {
        Self { key, epoch, holder: None, placement: LivePlacement::default() }
    }
}

impl Tables {
    #[inline]
    pub(crate) fn placement(&self, slot: Slot) -> &LivePlacement {
        self.placements.get(slot.index())
    }

    /// Whether the entity is not persistent, and its nearest persistent ancestor is a scene entity.
    pub(crate) fn is_fixture(&self, slot: Slot) -> bool {
        !self.row(slot).marks.persistent
            && self.holder(slot).is_some_and(|holder| self.placement(holder).scene_id != 0)
    }

    /// Whether the entity is cargo of its parent, as opposed to a part of it.
    pub(crate) fn rides(&self, slot: Slot) -> bool {
        self.relations(slot).is_player || self.placement(slot).is_cargo
    }
}

impl Ledger {
    /// Returns the placement for editing, without marking the entity for saving.
    pub(crate) fn placement_mut(&mut self, slot: Slot) -> &mut LivePlacement {
        self.has_placements = true;
        self.tables.placements.get_mut(slot.index())
    }

    pub(crate) fn set_motion(&mut self, slot: Slot, motion: Motion) {
        let old = std::mem::replace(&mut self.placement_mut(slot).motion, motion);
        let saved = *self.saved_motions.get(slot.index());
        if self.tables.geography.is_worth_saving(&saved.unwrap_or(old), &motion) {
            self.mark_motion_saved(slot);
            self.moved.push(slot);
        } else if saved.is_none() && !old.is_same(&motion) {
            *self.saved_motions.get_mut(slot.index()) = Some(old);
        }
    }

    /// Marks for saving each entity whose pose or velocity has changed, even by less than the thresholds.
    pub(crate) fn settle_motions(&mut self) {
        let rows =
            self.tables.rows().filter(|(_, row)| self.has_placements && row.marks.persistent);
        let is_saved = |slot: Slot| {
            let saved = self.saved_motions.get(slot.index());
            saved.is_none_or(|saved| saved.is_same(&self.tables.placement(slot).motion))
        };
        self.moved.extend(rows.map(|(slot, _)| slot).filter(|&slot| !is_saved(slot)));
    }

    /// Whether the entity has moved since its pose was last saved, by less than the thresholds.
    pub(crate) fn has_drifted(&self, slot: Slot) -> bool {
        self.saved_motions.get(slot.index()).is_some()
    }

    pub(crate) fn mark_motion_saved(&mut self, slot: Slot) {
        self.saved_motions.take(slot.index());
    }

    pub(super) fn clear_placement(&mut self, slot: Slot) {
        if self.has_placements && *self.tables.placement(slot) != LivePlacement::default() {
            self.set_container(slot, None);
            *self.placement_mut(slot) = LivePlacement::default();
        }
        self.mark_motion_saved(slot);
    }

    /// Whether this is a scene entity that is waiting for its saved state.
    pub(crate) fn is_dormant(&self, slot: Slot) -> bool {
        self.tables.row(slot).presence == Presence::Absent
            && self.tables.placement(slot).scene_id != 0
    }

    /// Overrides the last reported nearest persistent ancestor of an entity that is about to be destroyed.
    pub(crate) fn set_last_anchor(&mut self, slot: Slot, holder: Option<Slot>) {
        // Cargo is set down through a `DestroyedEntity` for each ancestor, and only stored entities get one.
        if let Some(holder) = holder {
            self.mark_stored(holder);
            if self.tables.relations(slot).has_absent_cargo {
                self.edit_relations(holder).has_absent_cargo = true;
            }
        }
        let key = holder.and_then(|holder| self.tables.row(holder).key.clone());
        self.last_anchors.insert(self.tables.row(slot).handle, key);
    }

    /// Returns the key of the nearest persistent ancestor, even if both entities were destroyed in this tick.
    pub(crate) fn last_anchor(&self, slot: Slot) -> Option<Key> {
        let parent = |&slot: &Slot| self.before(slot).1.parent;
        let ancestors = std::iter::successors(parent(&slot), parent);
        let former = ancestors.map(|above| self.before(above).0).find(|row| row.marks.persistent);
        let row = self.tables.holder(slot).map(|holder| self.tables.row(holder));
        row.or(former).filter(|_| self.tables.placement(slot).scene_id == 0)?.key.clone()
    }
}
