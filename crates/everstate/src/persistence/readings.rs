//! Reads and counts records without spawning them, one request and one page at a time.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use super::{backend::Backend, memory::Memory};
use crate::{
    Tick,
    checkpoint::Job,
    event::{Event, LoadError},
    place::Container,
    records::{Aim, Encoder, Page, Reading, Selection},
    store::StoreError,
    world_state::WorldState,
};

/// The containers in which a scope has records.
pub(crate) struct Survey {
    pub(crate) scope: String,
    pub(crate) containers: BTreeSet<Container>,
}

#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Each request, with the tick that has to be durable first.
    asked: VecDeque<(Reading, Tick)>,
    is_running: bool,
}

impl Readings {
    pub(super) fn start(&mut self, tick: Tick, selection: Selection, aim: Aim) {
        self.asked.push_back((Reading { selection: Arc::new(selection), aim }, tick));
    }

    pub(super) fn advance(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        encoder: &mut Encoder,
    ) -> Vec<Survey> {
        match (backend, self.asked.front()) {
            (Backend::Memory(memory), _) => return self.read_memory(world, memory, encoder),
            (Backend::Store(store), Some((_, tick))) if store.saved() < *tick => store.hurry(),
            (Backend::Store(store), Some((reading, _))) if !self.is_running => {
                self.is_running = true;
                store.send(Job::Read(reading.clone()));
            }
            _ => {}
        }
        Vec::new()
    }

    /// Answers every request. The entities that are in play have no records, so the chosen ones are encoded.
    fn read_memory(
        &mut self,
        world: &mut WorldState,
        memory: &mut Memory,
        encoder: &mut Encoder,
    ) -> Vec<Survey> {
        let mut surveys = Vec::new();
        while let Some((Reading { selection, .. }, _)) = self.asked.front().cloned() {
            let (mut chosen, tables) = (memory.select(&selection), &world.ledger.tables);
            let is_chosen = selection.chooser(tables);
            for (slot, row) in tables.rows() {
                if row.marks.persistent
                    && is_chosen(slot)
                    && let Ok(record) = encoder.record(tables, slot)
                {
                    chosen.put(record);
                }
            }
            drop(is_chosen);
            while let Some((reading, _)) = self.asked.front()
                && Arc::ptr_eq(&reading.selection, &selection)
            {
                let page = reading.run(&mut chosen, &world.ledger.tables.schema);
                surveys.extend(self.take_page(world, page));
            }
        }
        surveys
    }

    /// Gives the game a page of the oldest request. A survey is not the game's, and is returned.
    pub(super) fn take_page(
        &mut self,
        world: &mut WorldState,
        page: Result<Page, StoreError>,
    ) -> Option<Survey> {
        self.is_running = false;
        let (mut reading, tick) = self.asked.pop_front()?;
        let selection = reading.selection.clone();
        match (page, &*selection) {
            (Ok(Page::Records { records, is_last }), _) => {
                if let Some(last) = records.last().filter(|_| !is_last) {
                    reading.aim = Aim::Records(last.key.clone());
                    self.asked.push_front((reading, tick));
                }
                world.emit(Event::RecordsRead { selection, records, is_last });
            }
            (Ok(Page::Count(count)), _) => world.emit(Event::RecordsCounted { selection, count }),
            (Ok(Page::Containers(containers)), Selection::Scope(scope)) => {
                return Some(Survey { scope: scope.clone(), containers });
            }
            // A survey is for a retirement, which does not give up.
            _ if matches!(reading.aim, Aim::Containers) => self.asked.push_back((reading, tick)),
            (page, _) => {
                let error = page.err().map_or(LoadError::NotFound, LoadError::from);
                world.emit(Event::ReadFailed { selection, error });
            }
        }
        None
    }

    /// Fails the requests that wait for a tick after `saved`, since a checkpoint has failed.
    pub(super) fn fail_after(&mut self, world: &mut WorldState, saved: Tick, error: &StoreError) {
        self.fail(world, |tick| tick > saved, &error.clone().into());
    }

    pub(super) fn cancel(&mut self, world: &mut WorldState) {
        self.fail(world, |_| true, &LoadError::NotOpen);
        self.asked.clear();
    }

    /// Fails the game's requests that wait for the chosen ticks. Surveys stay.
    fn fail(
        &mut self,
        world: &mut WorldState,
        is_chosen: impl Fn(Tick) -> bool,
        error: &LoadError,
    ) {
        self.asked.retain(|(Reading { selection, aim }, tick)| {
            let fails = is_chosen(*tick) && !matches!(aim, Aim::Containers);
            if fails {
                world
                    .emit(Event::ReadFailed { selection: selection.clone(), error: error.clone() });
            }
            !fails
        });
    }
}
