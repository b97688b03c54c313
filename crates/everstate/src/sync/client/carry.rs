//! Carries the writes that an owner makes during a move over to the new server.
//!
//! A write stands if the new server has the very value that the client had when it left the old one.
//! Any other value may be a server's own write, which wins as it always does.

use foldhash::HashMap;

use crate::{
    Handle,
    ledger::{Slot, Tables},
    schema::FieldId,
    value::Cell,
};

#[derive(Debug, Default)]
pub(super) struct Carry {
    /// What the client could write, as it was when it left.
    left: HashMap<(Handle, FieldId), Cell>,
    /// The writes that stand, until they are owed to the server.
    pub(super) kept: Vec<(Handle, FieldId)>,
}

impl Carry {
    pub(super) fn of(tables: &Tables) -> Self {
        let mut carry = Self::default();
        for (slot, row) in tables.rows().filter(|&(slot, _)| tables.relations(slot).owner.is_some())
        {
            for id in tables.fields(slot) {
                // The bytes of a reference mean something else on each server.
                let field = tables.schema.field(id);
                let value = tables.value(slot, id);
                if let Some(value) =
                    value.filter(|value| field.is_from_owner() && value.links.is_empty())
                {
                    carry.left.insert((row.handle, id), Cell::new(value));
                }
            }
        }
        carry
    }

    pub(super) fn forget_left(&mut self) {
        self.left = HashMap::default();
    }

    /// Those of these fields that have been written since, each with the value that it had. Each is
    /// given once.
    pub(super) fn take_written(
        &mut self,
        (tables, slot): (&Tables, Slot),
        fields: impl Iterator<Item = FieldId>,
    ) -> Vec<(FieldId, Cell)> {
        let handle = tables.row(slot).handle;
        let left = fields.filter_map(|id| Some((id, self.left.remove(&(handle, id))?)));
        left.filter(|(id, was)| tables.value(slot, *id).is_some_and(|it| it != was.get())).collect()
    }
}
