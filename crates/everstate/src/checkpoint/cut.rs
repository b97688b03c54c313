//! The world at one tick, and what of it a checkpoint writes.

#[cfg(feature = "files")]
mod export;

use std::sync::Arc;

#[cfg(feature = "files")]
pub(super) use self::export::Export;
use crate::{
    ledger::{DestroyedEntity, Slot, Tables},
    place::Container,
    record::Record,
    records::{CascadeWrites, ChangeEncoder, Changed, Encoder, Frames},
    save_error::SaveError,
    schema::SINGLETON_PREFIX,
    store::{Checkpoint, Handover},
};

/// A write for an entity that is no longer in the ledger.
#[derive(Debug, Clone)]
pub(super) enum Write {
    Save(Arc<PendingWrite>),
    Destroy(Arc<DestroyedEntity>),
}

#[derive(Debug)]
pub(super) struct PendingWrite {
    pub(super) record: Record,
    /// The keys of the entity's parts and its cargo, which were unloaded with it.
    pub(super) children: Vec<String>,
    /// Whether all that a load would bring with the entity was unloaded with it.
    pub(super) is_whole: bool,
    /// Whether the entity is another worker's once this write commits.
    pub(super) is_handed_over: bool,
    pub(super) handover: Option<Handover>,
}

/// What becomes of a container that has been emptied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ContainerRelease {
    Idle,
    /// To the worker with this name.
    Given(String),
    Retired,
}

#[derive(Debug)]
pub(crate) struct Cut {
    pub(super) tables: Tables,
    pub(super) entities: Vec<(Slot, Changed)>,
    pub(super) pending_writes: Vec<Write>,
    pub(super) releases: Vec<(Container, ContainerRelease)>,
}

impl Cut {
    /// Drops the ledger's pages before the commit begins, so that the tick need not copy them. `frames` is for
    /// a store that has a journal. Without it, every entity is saved whole.
    pub(super) fn encode(
        mut self,
        encoder: &mut Encoder,
        frames: Option<&mut Frames>,
    ) -> Result<(Checkpoint, CascadeWrites), SaveError> {
        let (mut checkpoint, mut cascade) = (Checkpoint::default(), CascadeWrites::default());
        // Slots mostly follow keys, and so the order in which a store has its rows.
        self.entities.sort_by_key(|&(slot, _)| slot);
        if let Some(frames) = frames {
            // Other workers read a resource's row again and again, which is cheap only if it has no tail.
            let is_resource = |(slot, _): &mut (Slot, _)| {
                self.tables
                    .row(*slot)
                    .key
                    .as_ref()
                    .is_some_and(|key| key.has_prefix(SINGLETON_PREFIX))
            };
            let resources = Vec::from_iter(self.entities.extract_if(.., is_resource));
            let mut changes = ChangeEncoder::new(&self.tables, frames);
            self.entities.retain(|&(slot, changed)| !changes.push(slot, changed));
            checkpoint.journaled = Some(changes.finish(self.entities.len()));
            self.entities.extend(resources);
        }
        cascade.in_play = self.entities.len();
        checkpoint.saves.reserve_exact(self.entities.len() + self.pending_writes.len());
        for (slot, _) in self.entities {
            checkpoint.saves.push(encoder.record(&self.tables, slot)?);
        }
        for write in self.pending_writes {
            match write {
                Write::Save(save) => {
                    checkpoint.saves.push(save.record.clone());
                    checkpoint.handovers.extend(save.handover.clone());
                }
                Write::Destroy(destroyed) => {
                    cascade.destroy(&destroyed, &self.tables.geography, &mut checkpoint)
                }
            }
        }
        for (container, release) in self.releases {
            if release == ContainerRelease::Retired {
                cascade.retired.push(container.clone());
            }
            let heir = if let ContainerRelease::Given(name) = release { Some(name) } else { None };
            checkpoint.released_leases.push((container, heir));
        }
        Ok((checkpoint, cascade))
    }
}
