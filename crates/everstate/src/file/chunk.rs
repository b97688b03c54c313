//! A chunk: a run of a file's entities, in columns or as whole records. Each is a section of its own,
//! so that every core can work on one.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
};

use serde::{Deserialize, Serialize};

use super::{
    FileErrorKind, Header,
    column::{Column, MALFORMED, take_number, take_numbers, write_numbers},
    snapshot::Snapshot,
};
use crate::{
    archive::SaveError,
    blob::{Builder, STATE_SUFFIX},
    ledger::Key,
    record::{Record, Reference},
    value::NO_TARGET,
};

pub(super) const MAX_ENTITIES: usize = 1 << 16;

/// A chunk of whole records is ended once it has this many bytes.
const RECORDS_SIZE: usize = 8 << 20;

/// Stands for the group of a chunk of whole records.
const WHOLE: u32 = u32::MAX;

/// What an entity counts as towards the limit of a load, besides its contents.
pub(super) const ENTITY_COST: u64 = 1 << 10;

/// What the entities of some chunks have in common.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Group {
    #[serde(with = "crate::record::json::layout")]
    layout: Option<crate::record::Layout>,
    prefab_id: u16,
    prefab_name: String,
    replicated: bool,
    /// The name of each column.
    entries: Vec<String>,
}

impl Group {
    pub(super) fn of(member: Record, entries: Vec<String>) -> Self {
        let Record { layout, prefab_id, prefab_name, replicated, .. } = member;
        Self { layout, prefab_id, prefab_name, replicated, entries }
    }
}

fn begin(group: u32, entities: &Range<usize>) -> Vec<u8> {
    [group, entities.start as u32, entities.len() as u32].map(u32::to_le_bytes).concat()
}

impl Snapshot {
    pub(super) fn columns(&self, group: u32, entities: Range<usize>) -> Vec<u8> {
        let (tables, mut out) = (&self.cut.tables, begin(group, &entities));
        out.reserve(128 * entities.len());
        let (slots, mut column) = (&self.slots[entities], Column::default());

        write_numbers(slots.iter().map(|slot| self.parent(*slot) as u32), &mut out);
        let (mut places, mut placed) = (Vec::new(), None);
        for &field in &self.groups[group as usize].1 {
            let component = tables.schema.field(field).component;
            if placed.replace(component) != Some(component) {
                places.clear();
                places.extend(slots.iter().filter_map(|&slot| tables.place(slot, component)));
            }
            for value in tables.values(field, &places) {
                let start = column.bytes.len();
                column.sizes.push(value.bytes.len() as u32);
                column.bytes.extend_from_slice(value.bytes);
                for link in value.links {
                    let (at, index) =
                        (start + link.offset as usize, self.index(tables.slot(link.target)));
                    column.bytes[at..][..4].copy_from_slice(&index.to_le_bytes());
                    column.references.push(at as u32);
                }
            }
            column.write(&mut out);
        }
        out
    }

    /// One chunk, or more if the records are large.
    pub(super) fn records(&self, entities: Range<usize>) -> Result<Vec<Vec<u8>>, SaveError> {
        let (mut chunks, mut lines, mut first) = (Vec::new(), Vec::new(), entities.start);
        let (mut encoder, tables) = (self.cut.encoder.clone(), &self.cut.tables);
        for index in entities.clone() {
            let written = match self.slots.get(index) {
                Some(&slot) => {
                    let mut record = encoder.record(tables, slot)?;
                    if self.parent(slot) == NO_TARGET && !record.parent_key.is_empty() {
                        (record.parent_key, record.owned) = (String::new(), false);
                    }
                    let carrier = || tables.line(slot).find(|&it| tables.rides(it));
                    if !record.owned && carrier().is_some_and(|it| self.parent(it) == NO_TARGET) {
                        record.carrier_key.clear();
                    }
                    serde_json::to_writer(&mut lines, &record)
                }
                None => {
                    serde_json::to_writer(&mut lines, &*self.shelved[index - self.slots.len()].1)
                }
            };
            written.expect("a record can be written to memory");
            lines.push(b'\n');
            if lines.len() > RECORDS_SIZE || index + 1 == entities.end {
                chunks
                    .push([begin(WHOLE, &(first..index + 1)), std::mem::take(&mut lines)].concat());
                first = index + 1;
            }
        }
        Ok(chunks)
    }
}

/// All that it takes to read any chunk of a file.
pub(super) struct Directory {
    pub(super) header: Header,
    pub(super) groups: Vec<Group>,
    pub(super) keys: Vec<Key>,
    pub(super) budget: Budget,
}

