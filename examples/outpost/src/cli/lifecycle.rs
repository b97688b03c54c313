//! The life of the world: it opens, is announced once it is safe, and closes with a last checkpoint.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::{CloseError, SaveError, prelude::*};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{
    connection::Connection,
    output,
    run::{Ready, Run},
    summary::Summary,
    terminal::Screen,
    worker::{self, DrainState},
};

/// A flag that Ctrl-C and SIGTERM raise.
pub(super) fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&flag))?;
    }
    Ok(flag)
}

pub(super) struct LifecyclePlugin {
    pub(super) setup: WorldSetup,
    pub(super) stop_signal: Arc<AtomicBool>,
    pub(super) time_limit: Option<Duration>,
}

impl Plugin for LifecyclePlugin {
    fn build(&self, app: &mut App) {
        let setup = self.setup.clone();
        app.insert_resource(Run {
            stop_signal: self.stop_signal.clone(),
            time_limit: self.time_limit,
            ..Run::default()
        })
        .add_systems(Startup, move |mut commands: Commands| commands.open_world(setup.clone()))
        .add_systems(Update, (announce.run_if(in_status(Status::Open)), stop_when_due).chain())
        .add_observer(save_new_world)
        .add_plugins(worker::plugin)
        .add_observer(warn_of_failed_chunk)
        .add_observer(warn_of_failed_save)
        .add_observer(|_: On<Saved>, mut run: ResMut<Run>| run.is_save_failing = false)
        .add_observer(stop_without_player)
        .add_observer(exit);
    }
}

fn save_new_world(_: On<NewWorld>, everstate: Res<Everstate>, mut run: ResMut<Run>) {
    run.first_checkpoint = Some(everstate.checkpoint());
}

fn announce(everstate: Res<Everstate>, mut run: ResMut<Run>, mut commands: Commands) {
    let is_durable = run.first_checkpoint.is_none_or(|ticket| everstate.is_saved(ticket));
    let is_here = everstate.role() == Some(Role::Client) || worker::has_its_share(&everstate);
    if run.ready_at.is_some() || !is_durable || !is_here {
        return;
    }
    if let Some((address, fingerprint)) = everstate.address().zip(everstate.fingerprint()) {
        run.print(format_args!("listening on {address} fingerprint {fingerprint}"));
    }
    if let Some(address) = everstate.metrics_address() {
        run.print(format_args!("metrics on http://{address}/metrics"));
    }
    run.ready_at = Some(Instant::now());
    commands.trigger(Ready);
}

fn stop_when_due(
    run: Res<Run>,
    everstate: Res<Everstate>,
    summary: Summary,
    mut shift: ResMut<DrainState>,
    mut commands: Commands,
) {
    let is_over = run.uptime().zip(run.time_limit).is_some_and(|(time, limit)| time >= limit);
    let is_due = is_over || run.is_stopping || run.stop_signal.load(Ordering::Relaxed);
    if is_due && shift.hand_over(&everstate, &summary, &mut commands) {
        commands.close_world();
    }
}

/// Play continues while the load is retried. But during start-up, a server with no other workers fails.
fn warn_of_failed_chunk(
    failed: On<ContainerFailed>,
    everstate: Res<Everstate>,
    mut run: ResMut<Run>,
) {
    let message = format!("{} cannot be loaded: {}", failed.container, failed.error);
    match run.ready_at.is_none() && everstate.workers().is_empty() {
        true => run.fail(message),
        false => output::warn(message),
    }
}

/// Play continues while a checkpoint is retried, unless the world has never been saved at all.
fn warn_of_failed_save(
    failed: On<SaveFailed>,
    everstate: Res<Everstate>,
    mut run: ResMut<Run>,
    screen: Option<Res<Screen>>,
) {
    let is_file = matches!(failed.error, SaveError::File(_));
    // The last save to a file is not tried again, and `exit` reports it.
    if is_file && everstate.status() != Status::Open {
        return;
    }
    if run.ready_at.is_none() && run.first_checkpoint.is_some() {
        run.fail(format!("the new world cannot be saved: {}", failed.error));
    } else if !run.is_save_failing && screen.is_none() {
        let what = if is_file { "an autosave" } else { "a checkpoint" };
        output::warn(format_args!("{what} has failed, and is tried again: {}", failed.error));
    }
    run.is_save_failing = true;
}

/// Stops a host whose own player cannot be loaded. A remote client is disconnected with the reason instead.
fn stop_without_player(failed: On<LoadFailed>, everstate: Res<Everstate>, mut run: ResMut<Run>) {
    if failed.client == Some(ClientId::LOCAL) && everstate.status() == Status::Open {
        run.fail(format!("{} cannot be loaded: {}", failed.key, failed.error));
    }
}

/// Every way of stopping ends here, when the last checkpoint is durable or has been given up.
fn exit(
    closed: On<WorldClosed>,
    summary: Summary,
    mut run: ResMut<Run>,
    shift: Res<DrainState>,
    connection: Option<Res<Connection>>,
    mut commands: Commands,
) {
    if closed.is_rejoining {
        run.first_checkpoint = None;
        return;
    }
    if shift.is_rejoining() {
        run.fail(format!("{}, and was stopped before it had rejoined", CloseError::LeaseLost));
    }
    let line = summary.json(shift.holdings().unwrap_or_else(|| summary.holdings()));
    let has_failed = closed.error.is_some();
    let farewell = match (&closed.error, connection) {
        (Some(CloseError::Disconnected(reason)), Some(state)) => Some(state.farewell(reason)),
        _ => None,
    };
    let error = closed.error.as_ref().filter(|_| farewell.is_none()).map(|error| match error {
        CloseError::File(error) if run.ready_at.is_some() => {
            format!("the latest changes were not saved: {error}")
        }
        CloseError::File(error) if error.previous.is_some() => {
            format!("{error}; to go back to it, copy it to {}", error.path.display())
        }
        error => error.to_string(),
    });
    // The terminal is given back first, or these lines would vanish with its alternate screen.
    commands.remove_resource::<Screen>();
    commands.queue(move |world: &mut World| {
        let mut run = world.resource_mut::<Run>();
        if run.ready_at.is_some() || !has_failed {
            run.print(line);
        }
        let mut exit = run.cut_off.take().unwrap_or(AppExit::Success);
        for failure in run.failure.take().into_iter().chain(error) {
            exit = output::fail(failure);
        }
        match farewell {
            Some(why) if why.is_failure || run.ready_at.is_none() => {
                exit = output::fail(why.message)
            }
            Some(why) => output::warn(why.message),
            None => {}
        }
        world.write_message(exit);
    });
}
