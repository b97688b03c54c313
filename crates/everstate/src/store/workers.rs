//! What a store keeps so that several workers can share a world: leases and handovers.

use std::{fmt, sync::Arc, time::Duration};

use super::StoreError;
use crate::{place::Container, record::Epoch};

/// What a connection [joins](super::Store::join) a world with.
#[derive(Clone)]
#[non_exhaustive]
pub struct Joining {
    /// The worker's name, which no other live worker may have. It has 1 to 256 bytes, and no NUL.
    pub name: String,
    /// How long the worker and all its leases last after each renewal, by the store's clock.
    pub lease: Duration,
    /// The store calls this, from any thread, soon after each commit that concerns this worker. It does not
    /// block. An extra call is harmless, and a missed call only causes a delay.
    pub wake: Arc<dyn Fn(News) + Send + Sync>,
}

impl Joining {
    /// A worker that is never woken.
    pub fn new(name: impl Into<String>, lease: Duration) -> Self {
        Self { name: name.into(), lease, wake: Arc::new(|_| {}) }
    }

    /// Checks the name, as every store does.
    ///
    /// # Errors
    ///
    /// Fails if the name is empty, has over 256 bytes or contains a NUL character.
    pub fn check(&self) -> Result<(), StoreError> {
        match (1..=256).contains(&self.name.len()) && !self.name.contains('\0') {
            true => Ok(()),
            false => Err(StoreError::backend("a worker's name has 1 to 256 bytes, and no NUL")),
        }
    }
}

impl fmt::Debug for Joining {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Joining").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Why a worker is woken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// An entity that is not owned has been handed over to one of the worker's containers.
    Handover,
    /// The worker has been given a lease, or another worker has left.
    Leases,
}

/// Keeps a worker alive. It is used on a thread of its own, and must not have to wait for a read
/// or a commit of its store, however long that takes.
pub trait Heartbeat: Send + 'static {
    /// Restarts the worker's lease time, sets its note, and returns the current roster.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::LeaseLost`] if the lease time had run out, or the worker has left.
    fn renew(&mut self, note: &str) -> Result<Roster, StoreError>;
}

/// The live workers of a world, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roster {
    /// When the roster was read, by the store's clock, as the time since the Unix epoch.
    pub now: Duration,
    /// The workers, in the byte order of their names.
    pub workers: Vec<Member>,
}

/// A live worker.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// The worker's name.
    pub name: String,
    /// The worker's last note to the others. It is empty before the first renewal, and opaque to the store.
    pub note: String,
    /// How long the worker stays live unless it renews.
    pub time_left: Duration,
    /// The time since the worker's last checkpoint, if it has had one.
    pub checkpoint_age: Option<Duration>,
    /// The containers that the worker leases, sorted.
    pub leases: Vec<Container>,
}

/// Tells the worker that leases a container that an entity has been saved into it, and carries the state that
/// the entity's records lack. A key has at most one handover, and a later one replaces it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handover {
    /// The key of the entity, which the same checkpoint saves.
    pub key: String,
    /// The epoch at which that checkpoint saves the entity.
    pub epoch: Epoch,
    /// The destination. A player's entity has none, since it is loaded only by its key.
    pub to: Option<Container>,
    /// The state that the entity's records lack. It is opaque to the store.
    pub state: Vec<u8>,
}

impl Handover {
    /// A handover that the receiver has not [finished](super::Checkpoint::received) is deleted after this long,
    /// unless a live worker leases its container.
    pub const LIFETIME: Duration = Duration::from_secs(60);

    /// A handover with these fields.
    pub fn new(key: String, epoch: Epoch, to: Option<Container>, state: Vec<u8>) -> Self {
        Self { key, epoch, to, state }
    }

    /// Checks the key and the container's names, as every store does.
    ///
    /// # Errors
    ///
    /// Fails if the key is not valid, or the container fails [`Container::check`].
    pub fn check(&self) -> Result<(), StoreError> {
        super::key_state::check(&self.key)?;
        self.to.as_ref().map_or(Ok(()), Container::check).map_err(StoreError::backend)
    }
}

/// Which handovers to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inbox<'a> {
    /// The handovers to the containers that this worker leases.
    Leased,
    /// The handovers of these keys.
    Keys(&'a [String]),
}
