//! Knows when the app is changing its state or exiting, and which entities are scoped to a state.

use bevy_app::AppExit;
use bevy_ecs::prelude::*;

/// Whether the schedules of a state transition are running.
#[derive(Resource, Default)]
pub(crate) struct Changing(pub(crate) bool);

pub(crate) fn is_changing(world: &World) -> bool {
    world.resource::<Changing>().0
}

/// Whether an entity has a state-scoped component, such as `DespawnOnExit<S>`, whose name begins with `start`.
pub(crate) fn has_scope(world: &World, entity: EntityRef<'_>, start: &str) -> bool {
    let mut components = entity.archetype().iter_components();
    components.any(|id| {
        let name = world.components().get_name(id);
        let own = name.as_deref().and_then(|name| name.strip_prefix("bevy_state::state_scoped::"));
        own.is_some_and(|own| own.starts_with(start))
    })
}

pub(crate) fn is_exiting(world: &World) -> bool {
    world.get_resource::<Messages<AppExit>>().is_some_and(|exits| !exits.is_empty())
}
