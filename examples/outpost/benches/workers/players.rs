//! Clients, each on a thread of its own at the workers' frame rate.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use bevy_app::prelude::*;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use outpost::game::{GamePlugin, Land, Player, Travel};

use crate::{
    crew::Crew,
    log::{Entry, Kind, Log, now},
};

/// Where each player goes first, so that every worker has some.
const VILLAGES: [u8; 6] = [0, 20, 9, 14, 4, 23];

const TICKS_PER_JOURNEY: std::ops::Range<u32> = 40..80;

/// They leave when this is dropped.
pub(crate) struct Players {
    is_over: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

/// Whether players go on travelling, to any village.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Habit {
    Roaming,
    Staying,
}

impl Players {
    /// Returns once all have caught up.
    pub(crate) fn join(crew: &Crew, habit: Habit) -> Self {
        let (is_over, start, frame) = (Arc::new(AtomicBool::new(false)), now(), crew.frame);
        let join = |village| {
            let (is_over, log, endpoint) = (is_over.clone(), crew.log.clone(), crew.endpoint());
            let thread = thread::spawn(move || {
                let mut app = client(endpoint, village, habit, log);
                while !is_over.load(Ordering::Relaxed) {
                    let start = Instant::now();
                    app.update();
                    thread::sleep(frame.saturating_sub(start.elapsed()));
                }
            });
            crew.log.time_until(Kind::CaughtUp, &format!("player:{village}"), start);
            thread
        };
        let threads = VILLAGES.map(join).into();
        Self { is_over, threads }
    }
}

impl Drop for Players {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

/// A player is named after their first village.
fn client((address, fingerprint): (String, String), first: u8, habit: Habit, log: Log) -> App {
    let setup = WorldSetup::client(address, fingerprint.parse::<Fingerprint>().unwrap())
        .player_key(PlayerKey::from_bytes([1; 32]));
    let caught_up = move |_: On<CaughtUp>, me: Single<&Player, With<Owned>>| {
        let subject = format!("player:{}", me.name);
        log.add(Entry { time: now(), kind: Kind::CaughtUp, worker: String::new(), subject });
    };
    let (mut next, mut rest) = (Some(first), 0);
    let travel = move |everstate: Res<Everstate>, mut commands: Commands| {
        if rest > 0 {
            rest -= 1;
        } else if let Some(village) = next.filter(|_| everstate.is_caught_up()) {
            commands.send(To::Server, Travel { village });
            next = (habit == Habit::Roaming).then(|| fastrand::usize(..Land::CHUNKS) as u8);
            rest = fastrand::u32(TICKS_PER_JOURNEY);
        }
    };
    let mut app = App::new();
    app.add_plugins((setup.login(first.to_string()), GamePlugin))
        .add_observer(caught_up)
        .add_systems(Update, travel.run_if(on_tick));
    app.finish();
    app.cleanup();
    app
}
