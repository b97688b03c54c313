//! A store in one SQLite file.

mod audit;
mod cell;
mod claims;
mod connect;
mod create;
mod failure;
mod files;
#[cfg(any(target_os = "android", target_os = "linux"))]
mod guard;
mod indexes;
mod layouts;
mod link;
mod lock;
mod members;
mod read;
mod repair;
mod schema;
mod tables;
mod total;
mod upgrade;
pub(crate) mod watch;
pub(crate) mod wiping;
mod writable;
mod write;

use std::{ops::ControlFlow, path::Path};

use everstate::{
    record::{Epoch, Record},
    store::{
        Checkpoint, Claim, Imported, Journal, Select, Store, StoreError,
        journal::{self, PlainCommits, Tails, Transaction, Work},
    },
};
use rusqlite::Connection;

use self::{
    connect::Reader,
    failure::Failure,
    files::Files,
    lock::Lock,
    tables::Sqlite,
    writable::{LogLimit, Role, Writable},
    write::Writer,
};
use crate::{
    journal::within,
    row::{Format, Records},
};

/// The newest format version that this build reads, and the one that it writes.
const VERSION: i32 = 2;

/// A store in one SQLite file, with one writer at a time and any number of readers.
///
/// Opening it checks the structure of the whole file, which takes time in proportion to its size. The file
/// must be on a local disk.
#[derive(Debug)]
pub struct SqliteStore {
    files: Files,
    access: Access,
    tails: Tails,
    plain_commits: PlainCommits,
}

#[derive(Debug)]
enum Access {
    Read(Reader),
    // Fields drop in order, so the file is closed before the next writer can have the lock.
    Write { file: Writable, term: i64, _lock: Lock },
    Mend(Writable),
}

impl SqliteStore {
    /// Opens the file as its one writer, and creates it if it is missing or has no bytes. A store of an
    /// earlier release is upgraded, after which that release refuses it.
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
            let (file, term) = open_to_write(&files, |writer| writer.begin_term())?;
            Ok(Self::new(files, Access::Write { file, term, _lock: lock }))
        })
    }

    fn new(files: Files, access: Access) -> Self {
        Self { files, access, tails: Tails::default(), plain_commits: PlainCommits::default() }
    }

    pub(crate) fn open_read_only(path: &Path) -> Result<Self, StoreError> {
        Files::at(path, |files| {
            let access = Access::Read(Reader::open(&files)?);
            Ok(Self::new(files, access))
        })
    }

    pub(crate) fn open_to_mend(path: &Path) -> Result<Self, StoreError> {
        Files::at(path, |files| {
            let (mut file, findings) = Writable::open(&files, Role::Mender)?;
            if findings.disagreement.is_some() || findings.has_no_total {
                file.transact(|connection| {
                    match (schema::format(connection)?, &findings.disagreement) {
                        // A repair needs checksums, and only the writer, which has the lock, may add them.
                        (Format::V1, Some(row)) => Err(Failure::Disagreement(row.clone())),
                        _ => repair::repair(connection, &findings),
                    }
                })?;
            }
            Ok(Self::new(files, Access::Mend(file)))
        })
    }

    pub(crate) fn import_into(path: &Path, records: Records<'_>) -> Result<Imported, StoreError> {
        Files::at(path, |files| {
            let _lock = lock::take(&files)?;
            let import = |writer: &mut Writer<'_>| import(writer, &mut Tails::default(), records);
            if files.is_new()? {
                return create::create(&files, import);
            }
            let (file, counts) = open_to_write(&files, import)?;
            journal::thin(&mut Self::new(files, Access::Mend(file)));
            Ok(counts)
        })
    }

    pub(crate) fn create(path: &Path, records: Records<'_>) -> Result<Imported, StoreError> {
        Files::at(path, |files| {
            // The first check avoids locking a running server's store. The second, under the lock, is final.
            let is_vacant = || files.is_new()?.then_some(()).ok_or(Failure::Exists);
            is_vacant()?;
            let _lock = lock::take(&files)?;
            is_vacant()?;
            create::create(&files, |writer| import(writer, &mut Tails::default(), records))
        })
    }

    fn query<T>(
        &mut self,
        work: impl FnOnce(&mut Connection, &mut Tails) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let work = |connection: &mut Connection| work(connection, &mut self.tails);
        let outcome = match &mut self.access {
            Access::Write { file, .. } | Access::Mend(file) => file.connection().and_then(work),
            Access::Read(reader) => reader.with(&self.files, work),
        };
        outcome.map_err(|failure| failure.at(&self.files.database))
    }

    /// Runs `work` in a transaction, so that all of its statements see the same snapshot.
    fn read_snapshot(&mut self, work: Work<'_>) -> Result<(), StoreError> {
        let term = if let Access::Write { term, .. } = self.access { Some(term) } else { None };
        self.query(|connection, tails| {
            let transaction = connection.transaction()?;
            within(&mut Sqlite::reading(&transaction, term)?, tails, work)
        })
    }

    fn write<T>(
        &mut self,
        work: impl FnOnce(&mut Writer<'_>, &mut Tails) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Mend(_) => Err(Failure::MendOnly),
            Access::Write { file, term, .. } => file.transact(|connection| {
                Writer::within(connection, |writer| {
                    writer.check_term(*term)?;
                    work(writer, &mut self.tails)
                })
            }),
        };
        outcome.map_err(|failure| failure.at(&self.files.database))
    }

    /// Runs `work` in a transaction that holds nothing, beside the writer if there is one.
    fn write_beside(&mut self, work: Work<'_>) -> Result<(), StoreError> {
        let Self { files, tails, .. } = self;
        let outcome = match &mut self.access {
            Access::Read(_) => Err(Failure::ReadOnly),
            Access::Write { file, .. } | Access::Mend(file) => file.transact(|connection| {
                Writer::within(connection, |writer| {
                    writer.set_locked(lock::is_taken(files)?);
                    within(&mut Sqlite::writing(writer), tails, work)
                })
            }),
        };
        outcome.map_err(|failure| failure.at(&files.database))
    }

    fn limit_log(&self, limit: LogLimit) {
        if let Access::Write { file, .. } = &self.access {
            file.limit_log(limit);
        }
    }

    /// Like [`write`](Self::write), for a transaction that saves records.
    fn save<T>(
        &mut self,
        work: impl FnOnce(&mut Writer<'_>, &mut Tails) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        let outcome = self.write(work)?;
        if let Access::Write { file, .. } = &mut self.access {
            file.fold_if_due();
        }
        Ok(outcome)
    }
}

