//! Text that is safe to show, whatever a record contains.

use std::{
    io::{self, Write},
    time::{Duration, UNIX_EPOCH},
};

pub(crate) use everstate::__private::printable;
use everstate::{__private::is_unsafe, record::Record};
use serde::Serialize;
use serde_json::ser::Formatter;

/// Makes the text printable, and truncates it to `most` characters.
pub(crate) fn brief(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// A record's time, in UTC.
pub(crate) fn date(milliseconds: i64) -> String {
    const YEAR_10000: u64 = 253_402_300_800_000;
    match u64::try_from(milliseconds) {
        Ok(since @ ..YEAR_10000) => {
            humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(since)).to_string()
        }
        _ => format!("{milliseconds} ms"),
    }
}

/// The component that an entry's name starts with.
pub(crate) fn component_of(entry: &str) -> &str {
    entry.split(['.', '#']).next().unwrap_or_default()
}

/// Where a record is, within its scope.
pub(crate) fn place(record: &Record) -> String {
    match part_id(record) {
        _ if !record.carrier_key.is_empty() => format!("on {}", record.carrier_key),
        part if part.is_empty() => record.container_id.clone(),
        part => part,
    }
}

/// The chunk that a record is in, as `c/x/y/z`, or as `GRID/c/x/y/z` in one of Nebula's hosted grids. It is
/// empty for any other place.
pub(crate) fn part_id(record: &Record) -> String {
    let is_hosted = record.part_id.split_once("/c/").is_some_and(|(_, at)| !at.contains('?'));
    match record.container() {
        Some(container) if is_hosted || container.as_chunk().is_some() => {
            container.part().to_owned()
        }
        _ => String::new(),
    }
}

pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub(crate) fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, SafeJson))?;
    out.write_all(b"\n")
}

/// Escapes the unsafe characters of compact JSON (no white space between tokens), so that it stays valid JSON.
pub(crate) fn safe_json(json: &str) -> String {
    let mut out = Vec::new();
    SafeJson.write_raw_fragment(&mut out, json).expect("text can be written to memory");
    String::from_utf8_lossy(&out).into_owned()
}

/// A formatter that escapes every unsafe character. JSON itself requires that only below U+0020.
struct SafeJson;

impl Formatter for SafeJson {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        while let Some((at, character)) = text.char_indices().find(|found| is_unsafe(found.1)) {
            write!(out, "{}\\u{:04x}", &text[..at], u32::from(character))?;
            text = &text[at + character.len_utf8()..];
        }
        out.write_all(text.as_bytes())
    }

    /// A layout has no white space between its tokens, so such characters are all inside strings.
    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, json: &str) -> io::Result<()> {
        self.write_string_fragment(out, json)
    }
}

/// The components that say what kind of entity a record is, without those that only note a time.
pub(crate) fn kind(components: &[String]) -> Vec<String> {
    let is_time = |name: &&String| ["everstate:Birth", "everstate:LeftAt"].contains(&name.as_str());
    components.iter().filter(|name| !is_time(name)).cloned().collect()
}
