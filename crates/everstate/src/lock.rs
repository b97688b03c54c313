//! The lock that keeps a second writer away from a file.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use same_file::Handle;

/// An operating system lock on a file of its own, which ends when its process does.
#[doc(hidden)]
#[derive(Debug)]
pub struct Lock {
    path: PathBuf,
    handle: Handle,
}

impl Lock {
    pub fn take(path: &Path) -> Result<Self, TryLockError> {
        loop {
            let file = File::options().create(true).truncate(false).write(true).open(path);
            let handle = file.and_then(Handle::from_file).map_err(TryLockError::Error)?;
            outwait_lookers(handle.as_file())?;
            let lock = Self { path: path.to_owned(), handle };
            // The last writer may have removed the file between its opening and its locking here.
            if lock.is_at(path).map_err(TryLockError::Error)? {
                return Ok(lock);
            }
        }
    }

    /// Whether a live process has the lock. Asking keeps nobody from taking it.
    pub fn is_taken(path: &Path) -> io::Result<bool> {
        match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            file => look(&file?),
        }
    }

    pub(crate) fn is_at(&self, path: &Path) -> io::Result<bool> {
        match Handle::from_path(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            other => Ok(other? == self.handle),
        }
    }
}

/// Whether a writer has locked the file. Finding that out takes a shared lock for a moment.
fn look(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => file.unlock().map(|()| false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Locks the file. A writer is an obstacle at once, and one who only looks after about five seconds.
fn outwait_lookers(file: &File) -> Result<(), TryLockError> {
    for _ in 0..5000 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if !look(file).map_err(TryLockError::Error)? => {
                thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
    Err(TryLockError::WouldBlock)
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays does no harm: only the lock on it counts.
        if self.is_at(&self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        let _ = self.handle.as_file().unlock();
    }
}
