//! How much may wait to be sent, going by QUIC's congestion control.
//!
//! quinn does not tell how much of a stream it has yet to send, so it is given little more than it
//! can have in flight. The rest waits in the outbox, which the game's thread can measure without
//! taking the connection's lock.

use std::mem;
use std::time::{Duration, Instant};

use quinn::{Connection, PathStats};

use crate::limits::{MAX_ROOM, MIN_ROOM, QUEUE_TIME, STREAM_WINDOW};
use crate::outbox::Outbox;

/// The floor for the measured round trip. That is measured on an idle path too, where the congestion window
/// divided by it can far exceed the real rate. A tick can still send four windows, so the window grows.
const SHORTEST_ROUND_TRIP: Duration = Duration::from_millis(25);

/// Keeps a packet or two ready behind a full congestion window. quinn grows only a window that limits the sender.
const READY_BYTES: u64 = 2 << 10;

/// Sets the outbox's window from the path's current statistics, and returns them.
pub(super) fn measure(connection: &Connection, outbox: &Outbox) -> PathStats {
    let path = connection.stats().path;
    outbox.set_window(window(path.cwnd, path.rtt));
    path
}

/// Limits how much of the message stream quinn buffers.
#[derive(Default)]
pub(super) struct StreamLimit {
    lost_packets: u64,
    last_loss: Option<Instant>,
}

impl StreamLimit {
    /// Fits the limit to the path, and returns how long to wait before the next update.
    pub(super) fn update(&mut self, connection: &Connection, outbox: &Outbox) -> Duration {
        let path = measure(connection, outbox);
        if mem::replace(&mut self.lost_packets, path.lost_packets) != path.lost_packets {
            self.last_loss = Some(Instant::now());
        }
        // quinn keeps all that follows a lost packet until the retransmission is acknowledged. Without a
        // second window the stream would stop meanwhile, and then lose more in a burst.
        let is_repairing = self.last_loss.is_some_and(|at| at.elapsed() < 2 * path.rtt);
        let windows = if is_repairing { 2 } else { 1 };
        // A closing connection has raised the limit, to get its reason past the messages.
        if !outbox.is_closed() {
            let limit = path.cwnd.min(STREAM_WINDOW.into()) * windows + READY_BYTES;
            connection.set_send_window(limit.min(STREAM_WINDOW.into()));
        }
        (path.rtt / 8).max(SHORTEST_ROUND_TRIP)
    }
}

/// The bytes that a path carries in [`QUEUE_TIME`].
fn window(congestion_window: u64, round_trip: Duration) -> usize {
    let round_trips = QUEUE_TIME.div_duration_f64(round_trip.max(SHORTEST_ROUND_TRIP));
    ((congestion_window as f64 * round_trips) as usize).clamp(MIN_ROOM, MAX_ROOM)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_is_a_tenth_of_a_second_within_bounds() {
        let ms = Duration::from_millis;
        assert_eq!(window(50_000, ms(200)), 25_000);
        assert_eq!(window(12_000, Duration::ZERO), 48_000);
        assert_eq!(window(2_400, ms(2000)), MIN_ROOM);
        assert_eq!(window(u64::MAX, ms(1)), MAX_ROOM);
    }
}
