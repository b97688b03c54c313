//! A store in one SQLite file.

mod cell;
mod connect;
mod create;
mod failure;
mod files;
mod lock;
mod read;
mod schema;
mod write;

use std::{ops::ControlFlow, path::Path};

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
    Write { connection: Connection, file: FileId, _lock: Lock },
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
            Self::writer(files, lock)
        })
    }

    /// Opens the file only to read it.
    ///
    /// # Errors
    ///
    /// Fails as [`open_read_only`](crate::open_read_only) does.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Files::at(path.as_ref(), |files| {
            let access = Access::Read(Reader::open(&files)?);
            Ok(Self { files, access })
        })
    }

    pub(crate) fn import_into(
        path: &Path,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        Files::at(path, |files| {
            let lock = lock::take(&files)?;
            if files.is_new()? {
                create::create(&files, |writer| writer.import(records))
            } else {
                Ok(Self::writer(files, lock)?.import(records)?)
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

    fn writer(files: Files, lock: Lock) -> Result<Self, Failure> {
        // Merely closing a connection that can write may change the file, so a reader vets it.
        drop(Reader::open(&files)?);
        let access = Access::Write {
            file: files.sole_id()?,
            connection: connect::writer(&files.database)?,
            _lock: lock,
        };
        Ok(Self { files, access })
    }

    fn query<T>(
        &mut self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Write { connection, .. } => work(connection),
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
            Access::Write { connection, file, .. } => write::transact(connection, |writer| {
                let outcome = work(writer)?;
                // SQLite would go on committing to a file that nobody can open again.
                self.files.check_id(*file)?;
                Ok(outcome)
            }),
        };
        outcome.map_err(|failure| failure.at(&self.files.database))
    }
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
        self.write(|writer| claims.iter().map(|claim| writer.claim(claim)).collect())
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
}
