//! Internals for the `everstate` command. They can change in any release.

use everstate::{
    record::Record,
    store::{Imported, StoreError},
};

#[cfg(feature = "sqlite")]
pub use crate::sqlite::watch::sqlite_server;
use crate::url::Url;
pub use crate::watch::{Presence, Watch, watch};

/// Creates a new store that contains these records. The creation is atomic.
///
/// # Errors
///
/// Fails as [`import`](crate::import) does, or if there is a store already, even one with no records.
pub fn create(
    url: &str,
    records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
) -> Result<Imported, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => crate::PostgresStore::create(url, records),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => crate::SqliteStore::create(&path, records),
    }
}

/// Removes what deleted rows have left in a SQLite store's files. PostgreSQL's vacuum does that by itself.
///
/// # Errors
///
/// Fails if the file cannot be rewritten, or a reader keeps its log from being emptied.
pub fn wipe(url: &str) -> Result<(), StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(()),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => crate::sqlite::wiping::wipe(&path),
    }
}

/// Returns a store's name for display, without its password.
///
/// # Errors
///
/// Fails if the URL names no store that this build supports.
pub fn describe(url: &str) -> Result<String, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => crate::postgres::describe(url),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(path.display().to_string()),
    }
}
