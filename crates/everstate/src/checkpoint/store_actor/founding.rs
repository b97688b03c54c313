//! Keeps the store of a world that has been founded from ever being empty, which would make it new.

use foldhash::HashSet;

use super::StoreActor;
use crate::store::{Checkpoint, Select, StoreError, WORLD_KEY, any_record_remains, world_record};

/// How many of the session's own keys are looked up. A few may be claims that have no record yet.
const SAMPLE: usize = 4;

impl StoreActor {
    /// Adds the world record to a checkpoint that could leave the store with no records.
    pub(super) fn keep_founded(&mut self, checkpoint: &mut Checkpoint) -> Result<(), StoreError> {
        if checkpoint.saved() > 0 || (checkpoint.deletes.is_empty() && !self.is_store_empty) {
            return Ok(());
        }
        let deleted = HashSet::from_iter(checkpoint.deletes.iter().map(|(key, _)| key.as_str()));
        let is_deleted = |key: &str| deleted.contains(key);
        let own = self.held.iter().filter(|key| !self.leaving.contains(key));
        let own = own.map(ToString::to_string).filter(|key| !is_deleted(key));
        let keys = Vec::from_iter(own.take(SAMPLE).chain([WORLD_KEY.to_owned()]));
        // A worker cannot count on any other record, since another worker may be deleting it right now.
        let is_alone = self.arrivals.is_none();
        if !(any_record_remains(&mut *self.store, Select::Keys(&keys), is_deleted)?
            || (is_alone && any_record_remains(&mut *self.store, Select::All, is_deleted)?))
        {
            checkpoint.saves.push(world_record(None));
        }
        Ok(())
    }
}
