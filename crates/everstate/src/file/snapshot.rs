//! Sorts the entities of a cut into the file's blocks, and assigns each entity its index in the file.

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{Label, Part, group::Group, lineage::Lineage};
use crate::{
    Handle, blob,
    ledger::{Birth, Key, LivePlacement, Presence, Slot, Tables, birth_of, is_stale},
    pool::Cores,
    record::Record,
    records::{Encoder, SaveError},
    schema::{ComponentId, FieldId, PrefabId},
    value::{Cell, NO_TARGET},
};

/// A block ends once its values have this many bytes.
const BLOCK_SIZE: usize = 8 << 20;

/// The most entities in a block. More would not fit in the cache, and fewer would compress worse.
const BLOCK_ENTITIES: usize = 1 << 15;

/// The most entities in a job that writes whole records, which is far slower than columns.
const RECORDS: usize = 4096;

/// The world at one tick.
#[derive(Debug)]
pub(crate) struct Cut {
    pub(crate) tables: Tables,
    pub(crate) unloaded: Arc<BTreeMap<String, Arc<Record>>>,
    /// Resources in `tables` that are only copies of another worker's. The real ones are in `unloaded`.
    pub(crate) mirrored: Vec<Slot>,
    pub(crate) label: Arc<Label>,
    pub(crate) lineage: Lineage,
    /// Set only for a world that a load replaces: its ticks of play that the loaded world lacks.
    pub(crate) lost_ticks: Option<u64>,
    pub(crate) encoder: Encoder,
    pub(crate) cores: Cores,
}

pub(super) struct Snapshot {
    pub(super) cut: Cut,
    /// Each group with its fields, in the order of its entries.
    pub(super) groups: Vec<(Group, Vec<FieldId>)>,
    /// The entities that are in play, in the order of the file. The unloaded ones follow them.
    pub(super) slots: Vec<Slot>,
    pub(super) unloaded_records: Vec<(Key, Arc<Record>)>,
    /// Each block: its group, or `None` for whole records, and the indices of its entities.
    pub(super) blocks: Vec<(Option<u32>, Range<usize>)>,
    pub(super) components: BTreeMap<String, u32>,
    /// Each entity's index in the file, by slot.
    indices: Vec<i32>,
}

/// All that the entities of a group have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct GroupKey {
    components: Vec<ComponentId>,
    prefab: Option<PrefabId>,
    is_replicated: bool,
}

struct Members {
    /// The fields that may have long values. `short_size` is the most bytes that all other fields take.
    long: Vec<FieldId>,
    short_size: usize,
    blocks: Vec<Vec<Slot>>,
    /// The bytes of values in the last of `blocks`.
    size: usize,
}

impl Members {
    fn new(fields: &[FieldId], tables: &Tables) -> Self {
        let size = |id| {
            let fixed = tables.schema.field(id).fixed_size;
            fixed.or_else(|| tables.is_short(id).then_some(size_of::<Cell>()))
        };
        let long = fields.iter().copied().filter(|&id| size(id).is_none()).collect();
        let short_size = fields.iter().copied().filter_map(size).sum();
        Self { long, short_size, blocks: Vec::new(), size: 0 }
    }

    /// Adds an entity, and returns the approximate size of its values.
    #[inline]
    fn add(&mut self, slot: Slot, tables: &Tables) -> usize {
        let values = self.long.iter().filter_map(|&id| tables.value(slot, id));
        let sizes = values.map(|value| 4 + value.bytes.len() + 4 * value.links.len());
        let size = self.short_size + sizes.sum::<usize>();
        match self.blocks.last_mut() {
            Some(last) if last.len() < BLOCK_ENTITIES && self.size <= BLOCK_SIZE => last.push(slot),
            _ => {
                self.blocks.push(vec![slot]);
                self.size = 0;
            }
        }
        self.size += size;
        size
    }
}

