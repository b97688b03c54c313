//! The open session, and how it is lent out.

use std::{
    fmt,
    io::{self, Write},
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak},
    time::Duration,
};

use bevy_ecs::prelude::*;
use everstate::session::{CloseError, ComponentId, Executor, Session, Settings, Status};

use super::{
    Accessors, Waiting,
    order::{self, Ranking},
    placing::Placing,
    quitting,
    reconcile::Sweeps,
    shapes::Shapes,
    sights::Sights,
    sink::WorldSink,
};
use crate::{
    Bevy, Everstate, WorldSetup,
    component_fns::ComponentFns,
    track::{Refusals, Tracked},
};

/// Whether the session's entities are in Bevy's world.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Opening,
    Attached,
    /// Its stop events are running.
    Detaching,
    Detached,
}

/// The executor of every session that this app opens.
#[derive(Resource, Default)]
pub(crate) struct AppExecutor(pub(crate) Executor);

pub(crate) struct OpenWorld {
    pub(crate) session: Session<Bevy>,
    /// By the session's id of each.
    pub(crate) kinds: Vec<Box<dyn ComponentFns>>,
    pub(super) ids: Vec<ComponentId>,
    pub(super) shapes: Shapes,
    pub(super) ranking: Ranking,
    pub(super) refusals: Refusals,
    pub(crate) sights: Sights,
    pub(super) placing: Placing,
    pub(super) setup: WorldSetup,
    #[cfg(feature = "files")]
    pub(super) files: super::files::Files,
    pub(super) phase: Phase,
    pub(super) sweeps: Sweeps,

    /// Whether it ever got as far as being attached.
    pub(super) has_played: bool,
    /// Whether persistent entities had been spawned before it opened.
    pub(super) has_early_entities: bool,
    pub(super) has_warned_of_bare_entity: bool,
    pub(super) has_warned_of_emptying: bool,
    /// Whether dropping it is to lose what is unsaved, as in a test of a crash.
    pub(crate) is_crashing: bool,
    next_tick_at: Option<Duration>,
}

impl OpenWorld {
    pub(super) fn open(world: &mut World, setup: WorldSetup) -> Self {
        let last_client = world.resource::<Waiting>().last_client;
        let settings = last_client.into_iter().fold(setup.settings(), Settings::clients_after);
        let entries = world.resource::<Accessors>().pose_entries.iter();
        let places = entries.fold(setup.places.clone(), |places, &name| places.pose_entry(name));
        let mut catalog = Tracked::resolve(world);
        let relations = catalog.relations();
        world.insert_resource(relations.clone());
        world.resource_mut::<Tracked>().couriers.clone_from(&catalog.couriers);
        Accessors::open(world, setup.role.is_authority(), |id| {
            catalog.by_component.contains_key(&id)
        });
        if let Some(accessor) = world.resource::<Accessors>().pose() {
            catalog.find_pose_fields(accessor);
        }
        let executor = world.get_resource_or_init::<AppExecutor>().0.clone();
        Self {
            session: Session::open(&catalog.registry, settings.places(places).executor(executor)),
            shapes: Shapes::new(world, &catalog, &relations),
            kinds: catalog.make_kinds(world),
            ids: catalog.ids().collect(),
            ranking: Ranking::new(world, &relations),
            refusals: catalog.refusals,
            sights: Sights::new(world, setup.has_view_range && setup.role.is_authority()),
            placing: Placing::new(world, setup.places.has_grid() && setup.role.is_authority()),
            #[cfg(feature = "files")]
            files: super::files::Files::default(),
            phase: Phase::Opening,
            sweeps: Sweeps::new(world),

            has_played: false,
            has_early_entities: false,
            has_warned_of_bare_entity: false,
            has_warned_of_emptying: false,
            is_crashing: false,
            next_tick_at: None,
            setup,
        }
    }

