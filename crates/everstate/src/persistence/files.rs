//! Starts the saves and loads of world files, and tells the game how each is going.

use std::{collections::VecDeque, mem, path::PathBuf, sync::Arc, time::Duration};

use super::{autosave::AutosaveFile, backend::Backend};
use crate::{
    event::{Event, FileEvent, Status},
    file::{
        Cut, DEFAULT_GENERATIONS, DEFAULT_LIMIT, Done, FileActor, FileError, FileErrorKind, Header,
        Job, Label, LoadFile, Loaded, Playthrough, Progress, SaveFile,
    },
    ledger::Ledger,
    pool::Cores,
    records::{Encoder, SaveError},
    runtime::{Crashed, Executor, Mailbox},
    world_state::WorldState,
};

/// The files that a world is opened with.
pub(crate) struct FileSettings {
    /// The file that the world runs on.
    pub(crate) file: Option<PathBuf>,
    /// The file that a world starts from, which is only read.
    pub(crate) start: Option<PathBuf>,
    pub(crate) generations: u8,
    pub(crate) limit: u64,
    pub(crate) autosave_interval: Duration,
}

impl Default for FileSettings {
    fn default() -> Self {
        Self {
            file: None,
            start: None,
            generations: DEFAULT_GENERATIONS,
            limit: DEFAULT_LIMIT,
            autosave_interval: Duration::from_secs(60),
        }
    }
}

/// The end of a job that the rest of the session has to act on.
pub(crate) enum FileOutcome {
    /// The world can open: with what a file had, or else as a new one.
    Opened(Option<Box<Loaded>>),
    NotOpened(FileError),
    Saved,
    /// The world is closing, and no other save to its file is under way.
    LastSaveFailed(FileError),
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

#[derive(Debug, Default)]
pub(crate) struct Files {
    executor: Executor,
    /// None until the first job.
    actor: Option<Mailbox<FileActor>>,
    /// The name that records are saved under.
    saved_by: String,
    label: Arc<Label>,
    playthrough: Playthrough,
    /// The requests that start at the next tick.
    asked: Vec<Request>,
    running: VecDeque<Running>,
    /// How many of the running jobs will never be answered, since their thread is gone.
    lost: usize,
    /// The loads that are applied at the next tick, when every entity that they are to replace is known.
    loaded: Vec<(PathBuf, Box<Loaded>)>,
}

impl Files {
    /// Starts to read the file that the world opens from, if there is one.
    pub(crate) fn open(
        &mut self,
        WorldState { ledger, executor, .. }: &WorldState,
        backend: &mut Backend,
        settings: FileSettings,
        saved_by: &str,
    ) -> Result<(), FileError> {
        let FileSettings { file, start, generations, limit, autosave_interval } = settings;
        (self.saved_by, self.playthrough) = (saved_by.to_owned(), Playthrough::new(ledger.tick));
        self.executor = executor.clone();
        match (backend.memory(), &start, &file) {
            (_, None, None) => return Ok(()),
            (None, Some(start), _) => return Err(FileError::new(start, FileErrorKind::HasStore)),
            (None, _, Some(file)) => return Err(FileError::new(file, FileErrorKind::BesideStore)),
            (Some(memory), _, Some(file)) => {
                memory.run_on(AutosaveFile::new(file.clone(), generations, autosave_interval))
            }
            (Some(_), _, None) => {}
        }
        let autosave = file.map(|path| (path, generations));
        self.start(ledger, Purpose::Open, Job::Open { autosave, start, limit });
        Ok(())
    }

    pub(crate) fn request_save(&mut self, request: SaveFile) {
        self.asked.push(Request::Save(request));
    }

    pub(crate) fn request_load(&mut self, request: LoadFile) {
        self.asked.push(Request::Load(request));
    }

