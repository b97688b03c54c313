//! A block: a run of a file's entities, in columns or as whole records. Each block is a section of its own, so
//! that every core can work on one.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{
    FileErrorKind, Header, MAX_RECORD_SIZE, RECORDS_SIZE,
    column::{self, Column, MALFORMED, take_number, take_numbers, write_numbers},
    group::Group,
    snapshot::Snapshot,
};
use crate::{
    blob::{Builder, STATE_SUFFIX},
    ledger::Key,
    record::{Record, Reference},
    value::{Link, NO_TARGET, Series, bytes},
};

const MAX_ENTITIES: usize = 1 << 16;

/// Written as the group of a block that has whole records.
const WHOLE: u32 = u32::MAX;

/// The bytes that each entity counts towards the limit of a load, besides its contents.
pub(super) const ENTITY_COST: u64 = 1 << 10;

fn begin(group: u32, entities: &Range<usize>) -> Vec<u8> {
    [group, entities.start as u32, entities.len() as u32].map(u32::to_le_bytes).concat()
}

impl Snapshot {
    pub(super) fn columns(&self, group: u32, entities: Range<usize>) -> Vec<u8> {
        let (tables, mut out) = (&self.cut.tables, begin(group, &entities));
        out.reserve(128 * entities.len());
        let (slots, mut column) = (&self.slots[entities], Column::default());

        write_numbers(slots.iter().map(|slot| self.parent(*slot) as u32), &mut out);
        let (mut offsets, mut located, mut targets) = (Vec::new(), None, Vec::new());
        for &field in &self.groups[group as usize].1 {
            let component = tables.schema.field(field).component;
            if located.replace(component) != Some(component) {
                tables.find_rows(slots, component, &mut offsets);
            }
            if let Some(size) = tables.schema.field(field).fixed_size {
                tables.append_values(field, &offsets, &mut column.bytes);
                column.write_same(size as u32, &mut out);
                continue;
            }
            for value in tables.values(field, &offsets) {
                let start = column.bytes.len();
                column.sizes.push(value.bytes.len() as u32);
                bytes::append(value.bytes, &mut column.bytes);
                for link in value.links {
                    column.references.push(start as u32 + link.offset);
                    targets.push(link.target);
                }
            }
            // Targets are looked up in a short loop of their own, so that the cache misses overlap.
            for (&at, target) in column.references.iter().zip(targets.drain(..)) {
                let index = self.index(tables.slot(target));
                column.bytes[at as usize..][..4].copy_from_slice(&index.to_le_bytes());
            }
            column.write(&mut out);
        }
        out
    }

    /// Encodes entities as whole records, in one block, or in several if the records are large.
    pub(super) fn records(&self, entities: Range<usize>) -> Result<Vec<Vec<u8>>, FileErrorKind> {
        let (mut blocks, mut lines, mut first) = (Vec::new(), Vec::new(), entities.start);
        let (mut encoder, tables) = (self.cut.encoder.clone(), &self.cut.tables);
        for index in entities.clone() {
            let start = lines.len();
            let written = match self.slots.get(index) {
                Some(&slot) => {
                    let mut record = encoder.record(tables, slot)?;
                    if self.parent(slot) == NO_TARGET && !record.parent_key.is_empty() {
                        (record.parent_key, record.owned) = (String::new(), false);
                    }
                    if !record.owned
                        && tables.rider(slot).is_some_and(|rider| self.parent(rider) == NO_TARGET)
                    {
                        record.carrier_key.clear();
                    }
                    serde_json::to_writer(&mut lines, &record)
                }
                None => serde_json::to_writer(
                    &mut lines,
                    &*self.unloaded_records[index - self.slots.len()].1,
                ),
            };
            written.expect("a record can be written to memory");
            let size = lines.len() - start;
            if size > MAX_RECORD_SIZE {
                let key = self.key(index).to_string();
                return Err(FileErrorKind::RecordTooLarge { key, size });
            }
            lines.push(b'\n');
            if lines.len() > RECORDS_SIZE || index + 1 == entities.end {
                blocks
                    .push([begin(WHOLE, &(first..index + 1)), std::mem::take(&mut lines)].concat());
                first = index + 1;
            }
        }
        Ok(blocks)
    }
}

