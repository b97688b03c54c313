//! Turns a tick's changes into datagrams, encoding each change once for all clients.

use std::ops::Range;

use foldhash::HashMap;

use super::{audience, writes::Writes};
use crate::{
    ClientId, Tick,
    ledger::{Ledger, Slot},
    schema::FieldId,
    sync::{
        channel::Channel,
        fields::Numbering,
        packets::{Entry, MAX_FIELDS_SIZE, Packer},
    },
};

/// An entity's encoded fields, in [`Updates::bytes`], or nothing if they are too large for a datagram.
#[derive(Debug)]
struct Piece {
    slot: Slot,
    fields: Option<Range<usize>>,
}

#[derive(Debug, Default)]
pub(super) struct Updates {
    tick: Tick,
    /// The replicated fields that changed, sorted.
    pub(super) changed: Vec<(Slot, FieldId)>,
    bytes: Vec<u8>,
    /// What cannot go in the shared datagrams, each with the client that it is not for.
    for_others: Vec<(Piece, Option<ClientId>)>,
    for_owners: HashMap<ClientId, Vec<Piece>>,
}

impl Updates {
    pub(super) fn collect(&mut self, ledger: &Ledger) {
        let tables = &ledger.tables;
        let changes = ledger.changes.iter().map(|change| (change.slot, change.field));
        self.tick = ledger.tick;
        self.changed.clear();
        self.changed
            .extend(changes.filter(|&(_, field)| tables.schema.field(field).sync.is_some()));
        // A sweep gives long sorted runs, which the stable sort merges in linear time.
        self.changed.sort();
        self.changed.dedup();
    }

    /// Packs what every client is sent alike, and sets the rest aside for `pack_personal`.
    pub(super) fn encode(
        &mut self,
        shared: &mut Packer,
        ledger: &Ledger,
        numbering: &Numbering,
        writes: &Writes,
    ) {
        let tables = &ledger.tables;
        self.bytes.clear();
        self.for_others.clear();
        self.for_owners.clear();
        for changes in self.changed.chunk_by(|a, b| a.0 == b.0) {
            let (slot, fields) = (changes[0].0, changes.iter().map(|change| change.1));
            let row = tables.row(slot);
            if !row.marks.replicated {
                continue;
            }
            let is_personal =
                |id| tables.schema.field(id).is_to_owner() || writes.is_owners(slot, id);
            let owner = audience::remote_owner(row).filter(|_| fields.clone().any(is_personal));
            if let Some(owner) = owner {
                let (start, view) = (self.bytes.len(), audience::client(owner, writes));
                if numbering.write_fields(&mut self.bytes, (tables, &view), slot, fields.clone()) {
                    self.for_owners.entry(owner).or_default().push(piece(
                        &mut self.bytes,
                        slot,
                        start,
                    ));
                }
            }
            let start = self.bytes.len();
            if !numbering.write_fields(
                &mut self.bytes,
                (tables, &audience::everyone()),
                slot,
                fields,
            ) {
                continue;
            }
            if owner.is_none() && self.bytes.len() - start <= MAX_FIELDS_SIZE {
                shared.push(Entry { slot, since: self.tick }, slot.number(), &self.bytes[start..]);
                self.bytes.truncate(start);
            } else {
                self.for_others.push((piece(&mut self.bytes, slot, start), owner));
            }
        }
    }

    pub(super) fn pack_personal(
        &self,
        client: ClientId,
        packer: &mut Packer,
        channel: &mut Channel,
    ) {
        let others = self.for_others.iter().filter(|(_, owner)| *owner != Some(client));
        let own = self.for_owners.get(&client).into_iter().flatten();
        for piece in others.map(|(piece, _)| piece).chain(own) {
            let entry = Entry { slot: piece.slot, since: self.tick };
            match piece.fields.clone() {
                Some(fields) => packer.push(entry, piece.slot.number(), &self.bytes[fields]),
                None => channel.owe(entry),
            }
        }
    }
}

/// Makes a piece of what has been written from `start` on.
fn piece(bytes: &mut Vec<u8>, slot: Slot, start: usize) -> Piece {
    let fields = Some(start..bytes.len()).filter(|fields| fields.len() <= MAX_FIELDS_SIZE);
    if fields.is_none() {
        bytes.truncate(start);
    }
    Piece { slot, fields }
}
