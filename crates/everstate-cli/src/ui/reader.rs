//! The dashboard's access to its source, from any thread.

use std::{
    fs,
    ops::ControlFlow,
    path::PathBuf,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use everstate::{
    history::{
        Point,
        tools::{Bookmark, read_at},
    },
    store::{Select, StoreError},
};
use everstate_sql::__private::{sqlite_server, watch};
use serde::Serialize;

use super::index::{Builder, Index};
use crate::{
    presence::{self, Presence, Watch},
    source::{Source, journal_of, log_path, open_world_file, with_advice},
};

/// How many connections are kept between requests.
const KEPT: usize = 3;

/// A SQLite store that opens faster than this is closed after each use. While a reader has it open, a server
/// that stops cannot merge the write-ahead log into the file.
const SLOW_OPENING: Duration = Duration::from_millis(50);

/// With more changed records than this, an index is built anew, since each of them would be in memory twice.
const MOST_CHANGES: usize = 250_000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) enum Medium {
    #[serde(rename = "SQLite")]
    Sqlite,
    #[serde(rename = "PostgreSQL")]
    Postgres,
    #[serde(rename = "World file")]
    WorldFile,
}

pub(super) struct Reader {
    /// The path or URL, which may contain a password.
    pub(super) source: String,
    pub(super) medium: Medium,
    path: Option<PathBuf>,
    idle: Mutex<Vec<Box<dyn Watch>>>,
    /// Read-locked during each use of a connection, so that `disconnect` can wait for all of them.
    uses: RwLock<()>,
    is_closed: AtomicBool,
}

/// File metadata that changes with each write to a file, or to a SQLite store's log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub(super) written_at: SystemTime,
    size: u64,
    /// Changes when the file is replaced by another.
    pub(super) created_at: Option<SystemTime>,
}

impl Reader {
    /// Also builds the first index, so a damaged source fails here.
    pub(super) fn open(name: &str) -> Result<(Self, Index)> {
        let (source, path) = (Source::open(name)?, everstate_sql::file_path(name));
        let (medium, path) = match (&source, path) {
            (Source::WorldFile(_), path) => (Medium::WorldFile, path.or_else(|| Some(name.into()))),
            (_, None) => (Medium::Postgres, None),
            (_, path) => (Medium::Sqlite, path),
        };
        let reader = Self {
            source: name.to_owned(),
            medium,
            path,
            idle: Mutex::default(),
            uses: RwLock::default(),
            is_closed: false.into(),
        };
        let mut builder = Builder::new(medium == Medium::WorldFile);
        let (source, bookmark) = match source {
            Source::Store(mut store) => match Bookmark::at(journal_of(&mut *store)?, None)? {
                Some(bookmark) => (Source::past(store, bookmark.info), Some(bookmark)),
                None => (Source::Store(store), None),
            },
            file => (file, None),
        };
        source.read(|record| builder.add(record))?;
        Ok((reader, builder.finish(bookmark)?))
    }

    /// Makes the index of a point, or else of the latest, from another index and the journal, if that can be done.
    pub(super) fn successor(
        &self,
        index: &Arc<Index>,
        to: Option<Point>,
    ) -> Result<Option<Arc<Index>>> {
        let Some(bookmark) = index.bookmark else { return Ok(None) };
        match self.with(|store| bookmark.changes(journal_of(store)?, to, MOST_CHANGES))? {
            Some(changes) if changes.to == bookmark => Ok(Some(index.clone())),
            Some(changes) => Ok(Some(index.successor(changes)?.into())),
            None => Ok(None),
        }
    }

    /// Reads every record of a point, or else of the source as it is.
    pub(super) fn index(&self, at: Option<Point>) -> Result<Index> {
        let mut builder = Builder::new(self.medium == Medium::WorldFile);
        let mut added = Ok(());
        let mut add = |record| {
            added = self.check_open().and_then(|()| builder.add(record));
            if added.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let bookmark = match self.path.as_ref().filter(|_| self.medium == Medium::WorldFile) {
            Some(path) => {
                open_world_file(path)?.records(add).map(|()| None).map_err(with_advice)?
            }
            None => self.with(|store| {
                let bookmark = Bookmark::at(journal_of(store)?, at)?;
                match at.or(bookmark.map(|bookmark| bookmark.info.point)) {
                    Some(point) => read_at(journal_of(store)?, point, (Select::All, ""), &mut add)?,
                    None => store.read(Select::All, &mut add)?,
                }
                Ok(bookmark)
            })?,
        };
        added.and_then(|()| builder.finish(bookmark))
    }

    /// Whether the source has a live sole writer. Of a file, only the lock is looked at.
    pub(super) fn server(&self) -> Result<Presence> {
        match (&self.path, self.medium) {
            (Some(path), Medium::WorldFile) => presence::server_of_world_file(path),
            (Some(path), _) => Ok(sqlite_server(path)?),
            (None, _) => self.with(|store| store.server()),
        }
    }

    /// Runs `work` on a pooled or a new connection to the store.
    pub(super) fn with<T>(
        &self,
        work: impl FnOnce(&mut dyn Watch) -> Result<T, StoreError>,
    ) -> Result<T> {
        let _in_use = self.uses.read().unwrap_or_else(PoisonError::into_inner);
        self.check_open()?;
        let (kept, start) = (lock(&self.idle).pop(), Instant::now());
        let was_kept = kept.is_some();
        // `Source::open` would look into the file, and so drop the locks of the other connections.
        let mut store = kept.map_or_else(|| watch(&self.source), Ok)?;
        let is_costly = was_kept || self.path.is_none() || start.elapsed() > SLOW_OPENING;
        let outcome = work(&mut *store)?;
        let mut idle = lock(&self.idle);
        if is_costly && idle.len() < KEPT {
            idle.push(store);
        }
        Ok(outcome)
    }

    /// Closes the connections that are not in use.
    pub(super) fn rest(&self) {
        drop(std::mem::take(&mut *lock(&self.idle)));
    }

    /// Closes every SQLite connection once none is in use. PostgreSQL is skipped: it may never answer.
    pub(super) fn disconnect(&self) {
        if self.medium == Medium::Sqlite {
            let _alone = self.uses.write().unwrap_or_else(PoisonError::into_inner);
            self.rest();
        }
    }

    /// Waits for SQLite's connections to close, so that they leave no files.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.disconnect();
    }

    fn check_open(&self) -> Result<()> {
        ensure!(!self.is_closed.load(Ordering::Relaxed), "the dashboard is stopping");
        Ok(())
    }
}

/// Returns `None` for PostgreSQL, or for a missing file.
pub(super) fn stamp(source: &str) -> Option<Stamp> {
    let path = everstate_sql::file_path(source).unwrap_or_else(|| source.into());
    let path = fs::canonicalize(path).ok()?;
    let log = log_path(&path);
    // A reader makes an empty log.
    let files = [path, log].map(|path| fs::metadata(path).ok().filter(|file| file.len() > 0));
    let created_at = files[0].as_ref().and_then(|file| file.created().ok());
    let files = files.iter().flatten();
    let written_at = files.clone().filter_map(|file| file.modified().ok()).max()?;
    Some(Stamp { written_at, size: files.map(fs::Metadata::len).sum(), created_at })
}

/// Ignores poisoning, since a panic cannot leave any of the dashboard's locked values half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
