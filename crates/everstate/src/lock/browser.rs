//! A lock among the pages of one site.

use std::{fs::TryLockError, io, path::Path};

use crate::runtime::browser;

/// A Web Lock, which is released when its page closes.
#[doc(hidden)]
#[derive(Debug)]
pub struct Lock(String);

impl Lock {
    pub fn take(path: &Path) -> Result<Self, TryLockError> {
        let name = browser::name(path);
        if browser::lock(&name) { Ok(Self(name)) } else { Err(TryLockError::WouldBlock) }
    }

    pub fn is_taken(path: &Path) -> io::Result<bool> {
        Ok(browser::is_locked(&browser::name(path)))
    }

    #[cfg(feature = "files")]
    pub(crate) fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(self.0 == browser::name(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        browser::unlock(&self.0);
    }
}
