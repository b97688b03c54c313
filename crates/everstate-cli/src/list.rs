//! `everstate list`.

use std::{
    collections::HashSet,
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use everstate::{inspect::Inspector, record::Record};

use crate::{
    filter::{Condition, Filter, FilterCheck},
    name::name_of,
    output::{brief, date, json_line, place},
    show::Decoded,
    source::Source,
    table::Table,
    when::At,
};

/// Lists records, sorted by key
///
/// The table has a column for each value that a condition names. The source is not changed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate list world.db --owned --search ada
  everstate list world.db --container c/0/0/1 --where 'Purse.coins > 100'
  everstate list slot-1.world --where 'Bag.items ~ sword' --json | jq .key")]
pub(crate) struct List {
    /// A store, as sqlite:PATH, a bare path or a postgres:// URL, or a world file
    source: String,
    /// Prints a line of JSON for each record, as show does
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    at: At,
    #[command(flatten)]
    filter: Filter,
}

/// Whether the list is a real result, or is empty and a warning has been printed instead of it.
enum Listing {
    Answered,
    InDoubt,
}

impl List {
    pub(crate) fn run(self) -> Result<()> {
        let source = Source::open(&self.source)?.at(self.at.at.as_deref())?;
        let (mut out, mut inspector) = (BufWriter::new(io::stdout().lock()), Inspector::default());
        if self.json {
            self.each(source, |record| {
                Ok(json_line(&mut out, &Decoded::new(&record, &mut inspector))?)
            })?;
            return Ok(out.flush()?);
        }
        let mut subjects = HashSet::new();
        let mut shown = Vec::from_iter(&self.filter.conditions);
        shown.retain(|test| test.is_about_value() && subjects.insert(&test.subject));
        let mut headings = vec!["KEY", "KIND", "NAME", "SCOPE", "PLACE", ">BYTES", "SAVED"];
        headings.extend(shown.iter().map(|condition| condition.subject.as_str()));
        let mut table = Table::new(out, &headings);
        let listing = self.each(source, |record| {
            let cells = cells(&record, &mut inspector);
            let value = |condition: &&Condition| {
                brief(&condition.value(&record, &mut inspector).unwrap_or_default(), 60)
            };
            Ok(table.row(cells.into_iter().chain(shown.iter().map(value)))?)
        })?;
        match listing {
            Listing::Answered => Ok(table.finish()?),
            Listing::InDoubt => Ok(()),
        }
    }

    /// Visits the matching records in key order, then reports each filter that no record can meet (a likely
    /// typo).
    fn each(&self, source: Source, visit: impl FnMut(Record) -> Result<()>) -> Result<Listing> {
        let (mut inspector, mut doubts) = (Inspector::default(), FilterCheck::new(&self.filter));
        let mut is_empty = true;
        let mut is_wanted = |record: &Record| {
            doubts.observe(record, &mut inspector);
            let is_wanted = self.filter.accepts(record, &mut inspector);
            is_empty &= !is_wanted;
            is_wanted
        };
        source.read_sorted(|record| record.is_entity() && is_wanted(record), visit)?;
        Ok(if doubts.report()? && is_empty { Listing::InDoubt } else { Listing::Answered })
    }
}

fn cells(record: &Record, inspector: &mut Inspector) -> [String; 7] {
    let or_dash = |text: &str| if text.is_empty() { "-".to_owned() } else { brief(text, 60) };
    [
        record.key.clone(),
        or_dash(&match record.prefab_name.as_str() {
            "" => crate::output::kind(inspector.components(record).unwrap_or_default()).join(","),
            prefab => prefab.to_owned(),
        }),
        or_dash(&name_of(record)),
        or_dash(&record.scope_key),
        or_dash(&place(record)),
        record.state.len().to_string(),
        date(record.saved_at),
    ]
}
