//! The thread that saves and loads a session's files, in the order in which they were asked for.

use std::{
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
        mpsc::Receiver,
    },
};

use super::{
    Cut, FileError, FileErrorKind, Header, LoadFile, Loaded, Part, SaveFile, WorldFile, load::load,
    slot::Slot, snapshot::Snapshot, write::write,
};
use crate::{lock::Lock, schema::Schema};

#[derive(Debug)]
pub(crate) enum Job {
    /// Locks the file that the world runs on, and loads it, or else what it starts from.
    Open {
        home: Option<PathBuf>,
        start: Option<PathBuf>,
        limit: u64,
    },
    Save(SaveFile, Box<Cut>),
    Load(LoadFile),
    /// Frees what a load has left, which can take a while.
    Discard(Box<Loaded>),
}

#[derive(Debug)]
pub(crate) enum Done {
    /// With the size of the file.
    Saved(Header, u64),
    Loaded(Box<Loaded>),
    /// From the file that the world runs on.
    Resumed(Box<Loaded>),
    /// There was nothing to load, or to tell.
    Nothing,
}

/// How many entities a job has got through, and how many there are.
#[derive(Debug, Default)]
pub(crate) struct Progress([AtomicU32; 2]);

impl Progress {
    pub(super) fn advance(&self, count: usize, total: u32) {
        self.0[1].store(total, Ordering::Relaxed);
        self.0[0].fetch_add(count as u32, Ordering::Release);
    }

    pub(crate) fn get(&self) -> [u32; 2] {
        self.0.each_ref().map(|count| count.load(Ordering::Acquire))
    }
}

pub(crate) fn run_jobs(
    schema: &Arc<Schema>,
    jobs: Receiver<(Job, Arc<Progress>)>,
    reply: &dyn Fn(Result<Done, FileError>),
) {
    let mut held = None;
    for (job, progress) in jobs {
        let path = job.path().to_owned();
        let run = || match job {
            Job::Open { home, start, limit } => {
                held = home.as_deref().map(claim).transpose()?.flatten();
                let read = |path| read(LoadFile::at(path).limit(limit), schema, &progress);
                // A new world would push out the generations, which may be all that is left of the old one.
                let is_vacant =
                    |error: &FileError| error.kind.is_missing() && error.previous.is_none();
                match home.map(read).filter(|result| !result.as_ref().is_err_and(is_vacant)) {
                    Some(own) => own.map(Done::Resumed),
                    None => start.map_or(Ok(Done::Nothing), |start| read(start).map(Done::Loaded)),
                }
            }
            Job::Save(request, cut) => save(request, *cut, held.as_ref(), &progress)
                .map_err(|kind| FileError::new(&path, kind)),
            Job::Load(request) => read(request, schema, &progress).map(Done::Loaded),
            Job::Discard(loaded) => {
                drop(loaded);
                Ok(Done::Nothing)
            }
        };
        let result = panic::catch_unwind(AssertUnwindSafe(run));
        reply(result.unwrap_or_else(|_| Err(FileError::new(&path, FileErrorKind::Panicked))));
    }
}

impl Job {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Open { home: Some(path), .. } | Self::Open { start: Some(path), .. } => path,
            Self::Load(request) => &request.path,
            Self::Save(request, _) => &request.path,
            Self::Open { .. } | Self::Discard(_) => Path::new(""),
        }
    }
}

fn claim(home: &Path) -> Result<Option<Lock>, FileError> {
    let lock = || {
        let slot = Slot::at(home)?;
        slot.make_room()?;
        slot.lock(None)
    };
    lock().map_err(|kind| FileError::new(home, kind))
}

fn save(
    request: SaveFile,
    cut: Cut,
    held: Option<&Lock>,
    progress: &Progress,
) -> Result<Done, FileErrorKind> {
    let snapshot = Snapshot::new(cut, &request.part)?;
    let (header, size) = match request.writer {
        Some(mut writer) => write(snapshot, &mut writer, progress)?,
        None => {
            let slot = Slot::at(&request.path)?;
            slot.make_room()?;
            // A part must not take the place of the file that the whole world runs on.
            let _lock = slot.lock(held.filter(|_| request.part == Part::All))?;
            slot.replace(request.generations, |out| write(snapshot, out, progress))?
        }
    };
    Ok(Done::Saved(header, size))
}

fn read(
    request: LoadFile,
    schema: &Arc<Schema>,
    progress: &Progress,
) -> Result<Box<Loaded>, FileError> {
    let LoadFile { path, reader, mode, limit, is_strict } = request;
    let file = reader
        .map_or_else(|| WorldFile::open(&path), |reader| WorldFile::from_reader(&path, reader));
    let mut file = file?.limit(limit);
    let loaded = load(&mut file, mode, schema, progress).map_err(|kind| file.error(kind))?;
    match loaded.fetched.unreadable.first().filter(|_| is_strict).cloned() {
        Some((key, cause)) => Err(file.error(FileErrorKind::Record { key, cause: cause.into() })),
        None => Ok(loaded.into()),
    }
}
