//! Gives containers to other workers, and sends clients after their players.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Neighbour, Workers, balance};
use crate::{
    ClientId,
    checkpoint::ContainerRelease,
    place::Container,
    session::{
        Event, Session, Status,
        containers::{Stage, Standing},
    },
};

/// Why a client is sent to another worker.
#[derive(Debug, Clone, Copy)]
pub(in crate::session) enum RedirectCause {
    /// Its player is being handed over.
    WithPlayer,
    /// Its player is thought to be there, or it has none.
    Alone,
}

impl RedirectCause {
    /// How long that worker keeps it before sending it on.
    fn stay(self) -> Duration {
        match self {
            // It can be there before the checkpoint that brings its player.
            Self::WithPlayer => Duration::from_secs(1),
            // Two workers whose rosters differ must not use up its hops between them.
            Self::Alone => Duration::from_millis(150),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Drain {
    No,
    Begun,
    /// The game has been told.
    Done,
}

impl Workers {
    /// Those that can take containers and clients, in the order of their names.
    fn heirs(&self) -> impl Iterator<Item = (&String, &Neighbour)> {
        self.others.iter().filter(|(_, it)| it.note.open && !it.note.draining && !it.is_late)
    }

    /// The last worker of a world goes on as ever.
    pub(super) fn is_draining(&self) -> bool {
        self.drain != Drain::No && self.heirs().next().is_some()
    }
}

impl<E> Session<E> {
    /// Hands every container and every client to the other workers, and takes no more.
    /// [`Event::Drained`] follows, at once if there is no other worker or the world is not open, and
    /// also if the lease is lost meanwhile.
    pub fn drain(&mut self) {
        match &mut self.workers {
            Some(workers) if self.status == Status::Open => {
                workers.drain = Drain::Begun;
                workers.hurry();
            }
            _ => self.events.push_back(Event::Drained),
        }
    }

    /// Gives away what this worker has too much of, or what another has pinned.
    pub(super) fn share_out(&mut self) {
        let Some(workers) = self.workers.as_ref().filter(|_| self.status == Status::Open) else {
            return;
        };
        let heirs = Vec::from_iter(workers.heirs());
        let pins = BTreeSet::from_iter(self.containers.pins());
        let doomed = BTreeSet::from_iter(self.containers.doomed());
        let own = self.containers.states.keys().filter(|it| self.standing(it) == Standing::Here);
        let (mut gifts, mut free, mut load) = (Vec::new(), Vec::new(), 0);
        for container in own {
            load += 1;
            // Of two that retire the same, the first by name does.
            let retirer = heirs.iter().find(|(name, heir)| {
                heir.note.retires.contains(container)
                    && (**name < workers.name || !doomed.contains(container))
            });
            match retirer.or(heirs.iter().find(|(_, heir)| heir.note.pins.contains(container))) {
                _ if pins.contains(container) && retirer.is_none() && !workers.is_draining() => {}
                Some((name, _)) => {
                    gifts.push((container.clone(), ContainerRelease::Given((*name).clone())))
                }
                None if container.is_root() && !workers.is_draining() => {}
                None => free.push(container),
            }
        }
        // The roster does not show what is on its way yet.
        let is_settled = self.containers.states.values().all(|it| {
            !matches!(
                it.stage,
                Stage::Emptying { release: ContainerRelease::Given(_), .. }
                    | Stage::Released(ContainerRelease::Given(_), _)
            )
        });
        let mut loads = Vec::from_iter(heirs.iter().map(|(_, heir)| heir.load));
        let owed = if workers.is_draining() {
            let mut owed = vec![0; heirs.len()];
            for _ in 0..free.len() {
                let least = (0..heirs.len()).min_by_key(|&index| loads[index] + owed[index]);
                least.into_iter().for_each(|index| owed[index] += 1);
            }
            owed
        } else if is_settled && gifts.is_empty() && workers.drain == Drain::No {
            let index = heirs.partition_point(|(name, _)| **name < workers.name);
            loads.insert(index, load);
            let mut owed = balance::shares(&loads, index);
            owed.remove(index);
            owed
        } else {
            Vec::new()
        };
        let mut lots = self.lots(free);
        let clients = self.clients().count();
        for ((name, heir), mut count) in heirs.iter().zip(owed) {
            // Nobody sees across a border, so one is drawn near players only to even those out too.
            let is_crowded = clients > heir.note.clients + 1;
            let fits = |lot: &Vec<_>, count| {
                workers.is_draining() || (lot.len() <= count && (is_crowded || !self.is_near(lot)))
            };
            while let Some(index) = lots.iter().rposition(|lot| count > 0 && fits(lot, count)) {
                let lot = lots.remove(index);
                count = count.saturating_sub(lot.len());
                gifts.extend(
                    lot.into_iter()
                        .map(|it| (it.clone(), ContainerRelease::Given((*name).clone()))),
                );
            }
        }
        self.empty_containers(gifts);
    }

    /// What is given together, with the best to give last: what no player is near, and chunks in rows,
    /// so that each worker's lie side by side. An instance is not split.
    fn lots<'c>(&self, containers: Vec<&'c Container>) -> Vec<Vec<&'c Container>> {
        let mut lots = BTreeMap::<_, Vec<_>>::new();
        for container in containers {
            let is_public = container.scope().is_empty();
            let part = is_public.then(|| (container.as_chunk(), container.id()));
            lots.entry((container.scope(), part)).or_default().push(container);
        }
        let mut lots = Vec::from_iter(lots.into_values());
        lots.sort_by_key(|lot| !self.is_near(lot));
        lots
    }

    fn is_near(&self, lot: &[&Container]) -> bool {
        lot.iter().any(|it| self.containers.near.contains_key(*it))
    }

    /// Sends the last clients away once a drain has given up every container.
    pub(in crate::session) fn advance_drain(&mut self) {
        let Some(workers) = self.workers.as_ref().filter(|it| it.drain != Drain::No) else {
            return;
        };
        let is_empty = self.containers.states.values().all(|state| state.stage == Stage::Wanted);
        if workers.is_draining() {
            if !is_empty {
                return;
            }
            for client in Vec::from_iter(self.clients()) {
                self.send_to(client, None, RedirectCause::Alone);
            }
        }
        self.finish_drain();
    }

    /// It has nothing left to hand over.
    pub(super) fn finish_drain(&mut self) {
        if let Some(workers) = self.workers.as_mut().filter(|it| it.drain == Drain::Begun) {
            workers.drain = Drain::Done;
            self.events.push_back(Event::Drained);
        }
    }

    /// The other worker that has a container, or is being given it.
    pub(in crate::session) fn holder_of(&self, container: &Container) -> Option<&String> {
        match self.containers.stage(container) {
            Some(
                Stage::Emptying { release: ContainerRelease::Given(name), .. }
                | Stage::Released(ContainerRelease::Given(name), _),
            ) => Some(name),
            None | Some(Stage::Wanted) => self.workers.as_ref()?.holders.get(container),
            Some(_) => None,
        }
    }

    /// Whether a client whose player is with this worker is to be sent there now.
    pub(in crate::session) fn can_send(&self, client: ClientId, worker: &str) -> bool {
        let is_new = self.stays_until(client).is_some_and(|until| self.now < until);
        let neighbour = self.workers.as_ref().and_then(|workers| workers.others.get(worker));
        !is_new && neighbour.is_some_and(|it| it.note.open && !it.is_late)
    }

    /// Sends a client to a worker. With none, or one that may be dead, it goes to any that takes clients,
    /// and waits there for its player's container to have a holder.
    pub(in crate::session) fn send_to(
        &mut self,
        client: ClientId,
        worker: Option<&str>,
        cause: RedirectCause,
    ) {
        let Some(workers) = &self.workers else {
            return;
        };
        let named = worker.and_then(|name| workers.others.get(name));
        let heirs = workers.heirs().map(|(_, heir)| heir).filter(|_| workers.is_draining());
        let target =
            named.filter(|it| it.note.open && !it.is_late).or(heirs.min_by_key(|it| it.load));
        let (address, secret) = match target {
            Some(target) => (target.note.address.clone(), target.note.secret.clone()),
            None => (self.address().to_owned(), Some(self.secret().clone())),
        };
        match secret.filter(|_| !address.is_empty()) {
            Some(secret) => self.move_client(client, &address, &secret, cause.stay(), self.now),
            None => {
                let worker = worker.unwrap_or_default();
                let reason =
                    format!("its player is with the worker {worker:?}, which does not listen");
                tracing::error!("a client is dropped: {reason}");
                self.disconnect(client, &reason);
            }
        }
    }
}
