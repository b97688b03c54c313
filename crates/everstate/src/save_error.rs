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
    /// The checkpoint was asked for while a rewind had the whole world out of play. It is not tried again.
    #[error("what was done while the world was being rewound has been dropped")]
    Rewound,
    /// An entity cannot be made into a record.
    #[error(transparent)]
    Entity(#[from] EncodeError),
}
