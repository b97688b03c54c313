//! A session as one of several workers: its lease, and what it knows of the others.

mod balance;
mod note;
mod sharing;
mod validity;

use std::{collections::BTreeMap, mem, time::Duration};

use foldhash::{HashMap, HashSet};

pub(super) use self::sharing::RedirectCause;
use self::{note::Note, validity::Renewal};
use super::{CloseError, Event, Report, Session, Sink, Status, containers::Stage};
use crate::{
    Tick,
    checkpoint::{BusySpell, Job, LeaseRenewer},
    place::Container,
    records::Fetched,
    schema::ChunkSize,
    store::{Roster, StoreError},
};

const JOIN_DELAY: Duration = Duration::from_millis(250);

#[derive(Debug)]
struct Neighbour {
    note: Note,
    /// Whether it has missed renewals, and so may be dead.
    is_late: bool,
    /// How many containers it holds.
    load: usize,
}

#[derive(Debug)]
pub(super) struct Workers {
    name: String,
    lease: Duration,
    pub(super) renewer: Option<LeaseRenewer>,
    /// When the renewal that is under way was asked for, and the tick that was durable by then.
    renewing: Option<(Duration, Tick)>,
    next_renewal: Duration,
    /// None until the first renewal.
    renewed: Option<Renewal>,
    /// The other live workers, by name.
    others: BTreeMap<String, Neighbour>,
    /// The containers that they hold.
    holders: HashMap<Container, String>,
    /// The containers that they need and do not hold.
    wanted: HashSet<Container>,
    drain: sharing::Drain,
    is_mirroring: bool,
    /// Whether resources were read that it had no use for then, and so has to read again.
    has_dropped_mirror: bool,
    has_warned_of_mirror: bool,
    has_warned_of_address: bool,
}

/// The wait for an earlier worker of the same name to run out.
#[derive(Debug, Clone, Copy)]
pub(super) struct Queueing {
    since: Duration,
    retry_at: Option<Duration>,
}

impl Workers {
    /// Renews as soon as it can, for what that tells the others and of them.
    pub(super) fn hurry(&mut self) {
        self.next_renewal = Duration::ZERO;
    }

    pub(super) fn is_wanted_by_others(&self, container: &Container) -> bool {
        self.wanted.contains(container)
    }

    /// The containers that other workers hold.
    pub(super) fn leased(&self) -> impl Iterator<Item = &Container> {
        self.holders.keys()
    }

    pub(super) fn note_holder(&mut self, container: &Container, holder: Option<&str>) {
        match holder {
            Some(name) => _ = self.holders.insert(container.clone(), name.to_owned()),
            None => _ = self.holders.remove(container),
        }
        if holder.is_some_and(|name| !self.others.contains_key(name)) {
            self.hurry();
        }
    }
}

impl<E> Session<E> {
    /// The names of the world's live workers, in order, as of the last renewal. A world that one process
    /// has to itself has none.
    pub fn workers(&self) -> Vec<String> {
        let all = self.workers.iter().flat_map(|it| it.others.keys().chain([&it.name]));
        let mut names = Vec::from_iter(all.cloned());
        names.sort();
        names
    }

