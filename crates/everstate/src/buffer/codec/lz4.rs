//! One LZ4 block.

use lz4_flex::block::{self, DecompressError};

use crate::buffer::{ReadErrorKind, WriteError};

/// A byte of a block adds at most 255 to the length of a match.
const MAX_RATIO: usize = 255;

/// Returns `start` zeros, then the block.
pub(super) fn compress(bytes: &[u8], start: usize) -> Result<Vec<u8>, WriteError> {
    let mut framed = vec![0; start + block::get_maximum_output_size(bytes.len())];
    let written = block::compress_into(bytes, &mut framed[start..])
        .map_err(|error| WriteError::Compress(error.to_string()))?;
    framed.truncate(start + written);
    Ok(framed)
}

/// May return fewer bytes than `size`.
pub(super) fn decompress(payload: &[u8], size: usize) -> Result<Vec<u8>, ReadErrorKind> {
    if size > payload.len().saturating_mul(MAX_RATIO) {
        return Err(ReadErrorKind::WrongSize(size));
    }
    let mut bytes = vec![0; size];
    let written = block::decompress_into(payload, &mut bytes).map_err(|error| match error {
        DecompressError::OutputTooSmall { .. } => ReadErrorKind::WrongSize(size),
        error => ReadErrorKind::Damaged(error.to_string()),
    })?;
    bytes.truncate(written);
    Ok(bytes)
}
