//! `everstate import`.

mod file;
mod json;
mod merging;
mod nebula_database;
mod nebula_file;
mod repeats;
mod utf16;

use std::{io, path::PathBuf};

use anyhow::{Context, Result, ensure};
use everstate::store::Imported;

use crate::{output::json_line, report, source::Content, transfer::transfer};
use file::ImportFile;
use merging::Merge;
use repeats::Repeats;

/// Reads the records of a file into a store, all or none
///
/// The file's form is told by its content: JSON Lines, a JSON array, Nebula's JSON, SQLite store or file
/// store, an Everstate SQLite store or a world file. JSON may be indented, and in UTF-8 or UTF-16.
///
/// A record with an older epoch than the stored one is skipped. The result is a line of JSON with the
/// counts of imported and of stale records. No server may be running on the store.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate import world.db world.jsonl
  everstate import 'postgres://game@db.example/games' nebula.sqlite
  jq 'select(.owned)' world.jsonl | everstate import world.db -")]
pub(crate) struct Import {
    /// The store to write, created if it is missing: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The file to read, which is not changed, or - for standard input
    file: PathBuf,
    /// The size of the largest record to accept from JSON or a Nebula SQLite store, in MiB
    #[arg(long, alias = "max-line", value_name = "MIB", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_record: u16,
}

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let mut repeats = Repeats::default();
        let counts = self.import(&mut repeats).context("nothing imported")?;
        repeats.warn();
        if counts.imported + counts.stale == 0 {
            report::warning("the input has no records; check that the export behind it succeeded");
        }
        let counts = serde_json::json!({ "imported": counts.imported, "stale": counts.stale });
        json_line(&mut io::stdout(), &counts).context("imported, but cannot print the counts")
    }

    fn import(&self, repeats: &mut Repeats) -> Result<Imported> {
        let path = everstate_sql::file_path(&self.store);
        ensure!(
            !path.is_some_and(|path| Content::WorldFile.is_at(&path)),
            "{} is a world file, and import writes only to a store; name a store, such as world.db",
            self.store
        );
        let file = ImportFile::open(&self.file, self.max_record)?;
        let mut merge = Merge::into_store(&self.store)?;
        let mut counts = transfer(
            |visit| {
                file.read(&mut |record| {
                    repeats.note(&record.key);
                    visit(merge.adapt(record))
                })?;
                merge.addition().map_or(Ok(()), visit)
            },
            |records| everstate_sql::import(&self.store, records),
        )?;
        counts.imported = counts.imported.saturating_sub(merge.addition().is_some().into());
        Ok(counts)
    }
}
