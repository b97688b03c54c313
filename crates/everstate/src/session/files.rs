//! Saves and loads world files.

mod autosave;
mod loading;

use std::{
    collections::VecDeque,
    mem,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub(super) use self::autosave::AutosaveFile;
use super::{CloseError, Event, Report, SaveError, Session, Status};
use crate::{
    Handle,
    file::{
        Cut, Done, FileError, FileErrorKind, Header, Job, Label, LoadFile, Loaded, Playthrough,
        Progress, SaveFile, run_jobs,
    },
    pool::Cores,
    records::Encoder,
    session::Sink,
    worker::{Crashed, Worker},
};

/// What has become of a save or a load.
#[derive(Debug)]
#[non_exhaustive]
pub enum FileEvent {
    /// It has got through more of its entities.
    #[non_exhaustive]
    Progress {
        /// The file.
        path: PathBuf,
        /// Whether it is a save, as opposed to a load.
        is_save: bool,
        /// How many are done.
        done: u32,
        /// How many there are.
        total: u32,
    },
    /// A save is durable.
    #[non_exhaustive]
    Saved {
        /// The file.
        path: PathBuf,
        /// Its header.
        header: Header,
        /// Its size in bytes.
        size: u64,
    },
    /// A file's entities are in the world.
    #[non_exhaustive]
    Loaded {
        /// The file.
        path: PathBuf,
        /// Its header.
        header: Header,
        /// Those that it spawned, with each parent before its children.
        entities: Vec<Handle>,
        /// What the load found.
        report: Report,
    },
    /// The world that a load has replaced is durable in a file beside the one that it ran on.
    #[non_exhaustive]
    Kept {
        /// The new file.
        path: PathBuf,
        /// Its header.
        header: Header,
    },
    /// The world is being opened from a file, or replaced by one, and has that file's label from now on.
    Labelled(Label),
    /// A save or a load has failed, and has changed nothing.
    #[non_exhaustive]
    Failed {
        /// Whether it is a save, as opposed to a load.
        is_save: bool,
        /// Why.
        error: FileError,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Open,
    Save,
    /// A save to the file that the world runs on.
    Autosave,
    /// A save of the world that a load replaces.
    Keep,
    Load,
    Discard,
}

#[derive(Debug)]
struct Running {
    path: PathBuf,
    purpose: Purpose,
    progress: Arc<Progress>,
    /// How many entities the game has been told are done.
    told: u32,
}

#[derive(Debug)]
enum Request {
    Save(SaveFile),
    Load(LoadFile),
}

type FileWorker = Worker<(Job, Arc<Progress>), Result<Done, FileError>>;

#[derive(Debug, Default)]
pub(super) struct Files {
    /// It is started for the first job.
    worker: Option<FileWorker>,
    label: Arc<Label>,
    playthrough: Playthrough,
    /// They start at the next tick.
    asked: Vec<Request>,
    running: VecDeque<Running>,
    /// They are applied at the next tick, when every entity that they are to replace is known.
    loaded: Vec<(PathBuf, Box<Loaded>)>,
    pub(super) autosave: Option<AutosaveFile>,
}

impl Files {
    pub(super) fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn wait(&mut self) {
        self.worker.iter_mut().for_each(Worker::wait);
    }

    /// Lets go of the file that the world ran on.
    pub(super) fn release(&mut self) {
        self.worker = None;
    }
}

impl<E> Session<E> {
    /// Saves the world as it is at the next tick. [`FileEvent::Saved`] or [`FileEvent::Failed`] follows.
    pub fn save_file(&mut self, request: SaveFile) {
        match self.is_live_authority() {
            true => self.files.asked.push(Request::Save(request)),
            false => self.file_failed(true, FileError::new(&request.path, FileErrorKind::NotOpen)),
        }
    }

    /// Starts a load at the next tick. [`FileEvent::Loaded`] or [`FileEvent::Failed`] follows.
    pub fn load_file(&mut self, request: LoadFile) {
        let refusal = match self.is_live_authority() {
            false => FileErrorKind::NotOpen,
            true if self.checkpointer.is_some() && request.replaces() => FileErrorKind::HasStore,
            true => return self.files.asked.push(Request::Load(request)),
        };
        self.file_failed(false, FileError::new(&request.path, refusal));
    }

    /// Sets what the headers of saves have from now on.
    pub fn set_file_label(&mut self, label: Label) {
        if *self.files.label != label {
            self.files.label = label.into();
            self.files.autosave.iter_mut().for_each(AutosaveFile::note_change);
        }
    }

    pub(super) fn open_files(
        &mut self,
        autosave: Option<AutosaveFile>,
        start: Option<PathBuf>,
        limit: u64,
    ) {
        if let Some(start) = start.as_ref().filter(|_| self.checkpointer.is_some()) {
            return self.abort(CloseError::File(FileError::new(start, FileErrorKind::HasStore)));
        }
        if let Some(autosave) = autosave.as_ref().filter(|_| self.checkpointer.is_some()) {
            let error = FileError::new(&autosave.path, FileErrorKind::BesideStore);
            return self.abort(CloseError::File(error));
        }
        self.files.autosave = autosave;
        self.files.playthrough = Playthrough::new(self.ledger.tick);
        let autosave = self
            .files
            .autosave
            .as_ref()
            .map(|autosave| (autosave.path.clone(), autosave.generations));
        if autosave.is_some() || start.is_some() {
            self.start(Purpose::Open, Job::Open { autosave, start, limit });
        }
    }

    /// Takes the cuts that are due. The ledger holds all of this tick's changes.
    pub(super) fn cut_files(&mut self, now: Duration, is_last: bool) {
        let cores = if is_last { Cores::All } else { Cores::AllButOne };
        for request in mem::take(&mut self.files.asked) {
            match request {
                Request::Save(request) => self.save(Purpose::Save, request, cores),
                Request::Load(request) if is_last => self.files.asked.push(Request::Load(request)),
                Request::Load(request) => self.start(Purpose::Load, Job::Load(request)),
            }
        }
        if let Some(autosave) = &mut self.files.autosave {
            let request = autosave.advance(now, &self.ledger, is_last);
            self.events.extend(autosave.take_saved().map(Event::Saved));
            request.into_iter().for_each(|request| self.save(Purpose::Autosave, request, cores));
        }
    }

    /// Refuses what has not begun, and loads that have not been applied.
    pub(super) fn cancel_files(&mut self) {
        let asked = mem::take(&mut self.files.asked).into_iter().map(|request| match request {
            Request::Save(request) => (true, request.path),
            Request::Load(request) => (false, request.path),
        });
        let loaded = mem::take(&mut self.files.loaded).into_iter().map(|(path, _)| (false, path));
        for (is_save, path) in asked.chain(loaded) {
            self.file_failed(is_save, FileError::new(&path, FileErrorKind::NotOpen));
        }
    }

    pub(super) fn receive_from_files(&mut self, now: Duration, sink: &mut dyn Sink) {
        loop {
            let reply = self.files.worker.as_mut().and_then(Worker::poll);
            let Some(running) = self.files.running.front_mut() else {
                return;
            };
            let [done, total] = running.progress.get();
            if mem::replace(&mut running.told, done) != done {
                let (path, is_save) = (running.path.clone(), running.purpose.is_save());
                self.events.push_back(Event::File(FileEvent::Progress {
                    path,
                    is_save,
                    done,
                    total,
                }));
            }
            let (count, reply) = match reply {
                None => return,
                Some(Ok(reply)) => (1, Some(reply)),
                Some(Err(Crashed)) => (self.files.running.len(), None),
            };
            let mut reply = reply.into_iter();
            for Running { path, purpose, .. } in
                self.files.running.drain(..count).collect::<Vec<_>>()
            {
                let result = reply
                    .next()
                    .unwrap_or_else(|| Err(FileError::new(&path, FileErrorKind::Panicked)));
                self.finish_job((path, purpose), result, now, sink);
            }
        }
    }

    fn finish_job(
        &mut self,
        (path, purpose): (PathBuf, Purpose),
        result: Result<Done, FileError>,
        now: Duration,
        sink: &mut dyn Sink,
    ) {
        if let Some(autosave) =
            self.files.autosave.as_mut().filter(|_| purpose == Purpose::Autosave)
        {
            autosave.settle(result.is_ok(), now);
            self.events.extend(autosave.take_saved().map(Event::Saved));
            if let Err(error) = &result {
                let is_last = !self.files.running.iter().any(|it| it.purpose == Purpose::Autosave);
                self.events.push_back(Event::SaveFailed(SaveError::File(error.clone())));
                if self.status == Status::Closing && is_last {
                    self.closing.error.get_or_insert(CloseError::File(error.clone()));
                }
            }
        }
        match (purpose, result) {
            (Purpose::Discard, _) => {}
            (Purpose::Open, _) if self.status != Status::Opening => {}
            (Purpose::Open, Err(error)) => self.abort(CloseError::File(error)),
            (Purpose::Open, Ok(done)) => self.open_with(done, sink),
            (_, Err(error)) => self.file_failed(purpose.is_save(), error),
            (_, Ok(Done::Saved(header, size))) => {
                self.leaving.retry();
                self.events.push_back(Event::File(FileEvent::Saved { path, header, size }));
            }
            (_, Ok(Done::Kept(path, header))) => {
                self.events.push_back(Event::File(FileEvent::Kept { path, header }));
            }
            (_, Ok(Done::Loaded(loaded))) if self.status == Status::Open => {
                self.files.loaded.push((path, loaded))
            }
            (_, Ok(_)) => self.file_failed(false, FileError::new(&path, FileErrorKind::NotOpen)),
        }
    }

    fn save(&mut self, purpose: Purpose, request: SaveFile, cores: Cores) {
        let checkpointer = self.checkpointer.as_mut().filter(|_| request.has_unloaded());
        let stored = checkpointer.map(|checkpointer| checkpointer.export(&mut self.ledger));
        let cut = self.cut(cores);
        self.start(purpose, Job::Save(request, cut.into(), stored));
    }

    fn cut(&mut self, cores: Cores) -> Cut {
        Cut {
            tables: self.ledger.tables.cut(),
            unloaded: self.unloaded.records.clone(),
            mirrored: Vec::new(),
            label: self.files.label.clone(),
            lineage: self.files.playthrough.lineage(self.ledger.tick),
            lost_ticks: None,
            encoder: Encoder::new(self.encoder.worker_name()),
            cores,
        }
    }

    fn start(&mut self, purpose: Purpose, job: Job) {
        let (schema, progress) = (self.ledger.tables.schema.clone(), Arc::<Progress>::default());
        let path = Path::to_owned(job.path());
        self.files.running.push_back(Running {
            path,
            purpose,
            progress: progress.clone(),
            told: 0,
        });
        let geography = self.ledger.tables.geography.clone();
        let spawn = || {
            Worker::spawn("everstate-files", |jobs, reply| run_jobs(schema, geography, jobs, reply))
        };
        self.files.worker.get_or_insert_with(spawn).send((job, progress));
    }

    fn file_failed(&mut self, is_save: bool, error: FileError) {
        tracing::error!("a {} has failed: {error}", if is_save { "save" } else { "load" });
        self.events.push_back(Event::File(FileEvent::Failed { is_save, error }));
    }
}

impl Purpose {
    fn is_save(self) -> bool {
        matches!(self, Self::Save | Self::Autosave | Self::Keep)
    }
}
