//! Moves records to the chunks that have their positions, after a patch has changed the grid.
//!
//! Refiling happens before anything is in play. Each record names the chunk size that its position was saved
//! with, so a store that a crash has left half moved is still valid, and the next start moves the rest.

use std::{mem, ops::ControlFlow};

use foldhash::HashMap;

use crate::{
    place::{Container, Places, Pose},
    record::{Layout, Record},
    records::{Checker, Resources, anchor_key, centred::measure_from_corner, is_centred},
    schema::{ChunkSize, SINGLETON_PREFIX, Schema, Traits},
    store::{Checkpoint, Claim, Filing, Select, Store, StoreError, read_all, read_world_record},
};

/// A store with up to this many records is scanned at every start, so needs no world record to skip the scan.
pub(crate) const SMALL_WORLD: usize = 1024;

/// The most families (a root and its parts) in one commit.
const BATCH: usize = 4096;

/// Works out where records belong in this build's grid.
pub(crate) struct Refiler<'a> {
    schema: &'a Schema,
    geography: &'a Places,
    checker: Checker<'a>,
    traits: TraitsCache,
    /// The chunk size assumed for a record that names none, which is cargo that version 0.1.0 set down.
    assumed_size: Option<ChunkSize>,
}

/// The result of scanning every record.
#[derive(Default)]
struct Survey {
    count: usize,
    /// The keys of the roots that belong in another container, or at another position in theirs.
    misfiled: Vec<String>,
    /// The keys of the roots that are in a chunk and do not name their chunk size.
    sizeless: Vec<String>,
    /// The keys of the imported roots whose position is from the centre of their chunk.
    centred: Vec<String>,
    /// How many roots name each chunk size.
    sizes: HashMap<ChunkSize, usize>,
}

/// The moved records of some families, ready to be saved.
#[derive(Default)]
struct Moves {
    records: Vec<Record>,
    /// The roots of the families in which a record stays where it is, since it cannot be read.
    unreadable: Vec<String>,
}

#[derive(Default)]
struct TraitsCache(HashMap<Layout, Option<Traits>>);

impl TraitsCache {
    /// Returns the record's traits, if it is a root whose chunk is decided by its pose.
    fn of_placed_root(&mut self, record: &Record) -> Option<Traits> {
        if !anchor_key(record).is_empty() || record.key.starts_with(SINGLETON_PREFIX) {
            return None;
        }
        let layout = record.layout.as_ref()?;
        let traits = *self.0.entry(layout.clone()).or_insert_with(|| record.traits());
        traits.filter(|traits| traits.pose && !traits.fixed)
    }
}

impl<'a> Refiler<'a> {
    pub(crate) fn new(schema: &'a Schema, geography: &'a Places) -> Self {
        let (checker, traits) = (Checker::new(schema), TraitsCache::default());
        Self { schema, geography, checker, traits, assumed_size: None }
    }

