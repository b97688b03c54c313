//! The world at one tick, and what of it a checkpoint writes.

#[cfg(feature = "files")]
mod export;

use std::sync::Arc;

#[cfg(feature = "files")]
pub(super) use self::export::Export;
use crate::{
    archive::{Encoder, SaveError, Upheaval},
    ledger::{Slot, Tables, Wreck},
    place::Container,
    record::Record,
    store::{Checkpoint, Handover},
};

/// A write for an entity that is no longer in the ledger.
#[derive(Debug, Clone)]
pub(super) enum Write {
    Save(Arc<Parked>),
    Destroy(Arc<Wreck>),
}

#[derive(Debug)]
pub(super) struct Parked {
    pub(super) record: Record,
    /// The keys of its parts and its cargo, which were unloaded with it.
    pub(super) children: Vec<String>,
    /// Whether all that a load would bring with it was unloaded with it.
    pub(super) is_whole: bool,
    /// Whether it is another worker's once this commits.
    pub(super) is_handed_over: bool,
    pub(super) handover: Option<Handover>,
}

/// What becomes of a container that has been emptied.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Parting {
    Idle,
    /// To the worker with this name.
    Given(String),
    Retired,
}

#[derive(Debug)]
pub(crate) struct Cut {
    pub(super) tables: Tables,
    pub(super) slots: Vec<Slot>,
    pub(super) parked: Vec<Write>,
    pub(super) partings: Vec<(Container, Parting)>,
}

impl Cut {
    /// Lets go of its pages before the commit begins, so that the tick need not copy them.
    pub(super) fn encode(
        mut self,
        encoder: &mut Encoder,
    ) -> Result<(Checkpoint, Upheaval), SaveError> {
        let (mut checkpoint, mut upheaval) = (Checkpoint::default(), Upheaval::default());
        upheaval.in_play = self.slots.len();
        // Slots mostly follow keys, and so the order in which a store has its rows.
        self.slots.sort();
        checkpoint.saves.reserve_exact(self.slots.len() + self.parked.len());
        for slot in self.slots {
            checkpoint.saves.push(encoder.record(&self.tables, slot)?);
        }
        for write in self.parked {
            match write {
                Write::Save(parked) => {
                    checkpoint.saves.push(parked.record.clone());
                    checkpoint.handovers.extend(parked.handover.clone());
                }
                Write::Destroy(wreck) => {
                    upheaval.destroy(&wreck, &self.tables.geography, &mut checkpoint)
                }
            }
        }
        for (container, parting) in self.partings {
            upheaval.retired.extend((parting == Parting::Retired).then(|| container.clone()));
            let heir = if let Parting::Given(name) = parting { Some(name) } else { None };
            checkpoint.released_leases.push((container, heir));
        }
        Ok((checkpoint, upheaval))
    }
}
