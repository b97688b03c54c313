//! Caches facts about each entity's ancestors, so that a deep hierarchy is not walked once for each member.
//!
//! A change clears the cache for all descendants. Until it is refilled, queries walk up the hierarchy.

use std::mem;

use super::{Ledger, Slot, Tables, row::Lineage};

impl Tables {
    #[inline]
    fn lineage(&self, slot: Slot) -> Option<&Lineage> {
        self.lineages.get(slot.index()).as_ref()
    }

    /// Returns the record's parent or carrier: the nearest persistent ancestor. A scene entity has none.
    pub(crate) fn holder(&self, slot: Slot) -> Option<Slot> {
        self.persistent_ancestor(slot).filter(|_| self.placement(slot).scene_id == 0)
    }

    fn persistent_ancestor(&self, slot: Slot) -> Option<Slot> {
        let climb = || self.ancestors(slot).find(|&above| self.row(above).marks.persistent);
        self.lineage(slot).map_or_else(climb, |lineage| lineage.persistent)
    }

    /// Yields the entity and then its persistent ancestors, up to the one that is directly in a container.
    pub(crate) fn line(&self, slot: Slot) -> impl Iterator<Item = Slot> {
        std::iter::successors(Some(slot), |&inner| self.holder(inner))
    }

    /// Returns the last entity of `line`.
    pub(crate) fn outermost(&self, slot: Slot) -> Slot {
        let climb = || self.line(slot).last().unwrap_or(slot);
        self.lineage(slot).map_or_else(climb, |lineage| lineage.outermost)
    }

    /// Returns the first entity of `line` that is cargo or a player.
    pub(crate) fn rider(&self, slot: Slot) -> Option<Slot> {
        let climb = || self.line(slot).find(|&member| self.rides(member));
        self.lineage(slot).map_or_else(climb, |lineage| lineage.rider)
    }

    /// Returns the first entity of `line` that is a player.
    pub(crate) fn player(&self, slot: Slot) -> Option<Slot> {
        let climb = || self.line(slot).find(|&member| self.relations(member).is_player);
        self.lineage(slot).map_or_else(climb, |lineage| lineage.player)
    }

    /// Computes an entity's lineage. `parent` must have its own cached already, or be a root.
    fn find_lineage(&self, slot: Slot, parent: Slot) -> Lineage {
        let persistent = match self.row(parent).marks.persistent {
            true => Some(parent),
            false => self.persistent_ancestor(parent),
        };
        let holder = persistent.filter(|_| self.placement(slot).scene_id == 0);
        Lineage {
            persistent,
            outermost: holder.map_or(slot, |holder| self.outermost(holder)),
            rider: self.rides(slot).then_some(slot).or_else(|| self.rider(holder?)),
            player: self.relations(slot).is_player.then_some(slot).or_else(|| self.player(holder?)),
        }
    }
}

impl Ledger {
    /// Clears the lineages of `root` and its descendants, after its parent, its marks or `rides` has changed.
    pub(super) fn forget_lineages(&mut self, root: Slot) {
        if self.tables.relations(root).parent.is_some() {
            self.unknown_lineages.push(root);
        }
        self.walk_down(root, |this, slot| {
            let was_cached = this.tables.lineage(slot).is_some();
            if was_cached {
                *this.tables.lineages.get_mut(slot.index()) = None;
                this.unknown_lineages.push(slot);
            }
            // The descendants of a child with no cached lineage have none either.
            was_cached || slot == root
        });
    }

    pub(crate) fn find_lineages(&mut self) {
        let mut path = Vec::new();
        for slot in mem::take(&mut self.unknown_lineages) {
            let tables = &self.tables;
            let line = [slot].into_iter().chain(tables.ancestors(slot));
            let unknown = line.take_while(|&member| tables.lineage(member).is_none());
            path.extend(unknown.filter_map(|child| Some((child, tables.relations(child).parent?))));
            while let Some((slot, parent)) = path.pop() {
                let lineage = self.tables.find_lineage(slot, parent);
                *self.tables.lineages.get_mut(slot.index()) = Some(lineage);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Handle, ledger::Marks};

    #[test]
    fn what_is_kept_is_what_climbing_finds_and_nothing_is_left_to_climb_for() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ledger = Ledger::for_test(Default::default());
        let slots =
            Vec::from_iter((0..30).map(|index| ledger.add(Handle { index, generation: 0 })));
        for _ in 0..3000 {
            let [slot, other] = [(); 2].map(|()| slots[random.usize(..slots.len())]);
            match random.u8(..12) {
                0 => ledger.set_parent(slot, None),
                1..3 => ledger.set_marks(slot, Marks::new(random.u8(..4) > 0, true)),
                3 if random.u8(..4) == 0 => ledger.make_player(slot),
                4 => {
                    ledger.placement_mut(slot).is_cargo = random.u8(..4) == 0;
                    ledger.touch_family(slot);
                }
                5..8 => {
                    ledger.find_lineages();
                    let tables = &ledger.tables;
                    assert!(slots.iter().all(|&slot| tables.lineage(slot).is_some()
                        == tables.relations(slot).parent.is_some()));
                }
                _ => ledger.set_parent(slot, Some(other)),
            }
            let tables = &ledger.tables;
            for &slot in &slots {
                let ancestors = tables.ancestors(slot);
                let persistent = ancestors.filter(|&above| tables.row(above).marks.persistent);
                let line = Vec::from_iter([slot].into_iter().chain(persistent));
                assert_eq!(tables.holder(slot), line.get(1).copied());
                assert_eq!(Some(tables.outermost(slot)), line.last().copied());
                assert_eq!(
                    tables.rider(slot),
                    line.iter().copied().find(|&above| tables.rides(above))
                );
                assert_eq!(
                    tables.player(slot),
                    line.iter().copied().find(|&above| tables.relations(above).is_player)
                );
            }
        }
    }
}
