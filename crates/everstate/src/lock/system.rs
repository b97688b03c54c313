//! A lock of the operating system's.

#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use same_file::Handle;
use xxhash_rust::xxh3::xxh3_64;

use crate::durable::{is_unsupported, retry_while_in_use};

/// How many times taking a lock is tried if its file keeps being replaced.
const ATTEMPTS: usize = 1000;

#[derive(Debug, Clone, Copy)]
enum Operation {
    Exclusive,
    Shared,
    Unlock,
}

/// Locks or unlocks a file without waiting. Tests replace it to simulate a file system with no locks.
type Locker = fn(&File, Operation) -> Result<(), TryLockError>;

/// An operating system lock on a file of its own, released when its process ends.
///
/// Where the file system has no locks, as some network shares and memory cards do not, a file in the temporary
/// folder is locked instead. That keeps out the other writers on this machine.
#[doc(hidden)]
#[derive(Debug)]
pub struct Lock {
    path: PathBuf,
    handle: Handle,
    // Dropped last, so that the lock file is deleted before the next writer can take the lock.
    _stand_in: Option<Box<Lock>>,
}

impl Lock {
    pub fn take(path: &Path) -> Result<Self, TryLockError> {
        Self::take_with(path, system_lock, true)
    }

    fn take_with(path: &Path, locker: Locker, may_stand_in: bool) -> Result<Self, TryLockError> {
        let mut options = File::options();
        // NFS grants a shared lock only on a file that can be read.
        options.create(true).truncate(false).read(true).write(true);
        for _ in 0..ATTEMPTS {
            let file = retry_while_in_use(|| options.open(path));
            let handle = file.and_then(Handle::from_file).map_err(TryLockError::Error)?;
            let stand_in = match lock_exclusive(handle.as_file(), locker) {
                Ok(()) => None,
                Err(TryLockError::Error(error)) if may_stand_in && is_unsupported(&error) => {
                    let stand_in = stand_in_path(path).map_err(TryLockError::Error)?;
                    Some(Self::take_with(&stand_in, system_lock, false)?.into())
                }
                Err(error) => return Err(error),
            };
            let lock = Self { path: path.to_owned(), handle, _stand_in: stand_in };
            // The previous writer may have deleted the file after it was opened here and before it was locked.
            if lock.is_at(path).map_err(TryLockError::Error)? {
                return Ok(lock);
            }
        }
        Err(TryLockError::Error(io::Error::other("the lock's file keeps being replaced")))
    }

    /// Whether a live process has the lock. The check does not keep anyone from taking it.
    pub fn is_taken(path: &Path) -> io::Result<bool> {
        Self::is_taken_with(path, system_lock)
    }

    fn is_taken_with(path: &Path, locker: Locker) -> io::Result<bool> {
        let look_at = |path: &Path, locker| match retry_while_in_use(|| File::open(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => look(&file?, locker),
        };
        match look_at(path, locker) {
            Err(error) if is_unsupported(&error) => look_at(&stand_in_path(path)?, system_lock),
            answer => answer,
        }
    }

    pub(crate) fn is_at(&self, path: &Path) -> io::Result<bool> {
        match retry_while_in_use(|| Handle::from_path(path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => Ok(other? == self.handle),
        }
    }
}

/// The file that is locked instead of one that cannot be. Every spelling of `path`'s folder maps to the same.
fn stand_in_path(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let folder = fs::canonicalize(folder.unwrap_or(Path::new(".")))?;
    let real = folder.join(path.file_name().unwrap_or_default());
    let hash = xxh3_64(real.as_os_str().as_encoded_bytes());
    Ok(env::temp_dir().join(format!("everstate-{hash:016x}.lock")))
}

/// Calls `flock` directly. The standard library does too, but before Rust 1.98 not on Android.
#[cfg(unix)]
fn system_lock(file: &File, operation: Operation) -> Result<(), TryLockError> {
    use rustix::{fs::FlockOperation, io::Errno};

    let operation = match operation {
        Operation::Exclusive => FlockOperation::NonBlockingLockExclusive,
        Operation::Shared => FlockOperation::NonBlockingLockShared,
        Operation::Unlock => FlockOperation::Unlock,
    };
    rustix::io::retry_on_intr(|| rustix::fs::flock(file, operation)).map_err(|code| match code {
        Errno::WOULDBLOCK => TryLockError::WouldBlock,
        code => TryLockError::Error(code.into()),
    })
}

#[cfg(not(unix))]
fn system_lock(file: &File, operation: Operation) -> Result<(), TryLockError> {
    /// The standard library unlocks twice. Wine returns this error the second time, and Windows another one.
    const LOCK_VIOLATION: i32 = 33;

    match operation {
        Operation::Exclusive => file.try_lock(),
        Operation::Shared => file.try_lock_shared(),
        Operation::Unlock => match file.unlock() {
            Err(error) if error.raw_os_error() == Some(LOCK_VIOLATION) => Ok(()),
            result => result.map_err(TryLockError::Error),
        },
    }
}

/// Whether a writer has locked the file. Finding that out takes a shared lock for a moment.
fn look(file: &File, locker: Locker) -> io::Result<bool> {
    match locker(file, Operation::Shared).and_then(|()| locker(file, Operation::Unlock)) {
        Ok(()) => Ok(false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Locks the file exclusively. Fails at once if a writer has it, but waits about five seconds for shared locks.
fn lock_exclusive(file: &File, locker: Locker) -> Result<(), TryLockError> {
    for _ in 0..5000 {
        match locker(file, Operation::Exclusive) {
            Err(TryLockError::WouldBlock)
                if !look(file, locker).map_err(TryLockError::Error)? =>
            {
                thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
    Err(TryLockError::WouldBlock)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A lock file that is left behind does no harm: only the lock on it counts.
        if self.is_at(&self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        let _ = system_lock(self.handle.as_file(), Operation::Unlock);
    }
}
