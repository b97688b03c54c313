//! Where a player's key is kept.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    GuestSeat, Signer,
    guest::{self, Seats},
    key_file::{self, PlayerKeyError},
};
use crate::private_files::config_folder;

/// The secret by which a player proves that a name is theirs.
///
/// The default is the file `everstate/player.key` in the user's configuration folder, or in a browser an item
/// of the site's local storage. A file is read, or made, only when a server first asks for the key. A clone is the same key.
#[derive(Clone, Default)]
pub struct PlayerKey(Source);

#[derive(Clone, Default)]
enum Source {
    #[default]
    UserFile,
    File(PathBuf),
    Memory([u8; 32], Arc<Seats>),
}

impl PlayerKey {
    /// The key in this file, which is made if it is missing.
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self(Source::File(path.as_ref().to_owned()))
    }

    /// A key from 32 secret random bytes that the game keeps, as in a platform's key store.
    pub fn from_bytes(secret: [u8; 32]) -> Self {
        Self(Source::Memory(secret, Arc::default()))
    }

    /// A new key that is kept nowhere, as for a bot or a test.
    pub fn generate() -> Self {
        Self::from_bytes(crate::runtime::random_bytes())
    }

    pub(crate) fn load(&self) -> Result<Signer, PlayerKeyError> {
        match &self.0 {
            Source::UserFile => key_file::load_or_create(&user_file()?),
            Source::File(path) => key_file::load_or_create(path),
            Source::Memory(secret, _) => Ok(Signer::new(secret)),
        }
    }

    /// Takes the lowest guest seat at a server that no other window with this key has.
    pub(crate) fn take_guest_seat(&self, server: u64) -> Result<GuestSeat, PlayerKeyError> {
        let path = match &self.0 {
            Source::UserFile => user_file()?,
            Source::File(path) => path.clone(),
            Source::Memory(_, seats) => return Ok(guest::seat_in_memory(seats, server)),
        };
        Ok(guest::seat_beside(&path, server))
    }
}

fn user_file() -> Result<PathBuf, PlayerKeyError> {
    Ok(config_folder().map_err(PlayerKeyError::NoFolder)?.join("player.key"))
}

impl fmt::Debug for PlayerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Source::UserFile => f.write_str("PlayerKey::default()"),
            Source::File(path) => write!(f, "PlayerKey::file({path:?})"),
            Source::Memory(..) => f.write_str("PlayerKey::from_bytes(..)"),
        }
    }
}
