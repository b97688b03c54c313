//! `everstate export`.

mod destination;

use std::{
    io::{self, BufWriter, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};

use crate::{
    output::json_line,
    progress,
    source::{Damage, Sorter, Source},
    when::At,
};
use destination::Destination;

const MARKED: &str = "the export has that mark";
const CANNOT_WRITE: &str = "cannot write the export";

/// Writes every record as a line of JSON, sorted by key
///
/// The records come from one checkpoint, even while a server is running. The source is not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate export world.db -o world.jsonl
  everstate export sqlite:world.db | jq 'select(.owned) | .key'")]
pub(crate) struct Export {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// Writes to this file, which is replaced only once the export is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    at: At,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let open = || Source::open(&self.source)?.at(self.at.at.as_deref());
        let Some(path) = self.output.filter(|path| path != "-") else {
            progress::make_way_for_results();
            return export(open()?, io::stdout().lock())?.check(MARKED);
        };
        let context = || format!("cannot export to {}", path.display());
        let destination = Destination::open(&path).with_context(context)?;
        if let Destination::Stream(_) = destination {
            // The stream may be the terminal, under a name such as /dev/stdout.
            progress::make_way_for_results();
        }
        let damage = export(open()?, destination.file())?;
        // The old file may be the last intact copy of the damaged records.
        if path.is_file() {
            damage.check("the file that was there is left as it is")?;
        }
        destination.finish().with_context(context)?;
        damage.check(MARKED)
    }
}

fn export(source: Source, out: impl Write) -> Result<Damage> {
    let (mut out, mut damage) = (BufWriter::with_capacity(1 << 16, out), Damage::default());
    match source {
        store @ Source::Store(_) => store.read(|record| {
            damage.note(&record);
            json_line(&mut out, &record).context(CANNOT_WRITE)
        })?,
        file @ Source::WorldFile(_) => {
            let mut sorter = Sorter::new();
            file.copy(|record| {
                damage.note(&record);
                sorter.add(record)
            })?;
            sorter.lines(|line| out.write_all(line).context(CANNOT_WRITE))?;
        }
    }
    out.flush().context(CANNOT_WRITE)?;
    Ok(damage)
}
