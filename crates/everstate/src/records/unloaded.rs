//! The records of a world with no store that are not in play: unloaded entities and containers,
//! players who are away, and what cannot be read.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
};

use crate::{
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError},
};

/// As a store it has no rules for epochs, since nothing else can write to it. A record stays here
/// when it is claimed, until it is taken.
#[derive(Debug, Clone, Default)]
pub(crate) struct UnloadedRecords {
    /// By key. A save shares it.
    pub(crate) records: Arc<BTreeMap<String, Arc<Record>>>,
    /// Each with the key of a record.
    index: BTreeSet<(Heading, String)>,
    /// What each key had before each change, while changes can be undone.
    undo: Option<Vec<(String, Option<Arc<Record>>)>>,
}

/// What a store adds to the entities in play to make the whole world.
#[cfg(feature = "files")]
#[derive(Debug)]
pub(crate) struct NotInPlay {
    /// By key.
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

    /// Forgets the changes so far, and says whether [`undo`](Self::undo) is to take back those from now on.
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

    /// Copies of the chosen records, in the order of their keys.
    pub(crate) fn select(&mut self, select: Select<'_>) -> Vec<Record> {
        // `UnloadedRecords` never fails.
        super::fetch::read_all(self, select).unwrap_or_default()
    }

    /// Has the references to this key be to nothing.
    pub(crate) fn forget_target(&mut self, key: &str) {
        let refers = |record: &&Arc<Record>| record.references.iter().any(|it| it.key == key);
        for record in Vec::from_iter(self.records.values().filter(refers).cloned()) {
            let mut record = Arc::unwrap_or_clone(record);
            record.references.iter_mut().filter(|it| it.key == key).for_each(|it| it.key.clear());
            self.put(record);
        }
    }

    fn under(&self, headings: impl Iterator<Item = Heading>) -> BTreeSet<&String> {
        let keys = headings.flat_map(|heading| {
            let entries = self.index.range((heading.clone(), String::new())..);
            entries.take_while(move |it| it.0 == heading).map(|it| &it.1)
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
        let keys = match select {
            Select::Keys(keys) => keys.iter().collect(),
            Select::ChildrenOf(keys) => self.under(keys.iter().cloned().map(Heading::Parent)),
            Select::CarriedBy(keys) => self.under(keys.iter().cloned().map(Heading::Carrier)),
            Select::InContainers(all) | Select::UnownedIn(all) => self
                .under(all.iter().map(|it| Heading::Container(it.scope().into(), it.id().into()))),
            _ => self.records.keys().collect(),
        };
        let records =
            keys.into_iter().filter(|it| ***it > *key).filter_map(|it| self.records.get(it));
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
        Ok(claims.iter().map(|claim| claim.seen.map_or(Epoch::FIRST, |it| it.0)).collect())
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
