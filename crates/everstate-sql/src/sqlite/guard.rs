//! Keeps a connection's file locks visible to other processes, whatever files its own process closes.
//!
//! SQLite says that a database is in use through two POSIX read locks, on the database and on the log's
//! index. A process loses all of its POSIX locks on a file when it closes any descriptor of that file, as
//! `fs::copy` does. The next program to open the database would see no other connection. It would truncate
//! the index, which this process has mapped, and delete the log as it closed.
//!
//! A guard has the same two locks as open file description locks, which last as long as their own
//! descriptor. See <https://sqlite.org/howtocorrupt.html> and `fcntl(2)`.

use std::{
    fs::{self, File},
    io, mem,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};

use super::{Files, files::FileId};

/// The start and the length of the bytes that every connection locks in the log's index, and in the
/// database. SQLite's file format fixes them.
const RANGES: [(libc::off_t, libc::off_t); 2] = [(128, 1), (0x4000_0002, 510)];

/// The descriptors of dropped guards. Closing them would release the locks of every other connection in this
/// process, so they stay open, for the next guard to use, until the log's index is deleted.
static IDLE: Mutex<Vec<Descriptors>> = Mutex::new(Vec::new());

/// The open files, in the order of [`RANGES`]. The database's is missing if it could not be opened.
type Descriptors = Vec<File>;

#[derive(Debug)]
pub(super) struct Guard(Descriptors);

impl Guard {
    /// Guards a connection that has just read through the log's index. Locks nothing if there is no index
    /// that this process may write to, since SQLite then has no lock on that either.
    pub(super) fn take(files: &Files) -> Self {
        let index = files.beside("-shm");
        let guard = Self(reuse(&index, &files.database).unwrap_or_else(|| {
            let Ok(index) = File::options().read(true).write(true).open(&index) else {
                return Vec::new();
            };
            [index].into_iter().chain(File::open(&files.database)).collect()
        }));
        if let Err(error) = guard.set(|lock| FcntlArg::F_OFD_SETLK(lock), libc::F_RDLCK) {
            tracing::debug!("{:?} has only SQLite's own locks: {error}", files.database);
        }
        guard
    }

    /// Replaces the guard's locks with SQLite's own, just before the connection closes. SQLite would
    /// otherwise take the guard for another connection, and not delete the log.
    pub(super) fn release(&self) {
        // This restores the POSIX locks, should they have been lost.
        let _ = self.set(|lock| FcntlArg::F_SETLK(lock), libc::F_RDLCK);
        let _ = self.set(|lock| FcntlArg::F_OFD_SETLK(lock), libc::F_UNLCK);
    }

    fn set(&self, command: fn(&libc::flock) -> FcntlArg<'_>, kind: libc::c_int) -> io::Result<()> {
        let mut outcome = Ok(());
        for (file, (l_start, l_len)) in self.0.iter().zip(RANGES) {
            let (l_type, l_whence) = (kind as _, libc::SEEK_SET as _);
            let lock = libc::flock { l_type, l_whence, l_start, l_len, l_pid: 0 };
            outcome = outcome.and(fcntl(file, command(&lock)).map(drop));
        }
        Ok(outcome?)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let is_linked = |index: &File| index.metadata().is_ok_and(|index| index.nlink() > 0);
        let mut idle = idle();
        idle.push(mem::take(&mut self.0));
        idle.retain(|descriptors| descriptors.first().is_some_and(is_linked));
    }
}

fn reuse(index: &Path, database: &Path) -> Option<Descriptors> {
    let id = |metadata: io::Result<fs::Metadata>| metadata.ok().as_ref().map(FileId::of);
    let wanted = [index, database].map(|path| id(fs::metadata(path)));
    let is_wanted = |files: &Descriptors| files.iter().map(|file| id(file.metadata())).eq(wanted);
    let mut idle = idle();
    let position = idle.iter().position(is_wanted)?;
    Some(idle.swap_remove(position))
}

fn idle() -> MutexGuard<'static, Vec<Descriptors>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}
