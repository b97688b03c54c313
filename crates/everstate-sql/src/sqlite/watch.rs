//! Tells from the lock and the terms who is running a SQLite store.

use std::path::Path;

use everstate::store::StoreError;

use super::{Files, SqliteStore, lock};
use crate::watch::{Presence, Watch};

/// Like [`Watch::server`], without the cost of opening the store.
///
/// # Errors
///
/// Fails if the lock file cannot be checked.
pub fn sqlite_server(path: &Path) -> Result<Presence, StoreError> {
    let is_locked = Files::at(path, |files| lock::is_taken(&files))?;
    Ok(if is_locked { Presence::Server } else { Presence::Nobody })
}

impl Watch for SqliteStore {
    fn server(&mut self) -> Result<Presence, StoreError> {
        sqlite_server(&self.files.database)
    }

    fn holder(&mut self, key: &str) -> Result<Presence, StoreError> {
        let query = "SELECT 1 FROM records, writer WHERE key = ?1 AND holder = term";
        match self.query(|connection, _| Ok(connection.prepare_cached(query)?.exists([key])?))? {
            true => self.server(),
            false => Ok(Presence::Nobody),
        }
    }
}
