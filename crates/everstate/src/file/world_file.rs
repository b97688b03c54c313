//! Opens a world file. Its errors name the path, and an intact earlier generation if there is one.

use std::{
    fmt,
    io::{self, Read},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use super::{
    FileError, FileErrorKind, Header, disk::RealDisk, read::FileReader, save_path::SavePath,
};
use crate::{durable::retry_while_in_use, record::Record};

/// A world file that is being read, with none of the game's types.
///
/// ```no_run
/// let file = everstate::file::WorldFile::open("slot-1.world")?;
/// println!("{}: {} entities", file.header().metadata, file.header().entities);
/// # Ok::<(), everstate::file::FileError>(())
/// ```
pub struct WorldFile {
    path: PathBuf,
    pub(super) reader: FileReader,
    is_on_disk: bool,
}

impl fmt::Debug for WorldFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WorldFile").field("path", &self.path).finish_non_exhaustive()
    }
}

impl WorldFile {
    /// Opens a file and reads only its header, so the rest may still turn out to be damaged.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read, is of a newer format, or has a damaged header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        Self::from_opened(path.as_ref(), RealDisk::open_any(path.as_ref()))
    }

    /// Like [`open`](Self::open), but blocks and retries while another program has the file open.
    pub(super) fn open_with_retries(path: &Path) -> Result<Self, FileError> {
        Self::from_opened(path, retry_while_in_use(|| RealDisk::open_any(path)))
    }

    fn from_opened(
        path: &Path,
        opened: io::Result<impl Read + Send + 'static>,
    ) -> Result<Self, FileError> {
        let opened = opened.map_err(|error| FileError::new(path, error));
        let file = opened.and_then(|file| Self::from_reader(path, file)).map_err(with_previous)?;
        Ok(Self { is_on_disk: true, ..file })
    }

    /// Like [`open`](Self::open). `name` stands for the path in errors.
    ///
    /// # Errors
    ///
    /// Fails as `open` does.
    pub fn from_reader(
        name: impl AsRef<Path>,
        reader: impl Read + Send + 'static,
    ) -> Result<Self, FileError> {
        let reader = FileReader::new(reader).map_err(|kind| FileError::new(name.as_ref(), kind))?;
        Ok(Self { path: name.as_ref().to_owned(), reader, is_on_disk: false })
    }

    /// The file's header.
    pub fn header(&self) -> &Header {
        &self.reader.header
    }

    /// Refuses a file whose records take more memory than `bytes`. The default is
    /// [`DEFAULT_LIMIT`](super::DEFAULT_LIMIT).
    #[must_use]
    pub fn limit(mut self, bytes: u64) -> Self {
        self.reader.limit = bytes;
        self
    }

    /// Calls `visit` with every record, as a store would have it, in the order of the file.
    ///
    /// # Errors
    ///
    /// Fails if the file is damaged, which may be found only after some records have been visited.
    pub fn records(
        mut self,
        visit: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), FileError> {
        self.reader.records(visit).map_err(|kind| self.error(kind))
    }

    pub(super) fn error(&self, kind: FileErrorKind) -> FileError {
        let error = FileError::new(&self.path, kind);
        if self.is_on_disk { with_previous(error) } else { error }
    }
}

fn with_previous(error: FileError) -> FileError {
    if !(matches!(error.kind, FileErrorKind::Damaged { .. }) || error.kind.is_missing()) {
        return error;
    }
    let found = SavePath::at(&error.path).ok().and_then(|path| path.previous());
    FileError { previous: found.map(|found| SavePath::spell(found, &error.path)), ..error }
}
