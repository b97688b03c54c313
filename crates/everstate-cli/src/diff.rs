//! `everstate diff`.

mod changes;

use std::{
    io::{self, BufWriter, Write},
    sync::mpsc::{self, SyncSender},
    thread,
};

use anyhow::{Context, Result, ensure};
use everstate::{inspect::Inspector, record::Record};
use serde::Serialize;

use crate::{
    batches::in_batches,
    output::{json_line, printable, safe_json},
    source::Source,
};
use changes::{Change, Subject, changes};

/// Lists the entities and the values that differ between two sources
///
/// The exit code is 1 if any do. Epochs, versions, and when and by whom a record was saved, are not
/// compared. Neither source is changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate diff yesterday.db world.db
  everstate diff slot-1.world.1 slot-1.world --json | jq 'select(.entry == \"Purse.coins\")'")]
pub(crate) struct Diff {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    old: String,
    /// Another
    new: String,
    /// Prints a line of JSON for each difference
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    key: &'a str,
    change: &'static str,
    #[serde(flatten)]
    detail: Option<&'a Change>,
}

struct Comparison<W> {
    out: W,
    is_json: bool,
    inspector: Inspector,
    added: u64,
    removed: u64,
    changed: u64,
}

impl Diff {
    pub(crate) fn run(self) -> Result<()> {
        let (old, new) = (Source::open(&self.old)?, Source::open(&self.new)?);
        let (out, inspector) = (BufWriter::new(io::stdout().lock()), Inspector::default());
        let mut all =
            Comparison { out, is_json: self.json, inspector, added: 0, removed: 0, changed: 0 };
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel(1);
            thread::Builder::new().spawn_scoped(scope, move || send(old, &sender))?;
            let mut old = batches.into_iter().flatten().peekable();
            new.read_sorted(
                |_| true,
                |new| {
                    // A read error sorts before every key, so it is returned here.
                    while let Some(gone) =
                        old.next_if(|old| !old.as_ref().is_ok_and(|old| old.key >= new.key))
                    {
                        all.compare(Some(gone?), None)?;
                    }
                    let same = old.next_if(|old| old.as_ref().is_ok_and(|old| old.key == new.key));
                    all.compare(same.transpose()?, Some(new))
                },
            )?;
            old.try_for_each(|gone| all.compare(Some(gone?), None))
        })?;
        all.out.flush()?;
        let Comparison { added, removed, changed, .. } = all;
        ensure!(
            added + removed + changed == 0,
            "the sources differ: {added} added, {removed} removed, {changed} changed"
        );
        Ok(())
    }
}

/// Sends the source's records in key order, followed by the read error if there is one.
fn send(source: Source, sender: &SyncSender<Vec<Result<Record>>>) {
    let send = |batch| sender.send(batch).ok().context("the comparison has ended");
    let outcome = in_batches(
        |visit| source.read_sorted(|_| true, visit),
        |batch| send(batch.into_iter().map(Ok).collect()),
    );
    let _ = send(Vec::from_iter(outcome.err().map(Err)));
}

impl<W: Write> Comparison<W> {
    fn compare(&mut self, old: Option<Record>, new: Option<Record>) -> Result<()> {
        match (old, new) {
            (Some(old), Some(new)) => {
                let changes = changes(&old, &new, &mut self.inspector);
                self.changed += u64::from(!changes.is_empty());
                changes
                    .iter()
                    .try_for_each(|change| self.print(&new.key, ('~', "changed"), Some(change)))?;
            }
            (Some(old), None) => {
                self.removed += 1;
                self.print(&old.key, ('-', "removed"), None)?;
            }
            (None, Some(new)) => {
                self.added += 1;
                self.print(&new.key, ('+', "added"), None)?;
            }
            (None, None) => {}
        }
        Ok(())
    }

    fn print(
        &mut self,
        key: &str,
        (sign, change): (char, &'static str),
        detail: Option<&Change>,
    ) -> io::Result<()> {
        if self.is_json {
            return json_line(&mut self.out, &Line { key, change, detail });
        }
        write!(self.out, "{sign} {}", printable(key))?;
        if let Some(Change { subject, old, new }) = detail {
            let (Subject::Entry(name) | Subject::Field(name) | Subject::Component(name)) = subject;
            let [old, new] = [old, new]
                .map(|side| side.as_ref().map_or("nothing".into(), |json| safe_json(json.get())));
            write!(self.out, "  {}: {old} -> {new}", printable(name))?;
        }
        writeln!(self.out)
    }
}
