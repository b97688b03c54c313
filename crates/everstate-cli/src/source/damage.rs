//! Counts the damaged records in a copy, so that the command fails and no script takes the copy for intact.

use anyhow::{Result, bail};
use everstate::record::Record;

use crate::output::counted;

#[derive(Default)]
pub(crate) struct Damage {
    first_key: Option<String>,
    count: usize,
}

impl Damage {
    pub(crate) fn note(&mut self, record: &Record) {
        if record.damage().is_some() {
            self.first_key.get_or_insert_with(|| record.key.clone());
            self.count += 1;
        }
    }

    /// Fails if any record was damaged. `outcome` says what happened to the copy.
    pub(crate) fn check(&self, outcome: &str) -> Result<()> {
        let Some(key) = &self.first_key else {
            return Ok(());
        };
        let count = counted(self.count, "damaged record", "damaged records");
        bail!(
            "the source has {count}, starting with {key:?}, and {outcome}; run `everstate verify` on it"
        )
    }
}
