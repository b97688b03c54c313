//! Saves the world whichever way its app ends or stops: an `AppExit`, a signal, a closed console or a suspend.
//!
//! An app that is dropped or cleared runs no system, so [`OpenWorld`](crate::open_world::OpenWorld) saves
//! its last tick.

#[cfg(any(unix, windows))]
mod os;
#[cfg(all(target_family = "wasm", feature = "files"))]
mod page;
mod watch;

use std::{sync::Arc, thread, time::Duration};

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use everstate::{__private::IS_BROWSER, session::Status};

use self::watch::{SaveRequest, Watch};
use super::{
    opening::Waiting,
    receive_at,
    requests::{Request, request},
};
use crate::{Everstate, ecs::states, info::with_open_world};

/// How long a worker that is told to stop hands over before it closes. Docker allows ten seconds in all.
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// How long a frame waits for a save that may be the last. A phone allows about as long.
const SAVE_TIME: Duration = Duration::from_secs(5);

#[derive(Resource, Default)]
pub(crate) struct Quitting {
    /// Set once the app has had a world with something to save.
    watch: Option<Arc<Watch>>,
    /// Set for the apps of the test kit, which a signal to the process must not stop.
    ignores_signals: bool,
    stage: Stage,
    /// The request to save that had come when this frame began. A later one waits a frame, so that a game
    /// which closes its world on the same signal saves once, and not twice.
    save_request: Option<SaveRequest>,
    #[cfg(feature = "suspend")]
    lifecycle: bevy_ecs::message::MessageCursor<bevy_window::AppLifecycle>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Playing,
    Draining {
        since: Instant,
    },
    Drained,
}

impl Quitting {
    #[cfg(feature = "testing")]
    pub(crate) fn ignoring_signals() -> Self {
        Self { ignores_signals: true, ..Self::default() }
    }
}

/// Turns the system's request to quit into an `AppExit`, early in the frame so that the game's systems see it.
pub(crate) fn follow_requests(world: &mut World) {
    let mut quitting = world.resource_mut::<Quitting>();
    quitting.save_request = quitting.watch.as_deref().and_then(Watch::save_request);
    if !quitting.watch.as_ref().is_some_and(|watch| watch.is_told_to_quit()) {
        return;
    }
    let stage = quitting.stage;
    let is_ready = match stage {
        Stage::Playing if world.resource::<Everstate>().workers().len() > 1 => {
            world.resource_mut::<Quitting>().stage = Stage::Draining { since: Instant::now() };
            with_open_world(world, |_, open| open.session.drain());
            false
        }
        Stage::Draining { since } => since.elapsed() >= DRAIN_TIME,
        Stage::Playing | Stage::Drained => true,
    };
    if is_ready {
        world.write_message(AppExit::Success);
    }
}

pub(super) fn note_drained(world: &mut World) {
    let stage = &mut world.resource_mut::<Quitting>().into_inner().stage;
    if matches!(stage, Stage::Draining { .. }) {
        *stage = Stage::Drained;
    }
}

/// Ends each frame. An app that is about to exit, or to be stopped, waits here for its world to be saved.
pub(crate) fn close_on_exit(world: &mut World) {
    let watch = keep_watch(world);
    let _busy = watch.as_deref().map(Watch::busy);
    let save_request = world.resource_mut::<Quitting>().save_request.take();
    if states::is_exiting(world) {
        close(world);
    } else if is_suspended(world) || save_request.is_some() {
        save(world);
    }
    if let Some((watch, request)) = watch.as_deref().zip(save_request) {
        watch.answer(request);
    }
}

/// Signals are left alone until there is a world to save. By then the game has installed its own handlers.
fn keep_watch(world: &mut World) -> Option<Arc<Watch>> {
    let (everstate, quitting) = (world.resource::<Everstate>(), world.resource::<Quitting>());
    let has_saves =
        || everstate.shared.with(|open| open.session.saved_tick().is_some()) == Some(true);
    match &quitting.watch {
        Some(watch) => watch.follow(&everstate.shared),
        None if !quitting.ignores_signals && has_saves() => {
            let watch = Watch::start(&everstate.shared);
            world.resource_mut::<Quitting>().watch = Some(watch);
            #[cfg(any(unix, windows))]
            os::install();
            #[cfg(all(target_family = "wasm", feature = "files"))]
            page::install();
        }
        None => {}
    }
    world.resource::<Quitting>().watch.clone()
}

fn is_suspended(world: &mut World) -> bool {
    cfg_select! {
        feature = "suspend" => {
            use bevy_window::AppLifecycle::{self, Suspended, WillSuspend};

            let mut cursor = std::mem::take(&mut world.resource_mut::<Quitting>().lifecycle);
            let messages = world.get_resource::<Messages<AppLifecycle>>();
            let count = messages.map_or(0, |all| {
                cursor.read(all).filter(|change| matches!(change, WillSuspend | Suspended)).count()
            });
            world.resource_mut::<Quitting>().lifecycle = cursor;
            count > 0
        }
        _ => {
            let _ = world;
            false
        }
    }
}

fn close(world: &mut World) {
    world.resource_mut::<Waiting>().is_exiting = true;
    let _busy = super::keep_lease_while_busy(world);
    let mut wait = Wait::new(world);
    while world.resource::<Everstate>().status != Status::Closed {
        request(world, Request::Close);
        if !wait.step(world) {
            break;
        }
    }
    world.resource_mut::<Waiting>().is_exiting = false;
}

/// Ticks until everything up to this frame is durable, since there may be no other frame.
fn save(world: &mut World) {
    let everstate = world.resource::<Everstate>();
    if everstate.shared.with(|open| open.session.saved_tick()).flatten().is_none() {
        return;
    }
    let ticket = everstate.checkpoint();
    let mut wait = Wait::new(world);
    while let everstate = world.resource::<Everstate>()
        && everstate.status == Status::Open
        && !everstate.is_saved(ticket)
        && wait.start.elapsed() < SAVE_TIME
    {
        world.resource_mut::<Everstate>().is_tick = true;
        super::tick(world);
        if IS_BROWSER {
            return;
        }
        thread::sleep(Duration::from_millis(10));
        wait.step(world);
    }
}

/// A wait in real time, even if the game's clock stands still, so that a failed checkpoint is tried again.
struct Wait {
    start: Instant,
    /// The game's clock at the start.
    clock: Duration,
}

impl Wait {
    fn new(world: &World) -> Self {
        let clock =
            world.resource::<Everstate>().shared.with(|open| open.now()).unwrap_or_default();
        Self { start: Instant::now(), clock }
    }

    /// Applies what the store has done. Returns whether there is more to wait for. A page cannot wait, and
    /// finishes its saves by itself.
    fn step(&mut self, world: &mut World) -> bool {
        if IS_BROWSER {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
        let has_session = world.resource::<Everstate>().shared.with(|_| ()).is_some();
        receive_at(world, self.clock + self.start.elapsed());
        has_session
    }
}
