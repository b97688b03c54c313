//! The file of a player's key: a heading, and a line for each half of the key.
//!
//! The public half follows from the secret half. It is stored so that damage is noticed, which would otherwise
//! give another key, and lock the player out of every server with no explanation.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::Signer;
use crate::{
    private_files::{create_private, read_private},
    runtime::IS_BROWSER,
};

const HEADING: &str = "Everstate player key, format version ";
const VERSION: &str = "1";

pub(super) fn load_or_create(path: &Path) -> Result<Signer, PlayerKeyError> {
    let bytes = match read_private(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create(path).and_then(|()| read_private(path))
        }
        existing => existing,
    };
    let bytes = bytes.map_err(|error| PlayerKeyError::Io { path: path.into(), error })?;
    parse(&bytes).map_err(|problem| PlayerKeyError::Damaged { path: path.into(), problem })
}

fn create(path: &Path) -> io::Result<()> {
    let secret = crate::runtime::random_bytes();
    let (public, secret) = (Signer::new(&secret).public_key(), STANDARD.encode(secret));
    if let Some(folder) = path.parent().filter(|_| !IS_BROWSER) {
        fs::create_dir_all(folder)?;
    }
    create_private(path, &format!("{HEADING}{VERSION}\npublic {public}\nsecret {secret}\n"))
}

/// No error quotes the file, which has the secret.
fn parse(bytes: &[u8]) -> Result<Signer, &'static str> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
    let value_after = |label: &str| {
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        lines.find_map(|line| Some(line.trim().strip_prefix(label)?.trim()))
    };
    match value_after(HEADING) {
        Some(VERSION) => {}
        Some(version) if version.parse::<u32>().is_ok() => {
            return Err("it is of a newer format than this build reads");
        }
        Some(_) => return Err("its first line is damaged, or its line ends are"),
        None => return Err("it lacks the heading of a key, or is not UTF-8 text"),
    }
    let secret = value_after("secret").and_then(|text| STANDARD.decode(text).ok()?.try_into().ok());
    let signer = Signer::new(&secret.ok_or("its secret half is missing or damaged")?);
    match value_after("public") == Some(&signer.public_key().to_string()) {
        true => Ok(signer),
        false => Err("its two halves do not belong together"),
    }
}

/// Why a player's key cannot be used. Its file is left as it is.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlayerKeyError {
    /// The system has no configuration folder for this user.
    #[error(
        "there is no configuration folder for the player's key ({0}); choose a file with `player_key`"
    )]
    NoFolder(io::Error),
    /// The file cannot be read or made.
    #[error("cannot use the player's key in {}: {error}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file.
        path: PathBuf,
        /// What the system reported.
        error: io::Error,
    },
    /// The file does not contain a key that this build can read.
    #[error(
        "the player's key in {} cannot be read: {problem}; restore the file from a backup, or delete \
         it and have each server reset your name",
        path.display()
    )]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with the file.
        problem: &'static str,
    },
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_file() -> (tempfile::TempDir, String) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/player.key");
        let made = load_or_create(&path).unwrap().public_key();
        assert_eq!(load_or_create(&path).unwrap().public_key(), made);
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
        (folder, fs::read_to_string(path).unwrap())
    }

    #[test]
    fn a_key_that_an_editor_has_saved_again_is_the_same_key() {
        let (_folder, text) = new_file();
        let key = parse(text.as_bytes()).unwrap().public_key();
        let saved = format!("\u{feff}\n{}\n", text.replace('\n', " \r\n  "));
        assert_eq!(parse(saved.as_bytes()).unwrap().public_key(), key);
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert!(parse(&utf16).unwrap_err().contains("not UTF-8"));
        assert!(parse(text.replace('\n', "\r").as_bytes()).unwrap_err().contains("line ends"));
    }

    #[test]
    fn no_damage_gives_another_key() {
        let (_folder, text) = new_file();
        let key = parse(text.as_bytes()).unwrap().public_key();
        for index in 0..text.len() {
            let mut flipped = text.clone().into_bytes();
            flipped[index] ^= 1 << (index % 7);
            for damaged in [&flipped, &text.as_bytes()[..index]] {
                assert!(parse(damaged).map_or(true, |signer| signer.public_key() == key));
            }
        }
    }
}
