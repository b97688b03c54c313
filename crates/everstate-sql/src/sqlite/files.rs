//! The files of a store.
//!
//! Only SQLite may open the database: on Unix, closing any descriptor of a file drops every lock that SQLite
//! has on it in the whole process, and not every system has a guard against that. So this module uses only
//! names and metadata.

use std::{
    fs::{self, Metadata},
    io::{self, ErrorKind},
    path::{self, Path, PathBuf},
};

use everstate::store::StoreError;

use super::Failure;

#[derive(Debug, Clone)]
pub(super) struct Files {
    /// Absolute and free of symbolic links, so that every way to name a store leads to one lock.
    pub(super) database: PathBuf,
}

/// Whether an open file can lose its name. Where it cannot, no commit looks at the files: under Wine each look at a
/// locked file leaks a descriptor.
pub(super) const CAN_LOSE_NAME: bool = cfg!(unix);

/// Tells a file from another that took its name.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct FileId(#[cfg(unix)] (u64, u64));

impl FileId {
    /// Returns `None` if there is no such file.
    pub(super) fn at(path: &Path) -> io::Result<Option<Self>> {
        Ok(found(fs::metadata(path))?.as_ref().map(Self::of))
    }

    #[cfg(unix)]
    pub(super) fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self((metadata.dev(), metadata.ino()))
    }

    #[cfg(not(unix))]
    pub(super) fn of(_: &Metadata) -> Self {
        Self()
    }
}

impl Files {
    /// Runs `work` on the files at a path, and names that path in its failure.
    pub(super) fn at<T>(
        path: &Path,
        work: impl FnOnce(Self) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        resolve(path)
            .and_then(|database| work(Self { database }))
            .map_err(|failure| failure.at(path))
    }

    pub(super) fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.database.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    pub(super) fn metadata(&self) -> Result<Option<Metadata>, Failure> {
        Ok(found(fs::metadata(&self.database))?)
    }

    /// Whether there is no store here yet.
    pub(super) fn is_new(&self) -> Result<bool, Failure> {
        if self.metadata()?.is_some_and(|file| file.len() > 0) {
            return Ok(false);
        }
        // The log may contain the last checkpoints of a store that was moved without it.
        let log = self.beside("-wal");
        match found(fs::metadata(&log))? {
            Some(file) if file.len() > 0 => Err(Failure::OrphanedLog(log)),
            _ => Ok(true),
        }
    }

    /// Returns the database file's id. Fails if it has another hard link, which would get its own lock and log.
    pub(super) fn sole_id(&self) -> Result<FileId, Failure> {
        let metadata = self.metadata()?.ok_or(Failure::Missing)?;
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&metadata) > 1 {
            return Err(Failure::HardLinked);
        }
        Ok(FileId::of(&metadata))
    }

    pub(super) fn check_id(&self, id: FileId) -> Result<(), Failure> {
        match self.metadata()? {
            Some(metadata) if FileId::of(&metadata) == id => Ok(()),
            _ => Err(Failure::Gone),
        }
    }
}

/// Turns a `NotFound` error into `None`.
pub(super) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// As [`fs::canonicalize`], but the file need not exist yet, even at the end of a link.
fn resolve(path: &Path) -> Result<PathBuf, Failure> {
    let path = path::absolute(path)?;
    if let Some(real) = found(dunce::canonicalize(&path))? {
        return real.is_file().then_some(real).ok_or(Failure::NotAFile);
    }
    let names_a_folder = path.to_string_lossy().ends_with(path::is_separator);
    let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), names_a_folder)
    else {
        return Err(Failure::NotAFile);
    };
    let folder = found(dunce::canonicalize(folder))?.ok_or(Failure::NoFolder)?;
    match fs::read_link(&path) {
        // A cycle of links has already failed above.
        Ok(target) => resolve(&folder.join(target)),
        Err(_) => Ok(folder.join(name)),
    }
}
