//! Reads and replaces one payload of a blob, by the index of its entry.

use std::{borrow::Cow, ops::Range};

use super::{Builder, HEADER_SIZE, VERSION, builder::PART_SIZE, entries};

pub(crate) fn payload_at(blob: &[u8], index: usize) -> Option<Cow<'_, [u8]>> {
    match blob.len() <= PART_SIZE {
        true => Some(blob[find(blob, index)?].into()),
        false => Some(entries(blob).ok()?.into_iter().nth(index)?.payload),
    }
}

/// Returns `None`, and changes nothing, if the blob has no such entry or would be over its limit.
pub(crate) fn set_payload_at(blob: &mut Vec<u8>, index: usize, payload: &[u8]) -> Option<()> {
    if blob.len().max(payload.len()) <= PART_SIZE {
        let old = find(blob, index)?;
        blob[old.start - 2..old.start].copy_from_slice(&(payload.len() as u16).to_le_bytes());
        match old.len() == payload.len() {
            true => blob[old].copy_from_slice(payload),
            false => _ = blob.splice(old, payload.iter().copied()),
        }
        return Some(());
    }
    let (mut all, mut builder) = (entries(blob).ok()?, Builder::new());
    all.get_mut(index)?.payload = payload.into();
    all.iter().for_each(|entry| builder.push(entry.name, &entry.payload));
    *blob = builder.finish().ok()?;
    Some(())
}

/// Finds a payload in a blob that is too short to have any in parts.
fn find(blob: &[u8], index: usize) -> Option<Range<usize>> {
    let number = |at: usize| Some(usize::from(u16::from_le_bytes(*blob.get(at..)?.first_chunk()?)));
    if *blob.first()? > VERSION || index >= number(1)? {
        return None;
    }
    let mut payload = 0..HEADER_SIZE;
    for _ in 0..=index {
        let start = payload.end + 2 + number(payload.end)?.saturating_sub(1) + 2;
        payload = start..start + number(start - 2)?;
    }
    (payload.end <= blob.len()).then_some(payload)
}
