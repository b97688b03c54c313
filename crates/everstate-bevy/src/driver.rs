//! Drives the session through each frame.
//!
//! The game's observers can run in the middle of almost any step here, and can close the world. So
//! each step asks for the session anew, and does nothing if it is no longer open.

mod accessors;
mod announce;
mod cargo;
mod column_batch;
mod departures;
mod disabling;
#[cfg(feature = "files")]
mod files;
mod lifecycle;
mod open_world;
mod opening;
mod order;
mod placing;
mod quitting;
mod raw;
mod reconcile;
mod report;
mod scenes;
mod shapes;
mod sights;
mod sink;
mod states;
mod touched;
mod unloading;

use std::{collections::VecDeque, sync::atomic::Ordering, time::Duration};

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate::{
    ClientId,
    session::{Load, LoadError, Status},
};

#[cfg(feature = "transform")]
pub(crate) use self::accessors::transform;
#[cfg(feature = "files")]
pub(crate) use self::files::FileRequest;
#[cfg(feature = "testing")]
pub(crate) use self::open_world::AppExecutor;
pub(crate) use self::{
    accessors::{Accessor, Accessors, Offset},
    departures::is_kept,
    disabling::Disabling,
    lifecycle::on_life_ended,
    open_world::{OpenWorld, Shared, with_open_world, with_open_world_for_hooks},
    order::Contest,
    quitting::{Quitting, close_on_exit, follow_requests},
    report::address as report_address,
    sights::Locator,
    sink::Contents,
    states::follow_transitions,
    touched::Touched,
};
use crate::{
    Everstate, WorldSetup, engine::entity, events::LoadFailed, hooks, markers::Life,
    relation::Relations, track::Refusals,
};

pub(crate) enum Request {
    Open(Box<WorldSetup>),
    Close,
    Load(String, Option<ClientId>, Option<Contents>),
    /// Something that needs the session, and nothing else of the driver.
    Other(Box<dyn FnOnce(&mut World) + Send + Sync>),
    #[cfg(feature = "files")]
    File(bevy_platform::cell::SyncCell<FileRequest>),
}

#[cfg(feature = "files")]
impl Request {
    pub(crate) fn file(request: FileRequest) -> Self {
        Self::File(bevy_platform::cell::SyncCell::new(request))
    }
}

#[derive(Resource, Default)]
struct Waiting {
    /// Those that were made while the session was in use.
    requests: VecDeque<Request>,
    /// The world to open once the last one has closed.
    setup: Option<Box<WorldSetup>>,
    /// Whether the game has closed the world, so that a worker is not to rejoin.
    is_closed_by_game: bool,
    /// A game that reopens whenever its world closes must still be able to exit.
    is_exiting: bool,
    /// The latest that the game has heard of, in any world. It may still hold that id or an earlier one.
    last_client: Option<ClientId>,
}

pub(crate) fn install(world: &mut World) {
    world.init_resource::<Waiting>();
    touched::install(world);
    world.init_resource::<Relations>();
    world.init_resource::<Accessors>();
    world.init_resource::<Quitting>();
    scenes::install(world);
    states::install(world);
    disabling::install(world);
    order::install(world);
    departures::install(world);
}

pub(crate) fn request(world: &mut World, request: Request) {
    let Some(mut waiting) = world.get_resource_mut::<Waiting>() else {
        panic!("add `EverstatePlugin` to the app before using its commands");
    };
    let is_closing = matches!(request, Request::Open(_) | Request::Close);
    waiting.requests.push_back(request);
    if is_closing && world.resource::<Everstate>().shared.is_in_use() {
        world.resource_mut::<Touched>().set_fence();
    }
    serve_requests(world);
}

