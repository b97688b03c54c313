//! One worker's process: the game as `outpost serve --worker` runs it, printing its log.

use std::{io, process, thread, time::Duration};

use bevy_app::{ScheduleRunnerPlugin, prelude::*};
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use outpost::game::{Cart, GamePlugin, Player, with_rules};

use crate::log::{Entry, Kind, now};

/// As the first argument, it makes this executable a worker.
pub(crate) const COMMAND: &str = "serve";

#[derive(Resource)]
struct Scribe {
    worker: String,
    tick_start: Duration,
}

impl Scribe {
    fn write(&self, time: Duration, kind: Kind, subject: impl ToString) {
        let (worker, subject) = (self.worker.clone(), subject.to_string());
        println!("{}", Entry { time, kind, worker, subject });
    }
}

pub(crate) fn run(name: &str, store: &str, frame: Duration) {
    // Its input ends with the process that started it.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
    let setup = with_rules(WorldSetup::server().store(store).worker(name).listen("127.0.0.1:0"));
    let note_tick = |mut scribe: ResMut<Scribe>| scribe.tick_start = now();
    App::new()
        .add_plugins((ScheduleRunnerPlugin::run_loop(frame), setup, GamePlugin))
        .insert_resource(Scribe { worker: name.to_owned(), tick_start: Duration::ZERO })
        .add_systems(Last, note_tick.before(EverstateSystems::Tick))
        .add_observer(opened)
        .add_observer(arrived)
        .add_observer(|on: On<HandedOver>, scribe: Res<Scribe>| {
            scribe.write(scribe.tick_start, Kind::Left, &on.key);
        })
        .add_observer(|on: On<ContainerLoaded>, scribe: Res<Scribe>| {
            scribe.write(now(), Kind::Loaded, &on.container);
        })
        .add_observer(|on: On<ContainerUnloaded>, scribe: Res<Scribe>| {
            scribe.write(now(), Kind::Unloaded, &on.container);
        })
        .add_observer(|on: On<WorldClosed>| {
            on.error.iter().for_each(|error| eprintln!("error: {error}"))
        })
        .run();
}

fn opened(_: On<WorldOpened>, everstate: Res<Everstate>, scribe: Res<Scribe>) {
    let (address, fingerprint) = everstate.address().zip(everstate.fingerprint()).unwrap();
    scribe.write(now(), Kind::Listening, format!("{address} {fingerprint}"));
}

type Traveller = Or<(With<Cart>, With<Player>)>;

fn arrived(
    started: On<StartServer>,
    travellers: Query<(), Traveller>,
    everstate: Res<Everstate>,
    scribe: Res<Scribe>,
) {
    if travellers.contains(started.entity) {
        scribe.write(now(), Kind::Arrived, everstate.key(started.entity).unwrap());
    }
}
