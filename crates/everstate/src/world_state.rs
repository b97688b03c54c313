//! What every part of a session works on: the ledger, the world's status, the time and the game's events.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    time::Duration,
};

use crate::{
    Handle, Role,
    clock::WorldClock,
    event::{Event, Status},
    ledger::{Arrival, Key, Ledger, Marks, RefusalCause, Sink, Slot, Undone},
    runtime::Executor,
};

/// Refusals of one thing that follow each other within this time are one incident.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub(crate) struct WorldState {
    pub(crate) ledger: Ledger,
    pub(crate) executor: Executor,
    pub(crate) status: Status,
    /// The last time that the adapter passed in.
    pub(crate) now: Duration,
    pub(crate) clock: WorldClock,
    /// The events that the game has not polled yet.
    pub(crate) events: VecDeque<Event>,
    /// The parents that have been reported, and that the ledger does not have yet.
    moves: Vec<(Handle, Option<Handle>)>,
    /// When a write to each field was last refused. An entity's non-finite values all share the empty name.
    incidents: BTreeMap<(Handle, String), Duration>,
}

impl WorldState {
    pub(crate) fn new(ledger: Ledger, executor: Executor) -> Self {
        Self {
            ledger,
            executor,
            status: Status::Opening,
            now: Duration::ZERO,
            clock: WorldClock::default(),
            events: VecDeque::new(),
            moves: Vec::new(),
            incidents: BTreeMap::new(),
        }
    }

    #[inline]
    pub(crate) fn role(&self) -> Role {
        self.ledger.role
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.status == Status::Open
    }

