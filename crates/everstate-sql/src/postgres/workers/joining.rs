//! Adds a worker to a world, and deposes any sole writer that has lost its hold.

use std::time::Duration;

use everstate::store::StoreError;
use tokio_postgres::types::Type;

use super::{Membership, reap};
use crate::{
    postgres::{
        Connection, Failure, Settings,
        connection::{BEGIN, Begin},
        fence, hold, schema, upgrade,
    },
    row::Cell,
};

/// Begins a transaction outside any worker. Only the server's idle limit can end it if the client freezes.
pub(in crate::postgres) const BEGIN_WITH_IDLE_LIMIT: Begin =
    BEGIN.idle_limit(Duration::from_secs(2));

pub(super) fn check_name(
    connection: &Connection,
    settings: &Settings,
    id: i64,
    name: &str,
) -> Result<(), Failure> {
    // A newer build may have changed the format since the store was opened.
    schema::exists(connection, &settings.schema())?;
    reap::reap(connection)?;
    refuse_namesake(connection, id, name)?;
    upgrade::as_worker(connection, settings)
}

pub(super) fn enrol(
    connection: &Connection,
    settings: &Settings,
    life: &Membership,
    name: &str,
) -> Result<(), Failure> {
    let transaction = connection.begin(BEGIN_WITH_IDLE_LIMIT)?;
    hold::keep_out(connection, settings)?;
    // A newer build may also have changed the format just now, as the sole writer.
    schema::exists(connection, &settings.schema())?;
    fence::evict(connection, settings)?;
    fence::clear_writer(connection)?;
    // An earlier attempt may have committed without a reply. That worker has written nothing since.
    reap::resign(connection, life.id)?;
    refuse_namesake(connection, life.id, name)?;
    let sql = "WITH fence AS (INSERT INTO workers (id, name, writes, number) VALUES ($1, $2, 0, 0))
        INSERT INTO heartbeats (worker, note, expires_at)
        VALUES ($1, '', clock_timestamp() + $3 * interval '1 microsecond')";
    let (name, lease) = (Cell::text(name), life.lease_micros());
    connection.query(sql, &[(&life.id, Type::INT8), (&name, Type::TEXT), (&lease, Type::INT8)])?;
    transaction.commit()
}

fn refuse_namesake(connection: &Connection, id: i64, name: &str) -> Result<(), Failure> {
    let query = "SELECT FROM workers WHERE name = $1 AND id <> $2";
    match connection.query(query, &[(&Cell::text(name), Type::TEXT), (&id, Type::INT8)])?[..] {
        [] => Ok(()),
        _ => Err(StoreError::NameTaken(name.to_owned()).into()),
    }
}
