//! What `verify` can do about the records that a store has marked as damaged.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use anyhow::{Context, Result, ensure};
use everstate::{
    record::Record,
    store::{Select, Store},
};

use crate::{
    mend::{SAVED_BY, read},
    report,
    source::Source,
};

/// Clears a record's damage mark, and saves its contents as they are.
pub(super) fn accept(store: &mut dyn Store, key: &str) -> Result<()> {
    let mut record = read(store, key)?.with_context(|| format!("no record has the key {key:?}"))?;
    ensure!(record.damage().is_some(), "{key:?} is not marked as damaged, and was left as it is");
    record.accept_damage().with_context(|| format!("{key:?} cannot be accepted"))?;
    save(store, record)?;
    report::tell(&format!("accepted {key:?} as it is"));
    Ok(())
}

/// Replaces each damaged record with the backup's, if that has a sound one. No other record changes.
pub(super) fn restore(store: &mut dyn Store, backup: &str) -> Result<()> {
    let mut damaged = BTreeSet::new();
    store.read(Select::All, &mut |record| {
        damaged.extend(record.damage().map(|_| record.key));
        ControlFlow::Continue(())
    })?;
    // All of the backup is read first, since damage to it can come to light at its end.
    let mut copies = BTreeMap::new();
    let keep = |record: Record| {
        if damaged.contains(&record.key) && record.damage().is_none() {
            copies.insert(record.key.clone(), record);
        }
        Ok(())
    };
    Source::open(backup).and_then(|source| source.read(keep)).context("nothing was restored")?;

    for key in damaged {
        // Restoring one record can restore the layout of the others, which are then sound as they are.
        let Some(stored) = read(store, &key)?.filter(|record| record.damage().is_some()) else {
            continue;
        };
        let Some(mut copy) = copies.remove(&key) else {
            report::warning(&format!("the backup has no sound record with the key {key:?}"));
            continue;
        };
        let version = copy.version;
        (copy.epoch, copy.version) = (stored.epoch, stored.version);
        save(store, copy)?;
        report::tell(&format!("restored {key:?} to the backup's version {version}"));
    }
    Ok(())
}

fn save(store: &mut dyn Store, mut record: Record) -> Result<()> {
    SAVED_BY.clone_into(&mut record.saved_by);
    let saved = store.mend(std::slice::from_ref(&record), &[]);
    saved.with_context(|| format!("{:?} was left as it is", record.key))
}