    pub(crate) fn set_label(&mut self, backend: &mut Backend, label: Label) {
        if *self.label != label {
            self.label = label.into();
            if let Some(autosave) = backend.autosave() {
                autosave.note_change();
            }
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn wait(&mut self) {
        if let Some(actor) = &mut self.actor {
            actor.wait();
        }
    }

    /// Lets go of the file that the world ran on.
    pub(crate) fn release(&mut self) {
        self.actor = None;
    }

    pub(super) fn start_due(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        is_last: bool,
    ) {
        let cores = if is_last { Cores::All } else { Cores::AllButOne };
        for request in mem::take(&mut self.asked) {
            match request {
                Request::Save(request) => {
                    self.save(&mut world.ledger, backend, Purpose::Save, request, cores)
                }
                Request::Load(request) if is_last => self.request_load(request),
                Request::Load(request) => {
                    self.start(&world.ledger, Purpose::Load, Job::Load(request))
                }
            }
        }
        if let Some(autosave) = backend.autosave() {
            let request = autosave.advance(world.now, &world.ledger, is_last);
            world.events.extend(autosave.take_saved().map(Event::Saved));
            if let Some(request) = request {
                self.save(&mut world.ledger, backend, Purpose::Autosave, request, cores);
            }
        }
    }

    /// Refuses what has not begun, and loads that have not been applied.
    pub(super) fn cancel(&mut self, world: &mut WorldState) {
        let asked = self.asked.drain(..).map(|request| match request {
            Request::Save(request) => (true, request.path),
            Request::Load(request) => (false, request.path),
        });
        for (is_save, path) in asked.chain(self.loaded.drain(..).map(|(path, _)| (false, path))) {
            fail_file(world, is_save, FileError::new(&path, FileErrorKind::NotOpen));
        }
    }

    /// Tells the game of each job's progress and end, up to the first that has an outcome.
    pub(crate) fn poll(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
    ) -> Option<FileOutcome> {
        loop {
            let reply = self.actor.as_mut().filter(|_| self.lost == 0).and_then(Mailbox::poll);
            if let Some(Err(Crashed)) = reply {
                self.lost = self.running.len();
            }
            let running = self.running.front_mut()?;
            let [done, total] = running.progress.get();
            if mem::replace(&mut running.told, done) != done {
                let (path, is_save) = (running.path.clone(), running.purpose.is_save());
                world.emit(Event::File(FileEvent::Progress { path, is_save, done, total }));
            }
            let result = match reply {
                Some(Ok(result)) => result,
                _ => {
                    self.lost = self.lost.checked_sub(1)?;
                    Err(FileError::new(&running.path, FileErrorKind::Panicked))
                }
            };
            let job = self.running.pop_front()?;
            if let Some(outcome) = self.finish(world, backend, job, result) {
                return Some(outcome);
            }
        }
    }

    fn finish(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        job: Running,
        result: Result<Done, FileError>,
    ) -> Option<FileOutcome> {
        let Running { path, purpose, .. } = job;
        let mut outcome = None;
        if purpose == Purpose::Autosave
            && let Some(autosave) = backend.autosave()
        {
            autosave.settle(result.is_ok(), world.now);
            world.events.extend(autosave.take_saved().map(Event::Saved));
            if let Err(error) = &result {
                world.emit(Event::SaveFailed(SaveError::File(error.clone())));
                let is_last = self.running.iter().all(|other| other.purpose != Purpose::Autosave);
                if world.status == Status::Closing && is_last {
                    outcome = Some(FileOutcome::LastSaveFailed(error.clone()));
                }
            }
        }
        match (purpose, result) {
            (Purpose::Discard, _) => {}
            (Purpose::Open, _) if world.status != Status::Opening => {}
            (Purpose::Open, Err(error)) => outcome = Some(FileOutcome::NotOpened(error)),
            (Purpose::Open, Ok(done)) => {
                outcome = Some(FileOutcome::Opened(self.open_with(world, backend, done)))
            }
            (_, Err(error)) => fail_file(world, purpose.is_save(), error),
            (_, Ok(Done::Saved(header, size))) => {
                world.emit(Event::File(FileEvent::Saved { path, header, size }));
                outcome = Some(FileOutcome::Saved);
            }
            (_, Ok(Done::Kept(path, header))) => {
                world.emit(Event::File(FileEvent::Kept { path, header }))
            }
            (_, Ok(Done::Loaded(loaded))) if world.is_open() => self.loaded.push((path, loaded)),
            (_, Ok(_)) => fail_file(world, false, FileError::new(&path, FileErrorKind::NotOpen)),
        }
        outcome
    }

    fn open_with(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        done: Done,
    ) -> Option<Box<Loaded>> {
        // Each world that starts from the same map is a playthrough of its own.
        if let Done::Resumed(loaded) = &done {
            self.playthrough =
                Playthrough::resume(loaded.header.recent_lineage(), world.ledger.tick);
        } else if let Some(autosave) = backend.autosave() {
            autosave.note_new_world();
        }
        let (Done::Resumed(mut loaded) | Done::Loaded(mut loaded)) = done else {
            return None;
        };
        self.adopt(world, backend, &mut loaded);
        Some(loaded)
    }

    /// The files to apply in this tick. The game hears of a load before another replaces what it spawned.
    pub(crate) fn take_loaded(&mut self) -> Vec<(PathBuf, Box<Loaded>)> {
        let replaces = self.loaded.iter().skip(1).position(|(_, loaded)| !loaded.fetched.is_copy);
        let later = replaces.map(|index| self.loaded.split_off(index + 1)).unwrap_or_default();
        mem::replace(&mut self.loaded, later)
    }

    /// Saves the world that a load is about to replace, beside the file that it runs on and ahead of any save
    /// of its successor.
    pub(crate) fn keep_replaced(
        &mut self,
        ledger: &mut Ledger,
        backend: &mut Backend,
        successor: &Header,
    ) {
        if let Some(path) = backend.autosave().map(|autosave| autosave.path().to_owned()) {
            let cut = self.cut(ledger, backend, Cores::AllButOne);
            let lost_ticks = Some(cut.lineage.ticks_missing_from(&successor.recent_lineage()));
            self.start(ledger, Purpose::Keep, Job::Keep(path, Cut { lost_ticks, ..cut }.into()));
        }
        self.playthrough = Playthrough::resume(successor.recent_lineage(), ledger.tick);
    }

    /// Takes over all but the entities of a file that replaces the world. Gives the names of the accounts that
    /// it has for another key.
    pub(crate) fn replace_world(
        &mut self,
        world: &mut WorldState,
        backend: &mut Backend,
        loaded: &mut Loaded,
    ) -> Vec<String> {
        self.adopt(world, backend, loaded);
        let Some(memory) = backend.memory() else {
            return Vec::new();
        };
        memory.note_change();
        memory.carry_accounts_over(&mut loaded.unloaded)
    }

    /// Frees what a load has left on the files' thread, since that can take a while.
    pub(crate) fn discard(&mut self, ledger: &Ledger, loaded: Box<Loaded>) {
        self.start(ledger, Purpose::Discard, Job::Discard(loaded));
    }

    /// Takes over a file's label and unloaded records.
    fn adopt(&mut self, world: &mut WorldState, backend: &mut Backend, loaded: &mut Loaded) {
        if let Some(memory) = backend.memory() {
            memory.swap(&mut loaded.unloaded);
        }
        let Header { metadata, thumbnail, .. } = loaded.header.clone();
        self.label = Label { metadata, thumbnail }.into();
        world.emit(Event::File(FileEvent::Labelled(Label::clone(&self.label))));
    }

    fn save(
        &mut self,
        ledger: &mut Ledger,
        backend: &mut Backend,
        purpose: Purpose,
        request: SaveFile,
        cores: Cores,
    ) {
        let store = backend.store_mut().filter(|_| request.has_unloaded());
        let stored = store.map(|store| store.export(ledger));
        let cut = self.cut(ledger, backend, cores);
        self.start(ledger, purpose, Job::Save(request, cut.into(), stored));
    }

    fn cut(&mut self, ledger: &mut Ledger, backend: &mut Backend, cores: Cores) -> Cut {
        Cut {
            tables: ledger.tables.cut(),
            unloaded: backend
                .memory()
                .map(|memory| memory.unloaded().records.clone())
                .unwrap_or_default(),
            mirrored: Vec::new(),
            label: self.label.clone(),
            lineage: self.playthrough.lineage(ledger.tick),
            lost_ticks: None,
            encoder: Encoder::new(&self.saved_by),
            cores,
        }
    }

    fn start(&mut self, ledger: &Ledger, purpose: Purpose, job: Job) {
        let (path, progress) = (job.path().to_owned(), Arc::<Progress>::default());
        self.running.push_back(Running { path, purpose, progress: progress.clone(), told: 0 });
        let (schema, geography) = (ledger.tables.schema.clone(), ledger.tables.geography.clone());
        let start = || Mailbox::start(&self.executor, FileActor::new(schema, geography));
        self.actor.get_or_insert_with(start).send((job, progress));
    }
}

/// Logs a save or a load that has failed, and tells the game.
pub(crate) fn fail_file(world: &mut WorldState, is_save: bool, error: FileError) {
    tracing::error!("a {} has failed: {error}", if is_save { "save" } else { "load" });
    world.emit(Event::File(FileEvent::Failed { is_save, error }));
}

impl Purpose {
    fn is_save(self) -> bool {
        matches!(self, Self::Save | Self::Autosave | Self::Keep)
    }
}
