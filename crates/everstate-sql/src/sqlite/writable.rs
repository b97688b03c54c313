//! A connection that writes, and sees to it that what it commits can be found again.

use std::time::{Duration, Instant};

use rusqlite::{Connection, TransactionBehavior};

use super::{
    Failure, Files,
    audit::Findings,
    connect::{self, Reader},
    files::FileId,
    link::Link,
};

/// How far the database alone may fall behind its log while checkpoints come, which is what a copy of
/// just that file lacks. SQLite's own rule is by size, and in a small world can take hours.
const FOLD_INTERVAL: Duration = Duration::from_secs(30);

/// How long a mending waits for a gap between a writer's transactions.
const MENDING_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// It has the lock.
    Writer,
    Mender,
}

#[derive(Debug)]
pub(super) struct Writable {
    /// It is missing from the loss of a log until connecting again has succeeded.
    link: Option<Link>,
    role: Role,
    files: Files,
    file: FileId,
    /// As of the last transaction. SQLite changes it when another connection commits.
    data_version: Option<i64>,
    folded_at: Option<Instant>,
}

impl Writable {
    /// Also gives what there is to repair.
    pub(super) fn open(files: &Files, role: Role) -> Result<(Self, Findings), Failure> {
        let file = files.sole_id()?;
        // Merely closing a connection that can write may change the file, so a reader vets it.
        let (reader, findings) = Reader::vet(files)?;
        drop(reader);
        let link = connect::writer(files)?;
        if role == Role::Mender {
            link.busy_timeout(MENDING_PATIENCE)?;
        }
        let (link, files) = (Some(link), files.clone());
        Ok((Self { link, role, files, file, data_version: None, folded_at: None }, findings))
    }

    /// The connection, once it has a log that others can find.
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
            files.check_id(file)?;
            transaction.commit()?;
            Ok(outcome)
        };
        let outcome = attempt();
        if outcome.as_ref().is_err_and(Failure::may_be_out_of_room) {
            // Once the log is folded into the database, the next try writes over it and needs no more
            // room. SQLite itself does that only after a commit, and none might ever fit.
            let _ = fold(connection, "PASSIVE");
        }
        self.data_version = version.or(self.data_version);
        let outcome = outcome?;
        // The commit is not durable if its log was deleted meanwhile.
        self.connection()?;
        Ok(outcome)
    }

    /// Folds the log into the database after the first checkpoint, so that the database alone is never
    /// taken for a new world, and from time to time after that. A failure loses nothing.
    pub(super) fn fold_if_due(&mut self) {
        if self.folded_at.is_none_or(|time| time.elapsed() >= FOLD_INTERVAL)
            && self.link.as_ref().is_some_and(|link| matches!(fold(link, "PASSIVE"), Ok(true)))
        {
            self.folded_at = Some(Instant::now());
        }
    }

    /// Folds a log that has lost its name into the database, through the descriptor that SQLite still has.
    fn rescue_log(&self, link: &Link) -> Result<(), Failure> {
        // Whatever lies beside another database is that one's.
        self.files.check_id(self.file)?;
        // A log in its place is a stale copy, unless another connection has committed to it. Only an index
        // that both share can tell, and that would then point at the wrong pages of this log.
        let is_superseded = link.has_rival_log()?
            && (link.has_lost_index()? || data_version(link).ok() != self.data_version);
        if self.role == Role::Mender || is_superseded {
            return Err(Failure::LogLost);
        }
        link.remove_rivals()?;
        fold(link, "TRUNCATE")?.then_some(()).ok_or(Failure::LogLost)
    }
}

impl Drop for Writable {
    /// SQLite folds the log at a close only if no other connection is open, such as the dashboard's.
    fn drop(&mut self) {
        let Some(link) = &self.link else { return };
        match link.has_lost_log() {
            Ok(true) => _ = self.rescue_log(link),
            Ok(false) => _ = fold(link, "PASSIVE"),
            Err(_) => {}
        }
    }
}

/// Copies the log's pages into the database, and says whether that took all of them. A reader keeps back
/// those that are newer than its cut.
fn fold(connection: &Connection, mode: &str) -> Result<bool, Failure> {
    let sql = format!("PRAGMA wal_checkpoint({mode})");
    let (is_blocked, pages, folded): (bool, i64, i64) =
        connection.query_row(&sql, [], |row| row.try_into())?;
    Ok(!is_blocked && pages == folded)
}

fn data_version(connection: &Connection) -> Result<i64, Failure> {
    Ok(connection.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?)
}
