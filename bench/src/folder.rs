//! Where a row's files go.

use std::{env, fs, io, path::PathBuf};

use tempfile::TempDir;

use crate::row::Figures;

/// A path for each side, in a folder that is removed when this is dropped.
pub(crate) struct Folder {
    pub(crate) everstate: PathBuf,
    pub(crate) peer: PathBuf,
    _folder: TempDir,
}

impl Folder {
    /// It is beside the executable: the system's temporary folder may be in memory, where syncing
    /// costs nothing.
    pub(crate) fn new() -> io::Result<Self> {
        let folder = TempDir::with_prefix_in("files-", env::current_exe()?.with_file_name(""))?;
        let [everstate, peer] = ["everstate", "peer"].map(|name| folder.path().join(name));
        Ok(Self { everstate, peer, _folder: folder })
    }

    pub(crate) fn sizes(&self) -> io::Result<Figures> {
        let size = |path| fs::metadata(path).map(|file| file.len() as f64);
        Ok(Figures { everstate: size(&self.everstate)?, peer: size(&self.peer)? })
    }
}
