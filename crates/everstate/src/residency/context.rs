//! What every part of residency works on, and the steps that several of them share.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashSet;

use super::{
    absence::{self, Absentee},
    budget::TimeBudget,
    containers::{Containers, Stage},
    leases::Membership,
    mailroom::Outbox,
    placing::{Placing, chunk_keeps},
    players::{Players, UnloadRequests},
    recalls::Recalls,
};
use crate::{
    Handle,
    checkpoint::ContainerRelease,
    event::{CloseError, Event, Report, Status},
    evolution::{Note, Unreadable},
    ledger::{Key, Ledger, Marks, Sink, Slot, Tables},
    persistence::Persistence,
    place::Container,
    record::Epoch,
    records::{self, Fetched, Spawned},
    save_error::SaveError,
    schema::ChunkSize,
    world_state::WorldState,
};

/// A family that is in play only for this tick's letters.
#[derive(Debug)]
pub(super) struct Visit {
    /// The entities that leave again, each with its descendants.
    pub(super) roots: Vec<Handle>,
    pub(super) members: Vec<Handle>,
    /// The container that the family came from.
    pub(super) container: Container,
}

/// What a load has put into the world.
pub(super) struct Restored {
    pub(super) slots: Vec<Slot>,
    pub(super) report: Report,
}

/// The state that the parts of residency share.
#[derive(Debug)]
pub(super) struct InPlay {
    pub(super) containers: Containers,
    pub(super) placing: Placing,
    pub(super) players: Players,
    pub(super) unloads: UnloadRequests,
    pub(super) recalls: Recalls,
    pub(super) outbox: Outbox,
    visits: Vec<Visit>,
    budget: TimeBudget,
    /// The entities that the game has despawned since the last tick, before they had all of their state.
    /// A save would take them as they are.
    pub(super) torn: Vec<Handle>,
}

pub(super) struct Context<'a> {
    pub(super) world: &'a mut WorldState,
    pub(super) persistence: &'a mut Persistence,
    pub(super) containers: &'a mut Containers,
    pub(super) placing: &'a mut Placing,
    pub(super) players: &'a mut Players,
    pub(super) unloads: &'a mut UnloadRequests,
    pub(super) recalls: &'a mut Recalls,
    pub(super) outbox: &'a mut Outbox,
    pub(super) visits: &'a mut Vec<Visit>,
    pub(super) budget: &'a mut TimeBudget,
    torn: &'a mut Vec<Handle>,
}

impl InPlay {
    pub(super) fn new(membership: Membership, budget: Duration, letter_limit: u64) -> Self {
        let (placing, players, unloads, recalls, torn) = Default::default();
        Self {
            containers: Containers::new(membership),
            placing,
            players,
            unloads,
            recalls,
            outbox: Outbox::new(letter_limit),
            visits: Vec::new(),
            budget: TimeBudget::new(budget),
            torn,
        }
    }

    pub(super) fn with<'a>(
        &'a mut self,
        world: &'a mut WorldState,
        persistence: &'a mut Persistence,
    ) -> Context<'a> {
        let Self { containers, placing, players, unloads, recalls, outbox, visits, budget, torn } =
            self;
        Context {
            world,
            persistence,
            containers,
            placing,
            players,
            unloads,
            recalls,
            outbox,
            visits,
            budget,
            torn,
        }
    }
}

