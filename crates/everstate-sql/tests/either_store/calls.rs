//! Short ways to drive either store.

use std::ops::ControlFlow;

use everstate::{
    record::Record,
    store::{Checkpoint, Select, Store, StoreError},
};

pub(crate) fn save(
    store: &mut dyn Store,
    records: impl IntoIterator<Item = Record>,
) -> Result<(), StoreError> {
    let mut checkpoint = Checkpoint::default();
    checkpoint.saves.extend(records);
    store.commit(&checkpoint)
}

pub(crate) fn read(store: &mut dyn Store, select: Select<'_>) -> Result<Vec<Record>, StoreError> {
    let mut records = Vec::new();
    let outcome = store.read(select, &mut |record| {
        records.push(record);
        ControlFlow::Continue(())
    });
    outcome.map(|()| records)
}

pub(crate) fn all(store: &mut dyn Store) -> Vec<Record> {
    read(store, Select::All).unwrap()
}

pub(crate) fn holding(key: &str, state: impl Into<Vec<u8>>) -> Record {
    let mut record = Record::new(key);
    record.state = state.into();
    record
}

#[track_caller]
pub(crate) fn assert_fails<T>(result: Result<T, StoreError>, words: &[&str]) -> String {
    let error = result.err().expect("it fails").to_string();
    for word in words {
        assert!(error.contains(word), "{word:?} is not in: {error}");
    }
    error
}
