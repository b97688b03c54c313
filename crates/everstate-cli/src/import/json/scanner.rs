//! Cuts JSON into tokens and objects, and counts its lines. It leaves the inside of an object unchecked.

use std::io::{BufRead, BufReader, Read};

use super::piece::{End, Fault, Piece, Place, Wrapper};

pub(super) struct Scanner<R> {
    text: BufReader<R>,
    /// The position of the last byte that was read.
    place: Place,
    max_mib: u16,
}

impl<R: Read> Scanner<R> {
    pub(super) fn new(text: R, max_mib: u16) -> Self {
        Self { text: BufReader::with_capacity(1 << 16, text), place: Place::START, max_mib }
    }

    pub(super) fn fault(&self, cause: String) -> Fault {
        Fault { line: self.place.line, cause }
    }

    pub(super) fn column(&self) -> u64 {
        self.place.column
    }

    /// Consumes the next byte that is not white space. At the end of the input, the position does not advance.
    pub(super) fn token(&mut self) -> Result<Option<u8>, Fault> {
        let last = self.place;
        while let Some(byte) = self.byte()? {
            if !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return Ok(Some(byte));
            }
        }
        self.place = last;
        Ok(None)
    }

    /// Consumes the remaining bytes of a zero-width character. Returns false if other bytes follow.
    pub(super) fn skip(&mut self, rest: &[u8]) -> Result<bool, Fault> {
        for &expected in rest {
            if self.byte()? != Some(expected) {
                return Ok(false);
            }
        }
        self.place.column -= 1;
        Ok(true)
    }

    /// Consumes the rest of an object. `start` is a substitute for the part that was already consumed.
    pub(super) fn rest_of_object(&mut self, start: &str) -> Result<Piece, Fault> {
        self.object(start, |_| None)
    }

    /// Consumes an object from after its `{`, but stops after the bracket that opens its records, if any.
    pub(super) fn object_up_to_records(&mut self) -> Result<Piece, Fault> {
        self.object("{", Wrapper::opened_by)
    }

    fn object(
        &mut self,
        start: &str,
        wrapper: fn(&[u8]) -> Option<Wrapper>,
    ) -> Result<Piece, Fault> {
        let mut text = Vec::with_capacity(1024);
        text.extend(start.as_bytes());
        let mut nesting = Nesting { depth: 1, is_in_string: false, is_escaped: false };
        let end = loop {
            let bytes = self.buffer()?;
            if bytes.is_empty() {
                break End::Cut;
            }
            let stop = bytes.iter().position(|&byte| nesting.stops_at(byte));
            let size = stop.map_or(bytes.len(), |at| at + 1);
            text.extend(&bytes[..size]);
            self.text.consume(size);
            if text.len() as u64 > u64::from(self.max_mib) << 20 {
                break End::Limit(self.max_mib);
            } else if stop.is_none() {
                continue;
            } else if nesting.is_in_string {
                text.pop();
                break End::Cut;
            } else if nesting.depth == 0 {
                break End::Closed;
            } else if let Some(wrapper) = wrapper(&text) {
                break End::Wrapper(wrapper);
            }
        };
        let position = self.place;
        self.place = position.after(&text[start.len()..]);
        Ok(Piece { text, start: start.len(), place: position, end })
    }

    fn byte(&mut self) -> Result<Option<u8>, Fault> {
        let byte = self.buffer()?.first().copied();
        self.text.consume(byte.as_slice().len());
        self.place = self.place.after(byte.as_slice());
        Ok(byte)
    }

    fn buffer(&mut self) -> Result<&[u8], Fault> {
        let line = self.place.line;
        self.text
            .fill_buf()
            .map_err(|error| Fault { line, cause: format!("cannot be read: {error}") })
    }
}

struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Advances by one byte. Returns whether that byte closes the object, opens one of its values, or ends a
    /// line inside a string.
    fn stops_at(&mut self, byte: u8) -> bool {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            return matches!(byte, b'\n' | b'\r');
        }
        match byte {
            b'"' => self.is_in_string = true,
            b'{' | b'[' => {
                self.depth += 1;
                return self.depth == 2;
            }
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        self.depth == 0
    }
}
