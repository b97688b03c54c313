//! Changes to a store by an operator, beside whatever servers are running on it.

use std::{ops::ControlFlow, path::Path, task::Poll, thread, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use everstate::{
    record::Record,
    store::{Select, Store, StoreError},
};

use crate::{
    progress::Progress,
    source::{Content, log_path},
};

/// The `savedBy` of a record that was mended.
pub(crate) const SAVED_BY: &str = "everstate";

/// How many times a change is tried when another writer gets in between its read and its write.
const ATTEMPTS: usize = 20;

/// A running server holds the record, as the text says.
#[derive(Debug)]
pub(crate) struct InPlay(String);

impl std::fmt::Display for InPlay {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}; try again once it has left play, or stop that server", self.0)
    }
}

impl std::error::Error for InPlay {}

/// Reads a record, lets `change` alter it, saves it, and returns it as stored. If another writer gets in first,
/// `change` is called again on the newer record.
///
/// This function blocks, and must not be called inside an async task.
pub(crate) fn rewrite(
    store: &str,
    key: &str,
    mut change: impl FnMut(&mut Record) -> Result<()>,
) -> Result<Record> {
    attempt(store, key, |store, mut record| {
        let (epoch, version) = (record.epoch, record.version);
        change(&mut record)?;
        ensure!(
            (&*record.key, record.epoch, record.version) == (key, epoch, version),
            "the key, the epoch and the version of {key:?} cannot be changed"
        );
        SAVED_BY.clone_into(&mut record.saved_by);
        store.mend(std::slice::from_ref(&record), &[])?;
        record.version += 1;
        // The change is saved, so a failure of this read is not an error.
        let stored = read(store, key).ok().flatten();
        Ok(stored.filter(|stored| stored.version == record.version).unwrap_or(record))
    })
}

/// Reads a record and passes it to `mend`. Retries if the record changes before `mend` has written.
pub(crate) fn attempt<T>(
    store: &str,
    key: &str,
    mut mend: impl FnMut(&mut dyn Store, Record) -> Result<T>,
) -> Result<T> {
    let mut store = open(store)?;
    for _ in 0..ATTEMPTS {
        let record = read(&mut *store, key)?;
        let record = record.with_context(|| format!("no record has the key {key:?}; check it"))?;
        let error = match mend(&mut *store, record) {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(StoreError::Changed(_)) => {}
            Some(StoreError::Held { .. }) => return Err(InPlay(error.to_string()).into()),
            _ => return Err(error),
        }
    }
    bail!("{key:?} keeps changing in the store; try again")
}

/// Calls `advance` until it is ready, while the running servers take entities out of play.
pub(crate) fn wait<T>(mut advance: impl FnMut() -> Poll<T>) -> T {
    let _progress = Progress::waiting("Writing");
    loop {
        match advance() {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::sleep(Duration::from_millis(100)),
        }
    }
}

pub(crate) fn open(store: &str) -> Result<Box<dyn Store>> {
    everstate_sql::open_to_mend(store).map_err(|error| {
        match everstate_sql::file_path(store).is_some_and(|path| is_world_file(&path)) {
            true => anyhow!(
                "{store} is a world file, and only a store can be changed; copy it into one with \
                 `everstate export {store} | everstate import world.db -`"
            ),
            false => error.into(),
        }
    })
}

/// Opening and closing a database file would drop the locks of this process's connections to it. So a file with
/// a write-ahead log, which every database in use has, is not opened.
fn is_world_file(path: &Path) -> bool {
    !log_path(&path.canonicalize().unwrap_or_default()).exists() && Content::WorldFile.is_at(path)
}

pub(crate) fn read(store: &mut dyn Store, key: &str) -> Result<Option<Record>, StoreError> {
    let mut found = None;
    store.read(Select::Keys(&[key.to_owned()]), &mut |record| {
        found = Some(record);
        ControlFlow::Break(())
    })?;
    Ok(found)
}
