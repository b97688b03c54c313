//! A store that lasts as long as the process.

mod history;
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
    journal::{
        self, Access, Journal, Link, Origin, PlainCommits, Recorder, Tails, Transaction, Work,
    },
};
use crate::{
    place::Container,
    record::{Epoch, Record},
};
use history::HistoryTables;
use transaction::{Draft, Writes};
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
    tails: Tails,
    plain_commits: PlainCommits,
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

    /// The writer's id in the journal.
    fn id(self) -> i64 {
        match self {
            Self::Sole(number) => number.cast_signed(),
            Self::Worker(id) => -id.number().cast_signed(),
        }
    }
}

#[derive(Debug, Default)]
struct Shared {
    slots: BTreeMap<String, Slot>,
    /// The live handles that have written without joining.
    writers: BTreeSet<u64>,
    last_writer: u64,
    workers: Workers,
    history: HistoryTables,
}

#[derive(Debug)]
enum Slot {
    Record(Row),
    /// A claim or a tombstone, and the writer that made the claim.
    Vacant(KeyState, Option<Writer>),
}

#[derive(Debug)]
struct Row {
    record: Arc<Record>,
    /// The last writer to hold the record, unless that writer has released it.
    holder: Option<Writer>,
    link: Option<Link>,
}

impl Slot {
    fn row(&self) -> Option<&Row> {
        match self {
            Self::Record(row) => Some(row),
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
        Self::of(Arc::new(shared.into()))
    }

    /// A copy of every record, sorted by key.
    pub fn records(&self) -> Vec<Record> {
        self.clone().select(Select::All, "")
    }

    fn of(shared: Arc<Mutex<Shared>>) -> Self {
        Self {
            shared,
            writer: None,
            tails: Tails::default(),
            plain_commits: PlainCommits::default(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        lock(&self.shared)
    }

    fn select(&mut self, select: Select<'_>, after: &str) -> Vec<Record> {
        let (shared, mut records) = (lock(&self.shared), Vec::new());
        let keep = &mut |record| {
            records.push(record);
            ControlFlow::Continue(())
        };
        let read = Transaction::new(&mut Draft::new(&shared, None), &mut self.tails)
            .read(select, after, keep);
        read.expect("memory can be read");
        records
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
            if let Some(Slot::Record(Row { holder, .. })) = shared.slots.get_mut(key) {
                *holder = next(*holder);
            }
        }
        Ok(())
    }
}

/// Ignores poisoning: changes are applied only once all are decided, so a panic never leaves half of them.
fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
    shared.workers.expire();
    shared
}

impl Shared {
    fn select(&self, select: Select<'_>) -> Vec<&Row> {
        let all = self.slots.values().filter_map(Slot::row);
        match select {
            Select::All => all.collect(),
            Select::Keys(keys) => BTreeSet::from_iter(keys)
                .into_iter()
                .filter_map(|key| self.slots.get(key)?.row())
                .collect(),
            Select::ChildrenOf(keys) => {
                let parents: BTreeSet<_> = keys.iter().filter(|key| !key.is_empty()).collect();
                all.filter(|row| parents.contains(&row.record.parent_key)).collect()
            }
            Select::CarriedBy(keys) => {
                let keys: BTreeSet<_> = keys.iter().filter(|key| !key.is_empty()).collect();
                all.filter(|row| keys.contains(&row.record.carrier_key)).collect()
            }
            Select::InContainers(containers) | Select::UnownedIn(containers) => {
                let ids = containers.iter().map(|container| (container.scope(), container.id()));
                let ids: BTreeSet<_> = ids.collect();
                all.filter(|row| !row.record.owned || matches!(select, Select::InContainers(_)))
                    .filter(|row| row.record.carrier_key.is_empty())
                    .filter(|row| ids.contains(&(&row.record.scope_key, &row.record.container_id)))
                    .collect()
            }
            Select::InScope(scope) => all.filter(|row| row.record.scope_key == scope).collect(),
        }
    }

    fn transact<T>(
        &mut self,
        writer: Option<Writer>,
        work: impl FnOnce(&mut Draft<'_>) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        writer.and_then(Writer::worker).map_or(Ok(()), |id| self.workers.check(id))?;
        let mut draft = Draft::new(self, writer);
        let outcome = work(&mut draft)?;
        let Writes { slots, history } = draft.finish();
        for (key, slot) in slots {
            match slot {
                Some(slot) => self.slots.insert(key, slot),
                None => self.slots.remove(&key),
            };
        }
        if let Some(history) = history {
            self.history = history;
        }
        Ok(outcome)
    }
}

impl Clone for MemoryStore {
    fn clone(&self) -> Self {
        Self::of(Arc::clone(&self.shared))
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
        let _ = self.select(select, key).into_iter().try_for_each(visit);
        Ok(())
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.become_writer();
        lock(&self.shared).transact(self.writer, |draft| {
            Transaction::new(draft, &mut self.tails)
                .before_claim(claims.iter().map(|claim| claim.key))?;
            claims.iter().map(|claim| draft.claim(claim)).collect()
        })
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.become_writer();
        let mut shared = lock(&self.shared);
        if let Some(id) = self.worker()
            && !shared.workers.admit(id, checkpoint)?
        {
            return Ok(());
        }
        shared.transact(self.writer, |draft| {
            let changed =
                checkpoint.journaled.iter().flat_map(|part| journal::entry_keys(&part.entry));
            changed.into_iter().try_for_each(|key| draft.admit_change(&key))?;
            let transaction = &mut Transaction::new(draft, &mut self.tails);
            transaction.commit(checkpoint)?.finish(transaction, Some(checkpoint))
        })?;
        let wakes = self.worker().map(|id| shared.workers.commit(id, checkpoint));
        drop(shared);
        wakes.unwrap_or_default().deliver();
        if self.plain_commits.is_thinning_due(checkpoint) {
            journal::thin(self);
        }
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
        lock(&self.shared).transact(None, |draft| {
            let (mut counts, mut recorder) = (Imported::default(), Recorder::new(Origin::Import));
            Transaction::new(draft, &mut self.tails).drop_index()?;
            recorder.note(&mut Transaction::new(draft, &mut self.tails), &records, &[])?;
            for record in records {
                match draft.state(&record.key).import(&record)? {
                    Some(assigned) => {
                        draft.save(record, assigned, None);
                        counts.imported += 1;
                    }
                    None => counts.stale += 1,
                }
            }
            recorder.finish(&mut Transaction::new(draft, &mut self.tails), None)?;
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
                    claimant.and_then(Writer::worker).is_some_and(|id| workers.check(id).is_ok())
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
        self.transact(Access::Mend, &mut |transaction| transaction.mend(saves, deletes))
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

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

impl Journal for MemoryStore {
    fn transact(&mut self, access: Access, work: Work<'_>) -> Result<(), StoreError> {
        let (mut shared, tails) = (lock(&self.shared), &mut self.tails);
        let mut work = |draft: &mut Draft<'_>| work(&mut Transaction::new(draft, tails));
        match access {
            Access::Read => work(&mut Draft::new(&shared, self.writer)),
            Access::Upkeep => shared.transact(self.writer, work),
            Access::Mend => shared.transact(None, work),
        }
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
