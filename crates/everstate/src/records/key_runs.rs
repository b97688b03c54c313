//! Finds the list that has a key, among lists whose keys mostly count up.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::ledger::Key;

/// Has one entry for each run of consecutive keys, however long it is. No key may be added twice.
#[derive(Debug)]
pub(crate) struct KeyRuns<L> {
    /// By the first key of each run: its list, its position there, and its length.
    runs: BTreeMap<u128, (L, u32, u32)>,
    chosen: HashMap<Key, (L, u32)>,
}

impl<L> Default for KeyRuns<L> {
    fn default() -> Self {
        Self { runs: BTreeMap::new(), chosen: HashMap::default() }
    }
}

/// Splits keys into runs. A key that the game chose is a run by itself.
pub(crate) fn runs(keys: &[Key]) -> impl Iterator<Item = &[Key]> {
    keys.chunk_by(|key, next| key.bits().is_some_and(|bits| next.bits() == Some(bits + 1)))
}

impl<L: Clone> KeyRuns<L> {
    pub(crate) fn insert(&mut self, keys: &[Key], list: &L) {
        let mut position = 0;
        for run in runs(keys) {
            match run[0].bits() {
                Some(first) => {
                    _ = self.runs.insert(first, (list.clone(), position, run.len() as u32))
                }
                None => _ = self.chosen.insert(run[0].clone(), (list.clone(), position)),
            }
            position += run.len() as u32;
        }
    }

    /// Removes keys that were inserted by one call.
    pub(crate) fn remove(&mut self, keys: &[Key]) {
        for run in runs(keys) {
            match run[0].bits() {
                Some(first) => _ = self.runs.remove(&first),
                None => _ = self.chosen.remove(&run[0]),
            }
        }
    }

    /// Returns the key's list, and its position there.
    pub(crate) fn get(&self, key: &Key) -> Option<(&L, usize)> {
        let Some(bits) = key.bits() else {
            return self.chosen.get(key).map(|(list, position)| (list, *position as usize));
        };
        let (first, (list, position, len)) = self.runs.range(..=bits).next_back()?;
        (bits - first < (*len).into()).then(|| (list, *position as usize + (bits - first) as usize))
    }
}
