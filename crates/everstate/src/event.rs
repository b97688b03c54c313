//! What a session tells its game.

#[cfg(feature = "files")]
mod files;
mod messages;

use std::{sync::Arc, time::Duration};

#[cfg(feature = "files")]
pub use self::files::FileEvent;
pub use self::messages::{Answer, Received, ReplyError, RequestId};
use crate::{
    ClientId, Handle, Tick,
    evolution::{Note, Unreadable},
    history::{RewindError, RewindReport},
    ledger::RefusalCause,
    place::{Container, NameError},
    read::Row,
    record::{KeyError, Record},
    records::Selection,
    save_error::SaveError,
    store::StoreError,
    sync::{DisconnectReason, SendError},
};

/// Tells the answer to one [read](crate::session::Session::read) from those to others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ReadId(pub(crate) u64);

/// The stage of a world's life cycle.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Status {
    /// There is no world.
    #[default]
    Closed,
    /// The world is being restored from the store, or received from the server.
    Opening,
    /// The world is being played.
    Open,
    /// The world's last checkpoint is being written.
    Closing,
}

/// Something that has happened in a session. Events arrive in order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The world is open. On a client, only the first part of it has arrived.
    Opened(Report),
    /// The session is over and its store is released. This is the last event.
    Closed(Result<(), CloseError>),
    /// A client asks to join, and is sent nothing until the game [admits](crate::session::Session::admit) it,
    /// [refuses](crate::session::Session::refuse) it or leaves that to its
    /// [key](crate::session::Session::admit_by_key). This event comes only if [logins are
    /// checked](crate::session::Settings::check_logins).
    #[non_exhaustive]
    LoginRequested {
        /// The client.
        client: ClientId,
        /// The text by which the client says who it is.
        login: String,
    },
    /// A client has joined. A host's own player does too, as [`ClientId::LOCAL`].
    #[non_exhaustive]
    ClientConnected {
        /// The client.
        client: ClientId,
        /// The account that the client was admitted as.
        account: String,
    },
    /// A client has gone. Its player entities are unloaded at the first tick after this is polled.
    #[non_exhaustive]
    ClientDisconnected {
        /// The client.
        client: ClientId,
        /// Why the client has gone.
        reason: DisconnectReason,
    },
    /// This process's player has received all that they could see when they joined or reconnected.
    CaughtUp,
    /// A client's connection has ended, and it is [trying again](crate::session::Settings::reconnect_for).
    ConnectionLost(DisconnectReason),
    /// A client has a connection again, and its world is being repaired.
    Reconnected,
    /// A client has gone to another server of its world, and its world is being repaired.
    Moved,
    /// A message has arrived.
    Received(Received),
    /// A request has had its reply, or will have none.
    Answered(Answer),
    /// A client has [received](Self::Received) this message from its own step, and the server's has not sent it.
    EffectCancelled(Received),
    /// A client's step has spawned this entity, and the server's has not. The adapter is to despawn it.
    SpawnCancelled(Handle),
    /// A [repeated](crate::session::Steps::repeat_step) step has given another result.
    #[non_exhaustive]
    Unrepeatable {
        /// The entity that differs.
        entity: Handle,
        /// The field that differs, as in `Body.position`, or the component that only one run has left it with.
        field: String,
    },
    /// A field was not sent as it is. Each field is reported at most once a second.
    SendFailed(SendError),
    /// A write cannot be saved, and has been undone through the [`Sink`](crate::session::Sink).
    #[non_exhaustive]
    WriteRefused {
        /// The entity, which the same tick may have unloaded.
        entity: Handle,
        /// The field, as in `Chest.items`, or else `pose`, `velocity`, `scope`, `container`, or the name of a
        /// component that has been removed for lack of room.
        field: String,
        /// Why the write was refused.
        cause: RefusalCause,
    },
    /// A load has finished.
    #[non_exhaustive]
    Loaded {
        /// The key that was asked for.
        key: String,
        /// The client that the load was for.
        client: Option<ClientId>,
        /// The entity.
        entity: Handle,
        /// What the load found. It is empty if the entity was loaded already.
        report: Report,
    },
    /// A load has failed, and no entity was created instead.
    #[non_exhaustive]
    LoadFailed {
        /// The key that was asked for.
        key: String,
        /// The client that the load was for.
        client: Option<ClientId>,
        /// Why the load failed.
        error: LoadError,
    },
    /// A container's entities, if it has any, are in the world. This event comes once for each load.
    #[non_exhaustive]
    ContainerLoaded {
        /// The container.
        container: Container,
        /// The entities that were restored, with each parent before its children.
        entities: Vec<Handle>,
        /// What the load found in the container.
        report: Report,
    },
    /// A container's entities have left this process, to the store or to another worker.
    ContainerUnloaded(Container),
    /// A container cannot be loaded. If the store is the cause, the load is retried with no further event for
    /// as long as the container is needed.
    #[non_exhaustive]
    ContainerFailed {
        /// The container.
        container: Container,
        /// Why the load failed.
        error: LoadError,
    },
    /// What [`retire_container`](crate::session::Session::retire_container) was asked to do is durable.
    Retired(Container),
    /// An entity's scope, container or carrier is gone, or its saved pose is not finite, so the game may
    /// want to put it somewhere.
    Displaced(Handle),
    /// An entity has left, with its descendants and cargo, for a container that this worker does not lease.
    #[non_exhaustive]
    HandedOver {
        /// The entity's key.
        key: String,
        /// The container.
        container: Container,
    },
    /// This worker has handed over all that it can.
    Drained,
    /// A page of the records that were asked for, in the order of their keys.
    #[non_exhaustive]
    RecordsRead {
        /// What was asked for.
        selection: Arc<Selection>,
        /// The records, at most 1,024.
        records: Vec<Record>,
        /// Whether this is the last page.
        is_last: bool,
    },
    /// A typed read has ended.
    #[non_exhaustive]
    Read {
        /// What [`read`](crate::session::Session::read) has returned.
        id: ReadId,
        /// The entities that were found. A reference in them is good until the next tick, unless a field keeps it.
        rows: Result<Vec<Row>, LoadError>,
    },
    /// Records have been counted.
    #[non_exhaustive]
    RecordsCounted {
        /// What was asked for.
        selection: Arc<Selection>,
        /// How many records were selected.
        count: u64,
    },
    /// Records cannot be read or counted, and no more of them come.
    #[non_exhaustive]
    ReadFailed {
        /// What was asked for.
        selection: Arc<Selection>,
        /// Why the read failed.
        error: LoadError,
    },
    /// The game has changed a list or a set, and its items' fields that this build does not know could not be
    /// kept.
    DataLost(Note),
    /// A save to a world file, or a load from one, has progressed, finished or failed.
    #[cfg(feature = "files")]
    File(FileEvent),
    /// Every change up to this tick is durable.
    Saved(Tick),
    /// The world has been rewound, by this game or by anyone else, and the entities are back. The players among
    /// them follow.
    Rewound(RewindReport),
    /// A rewind that this game asked for has changed nothing.
    RewindFailed(RewindError),
    /// A checkpoint failed, and will be retried.
    SaveFailed(SaveError),
}

