//! A world file's path on disk, and the earlier generations beside it.

mod drafts;
mod keeping;
#[cfg(test)]
mod tests;

use std::{
    ffi::OsStr,
    fs::TryLockError,
    io::{self, Write},
    ops::ControlFlow,
    path::{Path, PathBuf},
};

pub use self::keeping::kept;
use super::{
    FileError, FileErrorKind,
    disk::{Disk, RealDisk},
    read::FileReader,
    section::SectionReader,
};
use crate::lock::Lock;

/// Lists the files in a folder that have this extension, such as `"world"`, by name. That leaves out the generations,
/// drafts and locks beside them.
///
/// # Errors
///
/// Fails if the folder cannot be listed. A missing folder gives an empty list.
pub fn list(folder: impl AsRef<Path>, extension: &str) -> Result<Vec<PathBuf>, FileError> {
    let (folder, extension) = (folder.as_ref(), OsStr::new(extension.trim_start_matches('.')));
    let all = RealDisk::list(&Path::new(".").join(folder));
    let all = all.map_err(|error| FileError::new(folder, error))?;
    let chosen = all.iter().filter(|path| path.extension() == Some(extension) && !path.is_dir());
    let mut paths = Vec::from_iter(chosen.filter_map(|path| Some(folder.join(path.file_name()?))));
    paths.sort();
    Ok(paths)
}

/// Replaces a damaged or missing world file with its newest intact earlier generation, or with a newer finished
/// draft. An intact file is left as it is.
///
/// Returns the path under which a damaged file is kept, such as `PATH.damaged`.
///
/// # Errors
///
/// Fails if no generation is intact, the file is of a newer format, or a world is using it.
pub fn recover(path: impl AsRef<Path>) -> Result<Option<PathBuf>, FileError> {
    locked(path.as_ref(), |file| file.recover())
}

/// Deletes a world file, its earlier generations and drafts, and the worlds that were [kept] beside it. Files
/// that were set aside, such as `PATH.damaged`, stay. A missing file or folder is no error.
///
/// # Errors
///
/// Fails if one of the files cannot be deleted, or a world is using it.
pub fn remove(path: impl AsRef<Path>) -> Result<(), FileError> {
    let path = path.as_ref();
    // The lock file cannot be created in a missing folder.
    if SavePath::at(path).is_ok_and(|file| matches!(file.folder().try_exists(), Ok(false))) {
        return Ok(());
    }
    locked(path, |file| {
        let kept =
            Vec::from_iter(file.kept()?.into_iter().map(|(_, path)| SavePath::of_kept(path)));
        // Nothing is deleted while a world runs on one of the kept files.
        let _locks = kept.iter().map(|kept| kept.lock(None)).collect::<Result<Vec<_>, _>>()?;
        Ok(kept.iter().chain([file]).try_for_each(SavePath::remove)?)
    })
}

pub(super) fn locked<T>(
    path: &Path,
    work: impl FnOnce(&SavePath<'_>) -> Result<T, FileErrorKind>,
) -> Result<T, FileError> {
    let result = SavePath::at(path).and_then(|file| file.lock(None).and_then(|_lock| work(&file)));
    result.map_err(|kind| FileError::new(path, kind))
}

pub(super) struct SavePath<'d> {
    disk: &'d dyn Disk,
    /// Absolute, and not a symbolic link, so that a link to a save is kept and followed.
    path: PathBuf,
}

impl SavePath<'static> {
    pub(super) fn at(path: &Path) -> Result<Self, FileErrorKind> {
        let path = RealDisk::resolve(path)?;
        match path.file_name().is_none() || path.is_dir() {
            true => Err(io::Error::from(io::ErrorKind::IsADirectory).into()),
            false => Ok(Self { disk: &RealDisk, path }),
        }
    }

    /// Creates the missing folders above the file, durably.
    pub(super) fn create_folders(&self) -> io::Result<()> {
        RealDisk::create_folders(self.folder())
    }

    /// Takes the file's lock. Returns `None` if `own` is that lock already.
    pub(super) fn lock(&self, own: Option<&Lock>) -> Result<Option<Lock>, FileErrorKind> {
        let path = self.beside("lock");
        if own.map_or(Ok(false), |own| own.is_at(&path))? {
            return Ok(None);
        }
        Lock::take(&path).map(Some).map_err(|error| match error {
            TryLockError::WouldBlock => FileErrorKind::Locked,
            TryLockError::Error(error) => error.into(),
        })
    }
}

