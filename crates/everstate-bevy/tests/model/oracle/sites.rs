//! Where each entity belongs, and what it loses when it leaves a server.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;
use glam::Vec3;

use super::{Effect, Oracle, Site};
use crate::{
    game::{Aim, Chest, Player, index},
    link::Link,
    setup::Land,
};

/// Persistent entities, each with the site that it goes to.
type Moves = BTreeMap<Entity, Site>;

impl Oracle {
    /// Sends every entity to where it belongs. A player whose hero was despawned quits.
    pub(super) fn end_frame(&mut self) {
        self.online.retain(|player| self.index.contains_key(&player.hero()));
        self.owners.retain(|_, player| self.online.contains(player));
        // Cargo that was set down while it was away cannot hang from what is not saved.
        for entity in self.persistent() {
            if self.sites[&entity] == Site::Away {
                self.hang_from_saved(entity);
                self.forget_scale(entity);
            }
        }
        loop {
            let moves = self.due_moves();
            if moves.is_empty() {
                return;
            }
            self.depart(&moves);
            // A carrier arrives with all of its cargo.
            for id in self.unloaded.clone() {
                let carrier = self.holder::<Persistent>(self.index[&id]);
                if let Some(Site::Server(_)) = carrier.and_then(|carrier| moves.get(&carrier)) {
                    self.unloaded.remove(&id);
                }
            }
        }
    }

    pub(super) fn persistent(&self) -> Vec<Entity> {
        self.index.values().copied().filter(|&entity| self.has::<Persistent>(entity)).collect()
    }

    pub(super) fn due_moves(&self) -> Moves {
        let due = self.persistent().into_iter().map(|entity| (entity, self.due_site(entity)));
        due.filter(|(entity, site)| self.sites[entity] != *site).collect()
    }

    pub(super) fn due_site(&self, entity: Entity) -> Site {
        let id = self.id(entity);
        let is_offline = Player::with_hero(id).is_some_and(|player| !self.online.contains(&player));
        if is_offline || self.unloaded.contains(&id) {
            return Site::Away;
        }
        if let Some(holder) = self.holder::<Persistent>(entity) {
            return self.due_site(holder);
        }
        self.site_of_land(Land::nearest(self.transform_in(entity, None).translation.z))
    }

    fn site_of_land(&self, land: Land) -> Site {
        match self.loaded_lands.contains(&land) {
            true => Site::Server(self.setup.server_of(land)),
            false => Site::Away,
        }
    }

    /// A container loads with the roots that were unloaded from it by key.
    pub(super) fn load_land(&mut self, land: Land) {
        if self.loaded_lands.insert(land) {
            for id in self.unloaded.clone() {
                if self.land_of::<Persistent>(self.index[&id]) == land {
                    self.unloaded.remove(&id);
                }
            }
        }
    }

    pub(super) fn restart(&mut self) {
        for entity in self.index.clone().into_values() {
            if !self.has::<Persistent>(entity) {
                self.dissolve(entity);
            }
        }
        self.reload();
    }

    /// Has every persistent entity leave, and be due back.
    pub(super) fn reload(&mut self) {
        self.depart(&self.persistent().into_iter().map(|entity| (entity, Site::Away)).collect());
        self.unloaded.clear();
        // The world is replaced, and only what is in the save can refer to the new one.
        for entity in self.index.clone().into_values() {
            if !self.has::<Persistent>(entity) {
                self.forget_targets(entity, Self::has::<Persistent>);
            }
        }
    }

    /// Moves entities, and takes from them all that is not saved.
    pub(super) fn depart(&mut self, moves: &Moves) {
        for entity in self.index.clone().into_values() {
            if !self.has::<Persistent>(entity)
                && self.ancestor::<Persistent>(entity).is_some_and(|held| moves.contains_key(&held))
            {
                self.dissolve(entity);
            }
        }
        for &entity in moves.keys() {
            self.hang_from_saved(entity);
        }
        for (&entity, &to) in moves {
            let from = self.sites.insert(entity, to).unwrap();
            if from == Site::Away {
                continue;
            }
            self.owners.remove(&entity);
            self.forget_scale(entity);
            self.forget_targets(entity, |oracle, target| !oracle.has::<Persistent>(target));
            self.effects.extend(self.item_holder(entity).map(|_| Effect::ItemLeftWithTarget));
            match to {
                Site::Server(_) => self.hand_over(entity),
                Site::Away => self.forget_glow(entity, from),
            }
        }
    }

    fn forget_glow(&mut self, entity: Entity, from: Site) {
        let land = self.land_of::<Persistent>(entity);
        let has_crossed = self.site_of_land(land) != from;
        if let Some(mut chest) = self.world.get_mut::<Chest>(entity) {
            let glow = std::mem::take(&mut chest.glow);
            if self.setup.servers() > 1 && has_crossed {
                self.possible_glows.insert(entity, glow);
            }
        }
    }

    pub(super) fn adopt_glows(&mut self, site: Site, actual: &World) {
        for (entity, glow) in self.possible_glows.clone() {
            if self.sites.get(&entity) == Some(&site) {
                self.possible_glows.remove(&entity);
                let found = index(actual).get(&self.id(entity)).copied();
                let chest = found.and_then(|found| actual.get::<Chest>(found));
                if chest.is_some_and(|chest| chest.glow == glow) {
                    self.world.get_mut::<Chest>(entity).unwrap().glow = glow;
                }
            }
        }
    }

    /// A client that follows its hero leaves the first worker, and so gives up what it owned there.
    fn hand_over(&mut self, entity: Entity) {
        self.effects.insert(Effect::Handover);
        if let Some(player) = Player::with_hero(self.id(entity)) {
            self.effects.insert(Effect::HeroHandover);
            self.owners.retain(|_, owner| *owner != player);
        }
    }

    /// Despawns an entity that is not saved. Its children take its place in its parent's list.
    fn dissolve(&mut self, entity: Entity) {
        let (parent, children) = (self.parent(entity), Link::ChildOf.sources(&self.world, entity));
        let siblings = parent.map(|parent| Link::ChildOf.sources(&self.world, parent));
        let unplaced = self.unplaced.clone();
        for &child in &children {
            self.rehang(child, parent);
            self.effects.insert(Effect::UnsavedAncestorLost);
        }
        self.unplaced = unplaced;
        self.index.remove(&self.id(entity));
        self.sites.remove(&entity);
        self.world.despawn(entity);
        if let (Some(parent), Some(mut list), false) = (parent, siblings, children.is_empty()) {
            let position = list.iter().position(|&sibling| sibling == entity).unwrap();
            list.splice(position..=position, children);
            Link::ChildOf.write_sources(&mut self.world, parent, &list);
        }
    }

    fn hang_from_saved(&mut self, entity: Entity) {
        let saved = self.ancestor::<Persistent>(entity);
        if self.parent(entity) != saved {
            self.rehang(entity, saved);
        }
    }

    fn forget_scale(&mut self, entity: Entity) {
        if !self.setup.poses.are_tracked() {
            self.world.get_mut::<Transform>(entity).unwrap().scale = Vec3::ONE;
            self.unscaled.insert(self.id(entity));
        }
    }

    fn forget_targets(&mut self, entity: Entity, is_lost: impl Fn(&Self, Entity) -> bool) {
        if let Some(mut aim) = self.world.get::<Aim>(entity).cloned() {
            for target in aim.first.iter_mut().chain(&mut aim.rest) {
                if is_lost(self, *target) {
                    *target = Entity::PLACEHOLDER;
                }
            }
            self.world.entity_mut(entity).insert(aim);
        }
    }
}
