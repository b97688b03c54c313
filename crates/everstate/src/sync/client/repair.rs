//! Carries a client's entities over to a new connection.
//!
//! The server first lists what the client will see. Each listed entity that the client has takes its `NetId`
//! from the list, and unlisted entities are removed. The spawns that follow then patch the existing entities.

use std::{collections::BTreeMap, mem};

use foldhash::{HashMap, HashSet};

use super::{
    carry::Carry,
    remotes::{Leaver, Remotes},
};
use crate::{
    Handle,
    ledger::{Key, Ledger, NetId},
    sync::{Violation, wire::Cursor},
};

/// An entity from an earlier connection that the current connection has not sent yet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stale {
    identity: u64,
    pub(super) has_parent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Repair {
    pub(super) stale: BTreeMap<Handle, Stale>,
    /// The server's slots of children that keep their old parent, since the new parent may be still to come.
    pub(super) orphans: Vec<u32>,
    pub(super) carry: Carry,
    /// The run of the server that assigned the `NetId`s in the ledger.
    pub(super) run: Option<u64>,
}

impl Repair {
    pub(super) fn begin(&mut self, entities: Remotes) {
        self.orphans.clear();
        for remote in entities.into_all() {
            let stale = Stale { identity: remote.identity, has_parent: remote.parent != 0 };
            self.stale.insert(remote.handle, stale);
        }
    }

    /// Applies an `INDEX` step. The cursor is at its count.
    pub(super) fn apply_index(
        &mut self,
        run: u64,
        cursor: &mut Cursor<'_>,
        ledger: &mut Ledger,
        leavers: &mut Vec<Leaver>,
    ) -> Result<(), Violation> {
        let stale = &mut self.stale;
        // A resource stays whatever the list says, and is renamed by its spawn.
        stale.retain(|&handle, _| {
            ledger.tables.slot(handle).is_some_and(|slot| ledger.singleton_of(slot).is_none())
        });
        if self.run != Some(run) {
            let slots = Vec::from_iter(ledger.tables.rows().map(|(slot, _)| slot));
            slots.into_iter().for_each(|slot| ledger.rename(slot, None));
        }
        let persistent = stale.iter().filter(|(_, stale)| stale.identity != 0);
        let mut by_identity: HashMap<_, _> =
            persistent.map(|(&handle, stale)| (stale.identity, handle)).collect();
        let mut listed = HashSet::default();
        for _ in 0..cursor.number::<u32>()? {
            let key = Key::Remote(NetId { slot: cursor.number()?, generation: cursor.number()? });
            let same_identity = by_identity.remove(&cursor.number()?);
            let same_name = ledger.find(&key).map(|slot| ledger.tables.row(slot).handle);
            let mut candidates = same_name.into_iter().chain(same_identity);
            if let Some(handle) = candidates.find(|handle| stale.contains_key(handle))
                && listed.insert(handle)
                && let Some(slot) = ledger.tables.slot(handle)
            {
                ledger.rename(slot, Some(key));
            }
        }
        let unlisted = stale.extract_if(.., |handle, _| !listed.contains(handle));
        leavers.extend(unlisted.map(|(handle, _)| Leaver::out_of_view(handle)));
        Ok(())
    }

    /// Removes the listed entities that left the view before they were sent. Returns the orphans.
    pub(super) fn end(&mut self, leavers: &mut Vec<Leaver>) -> Vec<u32> {
        self.carry.forget_left();
        leavers.extend(mem::take(&mut self.stale).into_keys().map(Leaver::out_of_view));
        mem::take(&mut self.orphans)
    }
}
