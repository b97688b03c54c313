//! The plugin, and where its systems run.

use bevy_app::{MainScheduleOrder, prelude::*};
use bevy_ecs::{prelude::*, schedule::ScheduleLabel};

use crate::{
    Everstate, EverstateCommands, WorldSetup,
    frame::{self, quitting, timing, transitions},
    prefab, status,
    track::{self, Tracked},
};

/// Adds Everstate to an app, with no world open.
///
/// A game with a menu adds this, and later calls
/// [`open_world`](crate::EverstateCommands::open_world). Its functions are shortcuts that open a
/// world at start-up.
#[derive(Debug, Clone, Copy, Default)]
pub struct EverstatePlugin;

impl EverstatePlugin {
    /// See [`WorldSetup::server`].
    pub fn server() -> WorldSetup {
        WorldSetup::server()
    }

    /// See [`WorldSetup::host`].
    pub fn host() -> WorldSetup {
        WorldSetup::host()
    }

    /// See [`WorldSetup::client`].
    #[cfg(feature = "quic")]
    pub fn client(address: impl Into<String>, trust: impl Into<crate::Trust>) -> WorldSetup {
        WorldSetup::client(address, trust)
    }
}

/// The plugin's systems, to order your own against.
#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EverstateSystems {
    /// In `PreUpdate`, every frame: applies what has come from the network and the store, then runs
    /// hooks and triggers events.
    Receive,
    /// In `Last`, at the tick rate: sweeps for changes, sends them, takes a checkpoint's cut if one
    /// is due, and then runs hooks.
    Tick,
}

/// Runs after `Last`, so that it sees an `AppExit` wherever in the frame that was written.
#[derive(ScheduleLabel, Debug, Clone, PartialEq, Eq, Hash)]
struct BeforeExit;

impl Plugin for EverstatePlugin {
    /// A game's own plugin, a setup and the test kit can each add it.
    fn is_unique(&self) -> bool {
        false
    }

    fn build(&self, app: &mut App) {
        if app.world().contains_resource::<Everstate>() {
            return;
        }
        let receive = (frame::receive, quitting::follow_requests).chain();
        app.insert_resource(Everstate::closed())
            .init_resource::<Tracked>()
            .add_systems(PreStartup, transitions::follow_transitions)
            .add_systems(First, timing::begin_frame)
            .add_systems(PreUpdate, receive.in_set(EverstateSystems::Receive))
            .add_systems(Last, frame::tick.in_set(EverstateSystems::Tick))
            .add_systems(
                BeforeExit,
                (timing::end_frame, crate::markers::Vacated::end_frame, quitting::close_on_exit)
                    .chain(),
            );
        app.world_mut().resource_mut::<MainScheduleOrder>().insert_after(Last, BeforeExit);
        frame::install(app.world_mut());
        frame::stepping::install(app);
        prefab::install(app.world_mut());
        track::install(app);
        install_status(app);
    }

    /// A resource that only its derive tracks is initialized before the first system runs.
    fn finish(&self, app: &mut App) {
        Tracked::resolve(app.world_mut());
        install_status(app);
    }
}

/// Runs twice, since Bevy's `StatesPlugin` may come before or after this one.
fn install_status(app: &mut App) {
    status::install(app, |world| world.resource::<Everstate>().status());
}

impl Plugin for WorldSetup {
    fn build(&self, app: &mut App) {
        app.add_plugins(EverstatePlugin);
        let mut setup = self.clone();
        setup.is_shortcut = true;
        app.add_systems(PreStartup, move |mut commands: Commands<'_, '_>| {
            commands.open_world(setup.clone())
        });
    }
}
