//! A record as numbered cells: one for each of its fields, and one for each entry of its state.
//!
//! A list of cells has each one's number and bytes, in the order of their numbers. It is the form of every change,
//! forwards in the journal and backwards in the history.

use std::iter;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

use super::codec::{Malformed, Reader, put_bytes, text};
use crate::{
    blob,
    record::{Layout, Record, Reference},
    varint,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cell(u32);

impl Cell {
    pub(crate) const POSITION: Self = Self(0);
    pub(crate) const ROTATION: Self = Self(1);
    pub(crate) const VELOCITY: Self = Self(2);
    pub(crate) const REFERENCES: Self = Self(3);
    pub(crate) const SCOPE: Self = Self(4);
    pub(crate) const CONTAINER: Self = Self(5);
    pub(crate) const CARRIER: Self = Self(6);
    pub(crate) const PARENT: Self = Self(7);
    pub(crate) const FLAGS: Self = Self(8);
    const PART: Self = Self(9);
    const PREFAB_ID: Self = Self(10);
    const PREFAB_NAME: Self = Self(11);
    const SCENE: Self = Self(12);
    const NAME: Self = Self(13);
    const SAVED_BY: Self = Self(14);
    pub(super) const LAYOUT: Self = Self(15);
    /// The whole blob, for a change that adds, removes or renames entries. Entries' cells apply after it.
    pub(super) const STATE: Self = Self(16);

    /// The payload of the entry at this index in the blob.
    pub(crate) fn entry(index: usize) -> Self {
        Self(Self::STATE.0 + 1 + index as u32)
    }

    fn entry_index(self) -> Option<usize> {
        self.0.checked_sub(Self::STATE.0 + 1).map(|index| index as usize)
    }
}

/// Layouts by their hashes. A layout's cell has only the hash.
#[derive(Debug, Default)]
pub(crate) struct Layouts(HashMap<[u8; 16], Layout>);

impl Layouts {
    pub(super) fn add(&mut self, layout: &Layout) -> [u8; 16] {
        let hash = hash(layout.as_json());
        self.0.entry(hash).or_insert_with(|| layout.clone());
        hash
    }

    pub(super) fn add_json(&mut self, json: &str) -> Result<(), Malformed> {
        if let std::collections::hash_map::Entry::Vacant(place) = self.0.entry(hash(json)) {
            place.insert(Layout::from_json(json).map_err(|_| Malformed)?);
        }
        Ok(())
    }

    pub(super) fn get(&self, hash: &[u8]) -> Result<&Layout, Malformed> {
        self.0.get(hash).ok_or(Malformed)
    }
}

fn hash(json: &str) -> [u8; 16] {
    xxh3_128(json.as_bytes()).to_le_bytes()
}

#[inline]
pub(crate) fn put_cell(list: &mut Vec<u8>, cell: Cell, bytes: &[u8]) {
    varint::put(list, cell.0.into());
    put_bytes(list, bytes);
}

/// Yields the cells of a list. The caller stops at the first error.
#[inline]
pub(super) fn cells(list: &[u8]) -> impl Iterator<Item = Result<(Cell, &[u8]), Malformed>> {
    let mut reader = Reader(list);
    iter::from_fn(move || {
        (!reader.is_empty()).then(|| Ok((Cell(reader.number()?), reader.bytes()?)))
    })
}

/// Writes the bytes of the cell [`Cell::REFERENCES`].
pub(crate) fn put_references(out: &mut Vec<u8>, references: &[Reference]) {
    for Reference { entry, offset, key, birth } in references {
        put_bytes(out, entry.as_bytes());
        varint::put(out, (*offset).into());
        put_bytes(out, key.as_bytes());
        put_bytes(out, birth.map(u64::to_le_bytes).as_ref().map_or(&[], |bytes| bytes));
    }
}

pub(super) fn read_references(bytes: &[u8]) -> Result<Vec<Reference>, Malformed> {
    let (mut reader, mut references) = (Reader(bytes), Vec::new());
    while !reader.is_empty() {
        let reference = Reference::new(reader.text()?, reader.number()?, reader.text()?);
        let birth = reader.bytes()?.try_into().ok().map(u64::from_le_bytes);
        references.push(Reference { birth, ..reference });
    }
    Ok(references)
}

/// Replaces the contents of `out` with the bytes of a record's cell.
pub(super) fn get(
    record: &Record,
    cell: Cell,
    layouts: &mut Layouts,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    out.clear();
    match cell {
        Cell::POSITION => out.extend(record.position.iter().flat_map(|axis| axis.to_le_bytes())),
        Cell::ROTATION => out.extend(record.rotation.iter().flat_map(|axis| axis.to_le_bytes())),
        Cell::VELOCITY => out.extend(record.velocity.iter().flat_map(|axis| axis.to_le_bytes())),
        Cell::REFERENCES => put_references(out, &record.references),
        Cell::SCOPE => out.extend(record.scope_key.as_bytes()),
        Cell::CONTAINER => out.extend(record.container_id.as_bytes()),
        Cell::CARRIER => out.extend(record.carrier_key.as_bytes()),
        Cell::PARENT => out.extend(record.parent_key.as_bytes()),
        Cell::FLAGS => {
            out.extend([record.owned, record.server_driven, record.replicated].map(u8::from))
        }
        Cell::PART => out.extend(record.part_id.as_bytes()),
        Cell::PREFAB_ID => out.extend(record.prefab_id.to_le_bytes()),
        Cell::PREFAB_NAME => out.extend(record.prefab_name.as_bytes()),
        Cell::SCENE => out.extend(record.scene_id.to_le_bytes()),
        Cell::NAME => out.extend(record.name.as_bytes()),
        Cell::SAVED_BY => out.extend(record.saved_by.as_bytes()),
        Cell::LAYOUT => out.extend(record.layout.iter().flat_map(|layout| layouts.add(layout))),
        Cell::STATE => out.extend(&record.state),
        _ => {
            let payload =
                cell.entry_index().and_then(|index| blob::payload_at(&record.state, index));
            out.extend_from_slice(&payload.ok_or(Malformed)?);
        }
    }
    Ok(())
}

pub(super) fn set(
    record: &mut Record,
    cell: Cell,
    bytes: &[u8],
    layouts: &Layouts,
) -> Result<(), Malformed> {
    let string = || text(bytes).map(str::to_owned);
    match cell {
        Cell::POSITION => record.position = floats(bytes)?,
        Cell::ROTATION => record.rotation = floats(bytes)?,
        Cell::VELOCITY => record.velocity = floats(bytes)?,
        Cell::REFERENCES => record.references = read_references(bytes)?,
        Cell::SCOPE => record.scope_key = string()?,
        Cell::CONTAINER => record.container_id = string()?,
        Cell::CARRIER => record.carrier_key = string()?,
        Cell::PARENT => record.parent_key = string()?,
        Cell::FLAGS => {
            [record.owned, record.server_driven, record.replicated] =
                array(bytes)?.map(|flag| flag != 0)
        }
        Cell::PART => record.part_id = string()?,
        Cell::PREFAB_ID => record.prefab_id = u16::from_le_bytes(array(bytes)?),
        Cell::PREFAB_NAME => record.prefab_name = string()?,
        Cell::SCENE => record.scene_id = u32::from_le_bytes(array(bytes)?),
        Cell::NAME => record.name = string()?,
        Cell::SAVED_BY => record.saved_by = string()?,
        Cell::LAYOUT if bytes.is_empty() => record.layout = None,
        Cell::LAYOUT => record.layout = Some(layouts.get(bytes)?.clone()),
        Cell::STATE => bytes.clone_into(&mut record.state),
        _ => {
            let index = cell.entry_index().ok_or(Malformed)?;
            blob::set_payload_at(&mut record.state, index, bytes).ok_or(Malformed)?;
        }
    }
    Ok(())
}

fn array<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Malformed> {
    bytes.try_into().map_err(|_| Malformed)
}

fn floats<const N: usize>(bytes: &[u8]) -> Result<[f32; N], Malformed> {
    let (words, []) = bytes.as_chunks() else { return Err(Malformed) };
    Ok(<[[u8; 4]; N]>::try_from(words).map_err(|_| Malformed)?.map(f32::from_le_bytes))
}

pub(super) fn apply(record: &mut Record, list: &[u8], layouts: &Layouts) -> Result<(), Malformed> {
    // A payload that grows may fit in the blob only once a later one has shrunk.
    let mut later = Vec::new();
    for cell in cells(list) {
        let (cell, bytes) = cell?;
        later.extend(set(record, cell, bytes, layouts).is_err().then_some((cell, bytes)));
    }
    later.into_iter().try_for_each(|(cell, bytes)| set(record, cell, bytes, layouts))
}

/// Returns the list that turns `from` into `to`.
pub(super) fn difference(from: &Record, to: &Record, layouts: &mut Layouts) -> Vec<u8> {
    let (mut list, mut old, mut new) = (Vec::new(), Vec::new(), Vec::new());
    for cell in (0..Cell::STATE.0).map(Cell) {
        if cell == Cell::LAYOUT && from.layout == to.layout {
            continue;
        }
        for (record, out) in [(from, &mut old), (to, &mut new)] {
            get(record, cell, layouts, out).expect("only an entry can be missing");
        }
        if old.len() != new.len() || (!new.is_empty() && old != new) {
            put_cell(&mut list, cell, &new);
        }
    }
    if from.state != to.state {
        match entry_differences(&from.state, &to.state) {
            Some(entries) => list.extend(entries),
            None => put_cell(&mut list, Cell::STATE, &to.state),
        }
    }
    list
}

/// Returns `None` unless new payloads are enough to turn one blob into the other.
fn entry_differences(from: &[u8], to: &[u8]) -> Option<Vec<u8>> {
    let (mut list, mut changed) = (Vec::new(), from.to_vec());
    let pairs = iter::zip(blob::entries(from).ok()?, blob::entries(to).ok()?);
    for (index, (old, new)) in pairs.enumerate() {
        if old.name != new.name {
            return None;
        }
        if old.payload != new.payload {
            blob::set_payload_at(&mut changed, index, &new.payload)?;
            put_cell(&mut list, Cell::entry(index), &new.payload);
        }
    }
    (changed == to).then_some(list)
}

/// Returns the list that has the effect of `first` and then `second`.
pub(super) fn combine(first: &[u8], second: &[u8]) -> Result<Vec<u8>, Malformed> {
    let (mut list, mut earlier) = (Vec::with_capacity(second.len()), cells(first).peekable());
    for later in cells(second) {
        let (cell, bytes) = later?;
        while let Some(found) = earlier.next_if(|found| !found.is_ok_and(|(other, _)| other > cell))
        {
            match found? {
                (other, bytes) if other < cell => put_cell(&mut list, other, bytes),
                _ => {}
            }
        }
        // A whole blob replaces the entries that were set before it.
        if cell == Cell::STATE {
            earlier = cells(&[]).peekable();
        }
        put_cell(&mut list, cell, bytes);
    }
    for found in earlier {
        let (cell, bytes) = found?;
        put_cell(&mut list, cell, bytes);
    }
    Ok(list)
}
