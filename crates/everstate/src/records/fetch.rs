//! Reads, checks and claims records. With a store, it runs on the store's thread.

mod by_key;
mod claiming;
mod refiling;

use std::mem;

use foldhash::{HashMap, HashSet};

pub(crate) use self::{
    by_key::{KeyFetch, Lookup},
    claiming::Found,
    refiling::{Refiler, SMALL_WORLD, note_chunk_size},
};
use super::{Checker, Fetched, Resources, Unbatched, anchor_key, is_destroyed};
use crate::{
    clock::{CLOCK_KEY, SavedClock},
    evolution::Unreadable,
    place::{Container, Places},
    record::Record,
    schema::{SINGLETON_PREFIX, Schema},
    store::{Select, Store, StoreError, WORLD_KEY, any_record_remains, read_all},
};

/// How often a load starts over because another writer got in between its read and its claim.
const ATTEMPTS: usize = 5;

#[derive(Debug)]
pub(crate) enum FetchRequest {
    Key(KeyFetch),
    /// Containers to load. The public world's root must be requested alone.
    Containers(Vec<Container>),
    Scenes(Vec<String>),
    /// The keys that a rewind has written or recalled, and the containers that have been read.
    Returning(Vec<String>, HashSet<Container>),
}

impl FetchRequest {
    pub(crate) fn refuse(self, error: StoreError) -> FetchReply {
        match self {
            Self::Key(fetch) => FetchReply::Key(fetch.key, Err(error)),
            Self::Containers(containers) => FetchReply::Containers(containers, Err(error)),
            Self::Scenes(keys) => FetchReply::Scenes(keys, Err(error)),
            Self::Returning(keys, _) => FetchReply::Returned(keys, Err(error)),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Returned {
    pub(crate) families: Vec<Fetched>,
    /// The keys that have no record.
    pub(crate) missing: Vec<String>,
}

/// The answer to a [`FetchRequest`], with one `Fetched` for each container or key.
#[derive(Debug)]
pub(crate) enum FetchReply {
    Key(String, Result<Lookup, StoreError>),
    Containers(Vec<Container>, Result<Vec<Fetched>, StoreError>),
    Scenes(Vec<String>, Result<Vec<Fetched>, StoreError>),
    Returned(Vec<String>, Result<Returned, StoreError>),
    /// Families that another worker has handed over. No request precedes this reply.
    Arrivals(Vec<Fetched>),
}

impl FetchReply {
    pub(crate) fn fetched(&self) -> &[Fetched] {
        match self {
            Self::Key(_, Ok(Lookup::Here(fetched))) => std::slice::from_ref(&**fetched),
            Self::Containers(_, Ok(all)) | Self::Scenes(_, Ok(all)) | Self::Arrivals(all) => all,
            Self::Returned(_, Ok(returned)) => &returned.families,
            _ => &[],
        }
    }
}

pub(crate) struct Fetcher<'a> {
    pub(crate) store: &'a mut dyn Store,
    pub(crate) schema: &'a Schema,
    pub(crate) geography: &'a Places,
    /// Whether this process has the entity with a key already, so that its record is out of date.
    pub(crate) is_held: &'a dyn Fn(&str) -> bool,
    /// Whether this process is giving up an entity that it still has, so that another worker may have written
    /// its record. The carrier of such an entity fails to load with [`StoreError::Changed`].
    pub(crate) is_leaving: &'a dyn Fn(&str) -> bool,
    /// Whether a key counts for `is_held` only until the session hears that its delete has committed.
    pub(crate) is_deleted: &'a dyn Fn(&str) -> bool,
    /// Whether this process is a worker of a cluster, so that records may have handovers.
    pub(crate) is_worker: bool,
    /// The keys to release. The keys of a failed claim are added, since the claim may have taken effect.
    pub(crate) unused: &'a mut HashSet<String>,
}

impl Fetcher<'_> {
    pub(crate) fn answer(&mut self, request: FetchRequest) -> FetchReply {
        match request {
            FetchRequest::Key(fetch) => {
                let lookup = self.by_key(&fetch, true);
                FetchReply::Key(fetch.key, lookup)
            }
            FetchRequest::Containers(containers) => {
                let fetched = match containers.iter().any(Container::is_root) {
                    true => self.root().map(|fetched| vec![fetched]),
                    false => self.retrying(|this| {
                        let loads = this.contents(&containers)?;
                        this.claim(loads)
                    }),
                };
                FetchReply::Containers(containers, fetched)
            }
            FetchRequest::Scenes(keys) => {
                let fetched = self.retrying(|this| this.scenes(&keys));
                FetchReply::Scenes(keys, fetched)
            }
            FetchRequest::Returning(keys, containers) => {
                let returned = self.retrying(|this| this.returning(&keys, &containers));
                FetchReply::Returned(keys, returned)
            }
        }
    }

    /// Loads the resources, and the contents of the public world's root.
    pub(crate) fn root(&mut self) -> Result<Fetched, StoreError> {
        self.retrying(|this| {
            let is_store_empty = this.is_store_empty()?;
            let keys = Resources::keys(this.schema);
            let mut load = this.contents(&[Container::root()])?.remove(0);
            load.records.retain(|record| !keys.contains(&record.key) && record.key != WORLD_KEY);
            let (mut resources, clock) = this.resources()?;
            let is_resource = |record: &mut Record| record.key.starts_with(SINGLETON_PREFIX);
            resources.extend(load.records.extract_if(.., is_resource));
            let mut resources = match Resources::sort(resources, this.schema) {
                Ok(resources) => resources,
                // Nothing is claimed for a world that is not going to open.
                Err(cause) => {
                    return Ok(Fetched { unreadable_resource: Some(cause), ..Fetched::default() });
                }
            };
            load.records.append(&mut resources.records);
            load.vacant = mem::take(&mut resources.vacant);
            let mut fetched = this.claim_records(vec![load])?.remove(0);
            resources.settle(&mut fetched, this.schema);
            Ok(Fetched { is_store_empty, clock, ..fetched.into_batches() })
        })
    }

    /// Reads the resources for which `is_wanted` returns true, without claiming them.
    pub(crate) fn mirror(
        &mut self,
        mut is_wanted: impl FnMut(&Record) -> bool,
    ) -> Result<Fetched, StoreError> {
        let mut fetched =
            Unbatched { is_store_empty: self.is_store_empty()?, ..Unbatched::default() };
        let mut checker = Checker::new(self.schema);
        for record in self.resources()?.0 {
            match is_wanted(&record).then(|| checker.candidate(&record)) {
                Some(Ok(checked)) if checked.singleton == self.schema.singleton(&record.key) => {
                    fetched.entities.push(checked);
                }
                Some(Err(cause)) => fetched.unreadable_resource = Some(cause),
                _ => {}
            }
        }
        Ok(fetched.into_batches())
    }

    /// Loads each of these records with all of its descendants, except players.
    pub(crate) fn families(&mut self, roots: Vec<Record>) -> Result<Vec<Fetched>, StoreError> {
        let mut loads = Vec::from_iter(roots.into_iter().map(Found::of_root));
        self.descend(&mut loads, true)?;
        self.claim(loads)
    }

    pub(crate) fn read(&mut self, select: Select<'_>) -> Result<Vec<Record>, StoreError> {
        read_all(self.store, select)
    }

    /// Reads the records of the resources, and that of the world's clock.
    fn resources(&mut self) -> Result<(Vec<Record>, Option<SavedClock>), StoreError> {
        let mut keys = Resources::keys(self.schema);
        keys.push(CLOCK_KEY.to_owned());
        let mut records = self.read(Select::Keys(&keys))?;
        let clock = records.extract_if(.., |record| record.key == CLOCK_KEY).last();
        Ok((records, clock.as_ref().and_then(SavedClock::of)))
    }

    fn is_store_empty(&mut self) -> Result<bool, StoreError> {
        Ok(!any_record_remains(self.store, Select::All, |_| false)?)
    }

    fn contents(&mut self, containers: &[Container]) -> Result<Vec<Found>, StoreError> {
        let indices = HashMap::from_iter(containers.iter().map(Container::identity).zip(0usize..));
        let mut loads = Vec::from_iter(containers.iter().map(|_| Found::default()));
        // An unreadable part stays in its old container when its parent moves, so parts are found through
        // their parents. The root container skips that second read.
        let (asks_for_parts, mut parts) = (!containers.iter().any(Container::is_root), Vec::new());
        for record in self.read(Select::UnownedIn(containers))? {
            match indices.get(&record.container_identity()) {
                Some(&index) if record.scene_id != 0 || (self.is_held)(&record.key) => {
                    loads[index].away.insert(record.key);
                }
                Some(&index) if asks_for_parts && !record.parent_key.is_empty() => {
                    parts.push((index, record))
                }
                Some(&index) => loads[index].records.push(record),
                None => {}
            }
        }
        self.descend(&mut loads, asks_for_parts)?;
        if !parts.is_empty() {
            let found = loads.iter().flat_map(|load| &load.records).map(|record| &record.key);
            let found = HashSet::from_iter(found);
            parts.retain(|(_, part)| !found.contains(&part.key));
        }
        // The remaining parts have no parent in these containers.
        if !parts.is_empty() {
            parts.into_iter().for_each(|(index, part)| loads[index].records.push(part));
            self.descend(&mut loads, false)?;
        }
        Ok(loads)
    }

    fn scenes(&mut self, keys: &[String]) -> Result<Vec<Fetched>, StoreError> {
        let records = self.read(Select::Keys(keys))?.into_iter();
        let mut records = HashMap::from_iter(records.map(|record| (record.key.clone(), record)));
        let load = |key: &String| match records.remove(key) {
            _ if (self.is_held)(key) => Found::default(),
            None => Found { vacant: vec![key.clone()], ..Found::default() },
            Some(record) if is_destroyed(&record) => {
                Found { is_destroyed: true, ..Found::default() }
            }
            Some(record) => Found::of_root(record),
        };
        let mut loads = Vec::from_iter(keys.iter().map(load));
        self.descend(&mut loads, true)?;
        self.claim(loads)
    }

    /// Loads the families whose roots have these sorted keys, if a load of these containers would bring them.
    fn returning(
        &mut self,
        keys: &[String],
        containers: &HashSet<Container>,
    ) -> Result<Returned, StoreError> {
        let mut roots = self.read(Select::Keys(keys))?;
        let is_missing =
            |key: &&String| roots.binary_search_by(|record| record.key.cmp(key)).is_err();
        let missing = keys.iter().filter(is_missing).cloned().collect();
        roots.retain(|record| {
            let is_plain =
                !record.owned && record.scene_id == 0 && !record.key.starts_with(SINGLETON_PREFIX);
            is_plain
                && record.parent_key.is_empty()
                && record.container().is_some_and(|container| containers.contains(&container))
                && !(self.is_held)(&record.key)
        });
        Ok(Returned { families: self.families(roots)?, missing })
    }

    /// Adds the descendants of each load's records, at any depth. Parts are filed under their parent's container
    /// or carrier, so `asks_for_parts` is needed only if the first records were not read by container.
    pub(crate) fn descend(
        &mut self,
        loads: &mut [Found],
        mut asks_for_parts: bool,
    ) -> Result<(), StoreError> {
        let records = loads.iter().flat_map(|load| &load.records);
        let mut parents = Vec::from_iter(records.map(|record| record.key.clone()));
        let mut load_of = HashMap::default();
        while !parents.is_empty() {
            let mut found = match asks_for_parts {
                true => self.read(Select::ChildrenOf(&parents))?,
                false => Vec::new(),
            };
            asks_for_parts = !found.is_empty();
            let parts = HashSet::from_iter(found.iter().map(|record| record.key.clone()));
            let cargo = self.read(Select::CarriedBy(&parents))?.into_iter();
            found.extend(cargo.filter(|record| !record.owned && !parts.contains(&record.key)));
            // Usually no record has descendants, so the map is built only once one is found.
            if load_of.is_empty() && !found.is_empty() {
                for (index, load) in loads.iter().enumerate() {
                    load_of.extend(load.records.iter().map(|record| (record.key.clone(), index)));
                }
            }
            parents.clear();
            for record in found {
                let index = load_of.get(anchor_key(&record)).or(load_of.get(&record.carrier_key));
                // Only a cycle leads back to a record that has been seen.
                let Some(&index) = index.filter(|_| !load_of.contains_key(&record.key)) else {
                    continue;
                };
                if (self.is_leaving)(&record.key) {
                    return Err(StoreError::Changed(record.key));
                }
                if record.scene_id != 0 || (self.is_held)(&record.key) {
                    loads[index].away.insert(record.key);
                    continue;
                }
                load_of.insert(record.key.clone(), index);
                parents.push(record.key.clone());
                loads[index].records.push(record);
            }
        }
        Ok(())
    }

    fn retrying<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        for _ in 1..ATTEMPTS {
            match attempt(self) {
                Err(StoreError::Changed(_)) => {}
                result => return result,
            }
        }
        attempt(self)
    }
}

fn held_back(key: &str, cause: Unreadable) -> Fetched {
    Fetched { unreadable: vec![(key.to_owned(), cause)], ..Fetched::default() }
}
