//! Secrets in files.

use std::{
    fs::File,
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;

use crate::durable::{sync_file, sync_folder};

/// A key takes under 200 bytes and a long chain of certificates under 10 KiB, so no more than this is read of a file.
const MAX_FILE_SIZE: u64 = 64 << 10;

/// Everstate's folder in the user's configuration folder, which may not exist yet.
///
/// The configuration folder is `%APPDATA%` on Windows, and elsewhere `$XDG_CONFIG_HOME` or `~/.config`.
pub fn config_folder() -> io::Result<PathBuf> {
    Ok(etcetera::choose_base_strategy().map_err(io::Error::other)?.config_dir().join("everstate"))
}

/// Reads a file that has a key or certificates.
pub fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_SIZE).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Creates a file with `text` at `path`, atomically. A file that is there already is left as it is.
pub fn create_private(path: &Path, text: &str) -> io::Result<()> {
    let folder = match path.parent() {
        Some(parent) if !parent.as_os_str().is_empty() => parent,
        _ => Path::new("."),
    };
    // A temporary file has mode 0600 from the start.
    let mut file = tempfile::Builder::new().suffix(".secret").tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    sync_file(file.as_file())?;
    if let Err(failed) = file.persist_noclobber(path)
        && failed.error.kind() != ErrorKind::AlreadyExists
    {
        return Err(failed.error);
    }
    sync_folder(folder)
}
