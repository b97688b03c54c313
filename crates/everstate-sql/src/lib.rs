//! The SQL stores of Everstate.
//!
//! A store is named by a URL: `sqlite:PATH` or a bare path, or, with the feature `postgres`,
//! `postgres://USER:PASSWORD@HOST/DATABASE`.
//!
//! [`open`] and the other functions pick the store by the URL. `SqliteStore` and `PostgresStore` are the
//! types behind them, for a store of your own to wrap. The drivers are not part of this API, and can change
//! in any release. Every call blocks. On PostgreSQL a call panics inside an async task of tokio, so use
//! `spawn_blocking` there.
//!
//! ```
//! use everstate::{record::Record, store::Checkpoint};
//!
//! # let folder = tempfile::tempdir()?;
//! # let url = &format!("sqlite:{}", folder.path().join("world.db").display());
//! let mut store = everstate_sql::open(url)?;
//! let mut checkpoint = Checkpoint::default();
//! checkpoint.saves.push(Record::new("chest"));
//! store.commit(&checkpoint)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "sqlite"), allow(unused_variables))]

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod filter;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod journal;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod row;
#[cfg(feature = "sqlite")]
mod sqlite;
mod url;
mod watch;

use std::path::PathBuf;

use everstate::{
    record::Record,
    store::{Imported, Store, StoreError},
};
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
use url::Url;

/// Opens a store to read and write it, and creates it if it is missing. Blocks on the disk or the network.
///
/// # Errors
///
/// Fails if the URL names no store that this build supports, if another writer has the store open or it has
/// live workers, or if what is there is damaged, newer than this build or not a store. The existing data is
/// then left unchanged.
pub fn open(url: &str) -> Result<Box<dyn Store>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(PostgresStore::open(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(SqliteStore::open(path)?)),
    }
}

/// Opens a store for one of several workers, and creates it if it is missing.
///
/// On PostgreSQL the store can only read until it has [joined](Store::join). A SQLite file has one writer, so
/// there this is [`open`].
///
/// # Errors
///
/// Fails as [`open`] does, except that on PostgreSQL another writer makes the join fail instead.
pub fn open_as_worker(url: &str) -> Result<Box<dyn Store>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(PostgresStore::open_as_worker(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(SqliteStore::open(path)?)),
    }
}

/// Opens a store only to read it, beside its writer if it has one. Every write to it fails.
/// A PostgreSQL server may be a standby.
///
/// # Errors
///
/// Fails as [`open`] does, except that a live writer is not an error and a missing store is.
pub fn open_read_only(url: &str) -> Result<Box<dyn Store>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(PostgresStore::open_read_only(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(SqliteStore::open_read_only(&path)?)),
    }
}

/// Opens a store to read it and to [mend](Store::mend) it, beside its writer or its workers if it has
/// any. Every other write to it fails.
///
/// # Errors
///
/// Fails as [`open_read_only`] does.
pub fn open_to_mend(url: &str) -> Result<Box<dyn Store>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(PostgresStore::open_to_mend(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(SqliteStore::open_to_mend(&path)?)),
    }
}

/// Imports records into a store. A missing store is created only if the import succeeds.
///
/// # Errors
///
/// Fails as [`open`] and [`Store::import`] do.
pub fn import(
    url: &str,
    records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
) -> Result<Imported, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => PostgresStore::import_into(url, records),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => SqliteStore::import_into(&path, records),
    }
}

/// The file that a URL names, as it is written there, or `None` if [`open`] would open no file.
pub fn file_path(url: &str) -> Option<PathBuf> {
    match Url::parse(url).ok()? {
        #[cfg(feature = "postgres")]
        Url::Postgres => None,
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Some(path),
    }
}
