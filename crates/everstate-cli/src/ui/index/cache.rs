//! The records of a world file, compressed in memory, since the file can only be read from its start.

use std::{mem, ops::ControlFlow};

use anyhow::{Context, Result};
use everstate::{
    buffer::{BufferReader, BufferWriter, Format},
    record::Record,
};

use super::RowId;

/// A block is closed once it has this much JSON.
const BLOCK_SIZE: usize = 128 << 10;

#[derive(Default)]
pub(super) struct RecordCache {
    /// The first row of each block, and a line of JSON for each of its rows.
    blocks: Vec<(RowId, Box<[u8]>)>,
    open: Vec<u8>,
    first_open: RowId,
}

impl RecordCache {
    /// Returns the number of compressed bytes that were added.
    pub(super) fn push(&mut self, row: RowId, record: &Record) -> Result<usize> {
        if self.open.is_empty() {
            self.first_open = row;
        }
        serde_json::to_writer(&mut self.open, record)?;
        self.open.push(b'\n');
        if self.open.len() < BLOCK_SIZE { Ok(0) } else { self.flush() }
    }

    pub(super) fn flush(&mut self) -> Result<usize> {
        if self.open.is_empty() {
            return Ok(0);
        }
        let mut writer = BufferWriter::new(Vec::new());
        writer.write(Format::Zstd, mem::take(&mut self.open))?;
        let block = writer.finish()?.into_boxed_slice();
        let size = block.len();
        self.blocks.push((self.first_open, block));
        Ok(size)
    }

    /// `rows` must be in ascending order.
    pub(super) fn read(
        &self,
        rows: &[RowId],
        mut visit: impl FnMut(RowId, Record) -> ControlFlow<()>,
    ) -> Result<()> {
        let block_of = |row: RowId| self.blocks.partition_point(|block| block.0 <= row) - 1;
        for rows in rows.chunk_by(|&a, &b| block_of(a) == block_of(b)) {
            let (first, block) = &self.blocks[block_of(rows[0])];
            let bytes = BufferReader::new(&block[..]).read(Format::Zstd)?.unwrap_or_default();
            let lines = Vec::from_iter(str::from_utf8(&bytes)?.lines());
            for &row in rows {
                let line = lines.get((row - first) as usize).context("a record was not shelved")?;
                if visit(row, serde_json::from_str(line)?).is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
