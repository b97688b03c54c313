//! `everstate export`.

mod destination;

use std::{
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    path::PathBuf,
};

use anyhow::{Context, Result};
use everstate::store::Select;

use crate::output::json_line;
use destination::Destination;

/// Writes every record as a line of JSON, sorted by key
///
/// The records come from one checkpoint, even while a server is running. The store is not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate export world.db -o world.jsonl
  everstate export sqlite:world.db | jq 'select(.owned) | .key'")]
pub(crate) struct Export {
    /// The store to read: sqlite:PATH or a bare path
    source: String,
    /// Writes to this file, which is replaced only once the export is whole
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Export {
    pub(crate) fn run(self) -> Result<()> {
        let Some(path) = self.output.filter(|path| path != "-") else {
            return export(&self.source, io::stdout().lock());
        };
        let place = || format!("cannot export to {}", path.display());
        let destination = Destination::open(&path).with_context(place)?;
        export(&self.source, destination.file())?;
        destination.finish().with_context(place)
    }
}

fn export(source: &str, out: impl Write) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut written = Ok(());
    everstate_sql::open_read_only(source)?.read(Select::All, &mut |record| {
        written = json_line(&mut out, &record);
        match written {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    })?;
    let flushed = written.and_then(|()| out.flush());
    flushed.context("cannot write the export")
}
