//! Names the records that an import has skipped for their epoch. The store itself only counts them.

use std::{collections::HashMap, ops::ControlFlow};

use anyhow::Result;
use everstate::{
    record::Record,
    store::{Select, Store, StoreError},
};
use indexmap::IndexMap;

use super::spool::Spool;
use crate::{output::counted, report};

/// The most keys that are named.
const NAMED: usize = 100;

/// How many keys are looked up at a time.
pub(super) const BATCH: usize = 4096;

/// The key and the epoch of each record that the store was offered.
pub(super) struct Offered(Spool<(String, u32)>);

struct Skipped {
    offered: u32,
    /// The stored epoch, or `None` if the key has no record.
    stored: Option<u32>,
}

impl Offered {
    pub(super) fn new() -> Self {
        Self(Spool::new())
    }

    pub(super) fn note(&mut self, record: &Record) -> Result<()> {
        self.0.push(&(record.key.clone(), record.epoch.0))
    }

    /// Names the skipped records. Call this after the import has committed, with the store's stale count.
    pub(super) fn warn(mut self, url: &str, stale: u64) {
        let skipped = match self.skipped(url) {
            // Each stale key is in the file again at a later epoch. Repeated keys have their own warning.
            Ok(skipped) if skipped.is_empty() => return,
            Ok(skipped) => skipped,
            Err(error) => {
                report::warning(&format!("cannot look up the stale keys: {error:#}"));
                IndexMap::new()
            }
        };
        let count = counted(stale as usize, "stale record was", "stale records were");
        report::warning(&format!("{count} skipped:"));
        for (key, Skipped { offered, stored }) in &skipped {
            report::tell(&match stored {
                Some(stored) => format!(
                    "  {key:?} is at epoch {stored} in the store, and {offered} in the file"
                ),
                None => format!("  {key:?} has been deleted from the store"),
            });
        }
        if stale > NAMED as u64 {
            report::tell(&format!("  and {} more", stale - skipped.len() as u64));
        }
        report::tell(
            "To put them back, in place of what the store has now, import again with --overwrite. To put \
             back only some, give it a file with only those.",
        );
    }

    /// The first keys for which the store has taken nothing from the file.
    fn skipped(&mut self, url: &str) -> Result<IndexMap<String, Skipped>> {
        let (mut store, mut skipped) = (everstate_sql::open_read_only(url)?, IndexMap::new());
        let mut items = self.0.items()?;
        while skipped.len() < NAMED {
            let batch: Vec<_> = items.by_ref().take(BATCH).collect::<Result<_>>()?;
            if batch.is_empty() {
                break;
            }
            let keys = Vec::from_iter(batch.iter().map(|(key, _)| key.clone()));
            let epochs = stored_epochs(&mut *store, &keys)?;
            for (key, offered) in batch {
                let stored = epochs.get(&key).copied();
                if stored.is_none_or(|stored| stored > offered) && skipped.len() < NAMED {
                    skipped.insert(key, Skipped { offered, stored });
                }
            }
        }
        drop(items);
        // A key can be in the file twice, and have been taken the other time.
        for item in self.0.items()? {
            let (key, offered) = item?;
            if skipped.get(&key).is_some_and(|found| found.stored == Some(offered)) {
                skipped.shift_remove(&key);
            }
        }
        Ok(skipped)
    }
}

pub(super) fn stored_epochs(
    store: &mut dyn Store,
    keys: &[String],
) -> Result<HashMap<String, u32>, StoreError> {
    let mut epochs = HashMap::new();
    store.read(Select::Keys(keys), &mut |record| {
        epochs.insert(record.key, record.epoch.0);
        ControlFlow::Continue(())
    })?;
    Ok(epochs)
}
