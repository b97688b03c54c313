//! The workers of a store in memory, with their leases and handovers.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
    time::Duration,
};

use crate::{
    place::Container,
    store::{Checkpoint, Handover, Inbox, Joining, Member, News, Roster, StoreError},
};

/// Identifies one join of a worker. An id is never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WorkerId(u64);

impl WorkerId {
    pub(super) fn number(self) -> u64 {
        self.0
    }
}

type Clock = Arc<dyn Fn() -> Duration + Send + Sync>;

/// The workers that were live at the last [`expire`](Self::expire), with their leases and handovers.
#[derive(Default)]
pub(super) struct Workers {
    /// With no clock, no worker can join.
    clock: Option<Clock>,
    now: Duration,
    joins: u64,
    workers: BTreeMap<WorkerId, Worker>,
    leases: BTreeMap<Container, WorkerId>,
    /// Each handover with the time at which it was added.
    handovers: BTreeMap<String, (Handover, Duration)>,
}

struct Worker {
    joining: Joining,
    note: String,
    expires_at: Duration,
    last_number: u64,
    committed_at: Option<Duration>,
}

/// The workers to wake, once the store's lock has been released.
#[derive(Default)]
#[must_use]
pub(super) struct Wakes(Vec<(Joining, News)>);

impl Wakes {
    pub(super) fn deliver(self) {
        self.0.into_iter().for_each(|(joining, news)| (joining.wake)(news));
    }
}

