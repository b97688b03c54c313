//! Carries a client's entities over to a new connection.
//!
//! The server first lists what the client will see. An entity that is on the list gets the name that
//! it has there, and any other goes. The spawns that follow then find the entities in place.

use std::{collections::BTreeMap, mem};

use foldhash::{HashMap, HashSet};

use super::{
    World,
    carry::Carry,
    replica::{Leaver, Replica},
};
use crate::{
    Handle,
    ledger::{Key, NetId},
    sync::{Violation, wire::Cursor},
};

/// An entity from an earlier connection that this one has not sent yet.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stale {
    identity: u64,
    pub(super) has_parent: bool,
}

#[derive(Debug, Default)]
pub(super) struct Repair {
    pub(super) stale: BTreeMap<Handle, Stale>,
    /// The server's slots of children that keep the parent they had, since theirs may be still to come.
    pub(super) orphans: Vec<u32>,
    pub(super) carry: Carry,
    /// The run of the server whose names the ledger has.
    pub(super) run: Option<u64>,
}

impl Replica {
    pub(super) fn begin_repair(&mut self) {
        self.repair.orphans.clear();
        let stale = mem::take(&mut self.entities).into_all();
        let stale = stale
            .map(|it| (it.handle, Stale { identity: it.identity, has_parent: it.parent != 0 }));
        self.repair.stale.extend(stale);
        (self.bases, self.intake, self.latest, self.written) = Default::default();
    }

    /// The cursor is at the count.
    pub(super) fn apply_index(
        &mut self,
        run: u64,
        cursor: &mut Cursor<'_>,
        (ledger, _): World<'_, '_>,
    ) -> Result<(), Violation> {
        let stale = &mut self.repair.stale;
        // A resource stays whatever the list says, and is renamed by its spawn.
        stale.retain(|&it, _| {
            ledger.tables.slot(it).is_some_and(|it| ledger.singleton_of(it).is_none())
        });
        if self.repair.run != Some(run) {
            let slots = Vec::from_iter(ledger.tables.rows().map(|(slot, _)| slot));
            slots.into_iter().for_each(|slot| ledger.rename(slot, None));
        }
        let persistent = stale.iter().filter(|(_, stale)| stale.identity != 0);
        let mut by_identity: HashMap<_, _> =
            persistent.map(|(&it, stale)| (stale.identity, it)).collect();
        let mut listed = HashSet::default();
        for _ in 0..cursor.number::<u32>()? {
            let key = Key::Remote(NetId { slot: cursor.number()?, generation: cursor.number()? });
            let same_identity = by_identity.remove(&cursor.number()?);
            let same_name = ledger.find(&key).map(|slot| ledger.tables.row(slot).handle);
            let found =
                same_name.into_iter().chain(same_identity).find(|it| stale.contains_key(it));
            if let Some(slot) =
                found.filter(|&it| listed.insert(it)).and_then(|it| ledger.tables.slot(it))
            {
                ledger.rename(slot, Some(key));
            }
        }
        let unlisted = stale.extract_if(.., |handle, _| !listed.contains(handle));
        self.leavers.extend(unlisted.map(|(handle, _)| Leaver::out_of_view(handle)));
        Ok(())
    }

    /// Drops those that were on the list, and left the view before their turn came. Gives the orphans.
    pub(super) fn end_repair(&mut self) -> Vec<u32> {
        self.repair.carry.forget_left();
        self.leavers.extend(mem::take(&mut self.repair.stale).into_keys().map(Leaver::out_of_view));
        mem::take(&mut self.repair.orphans)
    }
}
