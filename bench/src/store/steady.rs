//! A minute of commits, with all the work that they cause later.

use std::{fs, path::Path, sync::OnceLock};

use everstate::{history::tools::Bookmark, store::journal::thin};
use everstate_bevy::{prelude::*, sql, store::Select};
use everstate_test_postgres::Server as Database;
use rustix::time::{ClockId, clock_gettime};

use super::{
    Failure, Peer, Postgres, RECORDS, Sqlite, close, commit, containers, load, populate, read,
    sqlite,
};
use crate::{
    folder::Folder,
    row::{Figures, Samples},
    server::Server,
    standard::{Change, Shape, Snapshot},
};

const COMMITS: usize = 120;
const CHANGE: Change = Change::Health { percent: 10 };

/// Makes a history 12 minutes older, so that it is due for thinning.
const AGEING: &str = "UPDATE points SET at = at - 720000";

#[derive(Default)]
pub(super) struct Steady {
    pub(super) time: Samples,
    pub(super) written: Samples,
}

/// Processor time in milliseconds, and megabytes written.
#[derive(Clone, Copy, Default)]
struct Cost([f64; 2]);

impl Cost {
    fn plus(self, other: Self, sign: f64) -> Self {
        Self([0, 1].map(|at| self.0[at] + sign * other.0[at]))
    }
}

/// Where a side keeps its records.
#[derive(Clone, Copy)]
enum Ground<'a> {
    File(&'a Path),
    Database(&'a Database),
}

impl Ground<'_> {
    fn url(self) -> String {
        match self {
            Self::File(path) => sqlite::url(path),
            Self::Database(database) => database.url(),
        }
    }

    /// What this process, or this thread, has cost so far. What it sends to a database is not counted as written.
    fn own_cost(self, is_of_thread: bool) -> Result<Cost, Failure> {
        let (clock, file) = match is_of_thread {
            true => (ClockId::ThreadCPUTime, "/proc/thread-self/io"),
            false => (ClockId::ProcessCPUTime, "/proc/self/io"),
        };
        let (time, counters) = (clock_gettime(clock), fs::read_to_string(file)?);
        let bytes =
            counters.lines().find_map(|line| line.strip_prefix("wchar: ")).ok_or("no wchar")?;
        let bytes = if let Self::File(_) = self { bytes.parse()? } else { 0.0 };
        Ok(Cost([time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6, bytes / 1e6]))
    }

    /// What the database's processes have cost so far, with those that have ended, and the size of its log.
    fn database_cost(self) -> Result<Cost, Failure> {
        let Self::Database(database) = self else { return Ok(Cost::default()) };
        let ids = database.sql(
            "SELECT pid FROM pg_stat_activity UNION SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int",
        );
        let mut ticks = 0.0;
        for stat in ids.lines().filter_map(|id| fs::read_to_string(format!("/proc/{id}/stat")).ok())
        {
            for field in stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(4) {
                ticks += field.parse::<f64>()?;
            }
        }
        let log: f64 = database.sql("SELECT pg_current_wal_lsn() - '0/0'").parse()?;
        Ok(Cost([ticks * 10.0, log / 1e6]))
    }

    fn cost_of(self, work: impl FnOnce() -> Result<(), Failure>) -> Result<Cost, Failure> {
        let before = self.database_cost()?.plus(self.own_cost(false)?, 1.0);
        work()?;
        Ok(self.own_cost(false)?.plus(self.database_cost()?, 1.0).plus(before, -1.0))
    }

    /// Has PostgreSQL finish the work that is left from filling it.
    fn settle(self) {
        if let Self::Database(database) = self {
            database.sql("VACUUM ANALYZE");
            database.sql("CHECKPOINT");
        }
    }

    fn age_history(self) -> Result<(), Failure> {
        match self {
            Self::File(path) => rusqlite::Connection::open(path)?
                .execute_batch(&format!("{AGEING}; UPDATE writer SET total = NULL"))?,
            Self::Database(database) => {
                _ = database.sql(&format!("SET search_path = everstate_default; {AGEING}"))
            }
        }
        Ok(())
    }
}

pub(super) fn on_sqlite() -> Result<&'static Steady, Failure> {
    static RUN: OnceLock<Result<Steady, String>> = OnceLock::new();
    once(&RUN, || in_files(RECORDS))
}