impl Context<'_> {
    pub(super) fn has_container(&self, container: &Container) -> bool {
        self.world.is_open() && self.containers.is_loaded(container)
    }

    pub(super) fn want(&mut self, container: &Container) {
        self.containers.want(container, self.world.now);
    }

    /// Brings each entity's container up to date with all that has been reported.
    pub(super) fn update_placements(&mut self) {
        self.placing.update(self.world, self.containers, self.players);
    }

    pub(super) fn forget_unused(&mut self, fetched: &Fetched) {
        self.persistence.forget_unused(self.world, fetched);
    }

    /// Notes that entities have left with a container, which must not be read until the store has them.
    pub(super) fn note_departure(&mut self, container: &Container) {
        if self.persistence.has_store() {
            self.containers.note_departure(container, self.world.ledger.tick);
        }
    }

    /// Reports a failed checkpoint, and fails the containers whose read waits for it.
    pub(super) fn note_save_failed(&mut self, error: &SaveError) {
        let cause = self.persistence.report_failure(self.world, error);
        let saved = self.persistence.saved_tick().unwrap_or_default();
        let is_unsaved = |stage: &Stage| matches!(stage, Stage::Held(tick) if *tick > saved);
        let waiting = self.containers.stages().filter(|(_, stage)| is_unsaved(stage));
        for container in Vec::from_iter(waiting.map(|(container, _)| container.clone())) {
            self.containers.note_failure(self.world, container, &cause);
        }
    }

    /// Schedules the entities of these containers to leave at the coming tick.
    pub(super) fn empty_containers(&mut self, releases: Vec<(Container, ContainerRelease)>) {
        if releases.is_empty() {
            return;
        }
        let ledger = &self.world.ledger;
        for slot in releases.iter().flat_map(|(container, _)| ledger.members(container)) {
            if ledger.tables.row(slot).marks.persistent && ledger.tables.holder(slot).is_none() {
                self.placing.add_stray(slot);
            }
        }
        for fetched in self.containers.start_emptying(releases, self.world.now) {
            self.forget_unused(&fetched);
        }
    }

    /// Spawns the root, and so opens the world.
    pub(super) fn open(
        &mut self,
        root: &Fetched,
        is_new: bool,
        sink: &mut dyn Sink,
    ) -> Result<(), CloseError> {
        check_resources(root)?;
        if let Some(saved) = root.clock.filter(|_| !self.containers.leases().is_open_elsewhere) {
            self.world.clock.resume(self.world.now, saved);
        }
        let (slots, report) = self.spawn_container(root, true, sink);
        self.world.status = Status::Open;
        self.world.emit(Event::Opened(Report { is_new, ..report.clone() }));
        self.announce_container(Container::root(), &slots, report);
        self.containers.leases_mut().wants_renewal = true;
        Ok(())
    }

    pub(super) fn spawn_container(
        &mut self,
        fetched: &Fetched,
        is_root: bool,
        sink: &mut dyn Sink,
    ) -> (Vec<Slot>, Report) {
        if is_root && self.recalls.finish_reloading(self.persistence, self.world.ledger.tick) {
            self.reset_resources_without_records(fetched, sink);
        }
        let Restored { slots, report } = self.restore(fetched, sink);
        if is_root {
            self.add_singletons(fetched, sink);
            if let Some(store) = self.persistence.store_mut() {
                (store.is_mirror, store.is_store_empty) = (false, fetched.is_store_empty);
            }
        }
        self.world.arrive(&slots, sink);
        (slots, report)
    }

    pub(super) fn announce_container(
        &mut self,
        container: Container,
        slots: &[Slot],
        report: Report,
    ) {
        self.containers.note_loaded(&container, self.world.now);
        let entities = self.world.entities(slots);
        self.world.emit(Event::ContainerLoaded { container, entities, report });
    }

    /// Puts fetched records into the ledger and the engine's world. The caller says when they have arrived.
    pub(super) fn restore(&mut self, fetched: &Fetched, sink: &mut dyn Sink) -> Restored {
        self.restore_as(Absentee::Container, fetched, sink)
    }

    /// Like [`restore`](Self::restore), for a report of how long this has been away.
    pub(super) fn restore_as(
        &mut self,
        absentee: Absentee,
        fetched: &Fetched,
        sink: &mut dyn Sink,
    ) -> Restored {
        let (slots, notes) = self.spawn(fetched, sink);
        let away = self
            .world
            .time()
            .saturating_sub(absence::left_at(self.world, fetched, &slots, absentee));
        absence::clear(self, &slots);
        let (restored, unreadable) = (slots.len(), fetched.unreadable.clone());
        Restored { slots, report: Report { is_new: false, restored, unreadable, notes, away } }
    }

    /// Like [`restore`](Self::restore), for entities that still count as away.
    pub(super) fn restore_visitors(&mut self, fetched: &Fetched, sink: &mut dyn Sink) -> Vec<Slot> {
        let (slots, _) = self.spawn(fetched, sink);
        absence::keep(self.world, fetched, &slots);
        slots
    }

    fn spawn(&mut self, fetched: &Fetched, sink: &mut dyn Sink) -> (Vec<Slot>, Vec<Note>) {
        sink.note_world_time(self.world.time());
        let ledger = &mut self.world.ledger;
        let _busy = self.persistence.keep_lease_while_busy(ledger, fetched.entities.len());
        log_held_back(&fetched.unreadable);
        let exists = |ledger: &Ledger, key: &Key| self.persistence.exists(ledger, key, fetched);
        let Spawned { slots, torn, notes } = records::spawn(fetched, &exists, ledger, sink);
        // A store still has the whole record of an entity that is torn.
        if !self.persistence.has_store() || fetched.is_copy {
            self.torn.extend(torn);
        }
        self.persistence.take_into_play(ledger, &fetched.entities, &slots);
        let tables = &ledger.tables;
        for (entity, &slot) in fetched.entities.iter().zip(&slots) {
            let saved_size = entity.likeness().place.chunk_size.map(ChunkSize::get);
            if (saved_size.is_some() && saved_size != tables.geography.chunk_size)
                || is_outside_its_chunk(tables, slot)
            {
                self.placing.mark_stale(slot);
            }
        }
        // A copy is put wherever the game might have spawned it.
        if fetched.is_copy && ledger.has_placements {
            for &slot in &slots {
                self.containers.want(&tables.placement(slot).container(), self.world.now);
                self.placing.mark_stale(slot);
            }
        }
        (slots, notes.finish())
    }

    /// Gives the resources their defaults that a world which replaces this one does not have.
    pub(super) fn reset_resources_without_records(
        &mut self,
        successor: &Fetched,
        sink: &mut dyn Sink,
    ) {
        let ledger = &mut self.world.ledger;
        for (key, _) in &successor.vacant {
            if let Some(id) = ledger.tables.schema.singleton(key) {
                records::reset_singleton(id, ledger, sink);
            }
        }
    }

    /// Tracks the singletons that were not restored.
    pub(super) fn add_singletons(&mut self, fetched: &Fetched, sink: &mut dyn Sink) {
        let schema = self.world.ledger.tables.schema.clone();
        let restored = fetched.entities.iter().map(|entity| entity.key());
        let restored = HashSet::from_iter(restored.filter(|key| matches!(key, Key::Chosen(_))));
        for (key, id) in schema.singletons() {
            if restored.contains(&Key::parse(key)) {
                continue;
            }
            let (ledger, component) = (&mut self.world.ledger, schema.component(id));
            let claim = fetched.vacant.iter().find(|(vacant, _)| vacant == key);
            let slot = ledger
                .singleton(id)
                .unwrap_or_else(|| ledger.admit_singleton(Key::parse(key), id, sink));
            ledger.set_marks(slot, Marks::new(component.persist, component.sync));
            ledger.set_epoch(slot, claim.map_or(Epoch::FIRST, |&(_, epoch)| epoch));
            self.world.arrive(&[slot], sink);
        }
    }
}

