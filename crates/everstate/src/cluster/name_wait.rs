//! A worker's wait for the lease of an earlier worker with the same name to run out, in case that one has crashed.

use std::time::Duration;

use crate::{
    checkpoint::{Checkpointer, Job},
    event::{CloseError, Status},
    store::StoreError,
    world_state::WorldState,
};

const RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct NameWait {
    since: Option<Duration>,
    retry_at: Option<Duration>,
}

impl NameWait {
    /// Handles a failure to open the store. Returns an error unless the failure is worth waiting out.
    pub(crate) fn note_failure(
        &mut self,
        world: &WorldState,
        store: &Checkpointer,
        error: StoreError,
    ) -> Result<(), CloseError> {
        let waited = world.now.saturating_sub(self.since.unwrap_or(world.now));
        // A worker that has crashed is live for a lease at most.
        let may_be_dead = store.joining.as_ref().is_some_and(|joining| waited < 2 * joining.lease);
        let is_name_taken = matches!(error, StoreError::NameTaken(_));
        if !(may_be_dead && is_name_taken && world.status == Status::Opening) {
            return Err(CloseError::Store(error));
        }
        if self.since.is_none() {
            tracing::warn!("{error}; waiting in case that one has died");
            self.since = Some(world.now);
        }
        self.retry_at = Some(world.now + RETRY_DELAY);
        Ok(())
    }

    pub(crate) fn retry_if_due(&mut self, world: &WorldState, store: &mut Checkpointer) {
        if world.status == Status::Opening
            && self.retry_at.take_if(|retry_at| world.now >= *retry_at).is_some()
        {
            store.send(Job::Open(store.joining.clone()));
        }
    }
}
