//! Everstate's Bevy plugin with no store, and with default settings but for its clock.

use std::{
    error::Error,
    iter,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use everstate_bevy::prelude::*;

use super::{CHANGE, pause::Pause};
use crate::{
    app::{ID_OFFSET, TICK, headless_app, timed_update},
    standard::{Change, Creature, HEALTH_LIMIT, Label, Plan, Population, Pose, Vitals},
};

/// Ticks that are not measured, in which buffers grow and caches forget the other side's work.
const WARM_UP: usize = 10;

/// The sleep between frames that wait for a file. Spinning would take a core from the work.
const POLL: Duration = Duration::from_millis(1);

/// How long a save or a load may take.
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Server {
    app: App,
    /// The clock, in ticks. It stands still between them, so a frame has a tick only if told to.
    ticks: Arc<AtomicU32>,
    /// When the next tick is due, in real time.
    due: Instant,
}

/// What an opening or a save took.
pub(super) struct Wait {
    /// Until the event that ends it.
    pub(super) event: Duration,
    /// From then until that frame ended. After a load, this has the world's first tick.
    pub(super) rest_of_frame: Duration,
}

/// Where the next frame is to save the world.
#[derive(Resource, Default)]
struct Request(Option<PathBuf>);

/// When the opening or the save that is being waited for succeeded, or why it failed.
#[derive(Resource, Default)]
struct Outcome(Option<Result<Instant, String>>);

impl Server {
    pub(super) fn populate(entities: usize) -> Result<Self, Box<dyn Error>> {
        let mut server = Self::new(EverstatePlugin::server());
        server.wait()?;
        server.world().resource_mut::<Plan>().add(Population::new(entities));
        server.tick(Change::Rest);
        Ok(server)
    }

    /// Gives a new server with the file's entities, and the time until they were live.
    pub(super) fn load(path: &Path) -> Result<(Self, Wait), Box<dyn Error>> {
        let mut server = Self::new(WorldSetup::server().start_from(path));
        server.world().spawn_batch(iter::repeat_n((), ID_OFFSET));
        let time = server.wait()?;
        Ok((server, time))
    }

    pub(super) fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    /// Changes the world, so that the last save is of no use. Then saves it at rest, and gives the
    /// time until that was durable.
    pub(super) fn save(&mut self, path: &Path) -> Result<Duration, Box<dyn Error>> {
        self.tick(CHANGE);
        self.world().resource_mut::<Plan>().set(Change::Rest);
        self.request_save(path);
        Ok(self.wait()?.event)
    }

    /// Times `baseline` ticks with no save, and then the ticks of a save, in a changing world.
    ///
    /// What changed after the cut is undone at the end, so the world should equal the file.
    pub(super) fn pause(&mut self, path: &Path, baseline: usize) -> Result<Pause, Box<dyn Error>> {
        let ticks = iter::repeat_with(|| self.tick(CHANGE));
        let baseline = ticks.skip(WARM_UP).take(baseline).collect();

        let start = Instant::now();
        self.request_save(path);
        let (mut saving, mut late_hits) = (vec![self.tick(CHANGE)], Vec::new());
        while self.outcome(start)?.is_none() {
            saving.push(self.tick(CHANGE));
            late_hits.extend_from_slice(self.world().resource::<Plan>().hits());
        }
        for (entity, amount) in late_hits {
            let mut vitals = self.world().get_mut::<Vitals>(entity).expect("nothing is despawned");
            vitals.health = (vitals.health + HEALTH_LIMIT - amount) % HEALTH_LIMIT;
        }
        Ok(Pause { baseline, saving })
    }

    fn new(setup: WorldSetup) -> Self {
        let ticks = Arc::new(AtomicU32::new(0));
        let clock = ticks.clone();
        let mut app = headless_app();
        Plan::install::<Persistent>(&mut app);
        app.add_plugins(setup.clock(move || TICK * clock.load(Ordering::Relaxed)))
            .track::<Pose>()
            .track::<Vitals>()
            .track::<Label>()
            .track::<Creature>()
            .init_resource::<Request>()
            .init_resource::<Outcome>()
            .add_systems(Update, save_on_request)
            .add_observer(|_: On<WorldOpened>, mut it: ResMut<Outcome>| {
                it.0 = Some(Ok(Instant::now()))
            })
            .add_observer(|_: On<FileSaved>, mut it: ResMut<Outcome>| {
                it.0 = Some(Ok(Instant::now()))
            })
            .add_observer(|event: On<FileFailed>, mut it: ResMut<Outcome>| {
                it.0 = Some(Err(event.error.to_string()));
            })
            .add_observer(|event: On<WorldClosed>, mut it: ResMut<Outcome>| {
                let error = event.error.as_ref().map(ToString::to_string);
                it.0 = Some(Err(error.unwrap_or_else(|| "the world closed".into())));
            });
        app.finish();
        app.cleanup();
        Self { app, ticks, due: Instant::now() }
    }

    /// A system makes the request in the next frame, so that its cost is timed.
    fn request_save(&mut self, path: &Path) {
        self.world().resource_mut::<Request>().0 = Some(path.to_owned());
    }

    /// Sleeps until a tick is due, and times it.
    pub(super) fn tick(&mut self, change: Change) -> Duration {
        self.world().resource_mut::<Plan>().set(change);
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.advance_clock();
        timed_update(&mut self.app)
    }

    fn advance_clock(&mut self) {
        self.ticks.fetch_add(1, Ordering::Relaxed);
        self.due = Instant::now() + TICK;
    }

    /// Times the frames until an outcome. The first has a tick. There are frames between the ticks
    /// too, so that the time is not rounded up to a tick.
    fn wait(&mut self) -> Result<Wait, Box<dyn Error>> {
        let start = Instant::now();
        self.advance_clock();
        loop {
            self.app.update();
            if let Some(end) = self.outcome(start)? {
                return Ok(Wait { event: end - start, rest_of_frame: end.elapsed() });
            }
            thread::sleep(POLL);
            if Instant::now() >= self.due {
                self.advance_clock();
            }
        }
    }

    fn outcome(&mut self, start: Instant) -> Result<Option<Instant>, String> {
        match self.world().resource_mut::<Outcome>().0.take() {
            Some(Ok(end)) => Ok(Some(end)),
            Some(Err(error)) => Err(format!("Everstate: {error}")),
            None if start.elapsed() < PATIENCE => Ok(None),
            None => Err(format!("Everstate: not done after {PATIENCE:?}")),
        }
    }
}

fn save_on_request(mut request: ResMut<Request>, mut commands: Commands) {
    if let Some(path) = request.0.take() {
        commands.save_world(SaveFile::to(path));
    }
}
