//! Mends records beside the sole writer or the workers.
//!
//! The transaction locks the writer's row, so it runs between two of the sole writer's transactions. It then
//! locks its records, as a worker does. It takes no hold and no lease.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use everstate::store::{
    KeyState,
    journal::{Holding, Tails, Work},
};
use tokio_postgres::types::Type;

use super::{
    Connection, Failure, Settings,
    cell::{Text, texts},
    fence, hold, schema,
    tables::Postgres,
    workers::{joining::BEGIN_WITH_IDLE_LIMIT, reap},
    writing::Writing,
};
use crate::{
    journal::within,
    row::{self, BATCH_KEYS, Cells},
};

/// How long a sole writer has to be without its hold to count as dead. A live writer whose connection was
/// ended takes the hold again within a second.
const GRACE: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(20);

pub(super) fn transact(
    connection: &Connection,
    settings: &Settings,
    tails: &mut Tails,
    work: Work<'_>,
) -> Result<(), Failure> {
    let deadline = Instant::now() + GRACE + settings.request_timeout / 2;
    let mut holdless_since = None::<Instant>;
    loop {
        let is_dead = holdless_since.is_some_and(|since| since.elapsed() >= GRACE);
        match attempt(connection, settings, tails, work, is_dead) {
            Err(failure) if failure.is_contention() && Instant::now() < deadline => {}
            outcome => return outcome,
        }
        // The blocking writer or worker may have frozen or died.
        reap::reap(connection)?;
        match hold::is_taken(connection, settings)? {
            true => holdless_since = None,
            false if is_dead => fence::evict(connection, settings)?,
            false => _ = holdless_since.get_or_insert_with(Instant::now),
        }
        thread::sleep(PAUSE);
    }
}

fn attempt(
    connection: &Connection,
    settings: &Settings,
    tails: &mut Tails,
    work: Work<'_>,
    may_depose: bool,
) -> Result<(), Failure> {
    let transaction = connection.begin(BEGIN_WITH_IDLE_LIMIT)?;
    connection.run("SET LOCAL lock_timeout = 250; SELECT FROM writer FOR UPDATE")?;
    // An upgrade has the same row locked.
    let writing = Writing::of_nobody(connection, schema::format(connection, &settings.schema())?);
    let mending = Mending { has_hold: hold::is_taken(connection, settings)?, may_depose };
    within(&mut Postgres::mending(writing, mending), tails, work)?;
    transaction.commit().map_err(|failure| Failure::Unsettled(failure.into()))
}

/// What a mending knows of the sole writer.
#[derive(Clone, Copy)]
pub(super) struct Mending {
    has_hold: bool,
    /// Whether the writer has been without its hold for long enough to count as dead.
    may_depose: bool,
}

impl Mending {
    /// Fails with [`Failure::Contended`] if a key's holder is not live but could still commit. Ends the term of
    /// a sole writer that is dead.
    pub(super) fn holdings(
        self,
        connection: &Connection,
        keys: &[String],
    ) -> Result<Vec<Holding>, Failure> {
        let found = lock(connection, keys)?;
        let holding = |key| {
            let (state, holder) = found.get(key).unwrap_or(&(KeyState::Unknown, Holder::None));
            let holder = match holder {
                Holder::None => None,
                Holder::Writer if self.has_hold => Some(String::new()),
                Holder::Writer if self.may_depose => None,
                Holder::Worker(name) => Some(name.clone()),
                Holder::Writer | Holder::ExpiredWorker => return Err(Failure::Contended),
            };
            Ok(Holding { state: *state, holder })
        };
        let holdings = keys.iter().map(holding).collect::<Result<_, _>>()?;
        if !self.has_hold && found.values().any(|(_, holder)| matches!(holder, Holder::Writer)) {
            fence::clear_writer(connection)?;
        }
        Ok(holdings)
    }
}

enum Holder {
    /// No holder, or a holder that can no longer commit.
    None,
    Writer,
    Worker(String),
    ExpiredWorker,
}

/// Locks the records, claims and tombstones that exist, and returns the state and the holder of each.
fn lock(
    connection: &Connection,
    keys: &[String],
) -> Result<HashMap<String, (KeyState, Holder)>, Failure> {
    let mut keys = Vec::from_iter(keys.iter().map(String::as_str));
    keys.sort_unstable();
    let lock = "SELECT FROM records WHERE key = ANY($1) ORDER BY key FOR UPDATE";
    // The read is a separate statement, so that it sees a worker that joined during the wait for the locks.
    let look = |columns, table, holder| {
        format!(
            "SELECT key, epoch, {columns},
                EXISTS (SELECT FROM writer WHERE token = it.{holder}),
                (SELECT name FROM workers WHERE id = it.{holder}),
                EXISTS (SELECT FROM heartbeats WHERE worker = it.{holder} AND expires_at > clock_timestamp())
            FROM {table} it WHERE key = ANY($1)"
        )
    };
    let (records, vacant) =
        (look("version", "records", "holder"), look("kind", "vacant_keys", "worker"));
    let lock_vacant = "SELECT FROM vacant_keys WHERE key = ANY($1) ORDER BY key FOR UPDATE";
    let reset = row::reset_damaged_epochs("key = ANY($1)");
    let mut found = HashMap::new();
    for keys in keys.chunks(BATCH_KEYS) {
        let keys = texts(keys.iter().copied());
        let with = [(&keys as _, Type::TEXT_ARRAY)];
        let statements = [lock_vacant, lock, &reset, &vacant, &records].map(|sql| (sql, &with[..]));
        let replies = connection.replies(&statements)?;
        for (row, is_vacant) in replies[3]
            .iter()
            .map(|row| (row, true))
            .chain(replies[4].iter().map(|row| (row, false)))
        {
            let (key, mut cells) = Cells::of(row)?;
            let holder = match (row.try_get(3)?, row.try_get(4)?, row.try_get(5)?) {
                (true, ..) => Holder::Writer,
                (_, Some(Text(name)), true) => Holder::Worker(name),
                (_, Some(_), false) => Holder::ExpiredWorker,
                (false, None, _) => Holder::None,
            };
            found.insert(
                key,
                (if is_vacant { cells.vacant_state()? } else { cells.record_state()? }, holder),
            );
        }
    }
    Ok(found)
}
