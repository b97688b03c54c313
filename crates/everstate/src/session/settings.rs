//! What a session is opened with.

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
