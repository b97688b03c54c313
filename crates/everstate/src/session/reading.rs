//! Reads and counts records for the game, one request and one page at a time.

use std::{collections::VecDeque, sync::Arc};

use super::{Event, LoadError, Selection, Session};
use crate::{
    Tick,
    checkpoint::Job,
    records::{Aim, Page, Reading},
    store::StoreError,
};

#[derive(Debug, Default)]
pub(super) struct Readings {
    /// Each with the tick that has to be durable first.
    asked: VecDeque<(Reading, Tick)>,
    is_running: bool,
}

impl<E> Session<E> {
    /// Reads records without spawning them, once all that has changed up to now is in the store. They
    /// come in [`Event::RecordsRead`], a page at a time, until the last or an [`Event::ReadFailed`].
    pub fn read_records(&mut self, selection: Selection) {
        self.start_reading(selection, Aim::Records(String::new()));
    }

    /// Like [`read_records`](Self::read_records), with one [`Event::RecordsCounted`] in place of them.
    pub fn count_records(&mut self, selection: Selection) {
        self.start_reading(selection, Aim::Count);
    }

    pub(super) fn start_reading(&mut self, selection: Selection, aim: Aim) {
        let reading = Reading { selection: Arc::new(selection), aim };
        self.readings.asked.push_back((reading, self.ledger.tick));
        if !self.is_live_authority() {
            self.cancel_readings();
        }
    }

    pub(super) fn advance_readings(&mut self) {
        if self.checkpointer.is_none() && !self.readings.asked.is_empty() {
            return self.read_unloaded();
        }
        if let Some((checkpointer, (reading, tick))) =
            self.checkpointer.as_mut().zip(self.readings.asked.front())
        {
            match checkpointer.saved() < *tick {
                true => checkpointer.hurry(),
                false if self.readings.is_running => {}
                false => {
                    self.readings.is_running = true;
                    checkpointer.send(Job::Read(reading.clone()));
                }
            }
        }
    }

    /// The entities that are in play have no records, so it makes those that may be asked for.
    fn read_unloaded(&mut self) {
        while let Some((Reading { selection, .. }, _)) = self.readings.asked.front().cloned() {
            let (mut chosen, tables) =
                (selection.take_from(&mut self.unloaded), &self.ledger.tables);
            let is_chosen = selection.chooser(tables);
            let slots = tables.rows().filter(|it| it.1.marks.persistent && is_chosen(it.0));
            let records = slots.filter_map(|(slot, _)| self.encoder.record(tables, slot).ok());
            records.for_each(|record| chosen.put(record));
            drop(is_chosen);
            while let Some((reading, _)) = self.readings.asked.front()
                && Arc::ptr_eq(&reading.selection, &selection)
            {
                let page = reading.run(&mut chosen);
                self.take_page(page);
            }
        }
    }

    pub(super) fn take_page(&mut self, page: Result<Page, StoreError>) {
        self.readings.is_running = false;
        let Some((mut reading, tick)) = self.readings.asked.pop_front() else {
            return;
        };
        let selection = reading.selection.clone();
        match (page, &*selection) {
            (Ok(Page::Records { records, is_last }), _) => {
                if let Some(last) = records.last().filter(|_| !is_last) {
                    reading.aim = Aim::Records(last.key.clone());
                    self.readings.asked.push_front((reading, tick));
                }
                self.events.push_back(Event::RecordsRead { selection, records, is_last });
            }
            (Ok(Page::Count(count)), _) => {
                self.events.push_back(Event::RecordsCounted { selection, count })
            }
            (Ok(Page::Containers(found)), Selection::Scope(scope)) => {
                self.take_survey(scope, found)
            }
            // A retirement does not give up.
            _ if matches!(reading.aim, Aim::Containers) => {
                self.readings.asked.push_back((reading, tick))
            }
            (page, _) => {
                let error = page.err().map_or(LoadError::NotFound, LoadError::from);
                self.events.push_back(Event::ReadFailed { selection, error });
            }
        }
    }

    /// A checkpoint has failed, which those that wait for it cannot do without.
    pub(super) fn fail_readings(&mut self, error: &StoreError) {
        let saved = self.saved_tick().unwrap_or_default();
        self.end_readings(|tick| tick > saved, &error.clone().into());
    }

    pub(super) fn cancel_readings(&mut self) {
        self.end_readings(|_| true, &LoadError::NotOpen);
        self.readings.asked.clear();
    }

    /// A retirement does not give up.
    fn end_readings(&mut self, is_ended: impl Fn(Tick) -> bool, error: &LoadError) {
        self.readings.asked.retain(|(Reading { selection, aim }, tick)| {
            let ends = is_ended(*tick) && !matches!(aim, Aim::Containers);
            let failed =
                || Event::ReadFailed { selection: selection.clone(), error: error.clone() };
            self.events.extend(ends.then(failed));
            !ends
        });
    }
}
