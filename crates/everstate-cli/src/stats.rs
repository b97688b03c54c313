//! `everstate stats`.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use everstate::{blob, inspect::Inspector, record::Record};
use serde::{Serialize, Serializer};

use crate::{
    output::{component_of, counted, json_line, place},
    source::Source,
    table::Table,
};

/// Counts records and their bytes, by prefab, container and component
///
/// The bytes are those of the state blobs, before any compression. The source is not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate stats world.db
  everstate stats slot-1.world --json | jq '.components[0]'")]
pub(crate) struct Count {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// How many rows of each table to print; the rest are added up
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "json")]
    top: usize,
    /// Prints one line of JSON, with every row
    #[arg(long)]
    json: bool,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Stats {
    #[serde(flatten)]
    pub(crate) total: Share,
    pub(crate) owned: u64,
    /// The records whose blob is damaged or newer, and so counts for no component.
    pub(crate) unreadable: u64,
    pub(crate) prefabs: Shares,
    pub(crate) containers: Shares,
    pub(crate) components: Shares,
    #[serde(skip)]
    inspector: Inspector,
}

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub(crate) struct Share {
    pub(crate) records: u64,
    pub(crate) bytes: u64,
}

/// Totals by scope and name. The scope is empty except for containers.
#[derive(Debug, Default, Clone)]
pub(crate) struct Shares(BTreeMap<(String, String), Share>);

#[derive(Serialize)]
pub(crate) struct Row<'a> {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(crate) scope: &'a str,
    pub(crate) name: &'a str,
    #[serde(flatten)]
    pub(crate) share: Share,
}

impl Stats {
    pub(crate) fn add(&mut self, record: &Record) {
        self.count(record, 1);
    }

    /// Takes back a record that was added.
    pub(crate) fn remove(&mut self, record: &Record) {
        self.count(record, -1);
    }

    pub(crate) fn copy(&self) -> Self {
        let Self { prefabs, containers, components, .. } = self;
        let [prefabs, containers, components] =
            [prefabs, containers, components].map(Shares::clone);
        Self { prefabs, containers, components, inspector: Inspector::default(), ..*self }
    }

    fn count(&mut self, record: &Record, sign: i64) {
        let size = record.state.len();
        self.total.count(size, sign);
        self.owned = self.owned.saturating_add_signed(sign * i64::from(record.owned));
        self.prefabs.count("", &record.prefab_name, size, sign);
        match record.carrier_key.is_empty() {
            true => self.containers.count(&record.scope_key, &place(record), size, sign),
            false => self.containers.count(&record.scope_key, "(cargo)", size, sign),
        }

        let listed = self.inspector.components(record).unwrap_or_default();
        let mut sizes = BTreeMap::from_iter(listed.iter().map(|name| (name.as_str(), 0)));
        let entries = blob::entries(&record.state);
        self.unreadable = self.unreadable.saturating_add_signed(sign * i64::from(entries.is_err()));
        for blob::Entry { name, payload, .. } in entries.unwrap_or_default() {
            // An entry has its name and two lengths.
            *sizes.entry(component_of(name)).or_default() += 4 + name.len() + payload.len();
        }
        sizes.into_iter().for_each(|(name, size)| self.components.count("", name, size, sign));
    }
}

impl Share {
    fn count(&mut self, bytes: usize, sign: i64) {
        self.records = self.records.saturating_add_signed(sign);
        self.bytes = self.bytes.saturating_add_signed(sign * bytes as i64);
    }
}

impl Shares {
    fn count(&mut self, scope: &str, name: &str, bytes: usize, sign: i64) {
        match self.0.entry((scope.to_owned(), name.to_owned())) {
            Entry::Occupied(last) if sign < 0 && last.get().records == 1 => _ = last.remove(),
            entry => entry.or_default().count(bytes, sign),
        }
    }

    /// Returns the rows with the most bytes first.
    pub(crate) fn rows(&self) -> Vec<Row<'_>> {
        let mut rows =
            Vec::from_iter(self.0.iter().map(|((scope, name), &share)| Row { scope, name, share }));
        rows.sort_by_key(|row| Reverse((row.share.bytes, row.share.records)));
        rows
    }
}

impl Serialize for Shares {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.rows())
    }
}

impl Count {
    pub(crate) fn run(self) -> Result<()> {
        let mut stats = Stats::default();
        Source::open(&self.source)?.entities(|record| stats.add(&record))?;
        let mut out = BufWriter::new(io::stdout().lock());
        if self.json {
            return Ok(json_line(&mut out, &stats).and_then(|()| out.flush())?);
        }
        let Stats { total: Share { records, bytes }, owned, unreadable, .. } = stats;
        let records = counted(records as usize, "record", "records");
        writeln!(out, "{records}, {bytes} bytes of state, {owned} owned, {unreadable} unreadable")?;
        self.table(&mut out, ("PREFAB", "(none)"), &stats.prefabs, bytes)?;
        self.table(&mut out, ("CONTAINER", "(root)"), &stats.containers, bytes)?;
        Ok(self.table(&mut out, ("COMPONENT", "(none)"), &stats.components, bytes)?)
    }

    fn table(
        &self,
        out: &mut impl Write,
        (heading, nameless): (&str, &str),
        shares: &Shares,
        total: u64,
    ) -> io::Result<()> {
        writeln!(out)?;
        let mut table = Table::new(out, &[heading, ">RECORDS", ">BYTES", ">SHARE"]);
        let mut print = |name: String, Share { records, bytes }| {
            let percent = format!("{:.1}%", 100.0 * bytes as f64 / total.max(1) as f64);
            table.row([name, records.to_string(), bytes.to_string(), percent])
        };
        let rows = shares.rows();
        let (top, rest) = rows.split_at(self.top.min(rows.len()));
        for &Row { scope, name, share } in top {
            let name = if name.is_empty() { nameless } else { name };
            let label =
                if scope.is_empty() { name.to_owned() } else { format!("{name} in {scope}") };
            print(label, share)?;
        }
        if !rest.is_empty() {
            let sum = |of: fn(&Share) -> u64| rest.iter().map(|row| of(&row.share)).sum();
            let share = Share { records: sum(|row| row.records), bytes: sum(|row| row.bytes) };
            print(format!("({} more)", rest.len()), share)?;
        }
        table.finish()
    }
}
