//! The file that a world runs on: when to save to it, and what it does not have yet.

use std::{
    collections::VecDeque,
    mem,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    Tick,
    file::SaveFile,
    ledger::{Ledger, Presence, Slot, Touch},
};

/// How long to wait after a failed save, unless the interval is shorter.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// How far a new world has come. Its first saves do not wait for the interval.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Founding {
    /// The world has no file, so a menu would not list it.
    Unsaved,
    /// The world's file has no entities. A game may spawn them some frames after `NewWorld`, and a crash would then
    /// leave a world that is empty for good.
    Empty,
    Done,
}

#[derive(Debug)]
pub(super) struct AutosaveFile {
    path: PathBuf,
    generations: u8,
    interval: Duration,
    /// Whether the world differs from the file in a way that the ledger may not show.
    has_unseen_change: bool,
    founding: Founding,
    next_save: Option<Duration>,
    /// When the first change since the last cut was seen.
    oldest_change: Option<Duration>,
    /// The cuts that are being written, each with its oldest change.
    saving: VecDeque<(Tick, Duration)>,
    /// Whether the game waits to be told that everything is durable.
    is_wanted: bool,
    has_failed: bool,
    /// Every change up to this tick is durable.
    saved: Tick,
    is_untold: bool,
}

impl AutosaveFile {
    pub(super) fn new(path: PathBuf, generations: u8, interval: Duration) -> Self {
        Self {
            path,
            generations,
            interval,
            has_unseen_change: false,
            founding: Founding::Done,
            next_save: None,
            oldest_change: None,
            saving: VecDeque::new(),
            is_wanted: false,
            has_failed: false,
            saved: Tick(0),
            is_untold: false,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn saved(&self) -> Tick {
        self.saved
    }

    pub(super) fn unsaved_since(&self) -> Option<Duration> {
        self.saving.front().map(|&(_, since)| since).or(self.oldest_change)
    }

    pub(super) fn is_outdated(&self, ledger: &Ledger) -> bool {
        self.has_unseen_change || self.unsaved_since().is_some() || has_changed(ledger)
    }

    pub(super) fn note_change(&mut self) {
        self.has_unseen_change = true;
    }

    /// Schedules a save at the world's first tick.
    pub(super) fn note_new_world(&mut self) {
        (self.founding, self.has_unseen_change) = (Founding::Unsaved, true);
    }

    pub(super) fn request(&mut self) {
        self.is_wanted = true;
    }

    /// Notes what the ledger's tick has changed, and returns the save to start if it is time for one. A world that
    /// has not changed is not saved again, which would only push out a generation.
    pub(super) fn advance(
        &mut self,
        now: Duration,
        ledger: &Ledger,
        is_last: bool,
    ) -> Option<SaveFile> {
        if mem::take(&mut self.has_unseen_change)
            || (self.oldest_change.is_none() && has_changed(ledger))
        {
            self.oldest_change.get_or_insert(now);
        }
        self.advance_founding(now, ledger);
        let is_due = now >= *self.next_save.get_or_insert(now.saturating_add(self.interval))
            || (self.is_wanted && !self.has_failed);
        if !(is_last || (is_due && self.saving.is_empty())) {
            return None;
        }
        self.next_save = Some(now.saturating_add(self.interval));
        let is_wanted = mem::take(&mut self.is_wanted);
        // At the close there is no later chance, should the save that is under way fail.
        let Some(since) = self.oldest_change.take().or(self.unsaved_since()) else {
            (self.saved, self.is_untold) = (ledger.tick, is_wanted);
            return None;
        };
        self.saving.push_back((ledger.tick, since));
        Some(SaveFile::to(&self.path).generations(self.generations))
    }

    /// Returns the save to start for a tick that has ended, if it has changes that no save has.
    pub(super) fn hurry(&mut self, tick: Tick) -> Option<SaveFile> {
        self.saving.push_back((tick, self.oldest_change.take()?));
        Some(SaveFile::to(&self.path).generations(self.generations))
    }

    fn advance_founding(&mut self, now: Duration, ledger: &Ledger) {
        let is_entity = |slot: Slot| {
            ledger.tables.row(slot).marks.persistent && ledger.singleton_of(slot).is_none()
        };
        self.founding = match self.founding {
            Founding::Unsaved if ledger.tables.rows().any(|(slot, _)| is_entity(slot)) => {
                Founding::Done
            }
            Founding::Unsaved => Founding::Empty,
            Founding::Empty if ledger.touches.iter().any(|touch| is_entity(touch.slot)) => {
                Founding::Done
            }
            Founding::Empty | Founding::Done => return,
        };
        self.next_save = Some(now);
    }

    /// Records the end of the oldest save that was under way.
    pub(super) fn settle(&mut self, has_succeeded: bool, now: Duration) {
        self.has_failed = !has_succeeded;
        match self.saving.pop_front() {
            Some((tick, _)) if has_succeeded => (self.saved, self.is_untold) = (tick, true),
            Some((_, since)) => {
                self.oldest_change = Some(since).filter(|_| self.saving.is_empty());
                self.next_save = Some(now + RETRY_DELAY.min(self.interval));
            }
            None => {}
        }
    }

    /// The tick that has become durable, once.
    pub(super) fn take_saved(&mut self) -> Option<Tick> {
        mem::take(&mut self.is_untold).then_some(self.saved)
    }
}

fn has_changed(ledger: &Ledger) -> bool {
    let tables = &ledger.tables;
    let is_saved =
        |slot, field| tables.schema.field(field).persist && tables.row(slot).marks.persistent;
    let matters = |touch: &Touch| {
        let (before, row) = (&touch.before().row, tables.row(touch.slot));
        // References to a stand-in that has been despawned are saved as none.
        let is_missed = || ledger.referrers(row.handle).any(|(slot, field)| is_saved(slot, field));
        before.marks.persistent
            || row.marks.persistent
            || (before.presence == Presence::Absent && is_missed())
    };
    // An entity that was loaded and despawned within the tick is persistent at neither end of it.
    !ledger.destroyed.is_empty()
        || ledger.moved.iter().any(|&slot| tables.row(slot).marks.persistent)
        || ledger.touches.iter().filter(|touch| touch.is_edited).any(matters)
        || ledger.changes.iter().any(|change| is_saved(change.slot, change.field))
}
