//! How much may wait to be sent, going by QUIC's congestion control.
//!
//! quinn does not tell how much of a stream it has yet to send, so it is given little more than it
//! can have in flight. The rest waits in the outbox, which the game's thread can measure without
//! taking the connection's lock.

use std::time::Duration;

use quinn::Connection;

use crate::limits::{MAX_ROOM, MIN_ROOM, QUEUE_TIME, STREAM_WINDOW};
use crate::outbox::Outbox;

/// A shorter round trip counts as this. It is measured on an idle path too, where the congestion
/// window over it can be far above the rate. A tick can still send four windows, so the window grows.
const SHORTEST_ROUND_TRIP: Duration = Duration::from_millis(25);

/// Keeps a packet or two ready behind a full congestion window. quinn grows only a window that holds
/// something back.
const READY_BYTES: u64 = 2 << 10;

/// Tells the outbox what the path carries now, and gives the congestion window.
pub(super) fn measure(connection: &Connection, outbox: &Outbox) -> u64 {
    let path = connection.stats().path;
    outbox.set_window(window(path.cwnd, path.rtt));
    path.cwnd
}

/// Measures the path, and limits how much of the message stream quinn takes.
pub(super) fn limit_stream(connection: &Connection, outbox: &Outbox) {
    let in_flight = measure(connection, outbox);
    // A goodbye has raised the limit, to get its reason past the messages.
    if !outbox.is_closed() {
        connection.set_send_window(in_flight.saturating_add(READY_BYTES).min(STREAM_WINDOW.into()));
    }
}

/// What a path carries in [`QUEUE_TIME`].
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