    /// Refiles a store in which no writer has anything in play. For a small world, the world record is saved
    /// only if necessary. Otherwise it is returned, for the caller to save if the world grows.
    pub(crate) fn refile_store(
        mut self,
        store: &mut dyn Store,
    ) -> Result<Option<Record>, StoreError> {
        let stored = read_world_record(store)?;
        let found = stored.as_ref().map_or(Some(Filing::default()), Filing::of);
        let (is_writable, found) = (found.is_some(), found.unwrap_or_default());
        let mut survey = Survey::default();
        if !(found.complete && found.chunk == self.size()) {
            store.read(Select::All, &mut |record| {
                self.note(&record, &mut survey);
                ControlFlow::Continue(())
            })?;
        }
        self.measure_from_corners(store, &survey.centred)?;
        survey.misfiled.extend(found.unreadable.iter().cloned());
        let is_small = survey.count <= SMALL_WORLD;
        let batches = self.plan(survey, found.chunk.filter(|_| found.complete));
        let mut done = Filing { chunk: self.size(), complete: true, ..Filing::default() };
        if batches.is_empty() && is_small && found == Filing::default() {
            return Ok(is_writable.then(|| done.to_record(stored.as_ref())));
        }
        if (batches.is_empty() && found == done) || self.has_unreadable_resource(store)? {
            return Ok(None);
        }

        let mut recorded = found;
        for keys in batches {
            let Moves { records, unreadable } = self.moves(store, &keys)?;
            if !records.is_empty() {
                // After a crash, the world record must not say that the store is completely filed, and must
                // list each moved family that left an unreadable part behind.
                let mut underway = Filing { complete: false, ..recorded.clone() };
                underway.unreadable.extend(unreadable.iter().cloned());
                let has_changed = mem::replace(&mut recorded, underway) != recorded;
                let world_record =
                    (has_changed && is_writable).then(|| recorded.to_record(stored.as_ref()));
                save(store, records, world_record)?;
            }
            done.unreadable.extend(unreadable);
        }
        let world_record = is_writable.then(|| done.to_record(stored.as_ref()));
        if is_small && recorded == Filing::default() && done.unreadable.is_empty() {
            return Ok(world_record);
        }
        if recorded != done && world_record.is_some() {
            save(store, Vec::new(), world_record)?;
        }
        Ok(None)
    }

    /// Whether a batch may have roots that belong in another container, or at another position in theirs.
    #[cfg(feature = "files")]
    pub(crate) fn may_move(&self, batch: &crate::records::ColumnBatch) -> bool {
        let (place, columns) = (batch.likeness.place, &batch.columns);
        let is_misfiled = match columns.container.id() {
            "" => self.geography.has_grid(),
            _ => {
                columns.container.as_chunk().is_some()
                    && (place.chunk_size != self.size() || !self.geography.has_grid())
            }
        };
        place.has_pose
            && !place.is_fixed
            && is_misfiled
            && (0..columns.len()).any(|row| columns.anchor(row).is_none())
    }

    /// Refiles the records of a file that are not spawned. Returns the roots that have moved into the public
    /// world's root container, and so must be spawned after all.
    #[cfg(feature = "files")]
    pub(crate) fn refile_unloaded(
        mut self,
        unloaded: &mut crate::records::UnloadedRecords,
    ) -> Vec<Record> {
        let (mut survey, mut arrivals) = (Survey::default(), Vec::new());
        for record in unloaded.shared().records.values() {
            self.note(record, &mut survey);
        }
        for batch in unloaded.shared().packed.values().flat_map(|entities| entities.batches()) {
            if let Some(size) = batch.likeness.place.chunk_size {
                *survey.sizes.entry(size).or_default() += batch.columns.len();
            }
        }
        if let Some(size) = self.geography.chunk_size {
            for mut record in read_all(unloaded, Select::Keys(&survey.centred)).unwrap_or_default()
            {
                measure_from_corner(&mut record, size);
                unloaded.put(record);
            }
        }
        for keys in self.plan(survey, None) {
            // `UnloadedRecords` never fails.
            for record in self.moves(unloaded, &keys).unwrap_or_default().records {
                let is_in_root = record.container().is_some_and(|container| container.is_root());
                let is_plain_root =
                    record.parent_key.is_empty() && !record.owned && record.scene_id == 0;
                if is_in_root && is_plain_root {
                    arrivals.push(record.clone());
                }
                unloaded.put(record);
            }
        }
        arrivals
    }

    /// Converts imported positions to be from the corner of this build's chunks. No record changes container.
    fn measure_from_corners(
        &self,
        store: &mut dyn Store,
        keys: &[String],
    ) -> Result<(), StoreError> {
        let Some(size) = self.geography.chunk_size else {
            return Ok(());
        };
        if keys.is_empty() || self.has_unreadable_resource(store)? {
            return Ok(());
        }
        for keys in keys.chunks(BATCH) {
            let mut records = read_all(store, Select::Keys(keys))?;
            records.retain(|record| record.epoch.next().is_some());
            for record in &mut records {
                measure_from_corner(record, size);
            }
            save(store, records, None)?;
        }
        Ok(())
    }

