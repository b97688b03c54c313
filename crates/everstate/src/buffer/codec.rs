//! One buffer, to and from its bytes in a stream.

mod lz4;
#[cfg(any(test, target_family = "wasm"))]
mod ruzstd;
#[cfg(not(target_family = "wasm"))]
mod zstd;

#[cfg(target_family = "wasm")]
use self::ruzstd as zstd;
use super::{Format, ReadErrorKind, WriteError};

/// The largest size that a header can express.
pub(super) const MAX_SIZE: usize = i32::MAX as usize;

/// The sizes that a buffer claims.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// The size of the buffer, decompressed.
    pub(crate) size: usize,
    /// The size of what follows the header in the stream.
    pub(crate) payload_size: usize,
}

impl Header {
    /// Reads and checks the header at the start of `bytes`.
    pub(crate) fn parse(format: Format, bytes: &[u8], limit: usize) -> Result<Self, ReadErrorKind> {
        let expected = format.header_size();
        let truncated = ReadErrorKind::Truncated { expected, found: bytes.len() };
        let (fields, _) = bytes.get(..expected).ok_or(truncated)?.as_chunks();
        let field = |index: usize, most: usize| {
            let size = i32::from_le_bytes(fields[index]);
            let size = usize::try_from(size).map_err(|_| ReadErrorKind::NegativeSize(size))?;
            if size > most { Err(ReadErrorKind::TooLarge { size, limit }) } else { Ok(size) }
        };
        let size = field(0, limit)?;
        let payload_size = match format {
            Format::Raw => size,
            // Bytes that do not compress grow, by less than this.
            Format::Lz4 | Format::Zstd => field(1, limit.saturating_add(limit / 128 + 1024))?,
        };
        Ok(Self { size, payload_size })
    }
}

/// A whole buffer as it is in a stream: the header, then the payload. Only zstd has a `level`.
pub(crate) fn frame(format: Format, level: i32, bytes: &[u8]) -> Result<Vec<u8>, WriteError> {
    frame_in_parts(format, level, bytes, &[])
}

/// Like [`frame`]. zstd starts new statistics at each of `breaks`, which are ascending offsets in `bytes`.
pub(crate) fn frame_in_parts(
    format: Format,
    level: i32,
    bytes: &[u8],
    breaks: &[usize],
) -> Result<Vec<u8>, WriteError> {
    let field = |size: usize| match i32::try_from(size) {
        Ok(size) => Ok(size.to_le_bytes()),
        Err(_) => Err(WriteError::TooLarge { size, limit: MAX_SIZE }),
    };
    let size = field(bytes.len())?;
    let start = format.header_size();
    let mut framed = match format {
        Format::Raw => return Ok([&size, bytes].concat()),
        _ if bytes.is_empty() => return Ok(vec![0; start]),
        Format::Lz4 => lz4::compress(bytes, start)?,
        Format::Zstd => zstd::compress(bytes, breaks, start, level)?,
    };
    let payload_size = field(framed.len() - start)?;
    framed[..start].copy_from_slice([size, payload_size].as_flattened());
    // The vector was sized for the worst case, and may wait a while before it is written.
    framed.shrink_to_fit();
    Ok(framed)
}

/// Decompresses a payload to exactly `size` bytes. A raw payload in a `Vec` is returned with no copy.
///
/// `size` is not trusted, but the caller has checked it against a limit.
pub(crate) fn decompress(
    format: Format,
    payload: impl AsRef<[u8]> + Into<Vec<u8>>,
    size: usize,
) -> Result<Vec<u8>, ReadErrorKind> {
    let bytes = match format {
        Format::Raw => payload.into(),
        _ if payload.as_ref().is_empty() => Vec::new(),
        Format::Lz4 => lz4::decompress(payload.as_ref(), size)?,
        Format::Zstd => zstd::decompress(payload.as_ref(), size)?,
    };
    if bytes.len() == size { Ok(bytes) } else { Err(ReadErrorKind::WrongSize(size)) }
}
