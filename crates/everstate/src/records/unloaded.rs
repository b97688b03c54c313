//! Keeps the records that are not in play, for a world with no store: unloaded entities and containers,
//! players who are away, and unreadable records.

use std::{
    collections::{BTreeMap, BTreeSet, hash_map::Entry},
    ops::ControlFlow,
    sync::Arc,
};

use foldhash::HashMap;

use super::{
    SavedEntities, anchor_key,
    packed::{self, PackedContainers, PackedIndex},
};
use crate::{
    ledger::Key,
    place::Container,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Imported, Select, Store, StoreError, read_all},
};

/// An in-memory `Store` with no epoch rules, since nothing else can write to it. A claimed record stays here
/// until `take` removes it.
///
/// A container is **packed** for as long as it is only read, saved and loaded. Any other change to one of its
/// entities, or a record that is to be loaded with one, first turns all of them into records.
#[derive(Debug, Default)]
pub(crate) struct UnloadedRecords {
    shared: Unloaded,
    /// The key of each record, under its parent, and under its carrier or container.
    index: BTreeSet<(Heading, String)>,
    packed_index: PackedIndex,
    /// How many records would be loaded with each entity, as its parts or its cargo.
    dependents: HashMap<Key, usize>,
    /// While changes can be undone: what each one replaced, oldest first.
    undo: Option<Vec<Undo>>,
}

/// The records and the packed containers that are not in play, in a form that a save can share.
#[derive(Debug, Clone, Default)]
pub(crate) struct Unloaded {
    /// The records by key.
    pub(crate) records: Arc<BTreeMap<String, Arc<Record>>>,
    pub(crate) packed: Arc<PackedContainers>,
}

#[derive(Debug)]
enum Undo {
    Record(String, Option<Arc<Record>>),
    Packed(Container, Option<Arc<SavedEntities>>),
}

/// What a store adds to the entities in play to make the whole world.
#[cfg(feature = "files")]
#[derive(Debug)]
pub(crate) struct NotInPlay {
    pub(crate) unloaded: Unloaded,
    /// The resources in play that are only copies of another worker's, so that `unloaded` has the real ones.
    pub(crate) mirrored: Vec<crate::ledger::Slot>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Heading {
    Parent(String),
    Carrier(String),
    /// A scope key and a container id.
    Container(String, String),
}

impl Heading {
    fn of(container: &Container) -> Self {
        Self::Container(container.scope().into(), container.id().into())
    }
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

/// The key of the entity that a record is loaded with. A player is loaded only on request.
fn loaded_with(record: &Record) -> Option<Key> {
    let is_player = record.owned && record.parent_key.is_empty();
    Some(anchor_key(record)).filter(|key| !key.is_empty() && !is_player).map(|key| Key::parse(key))
}

impl UnloadedRecords {
    pub(crate) fn shared(&self) -> &Unloaded {
        &self.shared
    }

    pub(crate) fn contains(&self, key: &Key) -> bool {
        let records = &self.shared.records;
        self.packed_index.container_of(key).is_some()
            || (!records.is_empty() && records.contains_key(&key.to_string()))
    }

    /// Whether any record is to be loaded with this entity.
    pub(crate) fn has_dependents(&self, key: &Key) -> bool {
        self.dependents.contains_key(key)
    }

    /// How many records a container has that are not packed, without its cargo.
    pub(crate) fn count_records(&self, container: &Container) -> usize {
        self.under(std::iter::once(Heading::of(container))).len()
    }

    pub(crate) fn put(&mut self, record: Record) {
        for key in loaded_with(&record).into_iter().chain([Key::parse(&record.key)]) {
            self.unpack_container_of(&key);
        }
        self.set_record(record.key.clone(), Some(record.into()));
    }

    pub(crate) fn take(&mut self, key: &str) {
        self.unpack_container_of(&Key::parse(key));
        if self.shared.records.contains_key(key) {
            self.set_record(key.to_owned(), None);
        }
    }

    /// Removes the entities of a load, which have come into play.
    pub(crate) fn take_all(&mut self, entities: &SavedEntities) {
        let mut taken = 0;
        if let Some(first) = entities.batches().first().filter(|batch| batch.group.is_some()) {
            let container = &first.columns.container;
            match self.shared.packed.get(container) {
                Some(packed) if Arc::ptr_eq(&packed.batches()[0], first) => {
                    taken = packed.len();
                    self.set_packed(container.clone(), None);
                }
                // The root's batches come straight from a file.
                None if container.is_root() => {
                    taken =
                        entities.iter().take_while(|entity| entity.batch.group.is_some()).count()
                }
                _ => {}
            }
        }
        for entity in (taken..).map_while(|index| entities.get(index)) {
            self.take(&entity.key().to_string());
        }
    }

    /// Adds the entities of a container that has none packed yet. No record may have their keys or depend on them.
    pub(crate) fn put_packed(&mut self, container: Container, entities: SavedEntities) {
        self.set_packed(container, Some(entities.into()));
    }

    fn unpack_container_of(&mut self, key: &Key) {
        if let Some(container) = self.packed_index.container_of(key).cloned() {
            self.unpack(container);
        }
    }

    fn unpack(&mut self, container: Container) {
        for record in
            self.set_packed(container, None).iter().flat_map(|entities| packed::records(entities))
        {
            self.set_record(record.key.clone(), Some(record.into()));
        }
    }

