//! Numbers about a connection, and about what is sent on it.

use std::time::Duration;

/// How one connection is doing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct LinkStats {
    /// The smoothed round-trip time, including the wait for each side's next frame. It is measured twice a
    /// second, and is zero until the first measurement.
    pub round_trip: Duration,
    /// The share of the server's datagrams that were lost in the last few seconds, from 0 to 1.
    pub loss: f32,
    /// The bytes that this side has given the transport.
    pub bytes_sent: u64,
    /// The bytes that this side has received from the transport.
    pub bytes_received: u64,
    /// The bytes that wait to be sent reliably.
    pub backlog: usize,
    /// The entities whose spawn or update waits for bandwidth.
    pub waiting: usize,
    /// The server's steps that have not had their own input from this client.
    pub late_inputs: u64,
    /// The client's [rollbacks](crate::session::PredictionStats::rollbacks) on this connection, as it reports them.
    pub rollbacks: u64,
    /// On a server: whether the client's game is not running, as in a browser's hidden tab.
    pub is_away: bool,
}

/// The bytes of one type of component or message, over all connections since the world opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// The declared name of the type.
    pub name: String,
    /// Whether the type is a message. Replies count towards their requests.
    pub is_message: bool,
    /// The bytes that this side has sent, including resends.
    pub bytes_sent: u64,
    /// The bytes that this side has received.
    pub bytes_received: u64,
}
