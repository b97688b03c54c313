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
