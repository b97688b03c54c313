//! The command line: it chooses a role, and builds an app around the same game.

mod args;
mod chat;
mod connection;
mod lifecycle;
mod output;
mod run;
mod summary;
mod terminal;
mod worker;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use bevy_app::{ScheduleRunnerPlugin, prelude::*};
use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, sql};

use self::{
    args::{Args, Command, FileArgs, PlayerArgs, WorkerArgs, WorldArgs},
    connection::ConnectionPlugin,
    lifecycle::LifecyclePlugin,
    summary::{StatusPlugin, SummaryPlugin},
    terminal::TerminalPlugin,
};
use crate::{
    bot::BotPlugin,
    game::{AutosaveInterval, Charter, GamePlugin, with_rules},
    view::ViewPlugin,
};

/// The time between frames, at twice the tick rate, so that input and packets wait for half a tick at most.
pub const FRAME: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// The name that records are saved under, unless `--worker` gives another.
const SAVED_BY: &str = "outpost";

/// Runs the `outpost` command with this process's arguments.
pub fn run() -> AppExit {
    let args = Args::read();
    let stop_signal = match lifecycle::catch_signals() {
        Ok(flag) => flag,
        Err(error) => return output::fail(format_args!("cannot handle signals: {error}")),
    };

    let mut app = App::new();
    app.add_plugins((ScheduleRunnerPlugin::run_loop(FRAME), EverstatePlugin, GamePlugin));
    let (setup, is_client) = match args.command {
        None => {
            let host = WorldSetup::host().store(&args.world.store).worker(SAVED_BY);
            let host = with_world(&mut app, host, args.world, "127.0.0.1:0");
            (with_player(&mut app, host, args.player, "host"), false)
        }
        Some(Command::Serve { world, file: FileArgs { world_file, autosave }, worker }) => {
            let server = match world_file {
                Some(path) => {
                    app.insert_resource(AutosaveInterval(autosave));
                    WorldSetup::server().file(path).autosave_interval(autosave).worker(SAVED_BY)
                }
                // On PostgreSQL a name makes the server one worker of several, so it has no default there.
                None if sql::file_path(&world.store).is_none() => {
                    WorldSetup::server().store(&world.store)
                }
                None => WorldSetup::server().store(&world.store).worker(SAVED_BY),
            };
            let WorkerArgs { lease, advertise, metrics } = worker;
            let server = advertise.into_iter().fold(server.lease(lease), WorldSetup::advertise);
            let server = metrics.into_iter().fold(server, WorldSetup::metrics);
            (with_world(&mut app, server, world, "127.0.0.1:7777"), false)
        }
        Some(Command::Join { address, fingerprint, reconnect, player }) => {
            app.add_plugins(ConnectionPlugin { patience: reconnect });
            let client = WorldSetup::client(address, fingerprint).reconnect_for(reconnect);
            let guest = format!("{}-{:06x}", player.kind(), fastrand::u32(..1 << 24));
            (with_player(&mut app, client, player, &guest), true)
        }
    };
    app.add_plugins((
        LifecyclePlugin { setup, stop_signal, time_limit: args.seconds },
        SummaryPlugin { is_client },
    ))
    .run()
}

fn with_world(app: &mut App, setup: WorldSetup, args: WorldArgs, address: &str) -> WorldSetup {
    app.insert_resource(Charter { settlers: args.settlers, seed: args.seed });
    let setup = with_rules(setup).listen(args.listen.as_deref().unwrap_or(address));
    args.worker.into_iter().fold(setup, WorldSetup::worker)
}

fn with_player(app: &mut App, setup: WorldSetup, args: PlayerArgs, name: &str) -> WorldSetup {
    if args.bot {
        app.add_plugins((BotPlugin, StatusPlugin));
    } else if io::stdin().is_terminal() && io::stdout().is_terminal() {
        app.add_plugins((ViewPlugin, TerminalPlugin));
    } else {
        app.add_plugins(StatusPlugin);
    }
    if let Some(text) = args.say {
        app.insert_resource(chat::Greeting(text))
            .add_systems(Update, chat::greet.run_if(has_player));
    }
    setup.login(args.name.as_deref().unwrap_or(name))
}
