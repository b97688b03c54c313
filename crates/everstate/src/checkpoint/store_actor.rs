//! The actor that owns the store. It does one job at a time, in order, so one writer's checkpoints commit in order.

mod founding;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    Cut, LeaseRenewer, Opener, Unused,
    arrivals::Arrivals,
    historian::{Errand, Historian, Tended},
    jobs::{Job, Reply},
};
use crate::{
    account::records,
    history::{self, History},
    ledger::Key,
    mail::{Collected, Round},
    place::{Container, Places},
    record::Record,
    records::{
        CascadeWrites, Encoder, FetchReply, FetchRequest, Fetched, Fetcher, Frames, Indexing,
        Lookup, Refiler, SMALL_WORLD, note_chunk_size,
    },
    runtime::{Actor, Executor},
    save_error::SaveError,
    schema::Schema,
    store::{
        Checkpoint, Joining, Store, StoreError,
        journal::{self, Duty},
    },
};

/// How many tombstones a session leaves before it has them purged.
const PURGE_AFTER: usize = 1024;

/// What the actor starts with.
pub(super) struct StoreSetup {
    pub(super) open: Opener,
    pub(super) schema: Arc<Schema>,
    pub(super) geography: Arc<Places>,
    pub(super) encoder: Encoder,
    pub(super) unused: Unused,
    pub(super) history: History,
}

/// A checkpoint that has not committed.
struct Pending {
    checkpoint: Checkpoint,
    cascade: CascadeWrites,
    /// The checkpoint's records that are not this process's, and that nothing may claim meanwhile.
    borrowed: Vec<Key>,
}

struct StoreActor {
    store: Box<dyn Store>,
    schema: Arc<Schema>,
    geography: Arc<Places>,
    encoder: Encoder,
    frames: Frames,
    indexing: Indexing,
    /// The caps on the history, until the store has been told them.
    history: Option<History>,
    historian: Historian,
    /// The entities that the session has, in play or on their way in or out. To claim one of them
    /// again would make its next save stale.
    held: HashSet<Key>,
    /// The keys in `held` that a worker's last cut has taken out of play.
    leaving: HashSet<Key>,
    /// The keys in `held` whose delete has committed.
    deleted: HashSet<Key>,
    unused: Unused,
    failed: Option<Pending>,
    /// Whether the last cut is known to have committed.
    has_committed: bool,
    /// Whether the store had no records when the root was read, and nothing has committed since.
    is_store_empty: bool,
    /// The world record that spares later starts a check of every record, until the world is large
    /// enough to need it.
    world_record: Option<Record>,
    checkpoints: u64,
    /// The tombstones left since the last purge. The count starts full, to purge those of earlier sessions.
    tombstones: usize,
    /// `None` unless this process is a worker.
    arrivals: Option<Arrivals>,
    /// The version of each resource as it was last mirrored.
    mirrored: HashMap<String, u64>,
}

/// A [`StoreActor`] from its first job, which opens the store, until its close.
pub(super) struct StoreTask {
    executor: Executor,
    setup: Option<StoreSetup>,
    actor: Option<StoreActor>,
}

impl StoreTask {
    pub(super) fn new(executor: &Executor, setup: StoreSetup) -> Self {
        Self { executor: executor.clone(), setup: Some(setup), actor: None }
    }
}

impl Actor for StoreTask {
    type Job = Job;
    type Reply = Reply;

    const NAME: &str = "everstate-store";

    fn work(&mut self, job: Job) -> Reply {
        match self.setup.take().map(StoreActor::new) {
            Some(Ok(actor)) => self.actor = Some(actor),
            Some(Err(error)) => return Reply::Opened(Err(error)),
            None => {}
        }
        match (job, &mut self.actor) {
            (Job::Close(renewer), actor) => {
                if let Some(actor) = actor.take() {
                    actor.close(renewer);
                }
                Reply::Closed
            }
            (job, Some(actor)) => {
                let reply = actor.work(job, &self.executor);
                actor.unused.remind();
                reply
            }
            (_, None) => Reply::Nothing,
        }
    }
}

impl StoreActor {
    fn new(setup: StoreSetup) -> Result<Self, StoreError> {
        let StoreSetup { open, schema, geography, encoder, unused, history } = setup;
        Ok(Self {
            store: open()?,
            indexing: Indexing::new(&schema),
            schema,
            geography,
            encoder,
            frames: Frames::default(),
            history: Some(history),
            historian: Historian::default(),
            held: HashSet::default(),
            leaving: HashSet::default(),
            deleted: HashSet::default(),
            unused,
            failed: None,
            has_committed: false,
            is_store_empty: false,
            world_record: None,
            checkpoints: 0,
            tombstones: PURGE_AFTER,
            arrivals: None,
            mirrored: HashMap::default(),
        })
    }

