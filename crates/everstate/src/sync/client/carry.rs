//! Carries the writes that an owner makes during a redirect over to the new server.
//!
//! A write is kept if the new server has exactly the value that the client had when it left the old server. A
//! different value may be a server's own write, which always wins.

use foldhash::HashMap;

use crate::{
    Handle,
    ledger::{Slot, Tables},
    schema::FieldId,
    value::Cell,
};

#[derive(Debug, Default)]
pub(super) struct Carry {
    /// The values of the fields that the client could write, as of when it left the old server.
    left: HashMap<(Handle, FieldId), Cell>,
    /// The writes that are kept, until they are queued for the new server.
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

    /// Returns those of `fields` that the client has written since it left the old server, each with its value
    /// before that. No field is returned twice.
    pub(super) fn take_written(
        &mut self,
        (tables, slot): (&Tables, Slot),
        fields: impl Iterator<Item = FieldId>,
    ) -> Vec<(FieldId, Cell)> {
        let handle = tables.row(slot).handle;
        let left = fields.filter_map(|id| Some((id, self.left.remove(&(handle, id))?)));
        left.filter(|(id, was)| tables.value(slot, *id).is_some_and(|value| value != was.get()))
            .collect()
    }
}
