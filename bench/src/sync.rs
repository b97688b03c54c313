//! The replication rows, beside bevy_replicon.

mod everstate;
mod game;
mod library;
mod link;
pub(crate) mod replicon;
mod transport;
mod turning;
pub(crate) mod view;
pub(crate) mod visibility;

use std::error::Error;

pub(crate) use self::game::Cost;
use self::{
    everstate::Everstate,
    game::{Failure, Game},
    library::Library,
    link::Conditions,
    replicon::Replicon,
};
use crate::{
    row::{Figures, Row, Samples, Unit, median},
    standard::{Change, Population},
};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("sync/1pct-64", 120.0, || ONE_PERCENT_64.measure(Cost::server_ms)),
    Row::timed("sync/10pct-64", 120.0, || TEN_PERCENT_64.measure(Cost::server_ms)),
    Row::timed("sync/moving-64", 130.0, || MOVING_64.measure(Cost::server_ms)),
    Row::timed("sync/10pct-1", 3.0, || TEN_PERCENT_1.measure(Cost::server_ms)),
    Row::timed("sync/moving-1", 3.0, || MOVING_1.measure(Cost::server_ms)),
    Row::timed("sync/idle-100k", 2.0, || IDLE.measure(Cost::server_ms)),
    Row::timed("sync/spawn-64", 15.0, || measure_spawn(64)),
    Row::timed("sync/lossy-64", 60.0, || LOSSY_64.measure(Cost::server_ms)),
    Row::timed("sync/interest-256", 60.0, || INTEREST_256.measure(Cost::server_ms)),
    Row::timed("sync/client-moving", 1.3, || MOVING_1.measure(Cost::client_ms)),
    Row::beside_peer("sync/bytes-moving", Unit::Bytes, 2.25, || {
        MOVING_1.measure(Cost::bytes_per_client)
    }),
    Row::beside_peer("sync/bytes-10pct", Unit::Bytes, 1.8, || {
        TEN_PERCENT_1.measure(Cost::bytes_per_client)
    }),
    Row::beside_peer("sync/bytes-turning", Unit::Bytes, 4.5, turning::measure),
    Row::beside_peer("sync/memory-64", Unit::Megabytes, 30.0, || TEN_PERCENT_64.measure_heap()),
];

const ENTITIES: usize = 10_000;
const TEN_PERCENT: Change = Change::Health { percent: 10 };

pub(crate) const ONE_PERCENT_64: Steady = Steady::new(Change::Health { percent: 1 }, 64);
pub(crate) const TEN_PERCENT_64: Steady = Steady::new(TEN_PERCENT, 64);
pub(crate) const MOVING_64: Steady = Steady::new(Change::Move, 64);
pub(crate) const TEN_PERCENT_1: Steady = Steady::new(TEN_PERCENT, 1);
pub(crate) const MOVING_1: Steady = Steady::new(Change::Move, 1);
pub(crate) const IDLE: Steady = Steady::new(Change::Rest, 16).with_entities(100_000);
pub(crate) const LOSSY_64: Steady = Steady { links: Conditions::LOSSY, ..TEN_PERCENT_64 };
pub(crate) const INTEREST_256: Steady = Steady {
    has_range: true,
    ..Steady::new(Change::SomeMove { percent: 10 }, 256).with_entities(100_000)
};

/// Ticks that are not measured, in which buffers grow to their working size.
const WARM_UP: usize = 10;

/// The ticks at rest that clients get to recover the last losses in.
const RECOVERY: usize = 45;

/// How many new games a spawn is measured in.
const SPAWNS: usize = 5;

type Outcome<T> = Result<T, Box<dyn Error>>;

/// A world in which the same kind of change is made in every tick.
#[derive(Clone, Copy)]
pub(crate) struct Steady {
    change: Change,
    pub(crate) entities: usize,
    clients: usize,
    ticks: usize,
    links: Conditions,
    has_range: bool,
    /// The most entities that are anywhere near a viewer.
    near: usize,
}

pub(crate) struct Footprint {
    /// Of Everstate's server, in bytes.
    pub(crate) heap: f64,
    /// How many entities its clients have, all together.
    pub(crate) seen: f64,
}

impl Steady {
    const fn new(change: Change, clients: usize) -> Self {
        let (ticks, links) = (if clients < 64 { 301 } else { 41 }, Conditions::PERFECT);
        Self {
            change,
            entities: ENTITIES,
            clients,
            ticks,
            links,
            has_range: false,
            near: usize::MAX,
        }
    }

    pub(crate) const fn with_entities(self, entities: usize) -> Self {
        Self { entities, ..self }
    }

