//! The actor that saves and loads a session's files, in the order in which they were asked for.

#[cfg(target_family = "wasm")]
mod browser;

use std::{
    io::Write,
    mem,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    sync::{Arc, mpsc::Receiver},
};

#[cfg(target_family = "wasm")]
pub(crate) use self::browser::FileQueue;
use super::{
    Cut, FileError, FileErrorKind, Header, LoadFile, Loaded, Part, SaveFile, WorldFile,
    disk::RealDisk, load::load, progress::Progress, save_path::SavePath, snapshot::Snapshot,
    write::write,
};
use crate::{
    lock::Lock,
    place::Places,
    records::NotInPlay,
    runtime::{self, Actor},
    schema::Schema,
    store::StoreError,
};

/// Where a session's file jobs wait.
#[cfg(not(target_family = "wasm"))]
pub(crate) type FileQueue = runtime::Mailbox<FileActor>;

/// The header and the size of a file that has been written.
type Written = Result<(Header, u64), FileErrorKind>;

#[derive(Debug)]
pub(crate) enum Job {
    /// Locks the file that the world runs on, and loads it, or else what it starts from.
    Open {
        /// With the number of its generations.
        autosave: Option<(PathBuf, u8)>,
        start: Option<PathBuf>,
        limit: u64,
    },
    /// In a world with a store, the save waits for the rest of the world from the store's thread.
    Save(SaveFile, Box<Cut>, Option<Receiver<Result<NotInPlay, StoreError>>>),
    /// Saves a world that a load is replacing beside the file that it ran on.
    Keep(PathBuf, Box<Cut>),
    Load(LoadFile),
    /// Frees what a load has left, which can take a while.
    Discard(Box<Loaded>),
}

#[derive(Debug)]
pub(crate) enum Done {
    /// With the size of the file.
    Saved(Header, u64),
    /// With the path of the new file.
    Kept(PathBuf, Header),
    Loaded(Box<Loaded>),
    /// From the file that the world runs on.
    Resumed(Box<Loaded>),
    /// There was nothing to load, or to tell.
    Nothing,
}

impl Job {
    pub(crate) fn path(&self) -> &Path {
        match self {
            Self::Open { autosave: Some((path, _)), .. } | Self::Open { start: Some(path), .. } => {
                path
            }
            Self::Load(request) => &request.path,
            Self::Save(request, ..) => &request.path,
            Self::Keep(autosave, _) => autosave,
            Self::Open { .. } | Self::Discard(_) => Path::new(""),
        }
    }
}

pub(crate) struct FileActor {
    schema: Arc<Schema>,
    geography: Arc<Places>,
    /// The file that the world runs on, and the lock on it.
    autosave: Option<(PathBuf, Lock)>,
    /// Whether that file is all that is left of a world that a load has replaced.
    is_autosave_unkept: bool,
}

impl Actor for FileActor {
    type Job = (Job, Arc<Progress>);
    type Reply = Result<Done, FileError>;

    const NAME: &str = "everstate-files";

    fn work(&mut self, (job, progress): Self::Job) -> Self::Reply {
        let path = job.path().to_owned();
        let result = panic::catch_unwind(AssertUnwindSafe(|| self.run(job, &progress)));
        result.unwrap_or_else(|_| Err(FileError::new(&path, FileErrorKind::Panicked)))
    }
}

impl FileActor {
    pub(crate) fn new(schema: Arc<Schema>, geography: Arc<Places>) -> Self {
        Self { schema, geography, autosave: None, is_autosave_unkept: false }
    }

    fn run(&mut self, job: Job, progress: &Progress) -> Result<Done, FileError> {
        let path = job.path().to_owned();
        let at_path = |kind| FileError::new(&path, kind);
        match job {
            Job::Open { autosave, start, limit } => {
                let autosave =
                    autosave.map(|(path, generations)| self.lock_autosave(path, generations));
                let autosave = autosave.transpose().map_err(at_path)?;
                let read = |path| self.read(LoadFile::at(path).limit(limit), progress);
                // A new world would push out the generations, which may be all that is left of the old one.
                let is_vacant =
                    |error: &FileError| error.kind.is_missing() && error.previous.is_none();
                match autosave.map(read).filter(|result| !result.as_ref().is_err_and(is_vacant)) {
                    Some(own) => own.map(Done::Resumed),
                    None => start.map_or(Ok(Done::Nothing), |start| read(start).map(Done::Loaded)),
                }
            }
            Job::Save(request, cut, stored) => {
                let stored = stored.map(|stored| runtime::receive(&stored));
                let snapshot = snapshot(*cut, &request.part, stored).map_err(at_path)?;
                self.save(request, |out| write(snapshot, out, progress)).map_err(at_path)
            }
            Job::Keep(autosave, cut) => {
                let write = |out: &mut dyn Write| {
                    write(Snapshot::new(*cut, &Part::All)?, out, &Progress::default())
                };
                self.keep(&autosave, write).map_err(at_path)
            }
            Job::Load(request) => self.read(request, progress).map(Done::Loaded),
            Job::Discard(loaded) => {
                drop(loaded);
                Ok(Done::Nothing)
            }
        }
    }

