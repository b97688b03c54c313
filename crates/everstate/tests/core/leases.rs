//! A worker's lease during long frames. Time is virtual, and only waits for the renewing thread are real.

use std::{
    any::Any,
    collections::BTreeSet,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use everstate::{
    Handle,
    session::{
        CloseError, ComponentId, Event, Marks, Patch, Registry, Session, Settings, Sink, Status,
    },
    store::{MemoryStore, Store},
    testing::Faults,
};

const LEASE: Duration = Duration::from_secs(1);
const STEP: Duration = Duration::from_millis(25);

/// At half a lease for each entity, this many take several leases.
const ENTITIES: usize = 8;

/// A shared store, and the clock that it and its workers read.
#[derive(Clone)]
struct Site {
    clock: Arc<Mutex<Duration>>,
    store: MemoryStore,
}

impl Site {
    fn new() -> Self {
        let clock = Arc::new(Mutex::new(Duration::ZERO));
        let shared = clock.clone();
        Self { clock, store: MemoryStore::shared(move || *shared.lock().unwrap()) }
    }

    fn now(&self) -> Duration {
        *self.clock.lock().unwrap()
    }

    fn advance(&self, time: Duration) {
        *self.clock.lock().unwrap() += time;
    }

    fn time_left(&self, name: &str) -> Option<Duration> {
        let workers = self.store.clone().roster().unwrap().workers;
        workers.iter().find(|worker| worker.name == name).map(|worker| worker.time_left)
    }

    /// Lets half a lease pass, and waits for a worker to renew. The limit only ends a test that has failed.
    fn pass_half_a_lease(&self, name: &str) {
        self.advance(LEASE / 2);
        for _ in 0..3000 {
            if self.time_left(name).is_none_or(|left| left == LEASE) {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// An engine whose entities have no components, and can be slow to come and go.
struct World {
    site: Site,
    name: &'static str,
    entities: BTreeSet<Handle>,
    spawned: u32,
    is_slow: bool,
}

impl World {
    fn work(&self) {
        if self.is_slow {
            self.site.pass_half_a_lease(self.name);
        }
    }
}

impl Sink for World {
    fn reserve(&mut self) -> Handle {
        self.work();
        self.spawned += 1;
        let entity = Handle { index: self.spawned, generation: 0 };
        self.entities.insert(entity);
        entity
    }

    fn exists(&self, entity: Handle) -> bool {
        self.entities.contains(&entity)
    }

    fn despawn(&mut self, entity: Handle) {
        self.work();
        self.entities.remove(&entity);
    }

    fn patch(&mut self, _: Handle, _: Patch<'_>) {}
    fn remove(&mut self, _: Handle, _: ComponentId) {}
    fn create(&mut self, _: Handle, _: Box<dyn Any + Send>) {}
    fn vacate(&mut self, _: Handle) {}
}

struct Worker {
    session: Session,
    world: World,
    faults: Faults,
    closed: Option<Result<(), CloseError>>,
}

impl Worker {
    fn start(site: &Site, name: &'static str, lease: Duration) -> Self {
        let faults = Faults::default();
        let store = faults.wrap(site.store.clone());
        let settings = Settings::server().worker(name).lease(lease).store(|| Ok(Box::new(store)));
        let world = World {
            site: site.clone(),
            name,
            entities: BTreeSet::new(),
            spawned: 0,
            is_slow: false,
        };
        Self { session: Session::open(&Registry::default(), settings), world, faults, closed: None }
    }

    /// A worker that has opened a new world, and spawned entities that are not saved yet.
    fn with_entities(site: &Site, name: &'static str) -> Self {
        let mut worker = Self::start(site, name, LEASE);
        worker.run(20);
        for _ in 0..ENTITIES {
            let entity = worker.world.reserve();
            worker.session.track(entity, Marks::PERSISTENT);
        }
        worker
    }

    fn frame(&mut self) {
        self.session.wait_for_store();
        while self.session.receive(self.world.site.now(), &mut self.world) {}
        self.session.tick(self.world.site.now(), &mut self.world);
        while let Some(event) = self.session.poll_event() {
            if let Event::Closed(outcome) = event {
                self.closed = Some(outcome);
            }
        }
    }

    fn run(&mut self, frames: usize) {
        for _ in 0..frames {
            self.world.site.advance(STEP);
            self.frame();
        }
    }

    fn close(mut self) {
        self.session.close(self.world.site.now());
        self.run(10);
        assert!(matches!(self.closed, Some(Ok(()))), "{:?}", self.closed);
    }
}

#[test]
fn a_load_that_takes_several_leases_costs_none() {
    let site = Site::new();
    Worker::with_entities(&site, "founder").close();
    let (mut worker, start) = (Worker::start(&site, "east", LEASE), site.now());
    worker.world.is_slow = true;
    worker.run(20);
    assert!(site.now() - start > 4 * LEASE);
    assert_eq!((worker.session.status(), worker.world.entities.len()), (Status::Open, ENTITIES));
    worker.close();
}

#[test]
fn a_drain_that_takes_several_leases_loses_nothing() {
    let site = Site::new();
    let mut east = Worker::with_entities(&site, "east");
    // The heir's frames share this thread, so its lease has to outlast the long one.
    let mut west = Worker::start(&site, "west", 60 * LEASE);
    let mut run_both = |east: &mut Worker| {
        for _ in 0..80 {
            east.run(1);
            west.frame();
        }
        west.world.entities.len()
    };
    assert_eq!(run_both(&mut east), 0);

    let start = site.now();
    east.world.is_slow = true;
    east.session.drain();
    assert_eq!(run_both(&mut east), ENTITIES);
    assert!(site.now() - start > 4 * LEASE);
    assert_eq!(east.session.status(), Status::Open);
}

#[test]
fn a_last_checkpoint_that_takes_several_leases_is_saved() {
    let site = Site::new();
    let mut worker = Worker::with_entities(&site, "east");
    let faults = worker.faults.clone();
    faults.set_blocked(true);
    worker.session.close(site.now());
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..ENTITIES {
                site.pass_half_a_lease("east");
            }
            faults.set_blocked(false);
        });
        worker.session.wait_for_store();
    });
    worker.close();
    assert!(site.store.records().len() >= ENTITIES);
}

#[test]
fn a_game_that_hangs_between_frames_loses_its_lease() {
    let site = Site::new();
    let mut worker = Worker::with_entities(&site, "east");
    worker.session.wait_for_store();
    for _ in 0..2 {
        site.advance(LEASE / 2);
        // The renewing thread has several chances to do what it must not.
        thread::sleep(LEASE / 5);
    }
    assert_eq!(site.time_left("east"), None);
    worker.run(5);
    assert!(matches!(worker.closed, Some(Err(CloseError::LeaseLost))), "{:?}", worker.closed);
}

#[test]
fn a_busy_worker_still_stops_if_its_renewals_fail() {
    let site = Site::new();
    let mut worker = Worker::with_entities(&site, "east");
    worker.session.wait_for_store();
    worker.faults.set_renewals_failing(true);
    let spell = worker.session.keep_lease_while_busy();
    site.advance(LEASE);
    thread::sleep(LEASE / 5);
    drop(spell);
    worker.session.tick(site.now(), &mut worker.world);
    assert_eq!(worker.session.status(), Status::Closing);
}