/// Cargo that was not in play is set down in its carrier's last chunk, which the carrier may just have left.
fn is_outside_its_chunk(tables: &Tables, slot: Slot) -> bool {
    let placement = tables.placement(slot);
    let chunk = placement.container.as_ref().and_then(Container::as_chunk);
    tables.geography.has_grid()
        && tables.holder(slot).is_none()
        && chunk_keeps(&tables.geography, chunk, placement.motion.pose) == Some(false)
}

/// A world cannot be played with a resource whose record is unreadable.
pub(crate) fn check_resources(fetched: &Fetched) -> Result<(), CloseError> {
    let unreadable = fetched.unreadable_resource.clone();
    unreadable.map_or(Ok(()), |(key, cause)| Err(CloseError::Unreadable { key, cause }))
}

/// Logs one line for each cause, since a patch can give a million records the same one.
fn log_held_back(records: &[(String, Unreadable)]) {
    let mut causes = BTreeMap::new();
    for (key, cause) in records {
        causes.entry(cause.to_string()).or_insert((key, 0usize)).1 += 1;
    }
    for (cause, (key, count)) in causes {
        match count - 1 {
            0 => tracing::error!("{key:?} is held back, and left as it is: {cause}"),
            more => tracing::error!(
                "{key:?} and {more} more are held back, and left as they are: {cause}"
            ),
        }
    }
}