    /// Locks the file that the world is to run on, and returns the path of its newest save.
    fn lock_autosave(&mut self, path: PathBuf, generations: u8) -> Result<PathBuf, FileErrorKind> {
        let save_path = SavePath::at(&path)?;
        save_path.create_folders()?;
        let absolute = RealDisk::absolute(&path)?;
        self.autosave = save_path.lock(None)?.map(|lock| (absolute, lock));
        Ok(save_path.adopt_draft(generations)?.unwrap_or(path))
    }

    /// Locks the world's file again if a sync client or a cleaner has deleted or replaced the lock file. If another
    /// world has locked it first, the save to that file reports it.
    fn renew_autosave_lock(&mut self) {
        if let Some((path, lock)) = &mut self.autosave
            && let Ok(Some(new)) =
                SavePath::at(path).and_then(|save_path| save_path.lock(Some(lock)))
        {
            *lock = new;
        }
    }

    fn save(
        &mut self,
        request: SaveFile,
        write: impl FnOnce(&mut dyn Write) -> Written,
    ) -> Result<Done, FileErrorKind> {
        let (header, size) = match request.writer {
            Some(mut writer) => write(&mut writer)?,
            None => {
                let save_path = SavePath::at(&request.path)?;
                save_path.create_folders()?;
                self.renew_autosave_lock();
                // A part must not replace the file that the whole world runs on.
                let autosave = self.autosave.as_ref().filter(|_| request.part == Part::All);
                let lock = save_path.lock(autosave.map(|(_, lock)| lock))?;
                let is_autosave = lock.is_none();
                if is_autosave && self.is_autosave_unkept {
                    save_path.keep_last_save()?;
                    self.is_autosave_unkept = false;
                }
                save_path.replace(request.generations, write)?
            }
        };
        Ok(Done::Saved(header, size))
    }

    /// If this fails, the next save to `autosave` keeps the file that it replaces.
    fn keep(
        &mut self,
        autosave: &Path,
        write: impl FnOnce(&mut dyn Write) -> Written,
    ) -> Result<Done, FileErrorKind> {
        let was_unkept = mem::replace(&mut self.is_autosave_unkept, true);
        let (kept, (header, _)) = SavePath::at(autosave)?.keep(write)?;
        self.is_autosave_unkept = was_unkept;
        Ok(Done::Kept(SavePath::spell(kept, autosave), header))
    }

    fn read(&self, request: LoadFile, progress: &Progress) -> Result<Box<Loaded>, FileError> {
        let LoadFile { path, reader, mode, limit, is_strict } = request;
        let file = reader.map_or_else(
            || WorldFile::open_with_retries(&path),
            |reader| WorldFile::from_reader(&path, reader),
        );
        let mut file = file?.limit(limit);
        let loaded = load(&mut file.reader, mode, &self.schema, &self.geography, progress)
            .map_err(|kind| file.error(kind))?;
        match loaded.fetched.unreadable.first().filter(|_| is_strict).cloned() {
            Some((key, cause)) => {
                Err(file.error(FileErrorKind::Record { key, cause: cause.into() }))
            }
            None => Ok(loaded.into()),
        }
    }
}

/// `stored` is the answer of a world's store, if it has one. The answer is missing if the store's thread has stopped.
fn snapshot(
    mut cut: Cut,
    part: &Part,
    stored: Option<Option<Result<NotInPlay, StoreError>>>,
) -> Result<Snapshot, FileErrorKind> {
    if let Some(stored) = stored {
        let rest =
            stored.unwrap_or_else(|| Err(StoreError::backend("the store's thread has stopped")));
        let rest = rest.map_err(|error| FileErrorKind::Store(error.into()))?;
        (cut.unloaded, cut.mirrored) = (rest.unloaded, rest.mirrored);
    }
    Ok(Snapshot::new(cut, part)?)
}
