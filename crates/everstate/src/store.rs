//! Where records are kept: the [`Store`] trait and a store in memory.

#[cfg(feature = "testing")]
pub mod conformance;
mod key_state;
mod memory;

use std::{error::Error, ops::ControlFlow, sync::Arc};

pub use key_state::{KeyState, Stamp};
pub use memory::MemoryStore;

use crate::record::{Epoch, Record};

/// One writer's connection to a set of records.
///
/// Every call may block, and is one transaction: it takes effect whole or not at all, and what it
/// wrote is durable when it returns `Ok`. A game never calls a store from its tick; a session does
/// so on a thread of its own.
///
/// # Epochs
///
/// A key is in one of four states, each with its rule for a save or a delete at epoch `e`:
///
/// | State | A save is accepted | A delete is accepted |
/// |---|---|---|
/// | unknown | always | always |
/// | a record at epoch `s` | if `e >= s` | if `e >= s` |
/// | claimed at `s`, with no record yet | if `e >= s` | if `e >= s` |
/// | a tombstone at `s` | if `e > s` | if `e >= s`, so that a delete can be repeated |
///
/// An accepted save leaves a record at `e`, and an accepted delete a tombstone at `e`.
pub trait Store: Send + 'static {
    /// Shows `visit` the chosen records, from one consistent cut, in the byte order of their keys.
    ///
    /// # Errors
    ///
    /// Fails if they cannot all be read. A failure is never reported as "no records".
    fn read(
        &mut self,
        select: Select<'_>,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError>;

    /// Takes the authority over keys, so that every earlier writer is refused from now on.
    ///
    /// Gives the new epoch of each key, in order: one above that of its record, claim or tombstone,
    /// and [`Epoch::FIRST`] for an unknown key. Nothing else about a record changes.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Changed`] if a key is no longer as the caller read it, and with
    /// [`StoreError::LastEpoch`] if its epoch cannot be raised.
    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError>;

    /// Writes a checkpoint. The store sets the `version` and `saved_at` of each record.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Stale`] if any save or delete is refused for its epoch.
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// Writes records from elsewhere, in order, skipping those that are refused for their epoch.
    ///
    /// A record whose key has no record keeps its `version` (1 if that is 0) and `saved_at`. Any other
    /// counts as a save.
    ///
    /// # Errors
    ///
    /// The first error from `records` is returned, and nothing is imported.
    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError>;

    /// Drops the tombstones that no writer can need, other than those of scene entities.
    ///
    /// The caller vouches that it has no older save still to commit. The store answers for any other
    /// writers: it keeps a tombstone for as long as one of them could commit an older save.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn purge(&mut self) -> Result<(), StoreError>;
}

/// Which records to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select<'a> {
    /// Every record.
    All,
    /// Those that are not `owned`.
    Unowned,
    /// Those that have one of these keys.
    Keys(&'a [String]),
    /// Those whose `parent_key` is one of these keys.
    ChildrenOf(&'a [String]),
}

/// A key to take the authority over, with what the caller read there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim<'a> {
    /// The key.
    pub key: &'a str,
    /// The epoch and version of its record, or `None` if it had no record.
    pub seen: Option<(Epoch, u64)>,
}

impl<'a> Claim<'a> {
    /// Claims a record, provided that nobody has saved or claimed it since it was read.
    pub fn record(record: &'a Record) -> Self {
        Self { key: &record.key, seen: Some((record.epoch, record.version)) }
    }

    /// Claims a key, provided that it has no record.
    pub fn vacant(key: &'a str) -> Self {
        Self { key, seen: None }
    }
}

/// Everything that changed up to one tick. No key is in it twice.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The records to save.
    pub saves: Vec<Record>,
    /// The keys to delete, each with the epoch of the authority that deletes it.
    pub deletes: Vec<(String, Epoch)>,
}

/// What an import did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Imported {
    /// The records that were written.
    pub imported: u64,
    /// The records that were skipped for their epoch.
    pub stale: u64,
}

/// Why a store did nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Another writer has taken over, or deleted, an entity that this one tried to write.
    #[error(
        "the store refused {key:?} at epoch {offered}: it is at epoch {stored}, under another writer or deleted"
    )]
    Stale {
        /// The entity.
        key: String,
        /// The epoch of the refused write.
        offered: Epoch,
        /// The epoch in the store.
        stored: Epoch,
    },
    /// This key was written between a read and the claim.
    #[error("{0:?} changed in the store while it was being loaded")]
    Changed(String),
    /// This key is at the last epoch.
    #[error("{0:?} is at the last epoch and cannot be claimed again")]
    LastEpoch(String),
    /// The store itself failed, or cannot be opened.
    #[error(transparent)]
    Backend(Arc<dyn Error + Send + Sync>),
}

impl StoreError {
    /// Wraps a failure of the store itself, given as an error or as text.
    pub fn backend(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Backend(error.into().into())
    }
}
