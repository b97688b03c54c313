//! An object that was cut out of a file, and where and why it cannot be read.

use std::{error::Error, fmt};

use everstate::__private::json_slip;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::error::Category;

use crate::text::NOT_UTF8;

#[derive(Debug)]
pub(super) struct Fault {
    pub(super) line: u64,
    pub(super) cause: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.cause)
    }
}

impl Error for Fault {}

/// A position in the text: a line, from 1, and the number of characters read so far on that line.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) line: u64,
    pub(super) column: u64,
}

impl Place {
    pub(super) const START: Self = Self { line: 1, column: 0 };

    pub(super) fn after(mut self, mut text: &[u8]) -> Self {
        if text.contains(&b'\n') {
            self.line += text.iter().filter(|&&byte| byte == b'\n').count() as u64;
            self.column = 0;
            text = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        }
        self.column += text.iter().filter(|&&byte| byte & 0xc0 != 0x80).count() as u64;
        self
    }
}

/// The property under which Nebula puts records.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wrapper {
    Records,
    Record,
}

impl Wrapper {
    /// Returns the wrapper whose value is opened by the last byte of `text`, which is the start of an object.
    pub(super) fn opened_by(text: &[u8]) -> Option<Self> {
        let (wrapper, name, text) = match text.split_last()? {
            (b'[', text) => (Self::Records, r#""records""#, text),
            (_, text) => (Self::Record, r#""record""#, text),
        };
        let text = text.trim_ascii_end().strip_suffix(b":")?.trim_ascii_end();
        let before = text.strip_suffix(name.as_bytes())?.trim_ascii_end();
        matches!(before.last(), Some(b'{' | b',')).then_some(wrapper)
    }

    /// An unclosed object with this property empty. It replaces the consumed text when the rest is parsed.
    pub(super) fn stand_in(self) -> &'static str {
        match self {
            Self::Records => r#"{"records":[]"#,
            Self::Record => r#"{"record":{}"#,
        }
    }
}

/// Why a piece ends where it does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Closed,
    Wrapper(Wrapper),
    /// The file ended, or a line ended inside a string.
    Cut,
    /// The piece is larger than this many MiB.
    Limit(u16),
}

pub(super) struct Piece {
    pub(super) text: Vec<u8>,
    /// The length of the prefix of `text` that is a substitute for the input before `place`.
    pub(super) start: usize,
    pub(super) place: Place,
    pub(super) end: End,
}

impl Piece {
    /// Closes an object that was read up to its records, as if it had none.
    pub(super) fn closed(mut self) -> Self {
        self.text.extend(if self.text.ends_with(b"[") { b"]}" } else { b"}}" });
        Self { end: End::Closed, ..self }
    }

    /// Like [`parse`](Self::parse), without the work of explaining a fault.
    pub(super) fn try_parse<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        let text = str::from_utf8(&self.text).ok().filter(|_| self.end == End::Closed)?;
        serde_json::from_str(text).ok()
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        let text = match str::from_utf8(&self.text) {
            Ok(text) => text,
            Err(_) => self.text.utf8_chunks().next().map_or("", |chunk| chunk.valid()),
        };
        let error = match serde_json::from_str(text) {
            Ok(_) if let End::Limit(mib) = self.end => {
                return Err(Fault { line: self.place.line, cause: over(mib) });
            }
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        // Keeping track of the field is slow, so it is done only to explain an error.
        let tracked =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let field = tracked.err().map(|error| error.path().to_string());
        let field = field.filter(|field| field != "." && field != "?");
        let field = field.map_or_else(String::new, |field| format!("field {}: ", shorten(&field)));

        let (line, cause) = self.explain(text, &error);
        let record = match self.place.line {
            start if start == line || self.start > 1 => String::new(),
            start => format!(" (in the object that starts on line {start})"),
        };
        Err(Fault { line, cause: format!("{field}{cause}{record}") })
    }

    /// Returns the line and the cause of a parse error. `text` is the piece's longest valid UTF-8 prefix.
    fn explain(&self, text: &str, error: &serde_json::Error) -> (u64, String) {
        let cause = error.to_string();
        let suffix = format!(" at line {} column {}", error.line(), error.column());
        let cause = shorten(cause.strip_suffix(&suffix).unwrap_or(&cause));
        let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let offset = (lines.map(str::len).sum::<usize>() + error.column()).min(text.len());
        let (read, rest) =
            (&text.as_bytes()[..offset], &text.as_bytes()[offset.saturating_sub(1)..]);
        let locate = |read: &[u8]| {
            self.place.after(read.trim_ascii_end().get(self.start..).unwrap_or_default())
        };
        let Place { line, column } = locate(read);
        match (error.classify(), self.end) {
            (Category::Data, _) if cause == "missing field `key`" && offset == text.len() => {
                let advice = r#"a record needs one, and Nebula's JSON has "records" or "record""#;
                (self.place.line, format!("{cause}; {advice}"))
            }
            // A fault in the last value is reported after the brace.
            (Category::Data, _) => (locate(read.strip_suffix(b"}").unwrap_or(read)).line, cause),
            (Category::Eof, End::Limit(mib)) => (self.place.line, over(mib)),
            (Category::Eof, _) if text.len() < self.text.len() => {
                let Place { line, column } = self.place.after(&text.as_bytes()[self.start..]);
                (line, format!("at column {}, {NOT_UTF8}", column + 1))
            }
            (Category::Eof, _) => {
                (line, "the record is cut short; mend it, or get a whole copy".into())
            }
            _ if let Some(slip) = json_slip(rest) => (line, format!("{slip} (at column {column})")),
            _ => (line, format!("{cause} at column {column}")),
        }
    }
}

fn over(mib: u16) -> String {
    format!("the record is over {mib} MiB; raise --max-record")
}

/// Cuts the middle out of a long message, which can quote a value of any size and then say what was expected.
fn shorten(text: &str) -> String {
    if text.len() <= 240 {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(100)];
    let end = &text[text.ceil_char_boundary(text.len() - 100)..];
    format!("{start}…{end}")
}
