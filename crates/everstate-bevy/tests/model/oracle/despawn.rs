//! Despawns, which differ from Bevy's in one way: none deletes cargo or a hero that it does not name.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Effect, Oracle, OutOfScope, Site, require};
use crate::link::Link;

impl Oracle {
    pub(super) fn despawn(&mut self, named: &[Entity], here: Site) -> Result<(), OutOfScope> {
        let doomed = self.doomed(named);
        // Whether a despawn reaches an item that is elsewhere, as a part of something else, is unspecified.
        require(doomed.iter().all(|entity| self.sites[entity] == here))?;
        let is_spared = |entity: &Entity| !doomed.contains(entity);
        for &entity in &doomed {
            for cargo in Link::ChildOf.sources(&self.world, entity).into_iter().filter(is_spared) {
                let is_here = self.sites[&cargo] == here;
                // A record can hang only from what is saved.
                let can_hold = |ancestor: &Entity| is_here || self.has::<Persistent>(*ancestor);
                let parent = self.ancestors(cargo).filter(is_spared).find(can_hold);
                self.rehang(cargo, parent);
                self.effects.insert(if is_here {
                    Effect::SetDown
                } else {
                    Effect::SetDownWhileAway
                });
            }
            for cargo in Link::ItemOf.sources(&self.world, entity).into_iter().filter(is_spared) {
                Link::ItemOf.remove(&mut self.world, cargo);
            }
        }
        for &entity in named {
            _ = self.world.try_despawn(entity);
        }
        Ok(())
    }

    /// Cargo that is hit leaves as if it were unloaded, and is due back at the end of the frame.
    pub(super) fn despawn_related(
        &mut self,
        target: Entity,
        link: Link,
        here: Site,
    ) -> Result<(), OutOfScope> {
        let mut hit = link.sources(&self.world, target);
        hit.retain(|source| self.sites[source] == here);
        // The outcome would depend on the order of the despawns if one reached another, or the target.
        let is_named = |entity: &Entity| *entity == target || hit.contains(entity);
        require(!hit.iter().any(|&source| self.below(source).iter().any(is_named)))?;

        let (cargo, others): (Vec<_>, Vec<_>) =
            hit.iter().partition(|&&hit| self.has::<Cargo>(hit));
        self.despawn(&others, here)?;
        self.reindex(here)?;
        let mut leaving = self.persistent();
        leaving.retain(|&entity| {
            self.sites[&entity] == here
                && self.holders::<Persistent>(entity).iter().any(|holder| cargo.contains(holder))
        });
        self.effects.extend(cargo.first().map(|_| Effect::CargoHit));
        self.depart(&leaving.into_iter().map(|entity| (entity, Site::Away)).collect());
        Ok(())
    }

    /// Moves an entity up to one of its ancestors, or to the top, without moving it in the world.
    pub(super) fn rehang(&mut self, entity: Entity, parent: Option<Entity>) {
        let transform = self.transform_in(entity, parent);
        self.world.entity_mut(entity).remove::<ChildOf>().insert(transform);
        if let Some(parent) = parent {
            self.world.entity_mut(entity).insert(ChildOf(parent));
            self.unplaced.insert((Link::ChildOf, entity));
        }
    }

    fn doomed(&self, named: &[Entity]) -> Vec<Entity> {
        let (mut doomed, mut waiting) = (Vec::new(), named.to_vec());
        while let Some(entity) = waiting.pop() {
            doomed.push(entity);
            for link in Link::LINKED_SPAWN {
                let sources = link.sources(&self.world, entity).into_iter();
                waiting.extend(sources.filter(|&source| !self.has::<Cargo>(source)));
            }
        }
        doomed
    }
}
