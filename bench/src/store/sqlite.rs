//! SQLite by hand, as durable as Everstate's and with as much cache.

use std::path::Path;

use everstate_bevy::{
    prelude::Container,
    record::{Epoch, Record},
};
use rusqlite::{Connection, params};

use super::{Failure, Peer};

pub(super) struct Sqlite(Connection);

pub(super) fn url(path: &Path) -> String {
    format!("sqlite:{}", path.display())
}

/// The references of a record, which its state does not hold.
pub(super) fn references(record: &Record) -> Option<String> {
    serde_json::to_string(&record.references).ok().filter(|_| !record.references.is_empty())
}

impl Sqlite {
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        let connection = Connection::open(path)?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;
            CREATE TABLE IF NOT EXISTS entities (
                key TEXT NOT NULL UNIQUE, container TEXT NOT NULL, epoch INTEGER NOT NULL,
                version INTEGER NOT NULL, saved_at INTEGER NOT NULL, refs TEXT, state BLOB NOT NULL);
            CREATE INDEX IF NOT EXISTS by_container ON entities (container);",
        )?;
        Ok(Self(connection))
    }

    pub(super) fn read(&mut self, containers: &[Container]) -> Result<Vec<Record>, Failure> {
        let (transaction, mut records) = (self.0.transaction()?, Vec::new());
        let mut select = transaction.prepare(
            "SELECT key, container, epoch, version, saved_at, refs, state FROM entities WHERE container = ?1",
        )?;
        for container in containers {
            let mut rows = select.query([container.id()])?;
            while let Some(row) = rows.next()? {
                let mut record = Record::new(row.get::<_, String>(0)?);
                (record.container_id, record.epoch) = (row.get(1)?, Epoch(row.get(2)?));
                (record.version, record.saved_at) = (row.get::<_, i64>(3)? as u64, row.get(4)?);
                if let Some(references) = row.get_ref(5)?.as_str_or_null()? {
                    record.references = serde_json::from_str(references)?;
                }
                record.state = row.get(6)?;
                records.push(record);
            }
        }
        Ok(records)
    }
}

impl Peer for Sqlite {
    fn upsert(&mut self, records: &[Record]) -> Result<(), Failure> {
        let transaction = self.0.transaction()?;
        let mut upsert = transaction.prepare(
            "INSERT INTO entities VALUES (?1, ?2, ?3, 1, ?4, ?5, ?6) ON CONFLICT (key) DO UPDATE
            SET container = ?2, epoch = ?3, version = version + 1, saved_at = ?4, refs = ?5, state = ?6
            WHERE epoch <= ?3",
        )?;
        for record in records {
            upsert.execute(params![
                record.key,
                record.container_id,
                record.epoch.0,
                record.saved_at,
                references(record),
                record.state
            ])?;
        }
        drop(upsert);
        Ok(transaction.commit()?)
    }

    fn states(&mut self) -> Result<Vec<(String, Vec<u8>)>, Failure> {
        let mut select = self.0.prepare("SELECT key, state FROM entities ORDER BY key")?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }
}
