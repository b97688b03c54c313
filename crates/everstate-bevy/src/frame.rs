//! Drives the session through each frame, by putting the three layers in order: `report`, `apply` and `notify`.
//!
//! The game's observers can run in the middle of almost any step here, and can close the world. So
//! each step asks for the session anew, and does nothing if it is no longer open.

mod closing;
#[cfg(feature = "files")]
mod files;
pub(crate) mod letters;
pub(crate) mod messages;
pub(crate) mod opening;
mod pacing;
pub(crate) mod quitting;
pub(crate) mod reads;
pub(crate) mod requests;
mod settling;
pub(crate) mod stepping;
pub(crate) mod timing;
pub(crate) mod transitions;
#[cfg(feature = "files")]
pub(crate) mod uploads;

use std::{sync::atomic::Ordering, time::Duration};

use bevy_ecs::prelude::*;
use everstate::session::{Event as SessionEvent, Status};

use self::{
    opening::Waiting,
    quitting::Quitting,
    requests::{Requests, serve_requests},
};
use crate::{
    Everstate, apply,
    ecs::{
        accessors::Accessors,
        relation::Relations,
        states::Changing,
        touched::{self, Touched},
    },
    engine::entity,
    info::with_open_world,
    markers::{Life, StopEvents},
    notify::{self, hooks, lifecycle},
    open_world::Phase,
    report::{self, sweeps},
    track::Refusals,
};

pub(crate) fn install(world: &mut World) {
    world.init_resource::<Waiting>();
    world.init_resource::<Requests>();
    world.init_resource::<Relations>();
    world.init_resource::<Accessors>();
    world.init_resource::<Quitting>();
    world.init_resource::<Changing>();
    world.init_resource::<timing::Timing>();
    world.insert_resource(StopEvents {
        in_place: lifecycle::stop,
        in_despawn: settling::stop_despawned,
    });
    touched::install(world);
    report::install(world);
}

pub(crate) fn receive(world: &mut World) {
    #[cfg(feature = "files")]
    uploads::announce(world);
    opening::open_next(world);
    let _busy = with_open_world(world, |_, open| {
        open.frame_at = open.now();
        open.session.keep_lease_while_busy()
    });
    // A load would overwrite what a stand-in has been given since the last tick.
    with_open_world(world, settling::forward_components);
    serve_requests(world);
    receive_at(world, Duration::ZERO);
    let is_tick = with_open_world(world, |_, open| open.is_tick_due()).unwrap_or(false);
    world.resource_mut::<Everstate>().is_tick = is_tick;
}

/// Applies all that the session has received, at the game's time or at `earliest`, whichever is later.
fn receive_at(world: &mut World, earliest: Duration) {
    loop {
        let has_more = with_open_world(world, |world, open| {
            // A repair skips the values that the ledger has, so the ledger must have the game's latest writes.
            let session = &open.session;
            let is_client = session.status() == Status::Open && !session.role().is_authority();
            if is_client && !session.is_caught_up() {
                settling::publish_all(world, open);
            }
            let now = open.now().max(earliest);
            apply::with_sink(world, open, |session, sink| session.receive(now, sink))
        });
        follow_up(world);
        if has_more != Some(true) {
            return;
        }
    }
}

pub(crate) fn tick(world: &mut World) {
    let everstate = world.resource::<Everstate>();
    if !everstate.is_tick || everstate.status != Status::Open {
        return;
    }
    let _busy = keep_lease_while_busy(world);
    world.flush();
    settling::settle(world);
    // This frame's systems may have let clients in or dropped them.
    announce_events(world);
    if world.resource::<Everstate>().status != Status::Open {
        return;
    }
    settling::settle(world);
    with_open_world(world, settling::forward_components);
    letters::deliver(world);
    serve_requests(world);
    settling::settle(world);
    settling::forward_children(world);
    let leavers = settling::stop_leavers(world);
    with_open_world(world, |world, open| {
        open.session.release_last_tick();
        settling::publish_all(world, open);
        settling::recheck(world, open, leavers.iter().copied());
        report::step(world, open, sweeps::recheck_some);
        #[cfg(feature = "files")]
        files::forward(world, open);
        let mut everstate = world.resource_mut::<Everstate>();
        if everstate.wants_checkpoint.swap(false, Ordering::Relaxed) {
            open.session.checkpoint();
        }
        // What an observer does from here on is for the next tick to save.
        if open.session.status() == Status::Open {
            everstate.next_tick.0 += 1;
        }
        let now = open.now();
        apply::with_sink(world, open, |session, sink| session.tick(now, sink));
        if report::is_cleared_early(world, &open.session) {
            // The ledger is as this tick's sweep left it, and so can be the last cut.
            open.session.close(now);
        }
        // A stop observer may have taken a leaver out of its hierarchy, as when a player drops what they carry.
        for stayer in leavers.into_iter().filter(|&id| open.session.is_tracked(id)).map(entity) {
            Life::set(world, stayer, Life::Arriving);
            world.resource_mut::<Touched>().entity(stayer);
        }
    });
    follow_up(world);
    Refusals::raise(world);
}

/// Tells the game what the session has done: hooks first, then start events, then the rest.
fn follow_up(world: &mut World) {
    follow_status(world);
    serve_requests(world);
    hooks::run_due(world);
    settling::settle(world);
    announce_events(world);
    serve_requests(world);
}

/// Attaches a session that has opened, and detaches one that has closed by itself.
fn follow_status(world: &mut World) {
    with_open_world(world, |world, open| {
        if open.phase == Phase::Opening && open.session.status() == Status::Open {
            opening::attach(world, open);
        }
    });
    opening::refresh(world);
    closing::detach_if_ended(world);
}

fn announce_events(world: &mut World) {
    while let Some(Some(event)) = with_open_world(world, |_, open| open.session.poll_event()) {
        match event {
            SessionEvent::Closed(ref result) => closing::closed(world, result.clone().err()),
            SessionEvent::Drained => quitting::note_drained(world),
            SessionEvent::LoginRequested { client, .. } => {
                let last_client = &mut world.resource_mut::<Waiting>().into_inner().last_client;
                *last_client = Some(client).max(*last_client);
            }
            _ => {}
        }
        #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
        if let Some(metrics) = world.get_resource::<crate::metrics::Metrics>() {
            metrics.readings().note_event(&event);
        }
        let cancelled =
            if let SessionEvent::SpawnCancelled(spawn) = event { Some(spawn) } else { None };
        notify::announce(world, event);
        cancelled.into_iter().for_each(|spawn| apply::unloading::destroy(world, entity(spawn)));
        world.flush();
    }
}

/// Keeps a worker's lease renewed until the result is dropped, since that time is the plugin's and not the game's.
fn keep_lease_while_busy(world: &mut World) -> impl Send + use<> {
    with_open_world(world, |_, open| open.session.keep_lease_while_busy())
}
