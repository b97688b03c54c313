//! Measures how long the game works for each tick: the time inside its frames, and not the sleep between them.

use std::{mem, time::Duration};

use bevy_ecs::prelude::*;

use crate::Everstate;

#[derive(Resource, Default)]
pub(crate) struct Timing {
    frame_began: Option<Duration>,
    /// The work of the frames since the last tick.
    worked: Duration,
}

pub(crate) fn begin_frame(everstate: Res<'_, Everstate>, mut timing: ResMut<'_, Timing>) {
    timing.frame_began = everstate.shared.with(|open| open.now());
}

pub(crate) fn end_frame(world: &mut World) {
    let everstate = world.resource::<Everstate>();
    let (shared, is_tick) = (everstate.shared.clone(), everstate.is_tick);
    let timing = world.resource_mut::<Timing>().into_inner();
    let tick_time = shared.with(|open| {
        timing.worked += timing
            .frame_began
            .take()
            .map_or(Duration::ZERO, |began| open.now().saturating_sub(began));
        is_tick
            .then(|| mem::take(&mut timing.worked))
            .inspect(|&time| open.session.report_tick_time(time))
    });
    #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
    if let Some(metrics) = world.get_resource::<crate::metrics::Metrics>() {
        let mut readings = metrics.readings();
        tick_time.flatten().into_iter().for_each(|time| readings.note_tick(time));
        let note = |open: &mut crate::open_world::OpenWorld| {
            let now = open.now();
            readings.note_frame(Some((&mut open.session, now)));
        };
        if shared.with(note).is_none() {
            readings.note_frame(None);
        }
    }
    let _ = tick_time;
}
