//! Keeps copies of the resources on a worker that does not hold the root.

use std::mem;

use crate::{
    checkpoint::{Checkpointer, Job},
    event::Status,
    place::Container,
    records::Fetched,
    residency::{Containers, Stage},
    store::StoreError,
    world_state::WorldState,
};

#[derive(Debug, Default)]
pub(super) struct Mirror {
    is_reading: bool,
    /// Whether resources were read that this worker had no use for then, and so has to read again.
    has_dropped: bool,
    has_warned: bool,
}

impl Mirror {
    /// Asks for the resources, if they are another worker's.
    pub(super) fn start(
        &mut self,
        world: &WorldState,
        containers: &Containers,
        store: &mut Checkpointer,
    ) {
        if !is_root_elsewhere(containers) || mem::replace(&mut self.is_reading, true) {
            return;
        }
        let written = store.written_mirror.take();
        if let Some(id) = written
            && !mem::replace(&mut self.has_warned, true)
        {
            let name = &world.ledger.tables.schema.component(id).name;
            tracing::error!(
                "the resource {name} was changed on a worker that does not hold the root, and is set back"
            );
        }
        let is_whole = world.status == Status::Opening || written.is_some() || self.has_dropped;
        store.send(Job::Mirror { is_whole });
    }

    /// Returns the resources that were read, if they are still of use.
    pub(super) fn finish(
        &mut self,
        containers: &Containers,
        fetched: Result<Fetched, StoreError>,
    ) -> Option<Fetched> {
        let warn = |error: &StoreError| tracing::warn!("the resources cannot be read: {error}");
        let wanted = Some(fetched).filter(|_| is_root_elsewhere(containers));
        let fetched = wanted.and_then(|fetched| fetched.inspect_err(warn).ok());
        (self.is_reading, self.has_dropped) = (false, fetched.is_none());
        fetched
    }
}

fn is_root_elsewhere(containers: &Containers) -> bool {
    containers.stage(&Container::root()) == Some(&Stage::Wanted)
}
