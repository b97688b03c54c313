//! Secrets in a site's local storage.

use std::{
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use crate::runtime::browser;

/// The start of the names of Everstate's own secrets.
pub fn config_folder() -> io::Result<PathBuf> {
    Ok("config".into())
}

/// Reads a secret.
pub fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    let text = browser::read_secret(&browser::name(path)).map_err(browser::io_error)?;
    Ok(text.ok_or(ErrorKind::NotFound)?.into())
}

/// Stores a secret, unless there is one already.
pub fn create_private(path: &Path, text: &str) -> io::Result<()> {
    browser::create_secret(&browser::name(path), text).map_err(browser::io_error)
}
