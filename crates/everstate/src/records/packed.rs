//! Unloaded containers whose entities stay in column batches, which are far smaller and quicker than records.

use std::{collections::BTreeMap, sync::Arc};

use super::{ColumnBatch, KeyRuns, SavedEntities};
use crate::{ledger::Key, place::Container, record::Record, store::Select};

/// The packed entities of each container. Every family in it is whole, and every batch has its group.
pub(crate) type PackedContainers = BTreeMap<Container, Arc<SavedEntities>>;

/// Finds the packed entities by key.
#[derive(Debug, Default)]
pub(super) struct PackedIndex(KeyRuns<Arc<ColumnBatch>>);

impl PackedIndex {
    pub(super) fn insert(&mut self, entities: &SavedEntities) {
        entities.batches().iter().for_each(|batch| self.0.insert(&batch.columns.keys, batch));
    }

    pub(super) fn remove(&mut self, entities: &SavedEntities) {
        entities.batches().iter().for_each(|batch| self.0.remove(&batch.columns.keys));
    }

    pub(super) fn container_of(&self, key: &Key) -> Option<&Container> {
        Some(&self.0.get(key)?.0.columns.container)
    }

    /// Makes the selected records. `UnownedIn` selects none, since a load takes the batches themselves.
    pub(super) fn select(&self, packed: &PackedContainers, select: Select<'_>) -> Vec<Record> {
        let find = |key: &String| self.0.get(&Key::parse(key));
        let mut containers = match select {
            Select::Keys(keys) => {
                return keys
                    .iter()
                    .filter_map(find)
                    .filter_map(|(batch, row)| record(batch, row))
                    .collect();
            }
            Select::ChildrenOf(keys) | Select::CarriedBy(keys) => {
                keys.iter().filter_map(find).map(|(batch, _)| &batch.columns.container).collect()
            }
            Select::InContainers(containers) => containers.iter().collect(),
            Select::UnownedIn(_) => Vec::new(),
            Select::InScope(scope) => {
                packed.keys().filter(|container| container.scope() == scope).collect()
            }
            Select::All => packed.keys().collect(),
        };
        containers.sort();
        containers.dedup();
        let all = containers
            .into_iter()
            .filter_map(|container| packed.get(container))
            .flat_map(|entities| records(entities));
        let keys = match select {
            Select::ChildrenOf(keys) | Select::CarriedBy(keys) => {
                foldhash::HashSet::from_iter(keys)
            }
            _ => Default::default(),
        };
        let is_selected = |record: &Record| match select {
            Select::ChildrenOf(_) => keys.contains(&record.parent_key),
            Select::CarriedBy(_) => keys.contains(&record.carrier_key),
            Select::InContainers(_) => record.carrier_key.is_empty(),
            _ => true,
        };
        all.filter(is_selected).collect()
    }
}

pub(crate) fn records(entities: &SavedEntities) -> impl Iterator<Item = Record> {
    entities.iter().filter_map(|entity| record(entity.batch, entity.row))
}

/// Only columns whose values are far below the limits of a blob are given a group, so this never fails.
fn record(batch: &ColumnBatch, row: usize) -> Option<Record> {
    batch.columns.record(row, batch.group.as_ref()?).ok()
}
