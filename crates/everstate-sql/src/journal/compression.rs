//! An entry, a piece or a note is stored as one zstd frame, with a checksum.

use std::io::Read;

use everstate::store::StoreError;
use zstd::{bulk::Compressor, stream::Decoder};

use crate::row::Cell;

const LEVEL: i32 = 1;

/// The most bytes in a frame, decompressed. An entry has under 100 MiB, and a piece under 200 MiB.
const MAX_SIZE: usize = 1 << 30;

pub(super) fn compress(bytes: &[u8]) -> Result<Vec<u8>, StoreError> {
    if bytes.len() > MAX_SIZE {
        return Err(StoreError::backend("the history takes at most 1 GiB in one row"));
    }
    let compress = || {
        let mut compressor = Compressor::new(LEVEL)?;
        compressor.include_checksum(true)?;
        compressor.compress(bytes)
    };
    compress().map_err(StoreError::backend)
}

/// Returns `None` for a cell that is damaged.
pub(super) fn decompress(cell: &Cell<'_>) -> Option<Vec<u8>> {
    let (Cell::Bytes(frame), mut bytes) = (cell, Vec::new()) else { return None };
    let size = Decoder::with_buffer(&**frame)
        .ok()?
        .take(MAX_SIZE as u64 + 1)
        .read_to_end(&mut bytes)
        .ok()?;
    (size <= MAX_SIZE).then_some(bytes)
}
