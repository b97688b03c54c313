//! A server's or a host's side of a session: its four parts, and the order in which they work.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{
    closing::{Closing, Phase},
    no_engine::NoEngine,
    settings::{Settings, WallClock},
};
use crate::{
    ClientId, Role,
    checkpoint::{Checkpointer, Job, Outcome, Reply},
    cluster::{Cluster, LowerParts, NameWait, RedirectCause},
    event::{CloseError, Event, Status},
    ledger::{Sink, Slot},
    net::{Admission, Rewinding, ServerNet, ServerSteps},
    persistence::Persistence,
    place::Container,
    records::{Encoder, Fetched},
    residency::{Clients, Membership, Residency, ResidencyView},
    runtime::IS_BROWSER,
    save_error::SaveError,
    store::{Joining, StoreError},
    sync::Interest,
    world_state::WorldState,
};
#[cfg(feature = "files")]
use crate::{event::FileEvent, persistence::FileOutcome};

/// How far the machine's clock may differ from the session's own before the world's clock follows it.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

pub(super) struct Authority {
    pub(super) net: ServerNet,
    pub(super) persistence: Persistence,
    pub(super) residency: Residency,
    /// None unless the session has joined other workers.
    pub(super) cluster: Option<Cluster>,
    name_wait: NameWait,
    closing: Closing,
    keeps_last_tick: bool,
    wall_clock: WallClock,
}

/// The clients, as loads see them.
struct LoadClients<'a> {
    net: &'a mut ServerNet,
    cluster: Option<&'a Cluster>,
}

impl Clients for LoadClients<'_> {
    fn is_connected(&self, client: ClientId) -> bool {
        self.net.is_connected(client)
    }

    fn account(&self, client: ClientId) -> Option<&str> {
        self.net.account(client)
    }

    fn redirect(&mut self, world: &mut WorldState, client: ClientId, worker: &str) -> bool {
        let Some(cluster) = self.cluster else { return false };
        let can_go = cluster.can_redirect(world.now, self.net, client, worker);
        if can_go {
            cluster.redirect(world, self.net, client, Some(worker), RedirectCause::Alone);
        }
        can_go
    }
}

impl Authority {
    pub(super) fn open(world: &mut WorldState, settings: Settings) -> Self {
        // A host's own player could not be sent to another worker.
        let may_join = settings.role == Role::Server
            && !settings.worker.is_empty()
            && settings.store.is_some();
        let joining = may_join.then(|| Joining::new(&settings.worker, settings.lease));
        let membership = if may_join { Membership::Joining } else { Membership::Sole };
        let encoder = Encoder::new(&settings.worker);
        let checkpointer = settings.store.map(|open| {
            let interval = settings.checkpoint_interval;
            Checkpointer::open(
                &world.executor,
                &world.ledger,
                open,
                joining,
                encoder.clone(),
                interval,
                settings.history,
            )
        });
        let admission = Admission {
            limits: settings.limits,
            checks_logins: settings.checks_logins,
            last_client: settings.last_client,
            login: settings.login,
            player_key: settings.player_key,
        };
        let rewinding = Rewinding {
            most: settings.max_lag_compensation,
            interpolation_delay: settings.interpolation_delay,
        };
        let steps = ServerSteps::new(&world.ledger.tables.schema, rewinding);
        #[cfg_attr(not(feature = "files"), expect(unused_mut))]
        let mut authority = Self {
            net: ServerNet::new(settings.role, admission, Interest::new(settings.view), steps),
            persistence: Persistence::new(checkpointer, encoder),
            residency: Residency::new(membership, settings.load_budget, settings.letter_limit),
            cluster: None,
            name_wait: NameWait::default(),
            closing: Closing::new(settings.closing_time),
            keeps_last_tick: settings.keeps_last_tick,
            wall_clock: settings.wall_clock,
        };
        #[cfg(feature = "files")]
        {
            let opened =
                authority.persistence.files().open(world, settings.files, &settings.worker);
            authority.close_on_error(world, opened.map_err(CloseError::File));
        }
        authority
    }

