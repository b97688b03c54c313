//! The operating system's files.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    iter,
    path::{self, Path, PathBuf},
};

use super::Disk;
use crate::durable::{self, retry_while_in_use};

/// The most symbolic links that are followed, since they can form a cycle.
const MAX_LINKS: usize = 40;

pub(in crate::file) struct RealDisk;

struct Synced(BufWriter<File>);

impl Write for Synced {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()?;
        durable::sync_file(self.0.get_ref())
    }
}

impl RealDisk {
    /// An absolute path that stays valid if the current folder changes.
    pub(in crate::file) fn absolute(path: &Path) -> io::Result<PathBuf> {
        path::absolute(path)
    }

    /// The absolute path at the end of any symbolic links, even if the last one's target does not exist yet.
    pub(in crate::file) fn resolve(path: &Path) -> io::Result<PathBuf> {
        let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
        let end = iter::successors(Some(path::absolute(path)?), follow).take(MAX_LINKS).last();
        dunce::canonicalize(path).or_else(|error| end.ok_or(error))
    }

    /// Creates a folder and the missing ones above it, durably.
    pub(in crate::file) fn create_folders(folder: &Path) -> io::Result<()> {
        let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
        fs::create_dir_all(folder)?;
        folder.ancestors().skip(1).take(missing).try_for_each(durable::sync_folder)
    }

    /// The paths of what is in a folder. A missing folder is empty.
    pub(in crate::file) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
        match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.path())).collect(),
        }
    }

    /// Opens a file, a pipe or a device, with one attempt.
    pub(in crate::file) fn open_any(path: &Path) -> io::Result<impl Read + Send + use<>> {
        File::open(path)
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        // Opening a pipe would block for ever, and a save must not be renamed over a device.
        match retry_while_in_use(|| fs::metadata(path))?.file_type() {
            kind if kind.is_file() => Ok(Box::new(retry_while_in_use(|| File::open(path))?)),
            kind if kind.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ => Err(io::Error::other("it is not a file")),
        }
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        retry_while_in_use(|| path.try_exists())
    }

    fn create(&self, path: &Path, model: &Path) -> io::Result<Box<dyn Write + '_>> {
        let file = retry_while_in_use(|| File::create_new(path))?;
        if let Ok(model) = fs::metadata(model) {
            // Not every file system has permissions to set.
            let _ = file.set_permissions(model.permissions());
        }
        Ok(Box::new(Synced(BufWriter::new(file))))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        durable::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        durable::remove(path)
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        durable::sync_path(path)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        durable::sync_folder(folder)
    }
}
