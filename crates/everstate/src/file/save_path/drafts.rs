//! Drafts: saves not yet renamed over their world file, as after a virus scan, damage to the file or a crash.
//!
//! A draft is finished if its checksums are right. It stays until a later save succeeds, and a world that opens
//! the file starts from it. Saves alternate between two names, so that none overwrites the newest finished
//! draft. Alternating needs no rename, which may be the very call that is failing.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{FileErrorKind, FileReader, SavePath};

const EXTENSIONS: [&str; 2] = ["tmp", "tmp2"];

/// The state of the file at a draft's path.
pub(super) enum Draft {
    /// No file, or a save that was cut short.
    Unfinished,
    /// A complete save, with its `saved_at`.
    Finished(i64),
    /// A file of a newer format, so this build cannot tell whether it is finished.
    OfNewerBuild,
}

impl SavePath<'_> {
    /// Renames a finished draft over the world file, if the draft is the newest save. If the rename still
    /// fails, returns the draft's path, from which the world is to be read.
    ///
    /// Fails if a draft cannot be read, since the world might otherwise open without its last save.
    pub(in crate::file) fn adopt_draft(&self, generations: u8) -> io::Result<Option<PathBuf>> {
        let Some((saved_at, draft)) = self.newest_draft()? else {
            return Ok(None);
        };
        let is_newest = match self.check(&self.path).and_then(|()| self.saved_at(&self.path)) {
            Ok(file_saved_at) => saved_at >= file_saved_at,
            Err(error) if error.is_missing() => self.previous().as_ref() == Some(&draft),
            // The game is to decide what becomes of a damaged file.
            Err(_) => return Ok(None),
        };
        if !is_newest {
            // Someone has replaced the file, or the clock has gone back. The draft may be the only copy.
            return self.set_draft_aside(&draft).map(|()| None);
        }
        // A crash may have come between the draft's last byte and its sync.
        let synced = self.disk.sync_file(&draft).map_err(FileErrorKind::from);
        let Err(error) = synced.and_then(|()| self.publish(&draft, generations)) else {
            return Ok(None);
        };
        tracing::warn!("{} cannot take the place of its file yet: {error}", draft.display());
        Ok(self.disk.exists(&draft)?.then_some(draft))
    }

    /// Writes a new draft and returns its path, or deletes it on failure. `write` has to flush what it writes.
    pub(super) fn write_draft<T>(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<T, FileErrorKind>,
    ) -> Result<(PathBuf, T), FileErrorKind> {
        let draft = self.spare_draft()?;
        let written = self.write_new(&draft, write)?;
        Ok((draft, written))
    }

    /// Writes a file with the permissions of the world file, or deletes it on failure.
    pub(super) fn write_new<T>(
        &self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> Result<T, FileErrorKind>,
    ) -> Result<T, FileErrorKind> {
        self.disk.remove(path)?;
        let attempt = || write(&mut self.disk.create(path, &self.path)?);
        attempt().inspect_err(|_| _ = self.disk.remove(path))
    }

    /// The newest finished draft, with the time of its save.
    pub(super) fn newest_draft(&self) -> io::Result<Option<(i64, PathBuf)>> {
        let mut newest = None;
        for draft in self.drafts() {
            if let Draft::Finished(saved_at) = self.inspect_draft(&draft)? {
                newest = newest.max(Some((saved_at, draft)));
            }
        }
        Ok(newest)
    }

    pub(super) fn discard_drafts(&self) -> io::Result<()> {
        self.drafts().iter().try_for_each(|draft| self.disk.remove(draft))
    }

    pub(super) fn inspect_draft(&self, draft: &Path) -> io::Result<Draft> {
        match self.check(draft).and_then(|()| self.saved_at(draft)) {
            Ok(saved_at) => Ok(Draft::Finished(saved_at)),
            Err(FileErrorKind::Newer(_)) => Ok(Draft::OfNewerBuild),
            Err(FileErrorKind::Io(error))
                if !matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::IsADirectory
                ) =>
            {
                let text = format!("its draft {} cannot be read: {error}", draft.display());
                Err(io::Error::new(error.kind(), text))
            }
            Err(_) => Ok(Draft::Unfinished),
        }
    }

    /// The path for the next draft: one that has no finished draft, or else that of the older draft.
    fn spare_draft(&self) -> io::Result<PathBuf> {
        let saved_at = |draft: &Path| match self.inspect_draft(draft)? {
            Draft::Finished(saved_at) => Ok(Some(saved_at)),
            Draft::OfNewerBuild => self.set_draft_aside(draft).map(|()| None),
            Draft::Unfinished => Ok(None),
        };
        let [first, second] = self.drafts();
        Ok(if saved_at(&first)? <= saved_at(&second)? { first } else { second })
    }

    fn set_draft_aside(&self, draft: &Path) -> io::Result<()> {
        let aside = self.aside("draft")?;
        self.disk.rename(draft, &aside)?;
        tracing::warn!("a save that never took its file's place is kept as {}", aside.display());
        Ok(())
    }

    pub(super) fn saved_at(&self, path: &Path) -> Result<i64, FileErrorKind> {
        Ok(FileReader::new(self.disk.open(path)?)?.header.saved_at)
    }

    fn drafts(&self) -> [PathBuf; 2] {
        EXTENSIONS.map(|extension| self.beside(extension))
    }
}