/// The shared data that is needed to decode any of a file's blocks.
pub(super) struct Directory {
    pub(super) header: Header,
    pub(super) groups: Vec<Group>,
    pub(super) keys: Arc<Vec<Key>>,
    pub(super) budget: Budget,
}

/// Counts the memory that a file's records take, and fails once it is over the limit.
pub(super) struct Budget {
    pub(super) limit: u64,
    pub(super) spent: AtomicU64,
}

impl Budget {
    pub(super) fn spend(&self, bytes: u64) -> Result<(), FileErrorKind> {
        self.spent.fetch_add(bytes, Ordering::Relaxed);
        self.has_room(0)
    }

    /// Checks that `bytes` more would fit, without counting them. It is for memory that is freed at once.
    fn has_room(&self, bytes: u64) -> Result<(), FileErrorKind> {
        match self.spent.load(Ordering::Relaxed).saturating_add(bytes) > self.limit {
            true => Err(FileErrorKind::TooLarge(self.limit)),
            false => Ok(()),
        }
    }
}

/// A block that has been parsed, and not yet made into records.
pub(super) enum Block<'a> {
    Whole { keys: &'a [Key], lines: &'a [u8], origin: Origin<'a> },
    Columns(Columns<'a>),
}

#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    directory: &'a Directory,
    offset: u64,
}

pub(super) struct Columns<'a> {
    pub(super) group: &'a Group,
    /// The index in the file of the first entity.
    pub(super) first: u32,
    pub(super) keys: &'a [Key],
    pub(super) parents: Vec<i32>,
    /// One column for each of the group's entries.
    pub(super) values: Vec<Series>,
    origin: Origin<'a>,
}

impl Directory {
    /// Parses the block at `offset`, and returns it with the indices of its entities.
    pub(super) fn block<'a>(
        &'a self,
        offset: u64,
        mut input: &'a [u8],
    ) -> Result<(Block<'a>, Range<usize>), FileErrorKind> {
        let malformed = || FileErrorKind::damaged(offset, MALFORMED);
        let [group, first, count] = [(); 3].map(|()| take_number(&mut input));
        let ((group, first), count) = group.zip(first).zip(count).ok_or_else(malformed)?;
        let entities = first as usize..(first as usize).saturating_add(count as usize);
        let keys = self.keys.get(entities.clone());
        let keys = keys.filter(|keys| keys.len() <= MAX_ENTITIES).ok_or_else(malformed)?;
        let origin = Origin { directory: self, offset };
        if group == WHOLE {
            return Ok((Block::Whole { keys, lines: input, origin }, entities));
        }

        let group = self.groups.get(group as usize).ok_or_else(malformed)?;
        let parents = take_numbers(&mut input, keys.len()).ok_or_else(malformed)?;
        let parents = Vec::from_iter(parents.into_iter().map(u32::cast_signed));
        // Each record gets its own copy of every entry's name, of the prefab's name and of `saved_by`.
        let names = group.entries.iter().map(|name| 8 + name.len()).sum::<usize>();
        let shared = names + group.prefab_name.len() + self.header.saved_by.len();
        self.budget
            .spend((input.len() as u64).saturating_add(keys.len() as u64 * shared as u64))?;
        let read = |_| column::read(&mut input, keys.len(), self.keys.len());
        let values: Option<Vec<_>> = group.entries.iter().map(read).collect();
        let values = values.filter(|_| input.is_empty()).ok_or_else(malformed)?;
        let key_size = |index: u32| match self.keys.get(index as usize) {
            Some(Key::Chosen(text)) => text.len(),
            _ => 24,
        };
        let mut size = parents.iter().map(|&index| key_size(index.cast_unsigned()) as u64).sum();
        for (name, series) in group.entries.iter().zip(&values) {
            let each =
                |link: &Link| size_of::<Reference>() + name.len() + key_size(link.target.index);
            size += series.links.links.iter().map(|link| each(link) as u64).sum::<u64>();
        }
        self.budget.spend(size)?;
        Ok((Block::Columns(Columns { group, first, keys, parents, values, origin }), entities))
    }
}