fn in_files(records: usize) -> Result<Steady, Failure> {
    let folder = Folder::new()?;
    let peer = peer_cost(Ground::File(&folder.peer), Sqlite::open(&folder.peer)?, records)?;
    Ok(Steady::new(everstate_cost(Ground::File(&folder.everstate), records)?, peer))
}

pub(super) fn on_postgres() -> Result<&'static Steady, Failure> {
    static RUN: OnceLock<Result<Steady, String>> = OnceLock::new();
    once(&RUN, || {
        let start = || Database::start().ok_or("it needs PostgreSQL");
        let database = start()?;
        let peer =
            peer_cost(Ground::Database(&database), Postgres::open(&database.url())?, RECORDS)?;
        drop(database);
        Ok(Steady::new(everstate_cost(Ground::Database(&start()?), RECORDS)?, peer))
    })
}

/// Two rows share each run.
fn once(
    cell: &OnceLock<Result<Steady, String>>,
    run: impl FnOnce() -> Result<Steady, Failure>,
) -> Result<&Steady, Failure> {
    Ok(cell
        .get_or_init(|| run().map_err(|error| error.to_string()))
        .as_ref()
        .map_err(String::clone)?)
}

impl Steady {
    fn new(everstate: Cost, peer: Cost) -> Self {
        let mut steady = Self::default();
        for (samples, at) in [(&mut steady.time, 0), (&mut steady.written, 1)] {
            samples.push(Figures { everstate: everstate.0[at], peer: peer.0[at] });
        }
        steady
    }
}

/// A game that is not measured makes the commits, and the peer is given the records that each has changed.
fn peer_cost(ground: Ground<'_>, mut peer: impl Peer, records: usize) -> Result<Cost, Failure> {
    let folder = Folder::new()?;
    let url = sqlite::url(&folder.everstate);
    let mut server = populate(Shape::Placed, &url, records)?;
    let all = super::with_own_containers(read(&url, Select::All)?);
    peer.upsert(&all)?;
    ground.settle();
    let mut reader = sql::open_read_only(&url)?;
    let journal = reader.journal().ok_or("no journal")?;
    let mut bookmark = Bookmark::at(journal, None)?.ok_or("no point")?;
    let mut cost = Cost::default().plus(ground.database_cost()?, -1.0);
    for _ in 0..COMMITS {
        commit(&mut server, CHANGE)?;
        let changes = bookmark.changes(journal, None, usize::MAX)?.ok_or("a point is gone")?;
        bookmark = changes.to;
        let mut changed = Vec::from_iter(changes.records.into_values().filter_map(|[_, new]| new));
        if changed.len() != records / 10 {
            return Err(format!("Everstate has committed {} records", changed.len()).into());
        }
        for record in &mut changed {
            let at = all
                .binary_search_by(|first| first.key.cmp(&record.key))
                .map_err(|_| "a new key")?;
            record.container_id.clone_from(&all[at].container_id);
        }
        cost = cost.plus(ground.own_cost(true)?, -1.0);
        peer.upsert(&changed)?;
        cost = cost.plus(ground.own_cost(true)?, 1.0);
    }
    cost = cost.plus(ground.database_cost()?, 1.0);
    super::check_states(&url, &mut peer)?;
    close(server).map(|()| cost)
}

/// Counts the commits, the fold at the close, and the thinning that their points are due for ten minutes later.
fn everstate_cost(ground: Ground<'_>, records: usize) -> Result<Cost, Failure> {
    let url = ground.url();
    let mut server = populate(Shape::Placed, &url, records)?;
    ground.settle();
    let commits =
        ground.cost_of(|| (0..COMMITS).try_for_each(|_| commit(&mut server, CHANGE).map(drop)))?;
    let source = Snapshot::of(server.world())?;
    let closing = ground.cost_of(|| {
        server.world().commands().close_world();
        server.wait().map(drop)
    })?;
    drop(server);

    ground.age_history()?;
    let mut store = sql::open(&url)?;
    let thinning = ground.cost_of(move || store.journal().map(thin).ok_or("no journal".into()))?;

    let (mut server, _) = Server::open(Shape::Placed, WorldSetup::server().store(&url))?;
    load(&mut server, &containers(Shape::Placed, records))?;
    source.check(server.world())?;
    close(server).map(|()| commits.plus(closing, 1.0).plus(thinning, 1.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_sides_pass_their_checks_and_write_something() {
        let written = super::in_files(8000).unwrap().written.medians();
        assert!(written.everstate > 0.0 && written.peer > Some(0.0));
    }
}
