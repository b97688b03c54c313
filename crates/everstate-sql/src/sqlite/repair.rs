//! Repairs what an [audit](super::audit) has found, inside the caller's transaction.
//!
//! Where a table and an index disagree, the row's checksum says which of them has the value that was saved.
//! If it matches neither, the row is left unchanged, and its record reads as damaged.

use rusqlite::{Connection, OptionalExtension};

use super::{
    Failure,
    audit::{self, Findings},
    indexes::{Index, OF_LAYOUTS, OF_RECORDS},
};
use crate::row::checksum;

/// Returns whether the row with this id in the temporary table `salvage` fails its checksum.
type Check = fn(&Connection, i64) -> Result<bool, Failure>;

pub(super) fn repair(connection: &Connection, findings: &Findings) -> Result<(), Failure> {
    if let Some(row) = &findings.disagreement {
        tracing::warn!(
            "{row} differs from its entry in an index, so the indexes are being rebuilt"
        );
        // A record's checksum covers its layout, so the layouts come first.
        rebuild(connection, "layouts", &OF_LAYOUTS, is_layout_damaged)?;
        rebuild(connection, "records", &OF_RECORDS, |connection, id| {
            audit::has_damaged_row(connection, "salvage", Some(id))
        })?;
    }
    if findings.disagreement.is_some() || findings.has_no_total {
        audit::total(connection)?.store(connection)?;
    }
    Ok(())
}

/// Rebuilds a table and its indexes from a temporary copy, `salvage`. SQLite updates no row whose index entry
/// is missing, and `REINDEX` fails if a damaged key has become equal to another row's.
fn rebuild(
    connection: &Connection,
    table: &str,
    indexes: &[Index],
    is_damaged: Check,
) -> Result<(), Failure> {
    connection.execute_batch(&format!(
        "CREATE TEMP TABLE salvage AS SELECT * FROM main.{table} NOT INDEXED;
        CREATE INDEX temp.salvage_by_id ON salvage (id)"
    ))?;
    for index in indexes {
        take_values_from(connection, index, is_damaged)?;
    }
    // With no condition, the delete empties each index without reading it.
    Ok(connection.execute_batch(&format!(
        "DELETE FROM main.{table};
        INSERT INTO main.{table} SELECT * FROM salvage;
        DROP TABLE salvage"
    ))?)
}

/// Copies into each damaged row of `salvage` the values of its index entry, if they match its checksum.
fn take_values_from(
    connection: &Connection,
    index: &Index,
    is_damaged: Check,
) -> Result<(), Failure> {
    connection.execute_batch(&format!("CREATE TEMP TABLE strays AS {}", index.stray_entries()))?;
    let strays: Vec<(i64, i64)> = connection
        .prepare("SELECT rowid, id FROM strays WHERE typeof(id) = 'integer'")?
        .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?;
    let columns = index.columns.join(", ");
    let take = format!(
        "UPDATE salvage SET ({columns}) = (SELECT {columns} FROM strays WHERE rowid = ?1) WHERE id = ?2"
    );
    for (stray, id) in strays {
        if is_damaged(connection, id)? {
            connection.execute_batch("SAVEPOINT attempt")?;
            connection.execute(&take, [stray, id])?;
            if is_damaged(connection, id)? {
                connection.execute_batch("ROLLBACK TO attempt")?;
            }
            connection.execute_batch("RELEASE attempt")?;
        }
    }
    Ok(connection.execute_batch("DROP TABLE strays")?)
}

fn is_layout_damaged(connection: &Connection, id: i64) -> Result<bool, Failure> {
    let query = "SELECT json, checksum FROM salvage WHERE id = ?1";
    let is_damaged = connection.query_row(query, [id], |row| {
        let found = row.get_ref(0)?.as_bytes().map(checksum::of_layout).ok();
        Ok(found != row.get(1)?)
    });
    Ok(is_damaged.optional()?.unwrap_or(false))
}
