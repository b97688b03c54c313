//! What a world is opened with.

mod addresses;
#[cfg(feature = "files")]
mod files;
mod listening;
#[cfg(feature = "quic")]
mod quic;

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use everstate::{
    Role,
    account::PlayerKey,
    history::History,
    place::Places,
    session::{Executor, Limits, Settings},
    store::{Store, StoreError},
    transport::{Conditions, Degraded, Transport},
};

pub(crate) use self::listening::{Endpoint, Listening};
use self::{addresses::Connector, listening::Listener};

pub(crate) type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;
/// Opens the store. The argument says whether the server is a worker.
type Opener = Arc<dyn Fn(bool) -> Result<Box<dyn Store>, StoreError> + Send + Sync>;
type Maker<T> = Arc<dyn Fn() -> T + Send + Sync>;
type Step = Arc<dyn Fn(Settings) -> Settings + Send + Sync>;

/// How to open a world: as a server, a host or a client.
///
/// Pass it to [`open_world`](crate::EverstateCommands::open_world) at any time. It is also a plugin,
/// which adds [`EverstatePlugin`](crate::EverstatePlugin) and opens the world at start-up. An app
/// that serves or hosts that way exits with an error if its world fails.
#[derive(Clone)]
#[must_use]
pub struct WorldSetup {
    pub(crate) role: Role,
    store: Option<Opener>,
    /// The transports of the game's own.
    listeners: Vec<Listener>,
    connector: Option<Connector>,
    advertised: Option<String>,
    #[cfg(feature = "quic")]
    quic: quic::Options,
    /// The file of a SQLite store, or the world file.
    store_file: Option<PathBuf>,
    /// The options that only the session needs. Its `Settings` can be used once, so they are made again for
    /// each opening.
    steps: Vec<Step>,
    pub(crate) has_wall_clock: bool,
    limits: Limits,
    conditions: Option<Conditions>,
    pub(crate) player_key: Option<PlayerKey>,
    pub(crate) has_view_range: bool,
    worker: String,
    #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
    pub(crate) metrics: Option<String>,
    pub(crate) places: Places,
    /// When a worker that has lost its lease is to open the world again.
    pub(crate) rejoins_at: Option<Duration>,
    /// Where that worker listened before it lost its lease.
    pub(crate) last_endpoint: Option<Endpoint>,
    pub(crate) tick_period: Duration,
    pub(crate) clock: Clock,
    /// Whether this setup was added as a plugin.
    pub(crate) is_shortcut: bool,
}

impl fmt::Debug for WorldSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorldSetup").field("role", &self.role).finish_non_exhaustive()
    }
}

impl WorldSetup {
    pub(crate) const DEFAULT_TICK_PERIOD: Duration = Duration::from_nanos(1_000_000_000 / 30);

    fn new(role: Role) -> Self {
        let start = Instant::now();
        Self {
            role,
            store: None,
            listeners: Vec::new(),
            connector: None,
            advertised: None,
            #[cfg(feature = "quic")]
            quic: quic::Options::default(),
            store_file: None,
            steps: Vec::new(),
            has_wall_clock: false,
            limits: Limits::default(),
            conditions: None,
            player_key: None,
            has_view_range: false,
            worker: String::new(),
            #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
            metrics: None,
            places: Places::default(),
            rejoins_at: None,
            last_endpoint: None,
            tick_period: Self::DEFAULT_TICK_PERIOD,
            clock: Arc::new(move || start.elapsed()),
            is_shortcut: false,
        }
    }

    fn with(mut self, step: impl Fn(Settings) -> Settings + Send + Sync + 'static) -> Self {
        self.steps.push(Arc::new(step));
        self
    }

    /// A dedicated server.
    pub fn server() -> Self {
        Self::new(Role::Server)
    }

    /// A server with a player of its own. One that does not listen is a single-player game.
    pub fn host() -> Self {
        Self::new(Role::Host)
    }

    /// A client on a transport of your own, which reaches one server.
    pub fn client_with<T: Transport>(connect: impl Fn() -> T + Send + Sync + 'static) -> Self {
        let connector = Some(Connector::Fixed(Arc::new(move || Box::new(connect()))));
        Self { connector, ..Self::new(Role::Client) }
    }