    fn work(&mut self, job: Job, executor: &Executor) -> Reply {
        match job {
            Job::Open(joining) => self.open(joining.as_ref(), executor),
            Job::Fetch(request) => self.fetch(request),
            Job::OpenRoot => {
                let root = vec![Container::root()];
                match self.begin_history().and_then(|()| self.refile()) {
                    Ok(()) => self.fetch(FetchRequest::Containers(root)),
                    Err(error) => Reply::Fetched(vec![FetchReply::Containers(root, Err(error))]),
                }
            }
            Job::Lease(containers) => {
                let holders = self.store.lease(&containers);
                Reply::Leased(containers, holders)
            }
            Job::Look => self.look(),
            Job::Mirror { is_whole } => {
                let mut known = if is_whole { HashMap::default() } else { self.mirrored.clone() };
                let is_new =
                    |new: &Record| known.insert(new.key.clone(), new.version) != Some(new.version);
                let fetched = self.with_fetcher(|fetcher, _| fetcher.mirror(is_new));
                Reply::Mirrored(fetched.inspect(|_| self.mirrored = known))
            }
            Job::Read(reading) => Reply::Read(reading.run(&mut *self.store, &self.schema)),
            Job::Search(mut search) => {
                let outcome = search.step(&mut *self.store, self.indexing.id());
                Reply::Searched((search, outcome))
            }
            Job::Collect(round) => Reply::Collected(self.collect(&round)),
            Job::SaveClock(record) => {
                if let Err(error) =
                    self.store.commit(&Checkpoint { saves: vec![*record], ..Checkpoint::default() })
                {
                    tracing::debug!("the world's clock is not saved this time: {error}");
                }
                Reply::Nothing
            }
            Job::Accounts(entries) => Reply::Accounts {
                asked: entries.len(),
                stored: records::get_or_save(&mut *self.store, entries),
            },
            Job::ResetAccount(name) => {
                if let Err(error) = records::delete(&mut *self.store, &name) {
                    tracing::error!("the account {name:?} was not reset: {error}");
                }
                Reply::Nothing
            }
            #[cfg(feature = "files")]
            Job::Export(export) => {
                self.export(*export);
                Reply::Nothing
            }
            Job::Forget { stored, deleted } => {
                for key in stored.iter().chain(&deleted).map(|key| Key::parse(key)) {
                    self.held.remove(&key);
                    self.leaving.remove(&key);
                    self.deleted.remove(&key);
                }
                self.unused.keys.extend(stored);
                match self.arrivals.as_ref().is_some_and(|arrivals| arrivals.has_put_off) {
                    true => self.look(),
                    false => Reply::Nothing,
                }
            }
            // A checkpoint that is to be repeated may save any of the unused records.
            Job::Release if self.failed.is_some() => Reply::Nothing,
            Job::Release => {
                self.unused.release(&mut *self.store, &self.held);
                Reply::Nothing
            }
            Job::Commit(cut) => {
                self.has_committed = false;
                Reply::Committed(self.encode(*cut).and_then(|pending| self.commit(pending)))
            }
            Job::Retry => Reply::Committed(self.retry()),
            Job::Tend(errand) => Reply::Tended(self.tend(errand)),
            Job::NamePoint(name) => {
                self.historian.ask_for_name(name);
                self.historian.give_names(&mut *self.store);
                Reply::Nothing
            }
            Job::Close(_) => Reply::Nothing,
        }
    }

    fn open(&mut self, joining: Option<&Joining>, executor: &Executor) -> Reply {
        let join = |joining| {
            let heartbeat = self.store.join(joining)?;
            Ok(heartbeat.map(|heartbeat| LeaseRenewer::start(executor, heartbeat, joining)))
        };
        match joining.map_or(Ok(None), join) {
            Ok(Some(renewer)) => {
                self.arrivals = Some(Arrivals::default());
                Reply::Joined(renewer)
            }
            Ok(None) => {
                let fetched = self
                    .begin_history()
                    .and_then(|()| self.refile())
                    .and_then(|()| self.with_fetcher(|fetcher, _| fetcher.root()));
                self.is_store_empty = fetched.as_ref().is_ok_and(|root| root.is_store_empty);
                self.hold(fetched.iter().flat_map(Fetched::keys));
                Reply::Opened(fetched)
            }
            Err(error) => Reply::Opened(Err(error)),
        }
    }

