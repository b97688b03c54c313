//! Despawns an entity that is not in play, by editing the records in its store.

use foldhash::HashMap;

use super::{
    anchor_key,
    cascade::{LastPlacement, leave_destroyed},
    fetch::note_chunk_size,
    is_centred, is_destroyed, mark_centred,
};
use crate::{
    record::Record,
    schema::SINGLETON_PREFIX,
    store::{Select, Store, StoreError, WORLD_KEY, any_record_remains, read_all, world_record},
};

/// The other entities that a despawn affected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Despawned {
    /// The parts that were deleted, at any depth.
    pub parts: usize,
    /// The entities that were set down.
    pub cargo: usize,
}

/// Deletes a record as it was read, with its parts, and sets their cargo down, in one
/// [mending](Store::mend). A scene entity is noted as destroyed.
///
/// # Errors
///
/// Fails as `mend` does, for a scene entity that is destroyed already, and for the world record.
pub fn despawn(
    store: &mut dyn Store,
    root: Record,
    saved_by: &str,
) -> Result<Despawned, StoreError> {
    let (key, holder) = (root.key.clone(), anchor_key(&root).clone());
    let (is_part, chunk_size) = (!root.parent_key.is_empty(), root.chunk_size());
    let is_root_centred = is_centred(&root);
    if key == WORLD_KEY {
        let text = format!("{key:?} is no entity; to begin a new world, use a new store");
        return Err(StoreError::backend(text));
    }
    if is_destroyed(&root) {
        let text = format!("{key:?} is a scene entity that has been destroyed already");
        return Err(StoreError::backend(text));
    }
    // Each worker has a copy of a resource, and one that took over the root would save its copy again.
    if key.starts_with(SINGLETON_PREFIX)
        && let Some(worker) = store.roster()?.workers.into_iter().next()
    {
        return Err(StoreError::Held { key, worker: worker.name });
    }

    let (mut destroyed, mut level) = (HashMap::default(), vec![root]);
    let (mut saves, mut deletes) = (Vec::new(), Vec::new());
    while !level.is_empty() {
        for record in &level {
            let last = LastPlacement::of_stored(record);
            let list = if record.scene_id == 0 { &mut deletes } else { &mut saves };
            list.push(last.record.clone());
            destroyed.insert(record.key.clone(), last);
        }
        let keys = Vec::from_iter(level.into_iter().map(|record| record.key));
        level = read_all(store, Select::ChildrenOf(&keys))?;
        level.retain(|part| !destroyed.contains_key(&part.key));
    }

    let mut carried =
        read_all(store, Select::CarriedBy(&Vec::from_iter(destroyed.keys().cloned())))?;
    carried.retain(|record| !destroyed.contains_key(&record.key) && record.damage().is_none());
    let is_cargo = |record: &&Record| record.parent_key.is_empty() && !is_destroyed(record);
    let cargo = carried.iter().filter(is_cargo).count();
    if cargo > 0 && !holder.is_empty() {
        // Only a damaged world has a cycle, or a parent or carrier with no record.
        let is_cycle =
            destroyed.contains_key(&holder) || carried.iter().any(|record| record.key == holder);
        match read_all(store, Select::Keys(&[holder]))?.pop().filter(|_| !is_cycle) {
            // Saving the parent fails if a server has it, which could destroy it and miss its new cargo.
            Some(parent) if is_part && parent.damage().is_none() => saves.push(parent),
            None if let Some(root) = destroyed.get_mut(&key) => root.record.carrier_key.clear(),
            _ => {}
        }
    }
    saves.append(&mut carried);
    for record in &mut saves {
        leave_destroyed(record, &destroyed);
        if is_root_centred {
            mark_centred(record);
        }
        saved_by.clone_into(&mut record.saved_by);
    }
    note_chunk_size(&mut saves, chunk_size);
    if saves.is_empty()
        && !any_record_remains(store, Select::All, |key| destroyed.contains_key(key))?
    {
        saves.push(world_record(None));
    }
    store.mend(&saves, &deletes)?;
    Ok(Despawned { parts: destroyed.len() - 1, cargo })
}
