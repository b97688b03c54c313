//! The `net` row: a server's processor time over encrypted loopback sockets, beside bevy_replicon on renet.
//!
//! The clients are in this process. Each server is this executable again, in a process of its own.

mod clients;
mod everstate;
mod game;
mod library;
mod meter;
mod protocol;
mod remote;
mod replicon;
mod server;

use std::{error::Error, io, time::Instant};

use self::{
    everstate::Everstate, game::Game, library::Library, remote::Remote, replicon::Replicon,
};
use crate::{
    row::{Figures, Row, Samples, milliseconds},
    standard::Snapshot,
};

pub(crate) const ROWS: &[Row] = &[Row::timed("net/quic-200", 8.0, || QUIC_200.measure())];

/// In the environment, this makes the executable a server on the library of that name.
pub(crate) const LIBRARY_VARIABLE: &str = "EVERSTATE_BENCH_NET";

const QUIC_200: Workload = Workload { entities: 10_000, clients: 200, rounds: 5, ticks: 30 };

type Outcome<T> = Result<T, Box<dyn Error>>;

#[derive(Clone, Copy)]
struct Workload {
    entities: usize,
    clients: usize,
    /// The rounds that are measured. One more comes first, to warm up.
    rounds: usize,
    /// The ticks in a round.
    ticks: usize,
}

/// The result of one side's game.
struct Run {
    /// For each round, the server's processor time for a tick, in milliseconds.
    times: Vec<f64>,
    world: Snapshot,
}

impl Workload {
    fn measure(self) -> Outcome<Samples> {
        let everstate = self.run::<Everstate>(Remote::process(Everstate::NAME)?)?;
        compare(everstate, self.run::<Replicon>(Remote::process(Replicon::NAME)?)?)
    }

    fn run<L: Library>(self, server: Remote) -> Outcome<Run> {
        self.play::<L>(server).map_err(|error| format!("{}: {error}", L::NAME).into())
    }

    fn play<L: Library>(self, server: Remote) -> Outcome<Run> {
        let mut game = Game::start::<L>(server, self.clients, self.entities)?;
        let first = game.play(self.ticks)?;
        let (start, mut last, mut times) = (Instant::now(), first, Vec::new());
        for _ in 0..self.rounds {
            let next = game.play(self.ticks)?;
            times
                .push(milliseconds(next.time.total() - last.time.total()) / next.ticks_since(last));
            last = next;
        }
        let ticks = last.ticks_since(first);
        let rate = ticks / start.elapsed().as_secs_f64();
        let updates = milliseconds(last.time.updates - first.time.updates) / ticks;
        let others =
            milliseconds(last.time.other_threads.abs_diff(first.time.other_threads)) / ticks;
        let world = game.check()?;
        eprintln!(
            "{}: {rate:.1} ticks a second, each {updates:.2} ms in the app and {others:.2} ms on other threads; \
             a client sees {} entities",
            L::NAME,
            game.seen() / self.clients,
        );
        Ok(Run { times, world })
    }
}

fn compare(everstate: Run, peer: Run) -> Outcome<Samples> {
    if everstate.world != peer.world {
        return Err("the two servers have different worlds".into());
    }
    let mut samples = Samples::default();
    for (everstate, peer) in everstate.times.into_iter().zip(peer.times) {
        samples.push(Figures { everstate, peer });
    }
    Ok(samples)
}

/// Runs a server until standard input ends, so it cannot outlive the benchmark.
pub(crate) fn serve(library: &str) -> Outcome<()> {
    match library {
        Everstate::NAME => server::serve::<Everstate>(io::stdin(), io::stdout()),
        Replicon::NAME => server::serve::<Replicon>(io::stdin(), io::stdout()),
        _ => Err(format!("{LIBRARY_VARIABLE}: no library is named `{library}`").into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Workload = Workload { entities: 400, clients: 3, rounds: 1, ticks: 5 };

    fn run<L: Library>(workload: Workload) -> Run {
        workload.run::<L>(Remote::thread::<L>()).unwrap()
    }

    #[test]
    fn sides_must_do_the_same_work() {
        let medians = compare(run::<Everstate>(SMALL), run::<Replicon>(SMALL)).unwrap().medians();
        assert!(medians.everstate > 0.0 && medians.peer > Some(0.0));

        let longer = Workload { rounds: 2, ..SMALL };
        assert!(compare(run::<Everstate>(SMALL), run::<Replicon>(longer)).is_err());
    }
}
