//! The keys of a file's entities, in the order of their indices.

use crate::{ledger::Key, record::check_key};

/// The most keys in one section.
pub(super) const SECTION: usize = 1 << 16;

/// The generated key after the last one, which is how a world's keys mostly go.
const NEXT: u8 = 0;
/// Then its 12 bytes, with the most significant first.
const GENERATED: u8 = 1;
/// Then a `u16` size, and the text.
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

pub(super) fn read(mut input: &[u8]) -> Option<Vec<Key>> {
    let (mut keys, mut last) = (Vec::new(), None);
    while let Some(&kind) = input.split_off_first() {
        if keys.len() == SECTION {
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
