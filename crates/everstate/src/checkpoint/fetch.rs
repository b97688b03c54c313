//! Reads, checks and claims records. It runs on the store's thread.

use std::{mem, ops::ControlFlow};

use foldhash::{HashMap, HashSet};

use super::{
    check::{Checked, Checker},
    resources::Resources,
};
use crate::{
    evolution::{Remark, Unreadable},
    record::{Epoch, Record},
    schema::{SINGLETON_PREFIX, Schema},
    store::{Claim, Select, Store, StoreError},
};

/// How often a load starts over because another writer got in between its read and its claim.
const ATTEMPTS: usize = 5;

#[derive(Debug)]
pub(crate) struct Fetch {
    pub(crate) key: String,
    /// Whether to claim the key if it has no record.
    pub(crate) may_create: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    /// Claimed, with each parent before its children.
    pub(crate) records: Vec<Checked>,
    pub(crate) unreadable: Vec<(String, Unreadable)>,
    /// The keys that are known to have no record, each claimed at this epoch.
    pub(crate) vacant: Vec<(String, Epoch)>,
    /// The keys that the records refer to and that had no record.
    pub(super) missing: HashSet<String>,
    /// The records that are claimed only to be deleted.
    pub(super) obsolete: Vec<(String, Epoch)>,
    /// About records that are not spawned.
    pub(super) remarks: Vec<(String, Remark)>,
    /// A resource's record that cannot be read. Nothing is claimed, since the world is not to open.
    pub(crate) obstacle: Option<(String, Unreadable)>,
    pub(crate) is_store_empty: bool,
}

impl Fetched {
    pub(crate) fn vacant(key: &str, epoch: Epoch) -> Self {
        Self { vacant: vec![(key.to_owned(), epoch)], ..Self::default() }
    }

    /// Records that this writer still holds, so that there is nothing to claim.
    pub(super) fn parked(family: &[Record], schema: &Schema) -> Self {
        let mut fetched = Self::default();
        fetched.check(family, schema, |_| true);
        fetched
    }

    /// Sorts records into those that can be spawned, which it returns, and those that cannot.
    /// A child is spawned only along with its parent, unless that parent no longer `exists`.
    fn check<'a>(
        &mut self,
        records: &'a [Record],
        schema: &Schema,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<&'a Record> {
        let mut children = HashMap::<&str, Vec<&Record>>::default();
        let mut waiting = std::collections::VecDeque::new();
        for record in records {
            match record.parent_key.as_str() {
                parent if parent.is_empty() || !exists(parent) => waiting.push_back(record),
                parent => children.entry(parent).or_default().push(record),
            }
        }
        let (mut checker, mut accepted) = (Checker::new(schema), Vec::new());
        while let Some(record) = waiting.pop_front() {
            match checker.check(record) {
                Ok(checked) => {
                    self.records.push(checked);
                    accepted.push(record);
                    waiting.extend(children.remove(record.key.as_str()).unwrap_or_default());
                }
                Err(cause) => self.unreadable.push((record.key.clone(), cause)),
            }
        }
        let held = children.into_values().flatten();
        self.unreadable
            .extend(held.map(|it| (it.key.clone(), Unreadable::Parent(it.parent_key.clone()))));
        self.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
        accepted
    }
}

/// Everything that is restored when a world opens.
pub(super) fn world(store: &mut dyn Store, schema: &Schema) -> Result<Fetched, StoreError> {
    retrying(|| {
        let mut is_store_empty = true;
        store.read(Select::All, &mut |_| {
            is_store_empty = false;
            ControlFlow::Break(())
        })?;
        let persisted = schema.singletons().filter(|&(_, id)| schema.component(id).persist);
        let keys: Vec<_> = persisted.map(|(key, _)| key.clone()).collect();
        let mut records = read(store, Select::Unowned)?;
        records.retain(|record| record.scene_id == 0 && !keys.contains(&record.key));
        let mut resources = read(store, Select::Keys(&keys))?;
        resources.extend(records.extract_if(.., |record| record.key.starts_with(SINGLETON_PREFIX)));
        let mut resources = match Resources::sort(resources, keys, schema) {
            Ok(resources) => resources,
            Err(obstacle) => return Ok(Fetched { obstacle: Some(obstacle), ..Fetched::default() }),
        };
        records.append(&mut resources.records);
        let mut fetched = claim(store, schema, records, mem::take(&mut resources.vacant))?;
        resources.settle(&mut fetched);
        Ok(Fetched { is_store_empty, ..fetched })
    })
}

/// One entity and its descendants.
pub(super) fn family(
    store: &mut dyn Store,
    schema: &Schema,
    fetch: &Fetch,
) -> Result<Fetched, StoreError> {
    retrying(|| {
        let mut parents = vec![fetch.key.clone()];
        let mut records = read(store, Select::Keys(&parents))?;
        let vacant =
            if records.is_empty() && fetch.may_create { parents.clone() } else { Vec::new() };
        while !records.is_empty() && !parents.is_empty() {
            let mut children = read(store, Select::ChildrenOf(&parents))?;
            // Only a cycle of parents leads back to the root.
            children.retain(|child| child.key != fetch.key);
            parents = children.iter().map(|child| child.key.clone()).collect();
            records.extend(children);
        }
        claim(store, schema, records, vacant)
    })
}

fn claim(
    store: &mut dyn Store,
    schema: &Schema,
    mut records: Vec<Record>,
    vacant: Vec<String>,
) -> Result<Fetched, StoreError> {
    let mut fetched = Fetched::default();
    let mut existing: HashSet<_> = records.iter().map(|record| record.key.clone()).collect();
    let referred = records
        .iter()
        .flat_map(|it| it.references.iter().map(|to| &to.key).chain([&it.parent_key]));
    let outside: HashSet<_> =
        referred.filter(|key| !key.is_empty() && !existing.contains(*key)).cloned().collect();
    store.read(Select::Keys(&outside.into_iter().collect::<Vec<_>>()), &mut |record| {
        existing.insert(record.key);
        ControlFlow::Continue(())
    })?;
    let spent = records.extract_if(.., |record| record.epoch.next().is_none());
    fetched
        .unreadable
        .extend(spent.map(|record| (record.key, Unreadable::LastEpoch(record.epoch))));

    let accepted = fetched.check(&records, schema, |key| existing.contains(key));
    let targets = fetched.records.iter().flat_map(Checked::targets);
    fetched.missing = targets.filter(|&key| !existing.contains(key)).map(str::to_owned).collect();

    let claims =
        accepted.into_iter().map(Claim::record).chain(vacant.iter().map(|key| Claim::vacant(key)));
    let claims: Vec<_> = claims.collect();
    let mut epochs = if claims.is_empty() { Vec::new() } else { store.claim(&claims)? }.into_iter();
    for (record, epoch) in fetched.records.iter_mut().zip(&mut epochs) {
        record.epoch = epoch;
    }
    fetched.vacant = vacant.into_iter().zip(epochs).collect();
    Ok(fetched)
}

fn read(store: &mut dyn Store, select: Select<'_>) -> Result<Vec<Record>, StoreError> {
    let mut records = Vec::new();
    store.read(select, &mut |record| {
        records.push(record);
        ControlFlow::Continue(())
    })?;
    Ok(records)
}

fn retrying(
    mut attempt: impl FnMut() -> Result<Fetched, StoreError>,
) -> Result<Fetched, StoreError> {
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(StoreError::Changed(_)) => {}
            result => return result,
        }
    }
    attempt()
}