    fn size(&self) -> Option<ChunkSize> {
        self.geography.chunk_size.map(ChunkSize::new)
    }

    fn note(&mut self, record: &Record, survey: &mut Survey) {
        survey.count += 1;
        if is_centred(record) {
            survey.centred.push(record.key.clone());
        }
        let Some(traits) = self.traits.of_placed_root(record) else {
            return;
        };
        match traits.chunk {
            Some(size) => *survey.sizes.entry(size).or_default() += 1,
            None if record.chunk().is_some() => survey.sizeless.push(record.key.clone()),
            None => {}
        }
        if self.destination(record).is_some() {
            survey.misfiled.push(record.key.clone());
        }
    }

    /// Returns the keys of the roots to move, in batches. Records that name no chunk size are assumed to have
    /// the `known` size, or else the commonest. They form the first batch, since moving any other record
    /// would change both of those sizes for the next start.
    fn plan(&mut self, mut survey: Survey, known: Option<ChunkSize>) -> Vec<Vec<String>> {
        let rank = |&(size, count): &(ChunkSize, usize)| {
            (count, Some(size) == self.size(), size.get().map(f32::to_bits))
        };
        let commonest = survey.sizes.into_iter().max_by_key(rank).map(|(size, _)| size);
        self.assumed_size = known.or(commonest).filter(|&size| Some(size) != self.size());
        survey.misfiled.sort_unstable();
        survey.misfiled.dedup();
        let sizeless = Some(survey.sizeless).filter(|keys| !keys.is_empty());
        let sizeless = sizeless.filter(|_| self.assumed_size.is_some());
        sizeless.into_iter().chain(survey.misfiled.chunks(BATCH).map(<[_]>::to_vec)).collect()
    }

    /// Returns the container and the position that a root should have, or `None` if it needs no move.
    fn destination(&mut self, record: &Record) -> Option<(Container, [f32; 3])> {
        let traits = self.traits.of_placed_root(record)?;
        let origin = match record.container_id.is_empty() {
            true if self.geography.chunk_at(record.position).is_none() => return None,
            true => Pose::IDENTITY,
            false => {
                let size = traits.chunk.or(self.assumed_size);
                let size = size.filter(|&size| Some(size) != self.size())?;
                let chunk = record.container().filter(|old| old.as_chunk().is_some())?;
                self.geography.origin_in(&chunk, Some(size.get()))
            }
        };
        let pose = origin.apply(Pose::at(record.position));
        let Some(chunk) = self.geography.chunk_at(pose.position) else {
            return Some((Container::root().in_scope(&record.scope_key), pose.position));
        };
        let container = Container::of_chunk(&record.scope_key, chunk);
        let position = self.geography.origin_of(&container).inverse().apply(pose).position;
        Some((container, position))
    }

