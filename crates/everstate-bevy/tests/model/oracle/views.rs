//! What each server and each client should have.

use std::collections::BTreeSet;

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Oracle, Site};
use crate::{
    game::Player,
    link::Link,
    setup::Land,
    view::{Reference, Sheet, View},
};

impl Oracle {
    pub(crate) fn server_view(&self, server: usize) -> View {
        let is_here = |entity: Entity| self.sites[&entity] == Site::Server(server);
        let refer = |entity| match self.sites.contains_key(&entity) {
            true if is_here(entity) => Reference::To(self.id(entity)),
            true => Reference::Absent,
            false => Reference::Nothing,
        };
        let mut view = View::empty(&self.world);
        for (&id, &entity) in self.index.iter().filter(|&(_, &entity)| is_here(entity)) {
            let mut sheet = Sheet::read(self.world.entity(entity), &self.world, &refer);
            sheet.drop_absent_sources();
            view.sheets.insert(id, sheet);
        }
        view
    }

    pub(crate) fn client_view(&self, player: Player) -> View {
        let seen: BTreeSet<_> =
            self.index.values().copied().filter(|&entity| self.sees(player, entity)).collect();
        let refer = |entity| match self.has::<Replicated>(entity) {
            true if seen.contains(&entity) => Reference::To(self.id(entity)),
            true => Reference::Absent,
            false if self.is_saved_elsewhere(player, entity) => Reference::Absent,
            false => Reference::Nothing,
        };
        let mut view = View::empty(&self.world);
        for &entity in &seen {
            let mut sheet = Sheet::read(self.world.entity(entity), &self.world, &refer);
            let parent = self.ancestor::<Replicated>(entity);
            sheet.targets[Link::ChildOf as usize] =
                parent.filter(|parent| seen.contains(parent)).map_or(Reference::Nothing, refer);
            sheet.sources[Link::ChildOf as usize] =
                self.replicated_children(entity).into_iter().map(refer).collect();
            sheet.drop_absent_sources();
            sheet.transform =
                self.setup.poses.are_tracked().then(|| self.transform_in(entity, parent));
            sheet.is_owned = self.owner(entity) == Some(player);
            sheet.drop_server_markers();
            if let Some(chest) = &mut sheet.chest {
                chest.secret = 0;
                chest.ammo = if sheet.is_owned { chest.ammo } else { 0 };
            }
            view.sheets.insert(self.id(entity), sheet);
        }
        view
    }

    fn sees(&self, player: Player, entity: Entity) -> bool {
        let hero = self.index[&player.hero()];
        if !self.has::<Replicated>(entity) || self.sites[&entity] != self.sites[&hero] {
            return false;
        }
        let is_owned = self.owner(entity) == Some(player);
        if entity == hero || (is_owned && self.has_own_owner(entity)) {
            return true;
        }
        // Every item has a position, and so is seen where that is.
        let land = |entity| {
            let above = self.ancestors(entity).filter(|&ancestor| self.has::<Replicated>(ancestor));
            Land::nearest(self.transform_in(above.last().unwrap_or(entity), None).translation.z)
        };
        !self.has::<Audience>(entity)
            && match self.ancestor::<Replicated>(entity) {
                Some(parent) => self.sees(player, parent),
                None => is_owned || land(entity) == land(hero),
            }
    }

    /// A server cannot tell whether an entity that it does not have is replicated.
    fn is_saved_elsewhere(&self, player: Player, entity: Entity) -> bool {
        let hero = self.index[&player.hero()];
        self.sites.get(&entity).is_some_and(|site| *site != self.sites[&hero])
    }

    /// The first replicated entity down each branch, depth first.
    fn replicated_children(&self, entity: Entity) -> Vec<Entity> {
        let children = Link::ChildOf.sources(&self.world, entity).into_iter();
        let first_down = |child| match self.has::<Replicated>(child) {
            true => vec![child],
            false => self.replicated_children(child),
        };
        children.flat_map(first_down).collect()
    }
}
