//! The limit on the memory that a file takes while it is read.

use std::sync::atomic::{AtomicU64, Ordering};

use super::FileErrorKind;

/// The bytes that each entity counts towards the limit of a load, besides its contents.
pub(super) const ENTITY_COST: u64 = 1 << 10;

/// Counts the memory that a file's records take, and fails once it is over the limit.
pub(super) struct Budget {
    limit: u64,
    spent: AtomicU64,
}

impl Budget {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, spent: 0.into() }
    }

    pub(super) fn spend(&self, bytes: u64) -> Result<(), FileErrorKind> {
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        self.has_room(0)
    }

    /// Checks that `bytes` more would fit, without counting them. It is for memory that is freed at once.
    pub(super) fn has_room(&self, bytes: u64) -> Result<(), FileErrorKind> {
        match self.spent.load(Ordering::Relaxed).saturating_add(bytes) > self.limit {
            true => Err(FileErrorKind::TooLarge(self.limit)),
            false => Ok(()),
        }
    }
}
