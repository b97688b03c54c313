//! The world file rows, beside hecs and moonshine-save.

mod everstate;
mod hecs;
mod moonshine;
mod pause;
mod tracking;

use std::{
    cell::Cell,
    error::Error,
    path::Path,
    sync::OnceLock,
    time::{Duration, Instant},
};

use bevy::prelude::World;

use self::hecs::Hecs;
use crate::{
    app::headless_app,
    folder::Folder,
    heap,
    row::{Figures, Row, Samples, Target, Unit, median, milliseconds},
    server::Server,
    standard::{
        Change, Population,
        Shape::{self, Flat, Placed},
        Snapshot,
    },
};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("file/pause", 25.0, || measure_pause(Flat)),
    Row::timed("file/save", 0.8, || Ok(round_trips(Flat)?.save.clone())),
    Row {
        target: Target::None,
        ..Row::timed("file/load", 1.0, || Ok(round_trips(Flat)?.load.clone()))
    },
    Row::beside_peer("file/bytes", Unit::Bytes, 1.15, || Ok(round_trips(Flat)?.bytes.clone())),
    Row::timed("file/load-moonshine", 20.0, || measure_moonshine(Flat, 100_000)),
    Row::timed("file/pause-placed", 25.0, || measure_pause(Placed)),
    Row::timed("file/save-placed", 0.8, || Ok(round_trips(Placed)?.save.clone())),
    Row::beside_peer("file/bytes-placed", Unit::Bytes, 1.15, || {
        Ok(round_trips(Placed)?.bytes.clone())
    }),
    Row::timed("file/load-placed", 0.4, || Ok(round_trips(Placed)?.load.clone())),
    Row::timed("file/load-frame", 10.0, || Ok(round_trips(Placed)?.slowest_frame.clone())),
    Row::timed("file/load-placed-moonshine", 15.0, || measure_moonshine(Placed, 100_000)),
    Row::timed("file/tracking", 0.6, || tracking::measure(ENTITIES)),
];

pub(crate) const ENTITIES: usize = 1_000_000;

const CHANGE: Change = Change::Health { percent: 1 };

/// How many saves or loads a figure is the median of.
const ROUNDS: usize = 5;

/// Ticks that are not measured, in which buffers grow and caches forget the other side's work.
const WARM_UP: usize = 10;

/// How many ticks before a save show what a tick costs without one.
const BASELINE: usize = 31;

thread_local! {
    /// What a row of pauses leaves for the rows after it, which free it.
    static WORLDS: Cell<Option<Worlds>> = const { Cell::new(None) };
}

/// The same entities on both sides.
struct Worlds {
    everstate: Server,
    peer: Hecs,
    entities: usize,
}

/// The rows that come from saving a world and loading it again.
#[derive(Default)]
struct RoundTrips {
    save: Samples,
    load: Samples,
    bytes: Samples,
    slowest_frame: Samples,
}

fn measure_pause(shape: Shape) -> Result<Samples, Box<dyn Error>> {
    let mut worlds = Worlds::new(shape, ENTITIES)?;
    let samples = worlds.pauses(ROUNDS, BASELINE)?;
    WORLDS.set(Some(worlds));
    Ok(samples)
}

/// Measures them for the first row that asks.
fn round_trips(shape: Shape) -> Result<&'static RoundTrips, Box<dyn Error>> {
    static MEASURED: [OnceLock<RoundTrips>; 2] = [const { OnceLock::new() }; 2];
    if let Some(measured) = MEASURED[shape as usize].get() {
        return Ok(measured);
    }
    let left = WORLDS.take().filter(|worlds| worlds.everstate.shape == shape);
    let mut worlds = left.map_or_else(|| Worlds::new(shape, ENTITIES), Ok)?;
    let measured = worlds.round_trips(ROUNDS)?;
    Ok(MEASURED[shape as usize].get_or_init(|| measured))
}

impl Worlds {
    fn new(shape: Shape, entities: usize) -> Result<Self, Box<dyn Error>> {
        let mut everstate = Server::populate(shape, entities)?;
        Ok(Self { peer: Hecs::copy_of(everstate.world()), everstate, entities })
    }

    fn pauses(&mut self, rounds: usize, baseline: usize) -> Result<Samples, Box<dyn Error>> {
        let folder = Folder::new()?;
        // The peer's buffer grows to its working size.
        self.peer.save(&folder.peer)?;
        let mut samples = Samples::default();
        for _ in 0..rounds {
            let pause = self.everstate.pause(&folder.everstate, baseline)?;
            eprintln!("file/pause: {pause}");
            self.peer.follow(self.everstate.world());
            let peer = self.peer.save(&folder.peer)?.pause;
            samples.push(Figures { everstate: pause.added_ms(), peer: milliseconds(peer) });
        }
        self.check(&folder)?;
        Ok(samples)
    }

