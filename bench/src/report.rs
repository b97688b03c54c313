//! Prints rows as they finish.

use std::io::{self, Write};

use crate::row::{Figures, Row, Unit};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Table,
    /// One object a line.
    Json,
}

impl Format {
    pub(crate) fn write_heading(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Table => write_cells(out, ["row", "unit", "everstate", "peer", "lead"]),
            Self::Json => Ok(()),
        }
    }

    pub(crate) fn write_row(
        self,
        out: &mut impl Write,
        row: &Row,
        figures: Figures,
    ) -> io::Result<()> {
        let (unit, decimals) = match row.unit {
            Unit::Milliseconds => ("ms", 3),
            Unit::Bytes => ("bytes", 0),
        };
        let name = row.name;
        let [everstate, peer] =
            [figures.everstate, figures.peer].map(|figure| format!("{figure:.decimals$}"));
        match self {
            Self::Table => {
                write_cells(out, [name, unit, &everstate, &peer, &format!("{:.2}", figures.lead())])
            }
            Self::Json => writeln!(
                out,
                r#"{{"row":"{name}","unit":"{unit}","everstate":{everstate},"peer":{peer}}}"#
            ),
        }
    }
}

fn write_cells(out: &mut impl Write, cells: [&str; 5]) -> io::Result<()> {
    let [name, unit, everstate, peer, lead] = cells;
    writeln!(out, "{name:<22}{unit:<6}{everstate:>12}{peer:>12}{lead:>9}")
}
