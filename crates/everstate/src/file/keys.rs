//! The keys of a file's entities, in the order of their indices.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::{ledger::Key, record::check_key, records::key_runs};

/// The most keys in one section.
pub(super) const SECTION: usize = 1 << 16;

/// Tag for the generated key that follows the previous one, which is the common case.
const NEXT: u8 = 0;
/// Tag for any other generated key. Its 12 bytes follow, the most significant first.
const GENERATED: u8 = 1;
/// Tag for a chosen key. A `u16` size and the text follow.
const CHOSEN: u8 = 2;

pub(super) fn write<'k>(keys: impl Iterator<Item = &'k Key>) -> Vec<u8> {
    let (mut out, mut last) = (Vec::new(), None);
    for key in keys {
        let Some(bits) = key.bits() else {
            let text = key.to_string();
            out.push(CHOSEN);
            out.extend((text.len() as u16).to_le_bytes());
            out.extend(text.into_bytes());
            continue;
        };
        match last.replace(bits) {
            Some(last) if last + 1 == bits => out.push(NEXT),
            _ => out.extend([GENERATED].iter().chain(&bits.to_be_bytes()[4..])),
        }
    }
    out
}

/// Fails if there are over `most` keys.
pub(super) fn read(mut input: &[u8], most: usize) -> Option<Vec<Key>> {
    let (mut keys, mut last) = (Vec::new(), None);
    while let Some(&kind) = input.split_off_first() {
        if keys.len() == most {
            return None;
        }
        keys.push(match kind {
            NEXT => Key::generated(*last.insert(last? + 1)),
            GENERATED => {
                let bits = input
                    .split_off(..12)?
                    .iter()
                    .fold(0, |bits, &byte| bits << 8 | u128::from(byte));
                Key::generated(*last.insert(bits))
            }
            CHOSEN => {
                let size = u16::from_le_bytes(*input.split_off(..2)?.first_chunk()?);
                let text = str::from_utf8(input.split_off(..usize::from(size))?).ok()?;
                check_key(text).ok().map(|()| Key::parse(text))?
            }
            _ => return None,
        });
    }
    Some(keys)
}

/// The keys read from a file so far, for finding duplicates.
#[derive(Default)]
pub(super) struct Seen {
    /// The first and the last of each run of generated keys.
    runs: BTreeMap<u128, u128>,
    chosen: HashSet<Key>,
}

impl Seen {
    /// Adds `keys`, and returns whether all of them were new.
    pub(super) fn insert_all(&mut self, keys: &[Key]) -> bool {
        key_runs(keys).all(|run| {
            let Some(first) = run[0].bits() else {
                return self.chosen.insert(run[0].clone());
            };
            let last = first + (run.len() as u128 - 1);
            let is_new = self.runs.range(..=last).next_back().is_none_or(|(_, &end)| end < first);
            self.runs.insert(first, last);
            is_new
        })
    }
}
