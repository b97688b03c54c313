//! A store in a schema of a PostgreSQL database.

mod cell;
mod connection;
mod failure;
mod fence;
mod hold;
mod mend;
mod read;
mod rows;
mod schema;
mod settings;
mod states;
mod tls;
mod transaction_count;
mod upgrade;
mod watch;
mod workers;
mod write;
mod writer;
mod writing;

use std::{fmt, ops::ControlFlow, sync::Arc};

use everstate::{
    place::Container,
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Handover, Heartbeat, Imported, Inbox, Joining, Roster, Select, Store,
        StoreError,
    },
};

use self::{
    connection::Connection,
    failure::{Failure, retry_if_lost},
    settings::Settings,
    transaction_count::Request,
    workers::{Worker, handovers, roster},
    writer::Writer,
    writing::Writing,
};
use crate::row::{Format, Records};

/// The newest format version that this build reads, and the one that it writes.
const VERSION: i32 = 2;

/// A world in a PostgreSQL database, with one writer or several workers, and any number of readers.
///
/// The URL is `postgres://USER:PASSWORD@HOST:PORT/DATABASE?world=NAME`, with libpq's usual options. The
/// server must be PostgreSQL 14 or later. A writer has two connections and a thread, a worker has three and a
/// thread, and a reader has one connection. A pooler may be in between, in session or transaction mode. Of
/// several hosts, only a reader connects to a standby.
///
/// A call that finds its connection broken reconnects, and retries once. A commit or a claim that still fails
/// can be repeated, and takes effect only once. A writer that was replaced while it was disconnected gets
/// [`StoreError::Stale`] from every write.
///
/// Every call blocks, and panics inside an async task of tokio; use `spawn_blocking` there.
pub struct PostgresStore {
    settings: Arc<Settings>,
    access: Access,
    /// The format last seen. Until it is the newest, each read queries it again, since a writer may upgrade it.
    format: Format,
}

enum Access {
    Read(Box<Option<Connection>>),
    Mend(Box<Option<Connection>>),
    Write(Box<Writer>),
    Work(Box<Worker>),
}

fn parse(url: &str) -> Result<Settings, StoreError> {
    Settings::parse(url).map_err(StoreError::backend)
}

