//! A block: a run of a file's entities, in columns or as whole records. Each block is a section of its own, so
//! that every core can work on one.

pub(super) mod write;

use std::{ops::Range, sync::Arc};

use foldhash::HashMap;

use super::{
    FileErrorKind, Header,
    budget::Budget,
    column::{self, MALFORMED, take_number, take_numbers},
    group::Groups,
    keys,
    motions::Motions,
};
use crate::{
    Handle,
    ledger::{Birth, Key},
    place::{Container, Pose},
    record::{Record, Reference},
    records::{Columns, Group, Sparse},
    schema::PrefabId,
    value::{NO_TARGET, Series},
};

const MAX_ENTITIES: usize = 1 << 16;

/// The memory that each byte of a block's outside keys and births counts as.
const TARGET_COST: u64 = 32;

/// Written as the group of a block that has whole records.
const WHOLE: u32 = u32::MAX;

/// The shared data that is needed to decode any of a file's blocks.
pub(super) struct Directory {
    pub(super) version: u32,
    pub(super) header: Header,
    pub(super) groups: Groups,
    pub(super) keys: Vec<Key>,
    pub(super) budget: Budget,
}

/// A block that has been parsed, and not yet made into records.
pub(super) struct Block<'a> {
    directory: &'a Directory,
    pub(super) offset: u64,
    pub(super) contents: Contents<'a>,
}

pub(super) enum Contents<'a> {
    Whole {
        keys: &'a [Key],
        lines: &'a [u8],
    },
    /// The columns of each container in turn.
    Columns(&'a Arc<Group>, Vec<Columns>),
}

/// All that a block of columns has before its values. Version 1 has only the parents.
#[derive(Default)]
struct Preamble {
    parents: Vec<u32>,
    carriers: Vec<u32>,
    prefabs: Vec<Option<PrefabId>>,
    /// Each container, with its origin and how many of the entities are in it.
    runs: Vec<(Container, Pose, usize)>,
    motions: Motions,
    /// The keys that references index after the file's own.
    outside: Vec<Key>,
    /// The birth that references give, by the index of their target.
    births: HashMap<u32, Birth>,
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
        let block = |contents| (Block { directory: self, offset, contents }, entities);
        if group == WHOLE {
            return Ok(block(Contents::Whole { keys, lines: input }));
        }

