//! A session as one of several workers: its lease, and what it knows of the others.
//!
//! With each renewal a worker posts a [`Note`] and reads everyone's. From that roster it fills residency's table
//! of leases, gives containers away, and sends clients after their players.

mod balance;
mod mirror;
mod name_wait;
mod neighbours;
mod note;
mod sharing;
mod tick_time;
mod validity;

use std::{mem, time::Duration};

pub(crate) use self::name_wait::NameWait;
use self::{
    mirror::Mirror, neighbours::Neighbours, note::Note, tick_time::TickTimes, validity::Renewal,
};
use crate::{
    ClientId, Tick,
    checkpoint::{Job, LeaseRenewer},
    event::{CloseError, Event, Status},
    ledger::Sink,
    net::ServerNet,
    persistence::Persistence,
    place::Container,
    records::Fetched,
    residency::{Leases, Membership, Residency, Stage, check_resources},
    schema::ChunkSize,
    store::{Joining, Roster, StoreError},
    world_state::WorldState,
};

/// The parts of a session that are below the cluster.
pub(crate) struct LowerParts<'a> {
    pub(crate) world: &'a mut WorldState,
    pub(crate) net: &'a mut ServerNet,
    pub(crate) persistence: &'a mut Persistence,
    pub(crate) residency: &'a mut Residency,
}

/// Why a client is sent to another worker.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RedirectCause {
    /// The client's player is being handed over.
    WithPlayer,
    /// The client's player is thought to be there, or it has none.
    Alone,
}