/// Connects, and runs `work` in one transaction with any upgrade and repair. The caller has the writer's lock.
fn open_to_write<T>(
    files: &Files,
    work: impl FnOnce(&mut Writer<'_>) -> Result<T, Failure>,
) -> Result<(Writable, T), Failure> {
    let (mut file, findings) = Writable::open(files, Role::Writer)?;
    let outcome = file.transact(|connection| {
        upgrade::upgrade(connection)?;
        repair::repair(connection, &findings)?;
        Writer::within(connection, work)
    })?;
    Ok((file, outcome))
}

fn import(
    writer: &mut Writer<'_>,
    tails: &mut Tails,
    records: Records<'_>,
) -> Result<Imported, Failure> {
    crate::journal::import(&mut Sqlite::writing(writer), tails, records)
}

impl Store for SqliteStore {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.read_snapshot(&mut |transaction| transaction.read(select, key, visit))
    }

    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        self.query(|connection, _| read::count(connection, select))
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        // A load waits for its claims, so they leave copying the log to a later write.
        self.limit_log(LogLimit::Long);
        let epochs = self.write(|writer, tails| {
            let keys = claims.iter().map(|claim| claim.key);
            within(&mut Sqlite::writing(writer), tails, |transaction| {
                transaction.before_claim(keys)
            })?;
            writer.claim_all(claims)
        });
        self.limit_log(LogLimit::Usual);
        epochs
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        let commit = |transaction: &mut Transaction<'_>| {
            transaction.commit(checkpoint)?.finish(transaction, Some(checkpoint))
        };
        self.save(|writer, tails| within(&mut Sqlite::writing(writer), tails, commit))?;
        if self.plain_commits.is_thinning_due(checkpoint) {
            journal::thin(self);
        }
        Ok(())
    }

    fn import(&mut self, records: Records<'_>) -> Result<Imported, StoreError> {
        self.save(|writer, tails| import(writer, tails, records)).inspect(|_| journal::thin(self))
    }

    /// The lock excludes other writers, so no stale write remains for a tombstone to refuse.
    fn purge(&mut self) -> Result<(), StoreError> {
        self.write(|writer, _| writer.purge())
    }

    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(|writer, _| writer.hold(keys))
    }

    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        self.write(|writer, _| writer.release(keys))
    }

    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        self.write_beside(&mut |transaction| transaction.mend(saves, deletes))
    }

    fn journal(&mut self) -> Option<&mut dyn Journal> {
        Some(self)
    }
}

impl Journal for SqliteStore {
    fn transact(&mut self, access: journal::Access, work: Work<'_>) -> Result<(), StoreError> {
        match (access, &self.access) {
            (journal::Access::Read, _) => self.read_snapshot(work),
            (journal::Access::Upkeep, Access::Write { .. }) => {
                self.write(|writer, tails| within(&mut Sqlite::writing(writer), tails, work))
            }
            _ => self.write_beside(work),
        }
    }
}
