//! Replication: both ends of the protocol, with no socket and no clock.
//!
//! Structure (spawns, despawns, inserts, removals, owners and parents), long values and reliable messages go on
//! the reliable stream as **steps**. Steps are grouped into **pieces**, which apply whole and travel as
//! **frames**. Other changed fields go in datagrams, which are acknowledged. When a datagram is lost, those of
//! its fields that have not been sent since are sent again, with their latest values. Packed fields go
//! as differences from [`baselines`]. A game that predicts also sends [`inputs`] and [`confirmation`]s, in datagrams.

mod accounts;
mod baselines;
mod bucket;
mod channel;
mod client;
mod confirmation;
mod delta;
mod error;
mod fields;
mod handshake;
mod inputs;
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
    client::{Client, Connector, Credentials, Stepping, Waits},
    interest::{Interest, MessageAudience},
    messages::{Arrival, EncodedMessage, OutgoingMessage, Part},
    pass::{PassValidator, Secret},
    redirect::{MAX_ADDRESS_SIZE, Neighbours},
    server::{Server, StepReport},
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

/// The largest piece of the stream that a client accepts from a server, in bytes.
const MAX_FROM_SERVER: usize = 256 << 20;

/// An event that the server reports to its session, in order.
#[derive(Debug)]
pub(crate) enum ServerNotice {
    /// A client asks to log in. `pass` is empty unless another server has redirected the client here.
    LoginRequested {
        client: ClientId,
        login: String,
        pass: Vec<u8>,
        at: Duration,
    },
    /// A client has proved that it has a player key.
    Proved {
        client: ClientId,
        login: String,
        proof: Proof,
    },
    /// A client has been admitted under this account.
    Joined(ClientId, String),
    Left(ClientId, DisconnectReason),
    Message(Arrival),
    Failed(SendError),
}

/// An event that the client reports to its session, in order.
#[derive(Debug)]
pub(crate) enum ClientNotice {
    /// A connection's first steps have arrived. `is_repair` means that an earlier connection sent a world too.
    Entered {
        is_repair: bool,
    },
    CaughtUp,
    /// The client has a world, and has been redirected to another server.
    Moving,
    /// After a redirect, the new server's first steps have arrived.
    Moved,
    /// The connection has ended, and the client is trying to reconnect.
    Lost(DisconnectReason),
    Message(Arrival),
    Failed(SendError),
}

/// The first byte of a datagram, or of a piece of the stream.
mod tag {
    pub(super) const HELLO: u8 = 1;
    pub(super) const STEPS: u8 = 2;
    pub(super) const UPDATE: u8 = 3;
    pub(super) const ACK: u8 = 4;
    pub(super) const PING: u8 = 5;
    pub(super) const PONG: u8 = 6;
    pub(super) const MESSAGE: u8 = 7;
    pub(super) const WELCOME: u8 = 8;
    /// `MOVE`, `NEIGHBOURS`, `CHALLENGE` and `PROOF` each start a single frame that is outside any piece.
    pub(super) const MOVE: u8 = 9;
    pub(super) const NEIGHBOURS: u8 = 10;
    pub(super) const CHALLENGE: u8 = 11;
    pub(super) const PROOF: u8 = 12;
    /// Like `UPDATE`, with groups of updates that the client keeps as baselines.
    pub(super) const GROUPS: u8 = 13;
    pub(super) const INPUT: u8 = 14;
    pub(super) const CONFIRM: u8 = 15;
}

/// The first byte of each step. An entity's slot follows, or 0 if the step is about no entity.
mod step {
    /// Followed by the entity's generation.
    pub(super) const SPAWN: u8 = 1;
    /// Followed by the entity's generation and the singleton's component.
    pub(super) const SPAWN_SINGLETON: u8 = 2;
    /// Followed by a component, a byte that says whether fields follow, and the fields.
    pub(super) const INSERT: u8 = 3;
    /// Followed by a component.
    pub(super) const REMOVE: u8 = 4;
    /// Followed by fields, which overwrite the client's values whatever their ticks.
    pub(super) const SET: u8 = 5;
    /// Followed by the parent's slot, or 0.
    pub(super) const PARENT: u8 = 6;
    pub(super) const OWN: u8 = 7;
    pub(super) const DISOWN: u8 = 8;
    pub(super) const LEAVE: u8 = 9;
    /// Followed by the name of a prefab. This step comes before the entity's components.
    pub(super) const PREFAB: u8 = 10;
    /// Followed by fields, which apply only if they are newer, as in a datagram.
    pub(super) const UPDATE: u8 = 11;
    /// The entity's fields in this piece jump to their values, without interpolation.
    pub(super) const TELEPORT: u8 = 12;
    /// Followed by a message.
    pub(super) const MESSAGE: u8 = 13;
    /// Followed by eight bytes that identify a persistent entity on any server.
    pub(super) const IDENTITY: u8 = 14;
    /// Followed by a count, and the slot, generation and identity of each entity that the client will be sent.
    pub(super) const INDEX: u8 = 15;
    /// All that the client could see when it joined has been sent.
    pub(super) const CAUGHT_UP: u8 = 16;
    /// Like `LEAVE`, for an entity that the game has despawned.
    pub(super) const DESTROY: u8 = 17;
    /// Like `SPAWN`, and then the number of the fixed step that spawned the entity, and its sketch.
    pub(super) const SPAWN_IN_STEP: u8 = 18;
    /// Followed by a byte of [`traits`](super::traits), which are all off until then.
    pub(super) const TRAITS: u8 = 19;
    /// From a client, followed by the generation: the entity is to be in each confirmation, or no longer.
    pub(super) const PREDICT: u8 = 20;
    pub(super) const UNPREDICT: u8 = 21;
}

/// What a client needs to know of an entity for its fixed steps.
mod traits {
    pub(super) const IS_STEPPED: u8 = 1;
    pub(super) const TAKES_INPUT: u8 = 2;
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
