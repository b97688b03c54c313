//! Sorts the entities of a cut into chunks, and gives each its index in the file.

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    Label, Part,
    chunk::{Group, MAX_ENTITIES},
};
use crate::{
    Handle,
    archive::{Encoder, SaveError},
    blob,
    ledger::{Key, Presence, Slot, Spot, Tables},
    pool::Cores,
    record::Record,
    schema::{ComponentId, FieldId, PrefabId},
    value::NO_TARGET,
};

/// A chunk is ended once its values have this many bytes.
const CHUNK_SIZE: usize = 8 << 20;

/// The most entities in a job that writes whole records, which is far slower than columns.
const RECORDS: usize = 4096;

/// The world at one tick.
#[derive(Debug)]
pub(crate) struct Cut {
    pub(crate) tables: Tables,
    pub(crate) shelf: Arc<BTreeMap<String, Arc<Record>>>,
    pub(crate) label: Arc<Label>,
    pub(crate) encoder: Encoder,
    pub(crate) cores: Cores,
    /// The entities that have a field whose live value is not in the tables.
    pub(crate) unwritable: Vec<(Slot, SaveError)>,
}

pub(super) struct Snapshot {
    pub(super) cut: Cut,
    /// Each with its fields, in the order of its entries.
    pub(super) groups: Vec<(Group, Vec<FieldId>)>,
    /// The entities that are in play, in the order of the file. Those on the shelf follow them.
    pub(super) slots: Vec<Slot>,
    pub(super) shelved: Vec<(Key, Arc<Record>)>,
    /// Each with its group, unless it has whole records.
    pub(super) chunks: Vec<(Option<u32>, Range<usize>)>,
    pub(super) components: BTreeMap<String, u32>,
    /// By slot.
    indices: Vec<i32>,
}

/// All that the entities of a group have in common.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Likeness {
    components: Vec<ComponentId>,
    prefab: Option<PrefabId>,
    is_replicated: bool,
}

#[derive(Default)]
struct Members {
    /// The fields whose values differ in size, and the size of all the others.
    sizes: (Vec<FieldId>, usize),
    chunks: Vec<Vec<Slot>>,
    /// Of the last chunk.
    size: usize,
}

