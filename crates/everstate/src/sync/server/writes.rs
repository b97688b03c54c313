//! Takes in what owners write, and settles races between an owner and the server.
//!
//! Each write says which of the server's values the owner had last seen. One made before the owner
//! saw the server's latest write is refused, and that write, already on its way, then replaces it on
//! the owner too. So the server always wins, and no correction has to be sent.

use foldhash::HashMap;

use super::audience::remote_owner;
use crate::{
    ClientId, Tick,
    ledger::{Incoming, Ledger, NetId, Sink, Slot, Source, Tables},
    schema::FieldId,
    sync::{Violation, fields::Numbering, packets::read_entities, wire::Cursor},
};

#[derive(Debug, Clone, Copy)]
struct Write {
    /// The server tick that the owner must have seen.
    floor: Tick,
    /// The owner's own tick, of its last accepted write.
    latest: Tick,
    /// Whether the ledger's value came from the owner.
    is_owners: bool,
}

#[derive(Debug, Default)]
pub(super) struct Writes {
    /// The fields that an owner can write, of each entity that a client owns.
    entities: HashMap<Slot, HashMap<FieldId, Write>>,
    /// How many of the ledger's changes have been looked at.
    cursor: usize,
    incoming: Incoming,
}

impl Writes {
    pub(super) fn is_owners(&self, slot: Slot, field: FieldId) -> bool {
        let write = self.entities.get(&slot).and_then(|fields| fields.get(&field));
        write.is_some_and(|write| write.is_owners)
    }

    /// The cursor is at the entities of an update that `client` sent at its tick `sent`.
    pub(super) fn apply(
        &mut self,
        (client, sent): (ClientId, Tick),
        cursor: Cursor<'_>,
        numbering: &Numbering,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        read_entities(cursor, |number, cursor| {
            self.catch_up(ledger);
            self.incoming.clear();
            // A write to what the client does not own may only be late, so it is refused quietly.
            let slot =
                Slot::new(number).filter(|&slot| ledger.tables.row(slot).owner == Some(client));
            let mut fields = slot.and_then(|slot| self.entities.get_mut(&slot));
            numbering.read_fields(cursor, |field| {
                let seen = field
                    .server_tick
                    .ok_or(Violation::Malformed("a client wrote a server's field"))?;
                if let Some(write) = fields.as_mut().and_then(|fields| fields.get_mut(&field.id))
                    && seen >= write.floor
                    && sent > write.latest
                {
                    write.latest = sent;
                    self.incoming.push(
                        field.id,
                        field.bytes,
                        field.links(|id| target(&ledger.tables, id)),
                    );
                }
                Ok(())
            })?;
            match slot {
                Some(slot) => Ok(self.incoming.update((ledger, sink), slot, Source::Owner)?),
                None => Ok(()),
            }
        })
    }

    /// Notes who made each of this tick's changes, and what a change of owner or component resets.
    pub(super) fn end_tick(&mut self, ledger: &Ledger) {
        self.catch_up(ledger);
        self.cursor = 0;
        let tables = &ledger.tables;
        for touch in &ledger.touches {
            let owner = remote_owner(tables.row(touch.slot));
            let is_new = owner != remote_owner(&touch.before);
            if is_new {
                self.entities.remove(&touch.slot);
            }
            if owner.is_none() {
                continue;
            }
            for id in tables.fields(touch.slot) {
                let field = tables.schema.field(id);
                if field.is_from_owner() && (is_new || touch.components.contains(&field.component))
                {
                    let write = Write { floor: ledger.tick, latest: Tick(0), is_owners: false };
                    self.entities.entry(touch.slot).or_default().insert(id, write);
                }
            }
        }
    }

    fn catch_up(&mut self, ledger: &Ledger) {
        if !self.entities.is_empty() {
            for change in &ledger.changes[self.cursor..] {
                if ledger.tables.schema.field(change.field).is_from_owner()
                    && let Some(write) =
                        self.entities.get_mut(&change.slot).and_then(|it| it.get_mut(&change.field))
                {
                    write.is_owners = !change.is_local;
                    if change.is_local {
                        write.floor = ledger.tick;
                    }
                }
            }
        }
        self.cursor = ledger.changes.len();
    }
}

fn target(tables: &Tables, id: NetId) -> Option<crate::Handle> {
    let row = tables.row(Slot::new(id.slot)?);
    (super::audience::is_named(row) && row.generation == id.generation).then_some(row.handle)
}