impl Workers {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock: Some(clock), ..Self::default() }
    }

    /// The time at the last [`expire`](Self::expire), if there is a clock.
    pub(super) fn now(&self) -> Option<Duration> {
        self.clock.as_ref().map(|_| self.now)
    }

    /// Reads the clock, and deletes the workers, leases and handovers that have expired.
    pub(super) fn expire(&mut self) {
        let Some(clock) = &self.clock else { return };
        self.now = self.now.max(clock());
        let count = self.workers.len();
        self.workers.retain(|_, worker| worker.expires_at > self.now);
        if self.workers.len() < count {
            self.leases.retain(|_, lessee| self.workers.contains_key(lessee));
        }
        self.handovers.retain(|_, (handover, added_at)| {
            self.now - *added_at < Handover::LIFETIME
                || handover.to.as_ref().is_some_and(|to| self.leases.contains_key(to))
        });
    }

    pub(super) fn join(&mut self, joining: &Joining) -> Result<Option<WorkerId>, StoreError> {
        if self.clock.is_none() {
            return Ok(None);
        }
        joining.check()?;
        if self.named(&joining.name).is_some() {
            return Err(StoreError::NameTaken(joining.name.clone()));
        }
        self.joins += 1;
        let worker = Worker {
            joining: joining.clone(),
            note: String::new(),
            expires_at: self.now.saturating_add(joining.lease),
            last_number: 0,
            committed_at: None,
        };
        self.workers.insert(WorkerId(self.joins), worker);
        Ok(Some(WorkerId(self.joins)))
    }

    pub(super) fn leave(&mut self, id: WorkerId) -> Wakes {
        if self.workers.remove(&id).is_none() {
            return Wakes::default();
        }
        self.leases.retain(|_, lessee| *lessee != id);
        Wakes(self.workers.values().map(|peer| (peer.joining.clone(), News::Leases)).collect())
    }

    pub(super) fn renew(&mut self, id: WorkerId, note: &str) -> Result<Roster, StoreError> {
        let worker = self.workers.get_mut(&id).ok_or(StoreError::LeaseLost)?;
        worker.expires_at = self.now.saturating_add(worker.joining.lease);
        note.clone_into(&mut worker.note);
        Ok(self.roster())
    }

    /// The name of a worker that is live.
    pub(super) fn name(&self, id: WorkerId) -> Option<&str> {
        self.workers.get(&id).map(|worker| &*worker.joining.name)
    }

    pub(super) fn check(&self, id: WorkerId) -> Result<(), StoreError> {
        self.name(id).map(drop).ok_or(StoreError::LeaseLost)
    }

    pub(super) fn lease(
        &mut self,
        id: WorkerId,
        containers: &[Container],
    ) -> Result<Vec<Option<String>>, StoreError> {
        self.check(id)?;
        containers.iter().try_for_each(Container::check).map_err(StoreError::backend)?;
        let lessees = containers.iter().map(|container| {
            let lessee = *self.leases.entry(container.clone()).or_insert(id);
            self.name(lessee).filter(|_| lessee != id).map(str::to_owned)
        });
        Ok(lessees.collect())
    }

    /// Checks a checkpoint, and returns whether to write it: false for a repeat.
    pub(super) fn admit(&self, id: WorkerId, checkpoint: &Checkpoint) -> Result<bool, StoreError> {
        let worker = self.workers.get(&id).ok_or(StoreError::LeaseLost)?;
        checkpoint.handovers.iter().try_for_each(Handover::check)?;
        Ok(!(1..=worker.last_number).contains(&checkpoint.number))
    }

    /// Applies everything in a checkpoint except its saves and deletes.
    pub(super) fn commit(&mut self, id: WorkerId, checkpoint: &Checkpoint) -> Wakes {
        if let Some(worker) = self.workers.get_mut(&id) {
            worker.last_number = worker.last_number.max(checkpoint.number);
            worker.committed_at = Some(self.now);
        }
        for (key, epoch) in &checkpoint.received {
            if self.handovers.get(key).is_some_and(|(handover, _)| handover.epoch <= *epoch) {
                self.handovers.remove(key);
            }
        }
        let mut grantees = BTreeSet::new();
        for (container, grantee) in &checkpoint.released_leases {
            if self.leases.get(container) == Some(&id) {
                let grantee = grantee.as_deref().and_then(|name| self.named(name));
                match grantee {
                    Some(grantee) => self.leases.insert(container.clone(), grantee),
                    None => self.leases.remove(container),
                };
                grantees.extend(grantee);
            }
        }
        let mut receivers = BTreeSet::new();
        for handover in &checkpoint.handovers {
            self.handovers.insert(handover.key.clone(), (handover.clone(), self.now));
            receivers.extend(handover.to.as_ref().and_then(|to| self.leases.get(to).copied()));
        }
        let grantees = grantees.into_iter().map(|id| (id, News::Leases));
        let news = grantees.chain(receivers.into_iter().map(|id| (id, News::Handover)));
        Wakes(news.map(|(id, news)| (self.workers[&id].joining.clone(), news)).collect())
    }

    pub(super) fn handovers(&self, id: Option<WorkerId>, inbox: Inbox<'_>) -> Vec<Handover> {
        let is_leased = |to: &Container| id.is_some() && self.leases.get(to) == id.as_ref();
        match inbox {
            Inbox::Leased => {
                let all = self.handovers.values().map(|(handover, _)| handover);
                all.filter(|sent| sent.to.as_ref().is_some_and(is_leased)).cloned().collect()
            }
            Inbox::Keys(keys) => BTreeSet::from_iter(keys)
                .into_iter()
                .filter_map(|key| Some(self.handovers.get(key)?.0.clone()))
                .collect(),
        }
    }

    pub(super) fn roster(&self) -> Roster {
        let leases_of = |id: WorkerId| self.leases.iter().filter(move |lease| *lease.1 == id);
        let mut workers = Vec::from_iter(self.workers.iter().map(|(id, worker)| Member {
            name: worker.joining.name.clone(),
            note: worker.note.clone(),
            time_left: worker.expires_at.saturating_sub(self.now),
            checkpoint_age: worker.committed_at.map(|at| self.now - at),
            leases: leases_of(*id).map(|(container, _)| container.clone()).collect(),
        }));
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        Roster { now: self.now, workers }
    }

    fn named(&self, name: &str) -> Option<WorkerId> {
        self.workers.iter().find(|(_, worker)| worker.joining.name == name).map(|(id, _)| *id)
    }
}

impl fmt::Debug for Workers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.roster().fmt(f)
    }
}
