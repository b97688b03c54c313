//! The errors of a SQLite store, and their messages.

use std::{
    io,
    path::{Path, PathBuf},
};

use everstate::store::StoreError;
use rusqlite::{ErrorCode, ffi};

use super::VERSION;
use crate::row::DamagedRow;

/// Each message is printed after the store's path.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    /// A refusal by the epoch rules, or the caller's own error. Both are passed on unchanged.
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("does not exist; check the path")]
    Missing,
    #[error("exists already, and was left as it is; name a new file")]
    Exists,
    #[error("is in a folder that does not exist; check the path, or create the folder")]
    NoFolder,
    #[error("is not a regular file; name a file, such as world.db")]
    NotAFile,
    #[error("is not a SQLite database, or its header is damaged; it was left as it is")]
    NotADatabase,
    #[error("is empty, or the database of another program; it was left as it is")]
    Foreign,
    #[error(
        "has format version {0}, and this build reads up to version {VERSION}; use a newer build"
    )]
    Newer(i32),
    #[error("is damaged: {0}; restore it from a backup")]
    Damaged(String),
    #[error(
        "is damaged: {0} differs from its entry in an index; a server or an import repairs that as it \
         opens the store"
    )]
    Disagreement(String),
    #[error(
        "is damaged: its records are not those of one checkpoint, as in a copy that was made without \
         its log while it was being written; put the log back, or restore a backup. To take the records \
         as they are, run the SQL `UPDATE writer SET total = NULL`"
    )]
    Mixed,
    #[error(transparent)]
    DamagedRow(#[from] DamagedRow),
    #[error("is in use by another writer, such as a running server; stop that one first")]
    Locked,
    #[error("cannot be locked through {0:?}: {1}")]
    Lock(PathBuf, io::Error),
    #[error(
        "is missing or empty, but its log {0:?} is still there; put the store back, or delete the \
         log to start a new world"
    )]
    OrphanedLog(PathBuf),
    #[cfg(unix)]
    #[error(
        "has another hard link, through which a second writer could damage it; replace it with a copy"
    )]
    HardLinked,
    #[error("was moved, replaced or deleted while it was open, so nothing more can be saved to it")]
    Gone,
    #[error(
        "had its log deleted or replaced while it was open, and another program is in the way of a new \
         one; close that program, or else open the store again"
    )]
    LogLost,
    #[error("is being read, which keeps its log from being emptied; try again")]
    LogInUse,
    #[error("changed while it was being read; try again")]
    Changed,
    #[error("was opened only for reading")]
    ReadOnly,
    #[error("was opened only for mending")]
    MendOnly,
    #[error("cannot be written; check its permissions")]
    Unwritable,
    #[error(
        "has no room for the index of its log: the disk is full, or a quota is used up; free some space"
    )]
    NoRoomForIndex,
    #[error("could not write {0:?}: {1}")]
    Write(String, rusqlite::Error),
    #[error("failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("failed: {0}")]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Failure {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase) => Self::NotADatabase,
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            // SQLite calls this a mere "disk I/O error".
            _ if error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::NoRoomForIndex
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl Failure {
    pub(super) fn at(self, path: &Path) -> StoreError {
        match self {
            Self::Store(error) => error,
            failure => StoreError::backend(format!("the store {path:?} {failure}")),
        }
    }

    /// Whether a file may have been unable to grow. SQLite reports an exceeded quota as a failed write.
    pub(super) fn may_be_out_of_room(&self) -> bool {
        let (Self::Sqlite(error) | Self::Write(_, error)) = self else { return false };
        let code = error.sqlite_extended_error_code();
        matches!(code, Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE))
    }

    /// Names the key that SQLite failed on.
    pub(super) fn writing(self, key: &str) -> Self {
        match self {
            Self::Sqlite(error) => Self::Write(key.to_owned(), error),
            failure => failure,
        }
    }
}
