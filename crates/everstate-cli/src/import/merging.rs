//! Keeps a world record from vouching for records that it knows nothing of.
//!
//! A world record says which size of chunk a store's records are filed under. Once two worlds are merged
//! neither's can, so the import leaves one that has the next start check every record.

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
        // The import creates a store that is missing, and says what is wrong with any other.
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

    /// The record to import in the place of one from the file.
    pub(super) fn adapt(&mut self, record: Record) -> Record {
        if record.key != WORLD_KEY || !self.has_records {
            return record;
        }
        self.has_imported_world_record = true;
        world_record(self.stored.as_ref().or(Some(&record)))
    }

    /// The record to import after those of the file.
    pub(super) fn addition(&self) -> Option<Record> {
        let stored = self.stored.as_ref().filter(|_| !self.has_imported_world_record)?;
        Some(world_record(Some(stored)))
    }
}
