//! Everstate's Bevy plugin with no clients, and with default settings but for its clock.

use std::{
    collections::BTreeSet,
    error::Error,
    iter,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use everstate_bevy::prelude::*;

use crate::{
    app::{ID_OFFSET, TICK, headless_app, timed_update},
    standard::{Change, Creature, Label, Plan, Population, Pose, Shape, Vitals},
};

/// The sleep between frames that wait for another thread. Spinning would take a core from the work.
const POLL: Duration = Duration::from_millis(1);

/// How long a save or a load may take.
const PATIENCE: Duration = Duration::from_secs(600);

pub(crate) struct Server {
    pub(crate) app: App,
    pub(crate) shape: Shape,
    /// The clock, in ticks. It stands still between them, so a frame has a tick only if told to.
    ticks: Arc<AtomicU32>,
    /// When the next tick is due, in real time.
    due: Instant,
}

/// What an opening or a save took.
pub(crate) struct Wait {
    /// Until the event that ends it.
    pub(crate) event: Duration,
    /// From then until that frame ended. After a load, this has the world's first tick.
    pub(crate) rest_of_frame: Duration,
    pub(crate) slowest_frame: Duration,
}

/// When what is being waited for succeeded, or why it failed.
#[derive(Resource, Default)]
pub(crate) struct Outcome(Option<Result<Instant, String>>);

impl Outcome {
    pub(crate) fn succeed(&mut self) {
        self.0.get_or_insert(Ok(Instant::now()));
    }

    pub(crate) fn fail(&mut self, cause: impl ToString) {
        self.0 = Some(Err(cause.to_string()));
    }
}

impl Server {
    /// Gives a server whose world has opened, and the time that took.
    pub(crate) fn open(shape: Shape, setup: WorldSetup) -> Result<(Self, Wait), Box<dyn Error>> {
        Self::open_with(shape, setup, |_| {})
    }

    /// Like [`open`](Self::open), for a game that has more.
    pub(crate) fn open_with(
        shape: Shape,
        setup: WorldSetup,
        more: fn(&mut App),
    ) -> Result<(Self, Wait), Box<dyn Error>> {
        let ticks = Arc::new(AtomicU32::new(0));
        let clock = ticks.clone();
        let mut app = headless_app();
        Plan::install::<Persistent>(&mut app);
        app.add_plugins(
            setup.places(shape.places()).clock(move || TICK * clock.load(Ordering::Relaxed)),
        )
        .track::<Pose>()
        .track::<Vitals>()
        .track::<Label>()
        .track::<Creature>()
        .init_resource::<Outcome>()
        .add_observer(|_: On<WorldOpened>, mut outcome: ResMut<Outcome>| outcome.succeed())
        .add_observer(|_: On<FileSaved>, mut outcome: ResMut<Outcome>| outcome.succeed())
        .add_observer(|on: On<FileFailed>, mut outcome: ResMut<Outcome>| outcome.fail(&on.error))
        .add_observer(|on: On<SaveFailed>, mut outcome: ResMut<Outcome>| outcome.fail(&on.error))
        .add_observer(|on: On<ContainerFailed>, mut outcome: ResMut<Outcome>| {
            outcome.fail(&on.error)
        })
        .add_observer(|on: On<WorldClosed>, mut outcome: ResMut<Outcome>| {
            match &on.error {
                Some(error) => outcome.fail(error),
                None => outcome.succeed(),
            }
        });
        shape.install(&mut app);
        more(&mut app);
        app.finish();
        app.cleanup();
        app.world_mut().spawn_batch(iter::repeat_n((), ID_OFFSET));
        let mut server = Self { app, shape, ticks, due: Instant::now() };
        let wait = server.wait()?;
        Ok((server, wait))
    }

    /// Gives a server with no entities, which has loaded every chunk of its shape.
    pub(crate) fn empty(shape: Shape) -> Result<Self, Box<dyn Error>> {
        let (mut server, _) = Self::open(shape, EverstatePlugin::server())?;
        if shape == Shape::Placed {
            server.load_containers(&shape.chunks())?;
        }
        Ok(server)
    }

    pub(crate) fn world(&mut self) -> &mut World {
        self.app.world_mut()
    }

    pub(crate) fn plan(&mut self) -> Mut<'_, Plan> {
        self.world().resource_mut()
    }

    pub(crate) fn spawn(&mut self, entities: usize) {
        let population = Population::new(entities).shaped(self.shape);
        self.plan().add(population);
        self.tick(Change::Rest);
    }

    /// Times the frames until these containers are loaded, with a tick in each.
    pub(crate) fn load_containers(
        &mut self,
        containers: &[Container],
    ) -> Result<Wait, Box<dyn Error>> {
        let mut missing = BTreeSet::from_iter(containers.iter().cloned());
        self.app.add_observer(move |on: On<ContainerLoaded>, mut outcome: ResMut<Outcome>| {
            if missing.remove(&on.container) && missing.is_empty() {
                outcome.succeed();
            }
        });
        let mut commands = self.world().commands();
        for container in containers {
            commands.load_container(container.clone());
        }
        self.run(|_| true)
    }

    /// Sleeps until a tick is due, and times it.
    pub(crate) fn tick(&mut self, change: Change) -> Duration {
        self.plan().set(change);
        thread::sleep(self.due.saturating_duration_since(Instant::now()));
        self.tick_at_once()
    }

    pub(crate) fn tick_at_once(&mut self) -> Duration {
        self.advance_clock();
        timed_update(&mut self.app)
    }

    /// Times the frames until an outcome. The first has a tick, with what is planned, and the world is at
    /// rest after that. There are frames between the ticks too, so that the time is not rounded up to a tick.
    pub(crate) fn wait(&mut self) -> Result<Wait, Box<dyn Error>> {
        self.run(|due| Instant::now() >= due)
    }

    fn run(&mut self, is_due: fn(Instant) -> bool) -> Result<Wait, Box<dyn Error>> {
        let (start, mut slowest_frame) = (Instant::now(), Duration::ZERO);
        self.advance_clock();
        loop {
            let time = timed_update(&mut self.app);
            slowest_frame = slowest_frame.max(time);
            if let Some(end) = self.outcome(start)? {
                return Ok(Wait {
                    event: end - start,
                    rest_of_frame: end.elapsed(),
                    slowest_frame,
                });
            }
            self.plan().set(Change::Rest);
            thread::sleep(POLL.saturating_sub(time));
            if is_due(self.due) {
                self.advance_clock();
            }
        }
    }

    fn advance_clock(&mut self) {
        self.ticks.fetch_add(1, Ordering::Relaxed);
        self.due = Instant::now() + TICK;
    }

    pub(crate) fn outcome(&mut self, start: Instant) -> Result<Option<Instant>, String> {
        match self.world().resource_mut::<Outcome>().0.take() {
            Some(Ok(end)) => Ok(Some(end)),
            Some(Err(error)) => Err(format!("Everstate: {error}")),
            None if start.elapsed() < PATIENCE => Ok(None),
            None => Err(format!("Everstate: not done after {PATIENCE:?}")),
        }
    }
}
