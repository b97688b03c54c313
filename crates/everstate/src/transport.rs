//! How bytes reach other peers: the [`Transport`] trait.

mod combined;
mod conditions;
pub(crate) mod crowd;
mod degraded;
pub(crate) mod lane;

use std::net::IpAddr;

pub use bytes::Bytes;

pub use self::{combined::Combined, conditions::Conditions, degraded::Degraded};

/// The largest datagram that a transport is given, in bytes. It fits the smallest QUIC packet.
pub const MAX_DATAGRAM_SIZE: usize = 1100;

/// The largest message that a transport is given, in bytes. It may refuse a larger one from a peer.
pub const MAX_MESSAGE_SIZE: usize = 64 << 10;

/// Names one connection of a transport, which never uses the number for another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// An event on one of a transport's connections.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportEvent {
    /// A connection is ready. Nothing is received on it before this.
    Connected(ConnectionId),
    /// A message arrived: once, whole and in order.
    Message(ConnectionId, Bytes),
    /// A datagram arrived. Datagrams may be lost, repeated and out of order, but not altered.
    Datagram(ConnectionId, Bytes),
    /// A connection has ended, or a client's could not be made, for this reason.
    Disconnected(ConnectionId, String),
}

impl TransportEvent {
    pub(crate) fn connection(&self) -> ConnectionId {
        let (Self::Connected(id)
        | Self::Message(id, _)
        | Self::Datagram(id, _)
        | Self::Disconnected(id, _)) = self;
        *id
    }
}

/// A server's connections to its clients, or a client's one connection to its server.
///
/// No call may block. Sending on a connection that has ended does nothing. Dropping the transport
/// ends every connection.
pub trait Transport: Send + 'static {
    /// Returns the next event. It is called until it returns `None`, which it must even if a peer keeps
    /// sending.
    fn poll(&mut self) -> Option<TransportEvent>;

    /// Queues a message, to arrive reliably and in order.
    fn send_message(&mut self, to: ConnectionId, message: Bytes);

    /// Queues a datagram, which the transport may drop.
    fn send_datagram(&mut self, to: ConnectionId, datagram: Bytes);

    /// Returns how many more bytes, of messages and datagrams together, are worth giving this connection now,
    /// or 0 if the connection has ended.
    ///
    /// The room is a window less what is still queued. Over TCP, `WINDOW.saturating_sub(queued)` with a fixed
    /// 64 KiB will do. A transport that knows its link's rate makes the window 100 ms of that.
    ///
    /// The session asks once a tick, so this must be cheap. It then sends at most this much and one
    /// datagram more, which must be accepted, and keeps the rest, where newer values replace older
    /// ones. So the window is the most that a tick can send, and also the most that can go stale in
    /// the queue.
    fn room(&self, to: ConnectionId) -> usize;

    /// Ends a connection and tells the other side why. This side gets no event for it.
    ///
    /// The other side parses the reason, so add nothing to it. A long reason may be cut short, and control
    /// characters may be escaped.
    fn disconnect(&mut self, connection: ConnectionId, reason: &str);

    /// Sends what has been queued. It is called after each batch of sends.
    fn flush(&mut self) {}

    /// Where a connection comes from, for the [limit on each address](crate::session::Limits::connections_per_address).
    /// With none, that limit does not apply.
    fn address(&self, connection: ConnectionId) -> Option<IpAddr> {
        let _ = connection;
        None
    }

    /// Bytes that both ends of a connection know, and that no connection to another server can be made to have,
    /// such as exported TLS keying material. A client signs them as it logs in, so that its server cannot use that
    /// signature to log in at another server.
    fn binding(&self, connection: ConnectionId) -> Option<[u8; 32]> {
        let _ = connection;
        None
    }

    /// Whether a client's game has stopped running while its connection lives on, as in a browser's hidden tab.
    ///
    /// The client then stays in the game and does not time out. It is sent only reliable messages and what cannot
    /// wait, which its transport has to keep for it. The transport has to notice by itself if the connection dies.
    fn is_away(&self, connection: ConnectionId) -> bool {
        let _ = connection;
        false
    }

    /// How many connections a server's transport takes before it refuses the next. The session drops
    /// connections that have not logged in, to stay below it.
    fn capacity(&self) -> usize {
        usize::MAX
    }
}
