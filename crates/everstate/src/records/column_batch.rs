//! The column batch: saved entities of one shape, which are known to be readable. Nothing else is spawned.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Checked, Columns, Group, KeyRuns, Likeness, PlaceTraits, Sparse};
use crate::{
    Handle,
    ledger::{Birth, Key, UnknownData},
    place::Container,
    record::Epoch,
    schema::PrefabId,
    value::Series,
};

/// This build's id for each prefab of a save, if the build has that prefab.
pub(super) type PrefabIds = Arc<[Option<PrefabId>]>;

#[derive(Debug, Default)]
pub(crate) struct ColumnBatch {
    pub(crate) likeness: Arc<Likeness>,
    pub(crate) columns: Columns,
    /// Set if the columns are just as this build would save them, so that they can stand for their records.
    pub(crate) group: Option<Arc<Group>>,
    /// With no group there are none, and `columns` has this build's ids.
    pub(super) prefab_ids: Option<PrefabIds>,
    epochs: Sparse<Epoch>,
    births: Sparse<Birth>,

    unknown_data: Sparse<Box<UnknownData>>,
}

/// The entities of one load, in batches. Each parent comes before its children.
#[derive(Debug, Clone, Default)]
pub(crate) struct SavedEntities {
    batches: Vec<Arc<ColumnBatch>>,
    /// Each entity's batch and row.
    order: Vec<(u32, u32)>,
}

/// One row of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SavedEntity<'a> {
    pub(crate) batch: &'a ColumnBatch,
    /// The index of the batch in its load.
    pub(super) batch_index: usize,
    pub(crate) row: usize,
}