    fn set_record(&mut self, key: String, new: Option<Arc<Record>>) {
        let records = Arc::make_mut(&mut self.shared.records);
        let old = records.remove(&key);
        if let Some(old) = &old {
            headings(old).for_each(|entry| _ = self.index.remove(&entry));
            if let Some(anchor) = loaded_with(old)
                && let Entry::Occupied(mut count) = self.dependents.entry(anchor)
            {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    count.remove();
                }
            }
        }
        if let Some(undo) = &mut self.undo {
            undo.push(Undo::Record(key.clone(), old));
        }
        if let Some(new) = new {
            self.index.extend(headings(&new));
            if let Some(anchor) = loaded_with(&new) {
                *self.dependents.entry(anchor).or_default() += 1;
            }
            records.insert(key, new);
        }
    }

    /// Returns the entities that the container had packed.
    fn set_packed(
        &mut self,
        container: Container,
        new: Option<Arc<SavedEntities>>,
    ) -> Option<Arc<SavedEntities>> {
        let packed = Arc::make_mut(&mut self.shared.packed);
        let old = packed.remove(&container);
        if let Some(old) = &old {
            self.packed_index.remove(old);
        }
        if let Some(undo) = &mut self.undo {
            undo.push(Undo::Packed(container.clone(), old.clone()));
        }
        if let Some(new) = new {
            self.packed_index.insert(&new);
            packed.insert(container, new);
        }
        old
    }

    /// Clears the undo log, and sets whether further changes are logged for [`undo`](Self::undo).
    pub(crate) fn set_undoable(&mut self, is_undoable: bool) {
        self.undo = is_undoable.then(Vec::new);
    }

    pub(crate) fn undo(&mut self) {
        for undo in self.undo.take().unwrap_or_default().into_iter().rev() {
            match undo {
                Undo::Record(key, before) => self.set_record(key, before),
                Undo::Packed(container, before) => _ = self.set_packed(container, before),
            }
        }
    }

    /// What [`undo`](Self::undo) would leave.
    #[cfg(feature = "files")]
    pub(crate) fn as_if_undone(&self) -> Unloaded {
        let mut all = self.shared().clone();
        for undo in self.undo.iter().flatten().rev() {
            let (records, packed) = (&mut all.records, &mut all.packed);
            match undo {
                Undo::Record(key, Some(old)) => {
                    _ = Arc::make_mut(records).insert(key.clone(), old.clone())
                }
                Undo::Record(key, None) => _ = Arc::make_mut(records).remove(key),
                Undo::Packed(at, Some(old)) => {
                    _ = Arc::make_mut(packed).insert(at.clone(), old.clone())
                }
                Undo::Packed(at, None) => _ = Arc::make_mut(packed).remove(at),
            }
        }
        all
    }

    /// Returns copies of the selected records, in the order of their keys.
    pub(crate) fn select(&mut self, select: Select<'_>) -> Vec<Record> {
        // `UnloadedRecords` never fails.
        read_all(self, select).unwrap_or_default()
    }

    /// Clears every reference to the entity that had this key.
    pub(crate) fn forget_target(&mut self, key: &str) {
        let parsed = Key::parse(key);
        let refers = |entities: &SavedEntities| {
            entities.batches().iter().any(|batch| batch.columns.targets.contains(&parsed))
        };
        let packed = self.shared.packed.iter().filter(|(_, entities)| refers(entities));
        for container in Vec::from_iter(packed.map(|(container, _)| container.clone())) {
            self.unpack(container);
        }
        let refers = |record: &&Arc<Record>| record.references.iter().any(|link| link.key == key);
        for record in Vec::from_iter(self.shared.records.values().filter(refers).cloned()) {
            let mut record = Arc::unwrap_or_clone(record);
            let links = record
                .references
                .iter_mut()
                .filter(|link| link.key == key && link.entry != crate::record::TO_KEY);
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
        let keys = match select {
            Select::Keys(keys) => keys.iter().collect(),
            Select::ChildrenOf(keys) => self.under(keys.iter().cloned().map(Heading::Parent)),
            Select::CarriedBy(keys) => self.under(keys.iter().cloned().map(Heading::Carrier)),
            Select::InContainers(all) | Select::UnownedIn(all) => {
                self.under(all.iter().map(Heading::of))
            }
            _ => self.shared.records.keys().collect(),
        };
        let later = keys.into_iter().filter(|found| ***found > *key);
        let records =
            later.filter_map(|key| self.shared.records.get(key)).filter(|record| match select {
                Select::UnownedIn(_) => !record.owned,
                Select::InScope(scope) => record.scope_key == scope,
                _ => true,
            });
        let mut packed = self.packed_index.select(&self.shared.packed, select);
        packed.retain(|record| *record.key > *key);
        packed.sort_by(|a, b| a.key.cmp(&b.key));
        packed.dedup_by(|a, b| a.key == b.key);
        let (mut records, mut packed) = (records.peekable(), packed.into_iter().peekable());
        let mut merged = std::iter::from_fn(|| {
            let is_next = |first: &Record| records.peek().is_none_or(|other| first.key < other.key);
            packed.next_if(is_next).or_else(|| records.next().map(|record| Record::clone(record)))
        });
        let _ = merged.try_for_each(visit);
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
