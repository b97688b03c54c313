//! The total: a checksum over all records that detects a mixture of two checkpoints.
//!
//! While SQLite copies its write-ahead log into the database file, that file has pages of both checkpoints. A
//! copy of it can then have a sound structure and sound rows, and still be a world that never existed. The
//! total is the sum, over all records, of a hash of the key times the version. So a save adds the hash to it,
//! whatever version it replaces. Each entry, point and piece adds a hash too.

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64;

use super::{Failure, tables};
use crate::{
    journal::{Values, identity},
    row::Cell,
};

/// A total, or a change to one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Total(u64);

impl Total {
    /// Counts a change of a record's version. A key with no record has version 0.
    pub(super) fn count(&mut self, key: &[u8], old: u64, new: u64) {
        let weight = xxh3_64(key) | 1;
        self.0 = self.0.wrapping_add(weight.wrapping_mul(new.wrapping_sub(old)));
    }

    /// Counts rows that the journal or the history has gained or lost.
    pub(super) fn count_rows(&mut self, table: &str, rows: &[Values], are_added: bool) {
        for row in rows {
            let numbers =
                row.iter().map(|cell| if let Cell::Integer(number) = *cell { number } else { 0 });
            let name = Vec::from_iter(table.bytes().chain(numbers.flat_map(i64::to_le_bytes)));
            self.count(&name, (!are_added).into(), are_added.into());
        }
    }

    /// Counts all rows of the journal and the history.
    pub(super) fn count_tables(&mut self, connection: &Connection) -> Result<(), Failure> {
        for table in ["journal", "points", "history"] {
            let rows = tables::query(
                connection,
                &format!("SELECT {} FROM {table}", identity(table)),
                &[],
            )?;
            self.count_rows(table, &rows, true);
        }
        Ok(())
    }

    /// Returns `None` if an operator has cleared the total, to accept the records as they are.
    pub(super) fn stored(connection: &Connection) -> Result<Option<Self>, Failure> {
        let mut statement = connection.prepare_cached("SELECT total FROM writer")?;
        let total: Option<i64> = statement.query_row([], |row| row.get(0))?;
        Ok(total.map(|total| Self(total.cast_unsigned())))
    }

    pub(super) fn store(self, connection: &Connection) -> Result<(), Failure> {
        connection
            .prepare_cached("UPDATE writer SET total = ?1")?
            .execute([self.0.cast_signed()])?;
        Ok(())
    }

    pub(super) fn add_to_stored(self, connection: &Connection) -> Result<(), Failure> {
        if self != Self::default()
            && let Some(stored) = Self::stored(connection)?
        {
            Self(stored.0.wrapping_add(self.0)).store(connection)?;
        }
        Ok(())
    }
}
