//! Puts entries together into a blob.

use super::{MAX_SIZE, VERSION};

/// The longest payload that an entry's `u16` length can express. A longer payload is split into parts.
pub(super) const PART_SIZE: usize = u16::MAX as usize;

/// The bytes of a blob with no entries.
pub(crate) const HEADER_SIZE: usize = 3;

/// The bytes that an entry with a payload of this size adds to a blob.
pub(crate) fn entry_size(name: &str, payload: usize) -> usize {
    if payload <= PART_SIZE {
        return 4 + name.len() + payload;
    }
    let (parts, digits) =
        (payload.div_ceil(PART_SIZE), |number: usize| number.ilog10() as usize + 1);
    payload
        + (1..=parts).map(|part| 4 + name.len() + 2 + digits(part) + digits(parts)).sum::<usize>()
}

/// An entity's state does not fit in a blob.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "the state takes {size} bytes in {entries} entries, over the limit of {MAX_SIZE} bytes and 65535 \
     entries; its largest field is {largest}, with {largest_size} bytes"
)]
#[non_exhaustive]
pub struct TooLarge {
    /// The bytes that the blob would take.
    pub size: usize,
    /// The number of entries that the blob would have.
    pub entries: usize,
    /// The name of the largest entry.
    pub largest: String,
    /// The bytes in that entry.
    pub largest_size: usize,
}

pub(crate) struct Builder {
    bytes: Vec<u8>,
    /// The size of the blob, which keeps growing after `bytes` has stopped at the limit.
    size: usize,
    entries: usize,
    largest: (String, usize),
}

impl Builder {
    pub(crate) fn new() -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend([VERSION, 0, 0]);
        Self { size: bytes.len(), bytes, entries: 0, largest: (String::new(), 0) }
    }

    pub(crate) fn push(&mut self, name: &str, payload: &[u8]) {
        if payload.len() >= self.largest.1 {
            name.clone_into(&mut self.largest.0);
            self.largest.1 = payload.len();
        }
        if payload.len() <= PART_SIZE {
            return self.push_part(name, payload);
        }
        // No part has the plain name, so a reader that knows nothing of parts sees a missing field and not a
        // truncated one.
        let parts = payload.len().div_ceil(PART_SIZE);
        for (index, part) in payload.chunks(PART_SIZE).enumerate() {
            self.push_part(&format!("{name}#{}/{parts}", index + 1), part);
        }
    }

    fn push_part(&mut self, name: &str, payload: &[u8]) {
        self.entries += 1;
        self.size += 4 + name.len() + payload.len();
        // A rename can lengthen a name that came from another blob.
        if name.len() >= PART_SIZE {
            self.size += MAX_SIZE;
        }
        if self.size <= MAX_SIZE {
            self.bytes.extend((name.len() as u16 + 1).to_le_bytes());
            self.bytes.extend_from_slice(name.as_bytes());
            self.bytes.extend((payload.len() as u16).to_le_bytes());
            self.bytes.extend_from_slice(payload);
        }
    }

    pub(crate) fn finish(mut self) -> Result<Vec<u8>, TooLarge> {
        match u16::try_from(self.entries) {
            Ok(count) if self.size <= MAX_SIZE => {
                self.bytes[1..3].copy_from_slice(&count.to_le_bytes());
                Ok(self.bytes)
            }
            _ => Err(TooLarge {
                size: self.size,
                entries: self.entries,
                largest: self.largest.0,
                largest_size: self.largest.1,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_takes_the_size_that_is_worked_out_for_it() {
        for size in [0, 1, PART_SIZE, PART_SIZE + 1, 9 * PART_SIZE + 1, 100 * PART_SIZE] {
            let mut blob = Builder::new();
            blob.push("Map.tiles", &vec![0; size]);
            assert_eq!(blob.finish().unwrap().len(), HEADER_SIZE + entry_size("Map.tiles", size));
        }
    }
}
