//! The errors of a PostgreSQL store, and their messages.

use std::{error::Error, io, iter};

use everstate::store::StoreError;
use tokio_postgres::error::SqlState;

use super::{Settings, VERSION};
use crate::row::DamagedRow;

/// Each message is printed after the name of the store.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// A refusal by the epoch rules, or the caller's own error. Both are passed on unchanged.
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    /// The connection is unusable, but a new one may work.
    #[error("lost its connection: {0}")]
    Lost(String),
    #[error("{0}; the last write may or may not have been committed")]
    Unsettled(Box<Failure>),
    #[error("lost its connection during the import, and has none of it ({0}); try again")]
    ImportCut(String),
    #[error("is on PostgreSQL {0}; use version 14 or later")]
    OldServer(String),
    #[error("is in a database with the encoding {0}; use one that was created with UTF8")]
    Encoding(String),
    #[error("does not exist; check the database and the world in the URL")]
    Missing,
    #[error("exists already, and was left as it is; name a new world, with world=NAME in the URL")]
    Exists,
    #[error("is a schema with the tables of another program; it was left as it is")]
    Foreign,
    #[error("has format version {0}, and this build knows none after {VERSION}; use a newer build")]
    Newer(i32),
    #[error("is damaged: {0}; restore it from a backup")]
    Damaged(String),
    #[error(transparent)]
    DamagedRow(#[from] DamagedRow),
    #[error(
        "is in use by another writer, such as a running server; stop that one first, or if its \
         machine has died, try again in a few seconds. Servers share a world only if each has a \
         worker's name"
    )]
    Held,
    #[error(
        "has live workers, such as {0:?}; stop them first, or if they have died, try again when \
         their leases have run out. A dedicated server joins them if it has a worker's name"
    )]
    Workers(String),
    #[error(
        "has live workers of an earlier release, such as {0:?}, and cannot be upgraded under them; stop \
         them all first, or if they have died, try again when their leases have run out"
    )]
    EarlierWorkers(String),
    #[error("is still being upgraded by another worker; try again once that one has started")]
    Upgrading,
    #[error(
        "cannot be upgraded to format version {VERSION}, and was left as it is: {}. That takes the role \
         which owns its tables, and a moment in which nothing reads them",
        describe(.0)
    )]
    Upgrade(tokio_postgres::Error),
    #[error("was opened for a worker, which cannot write before it has joined")]
    NotJoined,
    #[error(
        "was opened for a worker, which cannot import; stop the workers and import without one"
    )]
    WorkerImport,
    #[error("kept changing under other workers; try again")]
    Contended,
    #[error("was opened only for reading")]
    ReadOnly,
    #[error("was opened only for mending")]
    MendOnly,
    #[error("could not write {}: {}", .0, describe(.1))]
    Write(String, tokio_postgres::Error),
    #[error("failed: {}", describe(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error("failed: {0}")]
    Io(#[from] io::Error),
}

/// Runs `attempt`, and runs it once more if the connection is lost.
pub(super) fn retry_if_lost<T>(
    mut attempt: impl FnMut() -> Result<T, Failure>,
) -> Result<T, Failure> {
    match attempt() {
        Err(Failure::Lost(_)) => attempt(),
        outcome => outcome,
    }
}

impl Failure {
    pub(super) fn at(self, settings: &Settings) -> StoreError {
        match self {
            Self::Store(error) => error,
            failure => StoreError::backend(format!("{settings} {failure}")),
        }
    }

    /// Whether the transaction conflicted with another, and so may succeed on a retry. A unique violation
    /// counts, since two transactions that add the same layout cause one.
    pub(super) fn is_contention(&self) -> bool {
        let (Self::Postgres(error) | Self::Write(_, error)) = self else {
            return matches!(self, Self::Contended);
        };
        let codes = [
            SqlState::LOCK_NOT_AVAILABLE,
            SqlState::T_R_DEADLOCK_DETECTED,
            SqlState::UNIQUE_VIOLATION,
        ];
        error.code().is_some_and(|code| codes.contains(code))
    }

    /// Names the batch of keys that the server refused.
    pub(super) fn writing(self, first: &str, count: usize) -> Self {
        let keys = match count {
            1 => format!("{first:?}"),
            _ => format!("{first:?} or one of the {} keys after it", count - 1),
        };
        match self {
            Self::Postgres(error) => Self::Write(keys, error),
            failure => failure,
        }
    }
}

/// Formats an error with its causes. The driver's own message is only a category, such as "db error".
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    if let Some(error) = error.as_db_error() {
        return error.message().to_owned();
    }
    let causes = iter::successors(Some(error as &dyn Error), |&error| error.source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}
