//! Rows in columns, printed as they come.

use std::io::{self, Write};

use crate::output::printable;

/// How many rows are buffered to measure the column widths before anything is printed.
const SAMPLE: usize = 1000;

/// The widest that a column is padded to, so that one very long cell does not widen every row.
const MAX_WIDTH: usize = 64;

/// A table whose cells are made printable. A column whose heading starts with `>` is aligned to the right.
pub(crate) struct Table<W> {
    out: W,
    /// The width of each column, and whether it is aligned to the right.
    columns: Vec<(usize, bool)>,
    waiting: Option<Vec<Vec<String>>>,
}

impl<W: Write> Table<W> {
    pub(crate) fn new(out: W, headings: &[&str]) -> Self {
        let columns = headings.iter().map(|heading| (0, heading.starts_with('>'))).collect();
        let headings =
            headings.iter().map(|text| printable(text.trim_start_matches('>'))).collect();
        Self { out, columns, waiting: Some(vec![headings]) }
    }

    pub(crate) fn row(
        &mut self,
        cells: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> io::Result<()> {
        let cells = Vec::from_iter(cells.into_iter().map(|cell| printable(cell.as_ref())));
        match &mut self.waiting {
            Some(rows) if rows.len() < SAMPLE => {
                rows.push(cells);
                Ok(())
            }
            _ => self.release().and_then(|()| self.print(&cells)),
        }
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.release().and_then(|()| self.out.flush())
    }

    fn release(&mut self) -> io::Result<()> {
        let rows = self.waiting.take().unwrap_or_default();
        for row in &rows {
            for ((width, _), cell) in self.columns.iter_mut().zip(row) {
                *width = cell.chars().count().clamp(*width, MAX_WIDTH);
            }
        }
        rows.iter().try_for_each(|row| self.print(row))
    }

    fn print(&mut self, cells: &[String]) -> io::Result<()> {
        let pad = |(cell, &(width, is_right)): (&String, &(usize, bool))| match is_right {
            true => format!("{cell:>width$}  "),
            false => format!("{cell:width$}  "),
        };
        let line = String::from_iter(cells.iter().zip(&self.columns).map(pad));
        writeln!(self.out, "{}", line.trim_end_matches(' '))
    }
}
