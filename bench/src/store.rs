//! The store rows, beside SQL written by hand.

mod leaderboard;
mod postgres;
mod sqlite;
mod steady;

use std::{collections::HashMap, error::Error, ops::ControlFlow, time::Instant};

use bevy::prelude::*;
use everstate_bevy::{prelude::*, record::Record, sql, store::Select};

use self::{postgres::Postgres, sqlite::Sqlite};
use crate::{
    folder::Folder,
    row::{Figures, Row, Samples, Unit, milliseconds},
    server::{Outcome, Server},
    standard::{Change, Label, Shape, Snapshot},
};

pub(crate) const ROWS: &[Row] = &[
    Row::timed("store/sqlite", 5.0, || on_sqlite(RECORDS)),
    Row::timed("store/postgres", 5.0, || on_postgres(RECORDS)),
    Row::timed("store/sqlite-steady", 3.0, || Ok(steady::on_sqlite()?.time.clone())),
    Row::timed("store/postgres-steady", 3.0, || Ok(steady::on_postgres()?.time.clone())),
    Row::beside_peer("store/sqlite-written", Unit::Megabytes, 8.0, || {
        Ok(steady::on_sqlite()?.written.clone())
    }),
    Row::beside_peer("store/postgres-written", Unit::Megabytes, 8.0, || {
        Ok(steady::on_postgres()?.written.clone())
    }),
    Row::timed("store/restore", 0.25, || restores(Shape::Flat, RECORDS)),
    Row::timed("store/restore-placed", 0.2, || restores(Shape::Placed, RECORDS)),
    Row::timed("store/top-ten-sqlite", 0.5, || leaderboard::on_sqlite(leaderboard::PLAYERS)),
    Row::timed("store/top-ten-postgres", 0.5, || leaderboard::on_postgres(leaderboard::PLAYERS)),
];

pub(crate) const RECORDS: usize = 200_000;
const PER_CONTAINER: usize = 100;
const ROUNDS: usize = 7;

type Failure = Box<dyn Error>;

/// A table of records, with an index by container.
trait Peer {
    /// Saves them in one durable transaction, each unless the table has it at a newer epoch.
    fn upsert(&mut self, records: &[Record]) -> Result<(), Failure>;

    /// The key and the state of each, sorted by key.
    fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>, Failure>;
}

pub(crate) fn on_sqlite(records: usize) -> Result<Samples, Failure> {
    let folder = Folder::new()?;
    commits(&sqlite::url(&folder.everstate), Sqlite::open(&folder.peer)?, records)
}

pub(crate) fn on_postgres(records: usize) -> Result<Samples, Failure> {
    let server = everstate_test_postgres::Server::start().ok_or("it needs PostgreSQL")?;
    commits(&server.url(), Postgres::open(&server.url())?, records)
}

fn containers(shape: Shape, records: usize) -> Vec<Container> {
    match shape {
        Shape::Flat => (0..(records / PER_CONTAINER) as u64).map(Container::runtime).collect(),
        Shape::Placed => shape.chunks(),
    }
}

fn load(server: &mut Server, containers: &[Container]) -> Result<f64, Failure> {
    Ok(milliseconds(server.load_containers(containers)?.event))
}

/// Makes a change, and gives the time until it is durable.
fn commit(server: &mut Server, change: Change) -> Result<f64, Failure> {
    let ticket = server.world().resource::<Everstate>().checkpoint();
    let observer =
        server.world().add_observer(move |on: On<Saved>, mut outcome: ResMut<Outcome>| {
            if on.covers(ticket) {
                outcome.succeed();
            }
        });
    let observer = observer.id();
    server.plan().set(change);
    let wait = server.wait()?;
    server.world().despawn(observer);
    Ok(milliseconds(wait.event))
}

/// A server whose world is saved.
fn populate(shape: Shape, url: &str, records: usize) -> Result<Server, Failure> {
    let (mut server, _) = Server::open(shape, WorldSetup::server().store(url))?;
    load(&mut server, &containers(shape, records))?;
    if shape == Shape::Flat {
        server.app.add_observer(
            move |on: On<Add<Label>>, mut count: Local<usize>, mut commands: Commands| {
                commands
                    .entity(on.entity)
                    .insert(InContainer::runtime((*count / PER_CONTAINER) as u64));
                *count += 1;
            },
        );
    }
    server.spawn(records);
    commit(&mut server, Change::Rest)?;
    Ok(server)
}

