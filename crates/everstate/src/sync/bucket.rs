//! A token bucket.

use std::time::Duration;

#[derive(Debug)]
pub(super) struct Bucket {
    rate: f64,
    burst: f64,
    /// It goes below zero when more is taken than there is.
    tokens: f64,
    filled_at: Duration,
}

impl Bucket {
    /// A full one.
    pub(super) fn new(per_second: u64, burst: u64, now: Duration) -> Self {
        Self { rate: per_second as f64, burst: burst as f64, tokens: burst as f64, filled_at: now }
    }

    /// All that one gap has earned fits, however long it was. A slow tick then loses no bandwidth,
    /// and a peer is not blamed for what piled up while this process stood still.
    pub(super) fn fill(&mut self, now: Duration) {
        let earned = self.rate * now.saturating_sub(self.filled_at).as_secs_f64();
        self.tokens = (self.tokens + earned).min(self.burst.max(earned));
        self.filled_at = now;
    }

    /// Like `fill`, but what a long gap earned stays until it is taken: what piled up in that gap can
    /// take many frames to come.
    pub(super) fn fill_and_keep(&mut self, now: Duration) {
        let before = self.tokens;
        self.fill(now);
        self.tokens = self.tokens.max(before);
    }

    pub(super) fn available(&self) -> usize {
        self.tokens as usize
    }

    /// Says whether there were that many.
    pub(super) fn take(&mut self, tokens: usize) -> bool {
        self.tokens -= tokens as f64;
        self.tokens >= 0.0
    }
}