    /// Reads these roots and their parts, and changes where they are filed. Cargo is filed under its
    /// carrier, and so needs no change.
    fn moves(&mut self, store: &mut dyn Store, keys: &[String]) -> Result<Moves, StoreError> {
        let mut moves = Moves::default();
        // By the key of each parent at this depth: the key of its root, and the family's new container.
        let mut parents = HashMap::default();
        for mut root in read_all(store, Select::Keys(keys))? {
            let key = root.key.clone();
            let Some(mut container) = root.container().filter(|_| root.parent_key.is_empty())
            else {
                continue;
            };
            if let Some((new, position)) = self.destination(&root) {
                let size = self.size().filter(|_| new.as_chunk().is_some());
                let layout = root.layout.as_ref().and_then(|old| with_chunk_size(old, size));
                if layout.is_none() || !self.is_readable(&root) {
                    moves.unreadable.push(key);
                    continue;
                }
                (root.layout, root.position, container) = (layout, position, new);
                moves.records.push(filed_in(root, &container));
            }
            parents.insert(key.clone(), (key, container));
        }
        // Each record has one parent, and a root has none, so this loop cannot meet a cycle.
        while !parents.is_empty() {
            let keys = Vec::from_iter(parents.keys().cloned());
            let level = mem::take(&mut parents);
            for part in read_all(store, Select::ChildrenOf(&keys))? {
                let Some((root, container)) = level.get(&part.parent_key) else {
                    continue;
                };
                parents.insert(part.key.clone(), (root.clone(), container.clone()));
                match part.container().is_some_and(|old| old != *container) {
                    true if self.is_readable(&part) => {
                        moves.records.push(filed_in(part, container))
                    }
                    true => moves.unreadable.push(root.clone()),
                    false => {}
                }
            }
        }
        Ok(moves)
    }

    fn is_readable(&mut self, record: &Record) -> bool {
        record.epoch.next().is_some() && self.checker.check(record).is_ok()
    }

    /// Whether a resource is unreadable. The world will then not open, so the store must not be changed.
    fn has_unreadable_resource(&self, store: &mut dyn Store) -> Result<bool, StoreError> {
        let records = read_all(store, Select::Keys(&Resources::keys(self.schema)))?;
        Ok(Resources::sort(records, self.schema).is_err())
    }
}

fn filed_in(mut record: Record, container: &Container) -> Record {
    container.scope().clone_into(&mut record.scope_key);
    container.id().clone_into(&mut record.container_id);
    container.part().clone_into(&mut record.part_id);
    record
}

/// Saves moved records, and the world record, in one commit. The claim fails if an operator has edited a
/// record since it was read, and shuts out any earlier writer.
fn save(
    store: &mut dyn Store,
    mut records: Vec<Record>,
    world_record: Option<Record>,
) -> Result<(), StoreError> {
    if !records.is_empty() {
        let epochs = store.claim(&Vec::from_iter(records.iter().map(Claim::record)))?;
        for (record, epoch) in records.iter_mut().zip(epochs) {
            record.epoch = epoch;
        }
    }
    if world_record.is_some() {
        // The tombstone of a world record that was deleted would refuse this one.
        store.purge()?;
    }
    records.extend(world_record);
    let keys = Vec::from_iter(records.iter().map(|record| record.key.clone()));
    store.commit(&Checkpoint { saves: records, ..Checkpoint::default() })?;
    store.release(&keys)
}

/// Writes the chunk size into the layout of cargo that was just set down in a chunk, as other roots there have it.
pub(crate) fn note_chunk_size(records: &mut [Record], size: Option<[f32; 3]>) {
    let Some(size) = size.map(ChunkSize::new) else {
        return;
    };
    let mut cache = TraitsCache::default();
    for record in records {
        if cache.of_placed_root(record).is_some_and(|traits| traits.chunk.is_none())
            && record.chunk().is_some()
            && let Some(layout) =
                record.layout.as_ref().and_then(|old| with_chunk_size(old, Some(size)))
        {
            record.layout = Some(layout);
        }
    }
}

/// Sets or removes a layout's chunk size. It keeps all other properties, which this build may not know.
fn with_chunk_size(layout: &Layout, size: Option<ChunkSize>) -> Option<Layout> {
    let mut json: serde_json::Value = serde_json::from_str(layout.as_json()).ok()?;
    let place = json.get_mut("place")?.as_object_mut()?;
    match size {
        // Going through text formats each `f32` as in any other layout.
        Some(size) => {
            let size = serde_json::from_str(&serde_json::to_string(&size).ok()?).ok()?;
            place.insert("chunk".to_owned(), size)
        }
        None => place.remove("chunk"),
    };
    Layout::from_json(&json.to_string()).ok()
}
