//! A store that lasts as long as the process.

mod transaction;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::{
    Checkpoint, Claim, Handover, Heartbeat, Imported, Inbox, Joining, KeyState, Roster, Select,
    Store, StoreError,
};
use crate::{
    place::Container,
    record::{Epoch, Record},
};
use transaction::Transaction;
use workers::{WorkerId, Workers};

/// A store in memory, for tests and for worlds that need not outlive the process.
///
/// A clone is another handle on the same records: keep one to inspect what a game saved, or to open the same
/// world again. A handle is a writer from its first claim or commit until it is dropped, and
/// [`purge`](Store::purge) deletes nothing while another non-worker writer lives. Any handle can
/// [`mend`](Store::mend).
///
/// ```
/// use everstate::{record::Record, store::{Checkpoint, MemoryStore, Store}};
///
/// let store = MemoryStore::new();
/// let mut checkpoint = Checkpoint::default();
/// checkpoint.saves.push(Record::new("chest"));
/// store.clone().commit(&checkpoint)?;
/// assert_eq!(store.records()[0].version, 1);
/// # Ok::<(), everstate::store::StoreError>(())
/// ```
#[derive(Debug, Default)]
pub struct MemoryStore {
    shared: Arc<Mutex<Shared>>,
    writer: Option<Writer>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Writer {
    /// A handle that has written without joining, with its serial number.
    Sole(u64),
    Worker(WorkerId),
}

impl Writer {
    fn worker(self) -> Option<WorkerId> {
        if let Self::Worker(id) = self { Some(id) } else { None }
    }
}

#[derive(Debug, Default)]
struct Shared {
    slots: BTreeMap<String, Slot>,
    /// The live handles that have written without joining.
    writers: BTreeSet<u64>,
    last_writer: u64,
    workers: Workers,
}

#[derive(Debug)]
enum Slot {
    /// A record, and the last writer to hold it, unless that writer has released it.
    Record(Arc<Record>, Option<Writer>),
    /// A claim or a tombstone, and the worker that made the claim.
    Vacant(KeyState, Option<WorkerId>),
}

impl Slot {
    fn record(&self) -> Option<&Arc<Record>> {
        match self {
            Self::Record(record, _) => Some(record),
            Self::Vacant(..) => None,
        }
    }
}

impl MemoryStore {
    /// An empty store for one writer at a time.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty store whose clones can [join](Store::join) as workers.
    ///
    /// `clock` times their leases, and must not use the store. A worker is woken inside the call that
    /// concerns it. A clone that has not joined writes as it would in any other store, so a test can
    /// set records up with one.
    pub fn shared(clock: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        let shared = Shared { workers: Workers::new(Arc::new(clock)), ..Shared::default() };
        Self { shared: Arc::new(shared.into()), writer: None }
    }

    /// A copy of every record, sorted by key.
    pub fn records(&self) -> Vec<Record> {
        let records = self.select(Select::All).into_iter();
        records.map(Arc::unwrap_or_clone).collect()
    }

    /// Ignores poisoning: changes are applied only once all are decided, so a panic never leaves half of them.
    fn lock(&self) -> MutexGuard<'_, Shared> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        shared.workers.expire();
        shared
    }

    fn select(&self, select: Select<'_>) -> Vec<Arc<Record>> {
        let entries = &self.lock().slots;
        let all = entries.values().filter_map(Slot::record);
        match select {
            Select::All => all.cloned().collect(),
            Select::Keys(keys) => BTreeSet::from_iter(keys)
                .into_iter()
                .filter_map(|key| entries.get(key)?.record().cloned())
                .collect(),
            Select::ChildrenOf(keys) => {
                let parents: BTreeSet<_> = keys.iter().filter(|key| !key.is_empty()).collect();
                all.filter(|record| parents.contains(&record.parent_key)).cloned().collect()
            }
            Select::CarriedBy(keys) => {
                let keys: BTreeSet<_> = keys.iter().filter(|key| !key.is_empty()).collect();
                all.filter(|record| keys.contains(&record.carrier_key)).cloned().collect()
            }
            Select::InContainers(containers) | Select::UnownedIn(containers) => {
                let ids = containers.iter().map(|container| (container.scope(), container.id()));
                let ids: BTreeSet<_> = ids.collect();
                all.filter(|record| !record.owned || matches!(select, Select::InContainers(_)))
                    .filter(|record| record.carrier_key.is_empty())
                    .filter(|record| ids.contains(&(&record.scope_key, &record.container_id)))
                    .cloned()
                    .collect()
            }
            Select::InScope(scope) => all.filter(|row| row.scope_key == scope).cloned().collect(),
        }
    }

    fn worker(&self) -> Option<WorkerId> {
        self.writer?.worker()
    }

    fn become_writer(&mut self) {
        if self.writer.is_none() {
            let mut shared = self.lock();
            let number = shared.last_writer + 1;
            shared.last_writer = number;
            shared.writers.insert(number);
            drop(shared);
            self.writer = Some(Writer::Sole(number));
        }
    }

    fn stop_writing(&mut self) {
        if let Some(Writer::Sole(number)) = self.writer.take() {
            self.shared.lock().unwrap_or_else(PoisonError::into_inner).writers.remove(&number);
        }
    }

