//! Brings a store of format version 1 to version 2, inside the caller's transaction.

use rusqlite::{Connection, Row};

use super::{Failure, audit, layouts::Layouts, schema, tables};
use crate::{
    journal::FIRST_POINT,
    row::{Cell, Format, StoredRow, checksum},
};

/// How many checksums are in memory at a time.
const BATCH: usize = 4096;

/// The caller has the writer's lock, so no writer of an earlier release is running.
pub(super) fn upgrade(connection: &Connection) -> Result<(), Failure> {
    if schema::format(connection)? != Format::V1 {
        return Ok(());
    }
    tracing::info!("the store is being upgraded to format version {}", super::VERSION);
    schema::add_version_2(connection)?;
    fill(connection, "layouts", "json", |row| {
        Ok(checksum::of_layout(row.get_ref(0)?.as_bytes().unwrap_or_default()))
    })?;
    let mut layouts = Layouts::new(connection);
    fill(connection, "records", &Format::V1.selection(), |row| {
        let row = StoredRow::of(row);
        Ok(row.checksum(layouts.get(row.layout_id())?))
    })?;
    tables::query(connection, FIRST_POINT, &[Cell::Integer(tables::now())])?;
    audit::total(connection)?.store(connection)
}

/// Sets the checksum of each row of a table, from these columns.
fn fill(
    connection: &Connection,
    table: &str,
    columns: &str,
    mut checksum: impl FnMut(&Row<'_>) -> Result<i64, Failure>,
) -> Result<(), Failure> {
    let query =
        format!("SELECT {columns}, id FROM {table} WHERE id >= ?1 ORDER BY id LIMIT {BATCH}");
    let mut read = connection.prepare(&query)?;
    let mut write =
        connection.prepare(&format!("UPDATE {table} SET checksum = ?2 WHERE id = ?1"))?;
    let (id_column, mut next) = (read.column_count() - 1, Some(i64::MIN));
    while let Some(start) = next {
        let (mut rows, mut batch) = (read.query([start])?, Vec::new());
        while let Some(row) = rows.next()? {
            batch.push([row.get(id_column)?, checksum(row)?]);
        }
        next = batch.last().and_then(|[id, _]| id.checked_add(1));
        for row in batch {
            write.execute(row)?;
        }
    }
    Ok(())
}
