//! What the three layers share: the plugin's own components and resources, and ways to read Bevy's world.

pub(crate) mod accessors;
pub(crate) mod archetypes;
pub(crate) mod dormant;
pub(crate) mod locator;
pub(crate) mod placement;
pub(crate) mod raw;
pub(crate) mod relation;
pub(crate) mod shape;
pub(crate) mod states;
pub(crate) mod touched;
pub(crate) mod untracked_order;

use bevy_ecs::{
    archetype::Archetype,
    entity_disabling::DefaultQueryFilters,
    prelude::*,
    query::{QueryData, QueryFilter},
};

/// The archetype of these entities, if they all exist and have the same.
pub(crate) fn shared_archetype<'w>(world: &'w World, entities: &[Entity]) -> Option<&'w Archetype> {
    let mut all =
        entities.iter().map(|&it| Some(world.entities().get_spawned(it).ok()?.archetype_id));
    let first = all.next()??;
    all.all(|it| it == Some(first)).then(|| &world.archetypes()[first])
}

/// A query that sees disabled entities too. A query takes on the default filters when it is made.
pub(crate) fn unfiltered<D: QueryData, F: QueryFilter>(world: &mut World) -> QueryState<D, F> {
    let filters = std::mem::replace(&mut *world.resource_mut(), DefaultQueryFilters::empty());
    let query = QueryState::new(world);
    *world.resource_mut() = filters;
    query
}

/// The game's observers run at each change, and can despawn the entity at any of them.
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
