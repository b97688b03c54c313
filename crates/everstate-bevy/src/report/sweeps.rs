//! Finds the changes that no observer has noted, by change ticks and by rechecking entities in turn.

use std::{mem, time::Duration};

use bevy_ecs::{change_detection::Tick, prelude::*};
use everstate::{
    Handle,
    session::{ComponentId, Status},
};

use super::{Reporter, entities, stepping::StepSpans};
use crate::engine::entity;

/// How many entities each tick publishes again, to find the writes that bypassed change detection.
const RECHECKED_PER_TICK: u32 = 32;

/// How often a client looks for its own writes to the fields that are only the server's.
const CLIENT_SWEEP_INTERVAL: Duration = Duration::from_millis(400);

/// How far each kind of sweep has come.
pub(super) struct Sweeps {
    /// The session's id of each tracked component.
    pub(super) ids: Vec<ComponentId>,
    pub(super) last: Tick,
    pub(super) step_spans: StepSpans,
    /// The last sweep of the components that a client sweeps only to notice its own writes.
    last_slow: Tick,
    next_slow_at: Duration,
    /// The last of the session's slots that has been rechecked.
    rechecked: u32,
}

impl Sweeps {
    pub(super) fn new(world: &mut World, ids: Vec<ComponentId>) -> Self {
        let last = world.increment_change_tick();
        Self {
            ids,
            last,
            step_spans: StepSpans::default(),
            last_slow: last,
            next_slow_at: Duration::ZERO,
            rechecked: 0,
        }
    }
}

/// Reports the visibility rules, the lists and the poses that have changed. That inserts components, which
/// leaves notes for another report.
pub(crate) fn sweep_shapes(world: &mut World, reporter: &mut Reporter<'_>) {
    if reporter.session.status() == Status::Open {
        world.last_change_tick_scope(reporter.sweeps.last, |world| {
            let edited = reporter.sights.edited(world, reporter.session);
            entities::rules(world, reporter, &edited);
            reporter.ranking.sweep(world, reporter.shapes, reporter.session);
        });
    }
    report_places(world, reporter);
}

/// Publishes the components and positions that have changed, and ends an authority's sweep.
pub(crate) fn sweep_components(world: &mut World, reporter: &mut Reporter<'_>) {
    let last = mem::replace(&mut reporter.sweeps.last, world.increment_change_tick());
    world.last_change_tick_scope(last, |world| {
        reporter.component_fns.iter_mut().for_each(|fns| fns.sweep(world, reporter.session));
        reporter.sights.sweep(world, reporter.session);
        StepSpans::sweep(world, reporter);
    });
}

/// Publishes the components that have changed, ahead of the sweep that will find them again.
pub(super) fn sweep_fields(world: &mut World, reporter: &mut Reporter<'_>) {
    world.last_change_tick_scope(reporter.sweeps.last, |world| {
        reporter.component_fns.iter_mut().for_each(|fns| fns.sweep(world, reporter.session));
    });
}

pub(crate) fn sweep_client(world: &mut World, reporter: &mut Reporter<'_>, now: Duration) {
    let tick = world.increment_change_tick();
    let last = mem::replace(&mut reporter.sweeps.last, tick);
    let is_slow_due = now >= reporter.sweeps.next_slow_at;
    let last_slow = is_slow_due.then(|| mem::replace(&mut reporter.sweeps.last_slow, tick));
    if is_slow_due {
        reporter.sweeps.next_slow_at = now + CLIENT_SWEEP_INTERVAL;
    }
    for (fns, &id) in reporter.component_fns.iter_mut().zip(&reporter.sweeps.ids) {
        if let Some(since) = if reporter.session.wants(id) { Some(last) } else { last_slow } {
            world.last_change_tick_scope(since, |world| fns.sweep(world, reporter.session));
        }
    }
}

/// Reports each pose that has changed, by itself or with that of an ancestor which is not tracked.
pub(crate) fn report_places(world: &mut World, reporter: &mut Reporter<'_>) {
    for entity in reporter.placing.moved_with_mounts(world) {
        entities::republish(world, reporter, entity);
    }
    reporter.placing.sweep(world, reporter.session);
}

/// Publishes entities whether or not they have changed, since a write can bypass change detection.
pub(crate) fn recheck(
    world: &World,
    reporter: &mut Reporter<'_>,
    entities: impl IntoIterator<Item = Handle>,
) {
    for handle in entities {
        entities::republish(world, reporter, entity(handle));
    }
}

/// [Rechecks](recheck) the next few entities, so that in time all are.
pub(crate) fn recheck_some(world: &mut World, reporter: &mut Reporter<'_>) {
    let next = reporter.session.next_tracked(&mut reporter.sweeps.rechecked, RECHECKED_PER_TICK);
    let entities = Vec::from_iter(next);
    recheck(world, reporter, entities);
}

pub(crate) fn recheck_all(world: &mut World, reporter: &mut Reporter<'_>) {
    let entities = Vec::from_iter(reporter.session.next_tracked(&mut 0, u32::MAX));
    recheck(world, reporter, entities);
}
