//! How far a server's or a host's world has come in closing.

use std::time::Duration;

use crate::{Tick, event::CloseError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    NotBegun,
    /// The last checkpoint is being committed. It is of this tick, and was taken at this time.
    Saving {
        tick: Tick,
        since: Duration,
    },
    /// The store has been asked to close.
    Releasing,
    /// Only files are left to wait for.
    Released,
}

#[derive(Debug)]
pub(super) struct Closing {
    pub(super) phase: Phase,
    /// How long the last checkpoint can keep failing. A checkpoint that is merely slow is waited for.
    patience: Duration,
    /// The first thing that has gone wrong.
    error: Option<CloseError>,
}

impl Closing {
    pub(super) fn new(patience: Duration) -> Self {
        Self { phase: Phase::NotBegun, patience, error: None }
    }

    /// Whether a failed checkpoint is the last, and is not to be tried again.
    pub(super) fn gives_up(&self, now: Duration, is_hopeless: bool) -> bool {
        matches!(self.phase, Phase::Saving { since, .. } if is_hopeless || now.saturating_sub(since) >= self.patience)
    }

    pub(super) fn note_error(&mut self, error: CloseError) {
        self.error.get_or_insert(error);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub(super) fn take_result(&mut self) -> Result<(), CloseError> {
        self.error.take().map_or(Ok(()), Err)
    }
}
