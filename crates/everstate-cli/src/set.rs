//! `everstate set`.

use std::{
    collections::BTreeSet,
    io::{self, Read, Write},
    ops::ControlFlow,
};

use anyhow::{Context, Result, anyhow, ensure};
use everstate::{
    inspect::{EditError, Inspector},
    record::Record,
    store::Select,
};

use crate::{
    mend,
    output::{printable, safe_json},
    report,
};

/// The most JSON that is read from standard input.
const MAX_VALUE_SIZE: u64 = 128 << 20;

/// It is set like an entry, and no entry has this name.
const POSITION: &str = "position";

/// Changes one value of a record
///
/// The value is JSON, as show prints it, and must be of the entry's type. An entity that a running
/// server holds is refused. The old value is printed, so that the change can be undone.
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  everstate set world.db player:ada Purse.coins 250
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
}

impl Set {
    pub(crate) fn run(self) -> Result<()> {
        let Self { store, key, entry, mut value } = self;
        if value == "-" {
            let mut input = io::stdin().take(MAX_VALUE_SIZE + 1);
            value.clear();
            input
                .read_to_string(&mut value)
                .context("cannot read the value, which must be UTF-8")?;
            ensure!(input.limit() > 0, "the value is over the limit of {MAX_VALUE_SIZE} bytes");
        }
        let [old, record] = change(&store, &key, &entry, value.trim_start_matches('\u{feff}'))?;
        let shown = |record: &Record| match Inspector::default().entry(record, &entry) {
            _ if entry == POSITION => format!("{:?}", record.position),
            Ok(Some(entry)) => safe_json(&entry.json),
            _ => "nothing".to_owned(),
        };
        let line = format!("{}: {} -> {}", printable(&entry), shown(&old), shown(&record));
        warn_of_dangling(&store, &record, &entry);
        writeln!(io::stdout(), "{line}").context("changed, but cannot print the change")
    }
}

/// Gives the record as it is then stored. It blocks.
pub(crate) fn set(store: &str, key: &str, entry: &str, json: &str) -> Result<Record> {
    change(store, key, entry, json).map(|[_, new]| new)
}

/// Gives the record before and after.
fn change(store: &str, key: &str, entry: &str, json: &str) -> Result<[Record; 2]> {
    let (mut inspector, mut old) = (Inspector::default(), Record::new(key));
    let new = mend::rewrite(store, key, |record| {
        old.clone_from(record);
        if entry == POSITION {
            // The layout says which space the position is in.
            inspector.components(record).context("nothing changed")?;
            let position = serde_json::from_str::<[f32; 3]>(json).ok();
            let position = position.filter(|all| all.iter().all(|it| it.is_finite()));
            record.move_to(position.context("nothing changed: a position is [x, y, z]")?);
            return Ok(());
        }
        inspector
            .set(record, entry, json)
            .map_err(|error| match error {
                EditError::NoSuchEntry(_) => {
                    let all = inspector.entries(record).unwrap_or_default();
                    match Vec::from_iter(all.into_iter().map(|it| it.name)).join(", ") {
                        names if names.is_empty() => anyhow!("{key:?} has no entries"),
                        names => anyhow!("{key:?} has no entry {entry:?}, only {names}"),
                    }
                }
                other => other.into(),
            })
            .context("nothing changed")
    });
    Ok([old, new?])
}

/// A target can be missing for good reason, as one that is not saved yet is.
fn warn_of_dangling(store: &str, record: &Record, entry: &str) {
    let references = record.references.iter().filter(|it| it.entry == entry);
    let mut missing = BTreeSet::from_iter(references.map(|it| it.key.clone()));
    let keys = Vec::from_iter(missing.iter().cloned());
    let mut strike = |found: Record| {
        missing.remove(&found.key);
        ControlFlow::Continue(())
    };
    let read = || everstate_sql::open_read_only(store)?.read(Select::Keys(&keys), &mut strike);
    if (!keys.is_empty()).then(read).is_some_and(|outcome| outcome.is_ok()) {
        missing.iter().for_each(|key| report::warning(&format!("no record has the key {key:?}")));
    }
}
