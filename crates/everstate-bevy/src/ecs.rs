//! What the three layers share: the plugin's own components and resources, and ways to read Bevy's world.

pub(crate) mod accessors;
pub(crate) mod archetypes;
pub(crate) mod changes;
pub(crate) mod dormant;
pub(crate) mod inputs;
pub(crate) mod locator;
pub(crate) mod observers;
pub(crate) mod placement;
pub(crate) mod raw;
pub(crate) mod relation;
pub(crate) mod replaced;
pub(crate) mod rollback;
pub(crate) mod shape;
pub(crate) mod states;
pub(crate) mod touched;
pub(crate) mod untracked_order;

use bevy_ecs::{
    entity_disabling::DefaultQueryFilters,
    prelude::*,
    query::{QueryData, QueryFilter},
};

/// Those of these entities that exist.
pub(crate) fn existing<'w>(
    world: &'w World,
    entities: impl IntoIterator<Item = Entity>,
) -> impl Iterator<Item = EntityRef<'w>> {
    entities.into_iter().filter_map(|entity| world.get_entity(entity).ok())
}

/// A query that sees disabled entities too. A query takes on the default filters when it is made.
pub(crate) fn unfiltered<D: QueryData, F: QueryFilter>(world: &mut World) -> QueryState<D, F> {
    let filters = std::mem::replace(&mut *world.resource_mut(), DefaultQueryFilters::empty());
    let query = QueryState::new(world);
    *world.resource_mut() = filters;
    query
}

/// Changes an entity if it still exists. The game's observers run at each change, and can despawn it.
#[inline]
pub(crate) fn with_entity(
    world: &mut World,
    entity: Entity,
    change: impl FnOnce(&mut EntityWorldMut<'_>),
) {
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        change(&mut entity);
    }
}
