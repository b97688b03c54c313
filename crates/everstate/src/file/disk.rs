//! The file system operations that a save uses, behind a trait so that a test can make each of them fail.

#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod system;

#[cfg(target_family = "wasm")]
pub(super) use self::browser::RealDisk;
#[cfg(not(target_family = "wasm"))]
pub(super) use self::system::RealDisk;

use std::{
    io::{self, Read, Write},
    path::Path,
};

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