    /// Changes who holds the records of these keys.
    fn pass_on(
        &mut self,
        keys: &[String],
        next: impl Fn(Option<Writer>) -> Option<Writer>,
    ) -> Result<(), StoreError> {
        let mut shared = self.lock();
        self.worker().map_or(Ok(()), |id| shared.workers.check(id))?;
        for key in keys {
            if let Some(Slot::Record(_, holder)) = shared.slots.get_mut(key) {
                *holder = next(*holder);
            }
        }
        Ok(())
    }
}

impl Shared {
    fn transact<T>(
        &mut self,
        writer: Option<Writer>,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        writer.and_then(Writer::worker).map_or(Ok(()), |id| self.workers.check(id))?;
        let mut transaction = Transaction { committed: self, writer, written: BTreeMap::new() };
        let outcome = work(&mut transaction)?;
        let written = transaction.written;
        self.slots.extend(written);
        Ok(outcome)
    }
}

impl Clone for MemoryStore {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), writer: None }
    }
}

impl Drop for MemoryStore {
    fn drop(&mut self) {
        self.stop_writing();
    }
}

impl Store for MemoryStore {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let records = self.select(select).into_iter().filter(|record| *record.key > *key);
        let _ = records.map(Arc::unwrap_or_clone).try_for_each(visit);
        Ok(())
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.become_writer();
        self.lock().transact(self.writer, |transaction| {
            let claims = claims.iter();
            claims.map(|claim| transaction.claim(claim)).collect()
        })
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.become_writer();
        let mut shared = self.lock();
        if let Some(id) = self.worker()
            && !shared.workers.admit(id, checkpoint)?
        {
            return Ok(());
        }
        let deletes = checkpoint.deletes.iter().map(|(key, epoch)| (&**key, *epoch));
        shared
            .transact(self.writer, |transaction| transaction.write(&checkpoint.saves, deletes))?;
        let wakes = self.worker().map(|id| shared.workers.commit(id, checkpoint));
        drop(shared);
        wakes.unwrap_or_default().deliver();
        Ok(())
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        if self.worker().is_some() {
            return Err(StoreError::backend("a worker cannot import"));
        }
        // The iterator may use another handle, so it runs before the lock is taken.
        let records: Vec<_> = records.collect::<Result<_, _>>()?;
        self.lock().transact(None, |transaction| {
            let mut counts = Imported::default();
            for record in records {
                match transaction.state(&record.key).import(&record)? {
                    Some(assigned) => {
                        transaction.save(record, assigned);
                        counts.imported += 1;
                    }
                    None => counts.stale += 1,
                }
            }
            Ok(counts)
        })
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        let Shared { slots, writers, workers, .. } = &mut *self.lock();
        self.worker().map_or(Ok(()), |id| workers.check(id))?;
        if writers.iter().all(|&number| self.writer == Some(Writer::Sole(number))) {
            slots.retain(|_, entry| match entry {
                Slot::Vacant(KeyState::Tombstone(_), _) => false,
                Slot::Vacant(_, claimant) if self.worker().is_some() => {
                    claimant.is_some_and(|id| workers.check(id).is_ok())
                }
                _ => true,
            });
        }
        Ok(())
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.become_writer();
        let writer = self.writer;
        self.pass_on(keys, |_| writer)
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        let writer = self.writer;
        self.pass_on(keys, |holder| holder.filter(|_| holder != writer))
    }

    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        self.lock().transact(None, |transaction| {
            for record in deletes.iter().chain(saves) {
                transaction.state(&record.key).mend(record, transaction.holder(&record.key))?;
            }
            transaction.write(saves, deletes.iter().map(|record| (&*record.key, record.epoch)))
        })
    }

    fn join(&mut self, joining: &Joining) -> Result<Option<Box<dyn Heartbeat>>, StoreError> {
        let Some(id) = self.lock().workers.join(joining)? else {
            return Ok(None);
        };
        self.stop_writing();
        self.writer = Some(Writer::Worker(id));
        Ok(Some(Box::new(MemoryHeartbeat { store: self.clone(), id })))
    }

    fn lease(&mut self, containers: &[Container]) -> Result<Vec<Option<String>>, StoreError> {
        match self.worker() {
            Some(id) => self.lock().workers.lease(id, containers),
            None => Ok(vec![None; containers.len()]),
        }
    }

    fn handovers(&mut self, inbox: Inbox<'_>) -> Result<Vec<Handover>, StoreError> {
        Ok(self.lock().workers.handovers(self.worker(), inbox))
    }

    fn leave(&mut self) -> Result<(), StoreError> {
        let wakes = self.worker().map(|id| self.lock().workers.leave(id));
        wakes.unwrap_or_default().deliver();
        Ok(())
    }

    fn roster(&mut self) -> Result<Roster, StoreError> {
        Ok(self.lock().workers.roster())
    }
}

struct MemoryHeartbeat {
    store: MemoryStore,
    id: WorkerId,
}

impl Heartbeat for MemoryHeartbeat {
    fn renew(&mut self, note: &str) -> Result<Roster, StoreError> {
        self.store.lock().workers.renew(self.id, note)
    }
}
