//! Prints what differs between pairs of records, a line for each difference.

use std::io::{self, Write};

use anyhow::Result;
use everstate::{inspect::Inspector, record::Record};
use serde::Serialize;

use super::changes::{Change, changes};
use crate::output::{json_line, printable};

#[derive(Serialize)]
struct Line<'a> {
    key: &'a str,
    change: &'static str,
    #[serde(flatten)]
    detail: Option<&'a Change>,
}

/// How many entities differ in each way.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) added: u64,
    pub(crate) removed: u64,
    pub(crate) changed: u64,
}

pub(crate) struct Printer<W> {
    out: W,
    is_json: bool,
    inspector: Inspector,
    counts: Counts,
}

impl<W: Write> Printer<W> {
    pub(crate) fn new(out: W, is_json: bool) -> Self {
        Self { out, is_json, inspector: Inspector::default(), counts: Counts::default() }
    }

    pub(crate) fn finish(mut self) -> io::Result<Counts> {
        self.out.flush().map(|()| self.counts)
    }

    pub(crate) fn compare(&mut self, old: Option<&Record>, new: Option<&Record>) -> Result<()> {
        match (old, new) {
            (Some(old), Some(new)) => {
                let changes = changes(old, new, &mut self.inspector);
                self.counts.changed += u64::from(!changes.is_empty());
                changes
                    .iter()
                    .try_for_each(|change| self.print(&new.key, ('~', "changed"), Some(change)))?;
            }
            (Some(old), None) => {
                self.counts.removed += 1;
                self.print(&old.key, ('-', "removed"), None)?;
            }
            (None, Some(new)) => {
                self.counts.added += 1;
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
        if let Some(change) = detail {
            write!(self.out, "  {change}")?;
        }
        writeln!(self.out)
    }
}
