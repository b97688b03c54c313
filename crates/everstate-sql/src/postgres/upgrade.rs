//! Brings a world of format version 1 to version 2, in one transaction.
//!
//! An earlier release would save records without their checksums, so none of its writers may be left. The
//! upgrade has the hold, which keeps out a sole writer and makes a worker that is joining wait. That worker
//! then finds the new version, and is refused. If any worker is live, the upgrade is refused instead.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    thread,
    time::{Duration, Instant},
};

use tokio_postgres::types::Type;

use super::{
    Connection, Failure, Settings,
    cell::Text,
    connection::{BEGIN, Transaction},
    fence, hold, schema,
    settings::lock_key,
};
use crate::row::{BATCH_KEYS, CACHED_LAYOUTS, Format, Row, StoredLayout, StoredRow};

/// How many times its `request_timeout` a worker waits for another's upgrade.
const WAIT_FACTOR: u32 = 20;

const PAUSE: Duration = Duration::from_millis(50);

/// Upgrades if needed, in the sole writer's first transaction, once that has found no workers.
pub(super) fn as_writer(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    match schema::format(connection, &settings.schema())? {
        Format::V1 => upgrade(connection, settings),
        Format::V2 => Ok(()),
    }
}

/// Upgrades if needed before a worker joins, once dead workers have been reaped. Of several workers that
/// start together, one upgrades the world and the others wait for it.
pub(super) fn as_worker(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    let is_due = || Ok::<_, Failure>(schema::format(connection, &settings.schema())? == Format::V1);
    if !is_due()? {
        return Ok(());
    }
    let transaction = await_turn(connection, settings)?;
    if !is_due()? {
        return Ok(());
    }
    hold::take_for_transaction(connection, settings)?;
    if let Some(row) = connection.query("SELECT name FROM workers ORDER BY name", &[])?.first() {
        return Err(Failure::EarlierWorkers(row.try_get::<_, Text>(0)?.0));
    }
    // A sole writer that has lost its hold may be frozen and not dead.
    fence::evict(connection, settings)?;
    fence::clear_writer(connection)?;
    upgrade(connection, settings)?;
    transaction.commit()
}

/// Begins a transaction that has the lock under which tables are created. Polls for the lock, since the
/// upgrade of a large world outlasts the time that a statement may take.
fn await_turn<'a>(
    connection: &'a Connection,
    settings: &Settings,
) -> Result<Transaction<'a>, Failure> {
    // Only the server can end the transaction of a worker that freezes before it has joined.
    let begin = BEGIN.idle_limit(settings.hold_timeout);
    let ask = format!("SELECT WHERE pg_try_advisory_xact_lock({})", lock_key("create", settings));
    let start = Instant::now();
    while start.elapsed() < settings.request_timeout.saturating_mul(WAIT_FACTOR) {
        let transaction = connection.begin(begin)?;
        if !connection.query(&ask, &[])?.is_empty() {
            return Ok(transaction);
        }
        drop(transaction);
        thread::sleep(PAUSE);
    }
    Err(Failure::Upgrading)
}

fn upgrade(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    tracing::info!("{settings} is being upgraded to format version {}", super::VERSION);
    schema::add_version_2(connection, || fill(connection)).map_err(|failure| match failure {
        Failure::Postgres(error) => Failure::Upgrade(error),
        failure => failure,
    })
}

/// Sets the checksum of every record, a batch to a statement.
fn fill(connection: &Connection) -> Result<(), Failure> {
    let (mut layouts, mut after) = (HashMap::new(), None::<String>);
    loop {
        if layouts.len() > CACHED_LAYOUTS {
            layouts.clear();
        }
        let query = format!(
            "SELECT {},
                CASE WHEN layout_id <> ALL($2) THEN (SELECT json FROM layouts WHERE id = layout_id) END
            FROM records WHERE key {} $1 ORDER BY key LIMIT {BATCH_KEYS}",
            Format::V1.selection(),
            if after.is_some() { ">" } else { ">=" }
        );
        let (start, known) = (after.unwrap_or_default(), Vec::from_iter(layouts.keys().copied()));
        // The keys stay escaped as they are stored, so that a damaged key does not fail the upgrade.
        let (mut keys, mut checksums) = (Vec::<String>::new(), Vec::new());
        let with = [(&start as _, Type::TEXT), (&known as _, Type::INT8_ARRAY)];
        let _ = connection.stream(&query, &with, |row| {
            let stored = StoredRow::of(row);
            let layout = stored.layout_id().map(|id| {
                &*layouts
                    .entry(id)
                    .or_insert_with(|| StoredLayout::new(id, row.cell(row.len() - 1)))
            });
            checksums.push(stored.checksum(layout));
            keys.push(row.try_get(0)?);
            Ok(ControlFlow::Continue(()))
        })?;
        let sql = "UPDATE records SET checksum = new.checksum
            FROM unnest($1, $2) new (key, checksum) WHERE records.key = ANY(ARRAY[new.key])";
        connection.query(sql, &[(&keys, Type::TEXT_ARRAY), (&checksums, Type::INT8_ARRAY)])?;
        if keys.len() < BATCH_KEYS {
            return Ok(());
        }
        after = keys.pop();
    }
}
