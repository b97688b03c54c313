//! Persistence: when to take a cut, and what the store does not have yet.
//!
//! The tick only notes which entities changed and shares the ledger's pages. Records are
//! encoded, committed and read on the store's thread.

mod arrivals;
mod cut;
mod dirty;
mod freezing;
mod historian;
mod jobs;
mod pending_writes;
mod renewer;
mod store_actor;
mod tending;
mod unused;

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

pub(crate) use self::{
    cut::ContainerRelease,
    jobs::{Job, Reply},
    renewer::{BusySpell, BusySpells, LeaseRenewer},
};
use self::{
    cut::{Cut, Write},
    dirty::Dirty,
    freezing::Freezing,
    store_actor::{StoreSetup, StoreTask},
    tending::Tending,
    unused::{Reminder, Unused},
};
use crate::{
    Tick,
    history::{History, Rewind},
    ledger::{Key, Ledger, Slot, Tables},
    place::Container,
    records::{Changed, Encoder},
    runtime::{Crashed, Executor, Mailbox},
    save_error::SaveError,
    schema::{ComponentId, FieldId},
    store::{Joining, News, Store, StoreError, journal::Duty},
};

/// How long to wait after a failed checkpoint.
const RETRY_DELAY: Duration = Duration::from_millis(250);

pub(crate) type Opener = Box<dyn FnOnce() -> Result<Box<dyn Store>, StoreError> + Send>;

/// A cut that has not committed yet.
#[derive(Debug)]
struct Attempt {
    tick: Tick,
    slots: Vec<Slot>,
    oldest_change: Duration,
    /// Whether the commit has failed in the store. The store's actor then keeps the cut for a retry.
    is_waiting: bool,
}

/// What the store's thread has finished.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each job of the store")]
pub(crate) enum Outcome {
    /// Any reply except the one to a commit.
    Reply(Reply),
    Saved(Tick),
    Failed(SaveError),
    /// The store's own code panicked.
    Crashed,
}

#[derive(Debug)]
pub(crate) struct Checkpointer {
    actor: Mailbox<StoreTask>,
    pub(crate) joining: Option<Joining>,
    /// Whether the leases have changed since this was last asked.
    news: Arc<AtomicBool>,
    is_worker: bool,
    /// Whether the resources are another worker's to save.
    pub(crate) is_mirror: bool,
    /// A mirrored resource that the game has written all the same.
    pub(crate) written_mirror: Option<ComponentId>,
    /// Whether no cut is to be taken, since an entity is in a container that this process does not have.
    pub(crate) is_paused: bool,
    /// Whether the store has no records yet, so that a checkpoint that is asked for has to found the world.
    pub(crate) is_store_empty: bool,
    /// Whether something waits for the next cut.
    is_hurried: bool,
    is_closing: bool,
    is_closed: bool,
    freezing: Freezing,
    tending: Tending,
    interval: Duration,
    /// The fields whose changes are saved with the pose.
    pose_fields: Vec<FieldId>,
    /// What changes when an entity moves: its pose, and those fields.
    motion: Changed,
    dirty: Dirty,
    /// The entities to save with the next cut that has anything else.
    later: Vec<Slot>,
    /// The writes for entities that have left the ledger, by key. Each stays, with the tick that made it, until a
    /// cut of that tick or later has committed.
    pending_writes: BTreeMap<String, (Write, Tick)>,
    /// The pending writes that have been taken back since the last tick, since their entities are in play again.
    taken_back: Vec<(String, (Write, Tick))>,
    releases: Vec<(Container, ContainerRelease, Tick)>,
    unused_reminder: Reminder,
    /// When the first change since the last cut was seen.
    oldest_change: Option<Duration>,
    attempt: Option<Attempt>,
    next_cut: Duration,
    /// The tick that the game wants to be told is durable.
    wanted: Option<Tick>,
    dropped_ticks: Vec<std::ops::Range<Tick>>,
    /// Every change up to this tick is durable.
    saved: Tick,
    /// Checkpoints that have failed in a row.
    failures: u32,
    outcomes: VecDeque<Outcome>,
}

