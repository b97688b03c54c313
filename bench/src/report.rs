//! Prints rows as they finish.

use std::io::{self, Write};

use crate::row::{Medians, Row, Target, Unit};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Table,
    /// One object a line.
    Json,
}

impl Format {
    pub(crate) fn write_heading(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Table => write_cells(out, ["row", "unit", "everstate", "peer", "lead", "target"]),
            Self::Json => Ok(()),
        }
    }

    pub(crate) fn write_row(
        self,
        out: &mut impl Write,
        row: &Row,
        figures: Medians,
    ) -> io::Result<()> {
        let (unit, decimals) = match row.unit {
            Unit::Milliseconds => ("ms", 3),
            Unit::Bytes => ("bytes", if figures.everstate < 1000.0 { 2 } else { 0 }),
            Unit::Megabytes => ("MB", 1),
            Unit::PerSecond => ("1/s", 1),
            Unit::Times => ("times", 1),
            Unit::Count => ("count", 0),
        };
        let name = row.name;
        let everstate = format!("{:.decimals$}", figures.everstate);
        let peer = figures.peer.map(|figure| format!("{figure:.decimals$}"));
        match self {
            Self::Table => {
                let lead = figures.lead().map(|lead| format!("{lead:.2}"));
                let [peer, lead] = [&peer, &lead].map(|cell| cell.as_deref().unwrap_or("-"));
                write_cells(
                    out,
                    [name, unit, &everstate, peer, lead, &verdict(row.target, figures)],
                )
            }
            Self::Json => {
                let peer = peer.as_deref().unwrap_or("null");
                writeln!(
                    out,
                    r#"{{"row":"{name}","unit":"{unit}","everstate":{everstate},"peer":{peer}}}"#
                )
            }
        }
    }
}

fn verdict(target: Target, figures: Medians) -> String {
    let (bound, is_met) = match target {
        Target::Lead(least) => (format!("{least}"), figures.lead() >= Some(least)),
        Target::AtMost(most) => (format!("at most {most}"), figures.everstate <= most),
        Target::None => return "-".to_owned(),
    };
    bound + if is_met { ", met" } else { ", missed" }
}

fn write_cells(out: &mut impl Write, cells: [&str; 6]) -> io::Result<()> {
    let [name, unit, everstate, peer, lead, target] = cells;
    writeln!(out, "{name:<31}{unit:<6}{everstate:>12}{peer:>12}{lead:>9}  {target}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_with_and_without_a_peer() {
        let mut out = Vec::new();
        for peer in [Some(58.4), None] {
            let figures = Medians { everstate: 1.9, peer };
            Format::Json.write_row(&mut out, &crate::sync::ROWS[1], figures).unwrap();
        }
        let start = r#"{"row":"sync/10pct-64","unit":"ms","everstate":1.900,"peer":"#;
        assert_eq!(String::from_utf8(out).unwrap(), format!("{start}58.400}}\n{start}null}}\n"));
    }
}
