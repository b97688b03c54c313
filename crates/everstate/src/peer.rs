//! The roles of processes, the ids of clients, and ticks.

use std::{fmt, num::NonZeroU64};

/// The part that a process plays.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A dedicated server. It has no player, so it never owns an entity.
    Server,
    /// A server and a player in one process, with one copy of each entity. Single-player is a host.
    Host,
    /// A player whose world is a copy of a server's.
    Client,
}

impl Role {
    /// Whether the process has the authoritative world: true of a server and a host.
    pub fn is_authority(self) -> bool {
        self != Self::Client
    }
}

/// Identifies one player's connection. A player who reconnects gets a new id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(NonZeroU64);

impl ClientId {
    /// The player in this process.
    pub const LOCAL: Self = Self(NonZeroU64::MIN);

    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// Returns 0 for the local player, and numbers remote clients from 1 in the order in which they connected.
    /// An adapter keeps counting from one world to the next.
    pub fn number(self) -> u64 {
        self.0.get() - 1
    }
}

impl fmt::Display for ClientId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LOCAL => f.write_str("the local player"),
            _ => write!(f, "client {}", self.number()),
        }
    }
}

/// Numbers the sweeps of a session. It has 64 bits in memory and on the wire, so it never wraps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tick(pub u64);

impl Tick {
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}
