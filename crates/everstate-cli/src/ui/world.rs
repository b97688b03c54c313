//! The latest index and roster of the source, and the thread that refreshes the index.

use std::{
    ops::ControlFlow,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, bail, ensure};
use everstate::{
    history::Point,
    record::Record,
    store::{Journal, Roster, Select},
};

use super::{
    index::{Index, RowId},
    palette::Palette,
    reader::{self, Medium, Reader, Stamp, lock},
};
use crate::{
    presence::Presence,
    set::{Edit, Edited},
    source::journal_of,
};

/// The shortest time from one read of the source to the next.
const PERIOD: Duration = Duration::from_secs(1);

/// Reads start at least this many times their own length apart, so that they leave the game its share.
const SPARSENESS: u32 = 10;

/// A store with this many records is followed through its journal. A smaller one is read whole, which also shows
/// what other programs have done to its tables.
const MANY_RECORDS: usize = 5000;

/// The source is left alone once no page has asked for anything for this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// A file's modification time is coarse, and a commit is visible only after its bytes are written. So only a
/// time that is this old proves that a read has seen every earlier write.
const SETTLING: Duration = Duration::from_secs(2);

pub(super) struct World {
    /// The source as it is shown, with no password.
    pub(super) name: String,
    pub(super) kind_colours: Mutex<Palette>,
    pub(super) worker_colours: Mutex<Palette>,
    reader: Reader,
    allows_edits: bool,
    latest: Mutex<Latest>,
    /// The index of the past that was last asked for.
    past: Mutex<Option<Arc<Index>>>,
    asked_at: Mutex<Instant>,
    /// Locked for an edit, so that stopping waits for it.
    editing: Mutex<()>,
}

#[derive(Clone)]
pub(super) struct Latest {
    pub(super) index: Arc<Index>,
    /// The number of indexes built so far.
    pub(super) generation: u64,
    /// When the index was last known to be current.
    pub(super) current_at: Instant,
    /// The time from one read to the next.
    pub(super) period: Duration,
    /// The earliest time at which all records may be read again.
    next_whole_read: Instant,
    /// Why the last read failed, if it did.
    pub(super) failure: Option<String>,
    pub(super) roster: Arc<Roster>,
    /// The source's file metadata from before the index was built, and whether it was older than `SETTLING`.
    stamp: Option<(Stamp, bool)>,
}

impl World {
    pub(super) fn open(source: &str, allows_edits: bool) -> Result<Self> {
        let (start, metadata) = (Instant::now(), take_stamp(source));
        let (reader, index) = Reader::open(source)?;
        let rest = PERIOD.max(start.elapsed() * SPARSENESS);
        let latest = Latest {
            period: if is_followed(&index) { PERIOD } else { rest },
            next_whole_read: start + rest,
            index: index.into(),
            generation: 1,
            current_at: start,
            failure: None,
            roster: Arc::default(),
            stamp: metadata,
        };
        let name = match reader.medium {
            Medium::WorldFile => source.to_owned(),
            _ => everstate_sql::__private::describe(source)?,
        };
        let world = Self {
            name,
            kind_colours: Mutex::default(),
            worker_colours: Mutex::default(),
            reader,
            allows_edits,
            latest: latest.into(),
            past: Mutex::default(),
            asked_at: start.into(),
            editing: Mutex::default(),
        };
        world.read_roster()?;
        Ok(world)
    }

    pub(super) fn medium(&self) -> Medium {
        self.reader.medium
    }

    pub(super) fn latest(&self) -> Latest {
        *lock(&self.asked_at) = Instant::now();
        lock(&self.latest).clone()
    }

    /// The world at a point of its history, where no worker has a lease, or else the latest.
    pub(super) fn at(&self, point: Option<u64>) -> Result<Latest> {
        let (latest, Some(point)) = (self.latest(), point.map(Point)) else {
            return Ok(self.latest());
        };
        self.check_history()?;
        let mut past = lock(&self.past);
        let index =
            match self.reader.successor(past.as_ref().unwrap_or(&latest.index), Some(point))? {
                Some(index) => index,
                None => self.reader.index(Some(point))?.into(),
            };
        Ok(Latest { index: past.insert(index).clone(), roster: Arc::default(), ..latest })
    }

    pub(super) fn with_journal<T>(
        &self,
        work: impl FnOnce(&mut dyn Journal) -> Result<T>,
    ) -> Result<T> {
        self.check_history()?;
        self.reader.with(|store| Ok(work(journal_of(store)?)))?
    }

    fn check_history(&self) -> Result<()> {
        ensure!(self.medium() != Medium::WorldFile, "a world file has no history");
        Ok(())
    }

    pub(super) fn read_roster(&self) -> Result<()> {
        if self.medium() == Medium::Postgres {
            let roster = self.reader.with(|store| store.roster());
            // Leases that cannot be read may have run out.
            lock(&self.latest).roster = roster.as_ref().cloned().unwrap_or_default().into();
            roster?;
        }
        Ok(())
    }

    /// Whether a sole writer is running now. Workers are in the roster.
    pub(super) fn server(&self) -> Result<Presence> {
        self.reader.server()
    }

