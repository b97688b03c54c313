//! Threads that run one at a time, so that a simulation repeats exactly and its stores can still stall.

use std::{
    cell::OnceCell,
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

thread_local! {
    /// The turn of the actor that this thread runs.
    static TURN: OnceCell<Arc<Turn>> = const { OnceCell::new() };
}

/// One simulated process, for [`Executor::Turns`](super::Executor::Turns). Its store, its files and its renewals each work
/// only while its session waits for them.
#[derive(Debug, Clone)]
pub struct Turns {
    is_free: Arc<AtomicBool>,
    /// Keeps the keys of two simulations apart, since a test may run both on one store.
    key_prefix: [u8; 6],
    sessions: Arc<AtomicU32>,
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            is_free: Arc::default(),
            key_prefix: super::random_bytes(),
            sessions: Arc::default(),
        }
    }
}

impl Turns {
    /// Another process of the same simulation. The keys that its sessions generate sort alike in every run.
    #[must_use]
    pub fn another(&self) -> Self {
        Self { is_free: Arc::default(), ..self.clone() }
    }

    /// While this is on, the process's threads work in real time, and its session does not wait for them.
    /// It is for a store that blocks in some other way than by [`stall`].
    pub fn set_free(&self, is_free: bool) {
        self.is_free.store(is_free, SeqCst);
    }

    /// Whether it has been [set free](Self::set_free).
    pub fn is_free(&self) -> bool {
        self.is_free.load(SeqCst)
    }

    /// The first of a key's 24 hex digits is 0, so that it sorts ahead of the keys that a game chooses.
    pub(super) fn first_key(&self) -> u128 {
        let prefix = self.key_prefix.iter().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        (prefix >> 4 << 48) + (u128::from(self.sessions.fetch_add(1, SeqCst)) << 32)
    }
}

/// Lets the rest of a simulation run. A store of a test's own calls this in a loop for as long as it is to be stuck.
///
/// On a thread that is not taking [turns](Turns), it sleeps for a millisecond.
pub fn stall() {
    if !TURN.with(|turn| turn.get().is_some_and(|turn| turn.hand_back())) {
        thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(feature = "files")]
pub(super) fn is_taking_turns() -> bool {
    TURN.with(|turn| turn.get().is_some())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Running {
    Session,
    Actor,
    Both,
    /// The actor's thread has ended.
    Neither,
}

/// Says whether one actor's thread or its session's is running.
#[derive(Debug)]
pub(super) struct Turn {
    process: Turns,
    running: Mutex<Running>,
    changed: Condvar,
}

/// The actor's side of a [`Turn`]. Dropping it, as a panic does too, tells the session not to wait.
pub(super) struct Seat(Arc<Turn>);

impl Turn {
    pub(super) fn new(process: &Turns) -> Arc<Self> {
        let running = Mutex::new(Running::Session);
        Arc::new(Self { process: process.clone(), running, changed: Condvar::new() })
    }

    pub(super) fn seat(self: &Arc<Self>) -> Seat {
        Seat(self.clone())
    }

    /// Blocks while the actor works. Returns false, at once, if the actor is left to run in real time.
    pub(super) fn give(&self, has_work: bool) -> bool {
        self.follow_mode();
        if self.process.is_free() {
            return false;
        }
        // An actor that was running in real time may end its first turn before it has looked for work.
        let was_free = *self.lock() == Running::Both;
        for _ in 0..usize::from(has_work) + usize::from(was_free) {
            self.set(Running::Actor);
            self.wait_while(Running::Actor);
        }
        true
    }

    pub(super) fn follow_mode(&self) {
        if self.process.is_free() {
            self.free();
        }
    }

    pub(super) fn free(&self) {
        self.set(Running::Both);
    }

    /// Blocks until the actor's next turn. Returns false, at once, if it is running in real time.
    fn hand_back(&self) -> bool {
        let mut running = self.lock();
        if *running != Running::Actor {
            return false;
        }
        *running = Running::Session;
        drop(running);
        self.changed.notify_all();
        self.wait_while(Running::Session);
        true
    }

    fn set(&self, next: Running) {
        let mut running = self.lock();
        if *running != Running::Neither {
            *running = next;
            self.changed.notify_all();
        }
    }

    fn wait_while(&self, running: Running) {
        drop(self.changed.wait_while(self.lock(), |now| *now == running));
    }

    fn lock(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seat {
    /// Has this thread take turns, and blocks until its first.
    pub(super) fn take(self) -> Self {
        TURN.with(|turn| _ = turn.set(self.0.clone()));
        self.0.wait_while(Running::Session);
        self
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.set(Running::Neither);
    }
}
