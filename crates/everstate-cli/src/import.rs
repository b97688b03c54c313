//! `everstate import`.

mod json_lines;

use std::{io, path::PathBuf};

use anyhow::{Context, Result, ensure};
use everstate::store::StoreError;

use crate::{input::Input, output::json_line, report, source::Content};
use json_lines::JsonLines;

/// Reads records from JSON Lines into a store, all or none
///
/// A record with an older epoch than the stored one is skipped. The result is a line of JSON with the
/// counts of imported and of stale records. No server may be running on the store.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate import world.db world.jsonl
  everstate export old.db | everstate import new.db -
  jq -c '.records[]' nebula.json | everstate import world.db -")]
pub(crate) struct Import {
    /// The store to write, created if it is missing: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// A UTF-8 file with one record on each line, or - for standard input
    file: PathBuf,
    /// The size of the longest line to accept, in MiB
    #[arg(long, value_name = "MIB", default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_line: u16,
}

impl Import {
    pub(crate) fn run(self) -> Result<()> {
        let path = everstate_sql::file_path(&self.store);
        ensure!(
            !path.is_some_and(|path| Content::WorldFile.is_at(&path)),
            "nothing imported: {} is a world file, and import writes only to a store; name a \
             store, such as world.db",
            self.store
        );
        let lines = JsonLines::new(Input::open(&self.file)?, self.max_line);
        let mut records = lines.map(|record| record.map_err(StoreError::backend));
        let counts =
            everstate_sql::import(&self.store, &mut records).context("nothing imported")?;
        if counts.imported + counts.stale == 0 {
            report::warning("the input has no records; check that the export behind it succeeded");
        }
        let counts = serde_json::json!({ "imported": counts.imported, "stale": counts.stale });
        json_line(&mut io::stdout(), &counts).context("imported, but cannot print the counts")
    }
}
