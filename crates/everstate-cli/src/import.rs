//! `everstate import`.

mod file;
mod json;
mod merging;
mod nebula_database;
mod nebula_file;
mod nebula_places;
mod overwrite;
mod repeats;
mod spool;
mod stale;

use std::{io, path::PathBuf};

use anyhow::{Context, Result, ensure};
use everstate::store::Imported;

use crate::{
    output::json_line,
    report,
    source::Content,
    transfer::{Visit, transfer},
};
use file::ImportFile;
use merging::Merge;
use nebula_places::NebulaPlaces;
use repeats::Repeats;
use stale::Offered;

/// Reads the records of a file into a store, all or none
///
/// The file's form is told by its content: JSON Lines, a JSON array, Nebula's JSON, backup, SQLite store or
/// file store, an Everstate SQLite store or a world file. JSON may be indented, and is in UTF-8, or in UTF-16
/// with a byte-order mark.
///
/// A record with an older epoch than the stored one is skipped, and named. The result is a line of JSON with the
/// counts of imported and of stale records. No server may be running on the store.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate import world.db world.jsonl
  everstate import 'postgres://game@db.example/games' nebula.sqlite
  jq 'select(.owned)' world.jsonl | everstate import world.db -
  everstate import world.db backups/monday.db --overwrite")]
pub(crate) struct Import {
    /// The store to write, created if it is missing: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The file to read, which is not changed, or - for standard input
    file: PathBuf,
    /// The size of the largest record to accept from JSON or a Nebula SQLite store, in MiB
    #[arg(long, alias = "max-line", value_name = "MIB", default_value_t = 256)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_record: u16,
    /// Also writes the records that the store has saved at a later epoch, or has deleted
    #[arg(long)]
    overwrite: bool,
}

/// Warnings that are collected during an import, and printed once it has committed.
#[derive(Default)]
struct Warnings {
    repeats: Repeats,
    places: NebulaPlaces,
    /// `None` for a new store or with `--overwrite`, where no stored record can make an imported one stale.
    offered: Option<Offered>,
}

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let mut remarks = Warnings::default();
        let counts = self.import(&mut remarks).context("nothing imported")?;
        remarks.repeats.warn();
        remarks.places.warn();
        if let Some(offered) = remarks.offered.filter(|_| counts.stale > 0) {
            offered.warn(&self.store, counts.stale);
        }
        if counts.imported + counts.stale == 0 {
            report::warning("the input has no records; check that the export behind it succeeded");
        }
        let counts = serde_json::json!({ "imported": counts.imported, "stale": counts.stale });
        json_line(&mut io::stdout(), &counts).context("imported, but cannot print the counts")
    }

    fn import(&self, remarks: &mut Warnings) -> Result<Imported> {
        let path = everstate_sql::file_path(&self.store);
        ensure!(
            !path.is_some_and(|path| Content::WorldFile.is_at(&path)),
            "{} is a world file, and import writes only to a store; name a store, such as world.db",
            self.store
        );
        let file = ImportFile::open(&self.file, self.max_record)?;
        let mut merge = Merge::into_store(&self.store)?;
        let overwrites = self.overwrite && merge.store_exists();
        remarks.offered = (merge.store_exists() && !overwrites).then(Offered::new);
        let read = |visit: Visit<'_>| {
            file.read(&mut |mut record, origin| {
                remarks.repeats.note(&record.key);
                remarks.places.adapt(&mut record, origin);
                let record = merge.adapt(record);
                if let Some(offered) = &mut remarks.offered {
                    offered.note(&record)?;
                }
                visit(record)
            })?;
            merge.addition().map_or(Ok(()), visit)
        };
        let mut counts = match overwrites {
            true => overwrite::import(&self.store, read)?,
            false => transfer(read, |records| everstate_sql::import(&self.store, records))?,
        };
        counts.imported = counts.imported.saturating_sub(merge.addition().is_some().into());
        Ok(counts)
    }
}
