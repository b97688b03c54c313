//! The limits that the crate's documentation states.

use std::time::Duration;

use everstate::transport::MAX_DATAGRAM_SIZE;
use quinn::{TransportConfig, VarInt};

/// How many first packets can wait for the network thread.
pub(crate) const MAX_INCOMING: usize = 1024;
/// How many connections can be in their handshake, or be closing after `disconnect`.
pub(crate) const MAX_PENDING: usize = 1024;
pub(crate) const MAX_REASON_SIZE: usize = 1000;

pub(crate) const DATAGRAM_QUEUE_SIZE: usize = 1 << 20;
/// The most bytes of datagrams that quinn buffers at once. More would delay sending a close reason.
pub(crate) const DATAGRAM_BURST: usize = 32 << 10;
pub(crate) const MESSAGE_QUEUE_SIZE: usize = 256 << 10;
pub(crate) const STREAM_WINDOW: u32 = 256 << 10;

/// How long it should take to send the bytes that fill a connection's room.
pub(crate) const QUEUE_TIME: Duration = Duration::from_millis(100);
pub(crate) const MIN_ROOM: usize = MAX_DATAGRAM_SIZE;
pub(crate) const MAX_ROOM: usize = 256 << 10;

pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(8);
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// How long an ending connection has to deliver its last messages.
pub(crate) const LINGER: Duration = Duration::from_secs(2);
/// How long dropping a transport waits for its peers to answer.
pub(crate) const DROP_TIMEOUT: Duration = Duration::from_millis(300);

/// What `size` bytes count for in a queue. The surcharge bounds a flood of empty items.
pub(crate) const fn cost(size: usize) -> usize {
    size + 64
}

/// The limits that QUIC enforces, which are the same on both sides.
pub(crate) fn transport_config() -> TransportConfig {
    let mut config = TransportConfig::default();
    config
        .max_concurrent_uni_streams(1_u8.into())
        .max_concurrent_bidi_streams(1_u8.into())
        .stream_receive_window(STREAM_WINDOW.into())
        // Leaves room for the reason when the message stream is full.
        .receive_window((2 * STREAM_WINDOW).into())
        .send_window(STREAM_WINDOW.into())
        .datagram_receive_buffer_size(Some(DATAGRAM_QUEUE_SIZE))
        .datagram_send_buffer_size(DATAGRAM_BURST)
        .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT.as_millis() as u32).into()))
        .keep_alive_interval(Some(KEEP_ALIVE))
        // A lost first packet is sent again after three times this.
        .initial_rtt(Duration::from_millis(100));
    config
}
