//! Gives entities outside a rewind their references back, to those that it revives.
//!
//! An entity that was in play when its target was despawned has been saved with a reference to nothing.

use crate::{
    blob,
    record::{Record, Reference},
    value::NO_TARGET,
};

/// The references that a record had, and in whose places it now has none.
pub(super) fn lost<'a>(then: &'a Record, now: &Record) -> impl Iterator<Item = &'a Reference> {
    let is_kept = |old: &Reference| {
        at_place_of(now, old).is_some_and(|index| !now.references[index].key.is_empty())
    };
    then.references.iter().filter(move |old| !old.key.is_empty() && !is_kept(old))
}

/// Returns `now` with its references to revived entities, unless it has lost none.
pub(super) fn relinked(
    then: &Record,
    now: &Record,
    is_revived: impl Fn(&str) -> bool,
) -> Option<Record> {
    let (mut record, entries) = (now.clone(), blob::entries(&now.state).ok()?);
    for old in lost(then, now).filter(|old| is_revived(&old.key)) {
        let Some(index) = entries.iter().rposition(|entry| entry.name == old.entry) else {
            continue;
        };
        let (mut payload, original) = (
            blob::payload_at(&record.state, index)?.into_owned(),
            blob::entry(&then.state, &old.entry)?,
        );
        let place = old.offset as usize..old.offset as usize + 4;
        // A load stops listing a reference to nothing. Then only an entry that is otherwise as it was shows that
        // these bytes are still that reference.
        let listed = at_place_of(&record, old);
        let is_intact =
            || blanked(&payload, then, &old.entry) == blanked(&original, then, &old.entry);
        if (listed.is_some() || is_intact())
            && let (Some(target), Some(bytes)) =
                (payload.get_mut(place.clone()), original.get(place))
        {
            target.copy_from_slice(bytes);
            blob::set_payload_at(&mut record.state, index, &payload)?;
            match listed {
                Some(index) => record.references[index] = old.clone(),
                None => record.references.push(old.clone()),
            }
        }
    }
    (record.references != now.references).then_some(record)
}

fn at_place_of(record: &Record, reference: &Reference) -> Option<usize> {
    record
        .references
        .iter()
        .position(|other| other.offset == reference.offset && other.entry == reference.entry)
}

/// A payload with no target in any place where `record` has a reference in that entry.
fn blanked(payload: &[u8], record: &Record, entry: &str) -> Vec<u8> {
    let mut payload = payload.to_vec();
    for reference in record.references.iter().filter(|reference| reference.entry == entry) {
        if let Some(bytes) =
            payload.get_mut(reference.offset as usize..).and_then(<[u8]>::first_chunk_mut)
        {
            *bytes = NO_TARGET.to_le_bytes();
        }
    }
    payload
}
