//! What a world is opened with.

mod addresses;
#[cfg(feature = "quic")]
mod quic;

use std::{
    fmt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use everstate::{
    Role, Tick,
    place::Places,
    session::{Limits, Settings},
    store::{Store, StoreError},
    transport::Transport,
};

use self::addresses::Connector;
use crate::info::Endpoint;

pub(crate) type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;
/// It is told whether the server is a worker.
type Opener = Arc<dyn Fn(bool) -> Result<Box<dyn Store>, StoreError> + Send + Sync>;
type Maker<T> = Arc<dyn Fn() -> T + Send + Sync>;

#[derive(Clone)]
enum Listener {
    #[cfg(feature = "quic")]
    Quic(String),
    Custom(Maker<Result<Box<dyn Transport>, String>>),
}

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
    listener: Option<Listener>,
    connector: Option<Connector>,
    advertised: Option<String>,
    #[cfg(feature = "quic")]
    certificate: Option<quic::Certificate>,
    store_file: Option<PathBuf>,
    #[cfg(feature = "files")]
    files: FileSetup,
    login: String,
    limits: Limits,
    pub(crate) view: Option<(f32, f32)>,
    reconnect_time: Duration,
    interpolation_delay: Option<Duration>,
    worker: String,
    lease: Option<Duration>,
    pub(crate) places: Places,
    /// When a worker that has lost its lease is to open the world again.
    pub(crate) rejoins_at: Option<Duration>,
    /// Where it listened until then.
    pub(crate) last_endpoint: Option<Endpoint>,
    checkpoint_interval: Option<Duration>,
    first_tick: Tick,
    pub(crate) tick_period: Duration,
    pub(crate) clock: Clock,
    /// Whether it was added as a plugin.
    pub(crate) is_shortcut: bool,
}

