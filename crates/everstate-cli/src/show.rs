//! `everstate show`.

use std::{
    collections::BTreeMap,
    io::{self, BufWriter, Write},
};

use anyhow::{Context, Result, ensure};
use everstate::{
    inspect::{Entry, Inspector},
    record::Record,
};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::{
    output::{date, json_line, place, printable, safe_json},
    presence::{self, Presence},
    report,
    source::{Family, Source},
    table::Table,
    when::At,
};

/// Shows a record, with its values decoded
///
/// A value with no layout is shown in hex. The exit code is 1 if the record is damaged, after what can
/// be read of it. The source is not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate show world.db player:ada
  everstate show slot-1.world player:ada --json | jq '.values[\"Purse.coins\"]'")]
pub(crate) struct Show {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// The record's key
    key: String,
    /// Prints the record as export does, with its values under "values"
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    at: At,
}

pub(crate) type Values = BTreeMap<String, Box<RawValue>>;

#[derive(Serialize)]
pub(crate) struct Decoded<'a> {
    #[serde(flatten)]
    record: &'a Record,
    /// None if the blob cannot be read.
    values: Option<Values>,
}

impl<'a> Decoded<'a> {
    pub(crate) fn new(record: &'a Record, inspector: &mut Inspector) -> Self {
        Self { record, values: values_of(record, inspector) }
    }
}

/// A record's values by entry, unless its blob cannot be read.
pub(crate) fn values_of(record: &Record, inspector: &mut Inspector) -> Option<Values> {
    let value =
        |Entry { name, json, .. }| (name, RawValue::from_string(json).expect("a value is JSON"));
    inspector.entries(record).ok().map(|all| all.into_iter().map(value).collect())
}

impl Show {
    pub(crate) fn run(self) -> Result<()> {
        let family = Source::open(&self.source)?.at(self.at.at.as_deref())?.family(&self.key)?;
        let (record, mut inspector) = (&family.record, Inspector::default());
        let components = inspector.components(record).map(<[_]>::to_vec);
        let entries = inspector.entries(record);

        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            json_line(&mut out, &Decoded::new(record, &mut inspector))?;
        } else {
            facts(&mut out, &family, components.as_deref().unwrap_or_default())?;
            values(&mut out, entries.as_deref().unwrap_or_default())?;
        }
        out.flush()?;

        let entries = entries.context("its values cannot be shown")?;
        components.context("its values are shown in hex")?;
        let faults = entries.iter().filter_map(|entry| Some((&entry.name, entry.fault.as_ref()?)));
        let faults = faults.map(|(name, cause)| format!("{name} is shown in hex: {cause}"));
        let count = faults.inspect(|fault| report::finding(fault)).count();
        ensure!(count == 0, "the record is damaged; give each such entry a value with set");
        Ok(())
    }
}

/// Prints the record's own fields and its relatives, omitting any that is empty or at its default.
fn facts(out: &mut impl Write, family: &Family, components: &[String]) -> io::Result<()> {
    let (record, plain) = (&family.record, Record::new(""));
    let unless = |found: &[f32], default: &[f32]| (found != default).then(|| format!("{found:?}"));
    let flags = [
        (record.owned, "owned"),
        (record.server_driven, "server-driven"),
        (!record.replicated, "not replicated"),
    ];
    let flags = Vec::from_iter(flags.iter().filter(|flag| flag.0).map(|flag| flag.1));
    let Record { epoch, version, saved_by, .. } = record;
    let by = if saved_by.is_empty() { String::new() } else { format!(" by {saved_by}") };
    let status = presence::label(record, &family.holder).unwrap_or_default();
    let status = match &family.holder {
        Presence::Server => format!("{status}, on the running server"),
        Presence::Worker(name) => format!("{status}, on the worker {name:?}"),
        Presence::Nobody | Presence::Unknown => status.to_owned(),
    };
    let facts = [
        ("key", record.key.clone()),
        ("name", record.name.clone()),
        ("prefab", record.prefab_name.clone()),
        ("flags", flags.join(", ")),
        ("status", status),
        ("scope", record.scope_key.clone()),
        ("place", place(record)),
        ("position", unless(&record.position, &plain.position).unwrap_or_default()),
        ("rotation", unless(&record.rotation, &plain.rotation).unwrap_or_default()),
        ("velocity", unless(&record.velocity, &plain.velocity).unwrap_or_default()),
        ("parent", record.parent_key.clone()),
        ("parts", family.parts.join(", ")),
        ("cargo", family.cargo.join(", ")),
        ("components", components.join(", ")),
        ("saved", format!("{}{by}, version {version}, epoch {epoch}", date(record.saved_at))),
    ];
    let mut facts = facts.iter().filter(|(_, text)| !text.is_empty());
    facts.try_for_each(|(label, text)| writeln!(out, "{label:10}  {}", printable(text)))
}

fn values(out: &mut impl Write, entries: &[Entry]) -> io::Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    let mut table = Table::new(out, &["ENTRY", "TYPE", "VALUE"]);
    for Entry { name, type_name, json, .. } in entries {
        table.row([name, type_name.as_deref().unwrap_or("unknown"), &safe_json(json)])?;
    }
    table.finish()
}
