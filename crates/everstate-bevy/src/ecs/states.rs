//! Knows when the app is changing its state or exiting, and which entities are scoped to a state.

use bevy_app::AppExit;
use bevy_ecs::prelude::*;

#[derive(Resource, Default)]
pub(crate) struct Changing {
    /// Whether the schedules of a state transition are running.
    pub(crate) is_running: bool,
    /// The types of the tracked states that the game is changing in this transition.
    pub(crate) world_states: Vec<&'static str>,
}

pub(crate) fn is_changing(world: &World) -> bool {
    world.resource::<Changing>().is_running
}

/// Whether an entity has a state-scoped component, such as `DespawnOnExit<S>`, whose name begins with `start`.
/// A scope in one of the world's own states does not count, since its end is a part of play.
pub(crate) fn has_scope(world: &World, entity: EntityRef<'_>, start: &str) -> bool {
    let mut components = entity.archetype().iter_components();
    components.any(|id| {
        let name = world.components().get_name(id);
        let own = name.as_deref().and_then(|name| name.strip_prefix("bevy_state::state_scoped::"));
        let scope = own.and_then(|own| own.strip_suffix('>')?.split_once('<'));
        let world_states = &world.resource::<Changing>().world_states;
        scope.is_some_and(|(kind, state)| kind.starts_with(start) && !world_states.contains(&state))
    })
}

pub(crate) fn is_exiting(world: &World) -> bool {
    world.get_resource::<Messages<AppExit>>().is_some_and(|exits| !exits.is_empty())
}
