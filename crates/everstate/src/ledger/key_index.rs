//! Finds an entity by its key. The keys themselves are in the rows.
//!
//! Entities that are spawned or loaded together have consecutive keys in consecutive slots. Such a **run**
//! takes one entry, however long it is. Keys outside a run are in a hash table.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Key, Slot, Tables};

/// A run starts after this many consecutive keys have been inserted in consecutive slots.
const STREAK: u32 = 16;

#[derive(Debug, Default)]
pub(super) struct KeyIndex {
    slots: HashTable<Slot>,
    hasher: RandomState,
    /// The runs, by their first key. No two overlap.
    runs: BTreeMap<u128, Run>,
    /// The key and the slot that would continue the last insert. `streak` counts the inserts in a row that did.
    next: (u128, u32),
    streak: u32,
}

#[derive(Debug)]
struct Run {
    first_slot: u32,
    len: u32,
    /// How many of the run's keys have not been removed.
    live: u32,
}

fn hash_of(hasher: &RandomState, slot: Slot, tables: &Tables) -> u64 {
    tables.row(slot).key.as_ref().map_or(0, |key| hasher.hash_one(key))
}

impl KeyIndex {
    pub(super) fn find(&self, key: &Key, tables: &Tables) -> Option<Slot> {
        let has_key = |&slot: &Slot| tables.row(slot).key.as_ref() == Some(key);
        let in_run = self.in_run(key).map(|(_, slot)| slot).filter(has_key);
        in_run.or_else(|| self.slots.find(self.hasher.hash_one(key), has_key).copied())
    }

    /// Indexes the key that is in the entity's row. No other row may have that key.
    #[inline]
    pub(super) fn insert(&mut self, slot: Slot, tables: &Tables) {
        let bits = tables.row(slot).key.as_ref().and_then(Key::bits);
        if !bits.is_some_and(|bits| self.add_to_run(bits, slot.number())) {
            let hash = |&slot: &Slot| hash_of(&self.hasher, slot, tables);
            self.slots.insert_unique(hash(&slot), slot, hash);
        }
    }

    /// Removes a key, which must have been inserted with this slot.
    pub(super) fn remove(&mut self, key: &Key, slot: Slot) {
        if let Ok(entry) = self.slots.find_entry(self.hasher.hash_one(key), |&at| at == slot) {
            entry.remove();
        } else if let Some((first, _)) = self.in_run(key).filter(|&(_, other)| other == slot) {
            self.runs.entry(first).and_modify(|run| run.live -= 1);
            self.runs.extract_if(first..=first, |_, run| run.live == 0).for_each(drop);
        }
    }

    /// Returns the first key of the run that covers `key`, and the slot that the run gives for `key`.
    fn in_run(&self, key: &Key) -> Option<(u128, Slot)> {
        let bits = key.bits()?;
        let (&first, run) = self.runs.range(..=bits).next_back()?;
        let offset = u32::try_from(bits - first).ok().filter(|&offset| offset < run.len)?;
        Some((first, Slot::new(run.first_slot + offset)?))
    }

    /// Returns whether the key was added to a run.
    #[inline]
    fn add_to_run(&mut self, bits: u128, slot: u32) -> bool {
        self.streak = if self.next == (bits, slot) { self.streak.saturating_add(1) } else { 0 };
        self.next = (bits + 1, slot.wrapping_add(1));
        if self.streak < STREAK {
            return false;
        }
        match self.runs.range_mut(..=bits).next_back().map(|(first, run)| (bits - first, run)) {
            Some((offset, run)) if offset < run.len.into() => return false,
            Some((offset, run))
                if offset == run.len.into()
                    && slot.checked_sub(run.first_slot) == Some(run.len) =>
            {
                (run.len, run.live) = (run.len + 1, run.live + 1);
            }
            _ => _ = self.runs.insert(bits, Run { first_slot: slot, len: 1, live: 1 }),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::{Role, place::Places, schema::Schema};

    #[test]
    fn finds_what_a_map_would_as_runs_come_and_go() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut tables =
            Tables::new(Schema::default().into(), Places::default().into(), Role::Host);
        let (mut index, mut model, mut most_runs) = (KeyIndex::default(), HashMap::new(), 0);
        for round in 0..=600 {
            let (bits, number, is_removal) =
                (random.u128(..500), random.u32(1..500), random.bool());
            let (first, count) = if round == 600 { (1, 600) } else { (number, random.u32(..80)) };
            for (bits, slot) in (bits..).zip((first..first + count).filter_map(Slot::new)) {
                let (key, stored) =
                    (Key::generated(bits), &mut tables.rows.get_mut(slot.index()).key);
                if is_removal || round == 600 {
                    if let Some(old) = stored.take() {
                        index.remove(&old, slot);
                        model.remove(&old);
                    }
                } else if stored.is_none() && !model.contains_key(&key) {
                    *stored = Some(key.clone());
                    index.insert(slot, &tables);
                    model.insert(key, slot);
                }
            }
            for key in (0..600).map(Key::generated) {
                assert_eq!(index.find(&key, &tables), model.get(&key).copied(), "{round}");
            }
            most_runs = most_runs.max(index.runs.len());
        }
        assert!(most_runs > 2 && index.runs.is_empty() && index.slots.is_empty(), "{most_runs}");
    }
}
