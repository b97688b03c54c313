//! The open session, and the lock through which it is shared.

use std::{
    fmt,
    io::{self, Write},
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, TryLockError, Weak},
    time::Duration,
};

use bevy_ecs::bundle::BundleScratch;
use everstate::session::{CloseError, Session, Status};

#[cfg(feature = "asset")]
use crate::engine::assets::{Lent, Loader};
use crate::{Bevy, WorldSetup, component_fns::ComponentFns, ecs::archetypes::Shapes};

/// Whether the session's entities are in Bevy's world.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Opening,
    Attached,
    /// The entities' stop events are running.
    Detaching,
    Detached,
}

/// Each world that is being saved while its app is dropped takes a read lock on this, which keeps a signal
/// from ending the process.
pub(crate) static RESCUES: RwLock<()> = RwLock::new(());

pub(crate) struct OpenWorld {
    pub(crate) session: Session<Bevy>,
    /// Indexed by the session's component id.
    pub(crate) component_fns: Vec<Box<dyn ComponentFns>>,
    pub(crate) shapes: Shapes,
    /// The memory in which new components wait to be inserted.
    pub(crate) scratch: BundleScratch,
    pub(crate) setup: WorldSetup,
    #[cfg(feature = "files")]
    pub(crate) files: crate::file::FileRequests,
    #[cfg(feature = "asset")]
    pub(crate) loader: Option<Loader>,
    pub(crate) phase: Phase,
    /// Whether the session was ever attached.
    pub(crate) has_played: bool,
    /// Whether persistent entities had been spawned before the world opened.
    pub(crate) has_early_entities: bool,
    /// Whether a drop loses what is unsaved, as in a test of a crash.
    pub(crate) is_crashing: bool,
    /// When this frame began.
    pub(crate) frame_at: Duration,
    next_tick_at: Option<Duration>,
}

impl OpenWorld {
    pub(crate) fn new(
        session: Session<Bevy>,
        component_fns: Vec<Box<dyn ComponentFns>>,
        shapes: Shapes,
        setup: WorldSetup,
    ) -> Self {
        Self {
            session,
            component_fns,
            shapes,
            scratch: BundleScratch::default(),
            setup,
            #[cfg(feature = "files")]
            files: Default::default(),
            #[cfg(feature = "asset")]
            loader: None,
            phase: Phase::Opening,
            has_played: false,
            has_early_entities: false,
            is_crashing: false,
            frame_at: Duration::ZERO,
            next_tick_at: None,
        }
    }

    pub(crate) fn now(&self) -> Duration {
        (self.setup.clock)()
    }

    /// A frame that is a little early counts, so that a loop at the tick rate ticks in every frame.
    /// Ticks that were missed are not made up for.
    pub(crate) fn is_tick_due(&mut self) -> bool {
        let (now, period) = (self.now(), self.setup.tick_period);
        let due = self.next_tick_at.unwrap_or(now);
        let is_due = self.session.status() == Status::Open && now + period / 4 >= due;
        if is_due {
            self.next_tick_at = Some((due + period).max(now + period / 2));
        }
        is_due
    }
}

/// Saves the last tick, when the app is dropped or cleared with no `AppExit`, or the process is ending.
impl Drop for OpenWorld {
    fn drop(&mut self) {
        if self.is_crashing || !self.session.can_be_rescued() {
            return;
        }
        let _unfinished = RESCUES.read();
        if let Err(error) = self.session.rescue(self.now()) {
            match tracing::dispatcher::has_been_set() {
                true => tracing::error!("the world has closed: {error}"),
                false => _ = writeln!(io::stderr(), "error: {error}"),
            }
        }
    }
}

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Here(Box<OpenWorld>),
    /// The plugin has taken the session out, to use it along with Bevy's world.
    InUse,
}

/// The session behind its lock, through which systems that only have `Res<Everstate>` reach it.
#[derive(Clone, Default)]
pub(crate) struct Shared(Arc<Mutex<State>>);

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shared")
    }
}

impl Shared {
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut OpenWorld) -> R) -> Option<R> {
        match &mut *self.state() {
            State::Here(open) => Some(work(open)),
            State::Empty | State::InUse => None,
        }
    }

    pub(crate) fn downgrade(&self) -> WeakShared {
        WeakShared(Arc::downgrade(&self.0))
    }

    pub(crate) fn is_in_use(&self) -> bool {
        matches!(*self.state(), State::InUse)
    }

    pub(crate) fn set(&self, open: Option<OpenWorld>) {
        *self.state() = open.map_or(State::Empty, |open| State::Here(open.into()));
    }

    /// Ignores poisoning, since a hook that panics leaves the session consistent.
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets another thread reach the session, and does not keep it alive.
#[derive(Clone)]
pub(crate) struct WeakShared(Weak<Mutex<State>>);

impl WeakShared {
    #[cfg(all(target_family = "wasm", feature = "files"))]
    pub(crate) fn upgrade(&self) -> Option<Shared> {
        self.0.upgrade().map(Shared)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.upgrade().is_none_or(|shared| {
            shared.try_lock().is_ok_and(|state| matches!(*state, State::Empty))
        })
    }

    /// Takes the session from its app, and **blocks** until it is saved. Returns false if the app is in the
    /// middle of using it.
    pub(crate) fn try_rescue(&self) -> bool {
        let Some(shared) = self.0.upgrade() else {
            return true;
        };
        let mut state = match shared.try_lock() {
            Ok(state) => state,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return false,
        };
        let is_free = !matches!(*state, State::InUse);
        // The app waits for the lock meanwhile, and so cannot end the process.
        if is_free {
            *state = State::Empty;
        }
        is_free
    }
}

/// The session, taken out of its lock. A drop puts it back, even if the game's code panics.
pub(crate) struct Loan {
    shared: Shared,
    taken: State,
    /// Whether the session has to be aborted if the loan ends now.
    pub(crate) is_fragile: bool,
    #[cfg(feature = "asset")]
    _loader: Option<Lent>,
}

impl Loan {
    pub(crate) fn take(shared: &Shared, is_fragile: bool) -> Self {
        let shared = shared.clone();
        let taken = mem::replace(&mut *shared.state(), State::InUse);
        Self {
            #[cfg(feature = "asset")]
            _loader: match &taken {
                State::Here(open) => Some(Loader::lend(open.loader.clone())),
                State::Empty | State::InUse => None,
            },
            shared,
            taken,
            is_fragile,
        }
    }

    pub(crate) fn open(&mut self) -> Option<&mut OpenWorld> {
        match &mut self.taken {
            State::Here(open) => Some(open),
            State::Empty | State::InUse => None,
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.is_fragile
            && let Some(open) = self.open()
        {
            open.session.abort(CloseError::Panicked);
        }
        *self.shared.state() = mem::take(&mut self.taken);
    }
}
