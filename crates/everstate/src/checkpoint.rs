//! Persistence: when to take a cut, and what the store does not have yet.
//!
//! The tick only notes which entities changed and shares the ledger's pages. Records are
//! encoded, committed and read on the store's thread.

mod fetch;
mod worker;

use std::{collections::VecDeque, mem, sync::Arc, time::Duration};

use foldhash::HashMap;

use self::worker::{Cut, Job, Reply};
pub(crate) use self::{fetch::Fetch, worker::Opener};
use crate::{
    Tick,
    archive::{self, Encoder, Fetched, SaveError},
    ledger::{Key, Ledger, Slot, Tables},
    record::{Epoch, Record},
    store::StoreError,
    worker::{Crashed, Worker},
};

/// How long to wait after a failed checkpoint.
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// A write for an entity that is no longer in the ledger.
#[derive(Debug, Clone)]
enum Write {
    Save(Arc<Parked>),
    Delete(Epoch),
}

#[derive(Debug)]
struct Parked {
    record: Record,
    /// The keys of its children, which were unloaded with it.
    children: Vec<String>,
}

/// A cut that has not committed yet.
#[derive(Debug)]
struct Attempt {
    tick: Tick,
    slots: Vec<Slot>,
    oldest_change: Duration,
    /// Whether it has failed in the store. The worker then keeps it, to try it again.
    is_waiting: bool,
}

/// What the store's thread has finished.
#[derive(Debug)]
pub(crate) enum Outcome {
    Opened(Result<Fetched, StoreError>),
    Fetched(String, Result<Fetched, StoreError>),
    Saved(Tick),
    Failed(SaveError),
    Closed,
    /// The store's own code panicked.
    Crashed,
}

#[derive(Debug)]
pub(crate) struct Saver {
    worker: Worker<Job, Reply>,
    interval: Duration,
    /// The entities that changed since the last cut.
    dirty: Vec<Slot>,
    is_dirty: Vec<bool>,
    /// Each stays, with the tick that made it, until a cut of that tick or later has committed.
    parked: HashMap<String, (Write, Tick)>,
    /// When the first change since the last cut was seen.
    oldest_change: Option<Duration>,
    attempt: Option<Attempt>,
    next_cut: Duration,
    /// The tick that the game wants to be told is durable.
    wanted: Option<Tick>,
    /// Every change up to this tick is durable.
    saved: Tick,
    /// Checkpoints that have failed in a row.
    failures: u32,
    outcomes: VecDeque<Outcome>,
}

impl Saver {
    pub(crate) fn open(
        open: Opener,
        ledger: &Ledger,
        encoder: Encoder,
        interval: Duration,
    ) -> Self {
        Self {
            worker: worker::spawn(open, ledger.tables.schema.clone(), encoder),
            interval,
            dirty: Vec::new(),
            is_dirty: Vec::new(),
            parked: HashMap::default(),
            oldest_change: None,
            attempt: None,
            next_cut: Duration::ZERO,
            wanted: None,
            saved: Tick(0),
            failures: 0,
            outcomes: VecDeque::new(),
        }
    }

    pub(crate) fn saved(&self) -> Tick {
        self.saved
    }

    pub(crate) fn failures(&self) -> u32 {
        self.failures
    }

    /// When the oldest change that is not durable was seen.
    pub(crate) fn unsaved_since(&self) -> Option<Duration> {
        self.attempt.as_ref().map(|attempt| attempt.oldest_change).or(self.oldest_change)
    }

