//! The writes of one call, which take effect only once they are all decided.

use std::collections::BTreeMap;

use super::{Shared, Slot, Writer};
use crate::{
    record::{Epoch, Record},
    store::{Claim, KeyState, Stamp, StoreError},
};

pub(super) struct Transaction<'a> {
    pub(super) committed: &'a Shared,
    /// The writer that becomes the holder of each record that is claimed or saved.
    pub(super) writer: Option<Writer>,
    pub(super) written: BTreeMap<String, Slot>,
}

impl Transaction<'_> {
    fn slot(&self, key: &str) -> Option<&Slot> {
        self.written.get(key).or_else(|| self.committed.slots.get(key))
    }

    pub(super) fn state(&self, key: &str) -> KeyState {
        match self.slot(key) {
            None => KeyState::Unknown,
            Some(Slot::Vacant(state, _)) => *state,
            Some(Slot::Record(record, _)) => {
                KeyState::Record { epoch: record.epoch, version: record.version }
            }
        }
    }

    /// The name of the live writer that holds a record.
    pub(super) fn holder(&self, key: &str) -> Option<&str> {
        let Slot::Record(_, holder) = self.slot(key)? else { return None };
        match (*holder)? {
            Writer::Sole(number) => self.committed.writers.contains(&number).then_some(""),
            Writer::Worker(id) => self.committed.workers.name(id),
        }
    }

    pub(super) fn write<'k>(
        &mut self,
        saves: &[Record],
        deletes: impl Iterator<Item = (&'k str, Epoch)>,
    ) -> Result<(), StoreError> {
        for record in saves {
            let assigned = self.state(&record.key).save(record)?;
            self.save(record.clone(), assigned);
        }
        for (key, epoch) in deletes {
            let tombstone = self.state(key).delete(key, epoch)?;
            self.written.insert(key.to_owned(), Slot::Vacant(tombstone, None));
        }
        Ok(())
    }

    pub(super) fn save(&mut self, mut record: Record, assigned: Stamp) {
        record.version = assigned.version;
        record.saved_at = assigned.saved_at;
        let key = record.key.clone();
        self.written.insert(key, Slot::Record(record.into(), self.writer));
    }

    pub(super) fn claim(&mut self, claim: &Claim<'_>) -> Result<Epoch, StoreError> {
        let worker = self.writer.and_then(Writer::worker);
        let epoch = self.state(claim.key).claim(claim)?;
        if let Some(&Slot::Vacant(_, Some(claimant))) = self.slot(claim.key)
            && Some(claimant) != worker
            && let Some(name) = self.committed.workers.name(claimant)
        {
            claim.yield_to(name)?;
        }
        let entry = match self.slot(claim.key).and_then(Slot::record) {
            Some(old) => Slot::Record(Record { epoch, ..Record::clone(old) }.into(), self.writer),
            None => Slot::Vacant(KeyState::Claimed(epoch), worker),
        };
        self.written.insert(claim.key.to_owned(), entry);
        Ok(epoch)
    }
}
