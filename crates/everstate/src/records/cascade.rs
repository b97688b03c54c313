//! Rewrites or deletes unloaded records when their carrier is destroyed or their container is retired.

use foldhash::{HashMap, HashSet};

use super::saved_placement::{self, GONE};
use crate::{
    ledger::DestroyedEntity,
    place::{Container, Places},
    record::Record,
    store::{Checkpoint, Select, Store, StoreError, read_all},
};

/// The entities that a checkpoint destroys and the containers that it retires.
#[derive(Debug, Default)]
pub(crate) struct CascadeWrites {
    /// By key: where each destroyed entity was.
    destroyed: HashMap<String, LastPlacement>,
    pub(crate) retired: Vec<Container>,
    /// How many saves at the start of the checkpoint are of entities in play. Retiring skips those.
    pub(crate) in_play: usize,
}

/// Where a destroyed entity was, which is where its cargo is set down.
#[derive(Debug)]
pub(crate) struct LastPlacement {
    /// A record with only the entity's place, and no state.
    pub(super) record: Record,
    scale: [f32; 3],
}

impl LastPlacement {
    pub(crate) fn of_stored(stored: &Record) -> Self {
        Self {
            record: saved_placement::of_stored_destroyed(stored),
            scale: saved_placement::scale(stored),
        }
    }
}

impl CascadeWrites {
    /// Makes the checkpoint delete an entity's record, or mark a scene entity as destroyed.
    pub(crate) fn destroy(
        &mut self,
        entity: &DestroyedEntity,
        geography: &Places,
        into: &mut Checkpoint,
    ) {
        let record = saved_placement::of_destroyed(entity, geography);
        match record.scene_id {
            0 => into.deletes.push((record.key.clone(), record.epoch)),
            _ => into.saves.push(record.clone()),
        }
        let scale = entity.placement.frame().scale;
        self.destroyed.insert(record.key.clone(), LastPlacement { record, scale });
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.destroyed.is_empty() && self.retired.is_empty()
    }

    /// Adds the cascading writes to the checkpoint. After a failure it can be called again.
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

    /// Deletes everything in the retired containers, except players and what they carry.
    fn retire(
        &self,
        checkpoint: &mut Checkpoint,
        store: &mut dyn Store,
        geography: &Places,
    ) -> Result<(), StoreError> {
        pull(checkpoint, store, Select::InContainers(&self.retired))?;
        let retired = self.retired.iter().map(|container| (container.scope(), container.id()));
        let retired = HashSet::from_iter(retired);
        let is_inside = |record: &Record| {
            record.carrier_key.is_empty()
                && retired.contains(&(&record.scope_key, &record.container_id))
        };
        let inside = checkpoint.saves[self.in_play..].iter().filter(|record| is_inside(record));
        let mut fates =
            HashMap::from_iter(inside.map(|record| (record.key.clone(), Fate::of(record, None))));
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
        checkpoint.handovers.retain(|handover| fates.get(&handover.key) != Some(&Fate::Deleted));
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Fate {
    Deleted,
    Displaced,
    /// The record is carried by a player, and moves with that player.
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

/// Returns where each deleted entity was, by key. The map is empty unless a displaced player has a carrier.
fn deleted_carriers(
    saves: &[Record],
    fates: &HashMap<String, Fate>,
) -> HashMap<String, LastPlacement> {
    let having = |fate| saves.iter().filter(move |save| fates.get(&save.key) == Some(&fate));
    if having(Fate::Displaced).all(|save| save.carrier_key.is_empty()) {
        return HashMap::default();
    }
    having(Fate::Deleted).map(|save| (save.key.clone(), LastPlacement::of_stored(save))).collect()
}

/// Sets a record down repeatedly, until its carrier is not among the keys of `destroyed`.
pub(crate) fn leave_destroyed(record: &mut Record, destroyed: &HashMap<String, LastPlacement>) {
    // The bound stops a cycle of carriers from looping forever.
    for _ in 0..destroyed.len() {
        let Some(carrier) = destroyed.get(&record.carrier_key) else {
            break;
        };
        saved_placement::set_down_scaled(record, &carrier.record, carrier.scale);
    }
}

/// Adds the selected records to the saves, unless the checkpoint already saves or deletes them. A damaged
/// record is left as it is, since even its place may be wrong.
///
/// The records are not claimed, so an operator could edit one after it was read. So they are held and read
/// again, until a read finds only records that were held already.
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
            let written = saves.map(|save| &save.key).chain(deletes.map(|(key, _)| key));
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