impl RedirectCause {
    /// How long the other worker keeps the client before sending it on.
    fn stay(self) -> Duration {
        match self {
            // The client can be there before the checkpoint that brings its player.
            Self::WithPlayer => Duration::from_secs(1),
            // Two workers whose rosters differ must not use up the client's hops between them.
            Self::Alone => Duration::from_millis(150),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Drain {
    No,
    Begun,
    /// The game has been told that the drain is over.
    Done,
}

#[derive(Debug)]
pub(crate) struct Cluster {
    name: String,
    lease: Duration,
    /// None once the store is being closed.
    renewer: Option<LeaseRenewer>,
    /// When the renewal that is under way was asked for, and the tick that was durable by then.
    renewing: Option<(Duration, Tick)>,
    next_renewal: Duration,
    /// None until the first renewal.
    renewed: Option<Renewal>,
    neighbours: Neighbours,
    mirror: Mirror,
    drain: Drain,
    tick_times: TickTimes,
}

impl Cluster {
    pub(crate) fn join(
        parts: &mut LowerParts<'_>,
        joining: Joining,
        renewer: LeaseRenewer,
    ) -> Self {
        parts.persistence.note_joined(&renewer);
        let containers = parts.residency.containers_mut();
        containers.leases_mut().membership = Membership::Worker;
        containers.want(&Container::root(), parts.world.now);
        Self {
            name: joining.name,
            lease: joining.lease,
            renewer: Some(renewer),
            renewing: None,
            next_renewal: Duration::ZERO,
            renewed: None,
            neighbours: Neighbours::default(),
            mirror: Mirror::default(),
            drain: Drain::No,
            tick_times: TickTimes::default(),
        }
    }

    /// The names of all live workers, in order.
    pub(crate) fn workers(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.neighbours.names().chain([&self.name]).cloned());
        names.sort();
        names
    }

    pub(crate) fn note_tick_time(&mut self, time: Duration) {
        self.tick_times.push(time);
    }

    // The lease.

    pub(crate) fn check_lease(&self, now: Duration) -> Result<(), CloseError> {
        match self.renewed.zip(self.renewer.as_ref()) {
            Some((renewal, renewer)) if renewal.has_run_out(now, self.lease, renewer) => {
                Err(CloseError::LeaseLost)
            }
            _ => Ok(()),
        }
    }

    /// Takes in the answer to the last renewal, once it has come.
    pub(crate) fn take_renewal(&mut self, parts: &mut LowerParts<'_>) -> Result<(), CloseError> {
        if let Some(renewer) = &mut self.renewer
            && let Some(result) = renewer.poll()
            && let Some((asked_at, saved)) = self.renewing.take()
        {
            match result {
                Ok(roster) => {
                    self.renewed = Some(Renewal::new(asked_at, &roster, renewer));
                    let WorldState { clock, now, .. } = &mut *parts.world;
                    clock.follow(
                        *now,
                        [roster.now, roster.now + now.saturating_sub(asked_at)],
                        Duration::ZERO,
                    );
                    if parts.world.is_live() {
                        self.take_roster(parts, roster, saved)?;
                    }
                }
                Err(StoreError::LeaseLost) => return Err(CloseError::LeaseLost),
                Err(error) => tracing::warn!("the lease cannot be renewed: {error}"),
            }
        }
        Ok(())
    }

    pub(crate) fn renew_if_due(&mut self, parts: &mut LowerParts<'_>) {
        if mem::take(&mut parts.residency.containers_mut().leases_mut().wants_renewal) {
            self.next_renewal = Duration::ZERO;
        }
        let now = parts.world.now;
        if self.renewing.is_none()
            && let Some(store) = parts.persistence.store()
            && (now >= self.next_renewal || store.take_news())
        {
            (self.renewing, self.next_renewal) =
                (Some((now, store.saved())), now + LeaseRenewer::period(self.lease));
            let note = self.note(parts).spelled();
            if let Some(renewer) = &mut self.renewer {
                renewer.renew(note);
            }
        }
    }

    /// Blocks until no renewal is under way.
    pub(crate) fn wait_for_renewal(&mut self) {
        if let Some(renewer) = &mut self.renewer {
            renewer.wait();
        }
    }

    /// Stops renewing, and gives the renewer to whatever closes the store.
    pub(crate) fn take_renewer(&mut self) -> Option<LeaseRenewer> {
        self.renewer.take()
    }

    fn note(&self, parts: &LowerParts<'_>) -> Note {
        let LowerParts { world, net, persistence, residency } = parts;
        let containers = residency.containers();
        let (borrowed, needed): (Vec<_>, Vec<_>) =
            containers.stages().partition(|(container, _)| containers.is_borrowed(container));
        let wanted = needed.into_iter().filter(|&(_, stage)| *stage == Stage::Wanted);
        Note {
            address: net.address().to_owned(),
            secret: Some(net.secret().clone()),
            lease: self.lease,
            open: world.is_open(),
            founded: persistence.saved_tick() > Some(Tick(0)),
            draining: self.drain != Drain::No,
            clients: net.clients().count(),
            borrowed: borrowed.iter().filter(|(_, stage)| **stage != Stage::Wanted).count(),
            tick_time: self.tick_times.typical(),
            clock_lead: world.clock.lead(),
            chunk: world.ledger.tables.geography.chunk_size.map(ChunkSize::new),
            wants: wanted.map(|(container, _)| container.clone()).collect(),
            pins: residency.pins().cloned().collect(),
            retires: residency.retiring().cloned().collect(),
        }
    }

    /// `saved` was durable before the roster was asked for.
    fn take_roster(
        &mut self,
        parts: &mut LowerParts<'_>,
        roster: Roster,
        saved: Tick,
    ) -> Result<(), CloseError> {
        let (now, leases) = (parts.world.now, parts.residency.containers_mut().leases_mut());
        let own = self.neighbours.update(&self.name, roster.workers, leases);
        leases.is_taking = !self.is_draining();
        parts.world.clock.share(self.neighbours.greatest_lead());
        self.tick_times.note_heirs(self.neighbours.heirs().map(|(name, _)| name));

        let addresses = self.neighbours.addresses().chain([parts.net.address()]);
        let addresses =
            addresses.filter(|address| !address.is_empty()).map(str::to_owned).collect();
        parts.net.set_servers(now, roster.now, self.lease, addresses);
        let is_opening = parts.world.status == Status::Opening;
        let note = self.note(parts);
        self.neighbours.check(&self.name, &note, is_opening).map_err(CloseError::Store)?;

        let containers = parts.residency.containers_mut();
        containers.forget_released(saved);
        // Takes up the containers that this worker has been given.
        for container in own.iter().chain([&Container::root()]) {
            if containers.stage(container).is_none() {
                containers.want(container, now);
            }
        }
        let LowerParts { world, net, persistence, residency } = parts;
        if world.is_open() {
            let giver = sharing::Giver {
                name: &self.name,
                clients: net.clients().count(),
                is_leaving: self.drain != Drain::No,
                tick_time: self.tick_times.typical(),
                is_measuring: self.tick_times.is_measuring(now),
                given: self.tick_times.given(),
                ledger: &world.ledger,
            };
            let gifts = sharing::gifts(&giver, &self.neighbours, residency);
            self.tick_times.note_gifts(now, gifts.iter().map(|(container, _)| container));
            residency.with(world, persistence).give(gifts);
        }
        residency.with(world, persistence).start_containers();
        if let Some(store) = persistence.store_mut() {
            self.mirror.start(world, residency.containers(), store);
            if world.is_open() {
                store.send(Job::Look);
            }
        }
        Ok(())
    }

    /// Takes in the resources that another worker holds. A worker that does not hold the root opens with them.
    pub(crate) fn take_mirror(
        &mut self,
        parts: &mut LowerParts<'_>,
        fetched: Result<Fetched, StoreError>,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        let LowerParts { world, persistence, residency, .. } = parts;
        let Some(fetched) = self.mirror.finish(residency.containers(), fetched) else {
            return Ok(());
        };
        if world.is_open() {
            if let Some((key, cause)) = &fetched.unreadable_resource {
                tracing::error!("{key:?} cannot be read: {cause}");
            }
            residency.with(world, persistence).mirror(&fetched, false, sink);
            return Ok(());
        }
        check_resources(&fetched)?;
        // The holder of the root may still be moving records to the chunks of a new grid, or making a new world.
        let leases = residency.containers().leases();
        let holder = leases.holders.get(&Container::root());
        let is_founded = holder.is_some_and(|name| self.neighbours.has_founded(name));
        if leases.is_open_elsewhere && (is_founded || !fetched.is_store_empty) {
            let report = residency.with(world, persistence).mirror(&fetched, true, sink);
            world.status = Status::Open;
            world.emit(Event::Opened(report));
            self.next_renewal = Duration::ZERO;
        }
        Ok(())
    }

    // Draining.

    pub(crate) fn drain(&mut self, leases: &mut Leases) {
        (self.drain, self.next_renewal) = (Drain::Begun, Duration::ZERO);
        leases.is_taking &= !self.is_draining();
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.drain != Drain::No
    }

    /// The last worker of a world does not drain.
    fn is_draining(&self) -> bool {
        self.drain != Drain::No && self.neighbours.heirs().next().is_some()
    }

    /// Sends the last clients away once a drain has given up every container.
    pub(crate) fn advance_drain(&mut self, parts: &mut LowerParts<'_>) {
        if self.is_draining() {
            if parts.residency.containers().stages().any(|(_, stage)| *stage != Stage::Wanted) {
                return;
            }
            for client in Vec::from_iter(parts.net.clients()) {
                self.redirect(parts.world, parts.net, client, None, RedirectCause::Alone);
            }
        }
        self.finish_drain(parts.world);
    }

    /// Tells the game that a drain is over, since this worker has nothing left to hand over.
    pub(crate) fn finish_drain(&mut self, world: &mut WorldState) {
        if self.drain == Drain::Begun {
            self.drain = Drain::Done;
            world.emit(Event::Drained);
        }
    }

    // Clients.

    /// Whether a client whose player is with this other worker is to be sent there now.
    pub(crate) fn can_redirect(
        &self,
        now: Duration,
        net: &ServerNet,
        client: ClientId,
        worker: &str,
    ) -> bool {
        net.stays_until(client).is_none_or(|until| now >= until)
            && self.neighbours.reachable(worker).is_some()
    }

    /// Sends a client to a worker. If no worker is named, or it may be dead, the client goes to any worker that
    /// takes clients, and waits there for its player's container to have a holder.
    pub(crate) fn redirect(
        &self,
        world: &mut WorldState,
        net: &mut ServerNet,
        client: ClientId,
        worker: Option<&str>,
        cause: RedirectCause,
    ) {
        let heirs = self.neighbours.heirs().map(|(_, heir)| heir).filter(|_| self.is_draining());
        let named = worker.and_then(|name| self.neighbours.reachable(name));
        let target = named.or(heirs.min_by_key(|heir| heir.load));
        let (address, secret) = match target {
            Some(target) => (target.note.address.clone(), target.note.secret.clone()),
            None => (net.address().to_owned(), Some(net.secret().clone())),
        };
        match secret.filter(|_| !address.is_empty()) {
            Some(secret) => net.redirect(world, client, &address, &secret, cause.stay()),
            None => {
                let worker = worker.unwrap_or_default();
                let reason =
                    format!("its player is with the worker {worker:?}, which does not listen");
                tracing::error!("a client is dropped: {reason}");
                net.disconnect(world, client, &reason);
            }
        }
    }
}
