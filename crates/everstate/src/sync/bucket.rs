//! A token bucket.

use std::time::Duration;

#[derive(Debug)]
pub(super) struct Bucket {
    rate: f64,
    burst: f64,
    /// Goes below zero when more tokens are taken than are available.
    tokens: f64,
    filled_at: Duration,
}

impl Bucket {
    /// Creates a full bucket.
    pub(super) fn new(per_second: u64, burst: u64, now: Duration) -> Self {
        Self { rate: per_second as f64, burst: burst as f64, tokens: burst as f64, filled_at: now }
    }

    /// Adds all the tokens earned since the last fill, even if they exceed `burst`. A slow tick then loses no
    /// bandwidth, and a peer is not blamed for the traffic that piled up while this process was paused.
    pub(super) fn fill(&mut self, now: Duration) {
        let earned = self.rate * now.saturating_sub(self.filled_at).as_secs_f64();
        self.tokens = (self.tokens + earned).min(self.burst.max(earned));
        self.filled_at = now;
    }

    /// Like `fill`, but tokens beyond `burst` stay until they are taken, since the traffic that piled up in a
    /// long pause can take many frames to arrive.
    pub(super) fn fill_and_keep(&mut self, now: Duration) {
        let before = self.tokens;
        self.fill(now);
        self.tokens = self.tokens.max(before);
    }

    pub(super) fn available(&self) -> usize {
        self.tokens as usize
    }

    /// Takes the tokens in any case, and returns whether that many were available.
    pub(super) fn take(&mut self, tokens: usize) -> bool {
        self.tokens -= tokens as f64;
        self.tokens >= 0.0
    }
}
