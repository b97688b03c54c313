//! `everstate list`.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use everstate::{inspect::Inspector, record::Record};

use crate::{
    filter::{Condition, Filter},
    output::{brief, date, json_line, place},
    report,
    show::Decoded,
    source::Source,
    table::Table,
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
    filter: Filter,
}

impl List {
    pub(crate) fn run(self) -> Result<()> {
        let source = Source::open(&self.source)?;
        let (mut out, mut inspector) = (BufWriter::new(io::stdout().lock()), Inspector::default());
        if self.json {
            self.each(source, |it| Ok(json_line(&mut out, &Decoded::new(&it, &mut inspector))?))?;
            return Ok(out.flush()?);
        }
        let mut shown =
            Vec::from_iter(self.filter.conditions.iter().filter(|it| it.is_about_value()));
        shown.dedup_by_key(|it| &it.subject);
        let mut headings = vec!["KEY", "KIND", "NAME", "SCOPE", "PLACE", ">BYTES", "SAVED"];
        headings.extend(shown.iter().map(|it| it.subject.as_str()));
        let mut table = Table::new(out, &headings);
        self.each(source, |record| {
            let cells = cells(&record, &mut inspector);
            let value =
                |it: &&Condition| brief(&it.value(&record, &mut inspector).unwrap_or_default(), 60);
            Ok(table.row(cells.into_iter().chain(shown.iter().map(value)))?)
        })?;
        Ok(table.finish()?)
    }

    /// Warns of a condition that no record can meet, which is more likely misspelled than meant.
    fn each(&self, source: Source, visit: impl FnMut(Record) -> Result<()>) -> Result<()> {
        let (mut inspector, mut unmet) =
            (Inspector::default(), Vec::from_iter(&self.filter.conditions));
        let is_wanted = |record: &Record| {
            unmet.retain(|condition| !condition.applies_to(record, &mut inspector));
            self.filter.accepts(record, &mut inspector)
        };
        source.read_sorted(is_wanted, visit)?;
        for Condition { subject, .. } in unmet {
            report::warning(&format!("no record has {subject}; show gives the names in a record"));
        }
        Ok(())
    }
}

fn cells(record: &Record, inspector: &mut Inspector) -> [String; 7] {
    let or_dash = |text: &str| if text.is_empty() { "-".to_owned() } else { brief(text, 60) };
    [
        record.key.clone(),
        or_dash(&match record.prefab_name.as_str() {
            "" => inspector.components(record).unwrap_or_default().join(","),
            prefab => prefab.to_owned(),
        }),
        or_dash(&record.name),
        or_dash(&record.scope_key),
        or_dash(&place(record)),
        record.state.len().to_string(),
        date(record.saved_at),
    ]
}
