//! Brings the session and the game up to date with each other, through all three layers.

use std::collections::BTreeSet;

use bevy_ecs::{prelude::*, world::DeferredWorld};
use everstate::{Handle, session::Status};

use crate::{
    Detached, Everstate, apply,
    ecs::touched::Touched,
    engine::entity,
    info::with_open_world,
    markers::Life,
    notify::{hooks, lifecycle},
    open_world::{OpenWorld, Phase},
    report::{self, departures, stand_ins, sweeps},
};

/// How often in a row start events can spawn more entities before the rest wait for the next frame.
const MAX_ROUNDS: usize = 16;

/// Tells the session of the entities that the game has touched.
pub(super) fn report_touched(world: &mut World, open: &mut OpenWorld) {
    if departures::are_any(world)
        && let Some(kept) = report::step(world, open, departures::take_kept)
    {
        for (entities, come_back) in [(kept.unloaded, false), (kept.returning, true)] {
            apply::with_sink(world, open, |session, sink| {
                session.unload_despawned(&entities, come_back, sink)
            });
        }
    }
    report::step(world, open, report::touched);
}

pub(super) fn forward_components(world: &mut World, open: &mut OpenWorld) {
    if open.phase != Phase::Opening {
        report::step(world, open, stand_ins::forward_components);
    }
}

pub(super) fn forward_children(world: &mut World) {
    with_open_world(world, |world, open| report::step(world, open, stand_ins::forward_children));
}

/// Brings the session wholly up to date, without running any of the game's observers or hooks.
pub(super) fn publish_all(world: &mut World, open: &mut OpenWorld) {
    forward_components(world, open);
    report_touched(world, open);
    if open.session.role().is_authority() {
        report::step(world, open, sweeps::sweep_shapes);
        report_touched(world, open);
        report::step(world, open, sweeps::sweep_components);
    } else {
        let now = open.now();
        report::step(world, open, |world, reporter| sweeps::sweep_client(world, reporter, now));
    }
}

/// Publishes entities whether or not they have changed.
pub(super) fn recheck(
    world: &mut World,
    open: &mut OpenWorld,
    entities: impl IntoIterator<Item = Handle>,
) {
    report::step(world, open, |world, reporter| sweeps::recheck(world, reporter, entities));
}

/// Reports the touched entities and runs their start and stop events, until those touch no more.
pub(super) fn settle(world: &mut World) {
    for _ in 0..MAX_ROUNDS {
        with_open_world(world, |world, open| {
            (open.phase == Phase::Attached).then(|| report_touched(world, open))
        });
        if world.resource::<Touched>().reported.is_empty() {
            return;
        }
        lifecycle::run_due(world);
    }
}

/// Runs the hooks of what the game has written so far. Entities that are about to leave would
/// otherwise be saved with a change that no hook has heard of.
pub(super) fn run_last_hooks(world: &mut World) {
    with_open_world(world, publish_all);
    hooks::run_due(world);
    settle(world);
}

/// Stops the entities that this tick unloads, before the sweep, so that what their observers change
/// is saved with them.
pub(super) fn stop_leavers(world: &mut World) -> BTreeSet<Handle> {
    let mut stopped = BTreeSet::new();
    // Their hooks and observers can unload more.
    loop {
        let leaving = |world: &mut World| {
            let leaving = with_open_world(world, |world, open| {
                report::step(world, open, sweeps::report_places);
                open.session.leaving()
            });
            leaving.unwrap_or_default()
        };
        let new = Vec::from_iter(leaving(world).into_iter().filter(|id| !stopped.contains(id)));
        if new.is_empty() {
            return stopped;
        }
        with_open_world(world, |world, open| recheck(world, open, new));
        run_last_hooks(world);
        for leaver in leaving(world).into_iter().filter(|&leaver| stopped.insert(leaver)) {
            lifecycle::stop(world, entity(leaver), Life::Stopped);
        }
        settle(world);
    }
}

/// Runs the stop events of a started entity that Bevy is despawning.
pub(super) fn stop_despawned(world: &mut DeferredWorld<'_>, entity: Entity, is_owned: bool) {
    let is_destroyed = world.resource::<Everstate>().status == Status::Open
        && !world.entity(entity).contains::<Detached>()
        && !departures::is_kept(world, entity);
    departures::stop(world, entity, |world| {
        lifecycle::trigger_stops(world, entity, is_owned, is_destroyed)
    });
}
