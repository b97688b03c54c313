//! A browser's files. It has no folders, and nothing is durable before a [commit](browser::commit).

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use js_sys::Uint8Array;

use super::Disk;
use crate::runtime::browser::{self, io_error, name};

pub(in crate::file) struct RealDisk;

/// The bytes that are still to be read.
struct Reading(Uint8Array);

impl Read for Reading {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (left, count) = (self.0.length(), buffer.len().min(self.0.length() as usize));
        self.0.subarray(0, count as u32).copy_to(&mut buffer[..count]);
        self.0 = self.0.subarray(count as u32, left);
        Ok(count)
    }
}

struct Writing {
    name: String,
    bytes: Vec<u8>,
}

impl Write for Writing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        browser::write(&self.name, &self.bytes);
        Ok(())
    }
}

impl RealDisk {
    pub(in crate::file) fn absolute(path: &Path) -> io::Result<PathBuf> {
        Ok(name(path).into())
    }

    pub(in crate::file) fn resolve(path: &Path) -> io::Result<PathBuf> {
        Self::absolute(path)
    }

    pub(in crate::file) fn create_folders(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub(in crate::file) fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
        let (folder, names) = (Self::absolute(folder)?, browser::names().map_err(io_error)?);
        let paths = names.into_iter().map(PathBuf::from);
        Ok(paths.filter(|path| path.parent() == Some(&folder)).collect())
    }

    pub(in crate::file) fn open_any(path: &Path) -> io::Result<impl Read + Send + use<>> {
        browser::read(&name(path)).map(Reading).map_err(io_error)
    }
}

impl Disk for RealDisk {
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Self::open_any(path)?))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        match Self::open_any(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true),
        }
    }

    fn create(&self, path: &Path, _: &Path) -> io::Result<Box<dyn Write + '_>> {
        Ok(Box::new(Writing { name: name(path), bytes: Vec::new() }))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        browser::link(&name(from), &name(to)).map_err(io_error)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.link(from, to).and_then(|()| self.remove(from))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        browser::remove(&name(path));
        Ok(())
    }

    fn sync_file(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}
