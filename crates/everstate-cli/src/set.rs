//! `everstate set`.

mod live;

use std::{
    collections::BTreeSet,
    error::Error,
    fmt,
    io::{self, Read, Write},
    ops::ControlFlow,
};

use anyhow::{Context, Result, anyhow, ensure};
use everstate::{
    __private::HAS_NUL,
    inspect::{EditError, Inspector},
    record::Record,
    store::Select,
};

use crate::{
    mend::{self, InPlay},
    output::{brief, printable, safe_json},
    report,
    text::{self, NOT_UTF8},
};

/// The most JSON that is read from standard input.
const MAX_VALUE_SIZE: u64 = 128 << 20;

/// The name under which a record's position is set like an entry. No real entry has this name.
const POSITION: &str = "position";

/// Changes one value of a record
///
/// The value is JSON, as show prints it, and must be of the entry's type. An entity that a running
/// server holds needs --live. The old value is printed, so that the change can be undone.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  everstate set world.db player:ada Purse.coins 250
  everstate set world.db player:ada Purse.coins 4508 --was 4408
  everstate set world.db player:ada Purse.coins 250 --live
  everstate set world.db player:ada Title.0 '"the Brave"'
  everstate set world.db pet-7 Pet.owner '{"ref": "player:ada"}'
  everstate set world.db player:ada Bag.items - < items.json"#)]
pub(crate) struct Set {
    /// The store: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The record's key
    key: String,
    /// The value's name, such as Purse.coins, or position for the record's own
    entry: String,
    /// The new value, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    value: String,
    /// Changes nothing unless the value is still this JSON, as show printed it
    #[arg(long, value_name = "OLD", allow_hyphen_values = true)]
    was: Option<String>,
    /// If the entity is in play, has its server make the change, unless the game has changed the value meanwhile
    #[arg(long)]
    live: bool,
}

/// A new value for one entry of a record.
#[derive(serde::Deserialize)]
pub(crate) struct Edit {
    key: String,
    entry: String,
    json: String,
    /// The value that the edit was made from, and is to replace.
    was: Option<String>,
}

/// An edit that has been saved.
pub(crate) struct Edited {
    /// The previous value as JSON, or `None` if the blob did not have the entry.
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    record: Record,
}

/// The value is no longer the one that an edit was made from.
#[derive(Debug)]
pub(crate) struct Outdated {
    entry: String,
    was: String,
    pub(crate) current: Option<String>,
}

impl fmt::Display for Outdated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let current = brief(self.current.as_deref().unwrap_or("nothing"), 200);
        write!(
            f,
            "nothing changed: {} is now {current}, and not {}",
            self.entry,
            brief(&self.was, 200)
        )
    }
}

impl Error for Outdated {}

impl Set {
    pub(crate) fn run(self) -> Result<()> {
        let Self { store, key, entry, value, was, live } = self;
        let json = if value == "-" { read_value().context("nothing changed")? } else { value };
        let edit = Edit { key, entry, json, was };
        let Edited { old, new, record } = edit.save(&store, live)?;
        let [old, new] =
            [old, new].map(|json| json.map_or("nothing".into(), |json| safe_json(&json)));
        warn_of_dangling(&store, &record, &edit.entry);
        let printed = writeln!(io::stdout(), "{}: {old} -> {new}", printable(&edit.entry));
        printed.context("changed, but cannot print the change")
    }
}

fn read_value() -> Result<String> {
    let (mut input, mut bytes) = (text::decode(io::stdin()).take(MAX_VALUE_SIZE + 1), Vec::new());
    input.read_to_end(&mut bytes).context("cannot read standard input")?;
    ensure!(input.limit() > 0, "the value is over the limit of {MAX_VALUE_SIZE} bytes");
    ensure!(!bytes.contains(&0), "standard input: {HAS_NUL}");
    String::from_utf8(bytes).map_err(|_| anyhow!("standard input: {NOT_UTF8}"))
}

