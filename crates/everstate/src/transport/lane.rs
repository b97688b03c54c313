//! One direction of a link: when what is sent on it leaves, and when it arrives.

use std::{collections::VecDeque, time::Duration};

use super::{Conditions, TransportEvent};

/// The message bytes that can wait for the other end to poll before there is no room.
const WINDOW: usize = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Lane {
    pub(crate) conditions: Conditions,
    /// What has been sent and has not left, for lack of bandwidth.
    waiting: VecDeque<TransportEvent>,
    waiting_bytes: usize,
    /// When the first waiting event began to leave.
    busy_since: Duration,
    /// When the last message is due. The next never arrives before it.
    last_message: Duration,
    /// The bytes of messages that have left and have not been polled.
    pub(crate) unpolled: usize,
}

impl Lane {
    pub(crate) fn new(conditions: Conditions) -> Self {
        Self { conditions, ..Self::default() }
    }

    pub(crate) fn room(&self) -> usize {
        let window = WINDOW.saturating_sub(self.unpolled);
        let tenth = |rate: u64| usize::try_from(rate.div_ceil(10)).unwrap_or(usize::MAX);
        window
            .min(self.conditions.bandwidth.map_or(window, tenth))
            .saturating_sub(self.waiting_bytes)
    }

    pub(crate) fn push(&mut self, event: TransportEvent, now: Duration) {
        if self.waiting.is_empty() {
            self.busy_since = now;
        }
        self.waiting_bytes += size(&event);
        self.waiting.push_back(event);
    }

    pub(super) fn into_waiting(self) -> VecDeque<TransportEvent> {
        self.waiting
    }

    /// A packet that is part of the way out starts again if the bandwidth changes.
    #[cfg(feature = "testing")]
    pub(crate) fn set_conditions(&mut self, conditions: Conditions, now: Duration) {
        if conditions.bandwidth != self.conditions.bandwidth {
            self.busy_since = now;
        }
        self.conditions = conditions;
    }

    /// Takes the next event that has left by `now`, with the time at which it did.
    pub(crate) fn depart(&mut self, now: Duration) -> Option<(Duration, TransportEvent)> {
        let size = size(self.waiting.front()?);
        let nanoseconds = match self.conditions.bandwidth {
            Some(rate) => (size as u64 * 1_000_000_000).checked_div(rate)?,
            None => 0,
        };
        let left = self.busy_since + Duration::from_nanos(nanoseconds);
        if left > now {
            return None;
        }
        self.busy_since = left;
        self.waiting_bytes -= size;
        Some((left, self.waiting.pop_front()?))
    }

    /// Returns the arrival times of an event that departed at `left`: none, one or two.
    pub(crate) fn arrivals(
        &mut self,
        event: &TransportEvent,
        left: Duration,
        random: &mut fastrand::Rng,
    ) -> [Option<Duration>; 2] {
        let Conditions { loss, duplication, delay, jitter, message_delay, .. } = self.conditions;
        if let TransportEvent::Disconnected(..) = event {
            return [Some(self.last_message.max(left + delay)), None];
        }
        let mut arrival =
            || left + delay + if jitter.is_zero() { jitter } else { jitter.mul_f64(random.f64()) };
        let (first, second) = (arrival(), arrival());
        let is_lost = random.f64() < loss;
        if let TransportEvent::Message(..) = event {
            let resending = if is_lost { 2 * delay + jitter } else { Duration::ZERO };
            self.last_message = self.last_message.max(first + message_delay + resending);
            [Some(self.last_message), None]
        } else if is_lost {
            [None, None]
        } else {
            [(random.f64() < duplication).then_some(second), Some(first)]
        }
    }
}

fn size(event: &TransportEvent) -> usize {
    match event {
        TransportEvent::Message(_, bytes) | TransportEvent::Datagram(_, bytes) => bytes.len(),
        TransportEvent::Connected(_) | TransportEvent::Disconnected(..) => 0,
    }
}