pub(crate) fn describe(url: &str) -> Result<String, StoreError> {
    let settings = parse(url)?;
    Ok(format!("{} at {}", settings.world, settings.place()))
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
        store.format = Format::V2;
        Ok(store)
    }

    /// Opens the world for one of several workers, and creates its tables if they are missing. The store can
    /// only read until it has [joined](Store::join).
    ///
    /// # Errors
    ///
    /// Fails as [`open_as_worker`](crate::open_as_worker) does, or if the server cannot be reached.
    pub fn open_as_worker(url: &str) -> Result<Self, StoreError> {
        Self::with(parse(url)?, |settings| Ok(Access::Work(Box::new(Worker::open(settings)?))))
    }

    pub(crate) fn open_read_only(url: &str) -> Result<Self, StoreError> {
        Self::existing(Settings { needs_primary: false, ..parse(url)? }, Access::Read)
    }

    pub(crate) fn open_to_mend(url: &str) -> Result<Self, StoreError> {
        Self::existing(parse(url)?, Access::Mend)
    }

    fn existing(
        settings: Settings,
        access: fn(Box<Option<Connection>>) -> Access,
    ) -> Result<Self, StoreError> {
        Self::with(settings, |settings| {
            let connection = Connection::open(settings)?;
            match schema::exists(&connection, &settings.schema())? {
                true => Ok(access(Box::new(Some(connection)))),
                false => Err(Failure::Missing),
            }
        })
    }

    /// The import is the writer's first transaction, which is the one that creates the tables.
    pub(crate) fn import_into(url: &str, records: Records<'_>) -> Result<Imported, StoreError> {
        Self::writer(url)?.import(records)
    }

    pub(crate) fn create(url: &str, records: Records<'_>) -> Result<Imported, StoreError> {
        let mut store = Self::with(parse(url)?, |settings| {
            let connection = Connection::open(settings)?;
            let is_vacant = || match schema::exists(&connection, &settings.schema())? {
                true => Err(Failure::Exists),
                false => Ok(()),
            };
            // The first check avoids disturbing a running server. The second, with the hold, is final.
            is_vacant()?;
            let writer = Writer::new(settings)?;
            is_vacant()?;
            Ok(Access::Write(Box::new(writer)))
        })?;
        store.import(records)
    }

    fn writer(url: &str) -> Result<Self, StoreError> {
        Self::with(parse(url)?, |settings| Ok(Access::Write(Box::new(Writer::new(settings)?))))
    }

    fn with(
        settings: Settings,
        open: impl FnOnce(&Arc<Settings>) -> Result<Access, Failure>,
    ) -> Result<Self, StoreError> {
        let settings = Arc::new(settings);
        let access = open(&settings).map_err(|failure| failure.at(&settings))?;
        Ok(Self { settings, access, format: Format::V1 })
    }

    fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        work: impl FnMut(Writing<'_>) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Mend(_) => Err(Failure::MendOnly),
            Access::Write(writer) => writer.write(request, work),
            Access::Work(worker) => worker.write(request, work),
        };
        outcome.map_err(|failure| failure.at(&self.settings))
    }

    /// Runs `work` if the store was opened for a worker, and returns `None` otherwise.
    fn as_worker<T>(
        &mut self,
        work: impl FnOnce(&mut Worker) -> Result<T, Failure>,
    ) -> Option<Result<T, StoreError>> {
        let Access::Work(worker) = &mut self.access else { return None };
        Some(work(worker).map_err(|failure| failure.at(&self.settings)))
    }

    /// Runs `work`, and retries once if the connection is lost.
    fn query<T>(
        &mut self,
        work: impl Fn(&Connection) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = retry_if_lost(|| self.connection().and_then(&work));
        outcome.map_err(|failure| failure.at(&self.settings))
    }

    fn connection(&mut self) -> Result<&Connection, Failure> {
        match &mut self.access {
            Access::Read(cached) | Access::Mend(cached) => {
                Connection::reuse(cached, || Connection::open(&self.settings))
            }
            Access::Write(writer) => writer.connection(),
            Access::Work(worker) => worker.connection(),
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
            let (mut format, settings) = (self.format, self.settings.clone());
            let outcome = self.connection().and_then(|connection| {
                if format == Format::V1 {
                    format = schema::format(connection, &settings.schema())?;
                }
                read::read(connection, format, select, key, &mut |record| {
                    // After a retry, the remaining records would come from another snapshot.
                    may_retry = false;
                    visit(record)
                })
            });
            self.format = format;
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
        self.write(Request::Claim(claims), |writing| write::claim(writing, claims))
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.as_worker(|worker| worker.commit(checkpoint)).unwrap_or_else(|| {
            self.write(Request::Commit(checkpoint), |writing| write::commit(writing, checkpoint))
        })
    }

    fn import(&mut self, records: Records<'_>) -> Result<Imported, StoreError> {
        if matches!(self.access, Access::Work(_)) {
            return Err(Failure::WorkerImport.at(&self.settings));
        }
        // The iterator can be consumed only once, so a retry only reports what interrupted the first attempt.
        let mut interruption = None;
        self.write(Request::other(), |writing| {
            if let Some(cause) = interruption.replace("its commit was cut off".to_owned()) {
                return Err(Failure::ImportCut(cause));
            }
            write::import(writing, records).inspect_err(|failure| {
                if let Failure::Lost(cause) = failure {
                    interruption = Some(cause.clone());
                }
            })
        })
    }

    /// The fences stop every earlier writer, so no stale write remains for a tombstone to refuse.
    fn purge(&mut self) -> Result<(), StoreError> {
        self.as_worker(Worker::purge).unwrap_or_else(|| self.write(Request::other(), write::purge))
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(Request::other(), |writing| write::hold(writing, keys))
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(Request::other(), |writing| write::release(writing, keys))
    }

    /// A commit with no reply fails as `Unsettled`, and so is not retried.
    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        let settings = self.settings.clone();
        if matches!(self.access, Access::Read(_)) {
            return Err(Failure::ReadOnly.at(&settings));
        }
        self.query(|connection| mend::mend(connection, &settings, (saves, deletes)))
    }

    fn join(&mut self, joining: &Joining) -> Result<Option<Box<dyn Heartbeat>>, StoreError> {
        self.as_worker(|worker| worker.join(joining)).transpose()
    }

    fn lease(&mut self, containers: &[Container]) -> Result<Vec<Option<String>>, StoreError> {
        let holders = self.as_worker(|worker| worker.lease(containers));
        holders.unwrap_or_else(|| Ok(vec![None; containers.len()]))
    }

    fn handovers(&mut self, inbox: Inbox<'_>) -> Result<Vec<Handover>, StoreError> {
        let worker = match &self.access {
            Access::Work(worker) => worker.id(),
            _ => None,
        };
        self.query(|connection| handovers::read(connection, worker, inbox))
    }

    fn leave(&mut self) -> Result<(), StoreError> {
        self.as_worker(Worker::leave).unwrap_or(Ok(()))
    }

    fn roster(&mut self) -> Result<Roster, StoreError> {
        self.query(roster::read)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore")
            .field("at", &format_args!("{}", self.settings))
            .field("writes", &!matches!(self.access, Access::Read(_)))
            .finish()
    }
}
