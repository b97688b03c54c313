//! The resource through which systems ask about the open world.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use bevy_ecs::prelude::*;
use everstate::{Role, Tick, session::Status};

use crate::{driver::Shared, engine};

/// One request for a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ticket {
    /// Counts the worlds that this app has opened.
    pub(crate) world: usize,
    pub(crate) tick: Tick,
}

impl Ticket {
    pub(crate) fn covers(self, other: Self) -> bool {
        self.world == other.world && self.tick >= other.tick
    }
}

/// Where a server can be reached.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    #[cfg(feature = "quic")]
    pub(crate) fingerprint: crate::Fingerprint,
}

/// The state of the open world. Take it as `Res<Everstate>`; changes go through
/// [`EverstateCommands`](crate::EverstateCommands).
#[derive(Resource, Debug, Default)]
pub struct Everstate {
    pub(crate) shared: Shared,
    // These repeat the session's, so that they can be read while the plugin is using it.
    pub(crate) status: Status,
    pub(crate) role: Option<Role>,
    pub(crate) next_tick: Tick,
    pub(crate) unsaved_age: Option<Duration>,
    pub(crate) is_tick: bool,
    pub(crate) endpoint: Option<Endpoint>,
    /// For each world that has been opened, the tick up to which it is durable.
    pub(crate) saved: Vec<Tick>,
    pub(crate) wants_checkpoint: AtomicBool,
}

impl Everstate {
    /// Whether the world is opening, open, closing or closed.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The part that this process plays, unless the world is closed.
    pub fn role(&self) -> Option<Role> {
        self.role
    }

    /// The address that this server listens on.
    pub fn address(&self) -> Option<SocketAddr> {
        self.endpoint.map(|endpoint| endpoint.address)
    }

    /// What a client needs, besides the address, to join this server.
    #[cfg(feature = "quic")]
    pub fn fingerprint(&self) -> Option<crate::Fingerprint> {
        self.endpoint.map(|endpoint| endpoint.fingerprint)
    }

    /// The key of a persistent entity, or of the entity that an [`Absent`](crate::Absent) one stands
    /// in for. An entity has one from its [`StartServer`](crate::events::StartServer) on.
    pub fn key(&self, entity: Entity) -> Option<String> {
        self.shared.with(|live| live.session.key(engine::handle(entity)))?
    }

    /// The entity with this key, if it is loaded.
    ///
    /// Like [`key`](Self::key), it has no answer inside an `On<Add<T>>` or `On<Remove<T>>` observer that
    /// a load or an unload triggers. It has in the plugin's own events.
    pub fn find(&self, key: &str) -> Option<Entity> {
        self.shared.with(|live| live.session.find(key))?.map(engine::entity)
    }

    /// Asks for a checkpoint at the coming tick. [`Saved`](crate::events::Saved) or
    /// [`is_saved`](Self::is_saved) tells when everything up to now is durable, which in a world
    /// with no store or file is never.
    pub fn checkpoint(&self) -> Ticket {
        self.wants_checkpoint.store(true, Ordering::Relaxed);
        self.ticket(self.next_tick)
    }

    /// Whether everything up to that request is durable.
    pub fn is_saved(&self, ticket: Ticket) -> bool {
        let saved = ticket.world.checked_sub(1).and_then(|index| self.saved.get(index));
        saved.is_some_and(|&tick| tick >= ticket.tick)
    }

    /// How long the oldest change that is not durable has waited. It grows while the store is down.
    pub fn unsaved_age(&self) -> Option<Duration> {
        self.unsaved_age
    }

    pub(crate) fn ticket(&self, tick: Tick) -> Ticket {
        Ticket { world: self.saved.len(), tick }
    }
}