    pub(super) fn receive(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        if !world.executor.runs_by_itself() {
            self.wait(world);
        }
        let _busy = self.persistence.keep_lease_while_busy(&world.ledger, 0);
        // Workers go by their store's clock.
        if self.residency.containers().leases().membership == Membership::Sole {
            self.follow_wall_clock(world);
        }
        if world.status == Status::Opening
            && !self.persistence.has_store()
            && !self.persistence.has_file_jobs()
        {
            self.finish_opening(world, &Fetched::default(), true, sink);
        }
        #[cfg(feature = "files")]
        self.receive_from_files(world, sink);
        self.keep_lease(world);
        self.check_lease(world);
        let clients = &mut LoadClients { net: &mut self.net, cluster: self.cluster.as_ref() };
        self.residency.with(world, &mut self.persistence).finish_served_loads(clients, sink);
        self.receive_from_store(world, sink);
        self.net.receive(world, sink);
        self.advance_logins(world);
        self.advance_closing(world);
    }

    pub(super) fn tick(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        let _busy = self.persistence.keep_lease_while_busy(&world.ledger, 0);
        self.check_lease(world);
        if !world.is_open() {
            return;
        }
        // The ledger becomes a world that can be saved.
        self.residency.begin_tick(world, sink);
        self.residency.placing().undo_refused_writes(world, sink);
        world.follow_unknown_data();
        let travellers = self.residency_in(world).unload_leavers(sink);
        self.persistence.settle(&world.ledger);
        world.ledger.collect_stand_ins(sink);

        // Clients are sent the tick, and follow the players that have left.
        self.send(world);
        if let Some(cluster) = &self.cluster {
            for (client, container) in &travellers.clients {
                let worker = self.residency.containers().holder(container).map(String::as_str);
                cluster.redirect(world, &mut self.net, *client, worker, RedirectCause::WithPlayer);
            }
        }

        // The ledger is cut, for whatever is due to be saved.
        if self.persistence.take_checkpoint_request() {
            self.residency.placing().save_drift(&mut world.ledger);
        }
        if !self.persistence.has_store() {
            self.persistence.save_clock(world, false);
        }
        #[cfg(feature = "files")]
        self.persistence.files().start_due(world, false);
        self.end_tick(world, &travellers.slots);
        self.keep_last_tick(world);

        // What follows belongs to the next tick.
        self.residency_in(world).dismiss(&travellers.slots, sink);
        #[cfg(feature = "files")]
        self.apply_files(world, sink);
        self.residency_in(world).sweep();
        if let Some(store) = self.persistence.store_mut() {
            store.tend(world.now);
        }
        if let (Some(cluster), mut parts) = self.split(world) {
            cluster.advance_drain(&mut parts);
        }
        let clients = &mut LoadClients { net: &mut self.net, cluster: self.cluster.as_ref() };
        let started =
            self.residency.with(world, &mut self.persistence).start_fetches(clients, sink);
        self.close_on_error(world, started);
        self.persistence.advance_searches(world, sink);
    }

    fn follow_wall_clock(&self, world: &mut WorldState) {
        world.clock.follow(world.now, [(self.wall_clock)(); 2], CLOCK_SLACK);
    }

    fn send(&mut self, world: &mut WorldState) {
        self.net.send(world, |client| self.residency.is_loading_for(client));
    }

    /// The slots in `gone` are still in the ledger, and their records are among the pending writes.
    fn end_tick(&mut self, world: &mut WorldState, gone: &[Slot]) {
        let is_mirror =
            self.cluster.is_some() && !self.residency.containers().is_loaded(&Container::root());
        self.persistence.end_tick(world, gone, is_mirror);
        world.ledger.end_tick();
    }

    fn keep_last_tick(&mut self, world: &mut WorldState) {
        self.persistence.release_last_tick();
        // An entity in a container that is not this worker's would have to be handed over first.
        if self.keeps_last_tick && !(self.cluster.is_some() && self.residency.has_strays()) {
            self.persistence.keep_last_tick(&mut world.ledger);
        }
    }

    pub(super) fn residency_in<'a>(&'a mut self, world: &'a mut WorldState) -> ResidencyView<'a> {
        self.residency.with(world, &mut self.persistence)
    }