    /// Who has the entity in play now. A world file says only whether any game is running on it.
    pub(super) fn holder(&self, key: &str) -> Result<Presence> {
        match self.medium() {
            Medium::WorldFile if self.server()? == Presence::Nobody => Ok(Presence::Nobody),
            Medium::WorldFile => Ok(Presence::Unknown),
            _ => self.reader.with(|store| store.holder(key)),
        }
    }

    /// When a file was written, if that was after the latest index was built.
    pub(super) fn written_since(&self, latest: &Latest) -> Option<SystemTime> {
        let (now, (then, _)) = (reader::stamp(&self.reader.source)?, latest.stamp?);
        (now != then).then_some(now.written_at)
    }

    /// Calls `visit` with the records of these ascending rows. A store's records are read afresh, so some may
    /// have been deleted.
    pub(super) fn fetch(
        &self,
        index: &Index,
        rows: &[RowId],
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<()> {
        if self.medium() == Medium::WorldFile {
            return index.read_cached(rows, visit);
        }
        let keys = Vec::from_iter(rows.iter().map(|&row| index.texts(row).key.to_owned()));
        self.reader.with(|store| store.read(Select::Keys(&keys), visit))
    }

    /// Reads one record. In a store, this also finds a record that is newer than the index.
    pub(super) fn get(&self, index: &Index, key: &str) -> Result<Option<Record>> {
        let mut found = None;
        let visit = &mut |record| {
            found = Some(record);
            ControlFlow::Continue(())
        };
        match self.medium() {
            Medium::WorldFile => index.read_cached(index.find(key).as_slice(), visit)?,
            _ => self.reader.with(|store| store.read(Select::Keys(&[key.to_owned()]), visit))?,
        }
        Ok(found)
    }

    pub(super) fn why_read_only(&self) -> Option<&'static str> {
        match (self.medium(), self.allows_edits) {
            (Medium::WorldFile, _) => Some("a world file cannot be edited; import it into a store"),
            (_, false) => Some("to edit values, start the dashboard with --allow-edits"),
            (_, true) => None,
        }
    }

    pub(super) fn set(&self, edit: &Edit) -> Result<Edited> {
        if let Some(reason) = self.why_read_only() {
            bail!(reason);
        }
        let _editing = lock(&self.editing);
        edit.save(&self.reader.source, true)
    }

    pub(super) fn close(&self) {
        let _editing = lock(&self.editing);
        self.reader.close();
    }

    pub(super) fn follow(&self) -> ! {
        let mut tried_at = lock(&self.latest).current_at;
        loop {
            thread::sleep(PERIOD / 10);
            let period = lock(&self.latest).period;
            if lock(&self.asked_at).elapsed() > PATIENCE {
                self.reader.rest();
                *lock(&self.past) = None;
            } else if !self.is_unchanged() && tried_at.elapsed() >= period {
                tried_at = Instant::now();
                self.read_again();
            }
        }
    }

    fn is_unchanged(&self) -> bool {
        let (now, metadata) = (Instant::now(), take_stamp(&self.reader.source));
        let mut latest = lock(&self.latest);
        let is_unchanged = metadata == latest.stamp && metadata.is_some_and(|(_, settled)| settled);
        if is_unchanged {
            (latest.current_at, latest.failure) = (now, None);
        }
        is_unchanged
    }

    fn read_again(&self) {
        let (start, metadata) = (Instant::now(), take_stamp(&self.reader.source));
        let created_at = |file: Option<(Stamp, bool)>| file.map(|(file, _)| file.created_at);
        if created_at(metadata) != created_at(lock(&self.latest).stamp) {
            // A connection would go on reading the file that was there before.
            self.reader.disconnect();
        }
        let Latest { index: old, mut next_whole_read, .. } = lock(&self.latest).clone();
        let followed = is_followed(&old).then(|| self.reader.successor(&old, None).transpose());
        let (index, period) = match followed.flatten() {
            Some(index) => (index, PERIOD.max(start.elapsed() * SPARSENESS)),
            None if is_followed(&old) && start < next_whole_read => return,
            None => {
                let index = self.reader.index(None).map(Arc::new);
                let rest = PERIOD.max(start.elapsed() * SPARSENESS);
                next_whole_read = start + rest;
                let period = if index.as_deref().is_ok_and(is_followed) { PERIOD } else { rest };
                (index, period)
            }
        };
        let mut latest = lock(&self.latest);
        match index {
            Ok(index) => {
                (latest.current_at, latest.stamp, latest.failure) = (start, metadata, None);
                (latest.period, latest.next_whole_read) = (period, next_whole_read);
                latest.generation += u64::from(!Arc::ptr_eq(&old, &index));
                latest.index = index;
                // Unlock first, since freeing the old index takes a while.
                drop((latest, old));
            }
            Err(error) => latest.failure = Some(format!("{error:#}")),
        }
    }
}

fn is_followed(index: &Index) -> bool {
    index.bookmark.is_some() && index.rows.len() >= MANY_RECORDS
}

fn take_stamp(source: &str) -> Option<(Stamp, bool)> {
    let metadata = reader::stamp(source)?;
    Some((metadata, metadata.written_at.elapsed().is_ok_and(|age| age > SETTLING)))
}
