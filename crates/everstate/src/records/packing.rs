//! Turns entities of the ledger into columns, for a world file or for a container that unloads into memory.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{Columns, EncodeError, Encoder, Group, Provenance, layouts, saved_placement};
use crate::{
    Handle, blob,
    ledger::{Key, SetId, Slot, Tables},
    place::Container,
    record::{Layout, Record},
    runtime::IS_BROWSER,
    schema::{FieldId, PrefabId, Traits},
    value::{Cell, Series},
};

/// The most entities in a piece. More would not fit in the cache, and fewer would compress worse. A browser
/// writes a piece between two frames.
pub(crate) const PIECE_ENTITIES: usize = if IS_BROWSER { 1 << 11 } else { 1 << 15 };

/// A piece ends once its values have this many bytes.
pub(crate) const PIECE_SIZE: usize = if IS_BROWSER { 64 << 10 } else { 8 << 20 };

/// Entities of one group in one container.
#[derive(Debug)]
pub(crate) struct Piece {
    pub(crate) group: Arc<Group>,
    pub(crate) container: Container,
    pub(crate) slots: Vec<Slot>,
    /// The most bytes that the entities' values take.
    pub(crate) size: usize,
    fields: Arc<[FieldId]>,
}

/// All that an entity's group depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    components: SetId,
    prefab: Option<PrefabId>,
    /// The traits of the entity's layout, and whether it is replicated and server-driven, as a bit each.
    flags: u8,
}

impl Kind {
    #[inline]
    fn of(tables: &Tables, slot: Slot) -> Self {
        let Traits { cargo, chunk, destroyed: _, fixed, linked, pose, velocity } =
            layouts::traits(tables, slot);
        let own = [tables.row(slot).marks.replicated, tables.placement(slot).is_server_driven];
        let flags = [cargo, chunk.is_some(), fixed, linked, pose, velocity].into_iter().chain(own);
        Self {
            components: tables.component_set(slot),
            prefab: tables.relations(slot).prefab,
            flags: flags.fold(0, |flags, flag| flags << 1 | u8::from(flag)),
        }
    }
}

/// Sorts entities into pieces, and remembers their groups from one call to the next.
#[derive(Debug, Default)]
pub(crate) struct Packer {
    /// Each group, with the field of each of its entries.
    groups: Vec<(Arc<Group>, Arc<[FieldId]>)>,
    by_kind: HashMap<Kind, usize>,
    by_layout: HashMap<(Option<Layout>, [bool; 2]), usize>,
    provenance: Option<Arc<Provenance>>,
}

/// Gives an upper bound on the size of an entity's values, without looking at the short ones.
struct Measure {
    long: Vec<FieldId>,
    short_size: usize,
}

impl Measure {
    fn new(fields: &[FieldId], tables: &Tables) -> Self {
        let size = |id| {
            tables
                .schema
                .field(id)
                .fixed_size
                .or_else(|| tables.is_short(id).then_some(size_of::<Cell>()))
        };
        let long = fields.iter().copied().filter(|&id| size(id).is_none()).collect();
        Self { long, short_size: fields.iter().copied().filter_map(size).sum() }
    }

    #[inline]
    fn size(&self, slot: Slot, tables: &Tables) -> usize {
        let values = self.long.iter().filter_map(|&id| tables.value(slot, id));
        self.short_size
            + values.map(|value| 4 + value.bytes.len() + 4 * value.links.len()).sum::<usize>()
    }
}

impl Packer {
    /// Sorts persistent entities into pieces, and returns those with the entities that need a whole record.
    ///
    /// A family is in pieces entirely or not at all, apart from the players that ride on it. `has_root` says
    /// whether the root of a family is among `slots`.
    pub(crate) fn sort(
        &mut self,
        tables: &Tables,
        encoder: &mut Encoder,
        slots: impl Iterator<Item = Slot>,
        has_root: impl Fn(Slot) -> bool,
    ) -> Result<(Vec<Piece>, Vec<Slot>), EncodeError> {
        let (mut pieces, mut whole) = (Vec::<Piece>::new(), Vec::new());
        let (mut open_pieces, mut measures) = (HashMap::default(), HashMap::default());
        let (mut whole_families, root) = (HashSet::default(), Container::root());
        let mut checked = None;
        for slot in slots {
            let (relations, placement) = (tables.relations(slot), tables.placement(slot));
            let is_child = relations.parent.is_some();
            if relations.is_player
                || (is_child
                    && (tables.player(slot).is_some() || !has_root(tables.outermost(slot))))
            {
                whole.push(slot);
                continue;
            }
            let container = placement.container.as_ref().unwrap_or(&root);
            let is_apart = is_child
                && tables.placement(tables.outermost(slot)).container != placement.container;
            let mut needs_record =
                relations.unknown_data.is_some() || placement.scene_id != 0 || is_apart;
            if checked != Some(container) {
                match container.check() {
                    Ok(()) => checked = Some(container),
                    Err(_) => needs_record = true,
                }
            }
            if !needs_record {
                let group = self.group_of(slot, tables, encoder)?;
                let (shared, fields) = &self.groups[group];
                let size = measures
                    .entry(group)
                    .or_insert_with(|| Measure::new(fields, tables))
                    .size(slot, tables);
                // Making the record fails the save, if the entity could not be loaded again.
                needs_record = size > blob::MAX_SIZE / 2;
                let index = open_pieces.entry((group, container)).or_insert(usize::MAX);
                if pieces.get(*index).is_none_or(|piece| {
                    piece.slots.len() == PIECE_ENTITIES || piece.size > PIECE_SIZE
                }) {
                    *index = pieces.len();
                    pieces.push(Piece {
                        group: shared.clone(),
                        container: container.clone(),
                        slots: Vec::new(),
                        size: 0,
                        fields: fields.clone(),
                    });
                }
                if !needs_record {
                    pieces[*index].slots.push(slot);
                    pieces[*index].size += size;
                    continue;
                }
            }
            whole_families.insert(tables.outermost(slot));
            whole.push(slot);
        }
        if !whole_families.is_empty() {
            for piece in &mut pieces {
                whole.extend(
                    piece
                        .slots
                        .extract_if(.., |slot| whole_families.contains(&tables.outermost(*slot))),
                );
            }
            pieces.retain(|piece| !piece.slots.is_empty());
        }
        Ok((pieces, whole))
    }

