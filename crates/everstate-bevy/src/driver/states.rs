//! Knows when the app is changing its state, and which entities are scoped to one.

use bevy_ecs::prelude::*;
use bevy_state::state::{StateTransition, StateTransitionSystems};

use super::{departures, reconcile};

/// Whether the schedules of a state transition are running.
#[derive(Resource, Default)]
struct Changing(bool);

pub(super) fn install(world: &mut World) {
    world.init_resource::<Changing>();
}

/// Runs once all plugins are built, so that an app with no states is not given their schedule.
pub(crate) fn follow_transitions(mut schedules: ResMut<'_, Schedules>) {
    use StateTransitionSystems::{DependentTransitions, EnterSchedules, ExitSchedules};

    if let Some(schedule) = schedules.get_mut(StateTransition) {
        let begin = begin.after(DependentTransitions).before(ExitSchedules);
        schedule.add_systems((begin, end.after(EnterSchedules)));
    }
}

fn begin(world: &mut World) {
    // What was despawned before the transition is no part of it.
    reconcile::settle(world);
    departures::watch_targets(world);
    world.resource_mut::<Changing>().0 = true;
}

fn end(world: &mut World) {
    world.resource_mut::<Changing>().0 = false;
    departures::unlink_from_deleted(world);
    // Nor is a close that comes after it.
    reconcile::settle(world);
}

pub(super) fn is_changing(world: &World) -> bool {
    world.resource::<Changing>().0
}

/// Whether an entity has a component such as `DespawnOnExit<S>`, whose name starts so, for any state.
pub(super) fn has_scope(world: &World, entity: EntityRef<'_>, start: &str) -> bool {
    let mut components = entity.archetype().iter_components();
    components.any(|id| {
        let name = world.components().get_name(id);
        let own = name.as_deref().and_then(|name| name.strip_prefix("bevy_state::state_scoped::"));
        own.is_some_and(|own| own.starts_with(start))
    })
}