fn serve_requests(world: &mut World) {
    while !world.resource::<Everstate>().shared.is_in_use()
        && let Some(request) = world.resource_mut::<Waiting>().requests.pop_front()
    {
        match request {
            Request::Open(_) if world.resource::<Waiting>().is_exiting => {}
            Request::Open(setup) => {
                opening::close(world);
                opening::detach_latecomers(world);
                world.resource_mut::<Waiting>().setup = Some(setup);
                opening::open_next(world);
            }
            Request::Close => {
                let mut waiting = world.resource_mut::<Waiting>();
                (waiting.setup, waiting.is_closed_by_game) = (None, true);
                opening::close(world);
            }
            Request::Load(key, client, contents) => load(world, key, client, contents),
            Request::Other(work) => work(world),
            #[cfg(feature = "files")]
            Request::File(request) => {
                files::ask(world, bevy_platform::cell::SyncCell::to_inner(request))
            }
        }
    }
}

fn load(world: &mut World, key: String, client: Option<ClientId>, contents: Option<Contents>) {
    let mut load = Load::new(&key);
    if let Some(client) = client {
        load = load.for_client(client);
    }
    if let Some(contents) = contents {
        load = load.or_create(Box::new(contents));
    }
    if with_open_world(world, |_, open| open.session.load(load)).is_none() {
        world.trigger(LoadFailed { key, client, error: LoadError::NotOpen });
    }
}

pub(crate) fn receive(world: &mut World) {
    opening::open_next(world);
    let _busy = keep_lease_while_busy(world);
    receive_at(world, Duration::ZERO);
    let is_tick = with_open_world(world, |_, open| open.is_tick_due()).unwrap_or(false);
    world.resource_mut::<Everstate>().is_tick = is_tick;
}

/// The time is `earliest`, if the game's clock is behind that.
fn receive_at(world: &mut World, earliest: Duration) {
    loop {
        let has_more = with_open_world(world, |world, open| {
            // A repair skips the values that the ledger has, so that must have the game's latest writes.
            let session = &open.session;
            let is_client = session.status() == Status::Open && !session.role().is_authority();
            if is_client && !session.is_caught_up() {
                reconcile::publish_all(world, open);
            }
            let now = open.now().max(earliest);
            open.with_sink(world, |session, sink| session.receive(now, sink))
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
    reconcile::settle(world);
    // This frame's systems may have let clients in or dropped them.
    announce::events(world);
    if world.resource::<Everstate>().status != Status::Open {
        return;
    }
    reconcile::settle(world);
    let leavers = lifecycle::stop_leavers(world);
    with_open_world(world, |world, open| {
        open.session.release_last_tick();
        reconcile::publish_all(world, open);
        reconcile::recheck(world, open, leavers.iter().copied());
        reconcile::recheck_some(world, open);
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
        open.with_sink(world, |session, sink| session.tick(now, sink));
        if reconcile::is_cleared_early(world, &open.session) {
            // The ledger is as this tick's sweep left it, and so can be the last cut.
            open.session.close(now);
        }
        // A stop observer may have taken one out of its family, as when a player drops what they hold.
        for stayer in leavers.into_iter().filter(|&it| open.session.is_tracked(it)).map(entity) {
            lifecycle::set(world, stayer, Life::Arriving);
            world.resource_mut::<Touched>().entity(stayer);
        }
    });
    follow_up(world);
    let errors = with_open_world(world, |world, open| open.refusals.check(world));
    Refusals::raise(world, errors.unwrap_or_default());
}

/// Tells the game what the session has done: hooks first, then start events, then the rest.
fn follow_up(world: &mut World) {
    opening::follow_status(world);
    serve_requests(world);
    hooks::run_due(world);
    reconcile::settle(world);
    announce::events(world);
    serve_requests(world);
}

/// The time until the result is dropped is the plugin's own, and does not cost a worker its lease.
fn keep_lease_while_busy(world: &mut World) -> impl Send + use<> {
    with_open_world(world, |_, open| open.session.keep_lease_while_busy())
}

fn is_exiting(world: &World) -> bool {
    world.get_resource::<Messages<AppExit>>().is_some_and(|exits| !exits.is_empty())
}
