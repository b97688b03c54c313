//! The epoch rules, for every store to share.

use super::{Claim, StoreError, WORLD_KEY};
use crate::record::{Epoch, Record, check_key};

/// What a store knows about one key, and what that allows.
///
/// To implement [`Store`](super::Store), look up the key's state inside the transaction, call the method for
/// the operation, and write what that returns. Every method refuses a text that [cannot be a key](check_key).
/// The enum is exhaustive, since a store must keep every state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyState {
    /// The key was never used, or its tombstone was purged.
    Unknown,
    /// The key has a record.
    Record {
        /// The record's epoch.
        epoch: Epoch,
        /// The record's version.
        version: u64,
    },
    /// The key was claimed at this epoch and has no record yet.
    Claimed(Epoch),
    /// The key was deleted at this epoch.
    Tombstone(Epoch),
}

/// The fields that a store sets in a record that it accepts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stamp {
    /// The record's `version`.
    pub version: u64,
    /// The record's `saved_at`.
    pub saved_at: i64,
}

impl Stamp {
    /// The version and the time that a record has.
    #[doc(hidden)]
    pub fn of(record: &Record) -> Self {
        Self { version: record.version, saved_at: record.saved_at }
    }
}

impl KeyState {
    /// Decides a save, and returns the new version with the system's time.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Stale`] if the epoch is refused. Versions never wrap, so it also
    /// fails for a record at the last version.
    pub fn save(self, record: &Record) -> Result<Stamp, StoreError> {
        let key = &record.key;
        self.admit(key, record.epoch)?;
        let version = match self {
            Self::Tombstone(epoch) if epoch == record.epoch => {
                return Err(stale(key, epoch, epoch));
            }
            Self::Record { version, .. } => version.checked_add(1).ok_or_else(|| {
                StoreError::backend(format!(
                    "{key:?} is at the last version and cannot be saved again"
                ))
            })?,
            _ => 1,
        };
        Ok(Stamp { version, saved_at: crate::record::now() })
    }

    /// Decides the import of a record. Returns `None` if it is to be skipped for its epoch.
    ///
    /// # Errors
    ///
    /// Fails as [`save`](Self::save) does, except for a stale epoch.
    pub fn import(self, record: &Record) -> Result<Option<Stamp>, StoreError> {
        match (self.save(record), self) {
            (Err(StoreError::Stale { .. }), _) => Ok(None),
            (Err(error), _) => Err(error),
            (Ok(assigned), Self::Record { .. }) => Ok(Some(assigned)),
            (Ok(_), _) => {
                Ok(Some(Stamp { version: record.version.max(1), saved_at: record.saved_at }))
            }
        }
    }

    /// Decides a delete, and returns the tombstone that it leaves.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Stale`] if the epoch is refused.
    pub fn delete(self, key: &str, epoch: Epoch) -> Result<Self, StoreError> {
        self.admit(key, epoch)?;
        Ok(Self::Tombstone(epoch))
    }

    /// Decides a claim, and returns the new epoch. A key with no record becomes [`Self::Claimed`].
    ///
    /// # Errors
    ///
    /// Fails as [`Store::claim`](super::Store::claim) does.
    pub fn claim(self, claim: &Claim<'_>) -> Result<Epoch, StoreError> {
        check(claim.key)?;
        let found = match self {
            Self::Record { epoch, version, .. } => Some((epoch, version)),
            _ => None,
        };
        if found != claim.seen {
            return Err(StoreError::Changed(claim.key.to_owned()));
        }
        self.epoch()
            .map_or(Some(Epoch::FIRST), Epoch::next)
            .ok_or_else(|| StoreError::LastEpoch(claim.key.to_owned()))
    }

    /// Decides whether a record may be mended. `holder` names the live writer that holds it, if one does.
    ///
    /// # Errors
    ///
    /// Fails as [`Store::mend`](super::Store::mend) does.
    pub fn mend(self, record: &Record, holder: Option<&str>) -> Result<(), StoreError> {
        let (key, epoch, version) = (record.key.clone(), record.epoch, record.version);
        check(&key)?;
        match holder {
            Some(worker) => Err(StoreError::Held { key, worker: worker.to_owned() }),
            None if self == (Self::Record { epoch, version }) => Ok(()),
            // Deleting a world's last entity must not make that world new.
            None if key == WORLD_KEY && !matches!(self, Self::Record { .. }) => Ok(()),
            None => Err(StoreError::Changed(key)),
        }
    }

    pub(crate) fn epoch(self) -> Option<Epoch> {
        match self {
            Self::Unknown => None,
            Self::Record { epoch, .. } | Self::Claimed(epoch) | Self::Tombstone(epoch) => {
                Some(epoch)
            }
        }
    }

    fn admit(self, key: &str, offered: Epoch) -> Result<(), StoreError> {
        check(key)?;
        match self.epoch() {
            Some(stored) if offered < stored => Err(stale(key, offered, stored)),
            _ => Ok(()),
        }
    }
}

pub(super) fn check(key: &str) -> Result<(), StoreError> {
    check_key(key).map_err(|error| {
        let start = &key[..key.floor_char_boundary(64)];
        StoreError::backend(format!("the store refused the key {start:?}: {error}"))
    })
}

fn stale(key: &str, offered: Epoch, stored: Epoch) -> StoreError {
    StoreError::Stale { key: key.to_owned(), offered, stored }
}
