//! Changes to a store by an operator.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use everstate::{
    record::Record,
    store::{Checkpoint, Select, Store},
};

use crate::source::Content;

/// The `savedBy` of a record that was mended.
const SAVED_BY: &str = "everstate";

/// Reads a record, lets `change` alter it, and saves it. Gives it as it is stored.
///
/// It blocks, and must not be called inside an async task.
pub(crate) fn rewrite(
    store: &str,
    key: &str,
    mut change: impl FnMut(&mut Record) -> Result<()>,
) -> Result<Record> {
    ensure!(
        !everstate_sql::file_path(store).is_some_and(|path| Content::WorldFile.is_at(&path)),
        "{store} is a world file, and only a store can be changed; export it and import that into \
         a store"
    );
    // A writer would create a missing store.
    drop(everstate_sql::open_read_only(store)?);
    let mut store = everstate_sql::open(store)?;
    let mut record = read(&mut *store, key)?;
    change(&mut record)?;
    SAVED_BY.clone_into(&mut record.saved_by);
    let mut checkpoint = Checkpoint::default();
    checkpoint.saves.push(record);
    store.commit(&checkpoint)?;
    read(&mut *store, key)
}

fn read(store: &mut dyn Store, key: &str) -> Result<Record> {
    let mut found = None;
    store.read(Select::Keys(&[key.to_owned()]), &mut |record| {
        found = Some(record);
        ControlFlow::Break(())
    })?;
    found.with_context(|| format!("no record has the key {key:?}; check the key"))
}
