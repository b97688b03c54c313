//! The state that the apps of a process share with the thread that listens for signals.

#![cfg_attr(target_family = "wasm", expect(dead_code, reason = "a page has no signals"))]

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use bevy_platform::time::Instant;

use crate::open_world::{RESCUES, Shared, WeakShared};

/// An app that runs no frame for this long is taken to be stuck, and its world is saved without it.
/// A closed console allows five seconds in all.
const FRAME_PATIENCE: Duration = Duration::from_secs(2);

/// An app that is stuck inside a tick for this long is given up, so that a signal still ends the process.
const TICK_PATIENCE: Duration = Duration::from_secs(10);

static WATCHES: Mutex<Vec<Weak<Watch>>> = Mutex::new(Vec::new());

/// The signal thread's view of one app, from when the app first has a world to save.
pub(super) struct Watch {
    session: Mutex<WeakShared>,
    /// When the app last ended a frame, or none while it is saving.
    seen_at: Mutex<Option<Instant>>,
    is_told_to_quit: AtomicBool,
    saves_asked: AtomicU64,
    saves_done: AtomicU64,
}

/// A guard that says that the app is at the end of a frame, and may take long to save.
pub(super) struct Busy<'a>(&'a Watch);

/// Stands for every request to save up to the one with this number.
pub(super) struct SaveRequest(u64);

impl Watch {
    pub(super) fn start(session: &Shared) -> Arc<Self> {
        let watch = Arc::new(Self {
            session: Mutex::new(session.downgrade()),
            seen_at: Mutex::new(Some(Instant::now())),
            is_told_to_quit: AtomicBool::new(false),
            saves_asked: AtomicU64::new(0),
            saves_done: AtomicU64::new(0),
        });
        let mut watches = locked(&WATCHES);
        watches.retain(|other| other.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        watch
    }

    /// Follows the app's current session, since each world has a new `Shared`.
    pub(super) fn follow(&self, session: &Shared) {
        *locked(&self.session) = session.downgrade();
    }

    pub(super) fn busy(&self) -> Busy<'_> {
        *locked(&self.seen_at) = None;
        Busy(self)
    }

    pub(super) fn is_told_to_quit(&self) -> bool {
        self.is_told_to_quit.load(SeqCst)
    }

    pub(super) fn save_request(&self) -> Option<SaveRequest> {
        let number = self.saves_asked.load(SeqCst);
        (number > self.saves_done.load(SeqCst)).then_some(SaveRequest(number))
    }

    pub(super) fn answer(&self, request: SaveRequest) {
        self.saves_done.store(request.0, SeqCst);
    }

    fn session(&self) -> WeakShared {
        locked(&self.session).clone()
    }

    fn is_stuck(&self, asked_at: Instant, patience: Duration) -> bool {
        locked(&self.seen_at).is_some_and(|seen_at| seen_at.max(asked_at).elapsed() > patience)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        *locked(&self.0.seen_at) = Some(Instant::now());
    }
}

/// Tells every app to exit, and waits until each world is saved. Returns whether any app was still running frames.
pub(super) fn quit_all() -> bool {
    let (watches, asked_at) = (all(), Instant::now());
    for watch in &watches {
        watch.is_told_to_quit.store(true, SeqCst);
    }
    for watch in &watches {
        wait_until(|| {
            watch.session().is_closed()
                || (watch.is_stuck(asked_at, FRAME_PATIENCE) && watch.session().try_rescue())
                || watch.is_stuck(asked_at, TICK_PATIENCE)
        });
    }
    drop(RESCUES.write());
    watches.iter().any(|watch| !watch.is_stuck(asked_at, FRAME_PATIENCE))
}

/// Tells every app to save and keep running, and waits for the saves.
pub(super) fn save_all() {
    let asked_at = Instant::now();
    let ask = |watch: Arc<Watch>| (watch.saves_asked.fetch_add(1, SeqCst), watch);
    let requests = Vec::from_iter(all().into_iter().map(ask));
    for (earlier, watch) in requests {
        wait_until(|| {
            watch.saves_done.load(SeqCst) > earlier || watch.is_stuck(asked_at, FRAME_PATIENCE)
        });
    }
}

/// Saves every world as it was at its last tick, for a process that is ending this moment.
#[cfg(unix)]
pub(super) fn rescue_all() {
    let asked_at = Instant::now();
    for watch in all() {
        // The app may have called `exit` from a hook, and then never gives its session back.
        wait_until(|| watch.session().try_rescue() || asked_at.elapsed() > FRAME_PATIENCE);
    }
}

/// Starts to save every world as it was at its last tick, and leaves it open.
#[cfg(all(target_family = "wasm", feature = "files"))]
pub(super) fn save_last_ticks() {
    for shared in all().iter().filter_map(|watch| watch.session().upgrade()) {
        shared.with(|open| open.session.save_last_tick());
    }
}

fn all() -> Vec<Arc<Watch>> {
    locked(&WATCHES).iter().filter_map(Weak::upgrade).collect()
}

fn wait_until(is_done: impl Fn() -> bool) {
    while !is_done() {
        thread::sleep(Duration::from_millis(5));
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