impl Checkpointer {
    /// With `joining`, the process becomes a worker if its store supports workers.
    pub(crate) fn open(
        executor: &Executor,
        ledger: &Ledger,
        open: Opener,
        mut joining: Option<Joining>,
        encoder: Encoder,
        interval: Duration,
        history: History,
    ) -> Self {
        let (schema, geography) = (ledger.tables.schema.clone(), ledger.tables.geography.clone());
        let fields = schema.components().flat_map(|(_, component)| component.fields());
        let pose_fields: Vec<_> =
            fields.filter(|&id| geography.pose_entries.contains(&schema.field(id).name)).collect();
        let (unused, unused_reminder) = Unused::new();
        let setup = StoreSetup { open, schema, geography, encoder, unused, history };
        let mut actor = Mailbox::start(executor, StoreTask::new(executor, setup));
        let (send, news) = (actor.sender(), Arc::new(AtomicBool::new(false)));
        if let Some(joining) = &mut joining {
            let news = news.clone();
            // A handover does not wait for a frame to be fetched.
            joining.wake = Arc::new(move |what| match what {
                News::Handover => send(Job::Look),
                News::Leases => news.store(true, Ordering::Relaxed),
            });
        }
        actor.send(Job::Open(joining.clone()));
        Self {
            actor,
            joining,
            news,
            is_worker: false,
            is_mirror: false,
            written_mirror: None,
            is_paused: false,
            is_store_empty: false,
            is_hurried: false,
            is_closing: false,
            is_closed: false,
            freezing: Freezing::No,
            tending: Tending::default(),
            releases: Vec::new(),
            unused_reminder,
            interval,
            motion: pose_fields
                .iter()
                .map(|&id| Changed::field(id))
                .fold(Changed::MOTION, Changed::and),
            pose_fields,
            dirty: Dirty::default(),
            later: Vec::new(),
            pending_writes: BTreeMap::new(),
            taken_back: Vec::new(),
            oldest_change: None,
            attempt: None,
            next_cut: Duration::ZERO,
            wanted: None,
            dropped_ticks: Vec::new(),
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
        let attempted = self.attempt.iter().flat_map(|attempt| attempt.slots.iter().copied());
        let rows = self
            .dirty
            .slots()
            .chain(attempted)
            .map(|slot| tables.row(slot))
            .filter(|row| row.marks.persistent);
        let live = rows.filter_map(|row| row.key.as_ref().map(Key::to_string));
        let mut keys: Vec<_> = live.chain(self.pending_writes.keys().cloned()).collect();
        keys.sort();
        keys.dedup();
        keys
    }

    /// Takes a cut at `tick`, or as soon after it as the store allows.
    pub(crate) fn request(&mut self, tick: Tick) {
        self.wanted = Some(tick);
    }

    /// Takes the next cut as soon as the store allows, and tells the game nothing more for that.
    pub(crate) fn hurry(&mut self) {
        self.is_hurried = true;
    }

    /// Has a rewind made once this tick is durable.
    pub(crate) fn rewind_world(&mut self, rewind: Rewind, tick: Tick) {
        self.tending.ask(rewind, tick);
        self.hurry();
    }

    /// Returns how many of the game's rewinds will have no answer.
    pub(crate) fn cancel_rewinds(&mut self) -> usize {
        self.tending.cancel()
    }

    /// Has the store's thread poll for rewinds, or do the journal's upkeep, if it is time.
    pub(crate) fn tend(&mut self, now: Duration) {
        let duty = match (self.is_worker, self.is_mirror) {
            (false, _) => Duty::SoleWriter,
            (true, false) => Duty::LeadingWorker,
            (true, true) => Duty::Worker,
        };
        if let Some(errand) = self.tending.start(now, self.saved, duty) {
            self.send(Job::Tend(errand));
        }
    }

    /// Lets a closing world take its last cut at `tick`. One that is frozen has nothing to save.
    pub(crate) fn request_last(&mut self, tick: Tick) {
        (self.is_paused, self.is_closing) = (false, true);
        self.request(tick);
    }

    pub(crate) fn send(&mut self, job: Job) {
        if !self.is_closed {
            self.is_closed = matches!(job, Job::Close(_));
            self.actor.send(job);
        }
    }

    pub(crate) fn take_news(&self) -> bool {
        self.news.swap(false, Ordering::Relaxed)
    }

    /// Notes what the ledger's tick has changed.
    pub(crate) fn collect(&mut self, now: Duration, ledger: &Ledger) {
        self.taken_back.clear();
        let tables = &ledger.tables;
        for change in &ledger.changes {
            let field = tables.schema.field(change.field);
            let is_pose = || {
                self.pose_fields.contains(&change.field)
                    && tables.placement(change.slot).has_motion()
            };
            if field.persist && !is_pose() {
                let is_mirrored =
                    self.is_mirror && tables.schema.component(field.component).singleton;
                if is_mirrored && change.is_local {
                    self.written_mirror = Some(field.component);
                }
                self.mark(change.slot, Changed::field(change.field), now, ledger);
            }
        }
        ledger.moved.iter().for_each(|&slot| self.mark(slot, self.motion, now, ledger));
        for touch in ledger.touches.iter().filter(|touch| touch.is_edited) {
            self.mark(touch.slot, Changed::ANYTHING, now, ledger);
            // References to an entity are stored by its key.
            let row = tables.row(touch.slot);
            if touch.before().row.key != row.key {
                for (slot, field) in ledger.referrers(row.handle) {
                    if tables.schema.field(field).persist {
                        self.mark(slot, Changed::field(field), now, ledger);
                    }
                }
            }
        }
        for destroyed in &ledger.destroyed {
            let write = Write::Destroy(destroyed.clone().into());
            self.add_pending(destroyed.key.to_string(), write, ledger.tick, now);
        }
        if self.oldest_change.is_some() {
            for slot in mem::take(&mut self.later) {
                self.mark(slot, Changed::ANYTHING, now, ledger);
            }
        }
    }

    /// Has an entity saved once a cut is taken for another reason.
    pub(crate) fn save_later(&mut self, slot: Slot) {
        self.later.push(slot);
    }

    /// Leaves these entities out of the next cut, since their records are among the pending writes.
    pub(crate) fn pass_over(&mut self, slots: &[Slot]) {
        slots.iter().for_each(|&slot| self.dirty.remove(slot));
    }

    /// Takes a cut, or tries the last one again, if it is time. The ledger is between two ticks' changes.
    pub(crate) fn advance(&mut self, now: Duration, ledger: &mut Ledger, tick: Tick) {
        let is_wanted = (self.wanted.is_some() || self.is_hurried) && self.failures == 0;
        match &mut self.attempt {
            _ if now < self.next_cut && !is_wanted => {}
            Some(attempt) if attempt.is_waiting => {
                attempt.is_waiting = false;
                self.send(Job::Retry);
            }
            Some(_) => {}
            None if self.freezing == Freezing::Frozen && self.is_closing => {
                self.dropped_ticks.push(Tick(self.saved.0 + 1)..Tick(tick.0 + 1));
                self.succeed(tick, false)
            }
            None if self.is_paused || self.freezing == Freezing::Frozen => {}
            None => self.cut(now, ledger, tick),
        }
        if self.unused_reminder.is_due(now) {
            self.send(Job::Release);
        }
    }

    fn cut(&mut self, now: Duration, ledger: &mut Ledger, tick: Tick) {
        self.is_hurried = false;
        if self.freezing == Freezing::Due {
            self.freezing = Freezing::Committing;
        }
        // Counting from when it was due keeps the interval exact on average, whatever the tick rate.
        let lateness = now.checked_sub(self.next_cut).filter(|&late| late < self.interval / 2);
        self.next_cut = (now - lateness.unwrap_or_default()).saturating_add(self.interval);
        if self.is_store_empty && self.wanted.is_some() {
            self.oldest_change.get_or_insert(now);
        }
        let Some(oldest_change) = self.oldest_change.take() else {
            self.freeze_if_due(&ledger.tables.schema);
            return self.succeed(tick, false);
        };
        let mut entities = self.dirty.take();
        entities.retain(|&(slot, _)| ledger.tables.row(slot).marks.persistent);
        for (slot, changed) in &mut entities {
            if ledger.has_drifted(*slot) {
                *changed = changed.and(self.motion);
                ledger.mark_motion_saved(*slot);
            }
            ledger.mark_stored(*slot);
        }
        let slots = entities.iter().map(|&(slot, _)| slot).collect();
        let releases = self.releases.iter().cloned();
        let cut = Cut {
            tables: ledger.tables.cut(),
            entities,
            pending_writes: self.pending_writes.values().map(|(write, _)| write.clone()).collect(),
            releases: releases.map(|(container, release, _)| (container, release)).collect(),
        };
        self.send(Job::Commit(cut.into()));
        self.attempt = Some(Attempt { tick, slots, oldest_change, is_waiting: false });
    }

    /// Returns the next outcome, in order. Each must be handled before the next call, since a load must see the
    /// writes that were pending when the store read it.
    pub(crate) fn poll(&mut self, now: Duration, ledger: &Ledger) -> Option<Outcome> {
        while self.outcomes.is_empty() {
            let reply = match self.actor.poll()? {
                Ok(reply) => reply,
                Err(Crashed) => return Some(Outcome::Crashed),
            };
            match reply {
                Reply::Committed(result) => self.settle(result, now, ledger),
                Reply::Nothing => {}
                reply => {
                    if let Reply::Tended(tended) = &reply {
                        self.tending.finish(now, tended);
                        for (slot, _) in ledger.tables.rows().take_while(|_| tended.has_met_damage)
                        {
                            self.mark(slot, Changed::ANYTHING, now, ledger);
                        }
                    }
                    self.is_worker |= matches!(reply, Reply::Joined(_));
                    return Some(Outcome::Reply(reply));
                }
            }
        }
        self.outcomes.pop_front()
    }

    /// Blocks until the store's thread has finished all that it was given.
    pub(crate) fn wait(&mut self) {
        self.actor.wait();
    }

    fn settle(&mut self, result: Result<(), SaveError>, now: Duration, ledger: &Ledger) {
        let Some(mut attempt) = self.attempt.take() else {
            return;
        };
        match result {
            Ok(()) => {
                self.is_store_empty = false;
                self.drop_committed(attempt.tick);
                self.freeze_if_due(&ledger.tables.schema);
                self.succeed(attempt.tick, true);
            }
            // The cut may have committed all the same. Retrying the same cut until it is known to have, and only
            // then a new one, keeps the deletes that are owed within the size of the world.
            Err(error @ SaveError::Store(_)) => {
                attempt.is_waiting = true;
                self.attempt = Some(attempt);
                self.fail(now, error);
            }
            Err(error) => {
                // A resource that has passed to another worker since the cut still has to be saved.
                let is_mirror = mem::take(&mut self.is_mirror);
                attempt
                    .slots
                    .iter()
                    .for_each(|&slot| self.mark(slot, Changed::ANYTHING, now, ledger));
                self.is_mirror = is_mirror;
                if self.freezing == Freezing::Committing {
                    self.freezing = Freezing::Due;
                }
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

    #[inline]
    fn mark(&mut self, slot: Slot, changed: Changed, now: Duration, ledger: &Ledger) {
        if !self.dirty.extend(slot, changed)
            && ledger.tables.row(slot).marks.persistent
            && !(self.is_mirror && ledger.singleton_of(slot).is_some())
        {
            self.dirty.add(slot, changed);
            self.oldest_change.get_or_insert(now);
        }
    }
}