    /// Keeps the world in the SQLite file at `sqlite:PATH`, or at a bare path, creating it if it is
    /// missing. With the feature `postgres`, the URL can be `postgres://USER:PASSWORD@HOST/DATABASE`.
    /// A client ignores it.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub fn store(mut self, url: impl Into<String>) -> Self {
        let url = url.into();
        cfg_select! {
            target_family = "wasm" => {
                let problem = format!("a browser cannot open the store {url:?}; keep the world in a `file`");
                self.store = Some(Arc::new(move |_| Err(StoreError::backend(problem.clone()))));
            }
            _ => {
                self.store_file = everstate_sql::file_path(&url);
                self.store = Some(Arc::new(move |is_worker| match is_worker {
                    true => everstate_sql::open_as_worker(&url),
                    false => everstate_sql::open(&url),
                }));
            }
        }
        self
    }

    /// Keeps the world in a store of your own. `open` runs on the store's thread.
    pub fn store_with<S: Store>(
        mut self,
        open: impl Fn() -> Result<S, StoreError> + Send + Sync + 'static,
    ) -> Self {
        self.store_file = None;
        self.store = Some(Arc::new(move |_| Ok(Box::new(open()?))));
        self
    }

    /// The player's name, which belongs to the first [key](Self::player_key) that uses it in a world. With
    /// none, a client is a guest with an account of its own.
    ///
    /// For a game that observes [`LoginRequested`](crate::events::LoginRequested), a login is any text of
    /// at most 16 KiB.
    pub fn login(self, login: impl Into<String>) -> Self {
        let login = login.into();
        self.with(move |settings| settings.login(&login))
    }

    /// The key that this process's player proves their name with. Unless this is called, it is the one in
    /// the user's configuration folder, which is made when it is first needed.
    pub fn player_key(mut self, key: PlayerKey) -> Self {
        self.player_key = Some(key);
        self
    }

    /// What a server allows its clients.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Shows a client only the entities that are near one of its [viewers](crate::Viewer): all within `range`,
    /// and none beyond `range + margin`. The margin keeps an entity at the edge from coming and going with each
    /// step. Entities are [located](crate::TrackApp::locate_by) by their `Transform` by default.
    ///
    /// # Panics
    ///
    /// Unless both are finite, the range is above zero and the margin is not negative.
    #[track_caller]
    pub fn view_range(mut self, range: f32, margin: f32) -> Self {
        let _checked = Settings::server().view_range(range, margin);
        self.has_view_range = true;
        self.with(move |settings| settings.view_range(range, margin))
    }

    /// Has a client whose connection is lost, or whose server closes, keep its world and try again for
    /// this long. Unless this is called its world closes at once.
    pub fn reconnect_for(self, time: Duration) -> Self {
        self.with(move |settings| settings.reconnect_for(time))
    }

    /// How long after its arrival a client shows an interpolated value: 100 ms unless this is called. A
    /// delay of three of the server's ticks covers one lost tick.
    pub fn interpolation_delay(self, delay: Duration) -> Self {
        self.with(move |settings| settings.interpolation_delay(delay))
    }

    /// How long a client waits before it predicts with an input: not at all unless this is called. Each replay is
    /// shorter by as much, and so is each correction. The delay stays within the round trip, and within a second.
    pub fn input_delay(self, delay: Duration) -> Self {
        self.with(move |settings| settings.input_delay(delay))
    }

    /// How far back a server goes to find what a player [saw](crate::prediction::LagCompensated): 500 ms unless this
    /// is called.
    pub fn max_lag_compensation(self, time: Duration) -> Self {
        self.with(move |settings| settings.max_lag_compensation(time))
    }

    /// Makes this process's connections worse in both directions, to try a game by hand. A delay of 75 ms adds 150 ms
    /// to the round trip.
    pub fn degrade_network(mut self, conditions: Conditions) -> Self {
        self.conditions = Some(conditions);
        self
    }

    /// The name that records are saved under. On PostgreSQL, servers with different names share the world
    /// as its workers. A server with no name, and a host, has the world to itself.
    pub fn worker(mut self, name: impl Into<String>) -> Self {
        self.worker = name.into();
        self
    }

    /// How long a worker's lease on its containers lasts after each renewal, which is how long they stand
    /// still when it dies: 5 seconds unless this is called. A frame that takes nearly as long loses them.
    ///
    /// # Panics
    ///
    /// Unless it is from 100 ms to an hour.
    #[track_caller]
    pub fn lease(self, time: Duration) -> Self {
        let _checked = Settings::server().lease(time);
        self.with(move |settings| settings.lease(time))
    }

    /// How the world is divided into containers.
    pub fn places(mut self, places: Places) -> Self {
        self.places = places;
        self
    }

    /// How many times a second changes are swept and sent: 30 unless this is called. A frame has at
    /// most one tick, so `f64::INFINITY` gives one in every frame.
    ///
    /// # Panics
    ///
    /// If the rate is not above zero.
    #[track_caller]
    pub fn tick_rate(mut self, per_second: f64) -> Self {
        assert!(per_second > 0.0, "a tick rate must be above zero, and this one is {per_second}");
        self.tick_period = Duration::from_secs_f64(per_second.recip());
        self
    }

    /// The time between checkpoints, which is what a crash can lose: 500 ms unless this is called.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        self.with(move |settings| settings.checkpoint_interval(interval))
    }

    /// How much of its past the store keeps: 30 days, in at most 1 GiB, unless this is called.
    pub fn history(self, history: History) -> Self {
        self.with(move |settings| settings.history(history))
    }

    /// How many [letters](crate::letters) may wait in the whole world: 100,000 unless this is called.
    pub fn letter_limit(self, count: u64) -> Self {
        self.with(move |settings| settings.letter_limit(count))
    }

    /// Serves `/metrics` for Prometheus, `/healthz` and `/readyz` over HTTP, for as long as the app runs. A bare port, as
    /// in `"9100"`, is on the loopback address. Whoever can reach another address can read them.
    #[cfg(all(feature = "metrics", not(target_family = "wasm")))]
    pub fn metrics(mut self, address: impl Into<String>) -> Self {
        self.metrics = Some(address.into());
        self
    }

    /// How long a world that is closing keeps trying a store that fails: 30 seconds unless this is called.
    pub fn closing_time(self, time: Duration) -> Self {
        self.with(move |settings| settings.closing_time(time))
    }

    /// How long each tick may spend on spawning containers, and how long on unloading idle ones. The other
    /// containers wait for later ticks. A container is never split, and a tick always takes one. It is 8 ms unless
    /// this is called.
    pub fn load_budget(self, time: Duration) -> Self {
        self.with(move |settings| settings.load_budget(time))
    }

    /// Where the store, world files and a worker's renewals are worked on: on threads of their own unless
    /// this is called, or this is a browser.
    pub fn executor(self, executor: Executor) -> Self {
        self.with(move |settings| settings.executor(executor.clone()))
    }

    /// Takes the time from `clock` instead of the system's. It must never go backwards.
    pub fn clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// What the [world's clock](crate::Everstate::world_time) follows instead of the machine's, as the time since the Unix
    /// epoch. Workers follow their store's clock.
    pub fn wall_clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.has_wall_clock = true;
        let clock = Arc::new(clock);
        self.with(move |settings| {
            let clock = clock.clone();
            settings.wall_clock(move || clock())
        })
    }

    /// The number of the first tick, for testing what happens after years of running.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub fn first_tick(self, tick: u64) -> Self {
        self.with(move |settings| settings.first_tick(everstate::Tick(tick)))
    }

    pub(crate) fn settings(&self, usual_executor: Executor) -> Settings {
        let mut settings = match (self.connector.clone(), self.role) {
            (Some(connector), _) => connector.settings(self.degrader()),
            (None, Role::Server) => Settings::server(),
            (None, _) => Settings::host(),
        };
        if let Some(open) = self.store.clone() {
            let is_worker = self.role == Role::Server && !self.worker.is_empty();
            settings = settings.store(move || open(is_worker));
        }
        settings =
            settings.check_logins().keep_last_tick().limits(self.limits).worker(&self.worker);
        settings = settings.player_key(self.player_key.clone().unwrap_or_default());
        self.steps.iter().fold(settings.executor(usual_executor), |settings, step| step(settings))
    }

    /// The function that each of this process's transports goes through.
    fn degrader(&self) -> impl Fn(Box<dyn Transport>) -> Box<dyn Transport> + Send + use<> {
        let (conditions, clock) = (self.conditions, self.clock.clone());
        move |transport| match (conditions, clock.clone()) {
            (Some(conditions), clock) => {
                Box::new(Degraded::new(transport, conditions, move || clock()))
            }
            (None, _) => transport,
        }
    }
}
