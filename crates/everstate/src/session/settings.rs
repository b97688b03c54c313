//! What a session is opened with.

#[cfg(feature = "files")]
use std::path::PathBuf;
use std::{fmt, sync::Arc, time::Duration};

use crate::{
    ClientId, Role, Tick,
    account::PlayerKey,
    checkpoint::Opener,
    history::History,
    place::Places,
    runtime::Executor,
    store::{Store, StoreError},
    sync::{Connector, Limits},
    transport::Transport,
};

pub(super) type WallClock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// What a [`Session`](super::Session) is opened with.
#[must_use]
pub struct Settings {
    pub(super) role: Role,
    pub(super) server: Option<Connector>,
    pub(super) limits: Limits,
    pub(super) checks_logins: bool,
    pub(super) view: Option<(f32, f32)>,
    pub(super) reconnect_time: Duration,
    pub(super) interpolation_delay: Duration,
    pub(super) input_delay: Duration,
    pub(super) max_lag_compensation: Duration,
    pub(super) store: Option<Opener>,
    pub(super) executor: Executor,
    pub(super) login: String,
    pub(super) player_key: PlayerKey,
    pub(super) closing_time: Duration,
    pub(super) load_budget: Duration,
    pub(super) keeps_last_tick: bool,
    pub(super) worker: String,
    pub(super) lease: Duration,
    pub(super) places: Places,
    pub(super) checkpoint_interval: Duration,
    pub(super) history: History,
    pub(super) letter_limit: u64,
    pub(super) wall_clock: WallClock,
    pub(super) first_tick: Tick,
    pub(super) last_client: ClientId,
    #[cfg(feature = "files")]
    pub(super) files: crate::persistence::FileSettings,
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Settings").field("role", &self.role).finish_non_exhaustive()
    }
}

impl Settings {
    /// A dedicated server.
    pub fn server() -> Self {
        Self {
            role: Role::Server,
            server: None,
            limits: Limits::default(),
            checks_logins: false,
            view: None,
            reconnect_time: Duration::ZERO,
            interpolation_delay: Duration::from_millis(100),
            input_delay: Duration::ZERO,
            max_lag_compensation: Duration::from_millis(500),
            store: None,
            executor: Executor::default(),
            login: String::new(),
            player_key: PlayerKey::default(),
            closing_time: Duration::from_secs(30),
            load_budget: Duration::from_millis(8),
            keeps_last_tick: false,
            worker: String::new(),
            lease: Duration::from_secs(5),
            places: Places::default(),
            checkpoint_interval: Duration::from_millis(500),
            history: History::default(),
            letter_limit: 100_000,
            wall_clock: Arc::new(crate::runtime::wall_clock),
            first_tick: Tick(1),
            last_client: ClientId::LOCAL,
            #[cfg(feature = "files")]
            files: Default::default(),
        }
    }

    /// A server with a player of its own, or a single-player game.
    pub fn host() -> Self {
        Self { role: Role::Host, ..Self::server() }
    }

    /// A client. Each call of `connect` gives a transport that is connecting to the server.
    pub fn client(connect: impl FnMut() -> Box<dyn Transport> + Send + 'static) -> Self {
        Self { role: Role::Client, server: Some(Connector::fixed(connect)), ..Self::server() }
    }

    /// A client that can go from one server of a world to another. Each call of `connect` gives a
    /// transport that is connecting to an address: `first`, or [that of a server](super::Session::set_address).
    pub fn connect_to(
        first: impl Into<String>,
        connect: impl FnMut(&str) -> Box<dyn Transport> + Send + 'static,
    ) -> Self {
        let connector = Connector::new(Some(first.into()), Box::new(connect));
        Self { role: Role::Client, server: Some(connector), ..Self::server() }
    }

    /// Makes a client complete each address that a server tells it. `resolve` gets that address, and then the one
    /// by which the client reached that server.
    pub fn resolve_addresses(mut self, resolve: fn(&str, &str) -> String) -> Self {
        if let Some(connector) = &mut self.server {
            connector.resolve = resolve;
        }
        self
    }

    /// What a server allows its clients.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Makes the game answer an [`Event::LoginRequested`](super::Event::LoginRequested) for each client. Unless
    /// this is called, each client is [admitted by its key](super::Session::admit_by_key).
    pub fn check_logins(mut self) -> Self {
        self.checks_logins = true;
        self
    }

    /// Shows a client only those entities with a [position](super::Session::set_position) that are near one of its
    /// viewers: all within `range`, and none beyond `range + margin`. An entity in between does not come and go
    /// with each step.
    ///
    /// # Panics
    ///
    /// Unless both are finite, the range is above zero and the margin is not negative.
    #[track_caller]
    pub fn view_range(mut self, range: f32, margin: f32) -> Self {
        let is_valid = range > 0.0 && margin >= 0.0 && (range + margin).is_finite();
        assert!(is_valid, "a view needs a range above zero and a margin, not {range} and {margin}");
        self.view = Some((range, margin));
        self
    }

    /// Makes a client whose connection is lost, or whose server closes, keep its world and try again for this long.
    /// Unless this is called its world closes at once.
    pub fn reconnect_for(mut self, time: Duration) -> Self {
        self.reconnect_time = time;
        self
    }

    /// How long after its arrival a client shows an interpolated value: 100 ms unless this is called.
    pub fn interpolation_delay(mut self, delay: Duration) -> Self {
        self.interpolation_delay = delay;
        self
    }