/// What opening a world, or loading one entity and its descendants, found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Whether there was nothing saved, so that the game has to make the world. False on a client.
    pub is_new: bool,
    /// How many records were restored.
    pub restored: usize,
    /// The key of each record that was left in the store, and why.
    pub unreadable: Vec<(String, Unreadable)>,
    /// What was defaulted, converted, migrated, kept, dropped or left dangling.
    pub notes: Vec<Note>,
    /// How long the entities were out of play, by the [world's clock](crate::session::Session::world_time).
    pub away: Duration,
}

/// Why an entity was not loaded.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The entity has no record, and the load was not to create one.
    #[error("there is no such entity")]
    NotFound,
    /// The store failed. The entity may well exist.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The entity has a record that this build cannot spawn.
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    /// The text cannot be a key.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// The key starts with a prefix that is not the game's to use.
    #[error("keys that start with {0:?} are reserved")]
    Reserved(&'static str),
    /// No store accepts the name of the scope or the container.
    #[error(transparent)]
    Name(#[from] NameError),
    /// The worker with this name has the entity. A client that the load was for has been sent there.
    #[error("it is with the worker {0:?}")]
    Elsewhere(String),
    /// The entity is the host's own player, which no client can take over.
    #[error("it is the host's own player")]
    HeldByHost,
    /// A read asks for this type, which is not tracked or has no persisted field.
    #[error("`{0}` is not saved, so it cannot be read")]
    NotSaved(&'static str),
    /// The client that the load was for has gone.
    #[error("the client has disconnected")]
    Disconnected,
    /// The world has closed, or this is a client.
    #[error("only a server or a host can load, and only until its world closes")]
    NotOpen,
}

/// Why a world closed by itself, or closed without saving everything.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum CloseError {
    /// The store cannot be opened, or cannot be used any more.
    #[error(transparent)]
    Store(StoreError),
    /// The world's file cannot be loaded, or its last save has failed.
    #[cfg(feature = "files")]
    #[error(transparent)]
    File(crate::file::FileError),
    /// This worker could not renew its lease in time, or one of its checkpoints was refused, so others may have
    /// its containers. What it had not saved is lost, as in a crash. It can open the world again.
    #[error("this worker has lost its lease, and its changes since the last checkpoint")]
    LeaseLost,
    /// The server cannot listen, for this reason.
    #[error("{0}")]
    Listen(String),
    /// The connection to the server could not be made, or has ended, for this reason.
    #[error("{0}")]
    Disconnected(DisconnectReason),
    /// The game's code panicked while state was being applied or published. What was half done is not saved.
    #[error("the game's code panicked while state was being applied or published")]
    Panicked,
    /// The game closed and cleared the world from an observer, while a load was being applied.
    #[error(
        "the world was closed and cleared while a load was being applied, so its last changes are not saved"
    )]
    Interrupted,
    /// A resource's record cannot be read. The world would be played, and saved, without it.
    #[error("{key:?} cannot be restored, so the world is left as it is: {cause}")]
    #[non_exhaustive]
    Unreadable {
        /// The key of the record.
        key: String,
        /// What is wrong with the record.
        cause: Unreadable,
    },
    /// The latest changes to some entities are not in the store.
    #[error("the latest changes to {} entities were not saved: {cause}", keys.len())]
    #[non_exhaustive]
    Unsaved {
        /// The keys of those entities.
        keys: Vec<String>,
        /// Why the last checkpoint failed.
        cause: SaveError,
    },
}
