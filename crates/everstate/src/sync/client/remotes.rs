//! What a client knows about each of the server's entities.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::{Handle, Tick, schema::FieldId};

#[derive(Debug)]
pub(super) struct Remote {
    pub(super) handle: Handle,
    /// What names it on any server, or 0 unless it is persistent.
    pub(super) identity: u64,
    /// The server's slot of its parent, which this client may not have, or 0.
    pub(super) parent: u32,
    /// The server tick of each replicated field of its components, sorted by field. An update with no
    /// later tick is a duplicate, has been overtaken, or is about an earlier entity in this slot.
    pub(super) ticks: Vec<(FieldId, Tick)>,
}

impl Remote {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle, identity: 0, parent: 0, ticks: Vec::new() }
    }

    #[inline]
    pub(super) fn find(&self, field: FieldId) -> Result<usize, usize> {
        self.ticks.binary_search_by_key(&field, |&(field, _)| field)
    }

    pub(super) fn set_tick(&mut self, field: FieldId, tick: Tick) {
        match self.find(field) {
            Ok(found) => self.ticks[found].1 = tick,
            Err(place) => self.ticks.insert(place, (field, tick)),
        }
    }
}

/// By the server's slot. They lie in the order of their spawns, which updates mostly follow. A table
/// indexed by slot would let the server's numbers decide how much is allocated.
#[derive(Debug, Default)]
pub(super) struct Remotes {
    places: HashMap<u32, u32>,
    all: Vec<(u32, Remote)>,
    /// Each parent with each of its children.
    children: BTreeSet<(u32, u32)>,
}

impl Remotes {
    pub(super) fn get(&self, slot: u32) -> Option<&Remote> {
        Some(&self.all[*self.places.get(&slot)? as usize].1)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, slot: u32) -> Option<&mut Remote> {
        Some(&mut self.all[*self.places.get(&slot)? as usize].1)
    }

    pub(super) fn insert(&mut self, slot: u32, remote: Remote) {
        self.remove(slot);
        self.places.insert(slot, self.all.len() as u32);
        self.all.push((slot, remote));
    }

    pub(super) fn remove(&mut self, slot: u32) {
        self.set_parent(slot, 0);
        if let Some(place) = self.places.remove(&slot) {
            self.all.swap_remove(place as usize);
            self.places.extend(self.all.get(place as usize).map(|&(moved, _)| (moved, place)));
        }
    }

    pub(super) fn set_parent(&mut self, slot: u32, parent: u32) {
        if let Some(remote) = self.get_mut(slot).filter(|remote| remote.parent != parent) {
            let old = std::mem::replace(&mut remote.parent, parent);
            self.children.remove(&(old, slot));
            self.children.extend((parent != 0).then_some((parent, slot)));
        }
    }

    pub(super) fn children(&self, parent: u32) -> impl Iterator<Item = u32> {
        self.children.range((parent, 0)..=(parent, u32::MAX)).map(|&(_, child)| child)
    }

    pub(super) fn into_all(self) -> impl Iterator<Item = Remote> {
        self.all.into_iter().map(|(_, remote)| remote)
    }
}
