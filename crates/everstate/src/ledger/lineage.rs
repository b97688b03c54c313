//! What each entity hangs from, kept so that a deep hierarchy is not climbed once for each of its members.
//!
//! A change forgets the lineage of all that is below it. Until that is worked out again, an answer is found by climbing.

use std::mem;

use super::{Ledger, Slot, Tables};

/// It is about an entity's [line](Tables::line), and only one that has a parent has it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Lineage {
    /// Its nearest persistent ancestor.
    persistent: Option<Slot>,
    outermost: Slot,
    rider: Option<Slot>,
    player: Option<Slot>,
}

impl Tables {
    #[inline]
    fn lineage(&self, slot: Slot) -> Option<&Lineage> {
        self.lineages.get(slot.index()).as_ref()
    }

    /// The nearest persistent ancestor, which its record hangs from. A scene entity's never does.
    pub(crate) fn holder(&self, slot: Slot) -> Option<Slot> {
        self.persistent_ancestor(slot).filter(|_| self.placement(slot).scene_id == 0)
    }

    fn persistent_ancestor(&self, slot: Slot) -> Option<Slot> {
        let climb = || self.ancestors(slot).find(|&it| self.row(it).marks.persistent);
        self.lineage(slot).map_or_else(climb, |lineage| lineage.persistent)
    }

    /// From the entity itself to the one that is directly in a container.
    pub(crate) fn line(&self, slot: Slot) -> impl Iterator<Item = Slot> {
        std::iter::successors(Some(slot), |&it| self.holder(it))
    }

    /// The last in its line.
    pub(crate) fn outermost(&self, slot: Slot) -> Slot {
        self.lineage(slot).map_or_else(|| self.line(slot).last().unwrap_or(slot), |it| it.outermost)
    }

    /// The first in its line that is cargo or a player.
    pub(crate) fn rider(&self, slot: Slot) -> Option<Slot> {
        self.lineage(slot).map_or_else(|| self.line(slot).find(|&it| self.rides(it)), |it| it.rider)
    }

    /// The first in its line that is a player.
    pub(crate) fn player(&self, slot: Slot) -> Option<Slot> {
        let climb = || self.line(slot).find(|&it| self.relations(it).is_player);
        self.lineage(slot).map_or_else(climb, |lineage| lineage.player)
    }

    /// Its parent has a lineage, or is a root.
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
    /// An entity's parent, its marks or whether it rides has changed.
    pub(super) fn forget_lineages(&mut self, root: Slot) {
        if self.tables.relations(root).parent.is_some() {
            self.unknown_lineages.push(root);
        }
        let (mut next, mut waiting) = (Some(root), Vec::new());
        while let Some(slot) = next {
            if self.tables.lineage(slot).is_some() {
                *self.tables.lineages.get_mut(slot.index()) = None;
                self.unknown_lineages.push(slot);
            }
            // Those below a child with no lineage have none either.
            waiting
                .extend(self.children(slot).filter(|&child| self.tables.lineage(child).is_some()));
            next = waiting.pop();
        }
    }

    pub(crate) fn find_lineages(&mut self) {
        let mut path = Vec::new();
        for slot in mem::take(&mut self.unknown_lineages) {
            let tables = &self.tables;
            let line = [slot].into_iter().chain(tables.ancestors(slot));
            let unknown = line.take_while(|&it| tables.lineage(it).is_none());
            path.extend(unknown.filter_map(|it| Some((it, tables.relations(it).parent?))));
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
    use crate::{Handle, Role, Tick, ledger::Marks, place::Places, schema::Registry};

    #[test]
    fn what_is_kept_is_what_climbing_finds_and_nothing_is_left_to_climb_for() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut ledger =
            Ledger::new(<Registry>::default().schema(), Places::default(), Role::Server, Tick(1));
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
                    assert!(
                        slots.iter().all(|&it| tables.lineage(it).is_some()
                            == tables.relations(it).parent.is_some())
                    );
                }
                _ => ledger.set_parent(slot, Some(other)),
            }
            let tables = &ledger.tables;
            for &slot in &slots {
                let holders = tables.ancestors(slot).filter(|&it| tables.row(it).marks.persistent);
                let line = Vec::from_iter([slot].into_iter().chain(holders));
                assert_eq!(tables.holder(slot), line.get(1).copied());
                assert_eq!(Some(tables.outermost(slot)), line.last().copied());
                assert_eq!(tables.rider(slot), line.iter().copied().find(|&it| tables.rides(it)));
                assert_eq!(
                    tables.player(slot),
                    line.iter().copied().find(|&it| tables.relations(it).is_player)
                );
            }
        }
    }
}
