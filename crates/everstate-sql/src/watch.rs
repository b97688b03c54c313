//! Who is running a world, as a reader beside them sees it.

use everstate::store::{Store, StoreError};

use crate::url::Url;

/// Whether anyone has something: a world as its sole writer, or a record in play.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Presence {
    /// No live writer has it.
    Nobody,
    /// The world's sole writer.
    Server,
    /// The live worker of this name.
    Worker(String),
    /// A PostgreSQL standby does not see the primary's locks, and so cannot tell.
    Unknown,
}

/// A store that is open only to read, and can also tell who writes to it. Asking holds nobody up.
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

/// Like [`open_read_only`](crate::open_read_only).
///
/// # Errors
///
/// Fails as that does.
pub fn watch(url: &str) -> Result<Box<dyn Watch>, StoreError> {
    match Url::parse(url)? {
        #[cfg(feature = "postgres")]
        Url::Postgres => Ok(Box::new(crate::PostgresStore::open_read_only(url)?)),
        #[cfg(feature = "sqlite")]
        Url::Sqlite(path) => Ok(Box::new(crate::SqliteStore::open_read_only(&path)?)),
    }
}
