//! Why a world was not saved.

use crate::{records::EncodeError, store::StoreError};

/// Why a checkpoint did not commit. No part of it was committed, and it is retried.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The store failed, or refused the checkpoint.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The file that the world runs on cannot be saved.
    #[cfg(feature = "files")]
    #[error(transparent)]
    File(crate::file::FileError),
    /// An entity cannot be made into a record.
    #[error(transparent)]
    Entity(#[from] EncodeError),
}
