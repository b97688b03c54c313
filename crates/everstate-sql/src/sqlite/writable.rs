//! A writing connection that checks that its commits reach files which can be opened again.

use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::{
    Failure, Files,
    audit::Findings,
    connect::{self, Reader},
    files::{CAN_LOSE_NAME, FileId},
    link::Link,
};

/// How often the write-ahead log is copied into the database file while checkpoints come. A copy of only that
/// file can be this far behind. SQLite's own rule is by size, and in a small world can take hours.
const FOLD_INTERVAL: Duration = Duration::from_secs(30);

/// How long `Store::mend` waits for a gap between a writer's transactions.
const MEND_BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The sole writer, which has the lock.
    Writer,
    Mender,
}

/// A length of the log, in pages.
#[derive(Debug, Clone, Copy)]
pub(super) enum LogLimit {
    /// SQLite's default.
    Usual = 1000,
    /// Just under `journal_size_limit`.
    Long = 15_000,
}

#[derive(Debug)]
pub(super) struct Writable {
    /// `None` after the log was lost, until a reconnect succeeds.
    link: Option<Link>,
    role: Role,
    files: Files,
    file: FileId,
    /// `PRAGMA data_version` at the last transaction. SQLite changes it when another connection commits.
    data_version: Option<i64>,
    folded_at: Option<Instant>,
}

impl Writable {
    /// Connects, and also returns what the audit has found to repair.
    pub(super) fn open(files: &Files, role: Role) -> Result<(Self, Findings), Failure> {
        let file = files.sole_id()?;
        // Merely closing a connection that can write may change the file, so a reader checks it first.
        let (reader, findings) = Reader::open_checked(files)?;
        drop(reader);
        let link = connect::writer(files)?;
        if role == Role::Mender {
            link.busy_timeout(MEND_BUSY_TIMEOUT)?;
        }
        let (link, files) = (Some(link), files.clone());
        Ok((Self { link, role, files, file, data_version: None, folded_at: None }, findings))
    }

    /// Returns the connection. If its log was deleted or replaced, first rescues that log and reconnects.
    pub(super) fn connection(&mut self) -> Result<&mut Connection, Failure> {
        if let Some(link) = &self.link
            && link.has_lost_log()?
        {
            self.rescue_log(link)?;
            tracing::warn!(
                "the log of {:?} was deleted or replaced while the store was open; its checkpoints \
                 have been moved into the store",
                self.files.database
            );
            (self.link, self.data_version) = (None, None);
        }
        let link = match self.link.take() {
            Some(link) => link,
            None => self.files.check_id(self.file).and_then(|()| connect::writer(&self.files))?,
        };
        Ok(self.link.insert(link))
    }

    /// Commits if `work` succeeds, and rolls back otherwise.
    pub(super) fn transact<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (files, file) = (self.files.clone(), self.file);
        let (connection, mut version) = (self.connection()?, None);
        let attempt = || {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            version = Some(data_version(&transaction)?);
            let outcome = work(&transaction)?;
            // SQLite would go on committing to a file that nobody can open again.
            if CAN_LOSE_NAME {
                files.check_id(file)?;
            }
            transaction.commit()?;
            Ok(outcome)
        };
        let outcome = attempt();
        if outcome.as_ref().is_err_and(Failure::may_be_out_of_room) {
            // Once the log is copied into the database, a retry overwrites the log and needs no more disk
            // space. SQLite itself copies it only after a commit, and no commit might ever fit.
            let _ = fold(connection, "PASSIVE");
        }
        self.data_version = version.or(self.data_version);
        let outcome = outcome?;
        // The commit is not durable if its log was deleted meanwhile.
        self.connection()?;
        Ok(outcome)
    }

    /// Sets how long the log may grow before a commit copies it into the database. A failure loses nothing.
    pub(super) fn limit_log(&self, limit: LogLimit) {
        if let Some(link) = &self.link {
            let _ = link.pragma_update(None, "wal_autocheckpoint", limit as u32);
        }
    }

    /// Copies the log into the database after the first checkpoint, so that the database alone is never taken
    /// for a new world, and from time to time after that. A failure loses nothing.
    pub(super) fn fold_if_due(&mut self) {
        if self.folded_at.is_none_or(|time| time.elapsed() >= FOLD_INTERVAL)
            && self.link.as_ref().is_some_and(|link| matches!(fold(link, "PASSIVE"), Ok(true)))
        {
            self.folded_at = Some(Instant::now());
        }
    }

    /// Copies a deleted or replaced log into the database, through the descriptor that SQLite still has.
    fn rescue_log(&self, link: &Link) -> Result<(), Failure> {
        // If the database file was replaced, the log and the index beside it belong to the new file.
        self.files.check_id(self.file)?;
        // A log that replaced ours is a stale copy, unless another connection has committed to it. Only an
        // index that both share can tell, and that would then point at the wrong pages of this log.
        let is_superseded = link.has_replacement_log()?
            && (link.has_lost_index()? || data_version(link).ok() != self.data_version);
        if self.role == Role::Mender || is_superseded {
            return Err(Failure::LogLost);
        }
        link.remove_replacements()?;
        fold(link, "TRUNCATE")?.then_some(()).ok_or(Failure::LogLost)
    }
}

impl Drop for Writable {
    /// On close, SQLite copies the log back only if no other connection is open, such as the dashboard's.
    fn drop(&mut self) {
        let Some(link) = &self.link else { return };
        match link.has_lost_log() {
            Ok(true) => _ = self.rescue_log(link),
            Ok(false) => _ = fold(link, "PASSIVE"),
            Err(_) => {}
        }
    }
}

/// Copies the log's pages into the database, and returns whether all were copied. Pages that are newer than
/// an open reader's snapshot cannot be.
pub(super) fn fold(connection: &Connection, mode: &str) -> Result<bool, Failure> {
    let sql = format!("PRAGMA wal_checkpoint({mode})");
    let (is_blocked, pages, folded): (bool, i64, i64) =
        connection.query_row(&sql, [], |row| row.try_into())?;
    Ok(!is_blocked && pages == folded)
}

fn data_version(connection: &Connection) -> Result<i64, Failure> {
    Ok(connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}
