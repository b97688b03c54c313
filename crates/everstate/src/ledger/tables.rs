//! The ledger's data.

use std::{collections::BTreeMap, num::NonZeroU32, sync::Arc};

use super::{
    Key, LivePlacement, Presence, Relations, Row, Slot,
    column::{Column, Stamping},
    component_sets::{ComponentSets, SetId},
    paged::Paged,
    row::Lineage,
};
use crate::{
    Handle, Role, Tick,
    place::Places,
    record::Epoch,
    schema::{ComponentId, FieldId, Schema},
    value::Encoded,
};

/// Where one value is kept.
#[derive(Debug, Clone, Copy)]
pub(super) struct Site {
    pub(super) slot: Slot,
    pub(super) field: FieldId,
    /// The row in the field's column.
    pub(super) place: usize,
}

#[derive(Debug)]
pub(crate) struct Tables {
    pub(crate) schema: Arc<Schema>,
    pub(crate) geography: Arc<Places>,
    pub(super) rows: Paged<Row>,
    pub(super) relations: Paged<Relations>,
    pub(super) epochs: Paged<Epoch>,
    pub(super) placements: Paged<LivePlacement>,
    pub(super) lineages: Paged<Option<Lineage>>,
    /// The keys of removed entities that are still referred to, until those references are redirected.
    pub(crate) aliases: BTreeMap<Handle, Key>,
    /// By a handle's index: its generation and its slot.
    pub(super) slots: Paged<(u32, Option<Slot>)>,
    pub(super) sets: ComponentSets,
    /// By component, then by slot: one more than the row of its values in the component's columns.
    pub(super) places: Vec<Paged<Option<NonZeroU32>>>,
    pub(super) columns: Vec<Column>,
    pub(crate) slot_count: u32,
}

impl Tables {
    pub(super) fn new(schema: Arc<Schema>, geography: Arc<Places>, role: Role) -> Self {
        let components = schema.components().len();
        let columns =
            schema.fields().map(|(_, field)| Column::new(field, Stamping::of(field, role)));
        Self {
            geography,
            rows: Paged::filled_with(Row::VACANT),
            relations: Paged::filled_with(Relations::NONE),
            epochs: Paged::filled_with(Epoch::FIRST),
            placements: Paged::default(),
            lineages: Paged::default(),
            aliases: BTreeMap::new(),
            slots: Paged::default(),
            sets: ComponentSets::default(),
            places: (0..components).map(|_| Paged::default()).collect(),
            columns: columns.collect(),
            slot_count: 0,
            schema,
        }
    }

    /// Returns a snapshot of the entities and their persisted values, for another thread to read. It costs a
    /// pointer for each column, and then a copy of each page that is written while the cut lives.
    pub(crate) fn cut(&mut self) -> Self {
        let columns = self.columns.iter_mut().zip(self.schema.fields());
        let columns = columns.map(
            |(column, (_, field))| if field.persist { column.share() } else { Column::default() },
        );
        Self {
            schema: self.schema.clone(),
            geography: self.geography.clone(),
            rows: self.rows.share(),
            relations: self.relations.share(),
            epochs: self.epochs.share(),
            placements: self.placements.share(),
            lineages: self.lineages.share(),
            aliases: self.aliases.clone(),
            slots: self.slots.share(),
            sets: self.sets.share(),
            places: self.places.iter_mut().map(Paged::share).collect(),
            columns: columns.collect(),
            slot_count: self.slot_count,
        }
    }

    #[inline]
    pub(crate) fn row(&self, slot: Slot) -> &Row {
        self.rows.get(slot.index())
    }

    #[inline]
    pub(crate) fn relations(&self, slot: Slot) -> &Relations {
        self.relations.get(slot.index())
    }

