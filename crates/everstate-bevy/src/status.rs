//! The stage that the world is in, which is also a Bevy state.

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_state::{
    app::{AppExtStates, StatesPlugin},
    prelude::*,
    state::StateTransitionSystems,
};
use everstate::session;

/// The stage of a world's life cycle.
///
/// In an app with Bevy's `StatesPlugin` it is a state too, as in `OnEnter(Status::Open)` or
/// `DespawnOnExit(Status::Opening)`. That state follows the world in each frame's transition, and a game cannot set it.
#[derive(States, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// There is no world.
    #[default]
    Closed,
    /// The world is being restored from its store or its file, or received from the server.
    Opening,
    /// The world is being played.
    Open,
    /// The world's last checkpoint is being written.
    Closing,
}

impl From<session::Status> for Status {
    fn from(status: session::Status) -> Self {
        match status {
            session::Status::Opening => Self::Opening,
            session::Status::Open => Self::Open,
            session::Status::Closing => Self::Closing,
            _ => Self::Closed,
        }
    }
}

/// Adds the state, once the app has states. `status` gives the world's.
pub(crate) fn install(app: &mut App, status: fn(&World) -> Status) {
    if app.is_plugin_added::<StatesPlugin>() && !app.world().contains_resource::<State<Status>>() {
        let follow = move |world: &mut World| {
            let status = status(world);
            let is_new = *world.resource::<State<Status>>() != status;
            *world.resource_mut() =
                if is_new { NextState::Pending(status) } else { NextState::Unchanged };
        };
        app.init_state::<Status>().add_systems(
            StateTransition,
            follow.before(StateTransitionSystems::DependentTransitions),
        );
    }
}
