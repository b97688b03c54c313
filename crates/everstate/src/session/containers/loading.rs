//! Leases containers, reads them in batches, and spawns them a few at a time.

use std::{mem, time::Duration};

use super::Stage;
use crate::{
    Tick,
    checkpoint::Job,
    ledger::Slot,
    place::Container,
    records::{FetchRequest, Fetched},
    session::{CloseError, Event, Report, Session, Sink, Status},
    store::StoreError,
};

/// The most containers in one read.
const BATCH: usize = 256;

/// Once a tick has spawned this many records, the other containers wait for the next. An empty one
/// counts as a record.
const RECORDS_PER_TICK: usize = 1024;

const RETRY_DELAY: Duration = Duration::from_millis(250);

impl<E> Session<E> {
    /// Asks for the leases and the records that are due.
    pub(in crate::session) fn start_containers(&mut self) {
        let (now, saved) =
            (self.now, self.checkpointer.as_ref().map(|checkpointer| checkpointer.saved()));
        let (mut leases, mut reads, mut must_save) = (Vec::new(), Vec::new(), false);
        for (container, state) in &self.containers.states {
            match state.stage {
                _ if state.failure.as_ref().is_some_and(|&(retry_at, _)| now < retry_at) => {}
                _ if self.status != Status::Open && !container.is_root() => {}
                Stage::Wanted if self.may_lease(container) => leases.push(container.clone()),
                Stage::Held(tick) if saved.is_some_and(|saved| saved < tick) => must_save = true,
                Stage::Held(_) => reads.push(container.clone()),
                _ => {}
            }
        }
        leases.iter().for_each(|it| self.containers.set_stage(it, Stage::Leasing, now));
        if let Some(checkpointer) = &mut self.checkpointer {
            must_save.then(|| checkpointer.hurry());
            (!leases.is_empty()).then(|| checkpointer.send(Job::Lease(leases)));
        }
        if reads.is_empty() || self.containers.is_reading || self.containers.queue.len() >= BATCH {
            return;
        }
        // The root is the least of all, and is read by itself. Otherwise players come first.
        match reads[0].is_root() {
            true => reads.truncate(1),
            false => reads.sort_by_key(|container| !self.containers.near.contains_key(container)),
        }
        reads.truncate(BATCH);
        reads.iter().for_each(|it| self.containers.set_stage(it, Stage::Reading, now));
        self.containers.is_reading = true;
        // No other worker opens before the first has, so that one has the store to itself until then.
        let is_first = self.status == Status::Opening && !self.has_open_neighbour();
        match &mut self.checkpointer {
            Some(checkpointer) if is_first && self.workers.is_some() => {
                checkpointer.send(Job::OpenRoot)
            }
            _ => self.ask(FetchRequest::Containers(reads)),
        }
    }

    pub(in crate::session) fn take_leases(
        &mut self,
        containers: Vec<Container>,
        holders: Result<Vec<Option<String>>, StoreError>,
    ) {
        let holders = match holders {
            Ok(holders) => holders,
            Err(error) => return self.fail_containers(containers, Stage::Leasing, &error),
        };
        for (container, holder) in containers.iter().zip(holders) {
            let held = self.containers.held(container);
            self.containers.set_stage(
                container,
                holder.as_ref().map_or(held, |_| Stage::Wanted),
                self.now,
            );
            self.containers.states.get_mut(container).into_iter().for_each(|it| it.failure = None);
            self.workers.iter_mut().for_each(|it| it.note_holder(container, holder.as_deref()));
        }
        self.start_containers();
    }

    pub(in crate::session) fn take_containers(
        &mut self,
        containers: Vec<Container>,
        fetched: Result<Vec<Fetched>, StoreError>,
    ) {
        self.containers.is_reading = false;
        let all = match fetched {
            Ok(all) => all,
            Err(StoreError::Changed(_)) => {
                // One that is opening takes no cuts, and has let go of nothing.
                let is_open = self.status == Status::Open;
                let held = Stage::Held(if is_open { self.ledger.tick } else { Tick(0) });
                for container in containers {
                    if self.containers.stage(&container) == Some(&Stage::Reading) {
                        self.containers.set_stage(&container, held.clone(), self.now);
                    }
                }
                return;
            }
            Err(error) => return self.fail_containers(containers, Stage::Reading, &error),
        };
        for (container, fetched) in containers.into_iter().zip(all) {
            match self.containers.stage(&container) {
                Some(Stage::Reading) => self.containers.queue.push_back((container, fetched)),
                _ => self.forget_unused(&fetched),
            }
        }
    }

    fn fail_containers(&mut self, containers: Vec<Container>, stage: Stage, error: &StoreError) {
        if let StoreError::LeaseLost = error {
            return self.lose_lease();
        }
        for container in containers {
            if self.containers.stage(&container) == Some(&stage) {
                let held = self.containers.held(&container);
                let next = if stage == Stage::Leasing { Stage::Wanted } else { held };
                self.containers.set_stage(&container, next, self.now);
                self.note_failure(container, error);
            }
        }
    }

