//! Records from JSON: any run of records, arrays of records, and Nebula's objects around those.
//!
//! Only the punctuation between records is parsed here. Each record is cut out for `serde_json`, so
//! one at a time is in memory, however the file is divided into lines.

mod piece;
mod scanner;

use std::io::Read;

use anyhow::{Result, anyhow};
use serde::{Deserialize, de::IgnoredAny};

use super::utf16::Utf16;
use crate::transfer::Visit;
use piece::{End, Fault, Piece, Wrapper};
use scanner::Scanner;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Utf8,
    /// With the way to read a unit.
    Utf16(fn([u8; 2]) -> u16),
}

impl Encoding {
    /// JSON starts with a byte-order mark or an ASCII character, and has no NUL.
    pub(super) fn of(start: &[u8]) -> Self {
        match start {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Self::Utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Self::Utf16(u16::from_be_bytes),
            _ => Self::Utf8,
        }
    }

    fn fault(self) -> &'static str {
        match self {
            Self::Utf8 => "the text is not UTF-8; save the file as UTF-8",
            Self::Utf16(_) => "the text is not UTF-16, as the file starts; save it as UTF-8",
        }
    }
}

pub(super) fn read(
    name: &str,
    bytes: impl Read,
    encoding: Encoding,
    max_mib: u16,
    visit: Visit<'_>,
) -> Result<()> {
    let text: Box<dyn Read> = match encoding {
        Encoding::Utf8 => Box::new(bytes),
        Encoding::Utf16(unit) => Box::new(Utf16::new(bytes, unit)),
    };
    let mut json = Json { scanner: Scanner::new(text, max_mib), encoding, item: None, visit };
    json.file().map_err(|error| match (error.downcast::<Fault>(), json.item) {
        (Ok(Fault { line, cause }), None) => anyhow!("{name}, line {line}: {cause}"),
        (Ok(Fault { line, cause }), Some(item)) => {
            anyhow!("{name}, line {line}, record {item}: {cause}")
        }
        (Err(error), _) => error,
    })
}

/// What matters in an object around records. Nebula puts other properties there too.
#[derive(Deserialize)]
struct Envelope {
    key: Option<IgnoredAny>,
    record: Option<IgnoredAny>,
    records: Option<IgnoredAny>,
}

struct Json<'a> {
    scanner: Scanner<Box<dyn Read + 'a>>,
    encoding: Encoding,
    /// Which record of an array is being read, from 1.
    item: Option<u64>,
    visit: Visit<'a>,
}

impl Json<'_> {
    fn file(&mut self) -> Result<()> {
        while let Some(byte) = self.scanner.token()? {
            match byte {
                b'[' => self.array()?,
                b'{' => self.object()?,
                // Files that were joined have one at the start of each.
                0xef if self.scanner.skip(&BYTE_ORDER_MARK[1..])? => {}
                _ => Err(self.unexpected(Some(byte), "a JSON record or an array of records"))?,
            }
        }
        Ok(())
    }

    /// Like the methods below, it starts after the opening bracket.
    fn array(&mut self) -> Result<()> {
        let mut token = self.scanner.token()?;
        if token == Some(b']') {
            return Ok(());
        }
        for item in 1.. {
            self.item = Some(item);
            if token != Some(b'{') {
                Err(self.unexpected(token, "a record, as an object with a key"))?;
            }
            self.record()?;
            match self.scanner.token()? {
                Some(b',') => token = self.scanner.token()?,
                Some(b']') => break,
                other => Err(self.unexpected(other, "`,` or `]` after this record"))?,
            }
        }
        self.item = None;
        Ok(())
    }

    fn record(&mut self) -> Result<()> {
        let piece = self.scanner.rest_of_object("{")?;
        (self.visit)(piece.parse(self.encoding)?)
    }

    /// A record, or an object around records.
    fn object(&mut self) -> Result<()> {
        let head = self.scanner.object_up_to_records()?;
        let End::Wrapper(wrapper) = head.end else {
            return (self.visit)(head.parse(self.encoding)?);
        };
        self.check_envelope(&head.closed())?;
        match wrapper {
            Wrapper::Records => self.array()?,
            Wrapper::Record => self.record()?,
        }
        let tail = self.scanner.rest_of_object(wrapper.stand_in())?;
        Ok(self.check_envelope(&tail)?)
    }

    fn check_envelope(&self, piece: &Piece) -> Result<(), Fault> {
        let Envelope { key, record, records } = piece.parse(self.encoding)?;
        let found = [("key", key), ("record", record), ("records", records)];
        let mut names = found.into_iter().filter_map(|(name, value)| value.map(|_| name));
        match (names.next(), names.next()) {
            (Some(one), Some(other)) => Err(self.scanner.fault(format!(
                "field {other}: the object also has `{one}`, so it is unclear which is to be \
                 imported; remove one"
            ))),
            _ => Ok(()),
        }
    }

    fn unexpected(&self, token: Option<u8>, expected: &str) -> Fault {
        let column = self.scanner.column();
        self.scanner.fault(match token {
            None => "the file is cut short inside an array; get a whole copy".to_owned(),
            Some(0xff) => format!("at column {column}, {}", self.encoding.fault()),
            Some(byte) if byte.is_ascii_graphic() => {
                format!("expected {expected}, found `{}` at column {column}", char::from(byte))
            }
            Some(byte) => format!("expected {expected}, found byte {byte:#04x} at column {column}"),
        })
    }
}