impl Snapshot {
    pub(super) fn new(mut cut: Cut, part: &Part) -> Result<Self, SaveError> {
        cut.tables.unshare_busy_columns();
        let (tables, schema) = (&cut.tables, &cut.tables.schema);
        let is_in_part = chooser(tables, part);
        let left_out = cut.mirrored.iter().filter(|&&slot| !is_in_part(slot));
        let left_out = Vec::from_iter(left_out.filter_map(|&slot| tables.row(slot).key.clone()));
        let is_chosen = |slot| is_in_part(slot) && !cut.mirrored.contains(&slot);
        let persisted: Vec<_> =
            schema.components().filter(|(_, info)| info.persist).map(|(id, _)| id).collect();
        let (mut groups, mut members, mut whole) = (Vec::new(), Vec::<Members>::new(), Vec::new());
        let (mut by_likeness, mut counts) =
            (HashMap::default(), vec![0; schema.components().len()]);
        let (mut likeness, mut last, mut group) = (GroupKey::default(), None, 0);
        let mut run = Vec::new();
        for numbers in tables.runs(&persisted) {
            if !Slot::new(numbers.start).is_some_and(|slot| tables.row(slot).marks.persistent) {
                continue;
            }
            run.clear();
            run.extend(numbers.filter_map(Slot::new).filter(|&slot| is_chosen(slot)));
            let Some(&slot) = run.first() else {
                continue;
            };
            likeness.components.clear();
            likeness.components.extend(persisted.iter().filter(|&&id| tables.has(slot, id)));
            likeness.components.iter().for_each(|id| counts[id.index()] += run.len() as u32);
            let relations = tables.relations(slot);
            if relations.unknown_data.is_some()
                || *tables.placement(slot) != LivePlacement::default()
                || tables.rider(slot).is_some()
                || relations.is_player
            {
                whole.append(&mut run);
                continue;
            }
            (likeness.prefab, likeness.is_replicated) =
                (relations.prefab, tables.row(slot).marks.replicated);
            if last.as_ref() != Some(&likeness) {
                group = *by_likeness.entry(likeness.clone()).or_insert(groups.len());
                last = Some(likeness.clone());
            }
            if group == groups.len() {
                let fields =
                    likeness.components.iter().flat_map(|&id| schema.component(id).fields());
                let fields: Vec<_> = fields.filter(|&id| schema.field(id).persist).collect();
                members.push(Members::new(&fields, tables));
                let entries = fields.iter().map(|&id| schema.field(id).name.clone()).collect();
                groups.push((Group::of(cut.encoder.record(tables, slot)?, entries), fields));
            }
            for &slot in &run {
                // An entity too large for a record could not be loaded, so the save has to fail.
                if members[group].add(slot, tables) > blob::MAX_SIZE / 2 {
                    cut.encoder.record(tables, slot)?;
                }
            }
        }
        drop(is_in_part);

        let (mut slots, mut blocks) = (Vec::new(), Vec::new());
        for (group, members) in (0..).zip(members) {
            for block in members.blocks {
                blocks.push((Some(group), slots.len()..slots.len() + block.len()));
                slots.extend(block);
            }
        }
        let unloaded = mem::take(&mut cut.unloaded);
        let unloaded_records = unloaded.iter().filter(|_| !matches!(part, Part::Only(_)));
        let unloaded_records =
            unloaded_records.map(|(key, record)| (Key::parse(key), record.clone()));
        let mut unloaded_records =
            Vec::from_iter(unloaded_records.filter(|(key, _)| !left_out.contains(key)));
        forget_stale_references(&mut unloaded_records, tables);
        let all = slots.len() + whole.len() + unloaded_records.len();
        blocks.extend(
            (slots.len()..all)
                .step_by(RECORDS)
                .map(|start| (None, start..all.min(start + RECORDS))),
        );
        slots.append(&mut whole);
        let named =
            persisted.iter().map(|&id| (schema.component(id).name.clone(), counts[id.index()]));
        let components = named.filter(|&(_, count)| count > 0).collect();
        let indices = indices(&cut, &slots, &unloaded_records);
        Ok(Self { cut, groups, slots, unloaded_records, blocks, components, indices })
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() + self.unloaded_records.len()
    }

