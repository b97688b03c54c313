//! `everstate verify`.

mod links;
mod restoring;

use std::{
    collections::HashMap,
    fmt::Display,
    io::{self, Write},
};

use anyhow::{Context, Result, ensure};
use everstate::{
    inspect::Inspector,
    record::{Record, Reference, check_key},
};

use crate::{output::counted, report, source::Source};
use links::Links;

/// Checks every checksum, blob, layout, value, reference, parent and carrier
///
/// Each damaged record is listed on standard error, and the exit code is then 1. A reference, a parent or
/// a carrier whose target has no record is only a warning. The source is not changed, except by
/// --accept and --restore-from, which mend a store first, even while a server is running.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate verify world.db
  everstate verify saves/slot-1.world --max-warnings 1000
  everstate verify world.db --restore-from backups/monday.db
  everstate verify world.db --accept player:ada")]
pub(crate) struct Verify {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// How many warnings to print; the rest are counted
    #[arg(long, value_name = "N", default_value_t = 20)]
    max_warnings: usize,
    /// Takes this record as it is, though it fails its checksum; it can be given several times
    #[arg(long, value_name = "KEY")]
    accept: Vec<String>,
    /// Replaces each record that fails its checksum with that of this store or world file
    #[arg(long, value_name = "BACKUP")]
    restore_from: Option<String>,
}

impl Verify {
    pub(crate) fn run(self) -> Result<()> {
        self.mend()?;
        let mut check = Check::default();
        let read = Source::open(&self.source)?.read(|record| {
            check.record(&record);
            Ok(())
        });
        let Check { links, mut faults, records, entries, references, has_marked, .. } = check;
        links.cycles(|key, cause| faults.report(key, cause));
        // A target may be among the records that were not reached, so nothing is called dangling.
        read.with_context(|| format!("stopped after {}", counted(records, "record", "records")))?;

        let mut dangling = links.dangling();
        let shown = dangling.by_ref().take(self.max_warnings);
        let shown = shown.inspect(|link| report::warning(&link.to_string())).count();
        let rest = dangling.count();
        if rest > 0 {
            report::warning(&format!("{rest} more dangling; raise --max-warnings to see them"));
        }

        let records = counted(records, "record", "records");
        let advice = match has_marked {
            true => {
                "mend what fails its checksum with --restore-from BACKUP or --accept KEY, or delete it"
            }
            false => "restore a backup, or export, mend and import it",
        };
        ensure!(
            faults.0 == 0,
            "{} is damaged: {} in {records}; {advice}",
            self.source,
            counted(faults.0, "fault", "faults"),
        );
        let entries = counted(entries, "entry", "entries");
        let references = counted(references, "reference", "references");
        let dangling = shown + rest;
        Ok(writeln!(io::stdout(), "ok: {records}, {entries}, {references}, {dangling} dangling")?)
    }

    fn mend(&self) -> Result<()> {
        if self.accept.is_empty() && self.restore_from.is_none() {
            return Ok(());
        }
        let store = everstate_sql::open_to_mend(&self.source);
        let mut store =
            store.context("--accept and --restore-from need a store that can be mended")?;
        for key in &self.accept {
            restoring::accept(&mut *store, key)?;
        }
        self.restore_from.iter().try_for_each(|backup| restoring::restore(&mut *store, backup))
    }
}

#[derive(Default)]
struct Faults(usize);

impl Faults {
    fn report(&mut self, key: &str, cause: impl Display) {
        self.0 += 1;
        report::finding(&format!("record {key:?}: {cause}"));
    }
}

#[derive(Default)]
struct Check {
    inspector: Inspector,
    links: Links,
    faults: Faults,
    records: usize,
    entries: usize,
    references: usize,
    /// Whether a store has marked any record as damaged.
    has_marked: bool,
}

impl Check {
    fn record(&mut self, record: &Record) {
        self.records += 1;
        self.references += record.references.len();
        self.links.add(record);

        let key = &record.key;
        if let Some(cause) = record.damage() {
            self.has_marked = true;
            return self.faults.report(key, format_args!("it is damaged: {cause}"));
        }
        if let Err(cause) = check_key(key) {
            self.faults.report(key, cause);
        }
        if let Some(Err(cause)) = record.container().map(|container| container.check()) {
            self.faults.report(key, cause);
        }
        if let Err(cause) = self.inspector.components(record) {
            self.faults.report(key, cause);
        }
        let entries = match self.inspector.entries(record) {
            Ok(entries) => entries,
            Err(cause) => return self.faults.report(key, cause),
        };
        self.entries += entries.len();
        let faults = entries.iter().filter_map(|entry| Some((&entry.name, entry.fault.as_ref()?)));
        for (name, cause) in faults {
            self.faults.report(key, format_args!("{name} is not a value of its type: {cause}"));
        }
        let sizes: HashMap<_, _> =
            entries.iter().map(|entry| (entry.name.as_str(), entry.size)).collect();
        for Reference { entry, offset, .. } in &record.references {
            let cause = match sizes.get(entry.as_str()) {
                Some(&size) if u64::from(*offset) + 4 <= size as u64 => continue,
                Some(&size) => format!("runs past its {}", counted(size, "byte", "bytes")),
                None => "is in an entry that the blob lacks".to_owned(),
            };
            self.faults
                .report(key, format_args!("the reference at byte {offset} of {entry} {cause}"));
        }
    }
}
