//! What a server allows its clients.

use std::time::Duration;

use super::MAX_FROM_SERVER;
use crate::value::MAX_DEPTH;

/// What a client's packet counts for besides its bytes, so that a flood of empty ones has a limit too.
pub(super) const PACKET_COST: usize = 32;

/// The bytes that deltas and packed values expand to are divided by this before they count towards a rate.
pub(super) const EXPANSION_DISCOUNT: usize = 256;

/// What a server allows its clients. Each method names its default.
///
/// A client learns the server's limits that it needs when it connects. Of its own `Limits`, it uses only
/// [`backlog`](Self::backlog), [`stall_time`](Self::stall_time) and [`reply_time`](Self::reply_time).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) connections: usize,
    pub(crate) connections_per_address: usize,
    pub(crate) handshake_time: Duration,
    pub(crate) bandwidth: Option<u64>,
    backlog: Option<usize>,
    pub(crate) stall_time: Duration,
    pub(crate) reply_time: Duration,
    pub(crate) value_size: usize,
    pub(crate) client_value_size: usize,
    pub(crate) client_byte_rate: u64,
    pub(crate) client_message_rate: u32,
    pub(crate) client_nesting: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 1024,
            connections_per_address: 512,
            handshake_time: Duration::from_secs(10),
            bandwidth: None,
            backlog: None,
            stall_time: Duration::from_secs(30),
            reply_time: Duration::from_secs(10),
            value_size: 16 << 20,
            client_value_size: 1 << 20,
            client_byte_rate: 1 << 20,
            client_message_rate: 1000,
            client_nesting: 32,
        }
    }
}

impl Limits {
    /// How many clients can be logged in: 1,024, and at most 65,000.
    ///
    /// As many again, and at least 256, can be logging in. Beyond that, the oldest connection of the address
    /// with the most is dropped, so connections that never log in keep nobody out.
    pub fn connections(self, count: usize) -> Self {
        Self { connections: count.min(65_000), ..self }
    }

    /// How many logged-in clients can come from one IPv4 address or IPv6 /64 network: 512.
    pub fn connections_per_address(self, count: usize) -> Self {
        Self { connections_per_address: count, ..self }
    }

    /// How long a connection has to say hello and to be let in: 10 seconds.
    pub fn handshake_time(self, time: Duration) -> Self {
        Self { handshake_time: time, ..self }
    }

    /// The bytes a second that each client is sent at most, without the transport's own headers.
    /// Unless this is called, it is what the transport has room for.
    pub fn bandwidth(self, bytes_per_second: u64) -> Self {
        Self { bandwidth: Some(bytes_per_second), ..self }
    }

    /// The bytes of reliable data that can be queued for one client: 64 MiB, or four times the largest size of
    /// a value if that is more, and at most 256 MiB. Data that can be merged or put off does not count.
    pub fn backlog(self, bytes: usize) -> Self {
        Self { backlog: Some(bytes), ..self }
    }

    /// How long the other side can be silent, or confirm nothing that it is sent: 30 seconds.
    pub fn stall_time(self, time: Duration) -> Self {
        Self { stall_time: time, ..self }
    }

    /// How long a reply is waited for: 10 seconds.
    pub fn reply_time(self, time: Duration) -> Self {
        Self { reply_time: time, ..self }
    }

    /// The bytes of one field or message that the server sends: 16 MiB, and at most 128 MiB.
    pub fn value_size(self, bytes: usize) -> Self {
        Self { value_size: bytes.min(MAX_FROM_SERVER / 2), ..self }
    }

    /// The bytes of one field or message that a client sends: 1 MiB, and at most 128 MiB.
    pub fn client_value_size(self, bytes: usize) -> Self {
        Self { client_value_size: bytes.min(MAX_FROM_SERVER / 2), ..self }
    }

    /// The bytes a second that a client can send: 1 MiB, and at least 8 KiB, since it has to
    /// acknowledge what it is sent. A client keeps below it by itself.
    pub fn client_byte_rate(self, bytes_per_second: u64) -> Self {
        Self { client_byte_rate: bytes_per_second.max(8 << 10), ..self }
    }

    /// The messages a second that a client can send, in bursts of four seconds' worth: 1,000.
    pub fn client_message_rate(self, per_second: u32) -> Self {
        Self { client_message_rate: per_second, ..self }
    }

    /// How deep boxes and collections can nest in what a client sends: 32, and at most 128.
    pub fn client_nesting(self, levels: u32) -> Self {
        Self { client_nesting: levels.min(MAX_DEPTH), ..self }
    }

    /// The backlog limit of a side whose values can have `value_size` bytes.
    pub(super) fn backlog_for(&self, value_size: usize) -> usize {
        self.backlog.unwrap_or(value_size.saturating_mul(4).max(64 << 20)).min(MAX_FROM_SERVER)
    }

    /// How many connections can be logging in.
    pub(super) fn logging_in(&self) -> usize {
        self.connections.max(256)
    }

    /// How many connections a transport needs room for.
    pub fn max_connections(&self) -> usize {
        self.connections + self.logging_in()
    }
}