impl Snapshot {
    pub(super) fn new(mut cut: Cut, part: &Part) -> Result<Self, SaveError> {
        cut.tables.unshare_busy_columns();
        let (tables, schema) = (&cut.tables, &cut.tables.schema);
        let is_chosen = chooser(tables, part);
        if let Some((_, error)) = cut.unwritable.iter().find(|(slot, _)| is_chosen(*slot)) {
            return Err(error.clone());
        }
        let persisted: Vec<_> =
            schema.components().filter(|it| it.1.persist).map(|it| it.0).collect();
        let (mut groups, mut members, mut whole) = (Vec::new(), Vec::<Members>::new(), Vec::new());
        let (mut by_likeness, mut counts) =
            (HashMap::default(), vec![0; schema.components().len()]);
        let (mut likeness, mut last, mut group) = (Likeness::default(), None, 0);
        for (slot, row) in
            tables.rows().filter(|(slot, row)| row.marks.persistent && is_chosen(*slot))
        {
            likeness.components.clear();
            likeness.components.extend(persisted.iter().filter(|&&id| tables.has(slot, id)));
            likeness.components.iter().for_each(|id| counts[id.index()] += 1);
            if row.kept.is_some()
                || *tables.spot(slot) != Spot::default()
                || tables.ancestors(slot).any(|it| tables.rides(it))
                || row.is_player
            {
                whole.push(slot);
                continue;
            }
            (likeness.prefab, likeness.is_replicated) = (row.prefab, row.marks.replicated);
            if last.as_ref() != Some(&likeness) {
                group = *by_likeness.entry(likeness.clone()).or_insert(groups.len());
                last = Some(likeness.clone());
            }
            if group == groups.len() {
                let fields =
                    likeness.components.iter().flat_map(|&id| schema.component(id).fields());
                let fields: Vec<_> = fields.filter(|&id| schema.field(id).persist).collect();
                let various =
                    fields.iter().copied().filter(|&id| schema.field(id).fixed_size.is_none());
                let fixed = fields.iter().filter_map(|&id| schema.field(id).fixed_size).sum();
                members.push(Members { sizes: (various.collect(), fixed), ..Members::default() });
                let entries = fields.iter().map(|&id| schema.field(id).name.clone()).collect();
                groups.push((Group::of(cut.encoder.record(tables, slot)?, entries), fields));
            }
            let Members { sizes: (various, fixed), chunks, size: total } = &mut members[group];
            let values = various.iter().filter_map(|&id| tables.value(slot, id));
            let size =
                *fixed + values.map(|it| 4 + it.bytes.len() + 4 * it.links.len()).sum::<usize>();
            // What could not be a record could not be loaded.
            if size > blob::MAX_SIZE / 2 {
                cut.encoder.record(tables, slot)?;
            }
            if chunks.last().is_none_or(|it| it.len() == MAX_ENTITIES) || *total > CHUNK_SIZE {
                chunks.push(Vec::new());
                *total = 0;
            }
            *total += size;
            chunks.last_mut().expect("there is one now").push(slot);
        }
        drop(is_chosen);

        let (mut slots, mut chunks) = (Vec::new(), Vec::new());
        for (group, members) in (0..).zip(members) {
            for chunk in members.chunks {
                chunks.push((Some(group), slots.len()..slots.len() + chunk.len()));
                slots.extend(chunk);
            }
        }
        let shelf = mem::take(&mut cut.shelf);
        let shelved = shelf.iter().filter(|_| !matches!(part, Part::Only(_)));
        let shelved: Vec<_> =
            shelved.map(|(key, record)| (Key::parse(key), record.clone())).collect();
        let all = slots.len() + whole.len() + shelved.len();
        chunks.extend(
            (slots.len()..all)
                .step_by(RECORDS)
                .map(|start| (None, start..all.min(start + RECORDS))),
        );
        slots.append(&mut whole);
        let named =
            persisted.iter().map(|&id| (schema.component(id).name.clone(), counts[id.index()]));
        let components = named.filter(|it| it.1 > 0).collect();
        let indices = indices(tables, &slots, &shelved);
        Ok(Self { cut, groups, slots, shelved, chunks, components, indices })
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len() + self.shelved.len()
    }

    pub(super) fn key(&self, index: usize) -> &Key {
        match self.slots.get(index) {
            Some(&slot) => {
                self.cut.tables.row(slot).key.as_ref().expect("a persistent entity has a key")
            }
            None => &self.shelved[index - self.slots.len()].0,
        }
    }

    /// The index of an entity's parent, or −1 if it has none in the file.
    pub(super) fn parent(&self, slot: Slot) -> i32 {
        let tables = &self.cut.tables;
        self.index(tables.ancestors(slot).find(|&it| tables.row(it).marks.persistent))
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
        let mut line = [slot].into_iter().chain(tables.ancestors(slot));
        // A player who rides on something is not part of it.
        let end = |it: &Slot| listed.contains(it) || tables.row(*it).is_player;
        is_wanted == (!listed.is_empty() && line.find(end).is_some_and(|it| listed.contains(&it)))
    }
}

/// A stand-in has the index of the record that it stands for.
fn indices(tables: &Tables, slots: &[Slot], shelved: &[(Key, Arc<Record>)]) -> Vec<i32> {
    let mut indices = vec![NO_TARGET; tables.slot_count as usize + 1];
    slots.iter().zip(0..).for_each(|(slot, index)| indices[slot.index()] = index);
    if !shelved.is_empty() {
        let by_key: HashMap<_, _> =
            shelved.iter().map(|it| &it.0).zip(slots.len() as i32..).collect();
        for (slot, row) in tables.rows().filter(|(_, row)| row.presence == Presence::Absent) {
            indices[slot.index()] =
                row.key.as_ref().and_then(|key| by_key.get(key)).map_or(NO_TARGET, |&it| it);
        }
    }
    indices
}