impl Edit {
    /// Saves the edit, blocking. Checking `was` and writing are atomic: a write in between fails the store's
    /// version check, and the edit is retried from the start. With `is_live`, an entity in play is edited by its server.
    pub(crate) fn save(&self, store: &str, is_live: bool) -> Result<Edited> {
        let (mut inspector, mut old, mut versions) = (Inspector::default(), None, None);
        let mended = mend::rewrite(store, &self.key, |record| {
            old = self.value(record, &mut inspector);
            if let Some(was) = &self.was
                && old.as_ref() != Some(was)
            {
                // The same value can be spelled in several ways.
                let mut earlier = record.clone();
                self.apply(&mut earlier, was, &mut inspector)
                    .context("nothing changed: the old value")?;
                if self.value(&earlier, &mut inspector) != old {
                    let (entry, was, current) = (self.entry.clone(), was.clone(), old.clone());
                    return Err(Outdated { entry, was, current }.into());
                }
            }
            let shown = record.clone();
            self.apply(record, &self.json, &mut inspector).context("nothing changed")?;
            versions = Some((shown, record.clone()));
            Ok(())
        });
        let record = match (mended, versions) {
            (Err(error), Some((shown, edited))) if error.is::<InPlay>() => {
                ensure!(is_live, "{error}, or add --live");
                ensure!(
                    self.entry != POSITION,
                    "nothing changed: the entity is in play, so set the field that has its position, such as Transform.translation"
                );
                if !live::edit(store, &shown, &edited, &self.entry)? {
                    let current = mend::read(&mut *mend::open(store)?, &self.key)?;
                    let current = current.and_then(|record| self.value(&record, &mut inspector));
                    return Err(Outdated {
                        entry: self.entry.clone(),
                        was: old.unwrap_or_default(),
                        current,
                    }
                    .into());
                }
                edited
            }
            (mended, _) => mended?,
        };
        Ok(Edited { old, new: self.value(&record, &mut inspector), record })
    }

    fn value(&self, record: &Record, inspector: &mut Inspector) -> Option<String> {
        match self.entry == POSITION {
            true => Some(format!("{:?}", record.position)),
            false => Some(inspector.entry(record, &self.entry).ok()??.json),
        }
    }

    fn apply(&self, record: &mut Record, json: &str, inspector: &mut Inspector) -> Result<()> {
        let Self { key, entry, .. } = self;
        if entry == POSITION {
            // The layout says which space the position is in.
            inspector.components(record)?;
            let position = serde_json::from_str::<[f32; 3]>(json).ok();
            let position = position.filter(|all| all.iter().all(|axis| axis.is_finite()));
            record.move_to(position.context("a position is [x, y, z]")?);
            return Ok(());
        }
        inspector.set(record, entry, json).map_err(|error| match error {
            EditError::NoSuchEntry(_) => {
                let all = inspector.entries(record).unwrap_or_default();
                match Vec::from_iter(all.into_iter().map(|entry| entry.name)).join(", ") {
                    names if names.is_empty() => anyhow!("{key:?} has no entries"),
                    names => anyhow!("{key:?} has no entry {entry:?}, only {names}"),
                }
            }
            other => other.into(),
        })
    }
}

/// Warns of references to keys with no record. That is no error, since the target may not be saved yet.
fn warn_of_dangling(store: &str, record: &Record, entry: &str) {
    let references = record.references.iter().filter(|reference| reference.entry == entry);
    let mut missing = BTreeSet::from_iter(references.map(|reference| reference.key.clone()));
    let keys = Vec::from_iter(missing.iter().cloned());
    let mut mark_found = |found: Record| {
        missing.remove(&found.key);
        ControlFlow::Continue(())
    };
    let read = || everstate_sql::open_read_only(store)?.read(Select::Keys(&keys), &mut mark_found);
    if (!keys.is_empty()).then(read).is_some_and(|outcome| outcome.is_ok()) {
        missing.iter().for_each(|key| report::warning(&format!("no record has the key {key:?}")));
    }
}