impl SavePath<'_> {
    /// Replaces the file atomically: at every moment the path names the old file or the new one, complete.
    /// Returns `Ok` only once the new file is durable. `write` has to flush what it writes.
    pub(super) fn replace<T>(
        &self,
        generations: u8,
        write: impl FnOnce(&mut dyn Write) -> Result<T, FileErrorKind>,
    ) -> Result<T, FileErrorKind> {
        // Fail before writing, so that no draft is left beside a device or a pipe.
        if self.path.exists() && !self.path.is_file() {
            self.check(&self.path).map_err(|error| FileErrorKind::InTheWay(error.into()))?;
        }
        let (draft, written) = self.write_draft(write)?;
        self.publish(&draft, generations)?;
        Ok(written)
    }

    /// Renames a finished draft over the file. If that fails, the draft stays.
    fn publish(&self, draft: &Path, generations: u8) -> Result<(), FileErrorKind> {
        let attempt = || {
            let is_kept = match self.check(&self.path) {
                Ok(()) => generations > 0,
                Err(error) if error.is_missing() => false,
                Err(FileErrorKind::Io(cause)) => {
                    return Err(FileErrorKind::Draft { draft: draft.to_owned(), cause });
                }
                Err(error) => return Err(FileErrorKind::InTheWay(error.into())),
            };
            let kept = if is_kept { self.duplicate(&self.path, &self.beside(0)) } else { Ok(()) };
            let renamed = kept.and_then(|()| self.disk.rename(draft, &self.path));
            renamed.map(|()| is_kept).map_err(|cause| FileErrorKind::draft(draft, cause))
        };
        // If the rename fails, the draft still has to survive a power cut.
        let is_kept = attempt().inspect_err(|_| _ = self.disk.sync_folder(self.folder()))?;
        // Generations rotate only after the rename, so that saves which keep failing do not push them out.
        if is_kept && let Err(error) = self.rotate(generations) {
            tracing::warn!(
                "the earlier generations of {} are not all in place: {error}",
                self.path.display()
            );
        }
        self.disk.sync_folder(self.folder())?;
        if let Err(error) = self.discard_drafts() {
            tracing::warn!("an older draft stays beside {}: {error}", self.path.display());
        }
        Ok(())
    }

    /// The newest intact draft or earlier generation. Generation 0 is left by a crash before a rotation.
    pub(super) fn previous(&self) -> Option<PathBuf> {
        let is_whole = |path: &PathBuf| self.verify(path).is_ok();
        let generation = (0..=u8::MAX).map(|number| self.beside(number)).find(is_whole);
        let draft = self.newest_draft().ok().flatten().filter(|(_, draft)| is_whole(draft));
        let Some((saved_at, draft)) = draft else {
            return generation;
        };
        let is_newer = |path: &PathBuf| self.saved_at(path).is_ok_and(|own| own > saved_at);
        generation.filter(is_newer).or(Some(draft))
    }

    fn recover(&self) -> Result<Option<PathBuf>, FileErrorKind> {
        let (previous, aside) = match self.verify(&self.path) {
            Ok(()) => return Ok(None),
            Err(error) if error.is_missing() => (self.previous().ok_or(error)?, None),
            Err(error @ FileErrorKind::Damaged { .. }) => {
                (self.previous().ok_or(error)?, Some(self.aside("damaged")?))
            }
            Err(error) => return Err(error),
        };
        if let Some(aside) = &aside {
            self.duplicate(&self.path, aside)?;
        }
        let (draft, ()) = self.write_draft(|out| {
            io::copy(&mut self.disk.open(&previous)?, out)?;
            Ok(out.flush()?)
        })?;
        self.disk.sync_folder(self.folder())?;
        self.disk.rename(&draft, &self.path)?;
        self.disk.sync_folder(self.folder())?;
        self.discard_drafts()?;
        Ok(aside)
    }

    fn remove(&self) -> io::Result<()> {
        for number in (0..=u8::MAX).rev() {
            self.disk.remove(&self.beside(number))?;
        }
        self.discard_drafts()?;
        self.disk.remove(&self.path)
    }

    /// Returns `found`, a file beside the world file, in the folder as `given` spells it, unless that is a
    /// link.
    pub(super) fn spell(found: PathBuf, given: &Path) -> PathBuf {
        match found.file_name().filter(|_| !given.is_symlink()) {
            Some(name) => given.with_file_name(name),
            None => found,
        }
    }

    fn rotate(&self, generations: u8) -> io::Result<()> {
        let is_free = |&n: &u8| self.disk.exists(&self.beside(n)).is_ok_and(|exists| !exists);
        let last = (1..generations).find(is_free).unwrap_or(generations);
        if self.check(&self.beside(last)).is_err_and(|error| !error.is_missing()) {
            self.disk.rename(&self.beside(last), &self.aside("damaged")?)?;
        }
        (0..last)
            .rev()
            .try_for_each(|number| self.disk.rename(&self.beside(number), &self.beside(number + 1)))
    }

    fn check(&self, path: &Path) -> Result<(), FileErrorKind> {
        SectionReader::new(self.disk.open(path)?)?.check()
    }

    /// Checks the checksums and, unless the file is over the memory limit, decodes every record as a load does.
    fn verify(&self, path: &Path) -> Result<(), FileErrorKind> {
        let file = FileReader::new(self.disk.open(path)?);
        match file.and_then(|mut file| file.records(|_| ControlFlow::Continue(()))) {
            Err(FileErrorKind::TooLarge(_)) => self.check(path),
            result => result,
        }
    }

    fn duplicate(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.remove(to)?;
        // Not every file system has hard links.
        self.disk.link(from, to).or_else(|_| self.copy(from, to))
    }

    fn copy(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.disk.remove(to)?;
        let mut out = self.disk.create(to, from)?;
        io::copy(&mut self.disk.open(from)?, &mut out)?;
        out.flush()
    }

    /// An unused name with this extension, for a file that is never written or deleted again.
    fn aside(&self, extension: &str) -> io::Result<PathBuf> {
        let (mut path, mut number) = (self.beside(extension), 1);
        while self.disk.exists(&path)? {
            number += 1;
            path = self.beside(format_args!("{extension}-{number}"));
        }
        Ok(path)
    }

    fn beside(&self, extension: impl ToString) -> PathBuf {
        self.path.with_added_extension(extension.to_string())
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}