        let (group, prefab) = self.groups.groups.get(group as usize).ok_or_else(malformed)?;
        let mut preamble = self.preamble(&mut input, keys.len(), *prefab).ok_or_else(malformed)?;
        if self.version > 1 {
            let mut take = |unit: usize| {
                let size = (take_number(&mut input)? as usize).checked_mul(unit)?;
                input.split_off(..size)
            };
            let (outside, births) = take(1).zip(take(12)).ok_or_else(malformed)?;
            self.budget.spend((outside.len() + births.len()) as u64 * TARGET_COST)?;
            preamble.outside = keys::read(outside, usize::MAX).ok_or_else(malformed)?;
            let births = births.as_chunks::<12>().0.iter();
            let split = |&[a, b, c, d, ref birth @ ..]: &[u8; 12]| {
                (u32::from_le_bytes([a, b, c, d]), Birth::from_le_bytes(*birth))
            };
            preamble.births = births.map(split).collect();
        }
        self.budget.spend((input.len() as u64).saturating_add(self.cost(group, &preamble)))?;
        let read =
            |_| column::read(&mut input, keys.len(), self.keys.len() + preamble.outside.len());
        let values: Option<Vec<_>> = group.entries.iter().map(read).collect();
        let values = values.filter(|_| input.is_empty()).ok_or_else(malformed)?;
        for (name, series) in group.entries.iter().zip(&values) {
            let targets =
                series.links.links.iter().map(|link| self.key_size(link.target.index, &preamble));
            self.budget.spend(
                targets.map(|size| (size_of::<Reference>() + name.len() + size) as u64).sum(),
            )?;
        }
        let columns = self.split(keys, &preamble, &values).ok_or_else(malformed)?;
        Ok(block(Contents::Columns(group, columns)))
    }

    fn preamble(
        &self,
        input: &mut &[u8],
        count: usize,
        prefab: Option<PrefabId>,
    ) -> Option<Preamble> {
        let parents = take_numbers(input, count)?;
        if self.version == 1 {
            let runs =
                Vec::from_iter((count > 0).then(|| (Container::root(), Pose::IDENTITY, count)));
            return Some(Preamble {
                parents,
                prefabs: vec![prefab; count],
                runs,
                ..Preamble::default()
            });
        }
        let (carriers, prefabs) =
            (take_numbers(input, count)?, column::take_planes(input, count, 2)?);
        let prefabs = prefabs.as_chunks().0.iter().map(|&id| u16::from_le_bytes(id));
        let prefabs = prefabs.map(|id| (id != Record::NO_PREFAB).then_some(PrefabId(id))).collect();
        let (mut runs, mut left) = (Vec::new(), count);
        for _ in 0..take_number(input)? {
            let container = self.groups.containers.get(take_number(input)? as usize)?;
            let length = Some(take_number(input)? as usize).filter(|&length| length > 0)?;
            left = left.checked_sub(length)?;
            let mut origin = Pose::IDENTITY;
            for part in origin.position.iter_mut().chain(&mut origin.rotation) {
                *part = f32::from_bits(take_number(input)?);
            }
            runs.push((container.clone(), origin, length));
        }
        let motions = Motions::read(input, count).filter(|_| left == 0)?;
        Some(Preamble { parents, carriers, prefabs, runs, motions, ..Preamble::default() })
    }

    fn key<'a>(&'a self, index: u32, preamble: &'a Preamble) -> Option<&'a Key> {
        let index = index as usize;
        self.keys.get(index).or_else(|| preamble.outside.get(index - self.keys.len()))
    }

    fn key_size(&self, index: u32, preamble: &Preamble) -> usize {
        match self.key(index, preamble) {
            Some(Key::Chosen(text)) => text.len(),
            _ => 24,
        }
    }

    /// The bytes that a block's records take besides their values. Each has its own copy of every name.
    fn cost(&self, group: &Group, preamble: &Preamble) -> u64 {
        let shared = group.entries.iter().map(|name| 8 + name.len()).sum::<usize>()
            + self.header.saved_by.len();
        let prefab = |id: &PrefabId| {
            group.provenance.prefabs.get(usize::from(id.0)).map(|(_, name)| name.len())
        };
        let anchors = preamble
            .parents
            .iter()
            .chain(&preamble.carriers)
            .map(|&index| self.key_size(index, preamble));
        let texts = anchors
            .chain(preamble.prefabs.iter().flatten().filter_map(prefab))
            .map(|size| size as u64);
        let runs = preamble.runs.iter().map(|(container, _, length)| {
            let names =
                shared + container.scope().len() + container.id().len() + container.part().len();
            names as u64 * *length as u64 + (group.entries.len() * size_of::<Series>()) as u64
        });
        texts.chain(runs).sum()
    }

    /// Splits a block by container. Fails if it names a key that the file lacks.
    fn split(&self, keys: &[Key], preamble: &Preamble, values: &[Series]) -> Option<Vec<Columns>> {
        let mut start = 0;
        let anchor =
            |index: Option<&u32>| match index.filter(|index| index.cast_signed() != NO_TARGET) {
                Some(&index) => self.keys.get(index as usize).cloned().map(Some),
                None => Some(None),
            };
        let runs = preamble.runs.iter().map(|(container, origin, length)| {
            let (rows, mut targets, mut target_births) =
                (start..start + length, Vec::new(), Sparse::default());
            start = rows.end;
            let mut rename = |target: Handle| match self.key(target.index, preamble) {
                Some(key) => {
                    target_births.set(targets.len(), preamble.births.get(&target.index).copied());
                    targets.push(key.clone());
                    Handle { index: targets.len() as u32 - 1, generation: 0 }
                }
                None => Handle::NONE,
            };
            let mut columns = Columns {
                container: container.clone(),
                container_origin: *origin,
                keys: keys[rows.clone()].to_vec(),
                parents: rows
                    .clone()
                    .map(|row| anchor(preamble.parents.get(row)))
                    .collect::<Option<_>>()?,
                carriers: rows
                    .clone()
                    .map(|row| anchor(preamble.carriers.get(row)))
                    .collect::<Option<_>>()?,
                prefabs: preamble.prefabs[rows.clone()].iter().copied().collect(),
                values: values
                    .iter()
                    .map(|series| series.slice(rows.clone(), &mut rename))
                    .collect(),
                ..Columns::default()
            };
            preamble.motions.fill(&mut columns, rows, values)?;
            Some(Columns { targets, target_births, ..columns })
        });
        runs.collect()
    }
}

impl Block<'_> {
    pub(super) fn records(&self, visit: &mut dyn FnMut(Record)) -> Result<(), FileErrorKind> {
        let (keys, lines) = match &self.contents {
            Contents::Columns(group, all) => {
                return all
                    .iter()
                    .try_for_each(|columns| records_of(columns, group, self.offset, visit));
            }
            Contents::Whole { keys, lines } => (*keys, lines),
        };
        let Directory { budget, header, .. } = self.directory;
        let malformed = || FileErrorKind::damaged(self.offset, MALFORMED);
        budget.has_room(4 * lines.len() as u64)?;
        let mut records = serde_json::Deserializer::from_slice(lines).into_iter::<Record>();
        for key in keys {
            let record = records.next().and_then(Result::ok);
            let mut record =
                record.filter(|record| Key::parse(&record.key) == *key).ok_or_else(malformed)?;
            if record.version == 0 {
                (record.version, record.saved_at) = (1, header.saved_at);
                record.saved_by.clone_from(&header.saved_by);
            }
            let Record { key, parent_key, prefab_name, saved_by, state, references, .. } = &record;
            let texts = [key, parent_key, prefab_name, saved_by].map(String::len);
            let size = texts.iter().sum::<usize>() + state.len() + size_of_val(&references[..]);
            budget.spend(size as u64)?;
            visit(record);
        }
        records.next().map_or(Ok(()), |_| Err(malformed()))
    }
}

/// Visits the record of each row of some columns, which come from the block at `offset`.
pub(super) fn records_of(
    columns: &Columns,
    group: &Group,
    offset: u64,
    visit: &mut dyn FnMut(Record),
) -> Result<(), FileErrorKind> {
    (0..columns.len()).try_for_each(|row| {
        let is_listed = columns
            .prefabs
            .get(row)
            .is_none_or(|id| usize::from(id.0) < group.provenance.prefabs.len());
        let record = columns.record(row, group).ok().filter(|_| is_listed);
        record.map(&mut *visit).ok_or_else(|| FileErrorKind::damaged(offset, MALFORMED))
    })
}
