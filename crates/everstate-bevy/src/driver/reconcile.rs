//! Tells the session what the game has done to Bevy's world.
//!
//! Observers only note which entities were touched. What is reported is how each looks by then, so a
//! marker that comes and goes within a frame, or a component that is replaced, costs nothing.

use std::{mem, time::Duration};

use bevy_ecs::{change_detection::Tick, prelude::*};
use everstate::{
    Handle,
    session::{Session, Status},
};

use super::{
    Touched, lifecycle,
    open_world::{OpenWorld, Phase, with_open_world},
    report::{self, report},
};
use crate::{
    Bevy, Everstate, Persistent,
    engine::{entity, handle},
    events::{StartClient, StartServer},
    hooks,
    markers::Life,
};

/// How many entities each tick publishes anew, to find the writes that went past change detection.
const RECHECKED_PER_TICK: u32 = 32;

/// How often a client looks for its own writes to the fields that are only the server's.
const CLIENT_SWEEP_INTERVAL: Duration = Duration::from_millis(400);

/// How often in a row start events can spawn more entities before the rest wait for the next frame.
const MAX_ROUNDS: usize = 16;

/// Reports the touched entities and runs their start and stop events, until those touch no more.
pub(super) fn settle(world: &mut World) {
    for _ in 0..MAX_ROUNDS {
        with_open_world(world, |world, open| {
            (open.phase == Phase::Attached).then(|| report(world, open))
        });
        if world.resource::<Touched>().reported.is_empty() {
            return;
        }
        start_unobserved(world);
        // One at a time, so that an observer that panics leaves the others due.
        while let Some(entity) = world.resource_mut::<Touched>().reported.pop_front() {
            let status = world.resource::<Everstate>().shared.with(|open| {
                let session = (open.phase == Phase::Attached).then_some(&open.session)?;
                Some(session.is_tracked(handle(entity)).then(|| session.is_owned(handle(entity))))
            });
            match status.flatten() {
                Some(Some(is_owned)) => lifecycle::start(world, entity, is_owned),
                Some(None) => lifecycle::stop(world, entity, Life::Outside),
                None => {}
            }
        }
        world.resource_mut::<Touched>().reported.shrink_to(1024);
    }
}

/// Starts in one pass those that no event would be triggered for.
fn start_unobserved(world: &mut World) {
    // An event has no key until something observes it.
    if world.event_key::<StartServer>().or(world.event_key::<StartClient>()).is_some() {
        return;
    }
    world.resource::<Everstate>().shared.clone().with(|open| {
        let mut reported = mem::take(&mut world.resource_mut::<Touched>().reported);
        reported.retain(|&entity| {
            let is_plain = open.phase == Phase::Attached
                && open.session.is_tracked(handle(entity))
                && !open.session.is_owned(handle(entity));
            let life =
                world.get_mut::<Life>(entity).filter(|it| is_plain && **it == Life::Arriving);
            life.map(|mut life| *life = Life::Started { is_owned: false }).is_none()
        });
        world.resource_mut::<Touched>().reported = reported;
    });
}

/// Runs the hooks of what the game has written so far. Entities that are about to leave would
/// otherwise be saved with a change that no hook has heard of.
pub(super) fn run_last_hooks(world: &mut World) {
    with_open_world(world, publish_all);
    hooks::run_due(world);
    settle(world);
}

/// How far each kind of sweep has come.
pub(super) struct Sweeps {
    last: Tick,
    /// Of the components that a client has no use for but to notice its own writes.
    last_slow: Tick,
    next_slow_at: Duration,
    /// The last of the session's slots that has been published anew.
    rechecked: u32,
}

impl Sweeps {
    pub(super) fn new(world: &mut World) -> Self {
        let last = world.increment_change_tick();
        Self { last, last_slow: last, next_slow_at: Duration::ZERO, rechecked: 0 }
    }
}

/// Brings the session wholly up to date, without running any of the game's observers or hooks.
pub(super) fn publish_all(world: &mut World, open: &mut OpenWorld) {
    report(world, open);
    if !open.session.role().is_authority() {
        return sweep_client(world, open);
    }
    if open.session.status() == Status::Open {
        world.last_change_tick_scope(open.sweeps.last, |world| {
            let edited = open.sights.edited(world, &open.session);
            report::rules(world, open, &edited);
            open.ranking.sweep(world, &open.shapes, &mut open.session);
        });
    }
    report_places(world, open);
    // The components that were just given or taken off have left notes.
    report(world, open);
    let last = mem::replace(&mut open.sweeps.last, world.increment_change_tick());
    world.last_change_tick_scope(last, |world| {
        open.kinds.iter_mut().for_each(|kind| kind.sweep(world, &mut open.session));
        open.sights.sweep(world, &mut open.session);
    });
}

/// Publishes the components that have changed, ahead of the sweep that will find them again.
pub(super) fn sweep_fields(world: &mut World, open: &mut OpenWorld) {
    world.last_change_tick_scope(open.sweeps.last, |world| {
        open.kinds.iter_mut().for_each(|kind| kind.sweep(world, &mut open.session));
    });
}

fn sweep_client(world: &mut World, open: &mut OpenWorld) {
    let (now, tick) = (open.now(), world.increment_change_tick());
    let last = mem::replace(&mut open.sweeps.last, tick);
    let is_slow_due = now >= open.sweeps.next_slow_at;
    let last_slow = is_slow_due.then(|| mem::replace(&mut open.sweeps.last_slow, tick));
    if is_slow_due {
        open.sweeps.next_slow_at = now + CLIENT_SWEEP_INTERVAL;
    }
    for (kind, &id) in open.kinds.iter_mut().zip(&open.ids) {
        if let Some(since) = if open.session.wants(id) { Some(last) } else { last_slow } {
            world.last_change_tick_scope(since, |world| kind.sweep(world, &mut open.session));
        }
    }
}

/// Reports each pose that has changed, by itself or with that of an ancestor which is not tracked.
pub(super) fn report_places(world: &mut World, open: &mut OpenWorld) {
    for entity in open.placing.moved_with_mounts(world) {
        report::anew(world, open, entity);
    }
    open.placing.sweep(world, &mut open.session);
}

/// Publishes entities whether or not they have changed, since a write can go past change detection.
pub(super) fn recheck(
    world: &World,
    open: &mut OpenWorld,
    entities: impl IntoIterator<Item = Handle>,
) {
    for handle in entities {
        report::anew(world, open, entity(handle));
    }
}

/// [Rechecks](recheck) the next few entities, so that in time all are.
pub(super) fn recheck_some(world: &World, open: &mut OpenWorld) {
    let entities = open.session.next_tracked(&mut open.sweeps.rechecked, RECHECKED_PER_TICK);
    let entities = Vec::from_iter(entities);
    recheck(world, open, entities);
}

pub(super) fn recheck_all(world: &World, open: &mut OpenWorld) {
    let entities = Vec::from_iter(open.session.next_tracked(&mut 0, u32::MAX));
    recheck(world, open, entities);
}

/// Whether the game has begun to clear a world that it closed while the session was in use. What
/// is left of that world must not be swept.
pub(super) fn is_cleared_early(world: &World, session: &Session<Bevy>) -> bool {
    world.resource::<Touched>().past_fence().any(|(entity, has_lost_component)| {
        let is_persistent = world.get::<Persistent>(entity).is_some();
        let was_persistent =
            session.is_tracked(handle(entity)) && session.key(handle(entity)).is_some();
        was_persistent
            && (has_lost_component || !is_persistent)
            && world.get(entity) != Some(&Life::Resource)
    })
}
