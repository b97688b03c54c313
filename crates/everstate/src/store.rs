//! Where records are kept: the [`Store`] trait and a store in memory.

#[cfg(feature = "testing")]
pub mod conformance;
#[doc(hidden)]
pub mod journal;
mod key_state;
mod memory;
mod workers;
mod world_record;

use std::{error::Error, ops::ControlFlow, sync::Arc};

pub use journal::Journal;
pub use key_state::{KeyState, Stamp};
pub use memory::MemoryStore;
pub use workers::{Handover, Heartbeat, Inbox, Joining, Member, News, Roster};
pub(crate) use world_record::{Filing, any_record_remains};
pub use world_record::{WORLD_KEY, read_world_record, world_record};

use crate::{
    place::Container,
    record::{Epoch, LETTER_PREFIX, OWN_PREFIX, Record, SCENE_PREFIX},
    schema::SINGLETON_PREFIX,
};

/// One writer's connection to a set of records.
///
/// Every call may block, and is one transaction: it takes effect entirely or not at all, and what it wrote is
/// durable when it returns `Ok`. A session calls its store on a thread of its own, never from the game's tick.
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
///
/// # Workers
///
/// A store has one writer at a time, unless it lets connections [join](Self::join). A worker is **live** until
/// its lease time runs out on the store's clock, or it leaves, and is never live again. It keeps all of its
/// leases while it is live, and has none afterwards. Each of its claims, commits, purges and leases checks that
/// it is live, and keeps anyone else from taking its containers or its name until that transaction has ended.
/// If the worker is not live, the call fails with [`StoreError::LeaseLost`], which does not say what became of
/// an earlier attempt whose reply was lost.
///
/// # Holding
///
/// A store that can be [mended](Self::mend) knows which records may be in play. A writer **holds** a record
/// from when it claims it, saves it or asks to [hold](Self::hold) it, until it [releases](Self::release) it,
/// another writer claims, saves or holds it, or the writer can write no more. A store that wraps another must
/// forward `hold` and `release`.
///
/// # Later releases
///
/// Later releases add only methods that have a default. They may add variants to [`Select`], which
/// [`Select::includes`] then handles, and fields to [`Record`], whose serde form always has every field.
pub trait Store: Send + 'static {
    /// Calls `visit` with the selected records, from one consistent cut, in the byte order of their keys.
    ///
    /// # Errors
    ///
    /// Fails if the records cannot all be read. A failure is never reported as "no records". A record that
    /// fails a store's own checks may instead be passed to `visit` as [damaged](Record::damage).
    fn read(
        &mut self,
        select: Select<'_>,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        self.read_after(select, "", visit)
    }

    /// Like [`read`](Self::read), for the records whose keys come after `key`. With a `visit` that breaks
    /// early, this reads a page at a time.
    ///
    /// # Errors
    ///
    /// Fails as `read` does.
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError>;

    /// Counts the selected records.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn count(&mut self, select: Select<'_>) -> Result<u64, StoreError> {
        let mut count = 0;
        self.read(select, &mut |_| {
            count += 1;
            ControlFlow::Continue(())
        })?;
        Ok(count)
    }

    /// Takes the authority over keys, so that every earlier writer is refused afterwards.
    ///
    /// Returns the new epoch of each key, in order: one above that of its record, claim or tombstone, and
    /// [`Epoch::FIRST`] for an unknown key. Nothing else about a record changes.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Changed`] if a key is no longer as the caller read it, and with
    /// [`StoreError::LastEpoch`] if its epoch cannot be raised. A key with no record that another live worker
    /// has claimed fails with [`StoreError::Held`], unless it starts with `scene:` or `resource:`, since the
    /// lease on its container decides who has such an entity.
    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError>;

    /// Writes a checkpoint. The store sets the `version` and `saved_at` of each record.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Stale`] if any save or delete is refused for its epoch.
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// Writes records from elsewhere, in order, skipping those that are refused for their epoch.
    ///
    /// A record whose key has no record keeps its `version` (1 if that is 0) and `saved_at`. A record whose key
    /// already has one counts as a save.
    ///
    /// # Errors
    ///
    /// The first error from `records` is returned, and nothing is imported. A worker cannot import.
    fn import(
        &mut self,
        records: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError>;

    /// Deletes the tombstones that no writer can need.
    ///
    /// The caller guarantees that it has no older save still to commit. The store is responsible for other
    /// writers: it keeps a tombstone for as long as one of them could commit an older save. A worker's purge
    /// also deletes the claims on keys with no record, except those of live workers.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn purge(&mut self) -> Result<(), StoreError>;

    /// Holds the records of these keys, so that they are not mended while this writer reads and saves them with
    /// no claim. The records do not change, and a key with no record is skipped.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn hold(&mut self, keys: &[String]) -> Result<(), StoreError> {
        let _ = keys;
        Ok(())
    }

    /// Releases each of these records that this writer holds. The caller guarantees that it has no save or
    /// delete of them still to commit, or to repeat.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn release(&mut self, keys: &[String]) -> Result<(), StoreError> {
        let _ = keys;
        Ok(())
    }

    /// Saves and deletes records that are not in play, while writers may be running, and holds none of them.
    /// Each record must have the epoch and the version that it was read with, and no key may appear twice. Only
    /// the [world record](WORLD_KEY) can be new.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Held`] if a writer holds one of the records, or with [`StoreError::Changed`] if
    /// one has been claimed, saved or deleted since it was read. The default implementation always fails.
    fn mend(&mut self, saves: &[Record], deletes: &[Record]) -> Result<(), StoreError> {
        let _ = (saves, deletes);
        Err(StoreError::backend("this kind of store cannot be mended"))
    }

    /// Joins the world as a worker, before this connection's first write. Returns `None`, and does nothing, if
    /// it is the world's only writer. The methods below are called only if this returned a heartbeat.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::NameTaken`] while a live worker has that name. `join` can be called again,
    /// after a failure or after the connection's worker has ended. That makes a new worker, with a new
    /// heartbeat, whose checkpoints are numbered afresh.
    fn join(&mut self, joining: &Joining) -> Result<Option<Box<dyn Heartbeat>>, StoreError> {
        let _ = joining;
        Ok(None)
    }

    /// Takes the lease on each of these containers that no live worker has. Returns, in order, `None` for a
    /// container whose lease this worker then has, and otherwise the name of the worker that has it.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn lease(&mut self, containers: &[Container]) -> Result<Vec<Option<String>>, StoreError> {
        Ok(vec![None; containers.len()])
    }

    /// Reads handovers, in the byte order of their keys.
    ///
    /// # Errors
    ///
    /// Fails if the handovers cannot all be read.
    fn handovers(&mut self, inbox: Inbox<'_>) -> Result<Vec<Handover>, StoreError> {
        let _ = inbox;
        Ok(Vec::new())
    }

    /// Ends this worker, so that its name and its containers are free at once. A worker whose store is merely
    /// dropped stays live until its time runs out.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be written.
    fn leave(&mut self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Lists the live workers. Any connection can call this, even one that only reads.
    ///
    /// # Errors
    ///
    /// Fails if the store cannot be read.
    fn roster(&mut self) -> Result<Roster, StoreError> {
        Ok(Roster::default())
    }

    /// The store's journal and history, which only Everstate's own stores have. A store that wraps one of those
    /// can forward this. Its `commit` is then given most changes in a form that only the inner store reads, and
    /// must pass each checkpoint on as it is.
    fn journal(&mut self) -> Option<&mut dyn Journal> {
        None
    }
}

