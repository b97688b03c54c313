//! The lock that keeps a second writer out.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use same_file::Handle;

use super::{Failure, Files, files::found};

/// An operating system lock on a file beside the database, which ends when its process does.
#[derive(Debug)]
pub(super) struct Lock {
    path: PathBuf,
    handle: Handle,
}

impl Lock {
    pub(super) fn take(files: &Files) -> Result<Self, Failure> {
        let path = files.beside("-lock");
        loop {
            match try_lock(&path) {
                Ok(Some(handle)) => return Ok(Self { path, handle }),
                Ok(None) => {}
                Err(TryLockError::WouldBlock) => return Err(Failure::Locked),
                Err(TryLockError::Error(error)) => return Err(Failure::Lock(path, error)),
            }
        }
    }
}

/// Gives `None` if the last writer removed the file between its opening and its locking here.
fn try_lock(path: &Path) -> Result<Option<Handle>, TryLockError> {
    let handle = File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(path)
        .and_then(Handle::from_file)
        .map_err(TryLockError::Error)?;
    handle.as_file().try_lock()?;
    let current = is_at(&handle, path).map_err(TryLockError::Error)?;
    Ok(current.then_some(handle))
}

fn is_at(handle: &Handle, path: &Path) -> io::Result<bool> {
    Ok(found(Handle::from_path(path))?.as_ref() == Some(handle))
}

impl Drop for Lock {
    fn drop(&mut self) {
        // A file that stays does no harm: only the lock on it counts.
        if is_at(&self.handle, &self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        let _ = self.handle.as_file().unlock();
    }
}