    /// A checkpoint has failed, which the containers that entities have left with cannot do without.
    pub(in crate::session) fn fail_held_containers(&mut self, error: &StoreError) {
        let saved = self.saved_tick().unwrap_or_default();
        let is_waiting = |stage: &Stage| matches!(stage, Stage::Held(tick) if *tick > saved);
        let waiting = self.containers.states.iter().filter(|it| is_waiting(&it.1.stage));
        for container in Vec::from_iter(waiting.map(|it| it.0.clone())) {
            self.note_failure(container, error);
        }
    }

    fn note_failure(&mut self, container: Container, error: &StoreError) {
        if let Some(state) = self.containers.states.get_mut(&container)
            && state.failure.replace((self.now + RETRY_DELAY, error.clone())).is_none()
        {
            tracing::error!("{container} cannot be loaded, and is tried again: {error}");
            self.events
                .push_back(Event::ContainerFailed { container, error: error.clone().into() });
        }
    }

    /// Spawns containers that have been read, as far as this tick allows.
    pub(in crate::session) fn spawn_containers(&mut self, sink: &mut dyn Sink) {
        while self.containers.spawned < RECORDS_PER_TICK
            && self.is_live_authority()
            && let Some((container, fetched)) = self.containers.queue.pop_front()
        {
            self.containers.spawned += fetched.records.len().max(1);
            match (container.is_root(), fetched.obstacle.clone()) {
                (_, Some((key, cause))) => self.abort(CloseError::Unreadable { key, cause }),
                (true, _) if self.status == Status::Opening => {
                    let is_new = fetched.is_store_empty && !self.has_founded_neighbour();
                    self.finish_opening(&fetched, is_new, sink);
                }
                (is_root, _) => {
                    let (slots, report) = self.spawn_container(&fetched, is_root, sink);
                    self.announce_container(container, &slots, report);
                }
            }
        }
    }

    pub(in crate::session) fn spawn_container(
        &mut self,
        fetched: &Fetched,
        is_root: bool,
        sink: &mut dyn Sink,
    ) -> (Vec<Slot>, Report) {
        let (restored, notes) = self.restore(fetched, sink);
        if is_root {
            self.add_singletons(fetched, sink);
            if let Some(checkpointer) = &mut self.checkpointer {
                (checkpointer.is_mirror, checkpointer.is_store_empty) =
                    (false, fetched.is_store_empty);
            }
        }
        self.arrive_with(fetched, &restored, sink);
        let unreadable = fetched.unreadable.clone();
        let report = Report { is_new: false, restored: restored.len(), unreadable, notes };
        (restored, report)
    }

    pub(in crate::session) fn announce_container(
        &mut self,
        container: Container,
        slots: &[Slot],
        report: Report,
    ) {
        self.containers.set_stage(&container, Stage::Loaded, self.now);
        self.scenes.note_loaded(&container);
        if let Some(state) = self.containers.states.get_mut(&container) {
            (state.failure, state.needed_at) = (None, self.now);
        }
        let spawned = slots.iter().filter(|&&slot| self.ledger.singleton_of(slot).is_none());
        let entities = spawned.map(|&slot| self.ledger.tables.row(slot).handle).collect();
        self.events.push_back(Event::ContainerLoaded { container, entities, report });
    }

    pub(in crate::session) fn renew_spawn_budget(&mut self) {
        self.containers.spawned = 0;
    }

    /// Another world has taken the place of this one, so that each has to be loaded again.
    #[cfg(feature = "files")]
    pub(in crate::session) fn reload_containers(&mut self) {
        self.containers.queue.clear();
        for container in Vec::from_iter(self.containers.states.keys().cloned()) {
            let unloaded = self.has_container(&container).then(|| container.clone());
            self.events.extend(unloaded.map(Event::ContainerUnloaded));
            self.containers.set_stage(&container, Stage::Held(Tick(0)), self.now);
        }
        // The players of the world that has gone are no reason to load anything.
        self.forget_outlooks();
        let super::Containers { states, requests, .. } = &mut self.containers;
        states.retain(|container, _| container.is_root() || requests.contains_key(container));
    }

    /// Spawns what another worker has handed over, unless its container has gone meanwhile.
    pub(in crate::session) fn take_arrivals(&mut self, all: Vec<Fetched>, sink: &mut dyn Sink) {
        for mut fetched in all {
            let container = fetched.records.first().map(|root| root.container());
            let stage = container.as_ref().and_then(|container| self.containers.stage(container));
            // One that is being emptied may yet be needed again. If not, they leave with the rest.
            let is_emptying = matches!(stage, Some(Stage::Emptying { .. }));
            let is_here = is_emptying || matches!(stage, Some(Stage::Reading | Stage::Loaded));
            if self.status == Status::Open && is_here {
                let (slots, _) = self.restore(&fetched, sink);
                self.placing.strays.extend(slots.first().filter(|_| is_emptying));
                self.arrive(&slots, sink);
            }
            self.forget_unused(&fetched);
            for (key, cause) in mem::take(&mut fetched.unreadable) {
                self.events.push_back(Event::LoadFailed { key, client: None, error: cause.into() });
            }
        }
    }
}
