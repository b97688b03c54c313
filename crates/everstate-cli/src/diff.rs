//! `everstate diff`.

pub(crate) mod changes;
mod printer;

use std::{
    io::{self, BufWriter},
    sync::mpsc::{self, SyncSender},
    thread,
};

use anyhow::{Context, Result, ensure};
use everstate::record::Record;
use everstate_sql::__private::watch;
pub(crate) use printer::{Counts, Printer};

use crate::{batches::in_batches, source::Source};

/// Lists the entities and the values that differ between two sources, or two times
///
/// The exit code is 1 if any do. Epochs, versions, and when and by whom a record was saved, are not
/// compared. Neither source is changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate diff yesterday.db world.db
  everstate diff world.db --from '1h ago' --to '10m ago'
  everstate diff slot-1.world.1 slot-1.world --json | jq 'select(.entry == \"Purse.coins\")'")]
pub(crate) struct Diff {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    old: String,
    /// Another, which is the same store if it is left out
    #[arg(required_unless_present_any = ["from", "to"])]
    new: Option<String>,
    /// Reads the first as it was: at a point, a point's name, a time such as 2027-01-02T12:00Z, or '10m ago'
    #[arg(long, value_name = "WHEN")]
    from: Option<String>,
    /// Reads the second as it was
    #[arg(long, value_name = "WHEN")]
    to: Option<String>,
    /// Prints a line of JSON for each difference
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub(crate) fn run(self) -> Result<()> {
        let old = Source::open(&self.old)?;
        let (old, new) = match &self.new {
            Some(new) => (old, Source::open(new)?),
            // `Source::open` would look into the file, and so drop the locks of the first connection.
            None => (Source::Store(old.with_history()?), Source::Store(watch(&self.old)?)),
        };
        let (old, new) = (old.at(self.from.as_deref())?, new.at(self.to.as_deref())?);
        let mut all = Printer::new(BufWriter::new(io::stdout().lock()), self.json);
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
                        all.compare(Some(&gone?), None)?;
                    }
                    let same = old.next_if(|old| old.as_ref().is_ok_and(|old| old.key == new.key));
                    all.compare(same.transpose()?.as_ref(), Some(&new))
                },
            )?;
            old.try_for_each(|gone| all.compare(Some(&gone?), None))
        })?;
        let Counts { added, removed, changed } = all.finish()?;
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