/// Keeps the records of a file within a limit.
pub(super) struct Budget {
    pub(super) limit: u64,
    pub(super) spent: AtomicU64,
}

impl Budget {
    pub(super) fn spend(&self, bytes: u64) -> Result<(), FileErrorKind> {
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        self.has_room(0)
    }

    /// For memory that is freed again at once.
    fn has_room(&self, bytes: u64) -> Result<(), FileErrorKind> {
        match self.spent.load(Ordering::Relaxed).saturating_add(bytes) > self.limit {
            true => Err(FileErrorKind::TooLarge(self.limit)),
            false => Ok(()),
        }
    }
}

impl Directory {
    /// Shows `visit` the records of the chunk at `offset`, and gives their indices.
    pub(super) fn read(
        &self,
        (offset, mut input): (u64, &[u8]),
        visit: &mut dyn FnMut(Record),
    ) -> Result<Range<usize>, FileErrorKind> {
        let malformed = || FileErrorKind::damaged(offset, MALFORMED);
        let [group, first, count] = [(); 3].map(|()| take_number(&mut input));
        let ((group, first), count) = group.zip(first).zip(count).ok_or_else(malformed)?;
        let entities = first as usize..(first as usize).saturating_add(count as usize);
        let keys = self
            .keys
            .get(entities.clone())
            .filter(|it| it.len() <= MAX_ENTITIES)
            .ok_or_else(malformed)?;
        let mut visit = |mut record: Record| {
            if record.version == 0 {
                (record.version, record.saved_at) = (1, self.header.saved_at);
                record.saved_by.clone_from(&self.header.saved_by);
            }
            let size = record.key.len()
                + record.parent_key.len()
                + record.prefab_name.len()
                + record.saved_by.len();
            self.budget.spend((size + record.state.len()) as u64).map(|()| visit(record))
        };
        if group == WHOLE {
            self.budget.has_room(4 * input.len() as u64)?;
            let mut records = serde_json::Deserializer::from_slice(input).into_iter::<Record>();
            for key in keys {
                let record =
                    records.next().and_then(Result::ok).filter(|it| Key::parse(&it.key) == *key);
                let record = record.ok_or_else(malformed)?;
                self.budget.spend(size_of_val(&record.references[..]) as u64)?;
                visit(record)?;
            }
            return records.next().map_or(Ok(entities), |_| Err(malformed()));
        }

        let group = self.groups.get(group as usize).ok_or_else(malformed)?;
        let parents = take_numbers(&mut input, keys.len()).ok_or_else(malformed)?;
        self.budget.spend(4 * keys.len() as u64 * group.entries.len() as u64)?;
        let columns: Option<Vec<_>> =
            group.entries.iter().map(|_| Column::read(&mut input, keys.len())).collect();
        let columns = columns.filter(|_| input.is_empty()).ok_or_else(malformed)?;
        let (mut values, mut payload) =
            (Vec::from_iter(columns.iter().map(Column::values)), Vec::new());
        let key_at = |index: i32| match index {
            NO_TARGET => Ok(String::new()),
            _ => self.keys.get(index as usize).map(Key::to_string).ok_or_else(malformed),
        };
        for (key, parent) in keys.iter().zip(parents) {
            let (mut record, mut blob) = (Record::new(key.to_string()), Builder::new());
            for ((name, column), values) in group.entries.iter().zip(&columns).zip(&mut values) {
                let (range, references) = values.next().ok_or_else(malformed)?;
                column.bytes[range.clone()].clone_into(&mut payload);
                for offset in references.iter().map(|&at| at as usize - range.start) {
                    let bytes = payload[offset..].first_chunk_mut().ok_or_else(malformed)?;
                    let key = key_at(i32::from_le_bytes(*bytes))?;
                    // In a blob, a reference only says whether there is one.
                    *bytes = if key.is_empty() { NO_TARGET } else { 0 }.to_le_bytes();
                    self.budget.spend((size_of::<Reference>() + name.len() + key.len()) as u64)?;
                    record.references.push(Reference::new(name, offset as u32, key));
                }
                if !(payload.is_empty() && name.ends_with(STATE_SUFFIX)) {
                    blob.push(name, &payload);
                }
            }
            record.state = blob.finish().map_err(|_| malformed())?;
            (record.parent_key, record.replicated) = (key_at(parent as i32)?, group.replicated);
            (record.prefab_id, record.layout) = (group.prefab_id, group.layout.clone());
            record.prefab_name.clone_from(&group.prefab_name);
            visit(record)?;
        }
        Ok(entities)
    }
}
