//! Checks all of a world file against this build, before anything in the world changes.

use std::{collections::BTreeMap, mem, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{
    FileErrorKind, Header, Progress,
    block::{self, Block, Contents},
    budget::Budget,
    read::FileReader,
    request::Mode,
};
use crate::{
    evolution::Unreadable,
    ledger::{Key, KeyGenerator},
    place::{Container, Places},
    record::{Epoch, Layout, Record},
    records::{
        Candidate, Checker, ColumnBatch, ColumnChecker, Fetched, Fetcher, Holder, KeyRuns, Refiler,
        Resources, SavedEntities, Unbatched, UnloadedRecords, anchor_key,
    },
    schema::{SINGLETON_PREFIX, Schema},
};

/// The bytes that an entity's remark, or a name that it keeps, counts towards the limit besides its text.
const NAME_COST: usize = 64;

/// A layout counts as this many times its text once entities keep the conversion plans made from it.
const PLAN_COST: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) header: Header,
    pub(crate) fetched: Fetched,
    /// The records that are not spawned.
    pub(crate) unloaded: UnloadedRecords,
}

#[derive(Default)]
struct Sorted {
    column_batches: Vec<ColumnBatch>,
    candidates: Vec<Candidate>,
    resources: Vec<Record>,
    /// The records that are not spawned, or may yet turn out not to be.
    spare: Vec<Record>,
    /// The keys of the records that are loaded only on request or with their container.
    away: Vec<String>,
    /// The layouts whose plans have been counted. Each block makes its own plans.
    planned: HashSet<Layout>,
}

pub(super) fn load(
    file: &mut FileReader,
    mode: Mode,
    schema: &Arc<Schema>,
    geography: &Places,
    progress: &Progress,
) -> Result<Loaded, FileErrorKind> {
    let (directory, total) = (file.directory()?, file.header.entities);
    let fresh = (mode != Mode::Replace).then(|| Arc::new(fresh_keys(&directory.keys)));
    let (shared, renames, mut all) = (schema.clone(), fresh.clone(), Sorted::default());
    let charged = directory.clone();
    let column_checker = ColumnChecker::for_save(&directory.groups.provenance, schema);
    let sort = move |block: Block<'_>| {
        let (mut sorted, mut checker) = (Sorted::default(), Checker::new(&shared));
        let (mut column_batches, mut column_checker) = (Vec::new(), column_checker.clone());
        let add = &mut |mut record: Record| {
            if let Some(fresh) = &renames {
                rename(&mut record, fresh);
            }
            sorted.add(record, mode, &mut checker, &charged.budget);
        };
        // Each block parses its group's layout again, and its entities keep those types alive.
        if let Contents::Columns(group, _) = &block.contents {
            charged.budget.spend(text_size(group.layout.as_ref()) as u64)?;
        }
        match block.contents {
            Contents::Columns(group, all) if mode == Mode::Replace => {
                for columns in all {
                    match column_checker.check(columns, group, &shared) {
                        Ok(batch) => column_batches.push(batch),
                        Err(columns) => block::records_of(&columns, group, block.offset, add)?,
                    }
                }
            }
            _ => block.records(add)?,
        }
        charged.budget.spend(0).map(|()| Sorted { column_batches, ..sorted })
    };
    file.blocks(&directory, Arc::new(sort), |mut sorted: Sorted, count| {
        all.column_batches.append(&mut sorted.column_batches);
        all.candidates.append(&mut sorted.candidates);
        all.resources.append(&mut sorted.resources);
        all.spare.append(&mut sorted.spare);
        all.away.append(&mut sorted.away);
        progress.advance(count, total);
    })?;

    let (mut checker, mut unloaded) = (Checker::new(schema), UnloadedRecords::default());
    let batches = mem::take(&mut all.column_batches);
    let add = &mut |record| all.add(record, mode, &mut checker, &directory.budget);
    let mut entities =
        file_by_container(batches, &mut unloaded, &Refiler::new(schema, geography), add)?;
    directory.budget.spend(0)?;
    all.resources.retain(|_| mode != Mode::Copy);
    for record in &all.resources {
        directory.budget.spend(cost(record, &checker.candidate(record), &mut all.planned))?;
    }
    all.spare.extend(all.resources.iter().cloned());
    let mut resources = Resources::sort(all.resources, schema)
        .map_err(|(key, cause)| FileErrorKind::Record { key, cause: cause.into() })?;
    all.candidates.extend(resources.records.iter().map(|record| checker.candidate(record)));
    // A record's parent or carrier is in the file too, unless the save's filter left it out.
    let mut parents: HashMap<_, _> =
        all.spare.iter().map(|record| (Key::parse(anchor_key(record)), fresh.is_some())).collect();
    parents.remove(&Key::parse(""));
    if !parents.is_empty() {
        for key in &directory.keys {
            if let Some(is_needed) = parents.get_mut(key) {
                *is_needed = true;
            }
        }
    }
    // An entity in a column batch is in play before any record is.
    let mut batched = KeyRuns::default();
    for batch in entities.batches().iter().filter(|_| !parents.is_empty()) {
        batched.insert(&batch.columns.keys, &());
    }
    let (mut fetched, away) = (Unbatched::default(), HashSet::from_iter(all.away));
    fetched.admit(all.candidates, |text| match Key::parse(text) {
        key if away.contains(text) || unloaded.contains(&key) => Holder::Away,
        key if parents.get(&key) == Some(&true) && batched.get(&key).is_none() => Holder::Needed,
        _ => Holder::NotNeeded,
    });
    fetched.vacant =
        mem::take(&mut resources.vacant).into_iter().map(|key| (key, Epoch::FIRST)).collect();
    resources.settle(&mut fetched, schema);
    if let Some((key, cause)) = fetched.unreadable_resource {
        return Err(FileErrorKind::Record { key, cause: cause.into() });
    }

    let obsolete = mem::take(&mut fetched.obsolete);
    match &fresh {
        Some(fresh) => as_copy(&mut fetched, fresh),
        None => {
            let spawned = fetched.entities.iter().filter(|record| {
                !record.anchor_key().is_empty() || record.key.starts_with(SINGLETON_PREFIX)
            });
            let keys = spawned.map(|record| &record.key);
            let gone: HashSet<_> = keys.chain(obsolete.iter().map(|(key, _)| key)).collect();
            let left = all.spare.into_iter().filter(|record| !gone.contains(&record.key));
            left.for_each(|record| unloaded.put(record));
        }
    }
    let mut fetched = fetched.into_batches();
    entities.append(fetched.entities);
    fetched.entities = entities;
    refile(&mut unloaded, &mut fetched, schema, geography);
    Ok(Loaded { header: file.header.clone(), fetched, unloaded })
}

