//! What an entity is called. A game keeps that in a component far more often than in the record's `name`.

use std::borrow::Cow;

use everstate::{blob, record::Record};

/// The most names that are taken from one record.
const MAX_NAMES: usize = 4;

/// The record's own name, and each string in a field `name` or in a component `Name`.
pub(crate) fn name_of(record: &Record) -> Cow<'_, str> {
    let entries = blob::entries(&record.state).unwrap_or_default();
    let named = entries.iter().filter(|entry| is_name_entry(entry.name));
    let mut all = Cow::Borrowed(record.name.as_str());
    for name in named.filter_map(|entry| string(&entry.payload)).take(MAX_NAMES) {
        if all.is_empty() {
            all = name.to_owned().into();
        } else if !all.contains(name) {
            all = format!("{all} · {name}").into();
        }
    }
    all
}

fn is_name_entry(entry: &str) -> bool {
    entry.split_once('.').is_some_and(|(component, field)| {
        component == "Name"
            || (field.eq_ignore_ascii_case("name") && !component.starts_with("everstate:"))
    })
}

/// Decodes a string without a layout, which imported records lack. The prefix is the byte count plus one.
fn string(payload: &[u8]) -> Option<&str> {
    let (&length, text) = payload.split_first_chunk()?;
    str::from_utf8(text).ok().filter(|_| usize::from(u16::from_le_bytes(length)) == text.len() + 1)
}
