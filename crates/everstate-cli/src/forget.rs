//! `everstate forget`.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use anyhow::{Context, Result, ensure};
use everstate::{
    __private::{despawn, is_destroyed},
    account::{self, Account},
    history::tools::{Forgetting, erase_past},
    record::Record,
    store::{Select, Store, read_all},
};

use crate::{
    mend,
    output::{counted, printable},
    source::journal_of,
};

/// Deletes an entity and its parts from a store, with all of their past
///
/// This cannot be undone. References to the entity are emptied, in the past too, and its cargo is set down. The
/// game may be running, but an entity that a server has in play is refused. Backups are not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate forget world.db player:ada
  everstate forget world.db hero-17 --account ada")]
pub(crate) struct Forget {
    /// The store: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The key of the entity, which may have been deleted already
    key: String,
    /// The account to delete too. For the key player:NAME it is NAME
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
}

impl Forget {
    pub(crate) fn run(self) -> Result<()> {
        let Self { store: url, key, account } = self;
        ensure!(
            !key.is_empty() && Record::new(&*key).is_entity(),
            "{key:?} is not the key of an entity"
        );
        let mut store = mend::open(&url)?;
        let had_record = mend::read(&mut *store, &key)?.is_some();
        let mut keys = vec![key.clone()];
        if had_record {
            mend::attempt(&url, &key, delete)?;
        }
        let unfinished = || format!("{key:?} is not wholly forgotten yet; run the command again");
        let account = account.as_deref().or(key.strip_prefix("player:"));
        keys.extend(account.map(Account::key_of));
        let had_account = account.map(|name| account::reset(&mut *store, name)).transpose();
        let had_account = had_account.with_context(unfinished)? == Some(true);

        let (journal, mut forgetting) = (journal_of(&mut *store)?, Forgetting::new(&key));
        let referrers = mend::wait(|| forgetting.advance(journal)).with_context(unfinished)?;
        let had_past = erase_past(journal, &keys).with_context(unfinished)?;
        drop(store);
        // An earlier run may have failed at this step alone.
        everstate_sql::__private::wipe(&url).with_context(unfinished)?;
        ensure!(
            had_record || had_past || had_account || referrers > 0,
            "the store has no trace of {key:?}; check the key"
        );

        let mut line = format!("forgot {key:?}");
        if let Some(name) = account.filter(|_| had_account) {
            line += &format!(" and the account {name:?}");
        }
        if referrers > 0 {
            line += &format!(
                ", and emptied the references to it in {}",
                counted(referrers, "entity", "entities")
            );
        }
        writeln!(io::stdout(), "{}", printable(&line)).context("forgotten, but cannot say so")
    }
}

/// Despawns an entity, and deletes the records that would say that a scene entity among it was destroyed.
fn delete(store: &mut dyn Store, record: Record) -> Result<()> {
    let (mut family, mut level) = (BTreeSet::new(), vec![record.key.clone()]);
    while !level.is_empty() {
        family.extend(level.iter().cloned());
        let parts = read_all(store, Select::ChildrenOf(&level))?.into_iter().map(|part| part.key);
        level = parts.filter(|key| !family.contains(key)).collect();
    }
    if !is_destroyed(&record) {
        despawn(store, record, mend::SAVED_BY)?;
    }
    let marks = read_all(store, Select::Keys(&Vec::from_iter(family)))?;
    Ok(if marks.is_empty() { Ok(()) } else { store.mend(&[], &marks) }?)
}
