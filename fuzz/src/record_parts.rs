//! Records as parts of an input.
//!
//! A record's first part is its JSON. Each other part is an entry of its blob: a name, a NUL and a payload.

use everstate::{blob, record::Record};

use crate::parts;

pub(crate) fn parse<'a>(mut parts: impl Iterator<Item = &'a [u8]>) -> Option<Record> {
    let mut record: Record = serde_json::from_slice(parts.next()?).ok()?;
    let entries = Vec::from_iter(parts);
    let length = |length: usize| (length as u16).to_le_bytes();
    record.state = [&[blob::VERSION], &length(entries.len())[..]].concat();
    for entry in entries {
        let mut halves = entry.splitn(2, |&byte| byte == 0);
        let [name, payload] = [(); 2].map(|()| halves.next().unwrap_or_default());
        for bytes in [&length(name.len() + 1), name, &length(payload.len()), payload] {
            record.state.extend_from_slice(bytes);
        }
    }
    Some(record)
}

/// Parses an input in which each part that starts with a brace begins a record.
pub(crate) fn parse_all(input: &[u8]) -> Option<Vec<Record>> {
    let parts = Vec::from_iter(parts::split(input));
    let records = parts.chunk_by(|_, next| !next.starts_with(b"{"));
    records.map(|parts| parse(parts.iter().copied())).collect()
}

pub(crate) fn spell(mut record: Record) -> Vec<u8> {
    let state = std::mem::take(&mut record.state);
    let entries = blob::entries(&state).unwrap().into_iter();
    let entries = entries.map(|entry| [entry.name.as_bytes(), &[0], &entry.payload].concat());
    let json = serde_json::to_vec(&record).unwrap();
    let input = parts::join(&Vec::from_iter([json].into_iter().chain(entries)));
    assert_eq!(parse(parts::split(&input)).unwrap().state, state);
    input
}
