//! What a worker costs its database. These run no game, and one thread updates them all.

use std::{
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use everstate_test_postgres::Server;
use outpost::cli::FRAME;
use tempfile::{TempDir, tempdir};

use crate::meter::{Relay, processor_time};

const WARM_UP: Duration = Duration::from_secs(2);
const IDLE_TIME: Duration = Duration::from_secs(5);
const BUSY_TIME: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(60);

/// Its record has about 100 bytes of state.
#[derive(Component, Stateful, Default)]
#[require(Persistent)]
#[persist]
struct Ballast {
    count: u64,
    text: String,
}

#[derive(Resource, Default)]
struct Checkpoints(usize);

/// The workers of one world.
struct Workers {
    apps: Vec<App>,
    relay: Relay,
    _folder: TempDir,
}

/// For one worker, in one second.
struct Cost {
    connections: f64,
    statements: f64,
    bytes_in: f64,
    bytes_out: f64,
    milliseconds: f64,
    checkpoints: f64,
    log_bytes: f64,
}

fn chunk(index: usize) -> Chunk {
    Chunk::new((index % 64) as i32, (index / 64) as i32, 0)
}

impl Workers {
    /// Returns once the chunks that they ask for are shared out, about `leases` to each.
    fn start(
        database: &Server,
        (count, leases): (usize, usize),
        asks_for: impl Fn(usize) -> Range<usize>,
    ) -> Self {
        let (relay, folder) = (Relay::start(database), tempdir().unwrap());
        let url = format!("{}&world={}", relay.url, fastrand::u64(..));
        let worker = |index| {
            let setup = WorldSetup::server().store(&url).worker(format!("worker-{index}"));
            let (mut app, chunks) = (App::new(), asks_for(index));
            app.add_plugins(setup.listen("127.0.0.1:0").identity(folder.path().join("identity")))
                .track::<Ballast>()
                .init_resource::<Checkpoints>()
                .add_systems(Update, change.run_if(on_tick))
                .add_observer(|_: On<Saved>, mut all: ResMut<Checkpoints>| all.0 += 1)
                .add_observer(|closed: On<WorldClosed>| {
                    assert!(closed.error.is_none(), "{:?}", closed.error)
                })
                .add_observer(|_: On<NewWorld>, everstate: Res<Everstate>| {
                    _ = everstate.checkpoint()
                })
                .add_observer(move |_: On<WorldOpened>, mut commands: Commands| {
                    chunks
                        .clone()
                        .for_each(|index| commands.load_container(Container::chunk(chunk(index))));
                });
            app.finish();
            app.cleanup();
            app
        };
        let apps = (0..count).map(worker).collect();
        let (mut workers, start) = (Self { apps, relay, _folder: folder }, Instant::now());
        let held = |app: &App| app.world().resource::<Everstate>().containers().len();
        while workers.apps.iter().map(held).sum::<usize>() != count * leases + 1
            || workers.apps.iter().any(|app| held(app) < leases * 3 / 4)
        {
            assert!(start.elapsed() < DEADLINE, "the chunks are not shared out");
            workers.run(FRAME);
        }
        workers
    }

    fn run(&mut self, time: Duration) {
        let start = Instant::now();
        while start.elapsed() < time {
            let frame = Instant::now();
            self.apps.iter_mut().for_each(App::update);
            thread::sleep(FRAME.saturating_sub(frame.elapsed()));
        }
    }

    fn measure(&mut self, database: &Server, time: Duration) -> Cost {
        self.run(WARM_UP);
        let checkpoints = |apps: &[App]| -> usize {
            apps.iter().map(|app| app.world().resource::<Checkpoints>().0).sum()
        };
        let logged = || database.sql("SELECT pg_current_wal_lsn() - '0/0'").parse::<f64>().unwrap();
        let (log_start, log_before) = (Instant::now(), logged());
        // The process that answered that has to end first, and the workers to catch up.
        self.run(WARM_UP / 4);
        let (start, saved) = (Instant::now(), checkpoints(&self.apps));
        let (busy, before) = (processor_time(database), self.relay.traffic());
        self.run(time);
        let (busy, after) = (processor_time(database).saturating_sub(busy), self.relay.traffic());
        let count = self.apps.len() as f64;
        let seconds = start.elapsed().as_secs_f64() * count;
        Cost {
            connections: after.connections as f64 / count,
            statements: (after.statements - before.statements) as f64 / seconds,
            bytes_in: (after.bytes_in - before.bytes_in) as f64 / seconds,
            bytes_out: (after.bytes_out - before.bytes_out) as f64 / seconds,
            milliseconds: busy.as_secs_f64() * 1e3 / seconds,
            checkpoints: (checkpoints(&self.apps) - saved) as f64 / seconds,
            log_bytes: (logged() - log_before) / log_start.elapsed().as_secs_f64() / count,
        }
    }
}

/// Each leaves, so that its connections are free for the next world's.
impl Drop for Workers {
    fn drop(&mut self) {
        for app in self.apps.iter_mut().filter(|_| !thread::panicking()) {
            app.world_mut().write_message(AppExit::Success);
            app.update();
        }
    }
}

fn change(all: Query<&mut Ballast>) {
    for mut ballast in all {
        ballast.count += 1;
    }
}

pub(crate) fn idle(database: &Server) {
    println!(
        "| Workers | Leases each | Each asks for | Connections | Statements | Bytes sent | Bytes received \
         | Processor |\n|--:|--:|---|--:|--:|--:|--:|--:|"
    );
    let own = [(1, 8), (8, 8), (30, 8), (8, 128), (30, 128)].map(|size| (size, false));
    for ((count, leases), is_all) in own.into_iter().chain([((8, 8), true), ((30, 8), true)]) {
        let asks_for = |worker| {
            if is_all { 0..count * leases } else { worker * leases..(worker + 1) * leases }
        };
        let cost = Workers::start(database, (count, leases), asks_for).measure(database, IDLE_TIME);
        let Cost { connections, statements, bytes_in, bytes_out, milliseconds, .. } = cost;
        println!(
            "| {count} | {leases} | {} | {connections:.0} | {statements:.1} | {bytes_in:.0} \
             | {bytes_out:.0} | {milliseconds:.1} ms |",
            if is_all { "all chunks" } else { "its own" },
        );
    }
}

/// A row is what is left after taking away what the same worker costs with no entities.
pub(crate) fn checkpoints(database: &Server) {
    const LEASES: usize = 8;
    println!(
        "| Records | Statements | Bytes sent | Bytes logged | Processor |\n|--:|--:|--:|--:|--:|"
    );
    let mut workers = Workers::start(database, (1, LEASES), |_| 0..LEASES);
    let (idle, mut spawned) = (workers.measure(database, BUSY_TIME), 0);
    for records in [1, 100, 1000, 5000] {
        for index in spawned..records {
            let ballast = Ballast { count: 0, text: "x".repeat(50) };
            let place = InContainer::chunk(chunk(index % LEASES));
            workers.apps[0].world_mut().spawn((ballast, place));
        }
        spawned = records;
        let busy = workers.measure(database, BUSY_TIME);
        assert!(busy.checkpoints > 0.0, "there was no checkpoint");
        let each = |of: fn(&Cost) -> f64| (of(&busy) - of(&idle)) / busy.checkpoints;
        println!(
            "| {records} | {:.0} | {:.0} | {:.0} | {:.1} ms |",
            each(|cost| cost.statements),
            each(|cost| cost.bytes_in),
            each(|cost| cost.log_bytes),
            each(|cost| cost.milliseconds),
        );
    }
}
