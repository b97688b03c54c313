//! What a session is opened with.

#[cfg(feature = "files")]
use std::path::PathBuf;
use std::{fmt, time::Duration};

use crate::{
    Role, Tick,
    checkpoint::Opener,
    store::{Store, StoreError},
    transport::Transport,
};

/// What a [`Session`](super::Session) is opened with.
#[must_use]
pub struct Settings {
    pub(super) role: Role,
    pub(super) server: Option<Box<dyn Transport>>,
    pub(super) store: Option<Opener>,
    pub(super) login: String,
    pub(super) worker: String,
    pub(super) checkpoint_interval: Duration,
    pub(super) first_tick: Tick,
    #[cfg(feature = "files")]
    pub(super) file: Option<PathBuf>,
    #[cfg(feature = "files")]
    pub(super) start: Option<PathBuf>,
    #[cfg(feature = "files")]
    pub(super) generations: u8,
    #[cfg(feature = "files")]
    pub(super) file_limit: u64,
    #[cfg(feature = "files")]
    pub(super) autosave_interval: Duration,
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
            store: None,
            login: String::new(),
            worker: String::new(),
            checkpoint_interval: Duration::from_millis(500),
            first_tick: Tick(1),
            #[cfg(feature = "files")]
            file: None,
            #[cfg(feature = "files")]
            start: None,
            #[cfg(feature = "files")]
            generations: crate::file::DEFAULT_GENERATIONS,
            #[cfg(feature = "files")]
            file_limit: crate::file::DEFAULT_LIMIT,
            #[cfg(feature = "files")]
            autosave_interval: Duration::from_secs(60),
        }
    }

    /// A server with a player of its own, or a single-player game.
    pub fn host() -> Self {
        Self { role: Role::Host, ..Self::server() }
    }

    /// A client, whose transport is connecting to a server.
    pub fn client(transport: Box<dyn Transport>) -> Self {
        Self { role: Role::Client, server: Some(transport), ..Self::server() }
    }

    /// Keeps the world in the store that `open` gives, on the store's own thread. A client has none.
    pub fn store(
        mut self,
        open: impl FnOnce() -> Result<Box<dyn Store>, StoreError> + Send + 'static,
    ) -> Self {
        self.store = Some(Box::new(open));
        self
    }

    /// What this process's player tells the server about who they are.
    pub fn login(mut self, login: impl Into<String>) -> Self {
        self.login = login.into();
        self
    }

    /// The name that records are saved under, as their `saved_by`.
    pub fn worker(mut self, name: impl Into<String>) -> Self {
        self.worker = name.into();
        self
    }

    /// The time between checkpoints: 500 ms unless this is called.
    pub fn checkpoint_interval(mut self, interval: Duration) -> Self {
        self.checkpoint_interval = interval;
        self
    }

    /// The number of the first tick: 1 unless this is called.
    pub fn first_tick(mut self, tick: Tick) -> Self {
        self.first_tick = tick;
        self
    }
}

#[cfg(feature = "files")]
impl Settings {
    /// Runs the world on a world file, unless it has a store: opens it from there, or as a new world
    /// if there is no such file, and saves it there at an interval and when it closes.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        self.file = Some(path.into());
        self
    }

    /// Opens the world from this world file, which has to exist and is only read. With a
    /// [`file`](Self::file) too, this is how a world starts that is not in that one yet.
    pub fn start_from(mut self, path: impl Into<PathBuf>) -> Self {
        self.start = Some(path.into());
        self
    }

    /// The [limit](crate::file::LoadFile::limit) on the world that is opened from a file.
    pub fn file_limit(mut self, bytes: u64) -> Self {
        self.file_limit = bytes;
        self
    }

    /// The time between saves to the world's [file](Self::file): a minute unless this is called.
    pub fn autosave_interval(mut self, interval: Duration) -> Self {
        self.autosave_interval = interval;
        self
    }

    /// How many earlier generations of the world's [file](Self::file) to keep: 1 unless this is called.
    pub fn generations(mut self, generations: u8) -> Self {
        self.generations = generations;
        self
    }
}