    pub(super) fn key(&self, index: usize) -> &Key {
        match self.slots.get(index) {
            Some(&slot) => {
                self.cut.tables.row(slot).key.as_ref().expect("a persistent entity has a key")
            }
            None => &self.unloaded_records[index - self.slots.len()].0,
        }
    }

    /// The index of an entity's parent, or −1 if it has none in the file.
    pub(super) fn parent(&self, slot: Slot) -> i32 {
        let tables = &self.cut.tables;
        self.index(tables.ancestors(slot).find(|&slot| tables.row(slot).marks.persistent))
    }

    /// The index of an entity in the file, or −1.
    pub(super) fn index(&self, slot: Option<Slot>) -> i32 {
        slot.and_then(|slot| self.indices.get(slot.index()).copied()).unwrap_or(NO_TARGET)
    }
}

fn chooser<'a>(tables: &'a Tables, part: &'a Part) -> impl Fn(Slot) -> bool + use<'a> {
    let (handles, is_wanted): (&[Handle], _) = match part {
        Part::All => (&[], false),
        Part::Only(handles) => (handles, true),
        Part::Except(handles) => (handles, false),
    };
    let listed: HashSet<_> = handles.iter().filter_map(|&handle| tables.present(handle)).collect();
    move |slot| {
        let chain = || [slot].into_iter().chain(tables.ancestors(slot));
        // A player who rides on something is not part of it.
        let is_end = |link: &Slot| listed.contains(link) || tables.relations(*link).is_player;
        let is_listed = |end: Slot| listed.contains(&end);
        is_wanted == (!listed.is_empty() && chain().find(is_end).is_some_and(is_listed))
    }
}

/// Clears references to an earlier entity with the same key. A file stores only an index, and cannot mark them.
fn forget_stale_references(unloaded_records: &mut [(Key, Arc<Record>)], tables: &Tables) {
    let mut references = unloaded_records.iter().flat_map(|(_, record)| &record.references);
    if references.all(|reference| reference.birth.is_none()) {
        return;
    }
    let in_play = tables.rows().filter(|(_, row)| row.presence == Presence::Present);
    let in_play = in_play.filter_map(|(slot, row)| tables.birth(slot).zip(row.key.as_ref()));
    let away = unloaded_records.iter().filter_map(|(key, record)| Some((birth_of(record)?, key)));
    let births: HashMap<String, Birth> =
        in_play.chain(away).map(|(birth, key)| (key.to_string(), birth)).collect();
    for (_, record) in unloaded_records {
        for index in 0..record.references.len() {
            let reference = &record.references[index];
            if is_stale(reference.birth, births.get(&reference.key).copied()) {
                Arc::make_mut(record).references[index].key.clear();
            }
        }
    }
}

/// Maps slots to file indices. A stand-in, or a copy of a resource, has the index of the record it stands for.
fn indices(cut: &Cut, slots: &[Slot], unloaded_records: &[(Key, Arc<Record>)]) -> Vec<i32> {
    let tables = &cut.tables;
    let mut indices = vec![NO_TARGET; tables.slot_count as usize + 1];
    slots.iter().zip(0..).for_each(|(slot, index)| indices[slot.index()] = index);
    if !unloaded_records.is_empty() {
        let by_key: HashMap<_, _> =
            unloaded_records.iter().map(|(key, _)| key).zip(slots.len() as i32..).collect();
        let stand_ins = tables.rows().filter(|(_, row)| row.presence == Presence::Absent);
        for (slot, row) in
            stand_ins.chain(cut.mirrored.iter().map(|&slot| (slot, tables.row(slot))))
        {
            let is_its_own = |&&index: &&i32| {
                !is_stale(
                    tables.birth(slot),
                    birth_of(&unloaded_records[index as usize - slots.len()].1),
                )
            };
            let index = row.key.as_ref().and_then(|key| by_key.get(key)).filter(is_its_own);
            indices[slot.index()] = index.copied().unwrap_or(NO_TARGET);
        }
    }
    indices
}
