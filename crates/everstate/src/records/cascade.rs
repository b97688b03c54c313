//! What a checkpoint owes to records that are not in play, when their carrier or their container ends.

use foldhash::{HashMap, HashSet};

use super::{
    fetch::read_all,
    saved_placement::{self, GONE},
};
use crate::{
    ledger::DestroyedEntity,
    place::{Container, Places},
    record::Record,
    store::{Checkpoint, Select, Store, StoreError},
};

/// The places that a checkpoint does away with.
#[derive(Debug, Default)]
pub(crate) struct CascadeWrites {
    /// By key: where each destroyed entity was.
    destroyed: HashMap<String, LastPlacement>,
    pub(crate) retired: Vec<Container>,
    /// How many of the checkpoint's first saves are of entities in play, which are where they belong.
    pub(crate) in_play: usize,
}

/// Where a destroyed entity was, which is where its cargo is set down.
#[derive(Debug)]
pub(super) struct LastPlacement {
    /// It has no state.
    pub(super) record: Record,
    scale: [f32; 3],
}

impl LastPlacement {
    pub(super) fn of_stored(stored: &Record) -> Self {
        Self {
            record: saved_placement::of_stored_destroyed(stored),
            scale: saved_placement::scale(stored),
        }
    }
}

impl CascadeWrites {
    /// Has the checkpoint delete an entity, or note that a scene entity is destroyed.
    pub(crate) fn destroy(
        &mut self,
        destroyed_entity: &DestroyedEntity,
        geography: &Places,
        into: &mut Checkpoint,
    ) {
        let record = saved_placement::of_destroyed(destroyed_entity, geography);
        match record.scene_id {
            0 => into.deletes.push((record.key.clone(), record.epoch)),
            _ => into.saves.push(record.clone()),
        }
        let scale = destroyed_entity.placement.frame().scale;
        self.destroyed.insert(record.key.clone(), LastPlacement { record, scale });
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.destroyed.is_empty() && self.retired.is_empty()
    }

    /// Adds the writes that follow to the checkpoint. After a failure it can be called again.
    pub(crate) fn settle(
        &mut self,
        checkpoint: &mut Checkpoint,
        store: &mut dyn Store,
        geography: &Places,
    ) -> Result<(), StoreError> {
        if !self.destroyed.is_empty() {
            let keys = Vec::from_iter(self.destroyed.keys().cloned());
            pull(checkpoint, store, Select::CarriedBy(&keys))?;
            checkpoint.saves.iter_mut().for_each(|record| leave_destroyed(record, &self.destroyed));
            self.destroyed.clear();
        }
        if !self.retired.is_empty() {
            self.retire(checkpoint, store, geography)?;
            self.retired.clear();
        }
        Ok(())
    }

    /// Deletes all that is in the containers, but for players and what they carry.
    fn retire(
        &self,
        checkpoint: &mut Checkpoint,
        store: &mut dyn Store,
        geography: &Places,
    ) -> Result<(), StoreError> {
        pull(checkpoint, store, Select::InContainers(&self.retired))?;
        let retired = HashSet::from_iter(self.retired.iter().map(|it| (it.scope(), it.id())));
        let is_inside = |record: &Record| {
            record.carrier_key.is_empty()
                && retired.contains(&(&record.scope_key, &record.container_id))
        };
        let inside = checkpoint.saves[self.in_play..].iter().filter(|record| is_inside(record));
        let mut fates = HashMap::from_iter(inside.map(|it| (it.key.clone(), Fate::of(it, None))));
        let mut carriers = Vec::from_iter(fates.keys().cloned());
        while !carriers.is_empty() {
            pull(checkpoint, store, Select::CarriedBy(&carriers))?;
            let cargo = checkpoint.saves[self.in_play..].iter().filter_map(|record| {
                let fate =
                    fates.get(&record.carrier_key).filter(|_| !fates.contains_key(&record.key));
                Some((record.key.clone(), Fate::of(record, Some(*fate?))))
            });
            let cargo = Vec::from_iter(cargo);
            carriers = cargo.iter().map(|(key, _)| key.clone()).collect();
            fates.extend(cargo);
        }
        let carriers = deleted_carriers(&checkpoint.saves, &fates);
        checkpoint.saves.retain_mut(|record| {
            match fates.get(&record.key) {
                Some(Fate::Deleted) => checkpoint.deletes.push((record.key.clone(), record.epoch)),
                Some(Fate::Displaced) => {
                    leave_destroyed(record, &carriers);
                    saved_placement::displace(record, GONE, geography);
                }
                Some(Fate::Carried) => record.scope_key.clear(),
                None => {}
            }
            fates.get(&record.key) != Some(&Fate::Deleted)
        });
        checkpoint.handovers.retain(|it| fates.get(&it.key) != Some(&Fate::Deleted));
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Deleted,
    Displaced,
    /// It goes along with a player.
    Carried,
}

impl Fate {
    fn of(record: &Record, carrier: Option<Self>) -> Self {
        match carrier {
            Some(Self::Displaced | Self::Carried) => Self::Carried,
            _ if record.owned => Self::Displaced,
            _ => Self::Deleted,
        }
    }
}

/// By key: where each deleted entity was. It is empty unless a player has to be taken off one.
fn deleted_carriers(
    saves: &[Record],
    fates: &HashMap<String, Fate>,
) -> HashMap<String, LastPlacement> {
    let having = |fate| saves.iter().filter(move |it| fates.get(&it.key) == Some(&fate));
    if having(Fate::Displaced).all(|it| it.carrier_key.is_empty()) {
        return HashMap::default();
    }
    having(Fate::Deleted).map(|it| (it.key.clone(), LastPlacement::of_stored(it))).collect()
}

/// Sets a record down for as long as its carrier is one of the destroyed entities, which are by key.
pub(super) fn leave_destroyed(record: &mut Record, destroyed: &HashMap<String, LastPlacement>) {
    // The count ends a cycle.
    for _ in 0..destroyed.len() {
        let Some(destroyed_entity) = destroyed.get(&record.carrier_key) else {
            break;
        };
        saved_placement::set_down_scaled(record, &destroyed_entity.record, destroyed_entity.scale);
    }
}

/// Adds the chosen records to the saves, unless the checkpoint has something newer for them. A damaged
/// one is left as it is, since even its place may be wrong.
///
/// They are not claimed, so an operator could mend one after it was read. Only a read that finds them
/// all held already counts.
fn pull(
    checkpoint: &mut Checkpoint,
    store: &mut dyn Store,
    select: Select<'_>,
) -> Result<(), StoreError> {
    let mut held = HashSet::default();
    loop {
        let mut found = read_all(store, select)?;
        if !found.is_empty() {
            let (saves, deletes) = (checkpoint.saves.iter(), checkpoint.deletes.iter());
            let written = saves.map(|it| &it.key).chain(deletes.map(|it| &it.0));
            let written = HashSet::from_iter(written);
            found.retain(|record| !written.contains(&record.key) && record.damage().is_none());
        }
        let keys = found.iter().map(|record| record.key.clone());
        let new = Vec::from_iter(keys.filter(|key| held.insert(key.clone())));
        if new.is_empty() {
            checkpoint.saves.append(&mut found);
            return Ok(());
        }
        store.hold(&new)?;
    }
}
