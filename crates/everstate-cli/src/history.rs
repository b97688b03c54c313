//! `everstate history`.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use everstate::{
    history::{
        When,
        tools::{PointInfo, Timeline, changes_of, name_point, spell_time, unname_point},
    },
    inspect::Inspector,
    record::Record,
    store::Journal,
};
use serde::Serialize;

use crate::{
    diff::changes::{Change, changes},
    mend,
    output::{json_line, printable, safe_json},
    report,
    show::{Values, values_of},
    source::{Source, journal_of},
    table::Table,
    when,
};

/// Lists the points of a store's history, oldest first, or those at which one entity changed
///
/// A point is a commit that changed the world. Older points are fewer, and one that has a name is kept.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate history world.db
  everstate history world.db player:ada
  everstate history world.db player:ada --json | jq '[.at, .values[\"Purse.coins\"]]'
  everstate history world.db --name 'before patch 1.3'")]
pub(crate) struct History {
    /// The store: sqlite:PATH, a bare path or a postgres:// URL
    store: String,
    /// The key of an entity, which may have been deleted
    key: Option<String>,
    /// Prints a line of JSON for each point
    #[arg(long)]
    json: bool,
    /// Gives the latest point this name
    #[arg(long, conflicts_with_all = ["key", "json", "unname"])]
    name: Option<String>,
    /// Gives the name to this point instead: its number, its name, a time, or '10m ago'
    #[arg(long, value_name = "WHEN", requires = "name")]
    at: Option<String>,
    /// Takes this name away, so that its point is thinned like any other
    #[arg(long, value_name = "NAME", conflicts_with_all = ["key", "json"])]
    unname: Option<String>,
}

#[derive(Serialize)]
struct Line<'a> {
    point: u64,
    at: String,
    origin: &'static str,
    names: Vec<&'a str>,
    #[serde(flatten)]
    step: Option<Step>,
}

/// What a point did to an entity.
#[derive(Serialize)]
pub(crate) struct Step {
    pub(crate) change: &'static str,
    pub(crate) changes: Vec<Change>,
    /// The values after the point.
    pub(crate) values: Option<Values>,
}

impl<'a> Line<'a> {
    fn new(info: PointInfo, timeline: &'a Timeline, step: Option<Step>) -> Self {
        let (at, names) = (spell_time(info.at), timeline.names_of(info.point).collect());
        Self { point: info.point.0, at, origin: info.origin.name(), names, step }
    }

    fn cells(&self) -> [String; 4] {
        [self.point.to_string(), self.at.clone(), self.origin.to_owned(), self.names.join(", ")]
    }
}

impl Step {
    /// `is_oldest` says that the history does not reach back before the point.
    pub(crate) fn new(
        [old, new]: [Option<&Record>; 2],
        is_oldest: bool,
        inspector: &mut Inspector,
    ) -> Self {
        let (change, changes) = match (old, new) {
            (Some(old), Some(new)) => ("changed", changes(old, new, inspector)),
            (_, None) => ("removed", Vec::new()),
            (None, _) => (if is_oldest { "present" } else { "added" }, Vec::new()),
        };
        Self { change, changes, values: new.and_then(|record| values_of(record, inspector)) }
    }

    fn lines(&self) -> Vec<String> {
        if self.change == "changed" {
            return self.changes.iter().map(Change::to_string).collect();
        }
        let values = self.values.iter().flatten();
        values
            .map(|(name, json)| format!("{}: {}", printable(name), safe_json(json.get())))
            .collect()
    }
}

impl History {
    pub(crate) fn run(self) -> Result<()> {
        if let Some(name) = &self.name {
            return self.give_name(name.trim());
        }
        if let Some(name) = &self.unname {
            let had_it = unname_point(journal_of(&mut *mend::open(&self.store)?)?, name)?;
            ensure!(had_it, "no point is named {name:?}; leave out --unname to list the points");
            return Ok(writeln!(io::stdout(), "no point is named {name:?} any more")?);
        }
        let mut store = Source::open(&self.store)?.with_history()?;
        let (journal, mut out) = (journal_of(&mut *store)?, BufWriter::new(io::stdout().lock()));
        let timeline = Timeline::of(journal)?;
        match &self.key {
            Some(key) => self.entity(journal, &timeline, key, &mut out)?,
            None if timeline.points.is_empty() => {
                report::tell("the history has no points yet; it begins with the next checkpoint");
            }
            None => self.points(&timeline, &mut out)?,
        }
        Ok(out.flush()?)
    }

    fn points(&self, timeline: &Timeline, out: &mut impl Write) -> io::Result<()> {
        let mut lines = timeline.points.iter().map(|&info| Line::new(info, timeline, None));
        if self.json {
            return lines.try_for_each(|line| json_line(out, &line));
        }
        let mut table = Table::new(out, &[">POINT", "AT", "ORIGIN", "NAMES"]);
        lines.try_for_each(|line| table.row(line.cells()))?;
        table.finish()
    }

    fn entity(
        &self,
        journal: &mut dyn Journal,
        timeline: &Timeline,
        key: &str,
        out: &mut impl Write,
    ) -> Result<()> {
        let (mut lines, mut inspector) = (Vec::new(), Inspector::default());
        changes_of(journal, key, |info, old, new| {
            let step =
                Step::new([old, new], timeline.points.first() == Some(&info), &mut inspector);
            lines.push(Line::new(info, timeline, Some(step)));
        })?;
        ensure!(
            !lines.is_empty(),
            "no record has had the key {key:?} at any point; look for it with list --search and --at"
        );
        for line in lines.iter().rev() {
            match &line.step {
                Some(step) if !self.json => {
                    let [point, at, origin, names] = line.cells();
                    let head = format!("{point}  {at}  {origin}  {}  {names}", step.change);
                    writeln!(out, "{}", printable(head.trim_end()))?;
                    step.lines().iter().try_for_each(|line| writeln!(out, "    {line}"))?;
                }
                _ => json_line(out, line)?,
            }
        }
        Ok(())
    }

    fn give_name(&self, name: &str) -> Result<()> {
        ensure!(
            when::parse(name).is_none(),
            "{name:?} reads as a point or a time; choose another name"
        );
        let mut store = mend::open(&self.store)?;
        let journal = journal_of(&mut *store)?;
        let timeline = Timeline::of(journal)?;
        let wanted = when::find(&timeline, self.at.as_deref().unwrap_or("0s ago"))?.point;
        let point = name_point(journal, name, Some(&When::Point(wanted)))?;
        ensure!(
            point == wanted,
            "point {point} has the name {name:?}; take it away with --unname first"
        );
        Ok(writeln!(io::stdout(), "point {point} is named {name:?}")?)
    }
}
