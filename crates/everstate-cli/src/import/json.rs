//! Records from JSON: any run of records, arrays of records, and Nebula's objects around those.
//!
//! Only the punctuation between records is parsed here. Each record is cut out for `serde_json`, so
//! one at a time is in memory, however the file is divided into lines.

mod nebula;
mod piece;
mod scanner;
mod shown;

use std::io::Read;

use anyhow::{Result, anyhow};
use everstate::{__private::json_slip, record::Record};
use serde::{Deserialize, de::IgnoredAny};

use crate::text::{self, NOT_UTF8};
pub(crate) use nebula::Origin;
use piece::{End, Fault, Piece, Wrapper};
use scanner::Scanner;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A callback for each record that is read, and its origin. Reading stops at the callback's first error.
pub(super) type VisitWithOrigin<'a> = &'a mut dyn FnMut(Record, Origin) -> Result<()>;

pub(super) fn read(
    name: &str,
    bytes: impl Read,
    max_mib: u16,
    visit: VisitWithOrigin<'_>,
) -> Result<()> {
    let text: Box<dyn Read> = Box::new(text::decode(bytes));
    let mut json = Json { scanner: Scanner::new(text, max_mib), item: None, visit };
    json.file().map_err(|error| match (error.downcast::<Fault>(), json.item) {
        (Ok(Fault { line, cause }), None) => anyhow!("{name}, line {line}: {cause}"),
        (Ok(Fault { line, cause }), Some(item)) => {
            anyhow!("{name}, line {line}, record {item}: {cause}")
        }
        (Err(error), _) => error,
    })
}

/// The relevant properties of an object that wraps records. Nebula puts other properties there too.
#[derive(Deserialize)]
struct Envelope {
    key: Option<IgnoredAny>,
    record: Option<IgnoredAny>,
    records: Option<IgnoredAny>,
}

struct Json<'a> {
    scanner: Scanner<Box<dyn Read + 'a>>,
    /// Which record of an array is being read, from 1.
    item: Option<u64>,
    visit: VisitWithOrigin<'a>,
}

impl Json<'_> {
    fn file(&mut self) -> Result<()> {
        while let Some(byte) = self.scanner.token()? {
            match byte {
                b'[' => self.array(false)?,
                b'{' => self.object()?,
                // Concatenated files can each start with a byte-order mark.
                0xef if self.scanner.skip(&BYTE_ORDER_MARK[1..])? => {}
                _ => Err(self.unexpected(Some(byte), "a JSON record or an array of records"))?,
            }
        }
        Ok(())
    }

    /// Reads an array of records. Like the methods below, it starts after the opening bracket.
    fn array(&mut self, is_wrapped: bool) -> Result<()> {
        let mut token = self.scanner.token()?;
        if token == Some(b']') {
            return Ok(());
        }
        for item in 1.. {
            self.item = Some(item);
            if token != Some(b'{') {
                Err(self.unexpected(token, "a record, as an object with a key"))?;
            }
            self.record(is_wrapped)?;
            match self.scanner.token()? {
                Some(b',') => token = self.scanner.token()?,
                Some(b']') => break,
                other => Err(self.unexpected(other, "`,` or `]` after this record"))?,
            }
        }
        self.item = None;
        Ok(())
    }

    fn record(&mut self, is_wrapped: bool) -> Result<()> {
        let piece = self.scanner.rest_of_object("{")?;
        self.deliver(&piece, is_wrapped)
    }

    fn deliver(&mut self, piece: &Piece, is_wrapped: bool) -> Result<()> {
        let (record, origin) = nebula::record(piece, is_wrapped)?;
        if origin == Origin::Everstate {
            shown::check_values(piece, &record)?;
        }
        (self.visit)(record, origin)
    }

    /// Reads a record, or an object that wraps records.
    fn object(&mut self) -> Result<()> {
        let head = self.scanner.object_up_to_records()?;
        let End::Wrapper(wrapper) = head.end else {
            return self.deliver(&head, false);
        };
        self.check_envelope(&head.closed())?;
        match wrapper {
            Wrapper::Records => self.array(true)?,
            Wrapper::Record => self.record(true)?,
        }
        let tail = self.scanner.rest_of_object(wrapper.stand_in())?;
        Ok(self.check_envelope(&tail)?)
    }

    fn check_envelope(&self, piece: &Piece) -> Result<(), Fault> {
        let Envelope { key, record, records } = piece.parse()?;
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
            Some(byte) if let Some(slip) = json_slip(&[byte]) => {
                format!("{slip} (at column {column})")
            }
            Some(0x80..=0xc1 | 0xf5..) => format!("at column {column}, {NOT_UTF8}"),
            Some(byte) if byte.is_ascii_graphic() => {
                format!("expected {expected}, found `{}` at column {column}", char::from(byte))
            }
            Some(byte) => format!("expected {expected}, found byte {byte:#04x} at column {column}"),
        })
    }
}
