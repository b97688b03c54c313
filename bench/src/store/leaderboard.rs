//! The top ten of many offline players, beside a table that has only their names and scores, with an index.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use bevy::prelude::*;
use everstate_bevy::{prelude::*, record::Record, sql};

use super::{Failure, close, read, sqlite};
use crate::{
    folder::Folder,
    row::{Figures, Samples, milliseconds},
    server::Server,
    standard::{Change, Shape},
};

pub(super) const PLAYERS: u32 = 1_000_000;
const ROUNDS: usize = 101;

const TABLE: &str = "CREATE TABLE players (key text PRIMARY KEY, points bigint NOT NULL);
    CREATE INDEX by_points ON players (points);";
const TOP_TEN: &str = "SELECT key, points FROM players ORDER BY points DESC LIMIT 10";

#[derive(Component, Stateful, Default)]
#[stateful(explicit)]
struct Score {
    #[persist(indexed)]
    points: u32,
}

type Ranking = Vec<(String, i64)>;

#[derive(Resource)]
struct Answer(Rows<Score>);

/// Each player's key and points, which are all different.
fn players(count: u32) -> impl Iterator<Item = (String, i64)> {
    (0..i64::from(count))
        .map(move |index| (format!("player:{index}"), index * 7919 % i64::from(count)))
}

pub(super) fn on_sqlite(count: u32) -> Result<Samples, Failure> {
    let folder = Folder::new()?;
    let mut peer = rusqlite::Connection::open(&folder.peer)?;
    peer.execute_batch(&format!("PRAGMA journal_mode = WAL; {TABLE}"))?;
    let transaction = peer.transaction()?;
    for player in players(count) {
        transaction.prepare_cached("INSERT INTO players VALUES (?1, ?2)")?.execute(player)?;
    }
    transaction.commit()?;
    let mut select = peer.prepare(TOP_TEN)?;
    compare(&sqlite::url(&folder.everstate), count, || {
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    })
}

pub(super) fn on_postgres(count: u32) -> Result<Samples, Failure> {
    let server = everstate_test_postgres::Server::start().ok_or("it needs PostgreSQL")?;
    let mut peer = postgres::Client::connect(&server.url(), postgres::NoTls)?;
    peer.batch_execute(TABLE)?;
    let (keys, points): (Vec<_>, Vec<_>) = players(count).unzip();
    peer.execute(
        "INSERT INTO players SELECT * FROM unnest($1::text[], $2::bigint[])",
        &[&keys, &points],
    )?;
    peer.batch_execute("VACUUM ANALYZE players")?;
    let select = peer.prepare(TOP_TEN)?;
    compare(&server.url(), count, || {
        Ok(peer.query(&select, &[])?.iter().map(|row| (row.get(0), row.get(1))).collect())
    })
}

fn open(url: &str) -> Result<Server, Failure> {
    Ok(Server::open_with(Shape::Flat, WorldSetup::server().store(url), |app| {
        _ = app.track::<Score>()
    })?
    .0)
}

/// Saves one entity, and imports the players as copies of its record.
fn populate(url: &str, count: u32) -> Result<(), Failure> {
    const MARK: u32 = 0xA1B2_C3D4;
    let mut server = open(url)?;
    let entity = server.world().spawn((Score { points: MARK }, Persistent)).id();
    super::commit(&mut server, Change::Rest)?;
    let first = read(url, everstate_bevy::store::Select::All)?
        .into_iter()
        .find(Record::is_entity)
        .ok_or("nothing is saved")?;
    server.world().despawn(entity);
    close(server)?;
    let offset = first
        .state
        .windows(4)
        .position(|bytes| *bytes == MARK.to_le_bytes())
        .ok_or("no score is saved")?;
    let mut records = players(count).map(|(key, points)| {
        let mut record = first.clone();
        (record.key, record.owned) = (key, true);
        record.state[offset..offset + 4].copy_from_slice(&(points as u32).to_le_bytes());
        Ok(record)
    });
    Ok(sql::import(url, &mut records).map(drop)?)
}

/// Runs frames back to back, with a tick in each, until the rows have come.
fn top_ten(server: &mut Server) -> Result<Ranking, Failure> {
    let query = ReadQuery::<Score>::players().highest(Score::POINTS).limit(10);
    server.world().commands().read(query, |rows: In<Rows<Score>>, mut commands: Commands| {
        commands.insert_resource(Answer(rows.0))
    });
    loop {
        server.tick_at_once();
        if let Some(Answer(rows)) = server.world().remove_resource() {
            return Ok(rows?.into_iter().map(|(key, score)| (key, score.points.into())).collect());
        }
    }
}

fn compare(
    url: &str,
    count: u32,
    mut by_hand: impl FnMut() -> Result<Ranking, Failure>,
) -> Result<Samples, Failure> {
    populate(url, count)?;
    let (mut server, mut samples, start) = (open(url)?, Samples::default(), Instant::now());
    // A filter sees every player until the index is built, and then only the first.
    loop {
        let seen = Arc::new(AtomicBool::new(false));
        let (is_scanning, best) = (seen.clone(), count - 1);
        let query =
            ReadQuery::<Score>::players().highest(Score::POINTS).limit(1).filter(move |score| {
                is_scanning.fetch_or(score.points != best, Ordering::Relaxed);
                true
            });
        server
            .world()
            .commands()
            .read(query, |_: In<Rows<Score>>, mut outcome: ResMut<crate::server::Outcome>| {
                outcome.succeed()
            });
        let scan = server.wait()?.event;
        if !seen.load(Ordering::Relaxed) {
            break;
        }
        eprintln!("a scan took {scan:.1?}, while the index is built");
        for _ in 0..300 {
            server.tick(Change::Rest);
        }
    }
    eprintln!("the index was there after at most {:.0?}", start.elapsed());
    for _ in 0..ROUNDS {
        let start = Instant::now();
        let (ours, everstate) = (top_ten(&mut server)?, milliseconds(start.elapsed()));
        let start = Instant::now();
        let (theirs, peer) = (by_hand()?, milliseconds(start.elapsed()));
        if ours != theirs || ours.len() != 10 {
            return Err(format!("Everstate has {ours:?}, and the peer {theirs:?}").into());
        }
        samples.push(Figures { everstate, peer });
    }
    close(server).map(|()| samples)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_row_passes_its_check() {
        super::on_sqlite(1000).unwrap();
    }
}
