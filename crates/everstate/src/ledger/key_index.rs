//! Finds an entity by its key. The keys themselves are in the rows.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Key, Slot, Tables};

#[derive(Debug, Default)]
pub(super) struct KeyIndex {
    slots: HashTable<Slot>,
    hasher: RandomState,
}

/// Eight generated keys in a row start from one place in the table, so that a large load or spawn misses
/// the cache once for them all. They differ in the top bits, which the table compares first.
fn hash(hasher: &RandomState, key: &Key) -> u64 {
    match *key {
        Key::Generated([high, middle, low]) => {
            hasher.hash_one((high, middle, low >> 3)) ^ u64::from(low & 7) << 57
        }
        _ => hasher.hash_one(key),
    }
}

fn hash_of(hasher: &RandomState, slot: Slot, tables: &Tables) -> u64 {
    tables.row(slot).key.as_ref().map_or(0, |key| hash(hasher, key))
}

impl KeyIndex {
    pub(super) fn find(&self, key: &Key, tables: &Tables) -> Option<Slot> {
        let is_it = |&slot: &Slot| tables.row(slot).key.as_ref() == Some(key);
        self.slots.find(hash(&self.hasher, key), is_it).copied()
    }

    /// Its row has the key already, and no other has.
    pub(super) fn insert(&mut self, slot: Slot, tables: &Tables) {
        let hash = |&slot: &Slot| hash_of(&self.hasher, slot, tables);
        self.slots.insert_unique(hash(&slot), slot, hash);
    }

    pub(super) fn remove(&mut self, key: &Key, slot: Slot) {
        if let Ok(entry) = self.slots.find_entry(hash(&self.hasher, key), |&it| it == slot) {
            entry.remove();
        }
    }

    pub(super) fn reserve(&mut self, count: usize, tables: &Tables) {
        self.slots.reserve(count, |&slot| hash_of(&self.hasher, slot, tables));
    }
}
