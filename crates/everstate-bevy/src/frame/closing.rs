//! Saves a world, detaches it from Bevy's, and tells the game once it has closed.

use std::{
    panic::{self, AssertUnwindSafe},
    time::Duration,
};

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate::{
    Role,
    session::{CloseError, Session, Status},
};

use super::{
    opening::{self, Waiting},
    settling, stepping,
};
use crate::{
    Absent, Detached, Everstate, Owner, Persistent, Replicated, WorldSetup, apply,
    ecs::{rollback::Unborn, touched::Touched, unfiltered},
    events::WorldClosed,
    info::with_open_world,
    markers::Life,
    notify::lifecycle,
    open_world::Phase,
    prediction::Predicted,
    report::{self, departures, sweeps},
};

/// How long a worker waits after it has failed to join its world again.
const REJOIN_DELAY: Duration = Duration::from_millis(500);

/// Saves and detaches at once, so that whatever the game does next is no part of this world.
pub(super) fn close(world: &mut World) {
    let _busy = super::keep_lease_while_busy(world);
    if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| save_and_detach(world))) {
        // The game may go on as if the world had closed, and its despawns must not become deletes.
        with_open_world(world, |_, open| open.session.abort(CloseError::Panicked));
        panic::resume_unwind(payload);
    }
}

fn save_and_detach(world: &mut World) {
    if phase(world) == Some(Phase::Attached) {
        stepping::show_real(world);
        departures::keep_undecided(world);
        settling::settle(world);
        settling::run_last_hooks(world);
        settling::forward_children(world);
    }
    let is_outermost = match phase(world) {
        Some(Phase::Opening | Phase::Attached) => true,
        // A stop observer has closed the world again, and may clear it next, so the cut cannot wait for the
        // other stop events.
        Some(Phase::Detaching) => false,
        Some(Phase::Detached) | None => return,
    };
    if is_outermost {
        stop_all(world);
    }
    with_open_world(world, |world, open| {
        settling::publish_all(world, open);
        report::step(world, open, sweeps::recheck_all);
        // A pose that the check has found may need a scale saved with it.
        settling::publish_all(world, open);
        #[cfg(feature = "files")]
        super::files::forward(world, open);
        apply::with_sink(world, open, Session::undo_refused_writes);
        open.session.close(open.now());
    });
    opening::refresh(world);
    if is_outermost {
        detach(world);
    }
}

/// Detaches a world that has begun to close by itself.
pub(super) fn detach_if_ended(world: &mut World) {
    let has_ended =
        matches!(world.resource::<Everstate>().status, Status::Closing | Status::Closed);
    if has_ended && phase(world).is_some_and(|phase| phase != Phase::Detached) {
        stop_all(world);
        detach(world);
    }
}

/// Detaches the entities that were marked after a world closed, by systems that had not noticed yet, so
/// that they are no part of the next world.
pub(super) fn detach_late_marked(world: &mut World) {
    let shared = &world.resource::<Everstate>().shared;
    let has_played = shared.with(|open| open.phase == Phase::Detached && open.has_played);
    if has_played == Some(true) && world.resource::<Waiting>().setup.is_none() {
        type LateMarked = (Or<(With<Persistent>, With<Replicated>)>, Without<Detached>);
        let mut query = unfiltered::<Entity, LateMarked>(world);
        let all = Vec::from_iter(query.iter(world).map(|entity| (entity, Detached)));
        let _ = world.try_insert_batch(all);
    }
}

fn phase(world: &World) -> Option<Phase> {
    world.resource::<Everstate>().shared.with(|open| open.phase)
}

fn stop_all(world: &mut World) {
    with_open_world(world, |_, open| open.phase = Phase::Detaching);
    for entity in in_world(world) {
        lifecycle::stop(world, entity, Life::Stopped);
    }
}

fn detach(world: &mut World) {
    *world.resource_mut::<Touched>() = Touched::default();
    departures::clear(world);
    with_open_world(world, |world, open| {
        for entity in in_world(world) {
            match world.get_entity_mut(entity) {
                Ok(mut entity) if entity.contains::<Absent>() => {
                    // A relationship would take the sources that name it along.
                    entity.clear();
                    entity.despawn();
                }
                Ok(mut entity) => {
                    _ = entity
                        .insert((Detached, Life::Outside))
                        .remove::<(Owner, Predicted, Unborn)>()
                }
                Err(_) => {}
            }
        }
        open.component_fns.iter().for_each(|fns| fns.reset_singleton(world, &open.session));
        #[cfg(feature = "files")]
        super::files::reset_label(world);
        open.phase = Phase::Detached;
    });
    opening::refresh(world);
}

fn in_world(world: &mut World) -> Vec<Entity> {
    let mut query = unfiltered::<(Entity, &Life), ()>(world);
    query.iter(world).filter(|(_, life)| life.is_in_world()).map(|(entity, _)| entity).collect()
}

pub(super) fn closed(world: &mut World, error: Option<CloseError>) {
    #[cfg(feature = "files")]
    super::files::cancel(world);
    detach_late_marked(world);
    let is_shortcut = with_open_world(world, |_, open| open.setup.is_shortcut) == Some(true);
    let is_authority = world.resource::<Everstate>().role.is_some_and(Role::is_authority);
    let next = error.as_ref().and_then(|error| rejoining(world, error));
    let (is_rejoining, mut waiting) = (next.is_some(), world.resource_mut::<Waiting>());
    waiting.setup = next.or(waiting.setup.take());
    let exits = waiting.is_exiting || (is_shortcut && is_authority && !is_rejoining);
    let mut everstate = world.resource_mut::<Everstate>();
    everstate.shared.set(None);
    *everstate = Everstate {
        saved: std::mem::take(&mut everstate.saved),
        next_tick: everstate.next_tick,
        metrics_address: everstate.metrics_address,
        ..Everstate::closed()
    };
    super::reads::cancel(world);
    if let Some(error) = &error {
        let is_fatal = !matches!(error, CloseError::Disconnected(_));
        match is_fatal {
            true => tracing::error!("the world has closed: {error}"),
            false => tracing::warn!("the connection has ended: {error}"),
        }
        // A headless app often has no log, and would otherwise stop without a word.
        let is_unheard =
            !tracing::dispatcher::has_been_set() && world.event_key::<WorldClosed>().is_none();
        if is_unheard && (exits || is_shortcut) {
            eprintln!("error: {error}");
        }
        if is_fatal && exits {
            world.write_message(AppExit::error());
        }
    }
    world.trigger(WorldClosed { error, is_rejoining });
    world.flush();
    opening::open_next(world);
}

/// The setup with which a worker joins its world again, if that is what follows this close.
fn rejoining(world: &mut World, error: &CloseError) -> Option<Box<WorldSetup>> {
    let waiting = world.resource::<Waiting>();
    if waiting.is_exiting || waiting.is_closed_by_game || waiting.setup.is_some() {
        return None;
    }
    let endpoint = world.resource::<Everstate>().endpoint;
    with_open_world(world, |_, open| {
        let is_retry = open.setup.rejoins_at.is_some() && !open.has_played;
        let delay = match error {
            CloseError::LeaseLost => Duration::ZERO,
            CloseError::Store(_) | CloseError::Listen(_) if is_retry => REJOIN_DELAY,
            _ => return None,
        };
        let mut setup = Box::new(open.setup.clone());
        setup.rejoins_at = Some(open.now() + delay);
        setup.last_endpoint = endpoint.or(setup.last_endpoint);
        Some(setup)
    })?
}
