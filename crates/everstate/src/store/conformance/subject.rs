//! The store under test, with shorthands for its calls.

use std::{fmt::Debug, ops::ControlFlow};

use super::Opened;
use crate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Select, Store, StoreError},
};

pub(super) struct Subject<'a> {
    open: &'a mut dyn FnMut() -> Opened,
    store: Option<Box<dyn Store>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(open: &'a mut dyn FnMut() -> Opened) -> Self {
        Self { open, store: None }
    }

    pub(super) fn store(&mut self) -> &mut dyn Store {
        let open = || (self.open)().expect("the store opens");
        self.store.get_or_insert_with(open).as_mut()
    }

    /// Drops the writer. The next call opens another.
    pub(super) fn close(&mut self) {
        self.store = None;
    }

    /// A writer beside the subject's own, if the store allows two.
    pub(super) fn second_writer(&mut self) -> Option<Box<dyn Store>> {
        self.store();
        (self.open)().ok()
    }

    pub(super) fn read(&mut self, select: Select<'_>) -> Vec<Record> {
        let mut records = Vec::new();
        let mut keep = |record| {
            records.push(record);
            ControlFlow::Continue(())
        };
        self.store().read(select, &mut keep).unwrap();
        records
    }

    pub(super) fn all(&mut self) -> Vec<Record> {
        self.read(Select::All)
    }

    pub(super) fn keys(&mut self, select: Select<'_>) -> Vec<String> {
        let records = self.read(select).into_iter();
        records.map(|record| record.key).collect()
    }

    #[track_caller]
    pub(super) fn get(&mut self, key: &str) -> Record {
        let mut found = self.read(Select::Keys(&[key.to_owned()]));
        assert_eq!(found.len(), 1, "records with the key {key:?}");
        found.remove(0)
    }

    pub(super) fn commit(
        &mut self,
        saves: &[Record],
        deletes: &[(&str, u32)],
    ) -> Result<(), StoreError> {
        self.store().commit(&checkpoint(saves, deletes))
    }

    pub(super) fn save(&mut self, key: &str, epoch: u32) -> Result<(), StoreError> {
        self.commit(&[record(key, epoch)], &[])
    }

    pub(super) fn delete(&mut self, key: &str, epoch: u32) -> Result<(), StoreError> {
        self.commit(&[], &[(key, epoch)])
    }

    pub(super) fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<u32>, StoreError> {
        let epochs = self.store().claim(claims)?;
        Ok(epochs.into_iter().map(|epoch| epoch.0).collect())
    }

    /// Returns the counts of imported and of stale records.
    pub(super) fn import(&mut self, records: &[Record]) -> Result<(u64, u64), StoreError> {
        let counts = self.store().import(&mut records.iter().cloned().map(Ok))?;
        Ok((counts.imported, counts.stale))
    }
}

pub(super) fn record(key: &str, epoch: u32) -> Record {
    Record { epoch: Epoch(epoch), ..Record::new(key) }
}

pub(super) fn checkpoint(saves: &[Record], deletes: &[(&str, u32)]) -> Checkpoint {
    Checkpoint {
        saves: saves.to_vec(),
        deletes: Vec::from_iter(deletes.iter().map(|&(key, at)| (key.into(), Epoch(at)))),
        ..Checkpoint::default()
    }
}

/// The key, the offered epoch and the stored epoch of a write that must have been refused.
#[track_caller]
pub(super) fn stale(result: Result<impl Debug, StoreError>) -> (String, u32, u32) {
    match result {
        Err(StoreError::Stale { key, offered, stored }) => (key, offered.0, stored.0),
        other => panic!("expected a stale write, got {other:?}"),
    }
}
