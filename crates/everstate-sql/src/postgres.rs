//! A store in a schema of a PostgreSQL database.

mod cell;
mod connection;
mod failure;
mod fence;
mod hold;
mod read;
mod schema;
mod settings;
mod tls;
mod write;
mod writer;

use std::{fmt, mem, ops::ControlFlow, sync::Arc};

use everstate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
};

use connection::Connection;
use failure::Failure;
use settings::Settings;
use writer::{Request, Writer};

/// A world in a PostgreSQL database, with one writer at a time and any number of readers.
///
/// The URL is `postgres://USER:PASSWORD@HOST:PORT/DATABASE?world=NAME`, with libpq's usual options.
/// The server must be PostgreSQL 14 or later. A writer has two connections and a thread, and a
/// reader has one connection.
///
/// A call that finds its connection broken makes another, and tries once more. If a commit or a
/// claim still fails, the same one can be made again, and takes effect once in all. A writer that
/// was replaced while it was out of touch gets [`StoreError::Stale`] from every write.
///
/// Every call blocks, and panics inside an async task of tokio; use `spawn_blocking` there.
pub struct PostgresStore {
    settings: Arc<Settings>,
    access: Access,
}

enum Access {
    Read(Box<Option<Connection>>),
    Write(Box<Writer>),
}

impl PostgresStore {
    /// Opens the world as its one writer, and creates its tables if they are missing. The database
    /// must exist.
    ///
    /// # Errors
    ///
    /// Fails as [`open`](crate::open) does, or if the server cannot be reached.
    pub fn open(url: &str) -> Result<Self, StoreError> {
        let mut store = Self::writer(url)?;
        store.write(Request::other(), |_| Ok(()))?;
        Ok(store)
    }

    /// Opens the world only to read it. The server may be a standby.
    ///
    /// # Errors
    ///
    /// Fails as [`open_read_only`](crate::open_read_only) does, or if the server cannot be reached.
    pub fn open_read_only(url: &str) -> Result<Self, StoreError> {
        Self::with(url, |settings| {
            let connection = Connection::open(settings)?;
            match schema::exists(&connection, &settings.schema())? {
                true => Ok(Access::Read(Box::new(Some(connection)))),
                false => Err(Failure::Missing),
            }
        })
    }

    /// The import is the writer's first transaction, which is the one that creates the tables.
    pub(crate) fn import_into(
        url: &str,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        Self::writer(url)?.import(records)
    }

    fn writer(url: &str) -> Result<Self, StoreError> {
        Self::with(url, |settings| Ok(Access::Write(Box::new(Writer::new(settings)?))))
    }

    fn with(
        url: &str,
        open: impl FnOnce(&Arc<Settings>) -> Result<Access, Failure>,
    ) -> Result<Self, StoreError> {
        let settings = Arc::new(Settings::parse(url).map_err(StoreError::backend)?);
        let access = open(&settings).map_err(|failure| failure.at(&settings))?;
        Ok(Self { settings, access })
    }

    fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        work: impl FnMut(&Connection) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Write(writer) => writer.write(request, work),
        };
        outcome.map_err(|failure| failure.at(&self.settings))
    }

    /// Tries once more if the connection is lost.
    fn query<T>(
        &mut self,
        work: impl Fn(&Connection) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match self.connection().and_then(&work) {
            Err(Failure::Lost(_)) => self.connection().and_then(&work),
            outcome => outcome,
        };
        outcome.map_err(|failure| failure.at(&self.settings))
    }

    fn connection(&mut self) -> Result<&Connection, Failure> {
        match &mut self.access {
            Access::Read(slot) => Connection::reuse(slot, || Connection::open(&self.settings)),
            Access::Write(writer) => writer.connection(),
        }
    }
}

impl Store for PostgresStore {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let mut may_retry = true;
        loop {
            let outcome = self.connection().and_then(|connection| {
                read::read(connection, select, key, &mut |record| {
                    // The rest would come from another cut.
                    may_retry = false;
                    visit(record)
                })
            });
            match outcome {
                Err(Failure::Lost(_)) if may_retry => may_retry = false,
                outcome => return outcome.map_err(|failure| failure.at(&self.settings)),
            }
        }
    }

    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.query(|connection| read::count(connection, select))
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.write(Request::Claim(claims), |connection| write::claim(connection, claims))
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.write(Request::Commit(checkpoint), |connection| write::commit(connection, checkpoint))
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        let mut is_spent = false;
        self.write(Request::other(), |connection| match mem::replace(&mut is_spent, true) {
            true => Err(Failure::ImportCut),
            false => write::import(connection, records),
        })
    }

    /// The fence leaves no other writer to answer for.
    fn purge(&mut self) -> Result<(), StoreError> {
        self.write(Request::other(), write::purge)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("at", &format_args!("{}", self.settings))
            .field("writes", &matches!(self.access, Access::Write(_)))
            .finish()
    }
}
