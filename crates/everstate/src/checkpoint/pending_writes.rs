//! The writes for entities and containers that have left the ledger, until they have committed.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{
    Checkpointer, ContainerRelease, Job,
    cut::{PendingWrite, Write},
};
use crate::{
    Tick,
    ledger::{DestroyedEntity, Key, Ledger},
    place::Container,
    record::{Epoch, Record},
    records::{Fetched, KeyFetch, Lookup, anchor_key},
    store::{Handover, StoreError},
};

impl Checkpointer {
    /// Keeps the records of a family that is about to leave the ledger, to go with the next cut.
    pub(crate) fn unload(
        &mut self,
        (now, tick): (Duration, Tick),
        records: Vec<Record>,
        is_whole: bool,
        handovers: Option<Vec<Handover>>,
    ) {
        let mut children = HashMap::<_, Vec<_>>::default();
        for record in
            records.iter().filter(|record| !(record.owned && record.parent_key.is_empty()))
        {
            children.entry(anchor_key(record).clone()).or_default().push(record.key.clone());
        }
        let is_handed_over = handovers.is_some();
        let by_key = |handover: Handover| (handover.key.clone(), handover);
        let mut handovers = HashMap::from_iter(handovers.into_iter().flatten().map(by_key));
        for record in records {
            let key = record.key.clone();
            let (children, handover) =
                (children.remove(&key).unwrap_or_default(), handovers.remove(&key));
            let save = PendingWrite { record, children, is_whole, is_handed_over, handover };
            self.add_pending(key, Write::Save(save.into()), tick, now);
        }
        if is_handed_over {
            self.hurry();
        }
    }

    /// Makes the next cut give up a container, all of whose entities have left.
    pub(crate) fn release_container(
        &mut self,
        (now, tick): (Duration, Tick),
        container: Container,
        release: ContainerRelease,
    ) {
        if self.is_worker || release == ContainerRelease::Retired {
            self.releases.push((container, release, tick));
            self.oldest_change.get_or_insert(now);
            self.hurry();
        }
    }

    /// Deletes a key that is claimed and has no entity: a letter, or one whose entity was never made.
    pub(crate) fn abandon(&mut self, (now, tick): (Duration, Tick), key: &str, epoch: Epoch) {
        let destroyed = DestroyedEntity::nowhere(Key::parse(key), epoch);
        self.add_pending(key.to_owned(), Write::Destroy(destroyed.into()), tick, now);
        self.hurry();
    }

    pub(crate) fn is_pending(&self, key: &str) -> bool {
        self.pending_writes.contains_key(key)
    }

    /// Serves a load at once if the store does not have its entity's latest state, and has nothing that comes with
    /// it. Any other load of a pending key waits for the commit.
    pub(crate) fn find_pending(
        &mut self,
        fetch: &KeyFetch,
        ledger: &Ledger,
    ) -> Option<Result<Lookup, StoreError>> {
        let is_here = |record: &Record| match record.container() {
            Some(container) => fetch.loaded.contains(&container),
            None => ledger.is_present(&record.carrier_key),
        };
        Some(match &self.pending_writes.get(&fetch.key)?.0 {
            // Among workers, only a claim in the store keeps another worker from creating the entity too.
            Write::Destroy(destroyed) if !self.is_worker => match destroyed.epoch.next() {
                Some(epoch) => Ok(Lookup::Here(Fetched::vacant(&fetch.key, epoch).into())),
                None => Err(StoreError::LastEpoch(fetch.key.clone())),
            },
            Write::Save(root) if root.is_whole && !root.is_handed_over && is_here(&root.record) => {
                Ok(Lookup::Here(Fetched::held(&self.family(root), &ledger.tables.schema).into()))
            }
            _ => {
                self.hurry();
                Ok(Lookup::Busy)
            }
        })
    }

    fn family<'a>(&'a self, root: &'a Arc<PendingWrite>) -> Vec<&'a Record> {
        let (mut family, mut waiting) = (Vec::new(), vec![root]);
        while let Some(save) = waiting.pop() {
            family.push(&save.record);
            waiting.extend(save.children.iter().rev().filter_map(|key| {
                match self.pending_writes.get(key)? {
                    (Write::Save(child), _) => Some(child),
                    (Write::Destroy(_), _) => None,
                }
            }));
        }
        family
    }

    /// Whether an entity that fetched records refer to exists, going by what the store had and by the
    /// writes that it may not have had yet.
    pub(crate) fn exists(&self, key: &Key, fetched: &Fetched, ledger: &Ledger) -> bool {
        let text = key.to_string();
        let is_saved =
            self.pending_writes.get(&text).map(|(write, _)| matches!(write, Write::Save(_)));
        is_saved.unwrap_or(!fetched.missing.contains(&text))
            && ledger.destroyed.iter().all(|destroyed| destroyed.key != *key)
    }

    /// Cancels the pending write of an entity that is in the ledger again. Returns whether there was one.
    pub(crate) fn take_pending(&mut self, key: &Key) -> bool {
        if self.pending_writes.is_empty() {
            return false;
        }
        let entry = self.pending_writes.remove_entry(&key.to_string());
        let was_pending = entry.is_some();
        self.taken_back.extend(entry);
        was_pending
    }

    /// Goes back to the writes that were pending at the end of the last tick.
    pub(crate) fn rewind(&mut self, last: Tick) {
        self.releases.retain(|&(.., since)| since <= last);
        self.pending_writes.retain(|_, (_, since)| *since <= last);
        let taken_back = self.taken_back.drain(..);
        let owed = taken_back.filter(|(_, (_, since))| self.saved < *since && *since <= last);
        self.pending_writes.extend(owed);
    }

    pub(super) fn add_pending(&mut self, key: String, write: Write, tick: Tick, now: Duration) {
        self.pending_writes.insert(key, (write, tick));
        self.oldest_change.get_or_insert(now);
    }

    /// Drops the writes and releases that a cut of this tick has committed.
    pub(super) fn drop_committed(&mut self, tick: Tick) {
        self.releases.retain(|&(.., since)| since > tick);
        let (mut stored, mut deleted) = (Vec::new(), Vec::new());
        for (key, (write, _)) in self.pending_writes.extract_if(.., |_, (_, since)| *since <= tick)
        {
            match write {
                Write::Destroy(destroyed) if destroyed.placement.scene_id == 0 => deleted.push(key),
                _ => stored.push(key),
            }
        }
        if !(stored.is_empty() && deleted.is_empty()) {
            self.send(Job::Forget { stored, deleted });
        }
    }
}
