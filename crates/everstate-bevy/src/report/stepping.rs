//! Tells the session what a fixed step has done, and which entities move in steps.

use bevy_ecs::{change_detection::Tick, prelude::*};
use everstate::{Handle, session::ComponentId};

use super::Reporter;
use crate::{
    Replicated, ecs::touched::Touched, engine::handle, markers::Life, prediction::Compensated,
};

/// The spans of Bevy's change ticks, since the last sweep, in which a write counts as a step's. It is `None` until
/// a step has run, so an app with no fixed steps pays nothing.
#[derive(Default)]
pub(super) struct StepSpans(Option<Vec<[Tick; 2]>>);

impl StepSpans {
    /// Tells the session whether it was a step that last changed each entity whose interpolated fields have changed.
    pub(super) fn sweep(world: &World, reporter: &mut Reporter<'_>) {
        let (Some(spans), Some(mut steps)) =
            (&mut reporter.sweeps.step_spans.0, reporter.session.steps())
        else {
            return;
        };
        let (now, mut stepped) = (world.read_change_tick(), Vec::new());
        for (fns, &id) in reporter.component_fns.iter_mut().zip(&reporter.sweeps.ids) {
            if steps.is_interpolated(id) {
                fns.for_each_change(world, &mut |entity, tick| {
                    let has_it = |&[start, end]: &[Tick; 2]| {
                        tick.is_newer_than(start, now) && !tick.is_newer_than(end, now)
                    };
                    match spans.iter().rev().any(has_it) {
                        true => stepped.push(handle(entity)),
                        false => steps.set_stepped(handle(entity), false),
                    }
                });
            }
        }
        // An entity that has changed both ways goes by steps, and so does not switch back and forth.
        stepped.into_iter().for_each(|entity| steps.set_stepped(entity, true));
        spans.clear();
    }
}

/// Counts the writes after `start` as a step's, on a server or a host.
pub(crate) fn end_span(world: &mut World, reporter: &mut Reporter<'_>, start: Tick) {
    reporter
        .sweeps
        .step_spans
        .0
        .get_or_insert_default()
        .push([start, world.increment_change_tick()]);
}

/// Has a server or a host remember the components that systems read as a player saw them. A host's own player sees
/// the latest values, so those are published.
pub(crate) fn remember(world: &mut World, reporter: &mut Reporter<'_>, is_host: bool) {
    let chosen = world.get_resource::<Compensated>().into_iter().flat_map(|chosen| &chosen.0);
    let chosen = Vec::from_iter(chosen.flat_map(|&id| reporter.shapes.all_ids(id)));
    if let Some(mut steps) = reporter.session.steps() {
        chosen.iter().for_each(|&id| steps.remember(id));
    }
    if is_host {
        sweep(world, reporter, reporter.sweeps.last, &chosen);
    }
}

/// Publishes what a host's step has changed of the components that it smooths.
pub(crate) fn sweep_smoothed(world: &mut World, reporter: &mut Reporter<'_>, since: Tick) {
    let steps = reporter.session.steps();
    let smoothed = Vec::from_iter(
        reporter
            .sweeps
            .ids
            .iter()
            .copied()
            .filter(|&id| steps.as_ref().is_some_and(|steps| steps.is_smoothed(id))),
    );
    sweep(world, reporter, since, &smoothed);
}

/// Publishes all that a client's step has changed.
pub(crate) fn sweep_all(world: &mut World, reporter: &mut Reporter<'_>, since: Tick) {
    world.last_change_tick_scope(since, |world| {
        reporter.component_fns.iter_mut().for_each(|fns| fns.sweep(world, reporter.session));
    });
}

fn sweep(world: &mut World, reporter: &mut Reporter<'_>, since: Tick, ids: &[ComponentId]) {
    world.last_change_tick_scope(since, |world| {
        ids.iter().for_each(|id| reporter.component_fns[id.index()].sweep(world, reporter.session));
    });
}

/// The replicated entities that the game has spawned after `since`, in order. `noted` is how many entities had
/// been noted by then.
pub(crate) fn spawned(world: &World, since: Tick, noted: usize) -> Vec<Handle> {
    let is_spawned = |entity: &EntityRef<'_>| {
        entity.contains::<Replicated>()
            && entity.get() == Some(&Life::Outside)
            && entity.spawn_tick().is_newer_than(since, world.read_change_tick())
    };
    let noted = world.resource::<Touched>().noted().iter().skip(noted);
    noted
        .filter_map(|&entity| world.get_entity(entity).ok())
        .filter(is_spawned)
        .map(|entity| handle(entity.id()))
        .collect()
}
