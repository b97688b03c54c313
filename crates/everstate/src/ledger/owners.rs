//! Who owns each entity. A part with no owner of its own inherits its parent's owner. Cargo does not.

use std::mem;

use super::{Ledger, Slot};
use crate::{ClientId, Handle, Role};

impl Ledger {
    pub(crate) fn set_owner(&mut self, slot: Slot, owner: Option<ClientId>) {
        if self.tables.relations(slot).own_owner != owner {
            // The owner is not saved, so this does not count as an edit.
            self.touch(slot);
            self.tables.relations.get_mut(slot.index()).own_owner = owner;
            self.inherit_owner(slot);
        }
    }

    /// Recomputes the owner of an entity, and of each part that inherits it.
    pub(super) fn inherit_owner(&mut self, root: Slot) {
        let (mut next, mut waiting) = (Some(root), Vec::new());
        while let Some(slot) = next {
            let relations = self.tables.relations(slot);
            let parent = relations.parent.filter(|_| !self.tables.rides(slot));
            let owner = relations.own_owner.or_else(|| self.tables.relations(parent?).owner);
            if owner != relations.owner {
                if self.role == Role::Host
                    && [owner, relations.owner].contains(&Some(ClientId::LOCAL))
                {
                    self.reowned.insert(slot);
                }
                self.touch(slot);
                self.tables.relations.get_mut(slot.index()).owner = owner;
                waiting.extend(self.children(slot));
            }
            next = waiting.pop();
        }
    }

    /// The entities that a host's own player may have gained or lost since the last call.
    pub(crate) fn take_reowned(&mut self) -> Vec<Handle> {
        let rows = mem::take(&mut self.reowned).into_iter().map(|slot| self.tables.row(slot));
        rows.map(|row| row.handle).filter(|&handle| self.tables.present(handle).is_some()).collect()
    }
}
