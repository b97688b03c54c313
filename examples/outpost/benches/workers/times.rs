//! How long a handover and a failover take, with the game's own settings.

use std::{thread, time::Duration};

use everstate_test_postgres::Server;
use outpost::cli::FRAME;
use rustix::process::Signal;

use crate::{
    crew::{Crew, NAMES},
    log::{Kind, now},
    meter::processor_time,
    players::{Habit, Players},
};

const PLAY_TIME: Duration = Duration::from_secs(60);
const FAULTS: usize = 6;

/// The time between renewals. A fault comes at any moment in that.
const RENEWAL: Duration = Duration::from_millis(500);

fn is_player(key: &str) -> bool {
    key.starts_with("player:")
}

fn print_heading() {
    println!(
        "| Until | Samples | Least | Median | 90th percentile | Most |\n|---|--:|--:|--:|--:|--:|"
    );
}

fn print_row(name: &str, mut times: Vec<Duration>) {
    assert!(!times.is_empty(), "nothing was measured for {name:?}");
    times.sort();
    let cells = [0, 50, 90, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    let cells = cells.map(|time| format!("{:.0} ms", time.as_secs_f64() * 1e3));
    println!("| {name} | {} | {} |", times.len(), cells.join(" | "));
}

pub(crate) fn handovers(database: &Server, frame: Duration) {
    let crew = Crew::start(database, frame);
    let _players = Players::join(&crew, Habit::Roaming);
    crew.settle();
    let (start, busy) = (now(), processor_time(database));
    thread::sleep(PLAY_TIME);
    let (busy, entries) = (processor_time(database).saturating_sub(busy), crew.log.since(start));
    assert!(
        entries.iter().all(|entry| entry.kind != Kind::Loaded),
        "a container has changed hands"
    );

    let times = |kind, of_players| {
        let left = entries.iter().filter(|entry| entry.kind == Kind::Left);
        let left = left.filter(|entry| is_player(&entry.subject) == of_players);
        left.map(|entry| crew.log.time_until(kind, &entry.subject, entry.time)).collect()
    };
    print_heading();
    print_row("A cart is in play", times(Kind::Arrived, false));
    print_row("A player is in play", times(Kind::Arrived, true));
    print_row("Their client has caught up", times(Kind::CaughtUp, true));
    let share = busy.div_duration_f64(PLAY_TIME) * 1e3 / NAMES.len() as f64;
    println!("\nEach worker took {share:.1} ms a second of the database's processor time.");
    crew.audit();
}

pub(crate) fn failovers(database: &Server) {
    let mut crew = Crew::start(database, FRAME);
    let _players = Players::join(&crew, Habit::Staying);
    print_heading();
    for (fault, signal) in [("SIGKILL", Signal::KILL), ("SIGSTOP", Signal::STOP)] {
        let (mut in_play, mut caught_up) = (Vec::new(), Vec::new());
        for victim in NAMES.into_iter().cycle().take(FAULTS) {
            crew.settle();
            thread::sleep(RENEWAL.mul_f64(fastrand::f64()));
            let [containers, keys] =
                [Kind::Loaded, Kind::Arrived].map(|kind| crew.last_on(victim, kind));
            let start = now();
            crew.signal(victim, signal);
            let loads = containers
                .iter()
                .map(|container| crew.log.time_until(Kind::Loaded, container, start));
            in_play.extend(loads.max());
            let players = keys.iter().filter(|key| is_player(key));
            caught_up.extend(players.map(|key| crew.log.time_until(Kind::CaughtUp, key, start)));
            crew.audit();
            crew.restart(victim);
        }
        print_row(&format!("{fault}: all of its containers are in play"), in_play);
        print_row(&format!("{fault}: a client of its has caught up"), caught_up);
    }
}
