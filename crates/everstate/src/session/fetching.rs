//! Asks the store, or the unloaded records in memory, for records, and passes each answer to what waits for it.

use std::mem;

use super::{CloseError, Event, Session, Sink, Status};
use crate::{
    checkpoint::{Job, Outcome, Reply},
    records::{FetchReply, FetchRequest, Fetched, Fetcher, note_chunk_size},
    store::{Checkpoint, Store, StoreError, goes_with_lease},
};

impl<E> Session<E> {
    pub(super) fn ask(&mut self, ask: FetchRequest) {
        let Some(checkpointer) = &mut self.checkpointer else {
            let mut fetcher = Fetcher {
                store: &mut self.unloaded,
                schema: &self.ledger.tables.schema,
                geography: &self.ledger.tables.geography,
                is_held: &|key| self.ledger.is_present(key),
                is_leaving: &|_| false,
                is_deleted: &|_| false,
                is_worker: false,
                unused: &mut Default::default(),
            };
            return self.found.push_back(fetcher.answer(ask));
        };
        checkpointer.send(Job::Fetch(ask));
    }

    /// Starts what has been asked for. The checkpointer knows of every unload and despawn up to now.
    pub(super) fn start_fetches(&mut self, sink: &mut dyn Sink) {
        self.renew_spawn_budget();
        // With no store, each is answered at once. The game is to hear of a container, and place its
        // scene entities, before they are woken and before anyone is put back aboard one.
        if !mem::take(&mut self.scenes.is_resting) {
            self.start_scenes();
            self.take_found(sink);
            self.start_loads(sink);
        }
        self.start_containers();
        self.take_found(sink);
        self.advance_readings();
    }

    /// A fetch that fails with [`StoreError::Changed`] has only met an entity that is between workers or
    /// is being mended, and is made again.
    pub(super) fn take_found(&mut self, sink: &mut dyn Sink) {
        while let Some(found) = self.found.pop_front() {
            match found {
                _ if !self.is_live_authority() => {}
                FetchReply::Key(key, lookup) => self.finish_load(&key, lookup, sink),
                FetchReply::Containers(containers, fetched) => {
                    self.take_containers(containers, fetched);
                    // A worker opens with its root, and what has been handed over may follow that.
                    self.spawn_containers(sink);
                }
                FetchReply::Scenes(keys, fetched) => self.take_scenes(keys, fetched, sink),
                FetchReply::Arrivals(all) => self.take_arrivals(all, sink),
            }
        }
    }

    /// Lets go of whatever was claimed for a fetch and has not come into play.
    pub(super) fn forget_unused(&mut self, fetched: &Fetched) {
        let Some(checkpointer) = &mut self.checkpointer else {
            return;
        };
        for (key, epoch) in fetched.vacant.iter().filter(|it| !goes_with_lease(&it.0)) {
            if !self.ledger.is_present(key) && !checkpointer.is_pending(key) {
                checkpointer.abandon((self.now, self.ledger.tick), key, *epoch);
            }
        }
        let unused = fetched
            .keys()
            .filter(|key| !self.ledger.is_present(key) && !checkpointer.is_pending(key));
        let unused = Vec::from_iter(unused.cloned());
        if !unused.is_empty() {
            checkpointer.send(Job::Forget { stored: unused, deleted: Vec::new() });
        }
    }

    /// With no store, does at once what a checkpoint would for the places that this tick has ended.
    pub(super) fn settle_unloaded(&mut self) {
        let has_destroyed = !self.ledger.destroyed.is_empty()
            && (self.ledger.has_placements || !self.unloaded.records.is_empty());
        if self.checkpointer.is_some() || (!has_destroyed && self.cascade.is_settled()) {
            return;
        }
        let (mut checkpoint, geography) = (Checkpoint::default(), &self.ledger.tables.geography);
        let mut cascade = mem::take(&mut self.cascade);
        self.ledger.destroyed.iter().for_each(|it| cascade.destroy(it, geography, &mut checkpoint));
        // `UnloadedRecords` never fails.
        let _ = cascade.settle(&mut checkpoint, &mut self.unloaded, geography);
        note_chunk_size(&mut checkpoint.saves, geography.chunk_size);
        let _ = self.unloaded.commit(&checkpoint);
        self.note_unloaded_change();
    }

    pub(super) fn receive_from_store(&mut self, sink: &mut dyn Sink) {
        while let Some(outcome) =
            self.checkpointer.as_mut().and_then(|it| it.poll(self.now, &self.ledger))
        {
            match outcome {
                Outcome::Reply(reply) => self.take_reply(reply, sink),
                Outcome::Saved(tick) => {
                    self.leaving.retry();
                    self.note_releases(tick);
                    self.containers.departures.retain(|_, since| *since > tick);
                    self.events.push_back(Event::Saved(tick));
                }
                Outcome::Failed(error) => self.checkpoint_failed(error),
                Outcome::Crashed => {
                    let error = StoreError::backend("the store's thread has panicked");
                    self.abort(CloseError::Store(error));
                    self.finish_closing();
                }
            }
        }
        self.spawn_containers(sink);
    }

    fn take_reply(&mut self, reply: Reply, sink: &mut dyn Sink) {
        match reply {
            Reply::Closed => self.finish_closing(),
            Reply::Opened(Err(StoreError::Changed(_))) => {
                self.checkpointer
                    .iter_mut()
                    .for_each(|checkpointer| checkpointer.send(Job::Open(None)));
            }
            Reply::Opened(Err(error)) => self.fail_to_open(error),
            _ if !self.is_live_authority() => {}
            Reply::Opened(Ok(fetched)) if self.status == Status::Opening => {
                self.stand_alone();
                self.finish_opening(&fetched, fetched.is_store_empty, sink);
            }
            Reply::Joined(renewer) => self.join(renewer),
            Reply::Fetched(all) => {
                self.found.extend(all);
                self.take_found(sink);
            }
            Reply::Leased(containers, holders) => self.take_leases(containers, holders),
            Reply::Mirrored(fetched) => self.take_mirror(fetched, sink),
            Reply::Accounts { asked, stored } => self.take_accounts(asked, stored),
            Reply::Read(page) => self.take_page(page),
            Reply::Opened(Ok(_)) | Reply::Committed(_) | Reply::Nothing => {}
        }
    }
}
