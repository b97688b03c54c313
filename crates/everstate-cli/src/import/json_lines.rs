//! Records from a file with one on each line.

use std::io::{BufRead, Read};

use everstate::record::Record;
use serde_json::error::Category;

use crate::{input::Input, source::Content};

const ONE_PER_LINE: &str = "import reads JSON Lines, with one whole record on each line";

pub(super) struct JsonLines {
    input: Input,
    max_mib: u16,
    line: Vec<u8>,
    number: u64,
}

impl JsonLines {
    pub(super) fn new(input: Input, max_mib: u16) -> Self {
        Self { input, max_mib, line: Vec::new(), number: 0 }
    }

    fn read(&mut self) -> Result<Option<Record>, String> {
        let limit = u64::from(self.max_mib) << 20;
        loop {
            self.line.clear();
            self.number += 1;
            let size = (self.input.reader.by_ref().take(limit + 1))
                .read_until(b'\n', &mut self.line)
                .map_err(|error| format!("cannot be read: {error}"))?;
            if size == 0 {
                return Ok(None);
            }
            // Files that were joined have a byte-order mark at the start of each.
            let line = self.line.strip_prefix(b"\xef\xbb\xbf");
            let line = line.unwrap_or(&self.line);
            let outcome = if size as u64 > limit {
                let limit = self.max_mib;
                Err(format!("it is over {limit} MiB; raise --max-line"))
            } else if line.trim_ascii().is_empty() {
                continue;
            } else {
                parse(line.trim_ascii_end()).map(Some)
            };
            return outcome.map_err(|error| other_form(line).unwrap_or(error));
        }
    }
}

impl Iterator for JsonLines {
    type Item = Result<Record, String>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.read().transpose()?;
        Some(record.map_err(|cause| format!("{}, line {}: {cause}", self.input.name, self.number)))
    }
}

fn parse(line: &[u8]) -> Result<Record, String> {
    let line = str::from_utf8(line).map_err(|error| {
        let place = error.valid_up_to() + 1;
        format!("byte {place} is not UTF-8; save the file as UTF-8")
    })?;
    // Keeping track of the field is slow, so it is done only to explain an error.
    serde_json::from_str(line).map_err(|error| {
        let mut json = serde_json::Deserializer::from_str(line);
        let field = serde_path_to_error::deserialize::<_, Record>(&mut json)
            .err()
            .map(|error| error.path().to_string());
        let field = field.filter(|field| field != "." && field != "?");
        explain(&error, field, line.as_bytes())
    })
}

fn explain(error: &serde_json::Error, field: Option<String>, line: &[u8]) -> String {
    let column = error.column();
    let cause = error.to_string();
    let place = format!(" at line {} column {column}", error.line());
    let cause = shorten(cause.strip_suffix(&place).unwrap_or(&cause));
    let field = field.map_or_else(String::new, |field| format!("field {}: ", shorten(&field)));
    let rest = line.get(column.saturating_sub(1)..).unwrap_or_default();
    match error.classify() {
        Category::Data => format!("{field}{cause}"),
        Category::Eof => format!("{field}the record is cut short; {ONE_PER_LINE}"),
        _ if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
            format!(r#"{field}JSON needs quotes around "NaN", "Infinity" and "-Infinity""#)
        }
        _ if line.contains(&b'\r') => format!("{field}{cause}; end lines with LF or CRLF, not CR"),
        _ => format!("{field}{cause} at column {column}; {ONE_PER_LINE}"),
    }
}

/// A message can quote a value of any size, and says what was expected after it.
fn shorten(text: &str) -> String {
    if text.len() <= 240 {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(100)];
    let end = &text[text.ceil_char_boundary(text.len() - 100)..];
    format!("{start}…{end}")
}

/// Names the form that a line which is no record belongs to, and the way from there.
fn other_form(line: &[u8]) -> Option<String> {
    let start = line.iter().copied().filter(|c| !c.is_ascii_whitespace());
    let start = Vec::from_iter(start.take(16));
    let jq = |form, filter| format!("{form}; {ONE_PER_LINE}, as jq -c '{filter}' writes");
    Some(match &start[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            "the file is UTF-16; save it as UTF-8".into()
        }
        [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] | [b'P', b'K', 3, 4, ..] => {
            "the file is compressed; unpack it first".into()
        }
        [b'[', ..] => jq("this is a JSON array", ".[]"),
        b"{" => jq("this is indented JSON", ".records[]? // .record // ."),
        _ if start.starts_with(br#"{"records":"#) => jq("this is Nebula's JSON", ".records[]"),
        _ if start.starts_with(br#"{"record":"#) => jq("this is Nebula's JSON", ".record"),
        _ if start.starts_with(b"EBNP") => format!("this is a Nebula file store; {ONE_PER_LINE}"),
        _ if start.starts_with(b"SQLiteformat3") => {
            format!("this is a SQLite database; {ONE_PER_LINE}, as everstate export writes")
        }
        _ if Content::of(line) == Content::WorldFile => {
            "this is a world file; run everstate export FILE | everstate import STORE -".into()
        }
        _ => return None,
    })
}