    /// Comes before this session's first load, and does nothing once it has succeeded.
    fn begin_history(&mut self) -> Result<(), StoreError> {
        if let (Some(caps), Some(journal)) = (self.history, self.store.journal()) {
            history::declare(journal, &self.schema, caps)?;
            if self.arrivals.is_none() {
                self.indexing.step(journal, &self.schema)?;
            }
            self.historian.begin(journal, self.arrivals.is_none())?;
        }
        self.history = None;
        Ok(())
    }

    fn refile(&mut self) -> Result<(), StoreError> {
        let refiler = Refiler::new(&self.schema, &self.geography);
        self.world_record = refiler.refile_store(&mut *self.store)?;
        Ok(())
    }

    #[cfg(feature = "files")]
    fn export(&mut self, export: super::cut::Export) {
        let is_worker = self.arrivals.is_some();
        // Other workers may have built on a checkpoint whose reply was lost, so its fate has to be known.
        if is_worker && let Err(SaveError::Store(error)) = self.retry() {
            return export.fail(error);
        }
        export.run(&mut *self.store, &mut self.encoder, self.has_committed, is_worker);
    }

    /// A heartbeat that is stuck is waited for here, and not by the tick.
    fn close(mut self, renewer: Option<LeaseRenewer>) {
        if let Some(journal) = self.store.journal().filter(|_| self.failed.is_none()) {
            self.historian.close(journal);
            // A worker leaves its tail to the others, so that they can have its containers at once.
            if self.arrivals.is_none()
                && self.has_committed
                && let Err(error) = journal::fold_all(journal)
            {
                tracing::warn!("the journal is left for the next start to fold: {error}");
            }
        }
        if self.arrivals.is_some()
            && let Err(error) = self.store.leave()
        {
            tracing::warn!("this worker's leases are left to run out: {error}");
        }
        drop(renewer);
    }

    fn with_fetcher<T>(
        &mut self,
        work: impl FnOnce(&mut Fetcher<'_>, Option<&mut Arrivals>) -> T,
    ) -> T {
        let mut fetcher = Fetcher {
            store: &mut *self.store,
            schema: &self.schema,
            geography: &self.geography,
            is_held: &|key| self.held.contains(&Key::parse(key)),
            is_leaving: &|key| !self.leaving.is_empty() && self.leaving.contains(&Key::parse(key)),
            is_deleted: &|key| !self.deleted.is_empty() && self.deleted.contains(&Key::parse(key)),
            is_worker: self.arrivals.is_some(),
            unused: &mut self.unused.keys,
        };
        work(&mut fetcher, self.arrivals.as_mut())
    }

    fn hold(&mut self, keys: impl Iterator<Item = Key>) {
        self.held.extend(keys.inspect(|key| _ = self.deleted.remove(key)));
    }

    fn fetch(&mut self, request: FetchRequest) -> Reply {
        if self.historian.is_recall_open() {
            return Reply::Fetched(vec![request.refuse(StoreError::Changed("the world".into()))]);
        }
        if let Err(error) = self.begin_history() {
            return Reply::Fetched(vec![request.refuse(error)]);
        }
        let mut all = Vec::new();
        let found = match request {
            FetchRequest::Key(fetch) => {
                let may_set_down = self.arrivals.is_none();
                let mut lookup =
                    self.with_fetcher(|fetcher, _| fetcher.by_key(&fetch, may_set_down));
                // The carrier may be on its way here.
                if let Ok(Lookup::Stranded) = lookup {
                    lookup = self.take_arrivals().and_then(|arrived| {
                        all.push(arrived);
                        self.with_fetcher(|fetcher, _| fetcher.by_key(&fetch, true))
                    });
                }
                if let (Err(StoreError::Backend(_)), Some(arrivals)) = (&lookup, &mut self.arrivals)
                {
                    arrivals.doubt(&fetch);
                }
                FetchReply::Key(fetch.key, lookup)
            }
            request => self.with_fetcher(|fetcher, _| fetcher.answer(request)),
        };
        self.hold(found.fetched().iter().flat_map(Fetched::keys));
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.note(&found);
        }
        self.is_store_empty |= found.fetched().iter().any(|fetched| fetched.is_store_empty);
        let has_opened = matches!(found, FetchReply::Containers(_, Ok(_)));
        all.push(found);
        // What was handed over during the read has had its wake-up already.
        all.extend(has_opened.then(|| self.take_arrivals().ok()).flatten());
        Reply::Fetched(all)
    }

    fn tend(&mut self, errand: Errand) -> Tended {
        let is_failing = self.failed.is_some() || self.begin_history().is_err();
        let keeps_index = !is_failing && errand.upkeep.is_some_and(|duty| duty != Duty::Worker);
        let mut tended = self.historian.tend(&mut *self.store, errand, is_failing);
        if let Some(journal) = self.store.journal().filter(|_| keeps_index) {
            match self.indexing.step(journal, &self.schema) {
                Ok(has_more) => tended.has_more_upkeep |= has_more,
                Err(error) => {
                    tracing::warn!("the index's upkeep has failed, and is tried again: {error}")
                }
            }
        }
        tended
    }