impl Origin<'_> {
    fn malformed(self) -> FileErrorKind {
        FileErrorKind::damaged(self.offset, MALFORMED)
    }

    fn stamp(self, record: &mut Record) {
        if record.version == 0 {
            (record.version, record.saved_at) = (1, self.directory.header.saved_at);
            record.saved_by.clone_from(&self.directory.header.saved_by);
        }
    }
}

impl Block<'_> {
    pub(super) fn records(&self, visit: &mut dyn FnMut(Record)) -> Result<(), FileErrorKind> {
        let (keys, lines, origin) = match self {
            Self::Columns(columns) => {
                return columns.records(&vec![true; columns.keys.len()], visit);
            }
            &Self::Whole { keys, lines, origin } => (keys, lines, origin),
        };
        let budget = &origin.directory.budget;
        budget.has_room(4 * lines.len() as u64)?;
        let mut records = serde_json::Deserializer::from_slice(lines).into_iter::<Record>();
        for key in keys {
            let record = records.next().and_then(Result::ok);
            let record = record.filter(|record| Key::parse(&record.key) == *key);
            let mut record = record.ok_or_else(|| origin.malformed())?;
            origin.stamp(&mut record);
            let Record { key, parent_key, prefab_name, saved_by, state, references, .. } = &record;
            let texts = [key, parent_key, prefab_name, saved_by].map(String::len);
            let size = texts.iter().sum::<usize>() + state.len() + size_of_val(&references[..]);
            budget.spend(size as u64)?;
            visit(record);
        }
        records.next().map_or(Ok(()), |_| Err(origin.malformed()))
    }
}

impl Columns<'_> {
    pub(super) fn records(
        &self,
        is_wanted: &[bool],
        visit: &mut dyn FnMut(Record),
    ) -> Result<(), FileErrorKind> {
        let mut rows = (0..self.keys.len()).filter(|&row| is_wanted[row]);
        rows.try_for_each(|row| self.record(row).map(&mut *visit))
    }

    fn record(&self, row: usize) -> Result<Record, FileErrorKind> {
        let (group, origin) = (self.group, self.origin);
        let key_at = |index: u32| origin.directory.keys.get(index as usize).map(Key::to_string);
        let (mut record, mut blob) = (Record::new(self.keys[row].to_string()), Builder::new());
        for (name, series) in group.entries.iter().zip(&self.values) {
            for value in series.values(row..row + 1, &series.links) {
                let key = |link: &Link| key_at(link.target.index).unwrap_or_default();
                let reference = |link: &Link| Reference::new(name, link.offset, key(link));
                record.references.extend(value.links.iter().map(reference));
                if !(value.bytes.is_empty() && name.ends_with(STATE_SUFFIX)) {
                    blob.push(name, value.bytes);
                }
            }
        }
        record.state = blob.finish().map_err(|_| origin.malformed())?;
        if self.parents[row] != NO_TARGET {
            record.parent_key =
                key_at(self.parents[row].cast_unsigned()).ok_or_else(|| origin.malformed())?;
        }
        (record.prefab_id, record.replicated) = (group.prefab_id, group.replicated);
        record.prefab_name.clone_from(&group.prefab_name);
        record.layout.clone_from(&group.layout);
        origin.stamp(&mut record);
        Ok(record)
    }
}
