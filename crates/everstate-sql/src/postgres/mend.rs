//! Mends records beside the sole writer or the workers.
//!
//! The transaction locks the writer's row, so it runs between two of the sole writer's transactions. It then
//! locks its records, as a worker does. It takes no hold and no lease.

use std::{
    collections::HashMap,
    thread,
    time::{Duration, Instant},
};

use everstate::{record::Record, store::KeyState};
use tokio_postgres::types::Type;

use super::{
    Connection, Failure, Settings,
    cell::{Text, texts},
    fence, hold, schema,
    workers::{joining::BEGIN_WITH_IDLE_LIMIT, reap},
    write::{self, BATCH_KEYS},
    writing::Writing,
};
use crate::row::{self, Cells};

/// How long a sole writer has to be without its hold to count as dead. A live writer whose connection was
/// ended takes the hold again within a second.
const GRACE: Duration = Duration::from_secs(2);

const PAUSE: Duration = Duration::from_millis(20);

pub(super) fn mend(
    connection: &Connection,
    settings: &Settings,
    records: (&[Record], &[Record]),
) -> Result<(), Failure> {
    let deadline = Instant::now() + GRACE + settings.request_timeout / 2;
    let mut holdless_since = None::<Instant>;
    loop {
        let is_dead = holdless_since.is_some_and(|since| since.elapsed() >= GRACE);
        match attempt(connection, settings, records, is_dead) {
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

/// Fails with [`Failure::Contended`] if a record's holder is not live but could still commit. With
/// `may_depose`, ends the term of such a sole writer instead.
fn attempt(
    connection: &Connection,
    settings: &Settings,
    (saves, deletes): (&[Record], &[Record]),
    may_depose: bool,
) -> Result<(), Failure> {
    let transaction = connection.begin(BEGIN_WITH_IDLE_LIMIT)?;
    connection.run("SET LOCAL lock_timeout = 250; SELECT FROM writer FOR UPDATE")?;
    // An upgrade has the same row locked.
    let format = schema::format(connection, &settings.schema())?;
    let has_hold = hold::is_taken(connection, settings)?;
    let records = Vec::from_iter(deletes.iter().chain(saves));
    let (found, mut writer_holds_any) = (lock(connection, &records)?, false);
    for record in records {
        let (state, holder) = found.get(&record.key).unwrap_or(&(KeyState::Unknown, Holder::None));
        let name = match holder {
            Holder::None => None,
            Holder::Writer if has_hold => Some(""),
            Holder::Writer if may_depose => None,
            Holder::Worker(name) => Some(&**name),
            Holder::Writer | Holder::ExpiredWorker => return Err(Failure::Contended),
        };
        state.mend(record, name)?;
        writer_holds_any |= matches!(holder, Holder::Writer);
    }
    if writer_holds_any {
        fence::clear_writer(connection)?;
    }
    let deletes = Vec::from_iter(deletes.iter().map(|record| (record.key.clone(), record.epoch)));
    let writing = Writing { connection, worker: None, holder: None, format };
    write::save_and_delete(writing, saves, &deletes)?;
    transaction.commit().map_err(|failure| Failure::Unsettled(failure.into()))
}

enum Holder {
    /// No holder, or a holder that can no longer commit.
    None,
    Writer,
    Worker(String),
    ExpiredWorker,
}

/// Locks the records that exist, and returns the state and the holder of each.
fn lock(
    connection: &Connection,
    records: &[&Record],
) -> Result<HashMap<String, (KeyState, Holder)>, Failure> {
    let mut keys = Vec::from_iter(records.iter().map(|record| &*record.key));
    keys.sort_unstable();
    let lock = "SELECT FROM records WHERE key = ANY($1) ORDER BY key FOR UPDATE";
    // The read is a separate statement, so that it sees a worker that joined during the wait for the locks.
    let look = "SELECT key, epoch, version,
            EXISTS (SELECT FROM writer WHERE token = holder),
            (SELECT name FROM workers WHERE id = holder),
            EXISTS (SELECT FROM heartbeats WHERE worker = holder AND expires_at > clock_timestamp())
        FROM records WHERE key = ANY($1)";
    let reset = row::reset_damaged_epochs("key = ANY($1)");
    let mut found = HashMap::new();
    for keys in keys.chunks(BATCH_KEYS) {
        let keys = texts(keys.iter().copied());
        let with = [(&keys as _, Type::TEXT_ARRAY)];
        for row in connection.pipeline(&[(lock, &with), (&reset, &with), (look, &with)])? {
            let (key, mut cells) = Cells::of(&row)?;
            let holder = match (row.try_get(3)?, row.try_get(4)?, row.try_get(5)?) {
                (true, ..) => Holder::Writer,
                (_, Some(Text(name)), true) => Holder::Worker(name),
                (_, Some(_), false) => Holder::ExpiredWorker,
                (false, None, _) => Holder::None,
            };
            found.insert(key, (cells.record_state()?, holder));
        }
    }
    Ok(found)
}
