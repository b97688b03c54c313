//! Takes a blob apart into entries.

use std::{
    borrow::Cow,
    io::{self, Read},
};

use super::{MAX_SIZE, VERSION, builder::PART_SIZE};

/// Why a blob cannot be read as a whole.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BlobError {
    /// A newer build wrote the blob, with this version.
    #[error("the blob has version {0}, and this build reads up to version {VERSION}")]
    Newer(u8),
    /// The blob ends inside the header or the entry that starts at this offset.
    #[error("the blob is cut short in what starts at byte {0}")]
    Truncated(usize),
    /// The entry at this offset has a name that is not UTF-8.
    #[error("the name of the entry at byte {0} of the blob is not UTF-8")]
    Name(usize),
    /// The entry at this offset is a part of a large payload whose parts are not all there, in order.
    #[error("the entry at byte {0} of the blob lacks some of its parts")]
    MissingPart(usize),
    /// The entries go on past [`MAX_SIZE`], so the state could not be written again.
    #[error("the blob is over the limit of {MAX_SIZE} bytes")]
    TooLarge,
}

/// One named payload of a blob.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// `Type.field`, or `Type#state` for hand-written state.
    pub name: &'a str,
    /// The encoded value, joined if the blob stores it in parts.
    pub payload: Cow<'a, [u8]>,
}

/// Every entry of a blob, in order. A blob of no bytes has none.
///
/// # Errors
///
/// Fails if the blob is newer than this build or is damaged. Bytes after the last entry are ignored.
pub fn entries(blob: &[u8]) -> Result<Vec<Entry<'_>>, BlobError> {
    RawEntries::new(blob)?
        .map(|entry| {
            let entry = entry?;
            Ok(Entry {
                name: str::from_utf8(entry.name).map_err(|_| BlobError::Name(entry.offset))?,
                payload: entry.payload(),
            })
        })
        .collect()
}

/// Reads one blob from a stream, and no byte after it. Validation is left to [`entries`].
pub(super) fn take_blob(mut reader: impl Read) -> io::Result<Vec<u8>> {
    let mut take = |blob: &mut Vec<u8>, count: u16| {
        let taken = reader.by_ref().take(count.into()).read_to_end(blob)?;
        io::Result::Ok(taken == usize::from(count))
    };
    let last = |blob: &[u8]| u16::from_le_bytes([blob[blob.len() - 2], blob[blob.len() - 1]]);
    let mut blob = Vec::new();
    if take(&mut blob, 1)? && blob[0] <= VERSION && take(&mut blob, 2)? {
        for bias in (0..last(&blob)).flat_map(|_| [1, 0]) {
            if !take(&mut blob, 2)? {
                break;
            }
            let length = last(&blob).saturating_sub(bias);
            if !take(&mut blob, length)? || blob.len() > MAX_SIZE {
                break;
            }
        }
    }
    Ok(blob)
}

pub(super) struct RawEntry<'a> {
    pub(super) name: &'a [u8],
    offset: usize,
    first: &'a [u8],
    rest: Vec<&'a [u8]>,
}

impl<'a> RawEntry<'a> {
    pub(super) fn payload(mut self) -> Cow<'a, [u8]> {
        if self.rest.is_empty() {
            return Cow::Borrowed(self.first);
        }
        self.rest.insert(0, self.first);
        Cow::Owned(self.rest.concat())
    }
}

/// Iterates over a blob's entries. The caller must stop at the first error.
pub(super) struct RawEntries<'a> {
    unread: &'a [u8],
    size: usize,
    left: u16,
}

impl<'a> RawEntries<'a> {
    pub(super) fn new(blob: &'a [u8]) -> Result<Self, BlobError> {
        let (left, unread) = match blob {
            [] => (0, blob),
            [version, ..] if *version > VERSION => return Err(BlobError::Newer(*version)),
            [_, low, high, rest @ ..] => (u16::from_le_bytes([*low, *high]), rest),
            _ => return Err(BlobError::Truncated(0)),
        };
        Ok(Self { unread, size: blob.len(), left })
    }

    /// Reads a `u16`, subtracts `bias`, and returns that many bytes. `entry` is the offset to report in errors.
    fn prefixed(&mut self, bias: u16, entry: usize) -> Result<&'a [u8], BlobError> {
        let (length, rest) = self.unread.split_first_chunk().ok_or(BlobError::Truncated(entry))?;
        let length = u16::from_le_bytes(*length).saturating_sub(bias);
        let (bytes, rest) =
            rest.split_at_checked(length.into()).ok_or(BlobError::Truncated(entry))?;
        self.unread = rest;
        if self.size - rest.len() > MAX_SIZE {
            return Err(BlobError::TooLarge);
        }
        Ok(bytes)
    }

    fn part(&mut self) -> Result<RawEntry<'a>, BlobError> {
        let offset = self.size - self.unread.len();
        self.left -= 1;
        Ok(RawEntry {
            name: self.prefixed(1, offset)?,
            first: self.prefixed(0, offset)?,
            offset,
            rest: Vec::new(),
        })
    }

    /// Reads an entry, joining its parts. Accepts only `Builder`'s split, so a rewrite gives the same bytes.
    fn joined(&mut self) -> Result<RawEntry<'a>, BlobError> {
        let mut entry = self.part()?;
        let Some((name, first, parts)) = part_name(entry.name) else {
            return Ok(entry);
        };
        let missing = Err(BlobError::MissingPart(entry.offset));
        if first != 1 || parts < 2 {
            return missing;
        }
        for index in 2..=parts {
            if self.left == 0 || entry.rest.last().unwrap_or(&entry.first).len() != PART_SIZE {
                return missing;
            }
            let part = self.part()?;
            if part_name(part.name) != Some((name, index, parts)) || part.first.is_empty() {
                return missing;
            }
            entry.rest.push(part.first);
        }
        entry.name = name;
        Ok(entry)
    }
}

impl<'a> Iterator for RawEntries<'a> {
    type Item = Result<RawEntry<'a>, BlobError>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.left > 0).then(|| self.joined())
    }
}

/// Splits `name#2/3` into the name, 2 and 3.
fn part_name(name: &[u8]) -> Option<(&[u8], u16, u16)> {
    let hash = name.iter().rposition(|&byte| byte == b'#')?;
    let (index, parts) = str::from_utf8(&name[hash + 1..]).ok()?.split_once('/')?;
    Some((&name[..hash], index.parse().ok()?, parts.parse().ok()?))
}
