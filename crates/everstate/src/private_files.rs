//! Files with a secret in them, which only their user can read.

use std::{
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use etcetera::BaseStrategy;

use crate::durable::{sync_file, sync_folder};

/// Everstate's folder in the user's configuration folder, which may not exist yet.
///
/// The configuration folder is `%APPDATA%` on Windows, and elsewhere `$XDG_CONFIG_HOME` or `~/.config`.
pub fn config_folder() -> io::Result<PathBuf> {
    Ok(etcetera::choose_base_strategy().map_err(io::Error::other)?.config_dir().join("everstate"))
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
