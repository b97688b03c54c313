//! Reads, checks and claims records. It runs on the store's thread.

use std::{mem, ops::ControlFlow};

use foldhash::{HashMap, HashSet};

use crate::{
    archive::{Checked, Checker, Fetched, Resources},
    evolution::Unreadable,
    record::Record,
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

/// Everything that is restored when a world opens.
pub(super) fn world(store: &mut dyn Store, schema: &Schema) -> Result<Fetched, StoreError> {
    retrying(|| {
        let mut is_store_empty = true;
        store.read(Select::All, &mut |_| {
            is_store_empty = false;
            ControlFlow::Break(())
        })?;
        let keys = Resources::keys(schema);
        let mut records = read(store, Select::Unowned)?;
        records.retain(|record| record.scene_id == 0 && !keys.contains(&record.key));
        let mut resources = read(store, Select::Keys(&keys))?;
        resources.extend(records.extract_if(.., |record| record.key.starts_with(SINGLETON_PREFIX)));
        let mut resources = match Resources::sort(resources, schema) {
            Ok(resources) => resources,
            // Nothing is claimed for a world that is not going to open.
            Err(obstacle) => return Ok(Fetched { obstacle: Some(obstacle), ..Fetched::default() }),
        };
        records.append(&mut resources.records);
        let mut fetched = claim(store, schema, records, mem::take(&mut resources.vacant))?;
        resources.settle(&mut fetched, schema);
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

    let mut checker = Checker::new(schema);
    fetched.admit(records.iter().map(|record| checker.candidate(record)), |key| {
        existing.contains(key)
    });
    let targets = fetched.records.iter().flat_map(Checked::targets);
    fetched.missing = targets.filter(|&key| !existing.contains(key)).map(str::to_owned).collect();

    let by_key: HashMap<_, _> = records.iter().map(|record| (&record.key, record)).collect();
    let accepted = fetched.records.iter().map(|checked| Claim::record(by_key[&checked.key]));
    let claims = accepted.chain(vacant.iter().map(|key| Claim::vacant(key)));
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
