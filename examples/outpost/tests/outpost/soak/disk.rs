//! A small file system that can really be filled.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{MetadataExt, chown},
    path::Path,
    process::Command,
};

use tempfile::{TempDir, tempdir};

const FILLER: &str = "filler";

/// A tmpfs on a temporary folder. Both go when this is dropped.
pub(super) struct Disk(TempDir);

impl Disk {
    pub(super) fn mount(size: &str) -> Self {
        let folder = tempdir().unwrap();
        let tmpfs = ["-t", "tmpfs", "-o", &format!("size={size}"), "outpost-soak"];
        let status = Command::new("mount").args(tmpfs).arg(folder.path()).status().unwrap();
        assert!(status.success(), "cannot mount a tmpfs: run this as root, or under `unshare -rm`");
        Self(folder)
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// PostgreSQL uses only a folder that its own account has to itself.
    pub(super) fn give_to_owner_of(&self, other: &Path) {
        let owner = fs::metadata(other).unwrap();
        chown(self.path(), Some(owner.uid()), Some(owner.gid())).unwrap();
    }

    pub(super) fn fill(&self) {
        let mut filler = File::create_new(self.path().join(FILLER)).unwrap();
        let error = io::copy(&mut io::repeat(1), &mut filler).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    pub(super) fn free(&self) {
        fs::remove_file(self.path().join(FILLER)).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path()).status();
    }
}
