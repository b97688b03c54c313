//! Keeps the records that are not in play, for a world with no store: unloaded entities and containers,
//! players who are away, and unreadable records.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
};

use crate::{
    place::Container,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError, read_all},
};

/// An in-memory `Store` with no epoch rules, since nothing else can write to it. A claimed record stays here
/// until `take` removes it.
#[derive(Debug, Clone, Default)]
pub(crate) struct UnloadedRecords {
    /// The records by key. A save shares the map.
    pub(crate) records: Arc<BTreeMap<String, Arc<Record>>>,
    /// The key of each record, under its parent, and under its carrier or container.
    index: BTreeSet<(Heading, String)>,
    /// While changes can be undone: each changed key with its previous record, oldest first.
    undo: Option<Vec<(String, Option<Arc<Record>>)>>,
}

/// What a store adds to the entities in play to make the whole world.
#[cfg(feature = "files")]
#[derive(Debug)]
pub(crate) struct NotInPlay {
    /// The records by key.
    pub(crate) records: Arc<BTreeMap<String, Arc<Record>>>,
    /// The resources in play that are only copies of another worker's, so that `records` has the real ones.
    pub(crate) mirrored: Vec<crate::ledger::Slot>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Heading {
    Parent(String),
    Carrier(String),
    /// A scope key and a container id.
    Container(String, String),
}

fn headings(record: &Record) -> impl Iterator<Item = (Heading, String)> {
    let place = match record.carrier_key.is_empty() {
        true => Heading::Container(record.scope_key.clone(), record.container_id.clone()),
        false => Heading::Carrier(record.carrier_key.clone()),
    };
    let parent =
        (!record.parent_key.is_empty()).then(|| Heading::Parent(record.parent_key.clone()));
    parent.into_iter().chain([place]).map(|heading| (heading, record.key.clone()))
}

impl UnloadedRecords {
    pub(crate) fn put(&mut self, record: Record) {
        self.take(&record.key);
        self.index.extend(headings(&record));
        Arc::make_mut(&mut self.records).insert(record.key.clone(), record.into());
    }

    pub(crate) fn take(&mut self, key: &str) {
        if let Some(undo) = &mut self.undo {
            undo.push((key.to_owned(), self.records.get(key).cloned()));
        }
        if self.records.contains_key(key)
            && let Some(record) = Arc::make_mut(&mut self.records).remove(key)
        {
            headings(&record).for_each(|entry| _ = self.index.remove(&entry));
        }
    }

    /// Clears the undo log, and sets whether further changes are logged for [`undo`](Self::undo).
    pub(crate) fn set_undoable(&mut self, is_undoable: bool) {
        self.undo = is_undoable.then(Vec::new);
    }

    pub(crate) fn undo(&mut self) {
        for (key, before) in self.undo.take().unwrap_or_default().into_iter().rev() {
            match before {
                Some(record) => self.put(Arc::unwrap_or_clone(record)),
                None => self.take(&key),
            }
        }
    }

    /// Returns copies of the selected records, in the order of their keys.
    pub(crate) fn select(&mut self, select: Select<'_>) -> Vec<Record> {
        // `UnloadedRecords` never fails.
        read_all(self, select).unwrap_or_default()
    }

    /// Clears every reference to this key.
    pub(crate) fn forget_target(&mut self, key: &str) {
        let refers = |record: &&Arc<Record>| record.references.iter().any(|link| link.key == key);
        for record in Vec::from_iter(self.records.values().filter(refers).cloned()) {
            let mut record = Arc::unwrap_or_clone(record);
            let links = record.references.iter_mut().filter(|link| link.key == key);
            links.for_each(|link| link.key.clear());
            self.put(record);
        }
    }

    fn under(&self, headings: impl Iterator<Item = Heading>) -> BTreeSet<&String> {
        let keys = headings.flat_map(|heading| {
            let entries = self.index.range((heading.clone(), String::new())..);
            entries.take_while(move |entry| entry.0 == heading).map(|(_, key)| key)
        });
        keys.collect()
    }
}

impl Store for UnloadedRecords {
    fn read_after(
        &mut self,
        select: Select<'_>,
        key: &str,
        visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
    ) -> Result<(), StoreError> {
        let heading = |container: &Container| {
            Heading::Container(container.scope().into(), container.id().into())
        };
        let keys = match select {
            Select::Keys(keys) => keys.iter().collect(),
            Select::ChildrenOf(keys) => self.under(keys.iter().cloned().map(Heading::Parent)),
            Select::CarriedBy(keys) => self.under(keys.iter().cloned().map(Heading::Carrier)),
            Select::InContainers(all) | Select::UnownedIn(all) => {
                self.under(all.iter().map(heading))
            }
            _ => self.records.keys().collect(),
        };
        let later = keys.into_iter().filter(|found| ***found > *key);
        let records = later.filter_map(|key| self.records.get(key));
        let _ = records
            .filter(|record| match select {
                Select::UnownedIn(_) => !record.owned,
                Select::InScope(scope) => record.scope_key == scope,
                _ => true,
            })
            .try_for_each(|record| visit(Record::clone(record)));
        Ok(())
    }

    fn claim(&mut self, claims: &[Claim<'_>]) -> Result<Vec<Epoch>, StoreError> {
        Ok(claims.iter().map(|claim| claim.seen.map_or(Epoch::FIRST, |seen| seen.0)).collect())
    }

    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        checkpoint.saves.iter().for_each(|record| self.put(record.clone()));
        checkpoint.deletes.iter().for_each(|(key, _)| self.take(key));
        Ok(())
    }

    fn import(
        &mut self,
        _: &mut dyn Iterator<Item = Result<Record, StoreError>>,
    ) -> Result<Imported, StoreError> {
        Err(StoreError::backend("a world with no store imports nothing"))
    }

    fn purge(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
}
