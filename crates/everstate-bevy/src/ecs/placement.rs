//! Reads and writes the components that say which container an entity is in.

use bevy_ecs::prelude::*;
use everstate::place::{Container, Placement};

use super::{
    relation::{ancestors, self_and_ancestors},
    with_entity,
};
use crate::{
    Replicated, Scope,
    place::{Cargo, InContainer, ServerDriven},
};

/// The container that an entity declares. Its scope is the one in which clients see the entity.
pub(crate) fn container(
    world: &World,
    entity: EntityRef<'_>,
    named: Option<&InContainer>,
) -> Container {
    let outermost = ancestors(world, entity).filter(|above| above.contains::<Replicated>()).last();
    let outermost = outermost.unwrap_or(entity);
    let scope = self_and_ancestors(world, outermost).find_map(|above| above.get());
    named.map(|named| named.0.clone()).unwrap_or_default().in_scope(scope.map_or("", Scope::name))
}

/// Gives an entity the components that would be reported as this placement. An observer can despawn it at each insert.
pub(crate) fn apply(world: &mut World, entity: Entity, placement: &Placement, is_root: bool) {
    set(world, entity, placement.is_cargo.then_some(Cargo), |_, _| true);
    set(world, entity, placement.is_server_driven.then_some(ServerDriven), |_, _| true);
    if is_root {
        put(world, entity, &placement.container);
    }
}

pub(crate) fn put(world: &mut World, entity: Entity, container: &Container) {
    let scope = Some(container.scope()).filter(|name| !name.is_empty()).map(Scope::new);
    let named = (!container.id().is_empty()).then(|| InContainer(container.clone()));
    set(world, entity, scope, Scope::eq);
    set(world, entity, named, InContainer::eq);
}

pub(crate) fn set<C: Component>(
    world: &mut World,
    entity: Entity,
    wanted: Option<C>,
    is_same: fn(&C, &C) -> bool,
) {
    with_entity(world, entity, |entity| match (wanted, entity.get::<C>()) {
        (Some(wanted), Some(present)) if is_same(&wanted, present) => {}
        (Some(wanted), _) => _ = entity.insert(wanted),
        (None, Some(_)) => _ = entity.remove::<C>(),
        (None, None) => {}
    });
}