/// Packs the batches of each container among the unloaded records, and returns those of the root. `visit` is given
/// the records of a container that a new grid may change, and of the children in one whose families are not whole.
fn file_by_container(
    batches: Vec<ColumnBatch>,
    unloaded: &mut UnloadedRecords,
    refiler: &Refiler<'_>,
    visit: &mut dyn FnMut(Record),
) -> Result<SavedEntities, FileErrorKind> {
    let (mut by_container, mut root) =
        (BTreeMap::<Container, Vec<_>>::new(), SavedEntities::default());
    for batch in batches {
        by_container.entry(batch.columns.container.clone()).or_default().push(batch);
    }
    for (container, batches) in by_container {
        let may_move = !container.is_root() && batches.iter().any(|batch| refiler.may_move(batch));
        let (entities, rest) = match may_move {
            true => (SavedEntities::default(), batches),
            false => SavedEntities::of_families(batches)
                .map(|entities| (entities, Vec::new()))
                .unwrap_or_else(|batches| {
                    let is_roots = |batch: &ColumnBatch| {
                        batch.columns.parents.is_empty() && batch.columns.carriers.is_empty()
                    };
                    let (roots, rest) = batches.into_iter().partition(is_roots);
                    (SavedEntities::of_families(roots).expect("a root needs no other entity"), rest)
                }),
        };
        match container.is_root() {
            true => root = entities,
            false if entities.is_empty() => {}
            false => unloaded.put_packed(container, entities),
        }
        for (batch, group) in rest.iter().filter_map(|batch| Some((batch, batch.group.as_ref()?))) {
            block::records_of(&batch.columns, group, 0, visit)?;
        }
    }
    Ok(root)
}

/// Refiles the unloaded records under this build's grid, and spawns those that move to the root container.
fn refile(
    unloaded: &mut UnloadedRecords,
    fetched: &mut Fetched,
    schema: &Schema,
    geography: &Places,
) {
    let roots = Refiler::new(schema, geography).refile_unloaded(unloaded);
    if roots.is_empty() {
        return;
    }
    let mut fetcher = Fetcher {
        store: unloaded,
        schema,
        geography,
        is_held: &|_| false,
        is_leaving: &|_| false,
        is_deleted: &|_| false,
        is_worker: false,
        unused: &mut HashSet::default(),
    };
    // `UnloadedRecords` never fails.
    for mut family in fetcher.families(roots).unwrap_or_default() {
        fetched.entities.append(family.entities);
        fetched.remarks.append(&mut family.remarks);
        fetched.unreadable.append(&mut family.unreadable);
    }
    fetched.unreadable.sort_by(|a, b| a.0.cmp(&b.0));
    fetched.unreadable.dedup_by(|a, b| a.0 == b.0);
}