    /// How long a client waits before it predicts with an input, which shortens its replays by as much: not at all
    /// unless this is called. The delay stays within the round trip, and within a second.
    pub fn input_delay(mut self, delay: Duration) -> Self {
        self.input_delay = delay;
        self
    }

    /// How far back a server goes to find what a client [saw](super::Steps::seen): 500 ms unless this is called.
    pub fn max_lag_compensation(mut self, time: Duration) -> Self {
        self.max_lag_compensation = time;
        self
    }

    /// Keeps the world in the store that `open` gives, which the [executor](Self::executor) calls. A client has none.
    pub fn store(
        mut self,
        open: impl FnOnce() -> Result<Box<dyn Store>, StoreError> + Send + 'static,
    ) -> Self {
        self.store = Some(Box::new(open));
        self
    }

    /// Where the store, the files and the lease are worked on: on threads of their own unless this is called.
    pub fn executor(mut self, executor: Executor) -> Self {
        self.executor = executor;
        self
    }

    /// What this process's player tells the server about who they are.
    pub fn login(mut self, login: impl Into<String>) -> Self {
        self.login = login.into();
        self
    }

    /// The key that this process's player proves their name with. Unless this is called, it is the user's own.
    pub fn player_key(mut self, key: PlayerKey) -> Self {
        self.player_key = key;
        self
    }

    /// The name that records are saved under, as their `saved_by`. A server that has one [joins](Store::join)
    /// the other workers of its store, if that store has workers.
    pub fn worker(mut self, name: impl Into<String>) -> Self {
        self.worker = name.into();
        self
    }

    /// How long a worker keeps its containers after each renewal, which is how long they stand still when it dies:
    /// 5 seconds unless this is called.
    ///
    /// # Panics
    ///
    /// Unless it is from 100 ms to an hour.
    #[track_caller]
    pub fn lease(mut self, time: Duration) -> Self {
        let range = Duration::from_millis(100)..=Duration::from_secs(3600);
        assert!(range.contains(&time), "a lease lasts from 100 ms to an hour, not {time:?}");
        self.lease = time;
        self
    }

    /// How the world is divided into containers.
    pub fn places(mut self, places: Places) -> Self {
        self.places = places;
        self
    }

    /// The time between checkpoints: 500 ms unless this is called.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.checkpoint_interval = interval;
        self
    }

    /// How much of its past the store keeps.
    pub fn history(mut self, history: History) -> Self {
        self.history = history;
        self
    }

    /// How many [letters](super::Letters::post) may wait in the whole world: 100,000 unless this is called.
    pub fn letter_limit(mut self, count: u64) -> Self {
        self.letter_limit = count;
        self
    }

    /// How long a change waits before its save is due.
    #[doc(hidden)]
    pub fn save_interval(&self) -> Duration {
        #[cfg(feature = "files")]
        if self.files.file.is_some() {
            return self.files.autosave_interval;
        }
        self.checkpoint_interval
    }

    /// What the [world's clock](super::Session::world_time) follows instead of the machine's, as the time since the
    /// Unix epoch. Workers follow their store's clock.
    pub fn wall_clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.wall_clock = Arc::new(clock);
        self
    }

    /// How long a world that is closing keeps trying a store that fails: 30 seconds unless this is called.
    pub fn closing_time(mut self, time: Duration) -> Self {
        self.closing_time = time;
        self
    }

    /// How long each tick may spend on spawning containers, and how long on unloading idle ones. The other
    /// containers wait for later ticks. A container is never split, and a tick always takes one. It is 8 ms unless
    /// this is called.
    pub fn load_budget(mut self, time: Duration) -> Self {
        self.load_budget = time;
        self
    }

    /// Keeps what [`rescue`](super::Session::rescue) needs after each tick.
    pub fn keep_last_tick(mut self) -> Self {
        self.keeps_last_tick = true;
        self
    }

    /// The number of the first tick: 1 unless this is called.
    #[doc(hidden)]
    pub fn first_tick(mut self, tick: Tick) -> Self {
        self.first_tick = tick;
        self
    }

    /// Numbers clients from the one after this. Pass the last id of an earlier session, so that no id which the
    /// game has kept from it names a client of the new session.
    pub fn clients_after(mut self, client: ClientId) -> Self {
        self.last_client = client;
        self
    }
}

#[cfg(feature = "files")]
impl Settings {
    /// Runs the world on a world file: opens it from there, or as a new world if there is no such
    /// file, and saves it there at an interval and when it closes. With a store too, it does not open.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.file = Some(path.into());
        self
    }

    /// Opens the world from this world file, which has to exist and is only read. With a
    /// [`file`](Self::file) too, this is how a world starts that is not in that one yet.
    pub fn start_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.start = Some(path.into());
        self
    }

    /// The [limit](crate::file::LoadFile::limit) on the world that is opened from a file.
    pub fn file_limit(mut self, bytes: u64) -> Self {
        self.files.limit = bytes;
        self
    }

    /// The time between saves to the world's [file](Self::file): a minute unless this is called.
    pub fn autosave_interval(mut self, interval: Duration) -> Self {
        self.files.autosave_interval = interval;
        self
    }

    /// How many earlier generations of the world's [file](Self::file) to keep: 1 unless this is called.
    pub fn generations(mut self, generations: u8) -> Self {
        self.files.generations = generations;
        self
    }
}