    /// The cluster, and the parts that it works on.
    fn split<'a>(
        &'a mut self,
        world: &'a mut WorldState,
    ) -> (&'a mut Option<Cluster>, LowerParts<'a>) {
        let Self { net, persistence, residency, cluster, .. } = self;
        (cluster, LowerParts { world, net, persistence, residency })
    }

    /// Closes the world if a part has found that it cannot go on.
    fn close_on_error(&mut self, world: &mut WorldState, result: Result<(), CloseError>) {
        match result {
            Ok(()) => {}
            // A worker that is closing finds out from its last checkpoint.
            Err(CloseError::LeaseLost) if !world.is_live() => {}
            Err(CloseError::LeaseLost) => {
                self.abort(world, CloseError::LeaseLost);
                if let Some(cluster) = &mut self.cluster {
                    cluster.finish_drain(world);
                }
            }
            Err(error) => self.abort(world, error),
        }
    }

    fn finish_opening(
        &mut self,
        world: &mut WorldState,
        root: &Fetched,
        is_new: bool,
        sink: &mut dyn Sink,
    ) {
        match self.residency_in(world).open(root, is_new, sink) {
            Ok(()) if world.role() == Role::Host => self.net.admit_host(world),
            opened => self.close_on_error(world, opened),
        }
    }

    fn keep_lease(&mut self, world: &mut WorldState) {
        if let Some(store) = self.persistence.store_mut() {
            self.name_wait.retry_if_due(world, store);
        }
        if let (Some(cluster), mut parts) = self.split(world) {
            let renewed = cluster.take_renewal(&mut parts);
            self.close_on_error(world, renewed);
        }
        if let (Some(cluster), mut parts) = self.split(world) {
            cluster.renew_if_due(&mut parts);
        }
    }

    fn check_lease(&mut self, world: &mut WorldState) {
        if let Some(cluster) = &self.cluster {
            self.close_on_error(world, cluster.check_lease(world.now));
        }
    }

    fn advance_logins(&mut self, world: &mut WorldState) {
        if let Some(entries) = self.net.accounts_to_look_up(world.now)
            && let asked = entries.len()
            && let Some(stored) = self.persistence.look_up_accounts(entries)
        {
            self.net.take_accounts(world, asked, stored);
        }
        self.net.admit_overdue(world);
    }

    // The store.

    fn receive_from_store(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        while let Some(outcome) = self.persistence.poll(world) {
            match outcome {
                Outcome::Reply(reply) => {
                    let taken = self.take_reply(world, reply, sink);
                    self.close_on_error(world, taken);
                }
                Outcome::Saved(tick) => {
                    self.residency.note_saved(tick);
                    world.emit(Event::Saved(tick));
                }
                Outcome::Failed(error) => {
                    self.residency_in(world).note_save_failed(&error);
                    let judged = self.judge_failure(world, error);
                    self.close_on_error(world, judged);
                }
                Outcome::Crashed => {
                    let error = StoreError::backend("the store's thread has panicked");
                    self.abort(world, CloseError::Store(error));
                    self.finish_closing(world);
                }
            }
        }
        let spawned = self.residency_in(world).spawn_containers(sink);
        self.close_on_error(world, spawned);
    }

    fn take_reply(
        &mut self,
        world: &mut WorldState,
        reply: Reply,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        let Some(store) = self.persistence.store_mut() else {
            return Ok(());
        };
        match reply {
            Reply::Closed => self.finish_closing(world),
            Reply::Opened(Err(StoreError::Changed(_))) => store.send(Job::Open(None)),
            Reply::Opened(Err(error)) => self.name_wait.note_failure(world, store, error)?,
            _ if !world.is_live() => {}
            Reply::Opened(Ok(root)) if world.status == Status::Opening => {
                store.joining = None;
                self.residency.containers_mut().stand_alone();
                self.follow_wall_clock(world);
                self.finish_opening(world, &root, root.is_store_empty, sink);
            }
            Reply::Joined(renewer) => {
                let joining = store.joining.clone();
                let (cluster, mut parts) = self.split(world);
                *cluster = joining.map(|joining| Cluster::join(&mut parts, joining, renewer));
            }
            Reply::Fetched(all) => {
                let clients =
                    &mut LoadClients { net: &mut self.net, cluster: self.cluster.as_ref() };
                let mut residency = self.residency.with(world, &mut self.persistence);
                for reply in all {
                    residency.take_fetched(clients, reply, sink)?;
                }
            }
            Reply::Leased(containers, holders) => {
                self.residency_in(world).take_leases(containers, holders)?;
            }
            Reply::Mirrored(fetched) => {
                if let (Some(cluster), mut parts) = self.split(world) {
                    cluster.take_mirror(&mut parts, fetched, sink)?;
                }
            }
            Reply::Tended(tended) => {
                tended.news.into_iter().for_each(|news| self.residency.take_recall_news(news));
                for outcome in tended.rewinds {
                    world.emit(outcome.map_or_else(Event::RewindFailed, Event::Rewound));
                }
            }
            Reply::Searched(step) => self.persistence.take_searched(world, step, sink),
            Reply::Collected(collected) => self.residency_in(world).take_collected(collected),
            Reply::Accounts { asked, stored } => self.net.take_accounts(world, asked, stored),
            Reply::Read(page) => {
                if let Some(survey) = self.persistence.take_page(world, page) {
                    self.residency.take_survey(survey);
                }
            }
            Reply::Opened(Ok(_)) | Reply::Committed(_) | Reply::Nothing => {}
        }
        Ok(())
    }

    /// Fails unless a checkpoint that has failed is to be retried.
    fn judge_failure(&self, world: &WorldState, error: SaveError) -> Result<(), CloseError> {
        let Some(store) = self.persistence.store() else {
            return Ok(());
        };
        // A stale writer's world is no longer the real one, and no retry can make it so.
        let is_stale =
            matches!(error, SaveError::Store(StoreError::Stale { .. } | StoreError::LeaseLost));
        if is_stale && self.cluster.is_some() && world.is_open() {
            return Err(CloseError::LeaseLost);
        }
        // While a world closes nothing but the store can change, so only its failures are worth waiting out.
        let is_hopeless = !matches!(error, SaveError::Store(_)) && store.failures() > 1;
        if is_stale || self.closing.gives_up(world.now, is_hopeless) {
            let keys = store.unsaved_keys(&world.ledger.tables);
            return Err(CloseError::Unsaved { keys, cause: error });
        }
        Ok(())
    }

    /// Blocks until the store and the files are done with all that they were given.
    pub(super) fn wait(&mut self, world: &WorldState) {
        // The last checkpoint of a large world can take longer than a lease.
        let is_closing = world.status == Status::Closing;
        let _busy = is_closing.then(|| self.persistence.keep_lease_while_busy(&world.ledger, 0));
        self.persistence.wait();
        if let Some(cluster) = &mut self.cluster {
            cluster.wait_for_renewal();
        }
    }

    // World files.

    #[cfg(feature = "files")]
    fn receive_from_files(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        while let Some(outcome) = self.persistence.files().poll(world) {
            match outcome {
                FileOutcome::Opened(None) => {
                    self.finish_opening(world, &Fetched::default(), true, sink)
                }
                FileOutcome::Opened(Some(loaded)) => {
                    self.finish_opening(world, &loaded.fetched, false, sink);
                    self.persistence.files().discard(&world.ledger, loaded);
                }
                FileOutcome::NotOpened(error) => self.abort(world, CloseError::File(error)),
                FileOutcome::Saved => self.residency.retry_unloads(),
                FileOutcome::LastSaveFailed(error) => {
                    self.closing.note_error(CloseError::File(error))
                }
            }
        }
    }

    #[cfg(feature = "files")]
    fn apply_files(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        let Self { net, persistence, residency, .. } = self;
        for (path, mut loaded) in persistence.files().take_loaded() {
            if !loaded.fetched.is_copy {
                persistence.files().keep_replaced(&mut world.ledger, &loaded.header);
                residency.with(world, persistence).clear(&loaded.fetched, sink);
                persistence.release_last_tick();
                for name in persistence.files().replace_world(world, &mut loaded) {
                    net.revoke_account(world, &name);
                }
            }
            let (entities, report) =
                residency.with(world, persistence).spawn_file(&loaded.fetched, sink);
            let header = std::mem::take(&mut loaded.header);
            world.emit(Event::File(FileEvent::Loaded { path, header, entities, report }));
            persistence.files().discard(&world.ledger, loaded);
        }
    }

    // Closing: the last checkpoint, and then the release of the store.

    pub(super) fn close(&mut self, world: &mut WorldState) {
        if self.residency.is_torn(world) {
            return self.abort(world, CloseError::Interrupted);
        }
        let _busy = self.persistence.keep_lease_while_busy(&world.ledger, 0);
        self.persistence.release_last_tick();
        match world.status {
            Status::Open => {
                self.residency.placing().undo_refused_writes(world, &mut NoEngine);
                world.follow_unknown_data();
                let gone = self.residency_in(world).prepare_last_cut(&mut NoEngine);
                self.persistence.settle(&world.ledger);
                if self.net.has_outgoing() {
                    self.send(world);
                }
                self.save_and_leave(world, &gone);
            }
            Status::Opening => {
                self.leave(world);
                self.release(world);
            }
            Status::Closing | Status::Closed => {}
        }
    }

    pub(super) fn abort(&mut self, world: &mut WorldState, error: CloseError) {
        if world.status == Status::Closed {
            return;
        }
        self.closing.note_error(error);
        if let Phase::NotBegun | Phase::Saving { .. } = self.closing.phase {
            self.leave(world);
            self.release(world);
        }
    }

    pub(super) fn can_be_rescued(&self, world: &WorldState) -> bool {
        world.status == Status::Closing || (world.is_open() && self.persistence.has_last_tick())
    }

    /// Closes the world as it was at its last tick, and blocks until that is saved or has been given up.
    pub(super) fn rescue(
        &mut self,
        world: &mut WorldState,
        now: Duration,
    ) -> Result<(), CloseError> {
        if !self.can_be_rescued(world) {
            return Ok(());
        }
        if world.is_open() {
            world.now = now;
            self.persistence.rewind(&mut world.ledger);
            self.residency_in(world).set_letter_aside();
            self.save_and_leave(world, &[]);
        }
        // A browser finishes the save by itself.
        if IS_BROWSER {
            return Ok(());
        }
        let start = Instant::now();
        while world.status != Status::Closed {
            thread::sleep(Duration::from_millis(1));
            self.wait(world);
            world.now = now + start.elapsed();
            self.receive(world, &mut NoEngine);
        }
        match world.events.pop_back() {
            Some(Event::Closed(result)) => result,
            _ => Ok(()),
        }
    }

    /// Takes the last cut of an open world. The slots in `gone` are still in the ledger, and their records are
    /// among the pending writes.
    fn save_and_leave(&mut self, world: &mut WorldState, gone: &[Slot]) {
        world.ledger.settle_motions();
        self.residency.placing().save_drift(&mut world.ledger);
        self.persistence.save_clock(world, true);
        #[cfg(feature = "files")]
        self.persistence.files().start_due(world, true);
        let Some(store) = self.persistence.store_mut() else {
            self.leave(world);
            return self.release(world);
        };
        store.request_last(world.ledger.tick);
        self.closing.phase = Phase::Saving { tick: world.ledger.tick, since: world.now };
        self.end_tick(world, gone);
        self.leave(world);
    }

    fn advance_closing(&mut self, world: &mut WorldState) {
        match (self.closing.phase, self.persistence.store_mut()) {
            (Phase::Released, _) => self.finish_closing(world),
            (Phase::Saving { tick, .. }, Some(store)) if store.saved() < tick => {
                store.advance(world.now, &mut world.ledger, tick)
            }
            (Phase::Saving { .. }, _) => self.release(world),
            (Phase::NotBegun | Phase::Releasing, _) => {}
        }
    }

    /// Ends every connection, and refuses all that the game still waits for.
    fn leave(&mut self, world: &mut WorldState) {
        self.net.close(world, self.closing.has_failed());
        world.status = Status::Closing;
        self.residency.cancel_loads(world);
        self.persistence.cancel_requests(world);
    }

    fn release(&mut self, world: &mut WorldState) {
        if !self.persistence.has_store() {
            return self.finish_closing(world);
        }
        self.closing.phase = Phase::Releasing;
        self.persistence.close_store(self.cluster.as_mut().and_then(Cluster::take_renewer));
    }

    fn finish_closing(&mut self, world: &mut WorldState) {
        self.closing.phase = Phase::Released;
        if world.status != Status::Closed && !self.persistence.has_file_jobs() {
            #[cfg(feature = "files")]
            self.persistence.files().release();
            world.status = Status::Closed;
            self.residency_in(world).end_retirements();
            world.emit(Event::Closed(self.closing.take_result()));
        }
    }
}
