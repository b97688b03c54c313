//! Why a world file was not saved or loaded.

use std::{
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{MAX_RECORD_SIZE, VERSION};
use crate::{evolution::Unreadable, records::EncodeError, store::StoreError};

/// Why a world file was not saved or loaded. The file, and the world, are as they were.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub struct FileError {
    /// The file, or the name that was given to a reader or a writer.
    pub path: PathBuf,
    /// What went wrong.
    pub kind: FileErrorKind,
    /// If the file is damaged or missing: the newest earlier generation, or finished draft, that is intact.
    pub previous: Option<PathBuf>,
}

impl FileError {
    /// An error about this file.
    pub fn new(path: &Path, kind: impl Into<FileErrorKind>) -> Self {
        Self { path: path.to_owned(), kind: kind.into(), previous: None }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.kind)?;
        let previous = self.previous.as_ref().map(|path| path.display());
        previous.map_or(Ok(()), |path| write!(f, "; the earlier generation {path} is whole"))
    }
}

/// What went wrong with a world file.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum FileErrorKind {
    /// The file cannot be opened, read or written.
    #[error("{0}")]
    Io(Arc<io::Error>),
    /// The file is truncated, has changed bytes, or is not a world file.
    #[error("it is damaged at byte {offset}: {cause}")]
    #[non_exhaustive]
    Damaged {
        /// The offset at which the damaged part begins.
        offset: u64,
        /// What is wrong with that part.
        cause: String,
    },
    /// A newer build wrote the file, in this version of the format.
    #[error("it has format version {0}, and this build reads up to version {VERSION}")]
    Newer(u32),
    /// The file's records take more memory than this limit, in bytes.
    #[error("its records take more than the limit of {0} bytes")]
    TooLarge(u64),
    /// An entity's record is too large, as it has millions of references, or many to long keys.
    #[error(
        "the entity {key:?} cannot be saved: with its references it takes {size} bytes of JSON, over \
         the limit of {MAX_RECORD_SIZE}"
    )]
    #[non_exhaustive]
    RecordTooLarge {
        /// The entity's key.
        key: String,
        /// The bytes that its record would take.
        size: usize,
    },
    /// A save found a file at its path that it cannot read, and so must not replace.
    #[error("it is left as it is until it is recovered or removed, since {0}")]
    InTheWay(Box<FileErrorKind>),
    /// A save is finished, but its draft could not be renamed, as when another program keeps the file
    /// open. The draft stays until a later save succeeds, and a world that runs on the file starts from it.
    #[error("the save is whole in {}, but cannot be renamed from there: {cause}", draft.display())]
    #[non_exhaustive]
    Draft {
        /// The finished save, which is a world file.
        draft: PathBuf,
        /// Why the rename failed.
        cause: Arc<io::Error>,
    },
    /// Another world runs on the file, or is saving to it.
    #[error("another world is using it")]
    Locked,
    /// An entity cannot be written.
    #[error(transparent)]
    Entity(Box<EncodeError>),
    /// A required record cannot be read: a resource's, or any record in a strict load.
    #[error("{key:?} cannot be restored: {cause}")]
    #[non_exhaustive]
    Record {
        /// The key of the record.
        key: String,
        /// What is wrong with the record.
        cause: Box<Unreadable>,
    },
    /// The world has a store, and the records that are not in play cannot be read from it.
    #[error("the rest of the world cannot be read from its store: {0}")]
    Store(Box<StoreError>),
    /// The file was to replace a world that has a store, whose other records would remain.
    #[error(
        "it cannot replace a world that has a store: add a copy, or import it into a new store"
    )]
    HasStore,
    /// The world was set to run on both a file and a store.
    #[error("a world runs on a store or on a file, and this one was given both: leave one out")]
    BesideStore,
    /// No world is open, or this is a client.
    #[error(
        "only a server or a host can save and load, in a world that is open: to start from a file, open a world with it"
    )]
    NotOpen,
    /// The game's own code panicked, such as its writer or a serializer.
    #[error("the game's code panicked while it was being written or read")]
    Panicked,
}

impl FileErrorKind {
    pub(super) fn damaged(offset: u64, cause: impl fmt::Display) -> Self {
        Self::Damaged { offset, cause: cause.to_string() }
    }

    pub(super) fn draft(draft: &Path, cause: io::Error) -> Self {
        Self::Draft { draft: draft.to_owned(), cause: cause.into() }
    }

    /// What a browser's storage has thrown.
    #[cfg(target_family = "wasm")]
    pub(super) fn thrown(thrown: wasm_bindgen::JsValue) -> Self {
        match crate::runtime::browser::io_error(thrown) {
            error if error.kind() == io::ErrorKind::WouldBlock => Self::Locked,
            error => error.into(),
        }
    }

    pub(super) fn is_missing(&self) -> bool {
        matches!(self, Self::Io(error) if error.kind() == io::ErrorKind::NotFound)
    }
}

impl From<io::Error> for FileErrorKind {
    fn from(error: io::Error) -> Self {
        Self::Io(error.into())
    }
}

impl From<EncodeError> for FileErrorKind {
    fn from(error: EncodeError) -> Self {
        Self::Entity(error.into())
    }
}