impl Sorted {
    fn add(&mut self, record: Record, mode: Mode, checker: &mut Checker<'_>, budget: &Budget) {
        if record.key.starts_with(SINGLETON_PREFIX) {
            return self.resources.push(record);
        }
        let is_elsewhere = !record.scope_key.is_empty() || !record.container_id.is_empty();
        if record.owned || record.scene_id != 0 || (is_elsewhere && mode == Mode::Replace) {
            self.away.push(record.key.clone());
            return self.spare.push(record);
        }
        // Once the budget is exceeded, the caller fails the whole block.
        if budget.spend(0).is_err() {
            return;
        }
        let candidate = checker.candidate(&record);
        let _ = budget.spend(cost(&record, &candidate, &mut self.planned));
        if candidate.is_err() || !anchor_key(&record).is_empty() {
            self.spare.push(record);
        }
        self.candidates.push(candidate);
    }
}

fn text_size(layout: Option<&Layout>) -> usize {
    layout.map_or(0, |layout| layout.as_json().len())
}

/// The bytes that checking adds to a record. A layout is in the file once, but each entity has its own copy of
/// the parts that this build does not know, and of the defaults that a conversion has filled in.
fn cost(record: &Record, candidate: &Candidate, planned: &mut HashSet<Layout>) -> u64 {
    let checked = match candidate {
        Ok(checked) => checked,
        Err((_, cause)) => return cause.to_string().len() as u64,
    };
    let (remarks, rest) = (checked.remarks.iter(), &checked.unknown_data.rest);
    let sizes = remarks
        .map(|remark| remark.component.len() + remark.field.len())
        .chain(rest.components.keys().map(|name| name.len()))
        .chain(rest.removed.iter().map(String::len));
    let names: usize = sizes.map(|size| NAME_COST + size).sum();
    let values = checked.values.iter().map(|value| value.get().bytes.len());
    let values: usize =
        values.chain(checked.unknown_data.nested.iter().map(|nested| nested.1.size())).sum();
    let keeps_plans = |layout: &&Layout| {
        !checked.unknown_data.nested.is_empty() && planned.insert((*layout).clone())
    };
    let plans = PLAN_COST.saturating_mul(text_size(record.layout.as_ref().filter(keeps_plans)));
    [names, values.saturating_sub(record.state.len()), plans].map(|size| size as u64).iter().sum()
}

/// Maps each key to a fresh one, for a copy. A resource keeps its key, since a world has only one of each.
fn fresh_keys(keys: &[Key]) -> HashMap<Key, Key> {
    let mut generator = KeyGenerator::new();
    let is_resource = |key: &Key| key.has_prefix(SINGLETON_PREFIX);
    keys.iter()
        .map(|key| (key.clone(), if is_resource(key) { key.clone() } else { generator.next() }))
        .collect()
}

/// Applies the fresh keys to a record. A key from outside the file is cleared, even if this world has it.
fn rename(record: &mut Record, fresh: &HashMap<Key, Key>) {
    let references = record.references.iter_mut().map(|reference| &mut reference.key);
    for key in references.chain([&mut record.key, &mut record.parent_key, &mut record.carrier_key])
    {
        if !key.is_empty() {
            *key = fresh.get(&Key::parse(key)).map(Key::to_string).unwrap_or_default();
        }
    }
    record.epoch = Epoch::FIRST;
}

/// An unreadable record never gets its fresh key, so it is reported under its key in the file.
fn as_copy(fetched: &mut Unbatched, fresh: &HashMap<Key, Key>) {
    fetched.is_copy = true;
    fetched.vacant.clear();
    let records = &mut fetched.entities;
    records
        .retain(|record| record.singleton.is_some() || !record.key.starts_with(SINGLETON_PREFIX));
    let old: HashMap<_, _> = fresh
        .iter()
        .filter(|_| !fetched.unreadable.is_empty())
        .map(|(old, new)| (new, old))
        .collect();
    let restore = |key: &mut String| {
        *key = old.get(&Key::parse(key)).map_or(key.clone(), ToString::to_string)
    };
    for (key, cause) in &mut fetched.unreadable {
        restore(key);
        if let Unreadable::Parent(parent) = cause {
            restore(parent);
        }
    }
}
