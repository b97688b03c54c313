//! How good or bad a link is.

use std::time::Duration;

/// How one direction of a link treats what is sent on it. The default is perfect and instant.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[must_use]
pub struct Conditions {
    pub(crate) loss: f64,
    pub(crate) duplication: f64,
    pub(crate) delay: Duration,
    pub(crate) jitter: Duration,
    pub(crate) message_delay: Duration,
    pub(crate) bandwidth: Option<u64>,
}

impl Conditions {
    /// Loses this share of datagrams, from 0 to 1. A message that is hit arrives a round trip later.
    pub fn loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Delivers this share of datagrams twice, from 0 to 1.
    pub fn duplication(self, duplication: f64) -> Self {
        Self { duplication, ..self }
    }

    /// Delays everything by this much.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Delays each packet by up to this much more, which reorders datagrams.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Delays messages by this much more, so that datagrams overtake them.
    pub fn message_delay(self, message_delay: Duration) -> Self {
        Self { message_delay, ..self }
    }

    /// Sends packets one after another at this rate, and gives the sender room for 100 ms of it.
    ///
    /// At 0 the link stalls: there is no room, and sends and disconnects wait until the conditions change.
    pub fn bandwidth(self, bytes_per_second: u64) -> Self {
        Self { bandwidth: Some(bytes_per_second), ..self }
    }
}
