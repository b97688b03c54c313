//! The work of the store's thread on the journal and the history. It does nothing for a store that has none.

use std::{collections::VecDeque, task::Poll};

use crate::{
    history::{
        RecallNews, RecallWatcher, Rewind, RewindError, RewindReport,
        tools::{Rewinding, name_point},
    },
    store::{
        Journal, Store, StoreError,
        journal::{Duty, Upkeep},
    },
};

/// What a visit to the store is for.
#[derive(Debug)]
pub(crate) struct Errand {
    pub(super) polls: bool,
    pub(super) upkeep: Option<Duty>,
    pub(super) rewinds: Vec<Rewind>,
}

#[derive(Debug, Default)]
pub(crate) struct Tended {
    pub(crate) news: Vec<RecallNews>,
    /// The game's rewinds that have ended with no write, of which no recall tells.
    pub(crate) rewinds: Vec<Result<RewindReport, RewindError>>,
    /// How many of the game's rewinds have ended, in any way.
    pub(super) finished_rewinds: usize,
    pub(super) has_more_upkeep: bool,
    /// Whether a record is damaged, which a save of all that is in play may repair.
    pub(super) has_met_damage: bool,
    /// Whether a rewind is under way, here or elsewhere.
    pub(super) is_urgent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Historian {
    upkeep: Upkeep,
    watcher: RecallWatcher,
    rewinds: VecDeque<Rewinding>,
    /// The rewinds that have failed, and whose recalls may still be open.
    failed: Vec<Rewinding>,
    /// The names that wait for the store to answer, or for its first point.
    names: Vec<String>,
}

impl Historian {
    /// Whether entities are recalled, so that nothing may be claimed.
    pub(super) fn is_recall_open(&self) -> bool {
        self.watcher.is_open()
    }

    /// Notes where the recalls stand, before anything is loaded. One that is open is reported by the next poll.
    pub(super) fn begin(
        &mut self,
        journal: &mut dyn Journal,
        is_sole_writer: bool,
    ) -> Result<(), StoreError> {
        self.watcher.begin(journal, is_sole_writer)
    }

    pub(super) fn ask_for_name(&mut self, name: String) {
        self.names.push(name);
    }

    /// Names the latest point. It is tried before each commit, so that the point has nothing from after the request.
    pub(super) fn give_names(&mut self, store: &mut dyn Store) {
        self.names.retain(|name| {
            match store
                .journal()
                .map_or(Err(RewindError::NoHistory), |journal| name_point(journal, name, None))
            {
                Ok(_) => false,
                Err(RewindError::NoSuchPoint(_)) => true,
                Err(RewindError::Store(error)) => {
                    tracing::warn!("no point is named {name:?} yet: {error}");
                    true
                }
                Err(error) => {
                    tracing::error!("no point is named {name:?}: {error}");
                    false
                }
            }
        });
    }

    /// With `is_failing`, a checkpoint waits for its retry, which nothing is to delay.
    pub(super) fn tend(
        &mut self,
        store: &mut dyn Store,
        errand: Errand,
        is_failing: bool,
    ) -> Tended {
        let mut tended = Tended::default();
        self.rewinds.extend(errand.rewinds.into_iter().map(Rewinding::of_game));
        if is_failing {
            return tended;
        }
        self.give_names(store);
        let Some(journal) = store.journal() else {
            tended.finished_rewinds = self.rewinds.len();
            tended.rewinds.extend(self.rewinds.drain(..).map(|_| Err(RewindError::NoHistory)));
            return tended;
        };
        if errand.polls {
            self.failed.retain_mut(|rewind| !rewind.abandon(journal));
            if let Some(Poll::Ready(outcome)) =
                self.rewinds.front_mut().map(|rewind| rewind.advance(journal))
            {
                self.failed.extend(self.rewinds.pop_front().filter(|_| outcome.is_err()));
                tended.finished_rewinds = 1;
                tended.rewinds.extend(
                    Some(outcome).filter(|outcome| {
                        !outcome.as_ref().is_ok_and(|done| done.before.is_some())
                    }),
                );
            }
            match self.watcher.poll(journal) {
                Ok(news) => tended.news = news,
                Err(error) => tracing::debug!("the store cannot be asked about rewinds: {error}"),
            }
        }
        match errand.upkeep.map(|duty| self.upkeep.step(journal, duty)) {
            Some(Ok(has_more)) => tended.has_more_upkeep = has_more,
            Some(Err(error)) => {
                tracing::warn!("the journal's upkeep has failed, and is tried again: {error}")
            }
            None => {}
        }
        tended.has_met_damage = self.upkeep.take_damage();
        Tended { is_urgent: !self.rewinds.is_empty() || self.watcher.is_open(), ..tended }
    }

    /// Lets other servers go on that have made way for a rewind of this one's.
    pub(super) fn close(&mut self, journal: &mut dyn Journal) {
        self.rewinds
            .iter_mut()
            .chain(&mut self.failed)
            .for_each(|rewind| _ = rewind.abandon(journal));
    }
}
