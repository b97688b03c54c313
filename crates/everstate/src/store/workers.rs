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
    /// To be called soon after each commit that concerns this worker, from any thread. It does not
    /// block. A call too many is harmless, and one that is missed only costs time.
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
    /// Fails if it is empty, has over 256 bytes or contains a NUL character.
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
    /// An entity that is not owned has been handed over to one of its containers.
    Handover,
    /// It has been given a lease, or a worker has left.
    Leases,
}

/// Keeps a worker alive. It is used on a thread of its own, and must not have to wait for a read
/// or a commit of its store, however long that takes.
pub trait Heartbeat: Send + 'static {
    /// Starts the worker's lease time anew, sets its note, and gives the roster as it is then.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::LeaseLost`] if that time had run out, or the worker has left.
    fn renew(&mut self, note: &str) -> Result<Roster, StoreError>;
}

/// The live workers of a world, at one moment.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Roster {
    /// That moment on the store's clock, as the time since the Unix epoch.
    pub now: Duration,
    /// In the byte order of their names.
    pub workers: Vec<Member>,
}

/// A live worker.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// Its name.
    pub name: String,
    /// What it last told the others. It is empty before its first renewal, and no store reads it.
    pub note: String,
    /// How long it has left unless it renews.
    pub time_left: Duration,
    /// The time since its last checkpoint, if it has had one.
    pub checkpoint_age: Option<Duration>,
    /// The containers that it holds, in their order.
    pub leases: Vec<Container>,
}

/// Tells the holder of a container that an entity has been saved into it, and carries what that
/// entity's records do not. A key has at most one, and a later one replaces it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handover {
    /// The entity, which the same checkpoint saves.
    pub key: String,
    /// The epoch that it saves it at.
    pub epoch: Epoch,
    /// Where it is going. A player's entity has none, since it is loaded only by its key.
    pub to: Option<Container>,
    /// No store reads it.
    pub state: Vec<u8>,
}

impl Handover {
    /// A handover that the receiver has not [finished](super::Checkpoint::received) is dropped after
    /// this long, unless a live worker holds its container.
    pub const LIFETIME: Duration = Duration::from_secs(60);

    /// A handover with these fields.
    pub fn new(key: String, epoch: Epoch, to: Option<Container>, state: Vec<u8>) -> Self {
        Self { key, epoch, to, state }
    }

    /// Checks its names, as every store does.
    ///
    /// # Errors
    ///
    /// Fails if its key cannot be a key, or its container fails [`Container::check`].
    pub fn check(&self) -> Result<(), StoreError> {
        super::key_state::check(&self.key)?;
        self.to.iter().try_for_each(Container::check).map_err(StoreError::backend)
    }
}

/// Which handovers to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inbox<'a> {
    /// Those to the containers that this worker holds.
    Leased,
    /// Those of these keys.
    Keys(&'a [String]),
}