    /// Has the session change Bevy's world.
    pub(super) fn with_sink<R>(
        &mut self,
        world: &mut World,
        work: impl FnOnce(&mut Session<Bevy>, &mut WorldSink<'_>) -> R,
    ) -> R {
        let mut sink = WorldSink::new(world, &self.kinds, &mut self.shapes, &self.placing);
        let result = work(&mut self.session, &mut sink);
        order::sort_arrivals(world);
        result
    }

    pub(crate) fn now(&self) -> Duration {
        (self.setup.clock)()
    }

    /// A frame that is a little early counts, so that a loop at the tick rate ticks in every frame.
    /// Ticks that were missed are not made up for.
    pub(super) fn is_tick_due(&mut self) -> bool {
        let (now, period) = (self.now(), self.setup.tick_period);
        let due = self.next_tick_at.unwrap_or(now);
        let is_due = self.session.status() == Status::Open && now + period / 4 >= due;
        if is_due {
            self.next_tick_at = Some((due + period).max(now + period / 2));
        }
        is_due
    }
}

/// The app has been dropped or cleared with no `AppExit`, or the process is ending under it.
impl Drop for OpenWorld {
    fn drop(&mut self) {
        if self.is_crashing || !self.session.can_be_rescued() {
            return;
        }
        let _unfinished = quitting::delay_death();
        if let Err(error) = self.session.rescue(self.now()) {
            match tracing::dispatcher::has_been_set() {
                true => tracing::error!("the world has closed: {error}"),
                false => _ = writeln!(io::stderr(), "error: {error}"),
            }
        }
    }
}

#[derive(Default)]
enum Place {
    #[default]
    Empty,
    Here(Box<OpenWorld>),
    /// The plugin has taken it out, to use it along with the world.
    InUse,
}

/// Where the session is. Systems that only have `Res<Everstate>` reach it through the lock.
#[derive(Clone, Default)]
pub(crate) struct Shared(Arc<Mutex<Place>>);

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Shared")
    }
}

impl Shared {
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut OpenWorld) -> R) -> Option<R> {
        match &mut *self.place() {
            Place::Here(open) => Some(work(open)),
            Place::Empty | Place::InUse => None,
        }
    }

    pub(super) fn downgrade(&self) -> WeakShared {
        WeakShared(Arc::downgrade(&self.0))
    }

    pub(crate) fn is_in_use(&self) -> bool {
        matches!(*self.place(), Place::InUse)
    }

    pub(super) fn set(&self, open: Option<OpenWorld>) {
        *self.place() = open.map_or(Place::Empty, |open| Place::Here(open.into()));
    }

    /// A hook that panics leaves the session whole.
    fn place(&self) -> MutexGuard<'_, Place> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Lets another thread reach the session, and does not keep it alive.
#[derive(Clone)]
pub(super) struct WeakShared(Weak<Mutex<Place>>);

impl WeakShared {
    pub(super) fn is_closed(&self) -> bool {
        self.0.upgrade().is_none_or(|shared| {
            shared.try_lock().is_ok_and(|place| matches!(*place, Place::Empty))
        })
    }

    /// Takes the session from its app, and **blocks** until it is saved. Gives false if the app is in the
    /// middle of using it.
    pub(super) fn try_rescue(&self) -> bool {
        let Some(shared) = self.0.upgrade() else {
            return true;
        };
        let mut place = match shared.try_lock() {
            Ok(place) => place,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return false,
        };
        let is_free = !matches!(*place, Place::InUse);
        // The app waits for the lock meanwhile, and so cannot end the process.
        if is_free {
            *place = Place::Empty;
        }
        is_free
    }
}

/// Runs `work` with both the world and the session, unless there is none or it is already in use.
///
/// An app can outlive a panic, through its error handler. One in an observer or a serializer that
/// `work` ran leaves the world half applied or half published, so the session ends without saving it.
pub(crate) fn with_open_world<R>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut OpenWorld) -> R,
) -> Option<R> {
    let mut loan = Loan::take(world, true);
    let result = loan.open().map(|open| work(world, open));
    loan.is_fragile = false;
    result
}

/// Like [`with_open_world`], for running hooks, between any two of which the session is whole.
pub(crate) fn with_open_world_for_hooks<R>(
    world: &mut World,
    work: impl FnOnce(&mut World, &mut OpenWorld) -> R,
) -> Option<R> {
    Loan::take(world, false).open().map(|open| work(world, open))
}

/// Puts the session back, even if the game's code panics.
struct Loan {
    shared: Shared,
    taken: Place,
    /// Whether the session cannot go on if the loan ends now.
    is_fragile: bool,
}

impl Loan {
    fn take(world: &World, is_fragile: bool) -> Self {
        let shared = world.resource::<Everstate>().shared.clone();
        let taken = mem::replace(&mut *shared.place(), Place::InUse);
        Self { shared, taken, is_fragile }
    }

    fn open(&mut self) -> Option<&mut OpenWorld> {
        match &mut self.taken {
            Place::Here(open) => Some(open),
            Place::Empty | Place::InUse => None,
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
        *self.shared.place() = mem::take(&mut self.taken);
    }
}