    pub(crate) fn epoch(&self, slot: Slot) -> Epoch {
        *self.epochs.get(slot.index())
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = (Slot, &Row)> {
        (1..=self.slot_count).filter_map(Slot::new).map(|slot| (slot, self.row(slot)))
    }

    /// The slot of an entity that is present or absent.
    #[inline]
    pub(crate) fn slot(&self, handle: Handle) -> Option<Slot> {
        let &(generation, slot) = self.slots.get(handle.index as usize);
        slot.filter(|_| generation == handle.generation)
    }

    #[inline]
    pub(crate) fn present(&self, handle: Handle) -> Option<Slot> {
        self.slot(handle).filter(|&slot| self.row(slot).presence == Presence::Present)
    }

    pub(crate) fn key_of(&self, handle: Handle) -> Option<&Key> {
        let alias = || self.aliases.get(&handle);
        self.slot(handle).map_or_else(alias, |slot| self.row(slot).key.as_ref())
    }

    /// Returns the row of an entity's values in a component's columns.
    #[inline]
    pub(crate) fn place(&self, slot: Slot, component: ComponentId) -> Option<usize> {
        self.places[component.index()].get(slot.index()).map(|row| row.get() as usize - 1)
    }

    #[inline]
    pub(crate) fn has(&self, slot: Slot, component: ComponentId) -> bool {
        self.place(slot, component).is_some()
    }

    /// Yields the entity's components, in the order of their names.
    pub(crate) fn components(&self, slot: Slot) -> impl Iterator<Item = ComponentId> {
        self.component_list(slot).iter().copied()
    }

    /// Like [`components`](Self::components), as a slice.
    #[inline]
    pub(crate) fn component_list(&self, slot: Slot) -> &[ComponentId] {
        self.sets.get(self.sets.id(slot))
    }

    /// Two entities have the same id here if, and only if, they have the same components.
    #[inline]
    pub(crate) fn component_set(&self, slot: Slot) -> SetId {
        self.sets.id(slot)
    }

    pub(crate) fn fields(&self, slot: Slot) -> impl Iterator<Item = FieldId> {
        self.components(slot).flat_map(|id| self.schema.component(id).fields())
    }

    #[inline(always)]
    pub(crate) fn value(&self, slot: Slot, field: FieldId) -> Option<Encoded<'_>> {
        let row = self.place(slot, self.schema.field(field).component)?;
        Some(self.columns[field.index()].get(row))
    }

    /// Brings the values of these entities into the CPU's cache. In loops this short the processor overlaps
    /// many cache misses, whereas publishing waits for them one at a time.
    pub(crate) fn prefetch(&self, entities: &[Handle], component: ComponentId) {
        let row_of = |&entity: &Handle| self.place(self.slot(entity)?, component);
        std::hint::black_box(entities.iter().filter_map(row_of).fold(0, |sum, row| sum ^ row));
        for field in self.schema.component(component).fields() {
            let column = &self.columns[field.index()];
            std::hint::black_box(
                entities.iter().filter_map(row_of).fold(0, |sum, row| sum ^ column.probe(row)),
            );
        }
    }

    #[inline]
    pub(crate) fn changed_at(&self, slot: Slot, field: FieldId) -> Option<Tick> {
        let row = self.place(slot, self.schema.field(field).component)?;
        Some(self.columns[field.index()].changed_at(row))
    }

    /// Like [`changed_at`](Self::changed_at), if that is `since` or later. Most fields change seldom, and are then
    /// ruled out with no look at the entity.
    #[inline]
    pub(crate) fn changed_since(&self, slot: Slot, field: FieldId, since: Tick) -> Option<Tick> {
        if self.columns[field.index()].last_change() < since {
            return None;
        }
        self.changed_at(slot, field).filter(|&at| at >= since)
    }

    /// Yields the entity's ancestors, starting with its parent. The ledger never lets them form a cycle.
    pub(crate) fn ancestors(&self, slot: Slot) -> impl Iterator<Item = Slot> {
        std::iter::successors(self.relations(slot).parent, |&parent| self.relations(parent).parent)
    }
}
