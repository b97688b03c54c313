//! The steps and worlds that the model leaves out, since Bevy or Everstate does not say what becomes of them.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use glam::Vec3;

use super::{Oracle, Site};
use crate::{
    edit::{Change, Edit},
    game::{Aim, ItemOf, Player},
    link::Link,
    setup::{Land, Storage},
    step::{Disturbance, Step},
};

const MAX_ENTITIES: usize = 32;

/// A step cannot be taken now, or leads to a world that the model leaves out. A script omits it.
#[derive(Debug)]
pub(crate) struct OutOfScope;

pub(super) fn require(condition: bool) -> Result<(), OutOfScope> {
    if condition { Ok(()) } else { Err(OutOfScope) }
}

impl Oracle {
    /// A quick test that changes nothing. A step that passes it can still turn out to be out of scope.
    pub(crate) fn is_possible(&self, step: &Step) -> bool {
        let storage = self.setup.storage;
        match *step {
            Step::Edit(ref edit) => self
                .server_for(edit)
                .is_ok_and(|server| self.check_edit(edit, Site::Server(server)).is_ok()),
            Step::Disturb(Disturbance::MoveToFile) => storage != Storage::TwoWorkers,
            Step::Disturb(Disturbance::Quickload) => storage == Storage::File,
            Step::Disturb(Disturbance::Join(player)) => !self.online.contains(&player),
            Step::Disturb(Disturbance::ReleaseLand(_)) => self.setup.poses.are_placed(),
            Step::Disturb(Disturbance::LoadLand(land)) => !self.loaded_lands.contains(&land),
            _ => true,
        }
    }

    fn check_edit(&self, edit: &Edit, here: Site) -> Result<(), OutOfScope> {
        match *edit {
            // A hero keeps its `Owner` and its markers.
            Edit::Change(id, Change::Give(_) | Change::Retain | Change::Mark(_))
                if Player::with_hero(id).is_some() =>
            {
                Err(OutOfScope)
            }
            // An entity that loses `Persistent` loses its key, by which what is elsewhere knows it.
            Edit::Change(id, Change::Mark(_)) => {
                let entity = self.index[&id];
                require(self.below(entity).iter().all(|below| self.sites[below] == here))?;
                let mut aims =
                    self.index.values().filter_map(|&other| self.world.get::<Aim>(other));
                require(!aims.any(|aim| aim.first == Some(entity) || aim.rest.contains(&entity)))
            }
            Edit::CloneLinked { original, .. } => self.check_linked_clone(self.index[&original]),
            _ => Ok(()),
        }
    }

    fn check_linked_clone(&self, original: Entity) -> Result<(), OutOfScope> {
        let below = self.below(original);
        // Bevy copies twice what is below the original both as a child and as an item.
        require(
            !below.iter().any(|&copied| self.has::<ChildOf>(copied) && self.has::<ItemOf>(copied)),
        )?;
        // Bevy panics if a copy is related to another that it has not spawned yet.
        for &copied in below.iter().chain([&original]) {
            for link in [Link::Likes, Link::Guards] {
                let target = link.target(&self.world, copied);
                require(target.is_none_or(|target| !below.contains(&target)))?;
            }
        }
        Ok(())
    }

    pub(super) fn check_world(&self) -> Result<(), OutOfScope> {
        require(self.index.len() <= MAX_ENTITIES)?;
        for &entity in self.index.values() {
            self.check_links(entity)?;
        }
        for &entity in self.index.values() {
            let has_both = self.has_both_markers(entity);
            let has_rule = self.has::<Audience>(entity) || self.has_own_owner(entity);
            require(has_both || !has_rule)?;
            // Only a reference in a tracked entity gets a stand-in.
            require(self.is_marked(entity) || !self.has::<Aim>(entity))?;
            self.check_position(entity)?;
            // An item below an ancestor that is only replicated would become a part by being saved.
            if Link::ItemOf.target(&self.world, entity).is_some() && !self.has::<Cargo>(entity) {
                require(self.holder::<Persistent>(entity).is_some())?;
            }
        }
        self.check_heroes()
    }

    /// An item of an entity that is elsewhere becomes a part of it only once the two are together.
    pub(super) fn check_items(&self, here: Site) -> Result<(), OutOfScope> {
        let mut items = self.index.values().filter(|&item| self.sites[item] == here);
        require(
            items.all(|&item| {
                self.item_holder(item).is_none_or(|holder| self.sites[&holder] == here)
            }),
        )
    }

    /// No hero carries another, and nothing unloads from under one that is online.
    pub(super) fn check_heroes(&self) -> Result<(), OutOfScope> {
        for player in Player::ALL {
            if let Some(&hero) = self.index.get(&player.hero()) {
                let is_hero = |&entity: &Entity| Player::with_hero(self.id(entity)).is_some();
                require(!self.below(hero).iter().any(is_hero))?;
                require(!self.online.contains(&player) || self.due_site(hero) != Site::Away)?;
            }
        }
        Ok(())
    }

    /// Both halves agree, which some of Bevy's own calls do not see to, and there is no cycle.
    fn check_links(&self, entity: Entity) -> Result<(), OutOfScope> {
        let world = &self.world;
        for link in Link::ALL {
            let sources = link.sources(world, entity);
            require(sources.iter().all(|&source| link.target(world, source) == Some(entity)))?;
            if let Some(target) = link.target(world, entity) {
                let listed = link.sources(world, target);
                require(listed.iter().filter(|&&source| source == entity).count() == 1)?;
                let are_marked = || self.has_both_markers(entity) && self.has_both_markers(target);
                require(link == Link::ChildOf || are_marked())?;
            }
        }
        require(!self.below(entity).contains(&entity))
    }

    /// Every entity is well inside a land, so that no border or view range is a matter of rounding.
    fn check_position(&self, entity: Entity) -> Result<(), OutOfScope> {
        let position = self.transform_in(entity, None).translation;
        let middle = Vec3::Z * Land::nearest(position.z).middle();
        require(position.distance(middle) < Land::RADIUS)?;
        require(
            self.parent(entity).is_none()
                || self.transform(entity).translation.length() < Land::RADIUS,
        )
    }

    pub(crate) fn has_both_markers(&self, entity: Entity) -> bool {
        self.has::<Persistent>(entity) && self.has::<Replicated>(entity)
    }
}
