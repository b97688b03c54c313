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
        self.walk_down(root, |this, slot| {
            let relations = this.tables.relations(slot);
            let parent = relations.parent.filter(|_| !this.tables.rides(slot));
            let owner = relations.own_owner.or_else(|| this.tables.relations(parent?).owner);
            if owner == relations.owner {
                return false;
            }
            if this.role == Role::Host && [owner, relations.owner].contains(&Some(ClientId::LOCAL))
            {
                this.reowned.insert(slot);
            }
            this.touch(slot);
            this.tables.relations.get_mut(slot.index()).owner = owner;
            true
        });
    }

    /// The entities that a host's own player may have gained or lost since the last call.
    pub(crate) fn take_reowned(&mut self) -> Vec<Handle> {
        let rows = mem::take(&mut self.reowned).into_iter().map(|slot| self.tables.row(slot));
        rows.map(|row| row.handle).filter(|&handle| self.tables.present(handle).is_some()).collect()
    }
}
