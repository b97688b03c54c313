//! Sorts the entities of a cut into the file's blocks, and assigns each entity its index in the file.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    mem,
    ops::{Deref, Range},
    sync::Arc,
};

use foldhash::{HashMap, HashSet};

use super::{Label, Part, lineage::Lineage};
use crate::{
    Handle,
    ledger::{Birth, Key, Presence, Slot, Tables, birth_of, is_stale},
    place::Container,
    pool::Cores,
    record::Record,
    records::{
        ColumnBatch, Columns, EncodeError, Encoder, Group, KeyRuns, PIECE_ENTITIES, PIECE_SIZE,
        Packer, Piece, Unloaded,
    },
};

/// The world at one tick.
#[derive(Debug)]
pub(crate) struct Cut {
    pub(crate) tables: Tables,
    pub(crate) unloaded: Unloaded,
    /// Resources in `tables` that are only copies of another worker's. The real ones are in `unloaded`.
    pub(crate) mirrored: Vec<Slot>,
    pub(crate) label: Arc<Label>,
    pub(crate) lineage: Lineage,
    /// Set only for a world that a load replaces: its ticks of play that the loaded world lacks.
    pub(crate) lost_ticks: Option<u64>,
    pub(crate) encoder: Encoder,
    pub(crate) cores: Cores,
}

/// A file's entities are those in columns, then those in play that need whole records, and then the unloaded records.
pub(super) struct Snapshot {
    pub(super) cut: Cut,
    pub(super) groups: Vec<Arc<Group>>,
    pub(super) containers: Vec<Container>,
    pub(super) blocks: Vec<ColumnBlock>,
    pub(super) keys: Vec<Key>,
    pub(super) components: BTreeMap<String, u32>,
    whole: Vec<Slot>,
    unloaded_records: Vec<(Key, Arc<Record>)>,
    indices: KeyRuns<()>,
    /// The stand-ins for entities whose keys have passed to others.
    stale_stand_ins: HashSet<Handle>,
}

pub(super) struct ColumnBlock {
    pub(super) group: u32,
    pub(super) entities: Range<usize>,
    /// The most bytes that the values take.
    pub(super) size: usize,
    /// Each piece, with the index of its container.
    pub(super) pieces: Vec<(Source, u32)>,
}

/// Where the columns of some entities are.
pub(super) enum Source {
    InPlay(Piece),
    Packed(Arc<ColumnBatch>),
}

impl Source {
    fn describe(&self) -> (&Arc<Group>, &Container, usize, usize) {
        match self {
            Self::InPlay(piece) => (&piece.group, &piece.container, piece.slots.len(), piece.size),
            Self::Packed(batch) => {
                let (group, columns) =
                    (batch.group.as_ref().expect("a packed batch has a group"), &batch.columns);
                (group, &columns.container, columns.len(), columns.size())
            }
        }
    }
}

/// The columns of a [`Source`].
pub(super) enum Gathered<'a> {
    Copied(Box<Columns>),
    Packed(&'a Columns),
}

impl Deref for Gathered<'_> {
    type Target = Columns;

    fn deref(&self) -> &Columns {
        match self {
            Self::Copied(columns) => columns,
            Self::Packed(columns) => columns,
        }
    }
}

impl Snapshot {
    pub(super) fn new(mut cut: Cut, part: &Part) -> Result<Self, EncodeError> {
        cut.tables.unshare_busy_columns();
        let tables = &cut.tables;
        let is_in_part = chooser(tables, part);
        let left_out = cut.mirrored.iter().filter(|&&slot| !is_in_part(slot));
        let left_out = Vec::from_iter(left_out.filter_map(|&slot| tables.row(slot).key.clone()));
        let is_chosen = |slot| is_in_part(slot) && !cut.mirrored.contains(&slot);
        let chosen = tables.rows().filter(|&(slot, row)| row.marks.persistent && is_chosen(slot));
        let (pieces, whole) = Packer::default().sort(
            tables,
            &mut cut.encoder,
            chosen.map(|(slot, _)| slot),
            is_chosen,
        )?;
        drop(is_in_part);
        let components = count_components(&pieces, &whole, tables);

        let unloaded = Some(mem::take(&mut cut.unloaded))
            .filter(|_| !matches!(part, Part::Only(_)))
            .unwrap_or_default();
        let records =
            unloaded.records.iter().map(|(key, record)| (Key::parse(key), record.clone()));
        let mut unloaded_records =
            Vec::from_iter(records.filter(|(key, _)| !left_out.contains(key)));
        forget_stale_references(&mut unloaded_records, &cut.tables);
        let stale_stand_ins = stale_stand_ins(&unloaded_records, &cut.tables);

        let (groups, containers, blocks, keys, indices) = Default::default();
        let mut snapshot = Self {
            cut,
            groups,
            containers,
            blocks,
            keys,
            components,
            whole,
            unloaded_records,
            indices,
            stale_stand_ins,
        };
        let packed = unloaded.packed.values().flat_map(|entities| entities.batches()).cloned();
        snapshot.lay_out(pieces.into_iter().map(Source::InPlay).chain(packed.map(Source::Packed)));
        Ok(snapshot)
    }

