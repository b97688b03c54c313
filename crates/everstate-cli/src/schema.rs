//! `everstate schema`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use everstate::evolution::{Change, SchemaFile, Survey, Verdict};

use crate::{
    output::{json_line, printable},
    source::{Content, Source},
};

/// Works with the schema files that a game writes
#[derive(clap::Subcommand)]
pub(crate) enum Schema {
    Check(Check),
}

/// Lists what a new build's schema changes for older saves, and how to mend it
///
/// Each change is safe, loses data or is unreadable. The exit code is 1 if any is unreadable.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  everstate schema check released.json schema.json
  everstate schema check --strict world.db schema.json
  everstate schema check saves/slot-1.world schema.json")]
pub(crate) struct Check {
    /// The schema file of an older build, a store or a world file
    old: String,
    /// The schema file of the new build
    new: PathBuf,
    /// Also exits 1 if a change loses data
    #[arg(long)]
    strict: bool,
    /// Prints a line of JSON for each change
    #[arg(long)]
    json: bool,
}

impl Schema {
    pub(crate) fn run(self) -> Result<()> {
        let Self::Check(check) = self;
        let new = SchemaFile::read(&check.new)?;
        let changes = match is_schema_file(check.old.as_ref()) {
            true => new.changes_since(&SchemaFile::read(&check.old)?),
            false => new.changes_for(&survey(&check.old)?),
        };
        let printed = print(&changes, check.json);
        let count = |verdict| changes.iter().filter(|change| change.verdict == verdict).count();
        let (unreadable, lossy) = (count(Verdict::Unreadable), count(Verdict::LosesData));
        // A finding outweighs a pipe that was closed before the list had ended.
        ensure!(
            unreadable == 0,
            "stored data would become unreadable, by {unreadable} of these changes"
        );
        ensure!(lossy == 0 || !check.strict, "data would be lost, by {lossy} of these changes");
        Ok(printed?)
    }
}

/// Decides by the file's content, or by its extension if there is no content to read.
fn is_schema_file(path: &Path) -> bool {
    match Content::at(path) {
        Ok(Some(Content::Database | Content::WorldFile)) => false,
        Ok(Some(Content::Other)) => true,
        // A pipe cannot be a source.
        Ok(None) if !path.is_dir() => true,
        Ok(Some(Content::Empty) | None) | Err(_) => {
            path.extension().is_some_and(|ext| ext == "json")
        }
    }
}

fn survey(source: &str) -> Result<Survey> {
    let mut survey = Survey::default();
    Source::open(source)?.entities(|record| survey.add(&record))?;
    Ok(survey)
}

fn print(changes: &[Change], as_json: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if changes.is_empty() && !as_json {
        writeln!(out, "no changes")?;
    }
    changes.iter().try_for_each(|change| {
        if !as_json {
            return change.to_string().lines().try_for_each(|line| writeln!(out, "{}", printable(line)));
        }
        let Change { verdict, component, field, what, mend, .. } = change;
        let verdict = verdict.to_string();
        json_line(&mut out, &serde_json::json!({"verdict": verdict, "component": component, "field": field, "what": what, "mend": mend}))
    })
}