    /// The keys of the entities whose latest state, or whose deletion, is not durable.
    pub(crate) fn unsaved_keys(&self, tables: &Tables) -> Vec<String> {
        let slots = self.dirty.iter().chain(self.attempt.iter().flat_map(|attempt| &attempt.slots));
        let rows = slots.map(|&slot| tables.row(slot)).filter(|row| row.marks.persistent);
        let live = rows.filter_map(|row| row.key.as_ref().map(Key::to_string));
        let mut keys: Vec<_> = live.chain(self.parked.keys().cloned()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Takes a cut at `tick`, or as soon after it as the store allows.
    pub(crate) fn request(&mut self, tick: Tick) {
        self.wanted = Some(tick);
    }

    /// Notes what the ledger's tick has changed.
    pub(crate) fn collect(&mut self, now: Duration, ledger: &Ledger) {
        let tables = &ledger.tables;
        for change in &ledger.changes {
            if tables.schema.field(change.field).persist {
                self.mark(change.slot, now, tables);
            }
        }
        for touch in ledger.touches.iter().filter(|touch| touch.is_edited) {
            self.mark(touch.slot, now, tables);
            // References to it are stored by its key.
            let row = tables.row(touch.slot);
            if touch.before.key != row.key {
                for (slot, field) in ledger.referrers(row.handle) {
                    if tables.schema.field(field).persist {
                        self.mark(slot, now, tables);
                    }
                }
            }
        }
        for (key, epoch) in &ledger.destroyed {
            self.park(key.to_string(), Write::Delete(*epoch), ledger.tick, now);
        }
        for &(slot, field) in ledger.unwritable.keys() {
            if tables.schema.field(field).persist {
                self.mark(slot, now, tables);
            }
        }
    }

    /// Holds the records of entities that are about to leave the ledger, to go with the next cut.
    pub(crate) fn unload(&mut self, now: Duration, ledger: &Ledger, records: Vec<Record>) {
        let mut children = HashMap::<_, Vec<_>>::default();
        for record in &records {
            children.entry(record.parent_key.clone()).or_default().push(record.key.clone());
        }
        for record in records {
            let children = children.remove(&record.key).unwrap_or_default();
            self.park(
                record.key.clone(),
                Write::Save(Arc::new(Parked { record, children })),
                ledger.tick,
                now,
            );
        }
    }

    /// Starts to load an entity and its descendants. What has not reached the store yet is served
    /// from here, at once. A family is always unloaded whole, so it is all here or all in the store.
    pub(crate) fn fetch(&mut self, fetch: Fetch, tables: &Tables) {
        let fetched = match self.parked.get(&fetch.key) {
            None => return self.worker.send(Job::Fetch(fetch)),
            Some((Write::Delete(epoch), _)) => match epoch.next() {
                Some(epoch) => Ok(Fetched::vacant(&fetch.key, epoch)),
                None => Err(StoreError::LastEpoch(fetch.key.clone())),
            },
            Some((Write::Save(root), _)) => {
                let (mut family, mut waiting) = (Vec::new(), vec![root]);
                while let Some(parked) = waiting.pop() {
                    family.push(&parked.record);
                    waiting.extend(parked.children.iter().rev().filter_map(|key| {
                        match self.parked.get(key)? {
                            (Write::Save(child), _) => Some(child),
                            (Write::Delete(_), _) => None,
                        }
                    }));
                }
                Ok(Fetched::held(family, &tables.schema))
            }
        };
        self.outcomes.push_back(Outcome::Fetched(fetch.key, fetched));
    }

    /// Whether an entity that fetched records refer to exists, going by what the store had and by the
    /// writes that it may not have had yet.
    pub(crate) fn exists(&self, key: &str, fetched: &Fetched, ledger: &Ledger) -> bool {
        let parked = self.parked.get(key).map(|(write, _)| matches!(write, Write::Save(_)));
        let parsed = Key::parse(key);
        parked.unwrap_or(!fetched.missing.contains(key))
            && ledger.destroyed.iter().all(|(destroyed, _)| *destroyed != parsed)
    }

    /// The entity is in the ledger again. Says whether it had a write waiting, which is now its own.
    pub(crate) fn unpark(&mut self, key: &str) -> bool {
        self.parked.remove(key).is_some()
    }

    /// Takes a cut, or tries the last one again, if it is time. The ledger is between two ticks' changes.
    pub(crate) fn advance(&mut self, now: Duration, ledger: &mut Ledger, tick: Tick) {
        let is_wanted = self.wanted.is_some() && self.failures == 0;
        match &mut self.attempt {
            _ if now < self.next_cut && !is_wanted => {}
            Some(attempt) if attempt.is_waiting => {
                attempt.is_waiting = false;
                self.worker.send(Job::Retry);
            }
            Some(_) => {}
            None => self.cut(now, ledger, tick),
        }
    }

    fn cut(&mut self, now: Duration, ledger: &mut Ledger, tick: Tick) {
        // Counting from when it was due keeps the interval exact on average, whatever the tick rate.
        let lateness = now.checked_sub(self.next_cut).filter(|&late| late < self.interval / 2);
        self.next_cut = (now - lateness.unwrap_or_default()).saturating_add(self.interval);
        let Some(oldest_change) = self.oldest_change else {
            return self.succeed(tick, false);
        };
        if let Some((_, error)) = archive::unwritable(ledger).next() {
            return self.fail(now, error);
        }
        self.oldest_change = None;
        let mut slots = mem::take(&mut self.dirty);
        self.is_dirty.clear();
        slots.retain(|&slot| ledger.tables.row(slot).marks.persistent);
        slots.iter().for_each(|&slot| ledger.mark_stored(slot));
        let cut = Cut {
            tables: ledger.tables.cut(),
            slots: slots.clone(),
            parked: self
                .parked
                .iter()
                .map(|(key, (write, _))| (key.clone(), write.clone()))
                .collect(),
        };
        self.worker.send(Job::Commit(cut.into()));
        self.attempt = Some(Attempt { tick, slots, oldest_change, is_waiting: false });
    }

    /// What has finished since the last call, in order. It is to be handled before the next call,
    /// since a load must see the writes that were parked when the store read it.
    pub(crate) fn poll(&mut self, now: Duration, tables: &Tables) -> Option<Outcome> {
        while self.outcomes.is_empty() {
            let reply = match self.worker.poll()? {
                Ok(reply) => reply,
                Err(Crashed) => return Some(Outcome::Crashed),
            };
            match reply {
                Reply::Opened(result) => return Some(Outcome::Opened(result)),
                Reply::Fetched(key, result) => return Some(Outcome::Fetched(key, result)),
                Reply::Closed => return Some(Outcome::Closed),
                Reply::Committed(result) => self.settle(result, now, tables),
            }
        }
        self.outcomes.pop_front()
    }

    /// Blocks until the store's thread has finished all that it was given.
    pub(crate) fn wait(&mut self) {
        self.worker.wait();
    }

    /// Releases the store, once the thread has finished all that it was given.
    pub(crate) fn close(&mut self) {
        self.worker.send(Job::Close);
    }

    fn settle(&mut self, result: Result<(), SaveError>, now: Duration, tables: &Tables) {
        let Some(mut attempt) = self.attempt.take() else {
            return;
        };
        match result {
            Ok(()) => {
                self.parked.retain(|_, (_, tick)| *tick > attempt.tick);
                self.succeed(attempt.tick, true);
            }
            // It may have committed all the same. Trying the same cut until it is known to have, and
            // only then a new one, keeps the deletes that are owed within the size of the world.
            Err(error @ SaveError::Store(_)) => {
                attempt.is_waiting = true;
                self.attempt = Some(attempt);
                self.fail(now, error);
            }
            Err(error) => {
                attempt.slots.iter().for_each(|&slot| self.mark(slot, now, tables));
                self.oldest_change = Some(attempt.oldest_change);
                self.fail(now, error);
            }
        }
    }

    fn succeed(&mut self, tick: Tick, has_written: bool) {
        (self.saved, self.failures) = (tick, 0);
        if self.wanted.take_if(|wanted| *wanted <= tick).is_some() || has_written {
            self.outcomes.push_back(Outcome::Saved(tick));
        }
    }

    fn fail(&mut self, now: Duration, error: SaveError) {
        self.failures += 1;
        self.next_cut = now + RETRY_DELAY;
        self.outcomes.push_back(Outcome::Failed(error));
    }

    fn mark(&mut self, slot: Slot, now: Duration, tables: &Tables) {
        if self.is_dirty.get(slot.index()) != Some(&true) && tables.row(slot).marks.persistent {
            self.is_dirty.resize(self.is_dirty.len().max(slot.index() + 1), false);
            self.is_dirty[slot.index()] = true;
            self.dirty.push(slot);
            self.oldest_change.get_or_insert(now);
        }
    }

    fn park(&mut self, key: String, write: Write, tick: Tick, now: Duration) {
        self.parked.insert(key, (write, tick));
        self.oldest_change.get_or_insert(now);
    }
}
