//! A store in one SQLite file.

mod cell;
mod connect;
mod create;
mod failure;
mod files;
mod lock;
mod read;
mod schema;
pub(crate) mod watch;
mod write;

use std::{ops::ControlFlow, path::Path, time::Duration};

use everstate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
};
use rusqlite::Connection;

use connect::Reader;
use failure::Failure;
use files::{FileId, Files};
use lock::Lock;
use write::Writer;

/// How long a mending waits for a gap between a writer's transactions.
const MENDING_PATIENCE: Duration = Duration::from_secs(30);

/// A store in one SQLite file, with one writer at a time and any number of readers.
///
/// Opening it checks the structure of the whole file, so that takes time in proportion to its size.
/// The file must be on a local disk.
#[derive(Debug)]
pub struct SqliteStore {
    files: Files,
    access: Access,
}

#[derive(Debug)]
enum Access {
    Read(Reader),
    // Fields drop in order, so the file is closed before the next writer can have the lock.
    Write { connection: Connection, file: FileId, term: i64, _lock: Lock },
    Mend { connection: Connection, file: FileId },
}

impl SqliteStore {
    /// Opens the file as its one writer, and creates it if it is missing or has no bytes.
    ///
    /// # Errors
    ///
    /// Fails as [`open`](crate::open) does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Files::at(path.as_ref(), |files| {
            let lock = lock::take(&files)?;
            if files.is_new()? {
                create::create(&files, |_| Ok(()))?;
            }
            let (mut connection, file) = connect_to_write(&files)?;
            let term = write::transact(&mut connection, |writer| writer.begin_term())?;
            Ok(Self { files, access: Access::Write { connection, file, term, _lock: lock } })
        })
    }

    pub(crate) fn open_read_only(path: &Path) -> Result<Self, StoreError> {
        Files::at(path, |files| {
            let access = Access::Read(Reader::open(&files)?);
            Ok(Self { files, access })
        })
    }

    pub(crate) fn open_to_mend(path: &Path) -> Result<Self, StoreError> {
        Files::at(path, |files| {
            let (connection, file) = connect_to_write(&files)?;
            connection.busy_timeout(MENDING_PATIENCE)?;
            Ok(Self { files, access: Access::Mend { connection, file } })
        })
    }

    pub(crate) fn import_into(
        path: &Path,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        Files::at(path, |files| {
            let _lock = lock::take(&files)?;
            if files.is_new()? {
                create::create(&files, |writer| writer.import(records))
            } else {
                let (mut connection, file) = connect_to_write(&files)?;
                transact(&mut connection, (&files, file), |writer| writer.import(records))
            }
        })
    }

    pub(crate) fn create(
        path: &Path,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        Files::at(path, |files| {
            // The first look leaves a running server alone, and the second is final.
            let is_vacant = || files.is_new()?.then_some(()).ok_or(Failure::Exists);
            is_vacant()?;
            let _lock = lock::take(&files)?;
            is_vacant()?;
            create::create(&files, |writer| writer.import(records))
        })
    }

    fn query<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Write { connection, .. } | Access::Mend { connection, .. } => work(connection),
            Access::Read(reader) => reader.with(&self.files, work),
        };
        outcome.map_err(|failure| failure.at(&self.files.database))
    }

    fn write<T>(
        &mut self,
        work: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Mend { .. } => Err(Failure::MendOnly),
            Access::Write { connection, file, term, .. } => {
                transact(connection, (&self.files, *file), |writer| {
                    writer.act_for(*term)?;
                    work(writer)
                })
            }
        };
        outcome.map_err(|failure| failure.at(&self.files.database))
    }
}

fn connect_to_write(files: &Files) -> Result<(Connection, FileId), Failure> {
    let file = files.sole_id()?;
    // Merely closing a connection that can write may change the file, so a reader vets it.
    drop(Reader::open(files)?);
    Ok((connect::writer(&files.database)?, file))
}

fn transact<T>(
    connection: &mut Connection,
    (files, file): (&Files, FileId),
    work: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let outcome = write::transact(connection, |writer| {
        let outcome = work(writer)?;
        // SQLite would go on committing to a file that nobody can open again.
        files.check_id(file)?;
        Ok(outcome)
    });
    if outcome.as_ref().is_err_and(Failure::may_be_out_of_room) {
        // Once the log is folded into the database, the next try writes over it and needs no more
        // room. SQLite itself does that only after a commit, and none might ever fit.
        let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
    }
    outcome
}

impl Store for SqliteStore {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.query(|connection| read::read(connection, select, key, visit))
    }

    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.query(|connection| read::count(connection, select))
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        self.write(|writer| writer.claim_all(claims))
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        self.write(|writer| writer.commit(checkpoint))
    }

    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        self.write(|writer| writer.import(records))
    }

    /// The lock leaves no other writer to answer for.
    fn purge(&mut self) -> Result<(), StoreError> {
        self.write(|writer| writer.purge())
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(|writer| writer.hold(keys))
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(|writer| writer.release(keys))
    }

    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        let files = &self.files;
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Write { connection, file, .. } | Access::Mend { connection, file } => {
                transact(connection, (files, *file), |writer| {
                    writer.mend((saves, deletes), lock::is_taken(files)?)
                })
            }
        };
        outcome.map_err(|failure| failure.at(&files.database))
    }
}