#[cfg(feature = "files")]
#[derive(Clone, Default)]
struct FileSetup {
    path: Option<PathBuf>,
    start: Option<PathBuf>,
    autosave_interval: Option<Duration>,
    generations: Option<u8>,
    limit: Option<u64>,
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
            listener: None,
            connector: None,
            advertised: None,
            #[cfg(feature = "quic")]
            certificate: None,
            store_file: None,
            #[cfg(feature = "files")]
            files: FileSetup::default(),
            login: String::new(),
            limits: Limits::default(),
            view: None,
            reconnect_time: Duration::ZERO,
            interpolation_delay: None,
            worker: String::new(),
            lease: None,
            places: Places::default(),
            rejoins_at: None,
            last_endpoint: None,
            checkpoint_interval: None,
            first_tick: Tick(1),
            tick_period: Self::DEFAULT_TICK_PERIOD,
            clock: Arc::new(move || start.elapsed()),
            is_shortcut: false,
        }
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
        self.store_file = everstate_sql::file_path(&url);
        self.store = Some(Arc::new(move |is_worker| match is_worker {
            true => everstate_sql::open_as_worker(&url),
            false => everstate_sql::open(&url),
        }));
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

    /// Runs the world on a world file, in place of a store: opens it from there, or as a new world if
    /// there is no such file or generation, and saves it there at an interval and when it closes.
    #[cfg(feature = "files")]
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.path = Some(path.into());
        (self.store, self.store_file) = (None, self.files.path.clone());
        self
    }

    /// Opens the world from this world file, which has to exist and is only read. With a
    /// [`file`](Self::file) too, this is how a world starts that is not in that one yet.
    #[cfg(feature = "files")]
    pub fn start_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.start = Some(path.into());
        self
    }

    /// The [limit](crate::file::LoadFile::limit) on the world that is opened from a file.
    #[cfg(feature = "files")]
    pub fn file_limit(mut self, bytes: u64) -> Self {
        self.files.limit = Some(bytes);
        self
    }

    /// The time between saves to the world's [file](Self::file), which is what a crash can lose: a
    /// minute unless this is called.
    #[cfg(feature = "files")]
    pub fn autosave_interval(mut self, interval: Duration) -> Self {
        self.files.autosave_interval = Some(interval);
        self
    }

    /// How many earlier generations of the world's [file](Self::file) to keep: 1 unless this is called.
    #[cfg(feature = "files")]
    pub fn generations(mut self, generations: u8) -> Self {
        self.files.generations = Some(generations);
        self
    }

    /// Lets clients in through a transport of your own.
    pub fn listen_with<T: Transport>(
        mut self,
        listen: impl Fn() -> Result<T, String> + Send + Sync + 'static,
    ) -> Self {
        self.listener = Some(Listener::Custom(Arc::new(move || Ok(Box::new(listen()?)))));
        self
    }

    /// What this process's player tells the server about who they are, in at most 16 KiB.
    pub fn login(mut self, login: impl Into<String>) -> Self {
        self.login = login.into();
        self
    }

    /// What a server allows its clients.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Shows a client only the entities that are near one of its [viewers](crate::Viewer): all within
    /// `range`, and none beyond `range + margin`. One that is in between does not come and go with each
    /// step. Entities are [located](crate::TrackApp::locate_by) by their `Transform` by default.
    ///
    /// # Panics
    ///
    /// Unless both are finite, the range is above zero and the margin is not negative.
    #[track_caller]
    pub fn view_range(mut self, range: f32, margin: f32) -> Self {
        let _checked = Settings::server().view_range(range, margin);
        self.view = Some((range, margin));
        self
    }

    /// Has a client whose connection is lost, or whose server closes, keep its world and try again for
    /// this long. Unless this is called its world closes at once.
    pub fn reconnect_for(mut self, time: Duration) -> Self {
        self.reconnect_time = time;
        self
    }

    /// How long after its arrival a client shows an interpolated value: 100 ms unless this is called.
    /// Three of the server's ticks bridge one that is lost.
    pub fn interpolation_delay(mut self, delay: Duration) -> Self {
        self.interpolation_delay = Some(delay);
        self
    }

    /// The name that records are saved under. On PostgreSQL, servers with different names share the world
    /// as its workers. A server with none, and a host, has it to itself.
    pub fn worker(mut self, name: impl Into<String>) -> Self {
        self.worker = name.into();
        self
    }

    /// How long a worker holds its containers after each renewal, which is how long they stand still when
    /// it dies: 5 seconds unless this is called. A frame that takes nearly as long loses them.
    ///
    /// # Panics
    ///
    /// Unless it is from 100 ms to an hour.
    #[track_caller]
    pub fn lease(mut self, time: Duration) -> Self {
        let _checked = Settings::server().lease(time);
        self.lease = Some(time);
        self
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
    pub fn tick_rate(mut self, per_second: f64) -> Self {
        assert!(per_second > 0.0, "a tick rate must be above zero, and this one is {per_second}");
        self.tick_period = Duration::from_secs_f64(per_second.recip());
        self
    }

    /// The time between checkpoints, which is what a crash can lose: 500 ms unless this is called.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.checkpoint_interval = Some(interval);
        self
    }

    /// Takes the time from `clock` instead of the system's. It must never go backwards.
    pub fn clock(mut self, clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    /// The number of the first tick, for testing what happens after years of running.
    #[cfg(feature = "testing")]
    pub fn first_tick(mut self, tick: u64) -> Self {
        self.first_tick = Tick(tick);
        self
    }

    pub(crate) fn settings(&self) -> Settings {
        let mut settings = match (self.connector.clone(), self.role) {
            (Some(connector), _) => connector.settings(),
            (None, Role::Server) => Settings::server(),
            (None, _) => Settings::host(),
        };
        if let Some(open) = self.store.clone() {
            let is_worker = self.role == Role::Server && !self.worker.is_empty();
            settings = settings.store(move || open(is_worker));
        }
        if let Some(interval) = self.checkpoint_interval {
            settings = settings.checkpoint_interval(interval);
        }
        #[cfg(feature = "files")]
        {
            let FileSetup { path, start, autosave_interval, generations, limit } =
                self.files.clone();
            settings = path.into_iter().fold(settings, Settings::file);
            settings = start.into_iter().fold(settings, Settings::start_from);
            settings = autosave_interval.into_iter().fold(settings, Settings::autosave_interval);
            settings = generations.into_iter().fold(settings, Settings::generations);
            settings = limit.into_iter().fold(settings, Settings::file_limit);
        }
        settings = self.view.into_iter().fold(settings, |it, view| it.view_range(view.0, view.1));
        settings =
            self.interpolation_delay.into_iter().fold(settings, Settings::interpolation_delay);
        settings = self.lease.into_iter().fold(settings, Settings::lease);
        settings = settings.check_logins().limits(self.limits).reconnect_for(self.reconnect_time);
        settings.login(&self.login).worker(&self.worker).first_tick(self.first_tick)
    }

    pub(crate) fn start_listening(&self) -> Result<Option<Listening>, String> {
        match self.listener.as_ref().filter(|_| self.role.is_authority()) {
            None => Ok(None),
            Some(Listener::Custom(listen)) => {
                let address = self.advertised()?.unwrap_or_default().to_owned();
                Ok(Some((listen()?, None, address)))
            }
            #[cfg(feature = "quic")]
            Some(Listener::Quic(address)) => self
                .listen_on_quic(address, self.limits.max_connections())
                .map(Some)
                .map_err(|error| error.to_string()),
        }
    }
}

/// The last is the text by which a client reaches this server.
type Listening = (Box<dyn Transport>, Option<Endpoint>, String);
