//! Starts the saves and loads of world files, and tells the game how each is going.

use std::{collections::VecDeque, mem, path::PathBuf, sync::Arc, time::Duration};

use super::{autosave::AutosaveFile, backend::Backend};
use crate::{
    Tick,
    event::{Event, FileEvent, Status},
    file::{
        Cut, DEFAULT_GENERATIONS, DEFAULT_LIMIT, Done, FileActor, FileError, FileErrorKind,
        FileQueue, Header, Job, Label, LoadFile, Loaded, Playthrough, Progress, SaveFile,
    },
    ledger::{Ledger, Tables},
    pool::Cores,
    records::Encoder,
    runtime::{Crashed, Executor},
    save_error::SaveError,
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
pub(super) struct Files {
    executor: Executor,
    /// None until the first job.
    actor: Option<FileQueue>,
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

/// The world files, borrowed together with the records that they are saved from and loaded into.
pub(crate) struct FilesView<'a> {
    files: &'a mut Files,
    backend: &'a mut Backend,
}

impl Files {
    pub(super) fn with<'a>(&'a mut self, backend: &'a mut Backend) -> FilesView<'a> {
        FilesView { files: self, backend }
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn wait(&mut self) {
        if let Some(actor) = &mut self.actor {
            actor.wait();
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
}

impl FilesView<'_> {
    /// Starts to read the file that the world opens from, if there is one.
    pub(crate) fn open(
        &mut self,
        WorldState { ledger, executor, .. }: &WorldState,
        settings: FileSettings,
        saved_by: &str,
    ) -> Result<(), FileError> {
        let FileSettings { file, start, generations, limit, autosave_interval } = settings;
        (self.files.saved_by, self.files.playthrough) =
            (saved_by.to_owned(), Playthrough::new(ledger.tick));
        self.files.executor = executor.clone();
        match (self.backend.memory(), &start, &file) {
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
        self.files.asked.push(Request::Save(request));
    }

    pub(crate) fn request_load(&mut self, request: LoadFile) {
        self.files.asked.push(Request::Load(request));
    }

    pub(crate) fn set_label(&mut self, label: Label) {
        if *self.files.label != label {
            self.files.label = label.into();
            if let Some(autosave) = self.backend.autosave() {
                autosave.note_change();
            }
        }
    }

    /// Unlocks the file that the world ran on.
    pub(crate) fn release(&mut self) {
        self.files.actor = None;
    }

    /// Starts the saves and loads that are due. The ledger contains all of this tick's changes.
    pub(crate) fn start_due(&mut self, world: &mut WorldState, is_last: bool) {
        let cores = if is_last { Cores::All } else { Cores::AllButOne };
        for request in mem::take(&mut self.files.asked) {
            match request {
                Request::Save(request) => {
                    self.save(&mut world.ledger, Purpose::Save, request, cores)
                }
                Request::Load(request) if is_last => self.request_load(request),
                Request::Load(request) => {
                    self.start(&world.ledger, Purpose::Load, Job::Load(request))
                }
            }
        }
        if let Some(autosave) = self.backend.autosave() {
            let request = autosave.advance(world.now, &world.ledger, is_last);
            world.events.extend(autosave.take_saved().map(Event::Saved));
            if let Some(request) = request {
                self.save(&mut world.ledger, Purpose::Autosave, request, cores);
            }
        }
    }

    /// Starts to save the last tick, whose cut is `tables`, to the file that the world runs on, unless that has it.
    pub(super) fn save_last_tick(&mut self, ledger: &mut Ledger, tables: Tables) {
        let tick = Tick(ledger.tick.0 - 1);
        if let Some(request) = self.backend.autosave().and_then(|autosave| autosave.hurry(tick))
            && let Some(memory) = self.backend.memory()
        {
            let unloaded = memory.unloaded().as_if_undone();
            let cut = Cut { tables, unloaded, ..self.cut(ledger, Cores::All) };
            self.start(ledger, Purpose::Autosave, Job::Save(request, cut.into(), None));
        }
    }

    /// Tells the game of each job's progress and end, up to the first that has an outcome.
    pub(crate) fn poll(&mut self, world: &mut WorldState) -> Option<FileOutcome> {
        loop {
            let reply = self
                .files
                .actor
                .as_mut()
                .filter(|_| self.files.lost == 0)
                .and_then(FileQueue::poll);
            if let Some(Err(Crashed)) = reply {
                self.files.lost = self.files.running.len();
            }
            let running = self.files.running.front_mut()?;
            let [done, total] = running.progress.get();
            if mem::replace(&mut running.told, done) != done {
                let (path, is_save) = (running.path.clone(), running.purpose.is_save());
                world.emit(Event::File(FileEvent::Progress { path, is_save, done, total }));
            }
            let result = match reply {
                Some(Ok(result)) => result,
                _ => {
                    self.files.lost = self.files.lost.checked_sub(1)?;
                    Err(FileError::new(&running.path, FileErrorKind::Panicked))
                }
            };
            let job = self.files.running.pop_front()?;
            if let Some(outcome) = self.finish(world, job, result) {
                return Some(outcome);
            }
        }
    }

    fn finish(
        &mut self,
        world: &mut WorldState,
        job: Running,
        result: Result<Done, FileError>,
    ) -> Option<FileOutcome> {
        let Running { path, purpose, .. } = job;
        let mut outcome = None;
        if purpose == Purpose::Autosave
            && let Some(autosave) = self.backend.autosave()
        {
            autosave.settle(result.is_ok(), world.now);
            world.events.extend(autosave.take_saved().map(Event::Saved));
            if let Err(error) = &result {
                world.emit(Event::SaveFailed(SaveError::File(error.clone())));
                let is_last =
                    self.files.running.iter().all(|other| other.purpose != Purpose::Autosave);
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
                outcome = Some(FileOutcome::Opened(self.open_with(world, done)))
            }
            (_, Err(error)) => fail_file(world, purpose.is_save(), error),
            (_, Ok(Done::Saved(header, size))) => {
                world.emit(Event::File(FileEvent::Saved { path, header, size }));
                outcome = Some(FileOutcome::Saved);
            }
            (_, Ok(Done::Kept(path, header))) => {
                world.emit(Event::File(FileEvent::Kept { path, header }))
            }
            (_, Ok(Done::Loaded(loaded))) if world.is_open() => {
                self.files.loaded.push((path, loaded))
            }
            (_, Ok(_)) => fail_file(world, false, FileError::new(&path, FileErrorKind::NotOpen)),
        }
        outcome
    }

    fn open_with(&mut self, world: &mut WorldState, done: Done) -> Option<Box<Loaded>> {
        // Each world that starts from the same map is a playthrough of its own.
        if let Done::Resumed(loaded) = &done {
            self.files.playthrough =
                Playthrough::resume(loaded.header.recent_lineage(), world.ledger.tick);
        } else if let Some(autosave) = self.backend.autosave() {
            autosave.note_new_world();
        }
        let (Done::Resumed(mut loaded) | Done::Loaded(mut loaded)) = done else {
            return None;
        };
        self.adopt(world, &mut loaded);
        Some(loaded)
    }

    /// The files to apply in this tick. The game hears of a load before another replaces what it spawned.
    pub(crate) fn take_loaded(&mut self) -> Vec<(PathBuf, Box<Loaded>)> {
        let replaces =
            self.files.loaded.iter().skip(1).position(|(_, loaded)| !loaded.fetched.is_copy);
        let later =
            replaces.map(|index| self.files.loaded.split_off(index + 1)).unwrap_or_default();
        mem::replace(&mut self.files.loaded, later)
    }

    /// Saves the world that a load is about to replace, beside the file that it runs on and ahead of any save
    /// of its successor.
    pub(crate) fn keep_replaced(&mut self, ledger: &mut Ledger, successor: &Header) {
        if let Some(path) = self.backend.autosave().map(|autosave| autosave.path().to_owned()) {
            let cut = self.cut(ledger, Cores::AllButOne);
            let lost_ticks = Some(cut.lineage.ticks_missing_from(&successor.recent_lineage()));
            self.start(ledger, Purpose::Keep, Job::Keep(path, Cut { lost_ticks, ..cut }.into()));
        }
        self.files.playthrough = Playthrough::resume(successor.recent_lineage(), ledger.tick);
    }

    /// Takes over all but the entities of a file that replaces the world. Returns the names of the accounts that
    /// the file assigns to another key.
    pub(crate) fn replace_world(
        &mut self,
        world: &mut WorldState,
        loaded: &mut Loaded,
    ) -> Vec<String> {
        self.adopt(world, loaded);
        let Some(memory) = self.backend.memory() else {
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
    fn adopt(&mut self, world: &mut WorldState, loaded: &mut Loaded) {
        if let Some(memory) = self.backend.memory() {
            memory.swap(&mut loaded.unloaded);
        }
        world.clock.note_file(loaded.header.saved_at);
        if let Some(saved) = self.backend.memory().and_then(|memory| memory.clock()) {
            world.clock.resume(world.now, saved);
        }
        let Header { metadata, thumbnail, .. } = loaded.header.clone();
        self.files.label = Label { metadata, thumbnail }.into();
        world.emit(Event::File(FileEvent::Labelled(Label::clone(&self.files.label))));
    }

    fn save(&mut self, ledger: &mut Ledger, purpose: Purpose, request: SaveFile, cores: Cores) {
        let store = self.backend.store_mut().filter(|_| request.has_unloaded());
        let stored = store.map(|store| store.export(ledger));
        let cut = self.cut(ledger, cores);
        self.start(ledger, purpose, Job::Save(request, cut.into(), stored));
    }

    fn cut(&mut self, ledger: &mut Ledger, cores: Cores) -> Cut {
        let tables = ledger.tables.cut();
        let unloaded = self.backend.memory().map(|memory| memory.unloaded().shared().clone());
        Cut {
            tables,
            unloaded: unloaded.unwrap_or_default(),
            mirrored: Vec::new(),
            label: self.files.label.clone(),
            lineage: self.files.playthrough.lineage(ledger.tick),
            lost_ticks: None,
            encoder: Encoder::new(&self.files.saved_by),
            cores,
        }
    }

    fn start(&mut self, ledger: &Ledger, purpose: Purpose, job: Job) {
        let (path, progress) = (job.path().to_owned(), Arc::<Progress>::default());
        self.files.running.push_back(Running {
            path,
            purpose,
            progress: progress.clone(),
            told: 0,
        });
        let (schema, geography) = (ledger.tables.schema.clone(), ledger.tables.geography.clone());
        let start = || FileQueue::start(&self.files.executor, FileActor::new(schema, geography));
        self.files.actor.get_or_insert_with(start).send((job, progress));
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
