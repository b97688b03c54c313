//! The file system operations that a save uses, behind a trait so that a test can make each of them fail.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::Path,
};

use crate::durable::{self, retry_while_in_use};

pub(super) trait Disk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>>;
    fn exists(&self, path: &Path) -> io::Result<bool>;
    /// Creates a file with the permissions of `model`, if that exists. A flush makes the file's bytes durable.
    fn create(&self, path: &Path, model: &Path) -> io::Result<Box<dyn Write + '_>>;
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Does nothing if there is no such file.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes durable the bytes of a file that another process has written.
    fn sync_file(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
}

pub(super) struct RealDisk;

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
