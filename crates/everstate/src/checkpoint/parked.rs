//! The writes for entities and containers that have left the ledger, until they have committed.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{
    Job, Parting, Saver,
    cut::{Parked, Write},
};
use crate::{
    Tick,
    archive::{Fetched, KeyFetch, Lookup, holder_key},
    ledger::{Key, Ledger, Wreck},
    place::Container,
    record::{Epoch, Record},
    store::{Handover, StoreError},
};

impl Saver {
    /// Holds the records of a family that is about to leave the ledger, to go with the next cut.
    pub(crate) fn unload(
        &mut self,
        (now, tick): (Duration, Tick),
        records: Vec<Record>,
        is_whole: bool,
        handovers: Option<Vec<Handover>>,
    ) {
        let mut children = HashMap::<_, Vec<_>>::default();
        for record in records.iter().filter(|it| !(it.owned && it.parent_key.is_empty())) {
            children.entry(holder_key(record).clone()).or_default().push(record.key.clone());
        }
        let is_handed_over = handovers.is_some();
        let handovers = handovers.into_iter().flatten().map(|it| (it.key.clone(), it));
        let mut handovers = HashMap::from_iter(handovers);
        for record in records {
            let key = record.key.clone();
            let (children, handover) =
                (children.remove(&key).unwrap_or_default(), handovers.remove(&key));
            let parked = Parked { record, children, is_whole, is_handed_over, handover };
            self.park(key, Write::Save(parked.into()), tick, now);
        }
        if is_handed_over {
            self.hurry();
        }
    }

    /// Has the next cut give up a container, all of whose entities have left.
    pub(crate) fn part_with(
        &mut self,
        (now, tick): (Duration, Tick),
        container: Container,
        parting: Parting,
    ) {
        if self.is_worker || parting == Parting::Retired {
            self.partings.push((container, parting, tick));
            self.oldest_change.get_or_insert(now);
            self.hurry();
        }
    }

    /// Gives up the claim on a key whose entity was never made.
    pub(crate) fn abandon(&mut self, (now, tick): (Duration, Tick), key: &str, epoch: Epoch) {
        let wreck = Wreck::nowhere(Key::parse(key), epoch);
        self.park(key.to_owned(), Write::Destroy(wreck.into()), tick, now);
        self.hurry();
    }

    pub(crate) fn is_parked(&self, key: &str) -> bool {
        self.parked.contains_key(key)
    }

    /// Serves a load at once if the store does not have its entity's latest state, and has nothing
    /// that comes with it. Any other waits for the commit.
    pub(crate) fn find_parked(
        &mut self,
        fetch: &KeyFetch,
        ledger: &Ledger,
    ) -> Option<Result<Lookup, StoreError>> {
        let is_here = |record: &Record| match record.container() {
            Some(container) => fetch.loaded.contains(&container),
            None => ledger.is_present(&record.carrier_key),
        };
        Some(match &self.parked.get(&fetch.key)?.0 {
            // Among workers, only a claim in the store keeps another from making it too.
            Write::Destroy(wreck) if !self.is_worker => match wreck.epoch.next() {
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

    fn family<'a>(&'a self, root: &'a Arc<Parked>) -> Vec<&'a Record> {
        let (mut family, mut waiting) = (Vec::new(), vec![root]);
        while let Some(parked) = waiting.pop() {
            family.push(&parked.record);
            waiting.extend(parked.children.iter().rev().filter_map(|key| {
                match self.parked.get(key)? {
                    (Write::Save(child), _) => Some(child),
                    (Write::Destroy(_), _) => None,
                }
            }));
        }
        family
    }

    /// Whether an entity that fetched records refer to exists, going by what the store had and by the
    /// writes that it may not have had yet.
    pub(crate) fn exists(&self, key: &str, fetched: &Fetched, ledger: &Ledger) -> bool {
        let parked = self.parked.get(key).map(|(write, _)| matches!(write, Write::Save(_)));
        let parsed = Key::parse(key);
        parked.unwrap_or(!fetched.missing.contains(key))
            && ledger.destroyed.iter().all(|wreck| wreck.key != parsed)
    }

    /// The entity is in the ledger again. Says whether it had a write waiting, which is now its own.
    pub(crate) fn unpark(&mut self, key: &str) -> bool {
        let entry = self.parked.remove_entry(key);
        let was_parked = entry.is_some();
        self.unparked.extend(entry);
        was_parked
    }

    /// Goes back to the writes that were parked at the end of the last tick.
    pub(crate) fn rewind(&mut self, last: Tick) {
        self.partings.retain(|&(.., since)| since <= last);
        self.parked.retain(|_, (_, since)| *since <= last);
        let owed =
            self.unparked.drain(..).filter(|(_, (_, since))| self.saved < *since && *since <= last);
        self.parked.extend(owed);
    }

    pub(super) fn park(&mut self, key: String, write: Write, tick: Tick, now: Duration) {
        self.parked.insert(key, (write, tick));
        self.oldest_change.get_or_insert(now);
    }

    /// Lets go of what a cut of this tick has committed.
    pub(super) fn drop_parked(&mut self, tick: Tick) {
        self.partings.retain(|&(.., since)| since > tick);
        let (mut stored, mut deleted) = (Vec::new(), Vec::new());
        for (key, (write, _)) in self.parked.extract_if(|_, it| it.1 <= tick) {
            match write {
                Write::Destroy(wreck) if wreck.spot.scene_id == 0 => deleted.push(key),
                _ => stored.push(key),
            }
        }
        if !(stored.is_empty() && deleted.is_empty()) {
            self.send(Job::Forget { stored, deleted });
        }
    }
}