    /// Whether the world is opening or open.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.status, Status::Opening | Status::Open)
    }

    #[inline]
    pub(crate) fn is_open_authority(&self) -> bool {
        self.is_open() && self.role().is_authority()
    }

    /// The time on the world's clock.
    pub(crate) fn time(&self) -> Duration {
        self.clock.time(self.now)
    }

    pub(crate) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub(crate) fn open_ledger(&mut self) -> Option<&mut Ledger> {
        self.is_open().then_some(&mut self.ledger)
    }

    /// The slot of an entity that is in play in an open world. A stand-in has none.
    #[inline]
    pub(crate) fn slot(&self, entity: Handle) -> Option<Slot> {
        self.ledger.tables.present(entity).filter(|_| self.is_open())
    }

    /// Like [`slot`](Self::slot), for what only a server or a host can change.
    #[inline]
    pub(crate) fn authority_slot(&self, entity: Handle) -> Option<Slot> {
        self.slot(entity).filter(|_| self.role().is_authority())
    }

    #[inline]
    pub(crate) fn handle(&self, slot: Slot) -> Handle {
        self.ledger.tables.row(slot).handle
    }

    /// The entities in these slots, without those that hold resources.
    pub(crate) fn entities(&self, slots: &[Slot]) -> Vec<Handle> {
        let entities = slots.iter().filter(|&&slot| self.ledger.singleton_of(slot).is_none());
        entities.map(|&slot| self.handle(slot)).collect()
    }

    pub(crate) fn key(&self, entity: Handle) -> Option<String> {
        self.ledger.tables.key_of(entity).filter(|_| self.role().is_authority()).map(Key::to_string)
    }

    pub(crate) fn find(&self, key: &str) -> Option<Handle> {
        let entity = self.handle(self.ledger.find(&Key::parse(key))?);
        self.slot(entity).map(|_| entity)
    }

    pub(crate) fn scene_id(&self, entity: Handle) -> Option<u32> {
        let slot = self.ledger.tables.slot(entity).filter(|_| self.ledger.has_placements)?;
        Some(self.ledger.tables.placement(slot).scene_id).filter(|&id| id != 0)
    }

    pub(crate) fn track(&mut self, entity: Handle, marks: Marks) {
        if !self.is_open_authority() {
            return;
        }
        let slot = match (self.ledger.tables.slot(entity), self.slot(entity)) {
            (_, Some(slot)) if self.ledger.singleton_of(slot).is_some() => return,
            (_, Some(slot)) => slot,
            (None, None) => self.ledger.add(entity),
            // Tracking a stand-in would save an empty entity over the real one.
            (Some(_), None) => return,
        };
        self.ledger.set_marks(slot, marks);
    }

    pub(crate) fn set_parent(&mut self, entity: Handle, parent: Option<Handle>) {
        if self.is_open_authority() {
            self.moves.push((entity, parent));
        }
    }

    /// Gives the ledger the parents that have been reported. Every old link is cut before a new one is made, or a
    /// parent and its child that swap roles would form a cycle for a moment.
    pub(crate) fn apply_moves(&mut self) {
        let moves = mem::take(&mut self.moves).into_iter().filter_map(|(entity, parent)| {
            // A record with a parent is not read as a resource's.
            let slot =
                self.slot(entity).filter(|&slot| self.ledger.singleton_of(slot).is_none())?;
            Some((slot, parent.and_then(|parent| self.slot(parent))))
        });
        let mut moves = BTreeMap::from_iter(moves);
        moves.retain(|&slot, parent| self.ledger.tables.relations(slot).parent != *parent);
        for &slot in moves.keys() {
            self.ledger.set_parent(slot, None);
        }
        for (slot, parent) in moves {
            self.ledger.set_parent(slot, parent);
        }
        self.ledger.find_lineages();
    }

    pub(crate) fn set_linked(&mut self, entity: Handle, is_linked: bool) {
        if let Some(slot) = self.authority_slot(entity)
            && self.ledger.tables.placement(slot).is_linked != is_linked
        {
            self.ledger.placement_mut(slot).is_linked = is_linked;
            self.ledger.touch_family(slot);
        }
    }

    pub(crate) fn set_last_anchor(&mut self, entity: Handle, holder: Option<Handle>) {
        if let Some(slot) = self.slot(entity)
            && self.ledger.tables.placement(slot).scene_id == 0
            && (holder.is_some()
                || !self.moves.is_empty()
                || self.ledger.last_anchor(slot).is_some())
        {
            self.ledger.set_last_anchor(slot, holder.and_then(|holder| self.slot(holder)));
        }
    }

    #[inline]
    pub(crate) fn set_scale(&mut self, entity: Handle, scale: [f32; 3]) {
        let scale = Some(scale).filter(|&scale| scale != [1.0; 3]);
        if let Some(slot) = self.slot(entity)
            && self.ledger.tables.placement(slot).scale != scale
            && scale.iter().flatten().all(|part| part.is_finite())
        {
            self.ledger.placement_mut(slot).scale = scale;
        }
    }

    /// Tells the engine that these entities have all of their state.
    pub(crate) fn arrive(&self, slots: &[Slot], sink: &mut dyn Sink) {
        for &slot in slots {
            sink.arrive_as(Arrival::new(&self.ledger, slot));
        }
    }

    /// Matches the fields that this build does not know to what the game has written, and tells it of any that are lost.
    pub(crate) fn follow_unknown_data(&mut self) {
        let notes = self.ledger.follow_unknown_data().finish();
        self.events.extend(notes.into_iter().map(Event::DataLost));
    }

    /// Takes back each write to a field that cannot be saved. A server has places and poses to refuse besides.
    pub(crate) fn undo_refused_writes(&mut self, sink: &mut dyn Sink) {
        self.apply_moves();
        let undone = self.ledger.undo_refused_writes(sink);
        self.announce_refusals(undone);
    }

    /// Tells the game of the writes that have been undone, and logs each incident once. A number that is not
    /// finite is also told only once, since physics gives one in every tick, and in several fields.
    pub(crate) fn announce_refusals(&mut self, writes: Vec<Undone>) {
        let now = self.now;
        self.incidents.retain(|_, last| now.saturating_sub(*last) < QUIET_TIME);
        for Undone { entity, name, cause, was_saved } in writes {
            let is_not_finite = cause == RefusalCause::NotFinite;
            let subject = if is_not_finite { String::new() } else { name.clone() };
            let is_new = self.incidents.insert((entity, subject), now).is_none();
            if is_new {
                let key = self.key(entity).map(|key| format!(" ({key:?})")).unwrap_or_default();
                tracing::error!("a write to {name} of {entity}{key} is refused: {cause}");
            }
            // The entity's record still has the value that was refused.
            self.ledger.moved.extend(self.slot(entity).filter(|_| was_saved));
            if is_new || !is_not_finite {
                self.emit(match is_not_finite && was_saved {
                    true => Event::Displaced(entity),
                    false => Event::WriteRefused { entity, field: name, cause },
                });
            }
        }
    }
}

#[cfg(test)]
impl WorldState {
    /// An open server with no types, for testing a part by itself.
    pub(crate) fn for_test() -> Self {
        let ledger = Ledger::for_test(Default::default());
        Self { status: Status::Open, ..Self::new(ledger, Executor::Inline) }
    }
}
