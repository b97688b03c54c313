//! An import that skips nothing: each record is raised to an epoch that the store takes.

use std::collections::BTreeSet;

use anyhow::Result;
use everstate::{
    record::{Epoch, Record},
    store::{Claim, Imported, Store, StoreError, WORLD_KEY},
};

use super::{
    spool::Spool,
    stale::{BATCH, stored_epochs},
};
use crate::{progress::Progress, transfer::Visit};

/// Reads every record before it writes anything. The store must exist.
pub(super) fn import(url: &str, read: impl FnOnce(Visit<'_>) -> Result<()>) -> Result<Imported> {
    let mut store = everstate_sql::open(url)?;
    let (mut records, mut keys) = (Spool::<Record>::new(), Spool::new());
    read(&mut |record| {
        keys.push(&record.key)?;
        records.push(&record)
    })?;

    let _progress = Progress::waiting("Committing");
    let (mut keys, mut least) = (keys.items()?, Vec::new());
    loop {
        let batch: Vec<String> = keys.by_ref().take(BATCH).collect::<Result<_>>()?;
        if batch.is_empty() {
            break;
        }
        least.extend(least_epochs(&mut *store, &batch)?);
    }
    let mut raised = records.items()?.zip(least).map(|(record, least)| {
        let mut record = record.map_err(StoreError::backend)?;
        record.epoch = record.epoch.max(least);
        Ok(record)
    });
    Ok(store.import(&mut raised)?)
}

/// Returns the lowest epoch at which the store accepts each key. For a deleted key only a claim reveals that.
/// The claim changes no record, so an import that fails afterwards has still imported nothing.
fn least_epochs(store: &mut dyn Store, keys: &[String]) -> Result<Vec<Epoch>, StoreError> {
    let mut epochs = stored_epochs(store, keys)?;
    let vacant = keys.iter().filter(|&key| !epochs.contains_key(key) && key != WORLD_KEY);
    let claims =
        Vec::from_iter(BTreeSet::from_iter(vacant).into_iter().map(|key| Claim::vacant(key)));
    if !claims.is_empty() {
        for (claim, epoch) in claims.iter().zip(store.claim(&claims)?) {
            epochs.insert(claim.key.to_owned(), epoch.0);
        }
    }
    Ok(keys.iter().map(|key| epochs.get(key).map_or(Epoch::FIRST, |&epoch| Epoch(epoch))).collect())
}
