//! How a writer and a reader each connect to the file.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags};

use super::{
    Failure, Files,
    audit::{Findings, audit},
    link::Link,
    schema,
};

fn connect(path: impl AsRef<Path>, flags: OpenFlags) -> Result<Connection, Failure> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(96);
    // `fullfsync` is for macOS, where a plain fsync leaves the data in the drive's cache.
    connection.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA fullfsync = ON;")?;
    Ok(connection)
}

/// Connects to a file that exists, with commits that are durable.
pub(super) fn durable(path: &Path) -> Result<Connection, Failure> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if connection.is_readonly(MAIN_DB)? {
        return Err(Failure::Unwritable);
    }
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;")?;
    Ok(connection)
}

/// Connects to read, with one of SQLite's URI parameters.
fn read_only(path: &Path, parameter: &str) -> Result<Connection, Failure> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    connect(format!("file:{path}?{parameter}"), flags)
}

pub(super) fn writer(files: &Files) -> Result<Link, Failure> {
    let connection = durable(&files.database)?;
    use_log(&connection)?;
    connection.pragma_update(None, "journal_size_limit", 64 << 20)?;
    // The first read makes the log and its index.
    connection.execute_batch("PRAGMA schema_version")?;
    Ok(Link::new(connection, files)?)
}

/// Turns on the write-ahead log, a setting that persists in the file.
pub(super) fn use_log(connection: &Connection) -> Result<(), Failure> {
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        let cause = "its file system cannot hold a write-ahead log; move it to a local disk";
        return Err(std::io::Error::other(cause).into());
    }
    Ok(())
}

/// A connection that leaves the files as it found them.
#[derive(Debug)]
pub(super) struct Reader {
    connection: Link,
    /// When the file was last changed, if it is being read without SQLite's locks.
    unlocked_since: Option<SystemTime>,
}

impl Reader {
    /// Fails if an index is damaged, since it would hide records and a reader cannot repair it.
    pub(super) fn open(files: &Files) -> Result<Self, Failure> {
        let (reader, findings) = Self::open_checked(files)?;
        findings.disagreement.map_or(Ok(reader), |row| Err(Failure::Disagreement(row)))
    }

    /// Checks the whole file, and fails for any damage to its structure that cannot be repaired.
    pub(super) fn open_checked(files: &Files) -> Result<(Self, Findings), Failure> {
        let metadata = files.metadata()?.ok_or(Failure::Missing)?;
        if metadata.len() == 0 {
            // SQLite would delete a log that it finds beside an empty file.
            return Err(Failure::Foreign);
        }
        let is_closed = !has_log_or_journal(files)?;
        let mut reader = match locking_reader(files) {
            Ok(Some(connection)) => {
                Self { connection: Link::new(connection, files)?, unlocked_since: None }
            }
            Ok(None) => Self {
                connection: Link::without_log(read_only(&files.database, "immutable=1")?),
                unlocked_since: Some(metadata.modified()?),
            },
            // With `readonly_shm`, SQLite keeps the log's index in memory until a writer creates the file.
            Err(Failure::NoRoomForIndex) => Self {
                connection: Link::without_log(read_only(&files.database, "readonly_shm=1")?),
                unlocked_since: None,
            },
            Err(failure) => return Err(failure),
        };
        let findings = reader.read(files, |connection| {
            let connection = connection.transaction()?;
            let format = schema::check(&connection)?;
            // SQLite reads what is missing from the last page as zeros. A log may still have that page.
            let page: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0))?;
            match is_closed && !metadata.len().is_multiple_of(page.into()) {
                true => Err(Failure::Damaged("it ends inside a page".into())),
                false => audit(&connection, format),
            }
        })?;
        Ok((reader, findings))
    }

    pub(super) fn with<T>(
        &mut self,
        files: &Files,
        read: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        // The writer has switched to another log, or is about to.
        if self.connection.has_lost_log()? {
            *self = Self::open(files)?;
        }
        self.read(files, read)
    }

    fn read<T>(
        &mut self,
        files: &Files,
        read: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let outcome = read(&mut self.connection);
        if let Some(since) = self.unlocked_since {
            let modified = files.metadata()?.ok_or(Failure::Missing)?.modified()?;
            if modified != since || files.beside("-wal").try_exists()? {
                return Err(Failure::Changed);
            }
        }
        outcome
    }
}

fn has_log_or_journal(files: &Files) -> Result<bool, Failure> {
    Ok(files.beside("-wal").try_exists()? || files.beside("-journal").try_exists()?)
}

/// Connects with SQLite's locks. Returns `None` if they need files that this process cannot create and remove.
fn locking_reader(files: &Files) -> Result<Option<Connection>, Failure> {
    // A writable connection would apply the log or the journal to the database file.
    if has_log_or_journal(files)? {
        let connection = connect(&files.database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // The first read creates the log's index.
        connection.execute_batch("PRAGMA schema_version")?;
        return Ok(Some(connection));
    }
    // Any connection makes an empty log and its index. Only one that can write removes them again.
    let connection = connect(&files.database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if connection.is_readonly(MAIN_DB)? {
        return Ok(None);
    }
    match connection.execute_batch("PRAGMA query_only = ON; PRAGMA schema_version;") {
        Ok(()) => Ok(Some(connection)),
        Err(error) => match error.sqlite_error_code() {
            Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Ok(None),
            _ => Err(error.into()),
        },
    }
}
