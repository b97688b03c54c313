//! Resets the world record when an import merges two worlds.
//!
//! A world record says which chunk size all of a store's records are filed under. After a merge that may be
//! false for either world, so the import writes one that makes the next start check every record.

use std::ops::ControlFlow;

use anyhow::Result;
use everstate::{
    record::Record,
    store::{Select, WORLD_KEY, read_world_record, world_record},
};

#[derive(Default)]
pub(super) struct Merge {
    store_exists: bool,
    has_records: bool,
    /// The store's world record.
    stored: Option<Record>,
    has_imported_world_record: bool,
}

impl Merge {
    pub(super) fn into_store(url: &str) -> Result<Self> {
        let mut merge = Self::default();
        // If the store cannot be opened, the import itself creates it or reports the error.
        if let Ok(mut store) = everstate_sql::open_read_only(url) {
            merge.store_exists = true;
            merge.stored = read_world_record(&mut *store)?;
            store.read(Select::All, &mut |_| {
                merge.has_records = true;
                ControlFlow::Break(())
            })?;
        }
        Ok(merge)
    }

    pub(super) fn store_exists(&self) -> bool {
        self.store_exists
    }

    /// Returns the record to import for one from the file. Only the world record is replaced.
    pub(super) fn adapt(&mut self, record: Record) -> Record {
        if record.key != WORLD_KEY || !self.has_records {
            return record;
        }
        self.has_imported_world_record = true;
        world_record(self.stored.as_ref().or(Some(&record)))
    }

    /// The reset world record to import last, if the store has a world record and the file had none.
    pub(super) fn addition(&self) -> Option<Record> {
        let stored = self.stored.as_ref().filter(|_| !self.has_imported_world_record)?;
        Some(world_record(Some(stored)))
    }
}
