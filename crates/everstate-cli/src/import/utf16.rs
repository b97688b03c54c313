//! UTF-16, read as UTF-8.

use std::io::{self, BufRead, Read};

/// No UTF-8 has this byte. It stands for what is not UTF-16, so that the fault is found in its place.
const INVALID: u8 = 0xff;

const CHUNK_SIZE: u64 = 1 << 16;

pub(super) struct Utf16<R> {
    bytes: R,
    unit: fn([u8; 2]) -> u16,
    text: io::Cursor<Vec<u8>>,
}

impl<R: Read> Utf16<R> {
    pub(super) fn new(bytes: R, unit: fn([u8; 2]) -> u16) -> Self {
        Self { bytes, unit, text: io::Cursor::default() }
    }

    fn decode_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        self.bytes.by_ref().take(CHUNK_SIZE).read_to_end(&mut chunk)?;
        // A surrogate pair is not split.
        if chunk.last_chunk().is_some_and(|&last| (0xd800..0xdc00).contains(&(self.unit)(last))) {
            self.bytes.by_ref().take(2).read_to_end(&mut chunk)?;
        }
        let (units, odd) = chunk.as_chunks();
        let mut text = Vec::with_capacity(chunk.len());
        for character in char::decode_utf16(units.iter().copied().map(self.unit)) {
            match character {
                Ok(character) => text.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                Err(_) => text.push(INVALID),
            }
        }
        text.extend(odd.iter().map(|_| INVALID));
        Ok(text)
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.text.fill_buf()?.is_empty() {
            self.text = io::Cursor::new(self.decode_chunk()?);
        }
        self.text.read(out)
    }
}
