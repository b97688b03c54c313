//! The entities that were loaded for clients, and the entities that have been asked to unload.

use std::{collections::BTreeMap, mem};

use crate::{ClientId, Handle};

/// The client of each player entity.
#[derive(Debug, Default)]
pub(super) struct Players(BTreeMap<Handle, ClientId>);

impl Players {
    pub(super) fn client(&self, entity: Handle) -> Option<ClientId> {
        self.0.get(&entity).copied()
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = Handle> {
        self.0.keys().copied()
    }

    pub(super) fn of(&self, client: ClientId) -> impl Iterator<Item = Handle> {
        self.0.iter().filter(move |&(_, &owner)| owner == client).map(|(&entity, _)| entity)
    }

    pub(super) fn insert(&mut self, entity: Handle, client: ClientId) {
        self.0.insert(entity, client);
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Handle) -> bool) {
        self.0.retain(|&entity, _| keep(entity));
    }

    /// Removes and returns a client's entities, in order.
    pub(super) fn remove_client(&mut self, client: ClientId) -> Vec<Handle> {
        self.0.extract_if(.., |_, owner| *owner == client).map(|(entity, _)| entity).collect()
    }

    /// Removes and returns all players, in the order of their entities.
    #[cfg(feature = "files")]
    pub(super) fn take_all(&mut self) -> Vec<(Handle, ClientId)> {
        mem::take(&mut self.0).into_iter().collect()
    }
}

#[derive(Debug, Default)]
pub(super) struct UnloadRequests {
    /// The entities that leave at the next tick.
    asked: Vec<Handle>,
    /// The entities that were asked to leave and could not be saved, and so are still here.
    stuck: Vec<Handle>,
}

impl UnloadRequests {
    pub(super) fn request(&mut self, entity: Handle) {
        self.asked.push(entity);
    }

    pub(super) fn asked(&mut self) -> &mut Vec<Handle> {
        &mut self.asked
    }

    pub(super) fn note_stuck(&mut self, entity: Handle) {
        self.stuck.push(entity);
    }

    /// Cancels the stuck unload of an entity that has been loaded again.
    pub(super) fn note_loaded(&mut self, entity: Handle) {
        self.stuck.retain(|&stuck| stuck != entity);
    }

    pub(super) fn retry(&mut self) {
        self.asked.extend(mem::take(&mut self.stuck));
    }
}