/// The peer finds a child by its own container, and not by way of its parent.
fn with_own_containers(mut all: Vec<Record>) -> Vec<Record> {
    let ids: HashMap<_, _> =
        all.iter().map(|record| (record.key.clone(), record.container_id.clone())).collect();
    for record in &mut all {
        if let Some(id) = ids.get(&record.parent_key).or(ids.get(&record.carrier_key)) {
            record.container_id.clone_from(id);
        }
    }
    all
}

fn check_states(url: &str, peer: &mut impl Peer) -> Result<(), Failure> {
    let states = read(url, Select::All)?.into_iter().map(|record| (record.key, record.state));
    Ok(states.eq(peer.states()?).then_some(()).ok_or("the two stores have different records")?)
}

fn read(url: &str, select: Select<'_>) -> Result<Vec<Record>, Failure> {
    let mut records = Vec::new();
    sql::open_read_only(url)?.read(select, &mut |record| {
        records.push(record);
        ControlFlow::Continue(())
    })?;
    Ok(records)
}

fn close(mut server: Server) -> Result<(), Failure> {
    server.world().commands().close_world();
    server.wait().map(drop)
}

fn commits(url: &str, mut peer: impl Peer, records: usize) -> Result<Samples, Failure> {
    let (mut server, mut samples) = (populate(Shape::Flat, url, records)?, Samples::default());
    peer.upsert(&read(url, Select::All)?)?;
    for _ in 0..ROUNDS {
        let before = read(url, Select::All)?;
        let everstate = commit(&mut server, Change::Health { percent: 10 })?;
        // The peer is given the very records that were written, already encoded and sorted by key.
        let mut changed = read(url, Select::All)?;
        let mut before = before.iter();
        changed.retain(|record| before.next().is_some_and(|old| old.state != record.state));
        if changed.len() != records / 10 {
            return Err(format!("Everstate has committed {} records", changed.len()).into());
        }
        let start = Instant::now();
        peer.upsert(&changed)?;
        samples.push(Figures { everstate, peer: milliseconds(start.elapsed()) });
    }
    let source = Snapshot::of(server.world())?;
    check_states(url, &mut peer)?;
    close(server)?;
    let (mut server, _) = Server::open(Shape::Flat, WorldSetup::server().store(url))?;
    load(&mut server, &containers(Shape::Flat, records))?;
    source.check(server.world())?;
    close(server).map(|()| samples)
}

pub(crate) fn restores(shape: Shape, records: usize) -> Result<Samples, Failure> {
    let (folder, containers) = (Folder::new()?, containers(shape, records));
    let (url, mut peer) = (sqlite::url(&folder.everstate), Sqlite::open(&folder.peer)?);
    let mut server = populate(shape, &url, records)?;
    peer.upsert(&with_own_containers(read(&url, Select::All)?))?;
    let (source, mut samples) = (Snapshot::of(server.world())?, Samples::default());
    close(server)?;
    let (wanted, others) = containers.split_at(containers.len() / 2);
    for round in 1..=ROUNDS {
        let (mut server, _) = Server::open(shape, WorldSetup::server().store(&url))?;
        let everstate = load(&mut server, wanted)?;
        let spawned = server.world().query::<&Label>().iter(server.world()).len();

        let (mut peer, start) = (Sqlite::open(&folder.peer)?, Instant::now());
        let read = peer.read(wanted)?;
        samples.push(Figures { everstate, peer: milliseconds(start.elapsed()) });
        if [spawned, read.len()] != [records / 2; 2] {
            return Err(
                format!("Everstate has {spawned} entities, and the peer {}", read.len()).into()
            );
        }
        if round == ROUNDS {
            // Some references lead into the other half.
            load(&mut server, others)?;
            source.check(server.world())?;
        }
        close(server)?;
    }
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_pass_their_checks() {
        let folder = Folder::new().unwrap();
        commits(&sqlite::url(&folder.everstate), Sqlite::open(&folder.peer).unwrap(), 1000)
            .unwrap();
        restores(Shape::Flat, 1000).unwrap();
        restores(Shape::Placed, 8000).unwrap();
    }

    #[test]
    fn a_peer_that_skips_a_record_fails_the_check() {
        struct Lazy(Sqlite);

        impl Peer for Lazy {
            fn upsert(&mut self, records: &[Record]) -> Result<(), Failure> {
                self.0.upsert(&records[usize::from(records.len() < 1000)..])
            }

            fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>, Failure> {
                self.0.states()
            }
        }

        let folder = Folder::new().unwrap();
        let peer = Lazy(Sqlite::open(&folder.peer).unwrap());
        let error = commits(&sqlite::url(&folder.everstate), peer, 1000).unwrap_err();
        assert!(error.to_string().contains("different records"));
    }
}
