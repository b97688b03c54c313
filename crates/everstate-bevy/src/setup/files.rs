//! Running a world on a world file.

use std::{path::PathBuf, time::Duration};

use super::WorldSetup;

impl WorldSetup {
    /// Runs the world on a world file: opens it from there, or as a new world if there is no such file or generation,
    /// and saves it there at an interval and when it closes. A world that also has a store does not open.
    pub fn file(mut self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.store_file = Some(path.clone());
        self.with(move |settings| settings.file(&path))
    }

    /// Opens the world from this world file, which has to exist and is only read. If the world also has a
    /// [`file`](Self::file), only a new world opens from this one.
    pub fn start_from(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.with(move |settings| settings.start_from(&path))
    }

    /// The [limit](crate::file::LoadFile::limit) on the world that is opened from a file.
    pub fn file_limit(self, bytes: u64) -> Self {
        self.with(move |settings| settings.file_limit(bytes))
    }

    /// The time between saves to the world's [file](Self::file), which is what a crash can lose: a
    /// minute unless this is called.
    pub fn autosave_interval(self, interval: Duration) -> Self {
        self.with(move |settings| settings.autosave_interval(interval))
    }

    /// How many earlier generations of the world's [file](Self::file) to keep: 1 unless this is called.
    pub fn generations(self, generations: u8) -> Self {
        self.with(move |settings| settings.generations(generations))
    }
}
