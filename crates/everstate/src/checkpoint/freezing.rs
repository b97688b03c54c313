//! Stops a session's checkpoints while a rewind replaces its resources, which cannot leave play.
//!
//! After one last cut the resources' records are released. What the game does from then on is dropped when it
//! thaws, since that was done to resources which are about to be loaded again.

use super::{Checkpointer, Job};
use crate::{records::Resources, schema::Schema};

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
    pub(crate) fn thaw(&mut self) {
        self.freezing = Freezing::No;
        self.dirty.take();
        let dropped = Vec::from_iter(std::mem::take(&mut self.pending_writes).into_keys());
        self.send(Job::Forget { stored: dropped, deleted: Vec::new() });
        self.hurry();
    }

    /// Called when a cut is durable.
    pub(super) fn freeze_if_due(&mut self, schema: &Schema) {
        if self.freezing == Freezing::Committing {
            self.freezing = Freezing::Frozen;
            self.send(Job::Forget { stored: Resources::keys(schema), deleted: Vec::new() });
        }
    }
}
