//! The game's typed reads. They take turns, a step at a time, so that a long one holds up neither the others nor a tick.

use std::{collections::VecDeque, ops::Bound, sync::Arc};

use super::backend::Backend;
use crate::{
    Tick,
    checkpoint::Job,
    event::{Event, LoadError, ReadId},
    ledger::{Sink, Slot, Tables},
    read::Search,
    record::Record,
    records::{Encoder, SavedEntities, Unloaded, packed_records},
    store::StoreError,
    world_state::WorldState,
};

/// How many records of a world in memory a tick goes through.
const STEP: usize = 1024;

#[derive(Debug)]
struct Asked {
    id: ReadId,
    search: Box<Search>,
    /// The tick that has to be durable first.
    tick: Tick,
    snapshot: Option<Snapshot>,
}

#[derive(Debug, Default)]
pub(super) struct Searches {
    asked: VecDeque<Asked>,
    /// The read that the store's thread has.
    running: Option<ReadId>,
}

/// What is left to read of a world in memory, as it was at one tick.
#[derive(Debug)]
struct Snapshot {
    tables: Tables,
    last_slot: u32,
    unloaded: Unloaded,
    last_key: String,
    packed: Vec<Arc<SavedEntities>>,
}

impl Snapshot {
    /// Returns `None` at the end.
    fn next_records(&mut self, encoder: &mut Encoder) -> Option<Vec<Record>> {
        let mut records = Vec::new();
        let slots = self.last_slot + 1
            ..=self.tables.slot_count.min(self.last_slot.saturating_add(STEP as u32));
        self.last_slot = *slots.end();
        let persistent =
            slots.filter_map(Slot::new).filter(|&slot| self.tables.row(slot).marks.persistent);
        records.extend(persistent.filter_map(|slot| encoder.record(&self.tables, slot).ok()));

        let later = self
            .unloaded
            .records
            .range::<str, _>((Bound::Excluded(&*self.last_key), Bound::Unbounded));
        for (key, record) in Vec::from_iter(later.take(STEP.saturating_sub(records.len()))) {
            self.last_key.clone_from(key);
            records.push(Record::clone(record));
        }
        while let Some(entities) = self.packed.pop_if(|_| records.len() < STEP) {
            records.extend(packed_records(&entities));
        }
        (!records.is_empty() || self.last_slot < self.tables.slot_count).then_some(records)
    }
}

impl Searches {
    pub(super) fn start(&mut self, id: ReadId, search: Search, tick: Tick) {
        self.asked.push_back(Asked { id, search: search.into(), tick, snapshot: None });
    }

    pub(super) fn advance(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        encoder: &mut Encoder,
        sink: &mut dyn Sink,
    ) {
        let Backend::Memory(memory) = backend else { return self.advance_in_store(backend) };
        let (mut read, mut turns) = (0, self.asked.len() * 2);
        while let Some(mut asked) = self.asked.pop_front_if(|_| read < STEP && turns > 0) {
            let snapshot = asked.snapshot.get_or_insert_with(|| {
                let unloaded = memory.shared().clone();
                let packed = unloaded.packed.values().cloned().collect();
                Snapshot {
                    tables: world.ledger.tables.cut(),
                    last_slot: 0,
                    unloaded,
                    last_key: String::new(),
                    packed,
                }
            });
            let records = snapshot.next_records(encoder);
            (read, turns) = (read + records.as_ref().map_or(0, Vec::len), turns - 1);
            match records.map(|records| asked.search.take(&records)) {
                Some(Ok(())) => self.asked.push_back(asked),
                Some(Err(error)) => {
                    world.emit(Event::Read { id: asked.id, rows: Err(error.into()) })
                }
                None => {
                    let rows = asked.search.finish(
                        &|key, _| memory.may_have(key),
                        &mut world.ledger,
                        sink,
                    );
                    world.emit(Event::Read { id: asked.id, rows: Ok(rows) });
                }
            }
        }
    }

    fn advance_in_store(&mut self, backend: &mut Backend) {
        let Some(store) = backend.store_mut() else { return };
        if self.asked.iter().any(|asked| store.saved() < asked.tick) {
            store.hurry();
        }
        let due = self
            .asked
            .iter()
            .position(|asked| asked.tick <= store.saved())
            .filter(|_| self.running.is_none());
        if let Some(asked) = due.and_then(|position| self.asked.remove(position)) {
            self.running = Some(asked.id);
            store.send(Job::Search(asked.search));
        }
    }

    /// Takes back a read from the store's thread, with whether it is done.
    pub(super) fn take_step(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        (search, outcome): (Box<Search>, Result<bool, StoreError>),
        sink: &mut dyn Sink,
    ) {
        let Some(id) = self.running.take() else { return };
        match outcome {
            Ok(false) => self.asked.push_back(Asked { id, search, tick: Tick(0), snapshot: None }),
            Ok(true) => {
                let rows = search.finish(&|_, is_stored| is_stored, &mut world.ledger, sink);
                world.emit(Event::Read { id, rows: Ok(rows) });
            }
            Err(error) => world.emit(Event::Read { id, rows: Err(error.into()) }),
        }
        self.advance_in_store(backend);
    }

    /// Fails the reads that wait for a tick after `saved`, since a checkpoint has failed.
    pub(super) fn fail_after(&mut self, world: &mut WorldState, saved: Tick, error: &StoreError) {
        self.asked.retain(|asked| {
            world.events.extend(
                (asked.tick > saved)
                    .then(|| Event::Read { id: asked.id, rows: Err(error.clone().into()) }),
            );
            asked.tick <= saved
        });
    }

    pub(super) fn cancel(&mut self, world: &mut WorldState) {
        for id in self.running.take().into_iter().chain(self.asked.drain(..).map(|asked| asked.id))
        {
            world.emit(Event::Read { id, rows: Err(LoadError::NotOpen) });
        }
    }
}