    /// Whether it is a worker, or is opening and may turn out to be one.
    pub(super) fn may_be_worker(&self) -> bool {
        self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.joining.is_some())
    }

    /// Whether another live worker has opened the world, and so may have entities in play.
    pub(super) fn has_open_neighbour(&self) -> bool {
        self.neighbours().any(|neighbour| neighbour.note.open)
    }

    /// Whether another live worker plays a world that has been founded, even if that has no records.
    pub(super) fn has_founded_neighbour(&self) -> bool {
        self.neighbours().any(|neighbour| neighbour.note.open && neighbour.note.founded)
    }

    fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.workers.iter().flat_map(|workers| workers.others.values())
    }

    pub(super) fn may_lease(&self, container: &Container) -> bool {
        self.workers.as_ref().is_some_and(|workers| {
            workers.renewed.is_some()
                && !workers.holders.contains_key(container)
                && !workers.is_draining()
        })
    }

    /// The store has no other writer, so that every container is this one's.
    pub(super) fn stand_alone(&mut self) {
        self.checkpointer.iter_mut().for_each(|checkpointer| checkpointer.joining = None);
        self.containers.states.values_mut().for_each(|state| state.stage = Stage::Held(Tick(0)));
    }

    pub(super) fn fail_to_open(&mut self, error: StoreError) {
        let lease =
            self.checkpointer.as_ref().and_then(|it| it.joining.as_ref()).map(|it| it.lease);
        let since = self.queueing.map_or(self.now, |queueing| queueing.since);
        // One that has crashed is live for a lease at most.
        match lease.filter(|&lease| self.now.saturating_sub(since) < 2 * lease) {
            Some(_)
                if matches!(error, StoreError::NameTaken(_)) && self.status == Status::Opening =>
            {
                if self.queueing.is_none() {
                    tracing::warn!("{error}; waiting in case that one has died");
                }
                self.queueing = Some(Queueing { since, retry_at: Some(self.now + JOIN_DELAY) });
            }
            _ => self.abort(CloseError::Store(error)),
        }
    }

    pub(super) fn join(&mut self, renewer: LeaseRenewer) {
        let Some((checkpointer, joining)) =
            self.checkpointer.as_mut().and_then(|it| it.joining.clone().map(|j| (it, j)))
        else {
            return;
        };
        checkpointer.is_mirror = true;
        self.workers = Some(Workers {
            name: joining.name,
            lease: joining.lease,
            renewer: Some(renewer),
            renewing: None,
            next_renewal: Duration::ZERO,
            renewed: None,
            others: BTreeMap::new(),
            holders: HashMap::default(),
            wanted: HashSet::default(),
            drain: sharing::Drain::No,
            is_mirroring: false,
            has_dropped_mirror: false,
            has_warned_of_mirror: false,
            has_warned_of_address: false,
        });
        self.want(&Container::root());
    }

    /// Its world is no longer the real one. One that is closing finds out from its last checkpoint.
    pub(super) fn lose_lease(&mut self) {
        if self.is_live_authority() {
            self.abort(CloseError::LeaseLost);
            self.finish_drain();
        }
    }

    pub(super) fn check_lease(&mut self) {
        if let Some(Workers { renewed: Some(renewal), renewer: Some(renewer), lease, .. }) =
            &self.workers
            && renewal.has_run_out(self.now, *lease, renewer)
        {
            self.lose_lease();
        }
    }

    /// Keeps a worker's lease until the result is dropped. It is for the plugin's own part of a frame,
    /// which can be long when many entities come or go. A session's own calls do this themselves.
    #[doc(hidden)]
    #[must_use]
    pub fn keep_lease_while_busy(&self) -> impl Send + use<E> {
        self.begin_spell(0)
    }

    /// `arriving` is the count of entities that are about to be added to the ledger.
    pub(super) fn begin_spell(&self, arriving: usize) -> Option<BusySpell> {
        let renewer = self.workers.as_ref()?.renewer.as_ref()?;
        Some(renewer.begin_spell(self.ledger.tables.slot_count as usize + arriving))
    }

    /// A commit has given up containers, which can be had again once a roster shows that.
    pub(super) fn note_releases(&mut self, saved: Tick) {
        let is_released =
            |stage: &Stage| matches!(stage, Stage::Released(_, tick) if *tick <= saved);
        let workers = self.workers.iter_mut();
        workers
            .filter(|_| self.containers.states.values().any(|it| is_released(&it.stage)))
            .for_each(Workers::hurry);
    }

    /// Takes in the last renewal, and starts the next if it is due.
    pub(super) fn keep_lease(&mut self) {
        let (now, is_opening) = (self.now, self.status == Status::Opening);
        if let Some((queueing, checkpointer)) =
            self.queueing.as_mut().zip(self.checkpointer.as_mut())
            && is_opening
            && queueing.retry_at.take_if(|retry_at| now >= *retry_at).is_some()
        {
            checkpointer.send(Job::Open(checkpointer.joining.clone()));
        }
        let Some(workers) = &mut self.workers else {
            return;
        };
        let renewal = workers.renewer.as_mut().and_then(LeaseRenewer::poll);
        match renewal.and_then(|result| Some((result, workers.renewing.take()?))) {
            Some((Ok(roster), (asked_at, saved))) => {
                let renewer = workers.renewer.as_ref();
                workers.renewed = renewer.map(|renewer| Renewal::new(asked_at, &roster, renewer));
                self.take_roster(roster, saved);
            }
            Some((Err(StoreError::LeaseLost), _)) => self.lose_lease(),
            Some((Err(error), _)) => tracing::warn!("the lease cannot be renewed: {error}"),
            None => {}
        }
        let Some((workers, checkpointer)) = self.workers.as_ref().zip(self.checkpointer.as_ref())
        else {
            return;
        };
        if workers.renewing.is_none() && (now >= workers.next_renewal || checkpointer.take_news()) {
            let (note, saved) = (self.note().spelled(), checkpointer.saved());
            if let Some(workers) = &mut self.workers {
                (workers.renewing, workers.next_renewal) =
                    (Some((now, saved)), now + LeaseRenewer::period(workers.lease));
                workers.renewer.iter_mut().for_each(|renewer| renewer.renew(note.clone()));
            }
        }
    }

    fn note(&self) -> Note {
        let wanted = self.containers.states.iter().filter(|it| it.1.stage == Stage::Wanted);
        let is_saved =
            self.checkpointer.as_ref().is_some_and(|checkpointer| checkpointer.saved() > Tick(0));
        Note {
            address: self.address().to_owned(),
            secret: Some(self.secret().clone()),
            lease: self.workers.as_ref().map(|it| it.lease).unwrap_or_default(),
            open: self.status == Status::Open,
            founded: is_saved,
            draining: self.workers.as_ref().is_some_and(|it| it.drain != sharing::Drain::No),
            clients: self.clients().count(),
            chunk: self.ledger.tables.geography.chunk_size.map(ChunkSize::new),
            wants: wanted.map(|it| it.0.clone()).collect(),
            pins: self.containers.pins().cloned().collect(),
            retires: self.containers.doomed().cloned().collect(),
        }
    }

    /// `saved` was durable before the roster was asked for.
    fn take_roster(&mut self, roster: Roster, saved: Tick) {
        if !self.is_live_authority() {
            return;
        }
        let Some(workers) = &mut self.workers else {
            return;
        };
        let mut own = Vec::new();
        (workers.others, workers.holders, workers.wanted) = Default::default();
        for member in roster.workers {
            if member.name == workers.name {
                own = member.leases;
                continue;
            }
            let (note, load) = (Note::parse(&member.note), member.leases.len());
            let is_late =
                note.lease.saturating_sub(member.time_left) > 3 * LeaseRenewer::period(note.lease);
            workers.wanted.extend(note.wants.iter().cloned());
            workers.holders.extend(member.leases.into_iter().map(|it| (it, member.name.clone())));
            workers.others.insert(member.name, Neighbour { note, is_late, load });
        }
        let (lease, others) =
            (workers.lease, workers.others.values().map(|it| it.note.address.clone()));
        let mut addresses = Vec::from_iter(others);
        addresses.push(self.address().to_owned());
        addresses.retain(|address| !address.is_empty());
        self.set_neighbours(self.now, roster.now, lease, &addresses);
        if let Some(error) = self.check_neighbours() {
            return self.abort(CloseError::Store(error));
        }

        let is_released =
            |stage: &Stage| matches!(stage, Stage::Released(_, tick) if *tick <= saved);
        self.containers.states.retain(|_, state| !is_released(&state.stage));
        // What it has been given.
        for container in own.iter().chain([&Container::root()]) {
            if self.containers.stage(container).is_none() {
                self.want(container);
            }
        }
        self.share_out();
        self.start_containers();
        self.start_mirror();
        let is_open = self.status == Status::Open;
        self.checkpointer
            .iter_mut()
            .filter(|_| is_open)
            .for_each(|checkpointer| checkpointer.send(Job::Look));
    }

    /// Gives the reason for which this worker is not to open. Of two that open together, the later by
    /// name gives way.
    fn check_neighbours(&mut self) -> Option<StoreError> {
        let (own, is_opening) = (self.note(), self.status == Status::Opening);
        let workers = self.workers.as_mut()?;
        // One that has not renewed yet has said nothing.
        for (name, other) in workers.others.iter().filter(|it| !it.1.note.lease.is_zero()) {
            if own.shares_address(&other.note)
                && !other.is_late
                && !mem::replace(&mut workers.has_warned_of_address, true)
            {
                tracing::error!(
                    "the worker {name:?} has this one's address, so clients cannot be sent from one to the other: give each its own with `advertise`"
                );
            }
            if let Some(cause) = own.conflict(&other.note)
                && (is_opening && (other.note.open || *name < workers.name))
            {
                return Some(StoreError::backend(format!(
                    "the world cannot be shared with the worker {name:?}: {cause}. Stop every worker before changing that"
                )));
            }
        }
        None
    }

    /// Asks for the resources, if they are another worker's.
    fn start_mirror(&mut self) {
        let is_due = self.containers.stage(&Container::root()) == Some(&Stage::Wanted);
        if let Some((workers, checkpointer)) = self.workers.as_mut().zip(self.checkpointer.as_mut())
            && (is_due && !workers.is_mirroring)
        {
            if let Some(id) = checkpointer.written_mirror
                && !mem::replace(&mut workers.has_warned_of_mirror, true)
            {
                let name = &self.ledger.tables.schema.component(id).name;
                tracing::error!(
                    "the resource {name} was changed on a worker that does not hold the root, and is set back"
                );
            }
            let is_behind = checkpointer.written_mirror.is_some() || workers.has_dropped_mirror;
            let is_whole = self.status == Status::Opening || is_behind;
            (workers.is_mirroring, checkpointer.written_mirror) = (true, None);
            checkpointer.send(Job::Mirror { is_whole });
        }
    }

    pub(super) fn take_mirror(
        &mut self,
        fetched: Result<Fetched, StoreError>,
        sink: &mut dyn Sink,
    ) {
        let Some(workers) = &mut self.workers else {
            return;
        };
        workers.is_mirroring = false;
        let root = Container::root();
        let holder = workers.holders.get(&root).and_then(|name| workers.others.get(name));
        let is_founded = holder.is_some_and(|holder| holder.note.founded);
        let is_wanted = self.containers.stage(&root) == Some(&Stage::Wanted);
        workers.has_dropped_mirror = !is_wanted || fetched.is_err();
        match fetched {
            _ if !is_wanted => {}
            Err(error) => tracing::warn!("the resources cannot be read: {error}"),
            Ok(fetched) if self.status == Status::Open => {
                fetched
                    .obstacle
                    .iter()
                    .for_each(|it| tracing::error!("{:?} cannot be read: {}", it.0, it.1));
                let (slots, _) = self.restore(&fetched, sink);
                self.arrive(&slots, sink);
            }
            Ok(Fetched { obstacle: Some((key, cause)), .. }) => {
                self.abort(CloseError::Unreadable { key, cause })
            }
            // The holder of the root may still be moving records to the chunks of a new grid.
            Ok(_) if !self.has_open_neighbour() => {}
            // The holder of the root is still making a new world.
            Ok(fetched) if fetched.is_store_empty && !is_founded => {}
            Ok(fetched) => {
                let (slots, notes) = self.restore(&fetched, sink);
                self.add_singletons(&fetched, sink);
                self.arrive(&slots, sink);
                self.status = Status::Open;
                self.events.push_back(Event::Opened(Report {
                    restored: slots.len(),
                    notes,
                    ..Report::default()
                }));
                self.workers.iter_mut().for_each(Workers::hurry);
            }
        }
    }
}