    fn collect(&mut self, round: &Round) -> Result<Collected, StoreError> {
        // Until a checkpoint is known to have committed, another worker may or may not have what it hands over.
        if self.historian.is_recall_open() || self.failed.is_some() {
            return Err(StoreError::Changed("the world".into()));
        }
        let collected = self.with_fetcher(|fetcher, _| round.run(fetcher))?;
        self.hold(collected.keys());
        Ok(collected)
    }

    /// Takes in handovers. After a failure, the next renewal retries.
    fn look(&mut self) -> Reply {
        let arrived = self.take_arrivals();
        if let Err(error) = &arrived
            && !matches!(error, StoreError::Changed(_))
        {
            tracing::warn!("handovers cannot be read: {error}");
        }
        Reply::Fetched(arrived.into_iter().collect())
    }

    fn take_arrivals(&mut self) -> Result<FetchReply, StoreError> {
        if self.historian.is_recall_open() {
            return Ok(FetchReply::Arrivals(Vec::new()));
        }
        let all = self.with_fetcher(|fetcher, arrivals| {
            arrivals.map_or(Ok(Vec::new()), |arrivals| arrivals.take(fetcher))
        })?;
        self.hold(all.iter().flat_map(Fetched::keys));
        Ok(FetchReply::Arrivals(all))
    }

    fn encode(&mut self, cut: Cut) -> Result<Pending, SaveError> {
        (self.frames.is_worker, self.frames.index_id) =
            (self.arrivals.is_some(), self.indexing.id());
        let frames = self.store.journal().map(|_| &mut self.frames);
        let (mut checkpoint, cascade) = cut.encode(&mut self.encoder, frames)?;
        self.hold(checkpoint.saves.iter().map(|record| Key::parse(&record.key)));
        if let Some(arrivals) = &mut self.arrivals {
            self.checkpoints += 1;
            checkpoint.number = self.checkpoints;
            arrivals.add_to(&mut checkpoint);
            let unloaded = checkpoint.saves[cascade.in_play..].iter();
            self.leaving = unloaded.map(|record| Key::parse(&record.key)).collect();
        }
        if self.held.len() > SMALL_WORLD {
            checkpoint.saves.extend(self.world_record.take());
        }
        Ok(Pending { checkpoint, cascade, borrowed: Vec::new() })
    }

    /// Commits the checkpoint that failed last, if one has.
    fn retry(&mut self) -> Result<(), SaveError> {
        self.failed.take().map_or(Ok(()), |pending| self.commit(pending))
    }

    fn commit(&mut self, mut pending: Pending) -> Result<(), SaveError> {
        let Pending { checkpoint, cascade, borrowed } = &mut pending;
        let has_cascade = !cascade.is_settled();
        let settled = cascade.settle(checkpoint, &mut *self.store, &self.geography);
        if has_cascade {
            note_chunk_size(&mut checkpoint.saves[cascade.in_play..], self.geography.chunk_size);
            let saved = checkpoint.saves[cascade.in_play..].iter().map(|record| &record.key);
            let deleted = checkpoint.deletes.iter().map(|(key, _)| key);
            let keys = saved.chain(deleted).map(|key| Key::parse(key));
            borrowed.extend(keys.filter(|key| self.held.insert(key.clone())));
        }
        let settled = settled.and_then(|()| self.keep_founded(checkpoint));
        if let Err(error) = settled.and_then(|()| self.write(checkpoint)) {
            self.failed = Some(pending);
            return Err(error.into());
        }
        (self.has_committed, self.is_store_empty) = (true, false);
        pending.borrowed.iter().for_each(|key| _ = self.held.remove(key));
        let deleted = pending.checkpoint.deletes.iter().map(|(key, _)| Key::parse(key));
        self.deleted.extend(deleted.filter(|key| self.held.contains(key)));
        self.unused.keys.extend(pending.borrowed.iter().map(Key::to_string));
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.note_committed(&pending.checkpoint);
        }
        Ok(())
    }

    fn write(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let has_leases = self.arrivals.is_some() && !checkpoint.released_leases.is_empty();
        if checkpoint.saved() == 0 && checkpoint.deletes.is_empty() && !has_leases {
            return Ok(());
        }
        if self.tombstones >= PURGE_AFTER && self.store.purge().is_ok() {
            self.tombstones = 0;
        }
        self.historian.give_names(&mut *self.store);
        self.store.commit(checkpoint)?;
        self.tombstones += checkpoint.deletes.len();
        Ok(())
    }
}
