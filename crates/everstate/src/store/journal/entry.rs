//! An entry of the journal: the time of its checkpoint, and then each entity's key and changed cells.

use super::codec::{Malformed, Reader, put_bytes, put_difference, put_key};

#[derive(Debug)]
pub(crate) struct EntryWriter {
    bytes: Vec<u8>,
    last_key: Vec<u8>,
    count: usize,
}

impl EntryWriter {
    pub(crate) fn new(saved_at: i64) -> Self {
        let mut bytes = Vec::new();
        put_difference(&mut bytes, &mut 0, saved_at);
        Self { bytes, last_key: Vec::new(), count: 0 }
    }

    #[inline]
    pub(crate) fn push(&mut self, key: &str, cells: &[u8]) {
        put_key(&mut self.bytes, &mut self.last_key, key);
        put_bytes(&mut self.bytes, cells);
        self.count += 1;
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Returns the entry, and how many entities it has. An entry of none has no bytes.
    pub(crate) fn finish(self) -> (Vec<u8>, usize) {
        (if self.count == 0 { Vec::new() } else { self.bytes }, self.count)
    }
}

/// Calls `visit` with each key and the offset of its cells, and returns the time of the checkpoint.
#[inline]
pub(super) fn read_entry(
    bytes: &[u8],
    mut visit: impl FnMut(&str, usize),
) -> Result<i64, Malformed> {
    let (mut reader, mut last_key) = (Reader(bytes), Vec::new());
    let saved_at = reader.difference(&mut 0)?;
    while !reader.is_empty() {
        let (key, offset) = (reader.key(&mut last_key)?, bytes.len() - reader.0.len());
        reader.bytes()?;
        visit(key, offset);
    }
    Ok(saved_at)
}

/// The cells at an offset that [`read_entry`] has given.
pub(super) fn cells_at(bytes: &[u8], offset: usize) -> &[u8] {
    Reader(&bytes[offset..]).bytes().unwrap_or_default()
}

pub(crate) fn entry_keys(bytes: &[u8]) -> Vec<String> {
    let mut keys = Vec::new();
    let _ = read_entry(bytes, |key, _| keys.push(key.to_owned()));
    keys
}
