//! Takes in what owners write, and settles races between an owner and the server.
//!
//! Each write names the server's value that the owner last saw, and is refused if the server has written since.
//! The server's value, already on its way, then replaces the write on the owner. So the server always wins.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::naming::{is_named, remote_owner};
use crate::{
    ClientId, Handle, Tick,
    ledger::{Incoming, Ledger, NetId, Sink, Slot, Source, Tables},
    schema::FieldId,
    stateful::Recipients,
    sync::{
        Violation,
        fields::{Bases, Decoder},
        wire::Cursor,
    },
    value::Strictness,
};

#[derive(Debug, Clone, Copy)]
struct Write {
    /// The server tick that the owner must have seen.
    floor: Tick,
    /// The tick of the last accepted write, on the owner's clock.
    latest: Tick,
    /// Whether the ledger's value came from the owner.
    is_owners: bool,
}

/// The fields that an entity's owner can write.
#[derive(Debug)]
struct Owned {
    /// The owner as of the last tick, which is what clients have been told.
    owner: ClientId,
    fields: HashMap<FieldId, Write>,
    bases: Bases,
}

#[derive(Debug)]
pub(super) struct Writes {
    entities: HashMap<Slot, Owned>,
    /// How many of the ledger's changes have been looked at.
    cursor: usize,
    incoming: Incoming,
    /// The entities whose owners have said that they jumped.
    pub(super) teleports: BTreeSet<Slot>,
}

impl Writes {
    pub(super) fn new(nesting: u32) -> Self {
        let incoming = Incoming::strict(Strictness { nesting });
        Self { entities: HashMap::default(), cursor: 0, incoming, teleports: BTreeSet::new() }
    }

    pub(super) fn teleport(&mut self, client: ClientId, number: u32) {
        if let Some(slot) = Slot::new(number)
            && self.entities.get(&slot).is_some_and(|owned| owned.owner == client)
        {
            self.teleports.insert(slot);
        }
    }

    pub(super) fn is_owners(&self, slot: Slot, field: FieldId) -> bool {
        let write = self.entities.get(&slot).and_then(|owned| owned.fields.get(&field));
        write.is_some_and(|write| write.is_owners)
    }

    /// Applies the writes to one entity, which `client` sent at its tick `sent`. The cursor is at the fields.
    /// `is_seen` says whether the client has an entity.
    pub(super) fn apply(
        &mut self,
        (client, sent): (ClientId, Tick),
        (number, is_stream): (u32, bool),
        cursor: &mut Cursor<'_>,
        decoder: &mut Decoder,
        is_seen: impl Fn(Slot) -> bool,
        (ledger, sink): (&mut Ledger, &mut dyn Sink),
    ) -> Result<(), Violation> {
        self.catch_up(ledger);
        self.incoming.clear();
        // A write to what the client does not own may only be late, so it is refused quietly.
        let slot = Slot::new(number);
        let owned = slot.and_then(|slot| self.entities.get_mut(&slot));
        let (Some(slot), Some(owned)) = (slot, owned.filter(|owned| owned.owner == client)) else {
            return decoder.skip(cursor);
        };
        let is_still_owner = ledger.tables.relations(slot).owner == Some(client);
        // The fields that must be sent back to the owner, since they do not end up as it wrote them.
        let mut overruled = Vec::new();
        decoder.read(cursor, is_stream.then_some((number, &mut owned.bases)), |field| {
            let is_current =
                |write: &&mut Write| field.server_tick >= Some(write.floor) && sent > write.latest;
            let Some(write) = owned.fields.get_mut(&field.id).filter(is_current) else {
                return Ok(());
            };
            write.latest = sent;
            let mut is_whole = is_still_owner && !field.is_clamped;
            if is_still_owner {
                let links = field.form.links(|id| {
                    // An owner can keep or move a reference that the server has given it, but cannot make a new
                    // reference to an entity that it does not see.
                    let found = target(&ledger.tables, id)
                        .filter(|&(other, handle)| {
                            is_seen(other) || refers_to(ledger, slot, handle)
                        })
                        .map(|(_, handle)| handle);
                    is_whole &= found.is_some();
                    found
                });
                self.incoming.push(field.id, field.form.bytes, links);
            }
            overruled.extend((!is_whole).then_some(field.id));
            Ok(())
        })?;
        self.incoming.update((ledger, sink), slot, Source::Owner)?;
        overruled.into_iter().for_each(|field| ledger.reassert(slot, field));
        Ok(())
    }

    /// A server's value that a send interval delayed counts as written when it is sent. Otherwise it could
    /// overwrite, on the owner, a later write that the server has accepted.
    pub(super) fn note_released(&mut self, released: &[(Slot, FieldId)], tick: Tick) {
        for &(slot, field) in released {
            if let Some(write) = self.write(slot, field).filter(|write| !write.is_owners) {
                write.floor = tick;
            }
        }
    }

    /// Records who made each of this tick's changes, and resets the fields that its steps resend to the owner.
    pub(super) fn end_tick(&mut self, ledger: &Ledger) {
        self.catch_up(ledger);
        self.cursor = 0;
        let (tables, fresh) =
            (&ledger.tables, Write { floor: ledger.tick, latest: Tick(0), is_owners: false });
        for touch in &ledger.touches {
            let (row, before) = (tables.row(touch.slot), touch.before());
            if is_named(row) != is_named(&before.row) && !self.entities.is_empty() {
                for (slot, field) in ledger.referrers(row.handle) {
                    if let Some(write) = self.write(slot, field) {
                        *write = fresh;
                    }
                }
            }
            let owner = remote_owner(row, tables.relations(touch.slot));
            let is_new = owner != remote_owner(&before.row, &before.relations);
            if is_new {
                self.entities.remove(&touch.slot);
            }
            let Some(owner) = owner else {
                continue;
            };
            for id in tables.fields(touch.slot) {
                let field = tables.schema.field(id);
                if field.is_from_owner() && (is_new || before.components.contains(&field.component))
                {
                    let owned = self.entities.entry(touch.slot).or_insert_with(|| Owned {
                        owner,
                        fields: HashMap::default(),
                        bases: Bases::default(),
                    });
                    owned.fields.insert(id, fresh);
                }
            }
        }
    }

    fn catch_up(&mut self, ledger: &Ledger) {
        let changes = if self.entities.is_empty() { &[] } else { &ledger.changes[self.cursor..] };
        for change in
            changes.iter().filter(|change| ledger.tables.schema.field(change.field).is_from_owner())
        {
            if let Some(write) = self.write(change.slot, change.field) {
                write.is_owners = !change.is_local;
                if change.is_local {
                    write.floor = ledger.tick;
                }
            }
        }
        self.cursor = ledger.changes.len();
    }

    fn write(&mut self, slot: Slot, field: FieldId) -> Option<&mut Write> {
        self.entities.get_mut(&slot)?.fields.get_mut(&field)
    }
}

fn target(tables: &Tables, id: NetId) -> Option<(Slot, Handle)> {
    let slot = Slot::new(id.slot)?;
    let row = tables.row(slot);
    (is_named(row) && row.generation == id.generation).then_some((slot, row.handle))
}

/// Whether a field that an entity's owner is sent has a reference to the target.
fn refers_to(ledger: &Ledger, slot: Slot, target: Handle) -> bool {
    let is_sent = |field| {
        ledger.tables.schema.field(field).sync.is_some_and(|flow| flow.to != Recipients::Others)
    };
    ledger.referring_fields(slot, target).any(is_sent)
}