    fn round_trips(&mut self, rounds: usize) -> Result<RoundTrips, Box<dyn Error>> {
        let folder = Folder::new()?;
        // Not measured, so that each side has its buffers, and a file to replace.
        self.save(&folder)?;
        let mut trips = RoundTrips::default();
        for _ in 0..rounds {
            trips.save.push(self.save(&folder)?);
            trips.bytes.push(folder.sizes()?);
            let wait = Server::load(self.everstate.shape, &folder.everstate)?.1;
            let [everstate, rest] = [wait.event, wait.rest_of_frame].map(milliseconds);
            eprintln!("file/load: live after {everstate:.3} ms; the frame took {rest:.3} ms more");
            let peer = milliseconds(match self.everstate.shape {
                Flat => Hecs::load(&folder.peer)?.1,
                Placed => spawn_from_memory(self.entities),
            });
            trips.load.push(Figures { everstate, peer });
            trips.slowest_frame.push(Figures { everstate: milliseconds(wait.slowest_frame), peer });
        }
        self.check(&folder)?;
        Ok(trips)
    }

    fn save(&mut self, folder: &Folder) -> Result<Figures, Box<dyn Error>> {
        let everstate = milliseconds(self.everstate.save(&folder.everstate)?);
        self.peer.follow(self.everstate.world());
        Ok(Figures { everstate, peer: milliseconds(self.peer.save(&folder.peer)?.until_durable) })
    }

    /// No frame is run after a load, so a side cannot gain by putting work off.
    fn check(&mut self, folder: &Folder) -> Result<(), Box<dyn Error>> {
        let source = Snapshot::of(self.everstate.world())?;
        check(
            &source,
            "Everstate",
            Server::load(self.everstate.shape, &folder.everstate)?.0.world(),
        )?;
        check(&source, "hecs", &mut Hecs::to_bevy(&Hecs::load(&folder.peer)?.0))
    }
}

/// The time that Bevy takes to spawn a placed world whose components are ready in memory.
fn spawn_from_memory(entities: usize) -> Duration {
    let (mut app, population) = (headless_app(), Population::new(entities).shaped(Placed));
    let start = Instant::now();
    population.spawn::<()>(app.world_mut());
    start.elapsed()
}

pub(crate) fn save_alone(entities: usize) -> Result<f64, Box<dyn Error>> {
    alone(entities, |server, path| server.save(path))
}

pub(crate) fn load_alone(entities: usize) -> Result<f64, Box<dyn Error>> {
    alone(entities, |_, path| Ok(Server::load(Flat, path)?.1.event))
}

/// The most heap that a load takes, over the heap of the loaded world once it has come to rest.
pub(crate) fn load_peak(shape: Shape) -> Result<Samples, Box<dyn Error>> {
    let folder = Folder::new()?;
    Server::populate(shape, ENTITIES)?.save(&folder.everstate)?;
    let (loaded, peak) = heap::peak(|| Server::load(shape, &folder.everstate));
    let (mut server, _) = loaded?;
    for _ in 0..WARM_UP {
        server.tick(Change::Rest);
    }
    Ok(Samples::alone(peak / heap::size_of(server)))
}

/// The median time of some work with a world that has been saved.
fn alone(
    entities: usize,
    work: impl Fn(&mut Server, &Path) -> Result<Duration, Box<dyn Error>>,
) -> Result<f64, Box<dyn Error>> {
    let (mut server, folder) = (Server::populate(Flat, entities)?, Folder::new()?);
    server.save(&folder.everstate)?;
    let times = (0..ROUNDS).map(|_| work(&mut server, &folder.everstate).map(milliseconds));
    let time = median(times.collect::<Result<Vec<_>, _>>()?.into_iter());
    check(
        &Snapshot::of(server.world())?,
        "Everstate",
        Server::load(Flat, &folder.everstate)?.0.world(),
    )?;
    Ok(time)
}

fn measure_moonshine(shape: Shape, entities: usize) -> Result<Samples, Box<dyn Error>> {
    let folder = Folder::new()?;
    let mut server = Server::populate(shape, entities)?;
    server.save(&folder.everstate)?;
    moonshine::save(server.world(), &folder.peer)?;
    let source = Snapshot::of(server.world())?;
    let mut samples = Samples::default();
    for _ in 0..ROUNDS {
        let (mut server, everstate) = Server::load(shape, &folder.everstate)?;
        let (mut app, peer) = moonshine::load(&folder.peer)?;
        samples
            .push(Figures { everstate: milliseconds(everstate.event), peer: milliseconds(peer) });
        check(&source, "Everstate", server.world())?;
        check(&source, "moonshine-save", app.world_mut())?;
    }
    Ok(samples)
}

fn check(source: &Snapshot, library: &str, loaded: &mut World) -> Result<(), Box<dyn Error>> {
    Ok(source.check(loaded).map_err(|mismatch| format!("{library}: after a load, {mismatch}"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_pass_their_checks() {
        for shape in [Flat, Placed] {
            let mut worlds = Worlds::new(shape, 8000).unwrap();
            worlds.pauses(2, 3).unwrap();
            worlds.round_trips(2).unwrap();
            measure_moonshine(shape, 200).unwrap();
        }
        tracking::measure(200).unwrap();
    }

    #[test]
    fn a_file_that_is_one_tick_behind_fails_the_check() {
        let (mut worlds, folder) = (Worlds::new(Flat, 200).unwrap(), Folder::new().unwrap());
        worlds.save(&folder).unwrap();
        worlds.check(&folder).unwrap();

        worlds.everstate.tick(CHANGE);
        assert!(worlds.check(&folder).unwrap_err().to_string().starts_with("Everstate: after"));
        worlds.everstate.save(&folder.everstate).unwrap();
        assert!(worlds.check(&folder).unwrap_err().to_string().starts_with("hecs: after"));
    }
}
