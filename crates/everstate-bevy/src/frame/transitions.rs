//! Brackets each change of the app's state, in which a despawn may not be a deletion.

use bevy_ecs::prelude::*;
use bevy_state::state::{StateTransition, StateTransitionSystems};

use super::settling;
use crate::{ecs::states::Changing, report::departures};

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
    settling::settle(world);
    departures::watch_targets(world);
    world.resource_mut::<Changing>().is_running = true;
}

fn end(world: &mut World) {
    *world.resource_mut::<Changing>() = Changing::default();
    departures::unlink_from_deleted(world);
    // Nor is a close that comes after it.
    settling::settle(world);
}