    /// Puts the pieces of each group in blocks, and then lists every key.
    fn lay_out(&mut self, sources: impl Iterator<Item = Source>) {
        let (mut by_group, mut group_indices, mut container_indices) =
            (Vec::<Vec<_>>::new(), HashMap::default(), HashMap::default());
        for source in sources {
            let (group, container, ..) = source.describe();
            let container = *container_indices.entry(container.clone()).or_insert_with(|| {
                self.containers.push(container.clone());
                self.containers.len() as u32 - 1
            });
            let index = *group_indices
                .entry((group.layout.clone(), group.replicated, group.server_driven))
                .or_insert_with(|| {
                    self.groups.push(group.clone());
                    by_group.push(Vec::new());
                    by_group.len() - 1
                });
            by_group[index].push((source, container));
        }
        let tables = &self.cut.tables;
        let key =
            |&slot: &Slot| tables.row(slot).key.clone().expect("a persistent entity has a key");
        for (group, sources) in (0..).zip(by_group) {
            for (source, container) in sources {
                let (.., count, size) = source.describe();
                let has_room = |block: &ColumnBlock| {
                    block.group == group
                        && block.entities.len() + count <= PIECE_ENTITIES
                        && block.size + size <= PIECE_SIZE
                };
                if !self.blocks.last().is_some_and(has_room) {
                    self.blocks.push(ColumnBlock {
                        group,
                        entities: self.keys.len()..self.keys.len(),
                        size: 0,
                        pieces: Vec::new(),
                    });
                }
                match &source {
                    Source::InPlay(piece) => self.keys.extend(piece.slots.iter().map(key)),
                    Source::Packed(batch) => self.keys.extend_from_slice(&batch.columns.keys),
                }
                let block = self.blocks.last_mut().expect("one has just been added");
                (block.entities.end, block.size) = (self.keys.len(), block.size + size);
                block.pieces.push((source, container));
            }
        }
        self.keys.extend(self.whole.iter().map(key));
        self.keys.extend(self.unloaded_records.iter().map(|(key, _)| key.clone()));
        self.indices.insert(&self.keys, &());
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// The indices of the entities that are written as whole records.
    pub(super) fn whole_records(&self) -> Range<usize> {
        self.blocks.last().map_or(0, |block| block.entities.end)..self.len()
    }

    /// The index in the file of the entity with this key.
    pub(super) fn index(&self, key: &Key) -> Option<i32> {
        self.indices.get(key).map(|(_, index)| index as i32)
    }

    pub(super) fn gather<'a>(&self, source: &'a Source) -> Gathered<'a> {
        match source {
            Source::InPlay(piece) => Gathered::Copied(
                piece
                    .columns(&self.cut.tables, |target| self.stale_stand_ins.contains(&target))
                    .into(),
            ),
            Source::Packed(batch) => Gathered::Packed(&batch.columns),
        }
    }

    /// The record of one of the [`whole_records`](Self::whole_records). It names no ancestor that the file lacks.
    pub(super) fn record(
        &self,
        index: usize,
        encoder: &mut Encoder,
    ) -> Result<Cow<'_, Record>, EncodeError> {
        let (index, tables) = (index - self.whole_records().start, &self.cut.tables);
        let Some(&slot) = self.whole.get(index) else {
            return Ok(Cow::Borrowed(&self.unloaded_records[index - self.whole.len()].1));
        };
        let is_orphan = |slot| {
            let parent = tables.ancestors(slot).find(|&above| tables.row(above).marks.persistent);
            parent.and_then(|parent| self.index(tables.row(parent).key.as_ref()?)).is_none()
        };
        let mut record = encoder.record(tables, slot)?;
        if !record.parent_key.is_empty() && is_orphan(slot) {
            (record.parent_key, record.owned) = (String::new(), false);
        }
        if !record.owned && tables.rider(slot).is_some_and(is_orphan) {
            record.carrier_key.clear();
        }
        Ok(Cow::Owned(record))
    }
}

/// How many of these entities have each persisted component.
fn count_components(pieces: &[Piece], whole: &[Slot], tables: &Tables) -> BTreeMap<String, u32> {
    let mut counts = vec![0; tables.schema.components().len()];
    // The entities of a piece have the same persisted components.
    let alike = pieces.iter().map(|piece| (piece.slots[0], piece.slots.len() as u32));
    for (slot, count) in alike.chain(whole.iter().map(|&slot| (slot, 1))) {
        tables.components(slot).for_each(|id| counts[id.index()] += count);
    }
    let counted = tables
        .schema
        .components()
        .filter(|(id, component)| component.persist && counts[id.index()] > 0);
    counted.map(|(id, component)| (component.name.clone(), counts[id.index()])).collect()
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

/// The stand-ins whose keys have records of other entities.
fn stale_stand_ins(unloaded_records: &[(Key, Arc<Record>)], tables: &Tables) -> HashSet<Handle> {
    let births = HashMap::from_iter(
        unloaded_records.iter().filter_map(|(key, record)| Some((key, birth_of(record)?))),
    );
    let stand_ins =
        tables.rows().filter(|(_, row)| !births.is_empty() && row.presence == Presence::Absent);
    let stale = stand_ins.filter(|&(slot, row)| {
        is_stale(tables.birth(slot), row.key.as_ref().and_then(|key| births.get(key).copied()))
    });
    stale.map(|(_, row)| row.handle).collect()
}
