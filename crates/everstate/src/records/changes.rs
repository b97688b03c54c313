//! Turns the changed fields of entities into an entry of the journal.
//!
//! An entry says only which payloads and which pose a row is to have. So an entity's changes go into one only
//! while the rest of its record, its **frame**, is as this session last saved it.

use std::{fmt::Write, hash::BuildHasher};

use foldhash::{HashMap, quality::RandomState};

use super::{encode, layouts, saved_placement};
use crate::{
    ledger::{SetId, Slot, Tables},
    schema::FieldId,
    store::journal::{
        Cell, EntryWriter, IndexChange, IndexRow, IndexValue, Journaled, put_cell, put_references,
    },
};

/// Once an entry has this many bytes, the other entities are saved whole.
const MAX_ENTRY_SIZE: usize = 64 << 20;

/// What has changed in an entity since the last cut. Fields share bits, so it may name more than has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Changed(u64);

impl Changed {
    pub(crate) const ANYTHING: Self = Self(1 << 63);
    pub(crate) const MOTION: Self = Self(1 << 62);

    #[inline]
    pub(crate) fn field(id: FieldId) -> Self {
        Self(1 << (id.0 % 62))
    }

    #[inline]
    pub(crate) fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    fn has(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

/// By slot: a hash of the frame with which the entity was last saved whole.
#[derive(Debug, Default)]
pub(crate) struct Frames {
    hashes: Vec<u64>,
    hasher: RandomState,
    pub(crate) is_worker: bool,
    /// The id of this build's declaration of the index.
    pub(crate) index_id: u64,
}

/// Makes the entry of one cut.
pub(crate) struct ChangeEncoder<'a> {
    tables: &'a Tables,
    frames: &'a mut Frames,
    entry: EntryWriter,
    /// The persisted fields of each set of components, in the order of a blob.
    fields: HashMap<SetId, Vec<FieldId>>,
    cells: Vec<u8>,
    key: String,
    indexed: Vec<IndexChange>,
}

impl<'a> ChangeEncoder<'a> {
    pub(crate) fn new(tables: &'a Tables, frames: &'a mut Frames) -> Self {
        frames.hashes.resize(frames.hashes.len().max(tables.slot_count as usize + 1), 0);
        let (entry, (fields, cells, key, indexed)) =
            (EntryWriter::new(crate::record::now()), Default::default());
        Self { tables, frames, entry, fields, cells, key, indexed }
    }

    /// Adds an entity's changes to the entry. Returns false if the entity has to be saved whole instead.
    pub(crate) fn push(&mut self, slot: Slot, changed: Changed) -> bool {
        let Self { tables, frames, entry, cells, key, .. } = self;
        let (schema, is_persisted) =
            (&*tables.schema, |&id: &FieldId| tables.schema.field(id).persist);
        let fields = self.fields.entry(tables.component_set(slot));
        let fields = fields.or_insert_with(|| tables.fields(slot).filter(is_persisted).collect());
        let is_left_out = |&id: &FieldId| {
            schema.field(id).is_handwritten()
                && tables.value(slot, id).is_none_or(|value| value.bytes.is_empty())
        };
        let left_out = Vec::from_iter(fields.iter().copied().filter(is_left_out));
        let frame = frames.hasher.hash_one((frame(tables, slot), &left_out));
        let is_framed = std::mem::replace(&mut frames.hashes[slot.index()], frame) == frame;
        if !is_framed || changed.has(Changed::ANYTHING) || entry.size() >= MAX_ENTRY_SIZE {
            return false;
        }

        // Two workers may place one scene entity. Only a save finds out that the other has claimed it since.
        if frames.is_worker && tables.placement(tables.outermost(slot)).scene_id != 0 {
            return false;
        }

        let saved = fields.iter().copied().filter(|id| !left_out.contains(id));
        let due = saved.clone().enumerate().filter(|&(_, id)| changed.has(Changed::field(id)));
        // Unknown data has to be merged, has references of its own, and counts towards the size of a blob.
        if let Some(unknown_data) = &tables.relations(slot).unknown_data
            && due.clone().any(|(_, id)| {
                let field = schema.field(id);
                field.may_refer
                    || field.fixed_size.is_none()
                    || unknown_data.nested.iter().any(|(other, _)| *other == id)
            })
        {
            return false;
        }
        cells.clear();
        if changed.has(Changed::MOTION) {
            let motion = saved_placement::saved_motion(tables, slot);
            let (pose, velocity) =
                (motion.pose.unwrap_or_default(), motion.velocity.unwrap_or_default());
            put_cell(cells, Cell::POSITION, pose.position.map(f32::to_le_bytes).as_flattened());
            put_cell(cells, Cell::ROTATION, pose.rotation.map(f32::to_le_bytes).as_flattened());
            put_cell(cells, Cell::VELOCITY, velocity.map(f32::to_le_bytes).as_flattened());
        }
        let payload = |id, references: &mut _| {
            let value = tables.value(slot, id).expect("the entity has the field's component");
            encode::payload(
                &schema.field(id).name,
                value,
                |target| encode::name_of(tables, target),
                references,
            )
        };
        // The references of all fields are one cell, so each field that may have one is written again with them.
        let has_references = due.clone().any(|(_, id)| schema.field(id).may_refer);
        let refers = |id| has_references && schema.field(id).may_refer;
        if has_references {
            let (mut references, mut bytes) = (Vec::new(), Vec::new());
            saved.clone().filter(|&id| refers(id)).for_each(|id| _ = payload(id, &mut references));
            put_references(&mut bytes, &references);
            put_cell(cells, Cell::REFERENCES, &bytes);
        }
        for (index, id) in
            saved.enumerate().filter(|&(_, id)| changed.has(Changed::field(id)) || refers(id))
        {
            put_cell(cells, Cell::entry(index), &payload(id, &mut Vec::new()));
        }
        key.clear();
        tables.row(slot).key.iter().for_each(|own| _ = write!(key, "{own}"));
        entry.push(key, cells);
        for (id, _) in schema.indexed.iter().filter(|(id, _)| changed.has(Changed::field(*id))) {
            self.indexed.extend(tables.value(slot, *id).map(|value| {
                let value =
                    schema.rank(*id, value.bytes).as_ref().map(IndexValue::of).unwrap_or_default();
                IndexChange(IndexRow {
                    key: key.clone(),
                    field: schema.field(*id).name.clone(),
                    value,
                })
            }));
        }
        true
    }

    /// `linked` is how many entities are saved whole instead.
    pub(crate) fn finish(self, linked: usize) -> Journaled {
        let (entry, changed) = self.entry.finish();
        Journaled { linked, entry, changed, index_id: self.frames.index_id, indexed: self.indexed }
    }
}

/// All that an entity's record depends on, besides its pose and the values of its fields.
fn frame(tables: &Tables, slot: Slot) -> impl std::hash::Hash {
    let (row, relations, placement) =
        (tables.row(slot), tables.relations(slot), tables.placement(slot));
    let anchors = saved_placement::anchors(tables, slot)
        .map(|anchor| anchor.map(|slot| &tables.row(slot).key));
    let is_owned = tables.rider(slot).is_some_and(|rider| tables.relations(rider).is_player);
    let unknown_data =
        relations.unknown_data.as_ref().map(|data| (data.nested.len(), data.rest.components.len()));
    (
        (&row.key, row.generation, tables.epoch(slot), row.marks.replicated, relations.prefab),
        (tables.component_set(slot), unknown_data, layouts::traits(tables, slot)),
        (&placement.container, anchors, is_owned, placement.scene_id, placement.is_server_driven),
    )
}
