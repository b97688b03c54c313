//! Sorts records as lines of JSON, with only their keys in memory.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result};
use everstate::record::Record;
use tempfile::SpooledTempFile;

use crate::{output::json_line, progress::Progress};

/// How many bytes of JSON are buffered in memory before they move to a temporary file.
const SPOOL_SIZE: usize = 8 << 20;
const CANNOT_SPOOL: &str = "cannot sort the records in the temporary folder";

pub(crate) struct Sorter {
    spool: BufWriter<SpooledTempFile>,
    size: u64,
    /// The key of each line, its offset in the spool, and its size.
    index: Vec<(Box<str>, u64, usize)>,
    line: Vec<u8>,
}

impl Sorter {
    pub(crate) fn new() -> Self {
        let spool = BufWriter::with_capacity(1 << 16, tempfile::spooled_tempfile(SPOOL_SIZE));
        Self { spool, size: 0, index: Vec::new(), line: Vec::new() }
    }

    pub(crate) fn add(&mut self, record: Record) -> Result<()> {
        self.line.clear();
        json_line(&mut self.line, &record)?;
        self.spool.write_all(&self.line).context(CANNOT_SPOOL)?;
        self.index.push((record.key.into(), self.size, self.line.len()));
        self.size += self.line.len() as u64;
        Ok(())
    }

    /// Visits the lines in the byte order of their keys, which is a store's order.
    pub(crate) fn lines(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let spool = self.spool.into_inner().map_err(io::IntoInnerError::into_error);
        let mut spool = spool.context(CANNOT_SPOOL)?;
        let progress = Progress::records("Writing", || Some(self.index.len() as u64));
        self.index.sort_unstable();
        for (_, start, size) in self.index {
            progress.advance();
            self.line.resize(size, 0);
            let read =
                spool.seek(SeekFrom::Start(start)).and_then(|_| spool.read_exact(&mut self.line));
            read.context(CANNOT_SPOOL)?;
            visit(&self.line)?;
        }
        Ok(())
    }
}
