//! Worlds that loads have replaced, kept beside their world file as `PATH.kept-1`, `PATH.kept-2` and so on.

use std::{
    cmp::Reverse,
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{FileError, FileErrorKind, FileReader, RealDisk, SavePath, drafts::Draft};
use crate::file::Header;

const INFIX: &str = "kept-";

/// How many of a playthrough's newest kept files are spared from deletion.
const NEWEST: usize = 2;

/// How many more kept files of a playthrough are spared: those with the most `lost_ticks`.
const COSTLIEST: usize = 2;

/// Lists the worlds that ran on a world file until a load replaced them, newest first. Each is a world file.
///
/// # Errors
///
/// Fails if the folder cannot be listed. A missing folder gives an empty list.
pub fn kept(path: impl AsRef<Path>) -> Result<Vec<PathBuf>, FileError> {
    let path = path.as_ref();
    let all = SavePath::at(path).and_then(|file| Ok(file.kept()?));
    let all = all.map_err(|kind| FileError::new(path, kind))?;
    Ok(all.into_iter().rev().map(|(_, found)| SavePath::spell(found, path)).collect())
}

impl SavePath<'static> {
    /// Does not follow a symbolic link, so that only files beside the world file are ever deleted.
    pub(super) fn of_kept(path: PathBuf) -> Self {
        Self { disk: &RealDisk, path }
    }
}

impl SavePath<'_> {
    /// Writes a new kept file, and returns its path once it is durable. `write` has to flush what it writes.
    pub(in crate::file) fn keep(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<(Header, u64), FileErrorKind>,
    ) -> Result<(PathBuf, (Header, u64)), FileErrorKind> {
        let (draft, path) = self.next_kept()?;
        let written = self.write_new(&draft, write)?;
        self.disk.rename(&draft, &path).map_err(|cause| FileErrorKind::draft(&draft, cause))?;
        self.disk.sync_folder(self.folder())?;
        if let Some(lineage) = &written.0.lineage
            && let Err(error) = self.prune_kept(lineage.playthrough())
        {
            tracing::warn!("older files stay beside {}: {error}", self.path.display());
        }
        Ok((path, written))
    }

    /// Duplicates the world file as a new kept file. That takes no space where there are hard links.
    pub(in crate::file) fn keep_last_save(&self) -> io::Result<()> {
        if !self.disk.exists(&self.path)? {
            return Ok(());
        }
        let (draft, path) = self.next_kept()?;
        self.duplicate(&self.path, &draft)?;
        self.disk.rename(&draft, &path)?;
        self.disk.sync_folder(self.folder())
    }

    /// Each kept file with its number, the oldest first.
    pub(super) fn kept(&self) -> io::Result<Vec<(u64, PathBuf)>> {
        let mut all = Vec::new();
        for path in RealDisk::list(self.folder())? {
            let number = path.extension().and_then(|end| end.to_str()?.strip_prefix(INFIX));
            if let Some(number) = number.and_then(|number| number.parse().ok())
                && path == self.kept_path(number)
            {
                all.push((number, path));
            }
        }
        all.sort();
        Ok(all)
    }

    fn kept_path(&self, number: u64) -> PathBuf {
        self.beside(format_args!("{INFIX}{number}"))
    }

    /// Returns the draft's path and the final path for a new kept file. Skips a number that has a finished
    /// draft, which is left when a rename fails.
    fn next_kept(&self) -> io::Result<(PathBuf, PathBuf)> {
        let last = self.kept()?.pop().map_or(0, |(number, _)| number);
        let paths = (last..u64::MAX).map(|before| self.kept_path(before + 1));
        paths
            .map(|path| (path.with_added_extension("tmp"), path))
            .find(|(draft, _)| !matches!(self.inspect_draft(draft), Ok(Draft::Finished(_))))
            .ok_or_else(|| io::Error::other("kept files have no number left"))
    }

    /// Deletes a playthrough's kept files, except the oldest, the newest and those with the most `lost_ticks`.
    /// A file that cannot be read, or that another kind of save wrote, belongs to no playthrough.
    fn prune_kept(&self, playthrough: u64) -> Result<(), FileErrorKind> {
        let lost_ticks = |path: &Path| {
            let header = FileReader::new(self.disk.open(path).ok()?).ok()?.header;
            let is_ours = header.lineage.is_some_and(|own| own.playthrough() == playthrough);
            header.lost_ticks.filter(|_| is_ours)
        };
        let all = self.kept()?.into_iter();
        let all = Vec::from_iter(all.filter_map(|(_, path)| Some((lost_ticks(&path)?, path))));
        let between = all.get(1..all.len().saturating_sub(NEWEST)).unwrap_or_default();
        let mut between = Vec::from_iter(between.iter().rev());
        between.sort_by_key(|(lost_ticks, _)| Reverse(*lost_ticks));
        for (_, path) in between.into_iter().skip(COSTLIEST) {
            match SavePath::of_kept(path.clone()).lock(None) {
                Ok(_lock) if self.check(path).is_ok() => self.disk.remove(path)?,
                Ok(_) | Err(FileErrorKind::Locked) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