    /// Returns the index of an entity's group.
    fn group_of(
        &mut self,
        slot: Slot,
        tables: &Tables,
        encoder: &mut Encoder,
    ) -> Result<usize, EncodeError> {
        let kind = Kind::of(tables, slot);
        if let Some(&group) = self.by_kind.get(&kind) {
            return Ok(group);
        }
        let (schema, Record { layout, replicated, server_driven, .. }) =
            (&tables.schema, encoder.record(tables, slot)?);
        let provenance = self.provenance.get_or_insert_with(|| {
            let prefabs = (0..).zip(schema.catalog.prefabs.iter().cloned()).collect();
            Provenance {
                prefabs,
                saved_by: encoder.worker_name().to_owned(),
                ..Provenance::default()
            }
            .into()
        });
        let flags = [replicated, server_driven];
        let group = *self.by_layout.entry((layout.clone(), flags)).or_insert_with(|| {
            let fields = Arc::from_iter(tables.fields(slot).filter(|&id| schema.field(id).persist));
            let entries = fields.iter().map(|&id| schema.field(id).name.clone()).collect();
            let group = Group {
                layout,
                replicated,
                server_driven,
                entries,
                provenance: provenance.clone(),
            };
            self.groups.push((group.into(), fields));
            self.groups.len() - 1
        });
        self.by_kind.insert(kind, group);
        Ok(group)
    }
}

impl Piece {
    /// Copies the entities out of the ledger. A reference to an entity for which `is_lost` is true is saved as dead.
    pub(crate) fn columns(&self, tables: &Tables, is_lost: impl Fn(Handle) -> bool) -> Columns {
        let key = |slot: Slot| tables.row(slot).key.clone();
        let mut columns = Columns {
            container: self.container.clone(),
            container_origin: tables.geography.origin_of(&self.container),
            keys: Vec::with_capacity(self.slots.len()),
            ..Columns::default()
        };
        for (row, &slot) in self.slots.iter().enumerate() {
            let (relations, motion) = (tables.relations(slot), tables.placement(slot).motion);
            columns.keys.push(key(slot).expect("a persistent entity has a key"));
            if relations.parent.is_some() {
                let [parent, carrier] = saved_placement::anchors(tables, slot);
                columns.parents.set(row, parent.and_then(key));
                columns.carriers.set(row, carrier.and_then(key));
            }
            columns.prefabs.set(row, relations.prefab);
            columns.poses.extend(motion.pose);
            columns.velocities.extend(motion.velocity);
        }
        let (mut rows, mut located, mut targets) = (Vec::new(), None, Vec::<Key>::new());
        for &id in self.fields.iter() {
            let field = tables.schema.field(id);
            if located.replace(field.component) != Some(field.component) {
                tables.find_rows(&self.slots, field.component, &mut rows);
            }
            let mut series = Series::default();
            if let Some(size) = field.fixed_size {
                let mut bytes = Vec::with_capacity(size * rows.len());
                tables.append_values(id, &rows, &mut bytes);
                series = Series::of_same_size(bytes, rows.len(), size);
            } else {
                tables.values(id, &rows).for_each(|value| series.push(value, |target| target));
            }
            // Targets are looked up in a short loop of their own, so that the cache misses overlap.
            series.rename_targets(|target| {
                let key = tables.key_of(target).filter(|_| !is_lost(target))?;
                columns
                    .target_births
                    .set(targets.len(), tables.slot(target).and_then(|slot| tables.birth(slot)));
                targets.push(key.clone());
                Some(Handle { index: targets.len() as u32 - 1, generation: 0 })
            });
            columns.values.push(series);
        }
        Columns { targets, ..columns }
    }
}
