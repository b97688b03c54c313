//! Replication: both ends of the protocol, with no socket and no clock.
//!
//! Structure (spawns, despawns, inserts, removals, owners and parents) goes on the reliable stream,
//! one message a tick. Changed fields go in datagrams, which are acknowledged. When one is lost, the
//! fields that it held and that have not been sent since are sent again, with their latest values.

mod channel;
mod client;
mod delta;
mod fields;
mod frames;
mod handshake;
mod outbox;
mod packets;
mod server;
mod wire;

pub(crate) use client::Client;
pub(crate) use server::{Notice, Server};

use crate::ledger::FieldError;

/// The longest login, in bytes.
pub const MAX_LOGIN_SIZE: usize = 16 << 10;

/// The most that a server takes from a client in one message, in bytes.
const MAX_FROM_CLIENT: usize = 1 << 20;

/// The most that a client takes from a server in one message, in bytes. A join is one message.
const MAX_FROM_SERVER: usize = 256 << 20;

/// The first byte of a message or a datagram.
mod tag {
    pub(super) const HELLO: u8 = 1;
    pub(super) const STRUCTURE: u8 = 2;
    pub(super) const UPDATE: u8 = 3;
    pub(super) const ACK: u8 = 4;
}

/// The first byte of each step of a structure message. The entity's slot follows it.
mod step {
    /// Then its generation. Every spawn comes before any step that could refer to it.
    pub(super) const SPAWN: u8 = 1;
    /// Then its generation and its component.
    pub(super) const SPAWN_SINGLETON: u8 = 2;
    /// Then a component, a byte that says whether fields follow, and the fields.
    pub(super) const INSERT: u8 = 3;
    /// Then a component.
    pub(super) const REMOVE: u8 = 4;
    /// Then fields.
    pub(super) const SET: u8 = 5;
    /// Then the parent's slot, or 0.
    pub(super) const PARENT: u8 = 6;
    pub(super) const OWN: u8 = 7;
    pub(super) const DISOWN: u8 = 8;
    pub(super) const LEAVE: u8 = 9;
    /// Then the name of a prefab. It comes before the entity's components.
    pub(super) const PREFAB: u8 = 10;
}

/// Why a peer's bytes end its connection.
#[derive(Debug, thiserror::Error)]
enum Violation {
    #[error("protocol error: {0}")]
    Malformed(&'static str),
    #[error("a message is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Mismatch(String),
    #[error(transparent)]
    Field(#[from] FieldError),
}
