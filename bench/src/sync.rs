//! The replication rows, beside bevy_replicon.

mod everstate;
mod game;
mod library;
mod replicon;
mod transport;

use std::error::Error;

use self::{
    everstate::Everstate,
    game::{Cost, Failure, Game},
    library::Library,
    replicon::Replicon,
};
use crate::{
    row::{Figures, Row, Samples, Unit},
    standard::Change,
};

pub(crate) const ROWS: &[Row] = &[
    Row {
        name: "sync/1pct-64",
        unit: Unit::Milliseconds,
        measure: || Steady::new(Change::Health { percent: 1 }, 64).measure(Cost::server_ms),
    },
    Row {
        name: "sync/10pct-64",
        unit: Unit::Milliseconds,
        measure: || Steady::new(TEN_PERCENT, 64).measure(Cost::server_ms),
    },
    Row {
        name: "sync/moving-64",
        unit: Unit::Milliseconds,
        measure: || Steady::new(Change::Move, 64).measure(Cost::server_ms),
    },
    Row {
        name: "sync/10pct-1",
        unit: Unit::Milliseconds,
        measure: || Steady::new(TEN_PERCENT, 1).measure(Cost::server_ms),
    },
    Row {
        name: "sync/moving-1",
        unit: Unit::Milliseconds,
        measure: || Steady::new(Change::Move, 1).measure(Cost::server_ms),
    },
    Row {
        name: "sync/idle-100k",
        unit: Unit::Milliseconds,
        measure: || {
            Steady { entities: 100_000, ..Steady::new(Change::Rest, 16) }.measure(Cost::server_ms)
        },
    },
    Row { name: "sync/spawn-64", unit: Unit::Milliseconds, measure: || measure_spawn(64) },
    Row {
        name: "sync/client-moving",
        unit: Unit::Milliseconds,
        measure: || Steady::new(Change::Move, 1).measure(Cost::client_ms),
    },
    Row {
        name: "sync/bytes-moving",
        unit: Unit::Bytes,
        measure: || Steady::new(Change::Move, 1).measure(Cost::bytes_per_client),
    },
    Row {
        name: "sync/bytes-10pct",
        unit: Unit::Bytes,
        measure: || Steady::new(TEN_PERCENT, 1).measure(Cost::bytes_per_client),
    },
];

const ENTITIES: usize = 10_000;
const TEN_PERCENT: Change = Change::Health { percent: 10 };

/// Ticks that are not measured, in which buffers grow to their working size.
const WARM_UP: usize = 10;

/// How many new games a spawn is measured in.
const SPAWNS: usize = 5;

/// A world in which the same kind of change is made in every tick.
struct Steady {
    change: Change,
    entities: usize,
    clients: usize,
    ticks: usize,
}

impl Steady {
    fn new(change: Change, clients: usize) -> Self {
        Self { change, entities: ENTITIES, clients, ticks: if clients < 64 { 301 } else { 41 } }
    }

    fn measure(self, figure: fn(Cost) -> f64) -> Result<Samples, Box<dyn Error>> {
        let (mut everstate, mut peer) = (self.start::<Everstate>()?, self.start::<Replicon>()?);
        let mut samples = Samples::default();
        for _ in 0..self.ticks {
            samples.push(Figures {
                everstate: figure(everstate.tick(self.change)),
                peer: figure(peer.tick(self.change)),
            });
        }
        check(everstate, peer)?;
        Ok(samples)
    }

    fn start<L: Library>(&self) -> Result<Game<L>, Failure> {
        let mut game = Game::connect(self.clients)?;
        game.populate(self.entities)?;
        for _ in 0..WARM_UP {
            game.tick(self.change);
        }
        Ok(game)
    }
}

fn measure_spawn(clients: usize) -> Result<Samples, Box<dyn Error>> {
    let mut samples = Samples::default();
    for _ in 0..SPAWNS {
        let (mut everstate, mut peer) = (Game::connect(clients)?, Game::connect(clients)?);
        samples.push(Figures {
            everstate: everstate.populate(ENTITIES)?.server_ms(),
            peer: peer.populate(ENTITIES)?.server_ms(),
        });
        check(everstate, peer)?;
    }
    Ok(samples)
}

/// No ticks are run to let the clients catch up, so a side cannot gain by putting work off.
fn check(mut everstate: Game<Everstate>, mut peer: Game<Replicon>) -> Result<(), Box<dyn Error>> {
    if everstate.check()? != peer.check()? {
        return Err("the two servers have different worlds".into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sides_must_do_the_same_work() {
        let steady = Steady { entities: 200, ..Steady::new(TEN_PERCENT, 2) };
        check(steady.start().unwrap(), steady.start().unwrap()).unwrap();

        let mut ahead = steady.start().unwrap();
        ahead.tick(TEN_PERCENT);
        assert!(check(steady.start().unwrap(), ahead).is_err());
    }
}
