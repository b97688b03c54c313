//! What the plugin triggers. Observe them with `app.add_observer(|event: On<…>| …)`.

use bevy_ecs::prelude::*;
pub use everstate::session::RefusalCause;
use everstate::{
    ClientId,
    evolution::{Note, Unreadable},
    session::{CloseError, DisconnectReason, LoadError, SaveError, SendError},
};

use crate::Ticket;

/// A server or a host has opened a world that has never been saved. Spawn what it starts with here.
///
/// This event comes just before [`WorldOpened`], and what its observers spawn is saved in one commit.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct NewWorld;

/// The world is open. A server or a host has restored it.
///
/// A client has the first part of the world, with the resources and its own entities. [`CaughtUp`] follows,
/// in the same frame unless there is much to send.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct WorldOpened {
    /// Whether the world had never been saved, so that [`NewWorld`] has just been triggered.
    pub is_new: bool,
    /// How many records were restored.
    pub restored: usize,
    /// The key of each record that could not be restored, and why. Those records are left in the store as they are.
    pub unreadable: Vec<(String, Unreadable)>,
    /// What was defaulted, converted, migrated, kept, dropped or left dangling.
    pub notes: Vec<Note>,
    /// How long the root container was out of play, by the [world's clock](crate::Everstate::world_time).
    pub away: std::time::Duration,
}

/// The game has changed a list or a set, and fields of its items that this build does not know could
/// not be kept.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct DataLost {
    /// The field, and the entities.
    pub note: Note,
}

/// The world has closed, or has failed to open. Its store is free again.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct WorldClosed {
    /// What went wrong, unless the game closed it and everything was saved.
    pub error: Option<CloseError>,
    /// Whether this is a worker that has [lost its lease](CloseError::LeaseLost), and opens the world
    /// again by itself as soon as it can.
    pub is_rejoining: bool,
}

/// A client asks to log in. It is sent no state until the game [admits](crate::EverstateCommands::admit) it.
///
/// The game admits or [refuses](crate::EverstateCommands::refuse) it, now or within the
/// [handshake time](crate::Limits::handshake_time). If nothing observes this event, each client is
/// [admitted by its key](crate::EverstateCommands::admit_by_key). A host's own player is not asked about.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct LoginRequested {
    /// The client.
    pub client: ClientId,
    /// What the client passed to [`WorldSetup::login`](crate::WorldSetup::login).
    pub login: String,
}

/// A client has joined this server. A host's own player does too, as [`ClientId::LOCAL`].
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ClientConnected {
    /// The client.
    pub client: ClientId,
    /// The account that the client was admitted as. Unless the game observes [`LoginRequested`], that is
    /// its login, or a guest's name.
    pub account: String,
}

/// A client has left this server. Its player entity is still here, and is unloaded at the next tick.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ClientDisconnected {
    /// The client.
    pub client: ClientId,
    /// Why.
    pub reason: DisconnectReason,
}

/// This process's player has received all that they could see when they joined. The event comes again after
/// a reconnect.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct CaughtUp;

/// This client has lost its connection. It keeps its world, and
/// [tries again](crate::WorldSetup::reconnect_for).
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct ConnectionLost {
    /// Why.
    pub reason: DisconnectReason,
}

/// This client has a connection again. Its world is repaired in place, and then it has [`CaughtUp`].
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct Reconnected;

/// This client has moved to another server of its world. Its copy of the world is repaired in place, and
/// then it has [`CaughtUp`] again.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct Moved;

/// A field or a message was not sent, or was sent altered. The error is logged too. A field that keeps
/// failing is reported once a second.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct SendFailed {
    /// Why.
    pub error: SendError,
}

/// A write to an entity cannot be saved, and was undone in its tick. The refusal is logged too.
///
/// A field has its last good value again, or its default if it never had one. An entity whose scope or
/// container has a bad name is in [another](crate::place::Container::storable). A pose or a velocity that
/// keeps turning out not finite is reported once, until a second has passed without that.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct WriteRefused {
    /// The entity, which the same tick may have unloaded.
    pub entity: Entity,
    /// The field, as in `Chest.items`. It is `pose`, `velocity`, `scope` or `container` for those, and the
    /// name of a component that has been removed for lack of room.
    pub field: String,
    /// Why.
    pub cause: RefusalCause,
}

/// An entity that was asked for by key is in the world.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct Loaded {
    /// The entity.
    pub entity: Entity,
    /// Its key.
    pub key: String,
    /// The client that it was loaded for.
    pub client: Option<ClientId>,
    /// Whether the entity was spawned just now, because none had the key.
    pub is_new: bool,
    /// The key of each descendant that is left in the store, and why.
    pub unreadable: Vec<(String, Unreadable)>,
    /// What was defaulted, converted, migrated, kept, dropped or left dangling.
    pub notes: Vec<Note>,
    /// How long the entity was out of play, by the [world's clock](crate::Everstate::world_time).
    pub away: std::time::Duration,
}

/// An entity that was asked for by key was not loaded, and nothing was spawned in its place.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct LoadFailed {
    /// Its key.
    pub key: String,
    /// The client that it was to be loaded for.
    pub client: Option<ClientId>,
    /// Why.
    pub error: LoadError,
}

/// A checkpoint is durable.
#[derive(Event, Debug, Clone)]
pub struct Saved {
    pub(crate) up_to: Ticket,
    pub(crate) dropped: Vec<std::ops::Range<Ticket>>,
}

impl Saved {
    /// Whether everything up to the ticket's request is durable.
    pub fn covers(&self, ticket: Ticket) -> bool {
        self.up_to.covers(ticket) && !ticket.is_among(&self.dropped)
    }
}

/// A checkpoint has failed, and none of it was written. It is tried again, unless it was the
/// last of a world that is closing, or a rewind has dropped its changes.
#[derive(Event, Debug, Clone)]
#[non_exhaustive]
pub struct SaveFailed {
    /// Why.
    pub error: SaveError,
}

/// A server or a host has begun to track an entity, new or restored.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct StartServer {
    /// The entity.
    pub entity: Entity,
}

/// The player in this process has become an entity's owner.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct OwnershipGained {
    /// The entity.
    pub entity: Entity,
}

/// An entity is there for the player of a client or a host, with all of its state.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct StartClient {
    /// The entity.
    pub entity: Entity,
}

/// The player in this process is no longer an entity's owner.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct OwnershipLost {
    /// The entity.
    pub entity: Entity,
}

/// An entity is leaving a client or a host. It still has its components.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct StopClient {
    /// The entity.
    pub entity: Entity,
}

/// An entity is leaving a server or a host. It still has its components.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct StopServer {
    /// The entity.
    pub entity: Entity,
    /// Whether the entity is deleted. If not, it is being unloaded or its world is closing, and what an
    /// observer changes is still saved.
    pub is_destroyed: bool,
}
