//! Stops a session's checkpoints while a rewind replaces its resources, which cannot leave play.
//!
//! After one last cut the resources' records are released. What the game does from then on is dropped when it
//! thaws, since that was done to resources which are about to be loaded again.

use std::ops::Range;

use super::{Checkpointer, Job, Outcome};
use crate::{Tick, records::Resources, save_error::SaveError, schema::Schema};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Freezing {
    #[default]
    No,
    /// The next cut is the last.
    Due,
    /// The last cut has not committed yet.
    Committing,
    Frozen,
}

impl Checkpointer {
    /// Takes one more cut, as soon as the store allows, and then none.
    pub(crate) fn freeze(&mut self) {
        if self.freezing == Freezing::No {
            self.freezing = Freezing::Due;
            self.hurry();
        }
    }

    pub(crate) fn is_frozen(&self) -> bool {
        self.freezing == Freezing::Frozen
    }

    /// Drops what has changed since the last cut, and takes cuts again.
    pub(crate) fn thaw(&mut self, next_tick: Tick) {
        self.refuse_requests(next_tick);
        self.freezing = Freezing::No;
        self.dirty.take();
        let dropped = Vec::from_iter(std::mem::take(&mut self.pending_writes).into_keys());
        self.send(Job::Forget { stored: dropped, deleted: Vec::new() });
        self.hurry();
    }

    /// The ticks whose changes were dropped although a checkpoint had been asked for.
    pub(crate) fn dropped_ticks(&self) -> &[Range<Tick>] {
        &self.dropped_ticks
    }

    /// Fails the requests for a checkpoint that have come since the last cut.
    fn refuse_requests(&mut self, next_tick: Tick) {
        if self.wanted.take_if(|wanted| *wanted < next_tick).is_some() {
            self.dropped_ticks.push(Tick(self.saved.0 + 1)..next_tick);
            self.outcomes.push_back(Outcome::Failed(SaveError::Rewound));
        }
    }

    /// Called when a cut is durable.
    pub(super) fn freeze_if_due(&mut self, schema: &Schema) {
        if self.freezing == Freezing::Committing {
            self.freezing = Freezing::Frozen;
            self.send(Job::Forget { stored: Resources::keys(schema), deleted: Vec::new() });
        }
    }
}
