//! Replication: both ends of the protocol, with no socket and no clock.
//!
//! Structure (spawns, despawns, inserts, removals, owners and parents), long values and reliable
//! messages go on the stream, as steps. Other changed fields go in datagrams, which are acknowledged.
//! When one is lost, the fields that it held and that have not been sent since are sent again, with
//! their latest values.

mod accounts;
mod bucket;
mod channel;
mod client;
mod delta;
mod error;
mod fields;
mod handshake;
mod interest;
mod intervals;
mod limits;
mod messages;
mod packet_builder;
mod packets;
mod pass;
mod reason;
mod redirect;
mod server;
mod slots;
mod stats;
mod wire;

use std::time::Duration;

pub(crate) use self::{
    accounts::Accounts,
    client::{Client, Connector, Credentials},
    interest::{Interest, Witnesses},
    messages::{Arrival, EncodedMessage, OutgoingMessage, Part},
    pass::{Secret, TicketValidator},
    redirect::{MAX_ADDRESS_SIZE, Neighbours},
    server::Server,
};
pub use self::{
    error::SendError,
    interest::{Reach, Sight},
    limits::Limits,
    reason::{DisconnectKind, DisconnectReason},
    stats::{LinkStats, Traffic},
};
use crate::{ClientId, account::Proof, ledger::FieldError};

/// The longest login, in bytes.
pub const MAX_LOGIN_SIZE: usize = 16 << 10;

/// The most that a client takes from a server in one piece, in bytes.
const MAX_FROM_SERVER: usize = 256 << 20;

/// What a server's session has to hear of, in order.
#[derive(Debug)]
pub(crate) enum ServerNotice {
    /// A client wants in. Its pass is empty if it has none.
    LoginRequested {
        client: ClientId,
        login: String,
        pass: Vec<u8>,
        at: Duration,
    },
    /// A client has shown that it has a key.
    Proved {
        client: ClientId,
        login: String,
        proof: Proof,
    },
    /// A client is in, under this account.
    Joined(ClientId, String),
    Left(ClientId, DisconnectReason),
    Message(Arrival),
    Failed(SendError),
}

/// What a client's session has to hear of, in order.
#[derive(Debug)]
pub(crate) enum ClientNotice {
    /// The first of the world has come over a connection. Says whether there was one before.
    Entered {
        is_repair: bool,
    },
    CaughtUp,
    /// A client with a world has been sent to another server.
    Moving,
    /// The first of that server's world has come.
    Moved,
    /// The connection has ended, and another is being tried.
    Lost(DisconnectReason),
    Message(Arrival),
    Failed(SendError),
}

/// The first byte of a datagram, or of what frames of the stream add up to.
mod tag {
    pub(super) const HELLO: u8 = 1;
    pub(super) const STEPS: u8 = 2;
    pub(super) const UPDATE: u8 = 3;
    pub(super) const ACK: u8 = 4;
    pub(super) const PING: u8 = 5;
    pub(super) const PONG: u8 = 6;
    pub(super) const MESSAGE: u8 = 7;
    pub(super) const WELCOME: u8 = 8;
    /// These four start a frame of their own.
    pub(super) const MOVE: u8 = 9;
    pub(super) const NEIGHBOURS: u8 = 10;
    pub(super) const CHALLENGE: u8 = 11;
    pub(super) const PROOF: u8 = 12;
}

/// The first byte of each step. An entity's slot follows it, or 0.
mod step {
    /// Then its generation.
    pub(super) const SPAWN: u8 = 1;
    /// Then its generation and its component.
    pub(super) const SPAWN_SINGLETON: u8 = 2;
    /// Then a component, a byte that says whether fields follow, and the fields.
    pub(super) const INSERT: u8 = 3;
    /// Then a component.
    pub(super) const REMOVE: u8 = 4;
    /// Then fields, which stand whatever the client has.
    pub(super) const SET: u8 = 5;
    /// Then the parent's slot, or 0.
    pub(super) const PARENT: u8 = 6;
    pub(super) const OWN: u8 = 7;
    pub(super) const DISOWN: u8 = 8;
    pub(super) const LEAVE: u8 = 9;
    /// Then the name of a prefab. It comes before the entity's components.
    pub(super) const PREFAB: u8 = 10;
    /// Then fields, as in a datagram.
    pub(super) const UPDATE: u8 = 11;
    /// The entity's fields in these steps are not glided to.
    pub(super) const TELEPORT: u8 = 12;
    /// Then a message.
    pub(super) const MESSAGE: u8 = 13;
    /// Then eight bytes that name a persistent entity on any server.
    pub(super) const IDENTITY: u8 = 14;
    /// Then a count, and the slot, generation and identity of each entity that the client will be sent.
    pub(super) const INDEX: u8 = 15;
    /// All that the client could see when it joined has been sent.
    pub(super) const CAUGHT_UP: u8 = 16;
    /// Like `LEAVE`, for an entity that the game has despawned.
    pub(super) const DESTROY: u8 = 17;
}

/// Why a peer's bytes end its connection.
#[derive(Debug, thiserror::Error)]
enum Violation {
    #[error("protocol error: {0}")]
    Malformed(&'static str),
    #[error("{0}")]
    Limit(String),
    #[error("{0}")]
    Mismatch(String),
    #[error(transparent)]
    Field(#[from] FieldError),
}

impl From<Violation> for DisconnectReason {
    fn from(violation: Violation) -> Self {
        let kind = match &violation {
            Violation::Limit(_) => DisconnectKind::Limit,
            Violation::Field(error) if error.is_over_a_limit() => DisconnectKind::Limit,
            Violation::Malformed(_) | Violation::Field(_) => DisconnectKind::Protocol,
            Violation::Mismatch(_) => DisconnectKind::Mismatch,
        };
        Self::new(kind, violation)
    }
}
