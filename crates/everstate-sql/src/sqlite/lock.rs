//! The lock that keeps a second writer out.

use std::fs::TryLockError;

pub(super) use everstate::__private::Lock;

use super::{Failure, Files};

pub(super) fn take(files: &Files) -> Result<Lock, Failure> {
    let path = files.beside("-lock");
    Lock::take(&path).map_err(|error| match error {
        TryLockError::WouldBlock => Failure::Locked,
        TryLockError::Error(error) => Failure::Lock(path, error),
    })
}

pub(super) fn is_taken(files: &Files) -> Result<bool, Failure> {
    let path = files.beside("-lock");
    Lock::is_taken(&path).map_err(|error| Failure::Lock(path, error))
}
