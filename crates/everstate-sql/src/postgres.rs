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
mod tables;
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
        Checkpoint, Claim, Handover, Heartbeat, Imported, Inbox, Joining, Journal, Roster, Select,
        Store, StoreError,
        journal::{self, PlainCommits, Tails, Work},
    },
};

use self::{
    connection::Connection,
    failure::{Failure, retry_if_lost},
    settings::Settings,
    tables::Postgres,
    transaction_count::Request,
    workers::{Worker, handovers, roster},
    writer::Writer,
    writing::Writing,
};
use crate::{
    journal::within,
    row::{Format, Records},
};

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
    tails: Tails,
    plain_commits: PlainCommits,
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
        store.write(Request::other(), |_, _| Ok(()))?;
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
        Ok(Self {
            settings,
            access,
            format: Format::V1,
            tails: Tails::default(),
            plain_commits: PlainCommits::default(),
        })
    }

    fn write<T: Clone + Send + 'static>(
        &mut self,
        request: Request<'_>,
        mut work: impl FnMut(Writing<'_>, &mut Tails) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let work = |writing: Writing<'_>| work(writing, &mut self.tails);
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
        let outcome = retry_if_lost(|| self.access.connection(&self.settings).and_then(&work));
        outcome.map_err(|failure| failure.at(&self.settings))
    }

    /// Runs a read, and retries once if the connection is lost before `work` has set its flag to say that it
    /// has shown anything. After a retry, the rest would come from another snapshot.
    fn read_with(
        &mut self,
        mut work: impl FnMut(Writing<'_>, &mut Tails, &mut bool) -> Result<(), Failure>,
    ) -> Result<(), StoreError> {
        let (Self { settings, access, format, tails, .. }, mut is_final) = (self, false);
        loop {
            let holder = access.id();
            let outcome = access.connection(settings).and_then(|connection| {
                if *format == Format::V1 {
                    *format = schema::format(connection, &settings.schema())?;
                }
                work(
                    Writing { holder, ..Writing::of_nobody(connection, *format) },
                    tails,
                    &mut is_final,
                )
            });
            match outcome {
                Err(Failure::Lost(_)) if !is_final => is_final = true,
                outcome => return outcome.map_err(|failure| failure.at(settings)),
            }
        }
    }

    /// Runs `work` beside the sole writer or the workers. A commit with no reply fails as `Unsettled`, and so is
    /// not retried.
    fn write_beside(&mut self, work: Work<'_>) -> Result<(), StoreError> {
        let Self { settings, access, tails, .. } = self;
        let outcome = match access {
            Access::Read(_) => Err(Failure::ReadOnly),
            _ => retry_if_lost(|| {
                mend::transact(access.connection(settings)?, settings, tails, work)
            }),
        };
        outcome.map_err(|failure| failure.at(settings))
    }
}

impl Access {
    fn connection(&mut self, settings: &Settings) -> Result<&Connection, Failure> {
        match self {
            Self::Read(cached) | Self::Mend(cached) => {
                Connection::reuse(cached, || Connection::open(settings))
            }
            Self::Write(writer) => writer.connection(),
            Self::Work(worker) => worker.connection(),
        }
    }

    /// The sole writer's token, or the worker's id.
    fn id(&self) -> Option<i64> {
        match self {
            Self::Read(_) | Self::Mend(_) => None,
            Self::Write(writer) => Some(writer.id()),
            Self::Work(worker) => worker.id(),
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
        self.read_with(|reading, tails, is_final| {
            let visit = &mut |record| {
                *is_final = true;
                visit(record)
            };
            if let Some(records) = read::at_once(reading.connection, reading.format, select, key)? {
                let _ = records.into_iter().try_for_each(visit);
                return Ok(());
            }
            let _snapshot = reading.connection.begin(read::SNAPSHOT)?;
            within(&mut Postgres::new(reading), tails, |transaction| {
                transaction.read(select, key, visit)
            })
        })
    }

    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.query(|connection| read::count(connection, select))
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.write(Request::Claim(claims), |writing, tails| write::claim(writing, tails, claims))
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        match &mut self.access {
            Access::Work(worker) => worker
                .commit(checkpoint, &mut self.tails)
                .map_err(|failure| failure.at(&self.settings))?,
            _ => self.write(Request::Commit(checkpoint), |writing, tails| {
                write::commit(writing, tails, checkpoint, || Ok(()))
            })?,
        }
        if self.plain_commits.is_thinning_due(checkpoint) {
            journal::thin(self);
        }
        Ok(())
    }

    fn import(&mut self, records: Records<'_>) -> Result<Imported, StoreError> {
        if matches!(self.access, Access::Work(_)) {
            return Err(Failure::WorkerImport.at(&self.settings));
        }
        // The iterator can be consumed only once, so a retry only reports what interrupted the first attempt.
        let mut interruption = None;
        let counts = self.write(Request::other(), |writing, tails| {
            if let Some(cause) = interruption.replace("its commit was cut off".to_owned()) {
                return Err(Failure::ImportCut(cause));
            }
            crate::journal::import(&mut Postgres::new(writing), tails, records).inspect_err(
                |failure| {
                    if let Failure::Lost(cause) = failure {
                        interruption = Some(cause.clone());
                    }
                },
            )
        })?;
        journal::thin(self);
        Ok(counts)
    }

    /// The fences stop every earlier writer, so no stale write remains for a tombstone to refuse.
    fn purge(&mut self) -> Result<(), StoreError> {
        self.as_worker(Worker::purge)
            .unwrap_or_else(|| self.write(Request::other(), |writing, _| write::purge(writing)))
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(Request::other(), |writing, _| write::hold(writing, keys))
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(Request::other(), |writing, _| write::release(writing, keys))
    }

    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        self.write_beside(&mut |transaction| transaction.mend(saves, deletes))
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

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

impl Journal for PostgresStore {
    fn transact(&mut self, access: journal::Access, work: Work<'_>) -> Result<(), StoreError> {
        match (access, &self.access) {
            (journal::Access::Read, _) => self.read_with(|reading, tails, is_final| {
                let _snapshot = reading.connection.begin(read::SNAPSHOT)?;
                *is_final = true;
                within(&mut Postgres::new(reading), tails, &mut *work)
            }),
            (journal::Access::Upkeep, Access::Write(_) | Access::Work(_)) => self
                .write(Request::other(), |writing, tails| {
                    within(&mut Postgres::new(writing), tails, &mut *work)
                }),
            _ => self.write_beside(work),
        }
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
