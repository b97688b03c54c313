//! One connection's delivery of fields, which is the same in both directions.

use std::{collections::BTreeMap, mem, time::Duration};

use super::{
    Violation,
    fields::{Numbering, View},
    frames::{self, Joiner},
    outbox::Outbox,
    packets::{Batch, Entry, Header, MAX_FIELDS_SIZE, Packer},
    tag,
    wire::{Cursor, MAX_U32_SIZE, MAX_U64_SIZE, Put},
};
use crate::{
    Tick,
    ledger::{Slot, Tables},
    transport::{ConnectionId, MAX_DATAGRAM_SIZE, Transport},
};

#[derive(Debug)]
pub(super) struct Channel {
    pub(super) id: ConnectionId,
    pub(super) joiner: Joiner,
    outbox: Outbox,
    /// The entities whose fields have to be sent to this peer, if they changed from this tick on.
    owed: BTreeMap<Slot, Tick>,
    /// The datagrams to acknowledge. Each is acknowledged twice, since an acknowledgement can be lost.
    received: Vec<(Tick, u32)>,
    acknowledged_once: Vec<(Tick, u32)>,
}

impl Channel {
    pub(super) fn new(id: ConnectionId, message_limit: usize) -> Self {
        Self {
            id,
            joiner: Joiner::new(message_limit),
            outbox: Outbox::default(),
            owed: BTreeMap::new(),
            received: Vec::new(),
            acknowledged_once: Vec::new(),
        }
    }

    pub(super) fn send_message(&self, transport: &mut dyn Transport, message: &[u8]) {
        frames::closing(message).for_each(|frame| transport.send_message(self.id, frame));
    }

    pub(super) fn send_batch(
        &mut self,
        transport: &mut dyn Transport,
        batch: &Batch,
        tick: Tick,
        now: Duration,
    ) {
        for datagram in &batch.datagrams {
            transport.send_datagram(self.id, datagram.clone());
        }
        self.outbox.sent(tick, now, &batch.manifest);
    }

    pub(super) fn owe(&mut self, entry: Entry) {
        owe(&mut self.owed, entry);
    }

    /// Packs what this peer is owed, including what lost datagrams held. An entity that is too large
    /// for a datagram goes on the stream.
    pub(super) fn pack_owed(
        &mut self,
        transport: &mut dyn Transport,
        packer: &mut Packer,
        (tables, view, numbering): (&Tables, &impl View, &Numbering),
        now: Duration,
    ) {
        // A field that changed again after the lost datagram is in a later one, which is tracked too.
        // Going by when a field changed, and not by its value, is what makes A → B → A converge.
        self.outbox.expire(now, |sent, entries| {
            for &entry in entries {
                let was_in_it = |field| {
                    tables
                        .changed_at(entry.slot, field)
                        .is_some_and(|at| (entry.since..=sent).contains(&at))
                        && tables.schema.field(field).sync.is_some()
                        && view.sends(tables, entry.slot, field)
                };
                if tables.fields(entry.slot).any(was_in_it) {
                    owe(&mut self.owed, entry);
                }
            }
        });
        let mut fields = Vec::new();
        for (slot, since) in mem::take(&mut self.owed) {
            let Some(wire_slot) = view.entity(tables, slot) else {
                continue;
            };
            // Later changes go along, so that the peer gets the entity as it is at this tick.
            let due =
                tables.fields(slot).filter(|&field| tables.changed_at(slot, field) >= Some(since));
            fields.clear();
            if !numbering.write_fields(&mut fields, (tables, view), slot, due) {
                continue;
            }
            if fields.len() <= MAX_FIELDS_SIZE {
                packer.push(Entry { slot, since }, wire_slot, &fields);
            } else if transport.room(self.id) == 0 {
                self.owed.insert(slot, since);
            } else {
                let mut message = Vec::with_capacity(fields.len() + 32);
                packer.next_header().write(&mut message);
                message.number(wire_slot);
                message.extend_from_slice(&fields);
                self.send_message(transport, &message);
            }
        }
    }

    pub(super) fn received(&mut self, header: Header) {
        self.received.push((header.tick, header.index));
    }

    /// Sends `ACK`, then a tick, a first index and a count for each run of datagrams.
    pub(super) fn send_acknowledgements(&mut self, transport: &mut dyn Transport) {
        if self.received.is_empty() {
            return;
        }
        let mut all = mem::take(&mut self.acknowledged_once);
        all.extend(&self.received);
        all.sort_unstable();
        all.dedup();
        let mut datagram = vec![tag::ACK];
        for run in all.chunk_by(|a, b| a.0 == b.0 && a.1 + 1 == b.1) {
            if datagram.len() + MAX_U64_SIZE + 2 * MAX_U32_SIZE > MAX_DATAGRAM_SIZE {
                transport
                    .send_datagram(self.id, mem::replace(&mut datagram, vec![tag::ACK]).into());
            }
            datagram.number(run[0].0.0);
            datagram.number(run[0].1);
            datagram.number(run.len() as u64);
        }
        transport.send_datagram(self.id, datagram.into());
        all.clear();
        self.acknowledged_once = mem::replace(&mut self.received, all);
    }

    /// The cursor is past the tag.
    pub(super) fn read_acknowledgements(
        &mut self,
        mut cursor: Cursor<'_>,
        now: Duration,
    ) -> Result<(), Violation> {
        let mut newest = Tick(0);
        while !cursor.is_empty() {
            let (tick, first, count) =
                (cursor.tick()?, cursor.number::<usize>()?, cursor.number()?);
            self.outbox.acknowledge(tick, first..first.saturating_add(count));
            newest = newest.max(tick);
        }
        // The older ones may be repeats, which say nothing about how long the link takes.
        self.outbox.heard_of(newest, now);
        Ok(())
    }
}

fn owe(owed: &mut BTreeMap<Slot, Tick>, entry: Entry) {
    let since = owed.entry(entry.slot).or_insert(entry.since);
    *since = entry.since.min(*since);
}
