//! Lets a read-only store find out which processes are running its world.

use everstate::store::{Store, StoreError};

use crate::url::Url;

/// Which live process, if any, is a world's sole writer or a record's holder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Presence {
    /// There is no such live writer.
    Nobody,
    /// The world's sole writer.
    Server,
    /// The live worker of this name.
    Worker(String),
    /// A PostgreSQL standby does not see the primary's locks, and so cannot tell.
    Unknown,
}

/// A read-only store that can also report its writers. The queries block no writer.
pub trait Watch: Store {
    /// Whether the world has a live sole writer. Workers are in the [roster](Store::roster).
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn server(&mut self) -> Result<Presence, StoreError>;

    /// The live writer that holds the record of this key.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn holder(&mut self, key: &str) -> Result<Presence, StoreError>;
}

/// Opens a store as [`open_read_only`](crate::open_read_only) does, and returns it as a `Watch`.
///
/// # Errors
///
/// Fails as `open_read_only` does.
pub fn watch(url: &str) -> Result<Box<dyn Watch>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(crate::PostgresStore::open_read_only(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(crate::SqliteStore::open_read_only(&path)?)),
    }
}