impl ColumnBatch {
    pub(super) fn of_group(
        likeness: Arc<Likeness>,
        columns: Columns,
        group: Arc<Group>,
        prefab_ids: PrefabIds,
    ) -> Self {
        Self {
            likeness,
            columns,
            group: Some(group),
            prefab_ids: Some(prefab_ids),
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn prefab(&self, row: usize) -> Option<PrefabId> {
        let saved = *self.columns.prefabs.get(row)?;
        self.prefab_ids.as_ref().map_or(Some(saved), |ids| *ids.get(usize::from(saved.0))?)
    }

    /// The key that a link's target stands for, and the birth that the reference gives.
    #[inline]
    pub(super) fn target(&self, target: Handle) -> Option<(&Key, Option<Birth>)> {
        let index = target.index as usize;
        Some((self.columns.targets.get(index)?, self.columns.target_births.get(index).copied()))
    }

    /// Adds a record that has this batch's likeness and container, and returns its row.
    fn push(&mut self, record: Checked) -> usize {
        let (row, columns) = (self.columns.len(), &mut self.columns);
        let parse = |key: &str| (!key.is_empty()).then(|| Key::parse(key));
        columns.keys.push(Key::parse(&record.key));
        columns.parents.set(row, parse(&record.parent_key));
        columns.carriers.set(row, parse(&record.carrier_key));
        columns.prefabs.set(row, record.prefab);
        columns.poses.extend(record.motion.pose);
        columns.velocities.extend(record.motion.velocity);
        columns.values.resize_with(record.values.len(), Series::default);
        let keys = &record.unknown_data.keys;
        for (series, value) in columns.values.iter_mut().zip(&record.values) {
            series.push(value.get(), |target| {
                let Some(key) = parse(keys.key(target)) else {
                    return Handle::NONE;
                };
                columns.target_births.set(columns.targets.len(), keys.birth(target));
                columns.targets.push(key);
                Handle { index: columns.targets.len() as u32 - 1, generation: 0 }
            });
        }
        self.epochs.set(row, Some(record.epoch).filter(|&epoch| epoch != Epoch::FIRST));
        self.births.set(row, record.birth);
        self.unknown_data
            .set(row, (!record.unknown_data.is_empty()).then(|| record.unknown_data.into()));
        row
    }
}

impl SavedEntities {
    /// Sorts records into batches, and keeps their order.
    pub(crate) fn of_records(records: Vec<Checked>) -> Self {
        let (mut batches, mut indices) = (Vec::<ColumnBatch>::new(), HashMap::default());
        let mut order = Vec::with_capacity(records.len());
        for mut record in records {
            let shape = (std::mem::take(&mut record.likeness), record.container.clone());
            let index = *indices.entry(shape).or_insert_with_key(|(likeness, container)| {
                let columns = Columns { container: container.clone(), ..Columns::default() };
                batches.push(ColumnBatch {
                    likeness: likeness.clone().into(),
                    columns,
                    ..ColumnBatch::default()
                });
                batches.len() - 1
            });
            order.push((index as u32, batches[index].push(record) as u32));
        }
        Self { batches: batches.into_iter().map(Arc::new).collect(), order }
    }

    /// Orders the entities of these batches. Fails, and gives them back, unless every family in them is whole.
    pub(crate) fn of_families(batches: Vec<ColumnBatch>) -> Result<Self, Vec<ColumnBatch>> {
        let rows = (0..).zip(&batches).flat_map(|(index, batch)| {
            (0..batch.columns.len() as u32).map(move |row| (index, row))
        });
        let anchor =
            |(index, row): (u32, u32)| batches[index as usize].columns.anchor(row as usize);
        let (mut order, below): (Vec<_>, Vec<_>) =
            rows.partition(|&entity| anchor(entity).is_none());
        let total = order.len() + below.len();
        if !below.is_empty() {
            let mut keys = KeyRuns::default();
            (0..).zip(&batches).for_each(|(index, batch)| keys.insert(&batch.columns.keys, &index));
            let link = |entity| {
                keys.get(anchor(entity)?).map(|(&index, row)| ((index, row as u32), entity))
            };
            let mut links = Vec::from_iter(below.into_iter().filter_map(link));
            links.sort_unstable();
            let mut next = 0;
            while let Some(&parent) = order.get(next).filter(|_| order.len() < total) {
                let children = links[links.partition_point(|link| link.0 < parent)..].iter();
                order.extend(children.take_while(|link| link.0 == parent).map(|link| link.1));
                next += 1;
            }
        }
        match order.len() == total {
            true => Ok(Self { batches: batches.into_iter().map(Arc::new).collect(), order }),
            false => Err(batches),
        }
    }

    /// Adds the entities of `later` after these.
    pub(crate) fn append(&mut self, mut later: Self) {
        let first = self.batches.len() as u32;
        self.order.extend(later.order.iter().map(|&(index, row)| (first + index, row)));
        self.batches.append(&mut later.batches);
    }

    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub(crate) fn batches(&self) -> &[Arc<ColumnBatch>] {
        &self.batches
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Option<SavedEntity<'_>> {
        let (batch_index, row) =
            self.order.get(index).map(|&(index, row)| (index as usize, row as usize))?;
        Some(SavedEntity { batch: &self.batches[batch_index], batch_index, row })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = SavedEntity<'_>> + Clone {
        (0..).map_while(|index| self.get(index))
    }
}

impl<'a> SavedEntity<'a> {
    #[inline]
    pub(crate) fn key(self) -> &'a Key {
        &self.batch.columns.keys[self.row]
    }

    #[inline]
    pub(crate) fn likeness(self) -> &'a Likeness {
        &self.batch.likeness
    }

    /// The key of the entity's parent, or else of its carrier.
    #[inline]
    pub(crate) fn anchor(self) -> Option<&'a Key> {
        self.batch.columns.anchor(self.row)
    }

    /// Whether the entity is cargo or a part of cargo, and so is filed under no container.
    #[inline]
    pub(super) fn is_carried(self) -> bool {
        self.batch.columns.carriers.get(self.row).is_some()
    }

    /// The entity's container. For an entity that is carried, only the container's scope is meaningful.
    #[inline]
    pub(crate) fn container(self) -> &'a Container {
        &self.batch.columns.container
    }

    /// Whether the record says anything of where its entity is.
    #[inline]
    pub(super) fn is_placed(self) -> bool {
        let container = self.container();
        self.likeness().place != PlaceTraits::default()
            || !container.scope().is_empty()
            || !(container.id().is_empty() || self.is_carried())
    }

    #[inline]
    pub(super) fn epoch(self) -> Epoch {
        self.batch.epochs.get(self.row).copied().unwrap_or(Epoch::FIRST)
    }

    #[inline]
    pub(super) fn birth(self) -> Option<Birth> {
        self.batch.births.get(self.row).copied()
    }

    #[inline]
    pub(super) fn unknown_data(self) -> Option<&'a UnknownData> {
        self.batch.unknown_data.get(self.row).map(|data| &**data)
    }
}
