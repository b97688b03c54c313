//! What a client knows about each of the server's entities.

use foldhash::HashMap;

use crate::{Handle, Tick, schema::FieldId};

#[derive(Debug)]
pub(super) struct Remote {
    pub(super) handle: Handle,
    pub(super) spawned_at: Tick,
    /// The server tick of each field that this client is sent, sorted by field. An update with no
    /// later tick is a duplicate, has been overtaken, or is about an earlier entity in this slot.
    pub(super) ticks: Vec<(FieldId, Tick)>,
}

impl Remote {
    #[inline]
    pub(super) fn find(&self, field: FieldId) -> Result<usize, usize> {
        self.ticks.binary_search_by_key(&field, |&(field, _)| field)
    }
}

/// By the server's slot. They lie in the order of their spawns, which updates mostly follow. A table
/// indexed by slot would let the server's numbers decide how much is allocated.
#[derive(Debug, Default)]
pub(super) struct Remotes {
    places: HashMap<u32, u32>,
    all: Vec<(u32, Remote)>,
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
        if let Some(place) = self.places.remove(&slot) {
            self.all.swap_remove(place as usize);
            self.places.extend(self.all.get(place as usize).map(|&(moved, _)| (moved, place)));
        }
    }
}
