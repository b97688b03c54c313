//! Notices keys that come more than once, as when a line was copied and its key left unchanged.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

use crate::{output::counted, report};

/// How many keys are remembered, which takes up to 60 MB.
const REMEMBERED: usize = 3_000_000;

#[derive(Default)]
pub(super) struct Repeats {
    hasher: RandomState,
    hashes: HashSet<u64>,
    first: Option<String>,
    count: usize,
}

impl Repeats {
    pub(super) fn note(&mut self, key: &str) {
        let hash = self.hasher.hash_one(key);
        if self.hashes.contains(&hash) {
            self.first.get_or_insert_with(|| key.to_owned());
            self.count += 1;
        } else if self.hashes.len() < REMEMBERED {
            self.hashes.insert(hash);
        }
    }

    pub(super) fn warn(self) {
        if let Some(key) = self.first {
            report::warning(&format!(
                "{} the key of an earlier one, such as {key:?}; they were saved in turn, so the \
                 store has the last of those at the newest epoch",
                counted(self.count, "record has", "records have")
            ));
        }
    }
}
