//! Ends workers, so that their names and their leases are free.

use tokio_postgres::types::Type;

use super::listener::{CHANNEL, LEASES};
use crate::postgres::{Connection, Failure, fence};

const DEAD: &str = "NOT EXISTS (SELECT FROM heartbeats WHERE worker = id)";

const EXPIRED: &str = "SELECT FROM workers WHERE NOT EXISTS
    (SELECT FROM heartbeats WHERE worker = id AND expires_at > clock_timestamp())";

/// A statement that deletes tombstones, and the claims of workers that are gone.
///
/// The statement does nothing if a worker has expired since the last reaping, and so could still commit. The
/// departed workers are listed first, so that a claim by a worker that joins meanwhile is not deleted.
pub(super) fn purge() -> String {
    format!(
        "DELETE FROM vacant_keys WHERE NOT EXISTS ({EXPIRED}) AND key = ANY(ARRAY(
            SELECT key FROM vacant_keys WHERE worker IS NULL OR worker = ANY(ARRAY(
                SELECT worker FROM vacant_keys EXCEPT SELECT id FROM workers
            )) FOR UPDATE SKIP LOCKED))"
    )
}

/// Deletes the workers whose time has run out. When it returns, none of them can commit.
///
/// Call this outside any transaction, so that a caller that freezes here keeps no lock.
pub(in crate::postgres) fn reap(connection: &Connection) -> Result<(), Failure> {
    if connection.query(EXPIRED, &[])?.is_empty() {
        return Ok(());
    }
    // The first statement waits for a renewal that came just in time, and shuts out any later one.
    let idle = format!(
        "DELETE FROM workers WHERE id = ANY(ARRAY(
            SELECT id FROM workers WHERE {DEAD} FOR UPDATE SKIP LOCKED))"
    );
    let writing = connection.pipeline(&[
        ("DELETE FROM heartbeats WHERE expires_at <= clock_timestamp()", &[]),
        (&idle, &[]),
        (&format!("SELECT id FROM workers WHERE {DEAD}"), &[]),
    ])?;
    for row in writing {
        let id: i64 = row.try_get(0)?;
        fence::end_connections(connection, id)?;
        let sql = format!("DELETE FROM workers WHERE id = $1 AND {DEAD}");
        connection.query(&sql, &[(&id, Type::INT8)])?;
    }
    connection.run(
        "DELETE FROM leases WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM leases WHERE NOT EXISTS (SELECT FROM workers WHERE id = worker)
            FOR UPDATE SKIP LOCKED))",
    )
}

/// Ends the caller's own worker, and wakes the others.
pub(super) fn resign(connection: &Connection, id: i64) -> Result<(), Failure> {
    let sql = format!(
        "WITH heartbeat AS (DELETE FROM heartbeats WHERE worker = $1 RETURNING expires_at),
            fence AS (DELETE FROM workers WHERE id = $1),
            held AS (DELETE FROM leases WHERE worker = $1)
        SELECT pg_notify('{CHANNEL}' || id, '{LEASES}') FROM workers, heartbeat
        WHERE id <> $1 AND expires_at > clock_timestamp()"
    );
    connection.query(&sql, &[(&id, Type::INT8)]).map(drop)
}