    pub(crate) const fn with_clients(self, clients: usize) -> Self {
        Self { clients, ..self }
    }

    pub(crate) const fn with_near(self, near: usize) -> Self {
        Self { near, ..self }
    }

    /// Everstate's figure, with no peer beside it.
    pub(crate) fn alone(self, figure: fn(Cost) -> f64) -> Outcome<f64> {
        let mut game = self.start::<Everstate>()?;
        let figure = median((0..self.ticks).map(|_| figure(game.tick(self.change))));
        self.end(game).check()?;
        Ok(figure)
    }

    /// How many allocations Everstate's server makes in a tick.
    pub(crate) fn allocations(self) -> Outcome<f64> {
        let mut game = self.start::<Everstate>()?;
        let count = median((0..WARM_UP).map(|_| game.allocations(self.change) as f64));
        game.check()?;
        Ok(count)
    }

    pub(crate) fn footprint(self) -> Outcome<Footprint> {
        let mut game = self.start::<Everstate>()?;
        game.check()?;
        Ok(Footprint { seen: game.seen() as f64, heap: game.server_heap() })
    }

    fn measure(self, figure: fn(Cost) -> f64) -> Outcome<Samples> {
        let (mut everstate, mut peer) = (self.start::<Everstate>()?, self.start::<Replicon>()?);
        let mut samples = Samples::default();
        for _ in 0..self.ticks {
            samples.push(Figures {
                everstate: figure(everstate.tick(self.change)),
                peer: figure(peer.tick(self.change)),
            });
        }
        if self.has_range {
            let [ours, theirs] = [everstate.seen(), peer.seen()].map(|seen| seen / self.clients);
            eprintln!("a client sees {ours} entities on Everstate, and {theirs} on its peer");
        }
        check(&mut self.end(everstate), &mut self.end(peer))?;
        Ok(samples)
    }

    fn measure_heap(self) -> Outcome<Samples> {
        let (mut everstate, mut peer) = (self.start::<Everstate>()?, self.start::<Replicon>()?);
        check(&mut everstate, &mut peer)?;
        let mut samples = Samples::default();
        samples.push(Figures {
            everstate: everstate.server_heap() / 1e6,
            peer: peer.server_heap() / 1e6,
        });
        Ok(samples)
    }

    fn start<L: Library>(&self) -> Result<Game<L>, Failure> {
        let mut game = Game::connect(self.clients, self.has_range)?;
        game.populate(Population::new(self.entities).with_near(self.near))?;
        game.set_links(self.links);
        for _ in 0..WARM_UP {
            game.tick(self.change);
        }
        Ok(game)
    }

    /// On perfect links no ticks are run to let the clients catch up, so a side cannot gain by putting work off.
    fn end<L: Library>(&self, mut game: Game<L>) -> Game<L> {
        for _ in (0..RECOVERY).filter(|_| self.links != Conditions::PERFECT) {
            game.tick(Change::Rest);
        }
        game
    }
}

fn measure_spawn(clients: usize) -> Outcome<Samples> {
    let mut samples = Samples::default();
    for _ in 0..SPAWNS {
        let mut everstate = Game::connect(clients, false)?;
        let mut peer = Game::connect(clients, false)?;
        samples.push(Figures {
            everstate: everstate.populate(Population::new(ENTITIES))?.server_ms(),
            peer: peer.populate(Population::new(ENTITIES))?.server_ms(),
        });
        check(&mut everstate, &mut peer)?;
    }
    Ok(samples)
}

pub(crate) fn spawn_alone(entities: usize, clients: usize) -> Outcome<f64> {
    let mut times = Vec::new();
    for _ in 0..SPAWNS {
        let mut game = Game::<Everstate>::connect(clients, false)?;
        times.push(game.populate(Population::new(entities))?.server_ms());
        game.check()?;
    }
    Ok(median(times.into_iter()))
}

fn check(everstate: &mut Game<Everstate>, peer: &mut Game<Replicon>) -> Outcome<()> {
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
        check(&mut steady.start().unwrap(), &mut steady.start().unwrap()).unwrap();

        let mut ahead = steady.start().unwrap();
        ahead.tick(TEN_PERCENT);
        assert!(check(&mut steady.start().unwrap(), &mut ahead).is_err());
    }

    #[test]
    fn lossy_links_leave_both_sides_behind_until_they_have_recovered() {
        let steady = LOSSY_64.with_entities(2000).with_clients(4);
        assert!(steady.start::<Everstate>().unwrap().check().is_err());
        assert!(steady.start::<Replicon>().unwrap().check().is_err());
        steady.measure(Cost::server_ms).unwrap();
    }
}