/// Which records to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Select<'a> {
    /// Every record.
    All,
    /// Records that have one of these keys.
    Keys(&'a [String]),
    /// Records whose `parent_key` is one of these keys.
    ChildrenOf(&'a [String]),
    /// Records whose `carrier_key` is one of these keys.
    CarriedBy(&'a [String]),
    /// Records that have no carrier, and the scope key and the container id of one of these.
    InContainers(&'a [Container]),
    /// Like `InContainers`, for records that are not `owned`.
    UnownedIn(&'a [Container]),
    /// Records that have this scope key, cargo included.
    InScope(&'a str),
}

impl Select<'_> {
    /// Whether the selection includes `record`. A store that has no index for a selection, or does not know the
    /// variant, can call this on every record. The cost is linear in the selection's keys or containers.
    pub fn includes(&self, record: &Record) -> bool {
        let is_in = |containers: &[Container]| {
            let mut ids = containers.iter().map(|container| (container.scope(), container.id()));
            record.carrier_key.is_empty()
                && ids.any(|(scope, id)| scope == record.scope_key && id == record.container_id)
        };
        match *self {
            Self::All => true,
            Self::Keys(keys) => keys.contains(&record.key),
            Self::ChildrenOf(keys) => {
                !record.parent_key.is_empty() && keys.contains(&record.parent_key)
            }
            Self::CarriedBy(keys) => {
                !record.carrier_key.is_empty() && keys.contains(&record.carrier_key)
            }
            Self::InContainers(containers) => is_in(containers),
            Self::UnownedIn(containers) => !record.owned && is_in(containers),
            Self::InScope(scope) => record.scope_key == scope,
        }
    }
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

    /// Decides the claim of a key that has no record, and that another live worker, named `worker`, has already
    /// claimed. It is for stores to call.
    ///
    /// # Errors
    ///
    /// Fails with [`StoreError::Held`], unless the key is a scene entity's or a resource's.
    pub fn yield_to(&self, worker: &str) -> Result<(), StoreError> {
        match is_claimed_by_lease(self.key) {
            true => Ok(()),
            false => Err(StoreError::Held { key: self.key.to_owned(), worker: worker.to_owned() }),
        }
    }
}

/// Whether a key is an entity's, a resource's or a letter's, and not that of an account or other data of Everstate's own.
pub(crate) fn is_entity_key(key: &str) -> bool {
    (!key.starts_with(OWN_PREFIX) || key.starts_with(LETTER_PREFIX)) && key != WORLD_KEY
}

/// Whether the worker that leases a key's container may claim the key, even if another worker has claimed it.
pub(crate) fn is_claimed_by_lease(key: &str) -> bool {
    key.starts_with(SCENE_PREFIX) || key.starts_with(SINGLETON_PREFIX)
}

/// Everything that changed up to one tick. No key is in it twice.
///
/// A store's only writer ignores all but the saves and the deletes.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The records to save.
    pub saves: Vec<Record>,
    /// The keys to delete, each with the epoch of the authority that deletes it.
    pub deletes: Vec<(String, Epoch)>,
    /// A worker numbers its checkpoints upwards from 1. A checkpoint whose number is not above that of the
    /// worker's last committed one is a repeat: it succeeds and does nothing. 0 means unnumbered.
    pub number: u64,
    /// The keys whose handovers are finished. Each handover is deleted if it is at this epoch or an older one.
    pub received: Vec<(String, Epoch)>,
    /// The handovers to add, after those in `received` have been deleted.
    pub handovers: Vec<Handover>,
    /// The leases to give up, each to the live worker with this name, or to none if there is no such worker. A
    /// lease that this worker does not have is left alone.
    pub released_leases: Vec<(Container, Option<String>)>,
    #[doc(hidden)]
    pub journaled: Option<journal::Journaled>,
}

impl Checkpoint {
    /// How many records the checkpoint saves, whole or through the journal.
    pub(crate) fn saved(&self) -> usize {
        self.saves.len() + self.journaled.as_ref().map_or(0, |journaled| journaled.changed)
    }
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
        /// The entity's key.
        key: String,
        /// The epoch of the refused write.
        offered: Epoch,
        /// The epoch in the store.
        stored: Epoch,
    },
    /// This key was written after it was read, and before the claim or the mending.
    #[error("{0:?} changed in the store since it was read")]
    Changed(String),
    /// This key is at the last epoch.
    #[error("{0:?} is at the last epoch and cannot be claimed again")]
    LastEpoch(String),
    /// A live writer holds a record that was to be mended. Or, for a claim: another live worker has claimed
    /// this key, and has not saved its entity yet.
    #[error("{key:?} is held by {}", holder(worker))]
    Held {
        /// The entity's key.
        key: String,
        /// The worker's name, which is empty for a world's only writer.
        worker: String,
    },
    /// This worker's lease has run out, so that others may have its containers.
    #[error("this worker's lease has run out")]
    LeaseLost,
    /// A live worker has this name.
    #[error("a live worker is named {0:?} already")]
    NameTaken(String),
    /// The store itself failed, or cannot be opened.
    #[error(transparent)]
    Backend(Arc<dyn Error + Send + Sync>),
}

fn holder(worker: &str) -> String {
    match worker {
        "" => "the running server".to_owned(),
        name => format!("the worker {name:?}"),
    }
}

impl StoreError {
    /// Wraps a failure of the store itself, given as an error or as text.
    pub fn backend(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Backend(error.into().into())
    }
}

#[doc(hidden)]
pub fn read_all(store: &mut dyn Store, select: Select<'_>) -> Result<Vec<Record>, StoreError> {
    let mut records = Vec::new();
    store.read(select, &mut |record| {
        records.push(record);
        ControlFlow::Continue(())
    })?;
    Ok(records)
}
