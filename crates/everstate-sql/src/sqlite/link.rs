//! A connection that knows which log it has open.
//!
//! On Unix a file can be deleted while it is open. SQLite does not notice, and goes on using a log that
//! no other connection, and no later one, can find.

use std::{
    fs, io,
    ops::{Deref, DerefMut},
    path::PathBuf,
};

use rusqlite::{Connection, config::DbConfig};

#[cfg(any(target_os = "android", target_os = "linux"))]
use super::guard::Guard;
use super::{
    Files,
    files::{CAN_LOSE_NAME, FileId, found},
};

#[derive(Debug)]
pub(super) struct Link {
    // Fields drop in order, so the guard's descriptors outlast the connection.
    connection: Connection,
    #[cfg(any(target_os = "android", target_os = "linux"))]
    guard: Option<Guard>,
    /// The paths of the log and of its index, each with the id of the file that was there on connecting.
    log: Vec<(PathBuf, Option<FileId>)>,
}

impl Link {
    /// Takes a connection that has read from its database, and so has opened the log.
    pub(super) fn new(connection: Connection, files: &Files) -> io::Result<Self> {
        let mut link = Self::without_log(connection);
        #[cfg(any(target_os = "android", target_os = "linux"))]
        {
            link.guard = Some(Guard::take(files));
        }
        if CAN_LOSE_NAME {
            for path in ["-wal", "-shm"].map(|suffix| files.beside(suffix)) {
                let id = FileId::at(&path)?;
                link.log.push((path, id));
            }
        }
        Ok(link)
    }

    /// Takes a connection that reads without sharing the log's index.
    pub(super) fn without_log(connection: Connection) -> Self {
        Self {
            connection,
            #[cfg(any(target_os = "android", target_os = "linux"))]
            guard: None,
            log: Vec::new(),
        }
    }

    /// Whether the log or its index has been deleted, moved or replaced.
    pub(super) fn has_lost_log(&self) -> io::Result<bool> {
        for (path, id) in &self.log {
            if FileId::at(path)? != *id {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn has_lost_index(&self) -> io::Result<bool> {
        let Some((path, id)) = self.log.last() else { return Ok(false) };
        Ok(FileId::at(path)? != *id)
    }

    /// Whether a different, non-empty log has replaced this connection's.
    pub(super) fn has_replacement_log(&self) -> io::Result<bool> {
        let Some((path, id)) = self.log.first() else { return Ok(false) };
        let rival = found(fs::metadata(path))?.filter(|log| Some(FileId::of(log)) != *id);
        Ok(rival.is_some_and(|log| log.len() > 0))
    }

    /// Deletes whatever has replaced the log or its index.
    pub(super) fn remove_replacements(&self) -> io::Result<()> {
        for (path, id) in &self.log {
            if FileId::at(path)? != *id {
                found(fs::remove_file(path))?;
            }
        }
        Ok(())
    }
}

impl Deref for Link {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Link {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // On close SQLite would apply its lost log, and then delete by name another connection's log.
        if self.has_lost_log().unwrap_or(true) {
            let _ = self.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
        #[cfg(any(target_os = "android", target_os = "linux"))]
        if let Some(guard) = &self.guard {
            guard.release();
        }
    }
}
