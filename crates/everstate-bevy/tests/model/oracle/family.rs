//! Questions about the plain world: what holds an entity, who owns it and where it is.

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;

use super::Oracle;
use crate::{
    game::{Id, Player},
    link::Link,
    setup::Land,
};

impl Oracle {
    pub(crate) fn has<C: Component>(&self, entity: Entity) -> bool {
        self.world.get::<C>(entity).is_some()
    }

    pub(crate) fn id(&self, entity: Entity) -> Id {
        *self.world.get(entity).unwrap()
    }

    pub(super) fn parent(&self, entity: Entity) -> Option<Entity> {
        Link::ChildOf.target(&self.world, entity)
    }

    pub(super) fn ancestors(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        std::iter::successors(self.parent(entity), |&ancestor| self.parent(ancestor))
    }

    /// The nearest ancestor with the marker `M`.
    pub(super) fn ancestor<M: Component>(&self, entity: Entity) -> Option<Entity> {
        self.ancestors(entity).find(|&ancestor| self.has::<M>(ancestor))
    }

    pub(super) fn is_marked(&self, entity: Entity) -> bool {
        self.has::<Persistent>(entity) || self.has::<Replicated>(entity)
    }

    /// The target that an item is a part of.
    pub(super) fn item_holder(&self, entity: Entity) -> Option<Entity> {
        let target = Link::ItemOf.target(&self.world, entity)?;
        let is_free = !self.ancestors(entity).any(|ancestor| self.is_marked(ancestor));
        (is_free && !self.has::<Cargo>(entity)).then_some(target)
    }

    /// What an entity is saved with, if `M` is `Persistent`, or seen with, if it is `Replicated`.
    pub(crate) fn holder<M: Component>(&self, entity: Entity) -> Option<Entity> {
        self.ancestor::<M>(entity).or_else(|| self.item_holder(entity))
    }

    /// The entity, its holder, that one's holder, and so on.
    pub(super) fn holders<M: Component>(&self, entity: Entity) -> Vec<Entity> {
        std::iter::successors(Some(entity), |&held| self.holder::<M>(held)).collect()
    }

    /// All that a despawn of this entity would reach in plain Bevy, less the entity unless it is in a cycle.
    pub(super) fn below(&self, entity: Entity) -> Vec<Entity> {
        let (mut found, mut waiting) = (Vec::new(), vec![entity]);
        while let Some(target) = waiting.pop() {
            for link in Link::LINKED_SPAWN {
                for source in link.sources(&self.world, target) {
                    if !found.contains(&source) {
                        found.push(source);
                        waiting.push(source);
                    }
                }
            }
        }
        found
    }

    pub(super) fn transform(&self, entity: Entity) -> Transform {
        *self.world.get(entity).unwrap()
    }

    /// An entity's transform in the space of one of its ancestors, or of the world.
    pub(super) fn transform_in(&self, entity: Entity, space: Option<Entity>) -> Transform {
        let between = self.ancestors(entity).take_while(|&ancestor| Some(ancestor) != space);
        between.fold(self.transform(entity), |inner, ancestor| self.transform(ancestor) * inner)
    }

    /// The land of an entity's outermost holder.
    pub(super) fn land_of<M: Component>(&self, entity: Entity) -> Land {
        let root = *self.holders::<M>(entity).last().unwrap();
        Land::nearest(self.transform_in(root, None).translation.z)
    }

    pub(crate) fn has_own_owner(&self, entity: Entity) -> bool {
        self.owners.contains_key(&entity)
    }

    pub(super) fn owner(&self, entity: Entity) -> Option<Player> {
        let own = Player::with_hero(self.id(entity)).or(self.owners.get(&entity).copied());
        if own.is_some() || self.has::<Cargo>(entity) {
            return own;
        }
        self.owner(self.item_holder(entity).or(self.parent(entity))?)
    }
}
