//! A saved world to read: a store or a world file, told apart by content.

mod damage;
mod past;
mod search;
mod sorter;

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use anyhow::{Context, Result, anyhow, bail};
pub(crate) use damage::Damage;
use everstate::{
    file::{DEFAULT_LIMIT, FileError, FileErrorKind, MAGIC, WorldFile},
    record::Record,
    store::{Select, world_record},
};
pub(crate) use past::journal_of;
pub(crate) use search::Family;
pub(crate) use sorter::Sorter;

use crate::{presence::Watch, progress::Progress};

const SQLITE_MAGIC: &[u8] = b"SQLite format 3\0";

static FILE_LIMIT: AtomicU64 = AtomicU64::new(DEFAULT_LIMIT);

/// Sets the limit on each world file that is opened from now on.
pub(crate) fn set_file_limit(bytes: u64) {
    FILE_LIMIT.store(bytes, Ordering::Relaxed);
}

pub(crate) fn open_world_file(path: &Path) -> Result<WorldFile> {
    Ok(WorldFile::open(path).map_err(with_advice)?.limit(FILE_LIMIT.load(Ordering::Relaxed)))
}

/// The path of a SQLite database's write-ahead log.
pub(crate) fn log_path(database: &Path) -> PathBuf {
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    log.into()
}

/// A file's kind, detected from its first bytes. Slight damage to those bytes is tolerated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Database,
    WorldFile,
    Empty,
    Other,
}

impl Content {
    pub(crate) fn of(start: &[u8]) -> Self {
        // At least three bytes in four must match, over the shorter of the two lengths.
        let resembles = |magic: &[u8]| {
            let wrong = start.iter().zip(magic).filter(|(found, right)| found != right).count();
            wrong <= start.len().min(magic.len()) / 4
        };
        match start {
            [] => Self::Empty,
            // The rest of the magic is line endings, which a transfer as text shifts.
            _ if resembles(&MAGIC) || start.starts_with(&MAGIC[..4]) => Self::WorldFile,
            _ if resembles(SQLITE_MAGIC) => Self::Database,
            _ => Self::Other,
        }
    }

    /// Returns `None` for a folder, a pipe or a device, without opening it.
    ///
    /// Call this before opening a store: on Unix, peeking into a database drops SQLite's locks on it.
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        if !path.metadata()?.is_file() {
            return Ok(None);
        }
        let mut start = Vec::new();
        File::open(path)?.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start)?;
        Ok(Some(Self::of(&start)))
    }

    pub(crate) fn is_at(self, path: &Path) -> bool {
        Self::at(path).is_ok_and(|found| found == Some(self))
    }
}

/// An open source. Reading takes no writer's lock, and never falls back to a file's earlier generation.
pub(crate) enum Source {
    /// Yields records sorted by key.
    Store(Box<dyn Watch>),
    /// Yields records in no useful order.
    WorldFile(Box<WorldFile>),
}

impl Source {
    pub(crate) fn open(name: &str) -> Result<Self> {
        let store_file = everstate_sql::file_path(name);
        let path = store_file.clone().unwrap_or_else(|| PathBuf::from(name));
        let is_bare = path.as_os_str() == name;
        let content = match Content::at(&path) {
            // The store says what is wrong with a URL, and does not repeat its password.
            Err(_) if store_file.is_none() => None,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("{path:?} does not exist; check the path")
            }
            content => content.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let _progress = Progress::waiting("Opening");
        match (content, is_bare) {
            (Some(Content::WorldFile), _) | (Some(Content::Empty), true) => {
                Ok(Self::WorldFile(open_world_file(&path)?.into()))
            }
            (Some(Content::Other), true) => bail!(
                "{name}: it is not a SQLite database or a world file, or it is damaged at byte 0; \
                 check the path, or restore a backup"
            ),
            _ => Ok(Self::Store(everstate_sql::__private::watch(name)?)),
        }
    }

    /// Calls `visit` with every record of one cut, and stops at its first error. Damage can be detected after
    /// some records have been visited.
    ///
    /// A long read has a progress bar. If `visit` prints results, first call
    /// [`make_way_for_results`](crate::progress::make_way_for_results), and for no bar at all,
    /// [`hide`](crate::progress::hide).
    pub(crate) fn read(mut self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let progress = Progress::records("Reading", || match &mut self {
            Self::Store(store) => store.count(Select::All).ok(),
            Self::WorldFile(file) => Some(file.header().entities.into()),
        });
        let mut visited = Ok(());
        let mut visit = |record| {
            progress.advance();
            visited = visit(record);
            if visited.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        match self {
            Self::Store(mut store) => store.read(Select::All, &mut visit)?,
            Self::WorldFile(file) => file.records(visit).map_err(with_advice)?,
        }
        visited
    }

    /// Like [`read`](Self::read), for the records of entities and resources.
    pub(crate) fn entities(self, mut visit: impl FnMut(Record)) -> Result<()> {
        self.read(|record| {
            if record.is_entity() {
                visit(record);
            }
            Ok(())
        })
    }

    /// Like [`read`](Self::read), for a copy that is to become a store. For a world file with no entities it
    /// adds the world record, since a store with no records would count as a new world.
    pub(crate) fn copy(self, mut visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let mut is_emptied = matches!(&self, Self::WorldFile(_));
        self.read(|record| {
            is_emptied &= !record.is_entity();
            visit(record)
        })?;
        if is_emptied { visit(world_record(None)) } else { Ok(()) }
    }
}

pub(crate) fn with_advice(error: FileError) -> anyhow::Error {
    match error.kind {
        FileErrorKind::Damaged { .. } if error.previous.is_none() => {
            anyhow!("{error}; restore a backup")
        }
        FileErrorKind::Newer(_) => anyhow!("{error}; use a newer build"),
        FileErrorKind::TooLarge(_) => anyhow!("{error}; raise --max-world"),
        _ => error.into(),
    }
}
