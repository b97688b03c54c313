//! Takes entities and their keys out of the ledger.

use super::{DestroyedEntity, Ledger, Marks, Presence, Relations, Row, Sink, Slot};
use crate::Handle;

impl Ledger {
    /// Removes an entity that exists nowhere any more, so its record is deleted too.
    pub(crate) fn destroy(&mut self, slot: Slot) {
        self.release_key(slot);
        self.singletons.retain(|&(other, _)| other != slot);
        self.empty(slot, Presence::Gone);
        let index = self.tables.row(slot).handle.index;
        self.tables.slots.get_mut(index as usize).1 = None;
    }

    /// Removes entities that still exist elsewhere. An entity that is still referred to stays as an empty
    /// stand-in, a scene entity stays dormant with its fixtures, and the rest are despawned in the order given.
    pub(crate) fn dismiss(&mut self, slots: &[Slot], sink: &mut dyn Sink) {
        let fixtures = Vec::from_iter(slots.iter().map(|&slot| self.tables.is_fixture(slot)));
        let leavers = slots.iter().zip(&fixtures).filter(|&(&slot, &is_fixture)| {
            !is_fixture && self.tables.placement(slot).scene_id == 0 && !self.is_despawned(slot)
        });
        let leavers = Vec::from_iter(leavers.map(|(&slot, _)| self.tables.row(slot).handle));
        if !leavers.is_empty() {
            sink.begin_unload(&leavers);
        }
        for &slot in slots {
            let birth = self.tables.birth(slot);
            self.empty(slot, Presence::Absent);
            self.set_birth(slot, birth);
        }
        for (&slot, is_fixture) in slots.iter().zip(fixtures) {
            let &Row { handle, ref key, .. } = self.tables.row(slot);
            if self.is_dormant(slot) {
                sink.suspend(handle);
            } else if is_fixture {
                sink.suspend(handle);
                self.destroy(slot);
            } else if key.is_some() && self.is_referred_to(handle) {
                sink.vacate(handle);
                self.clear_placement(slot);
            } else {
                match self.is_despawned(slot) {
                    true => sink.destroy(handle),
                    false => sink.despawn(handle),
                }
                self.destroy(slot);
            }
        }
    }

    /// Despawns the stand-ins that nothing refers to any more.
    pub(crate) fn collect_stand_ins(&mut self, sink: &mut dyn Sink) {
        while let Some(handle) = self.released.pop() {
            if let Some(slot) = self.tables.slot(handle)
                && self.tables.row(slot).presence == Presence::Absent
                && !self.is_dormant(slot)
                && !self.is_referred_to(handle)
            {
                sink.despawn(handle);
                self.destroy(slot);
            }
        }
    }

    fn is_referred_to(&self, target: Handle) -> bool {
        self.referrers(target).next().is_some() || self.withheld.refers_to(target)
    }

    pub(super) fn release_key(&mut self, slot: Slot) {
        let row = self.edit(slot);
        let Some(key) = row.key.take() else {
            return;
        };
        let is_stored = std::mem::take(&mut row.is_stored);
        let stored_epoch = Some(self.tables.epochs.take(slot.index())).filter(|_| is_stored);
        if let Relations { unknown_data: Some(_), .. } | Relations { is_player: true, .. } =
            self.tables.relations(slot)
        {
            let relations = self.edit_relations(slot);
            (relations.unknown_data, relations.is_player, relations.is_on_request) =
                (None, false, false);
        }
        self.by_key.remove(&key, slot);
        let reported = self.last_anchors.remove(&self.tables.row(slot).handle);
        if let Some(epoch) = stored_epoch {
            let holder = reported.unwrap_or_else(|| self.last_anchor(slot));
            let placement = self.tables.placement(slot).clone();
            self.destroyed.push(DestroyedEntity { key, epoch, holder, placement });
        }
        if self.tables.placement(slot).scene_id != 0 {
            let placement = self.placement_mut(slot);
            (placement.scene_id, placement.original) = (0, None);
        }
    }

    fn empty(&mut self, slot: Slot, presence: Presence) {
        self.withheld.end(slot);
        for &component in self.tables.sets.get(self.tables.sets.id(slot)).clone().iter() {
            self.remove(slot, component);
        }
        for child in self.children(slot).collect::<Vec<_>>() {
            self.set_parent(child, None);
        }
        self.set_parent(slot, None);
        let row = self.edit(slot);
        let (handle, was_present) = (row.handle, row.presence == Presence::Present);
        (row.presence, row.marks, row.is_stored) = (presence, Marks::default(), false);
        self.tables.relations.take(slot.index());
        self.tables.epochs.take(slot.index());
        if was_present {
            self.queue_target_hooks(handle);
        }
    }
}
