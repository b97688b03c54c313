//! The entities that one client predicts, and the confirmation that it is sent of them in each tick.

use std::collections::BTreeMap;

use super::audience::ServerView;
use crate::{
    ClientId, Tick,
    ledger::{Ledger, NetId, Slot},
    sync::{
        channel::Channel,
        confirmation::{Header, MAX_HEADER_SIZE, MAX_PARTS, PART_SIZE, write_state},
        fields::{Encoder, View},
        packets::write_slot,
        tag,
        wire::Put,
    },
    transport::Transport,
};

/// How many entities one client can have confirmed.
const MAX_PREDICTED: usize = 4096;

#[derive(Debug)]
struct Predicted {
    generation: u32,
    /// The entity's state is sent until the client acknowledges a confirmation from this tick or later.
    changed: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Confirmer {
    predicted: BTreeMap<Slot, Predicted>,
    acknowledged: Tick,
    /// The first entity that the last confirmation had no room for. The next one starts there.
    next: Option<Slot>,
    entities: Vec<u8>,
}

impl Confirmer {
    pub(super) fn add(&mut self, id: NetId, tick: Tick) {
        if let Some(slot) = Slot::new(id.slot).filter(|_| self.predicted.len() < MAX_PREDICTED) {
            self.predicted.insert(slot, Predicted { generation: id.generation, changed: tick });
        }
    }

    pub(super) fn remove(&mut self, id: NetId) {
        if let Some(slot) = Slot::new(id.slot)
            && self.predicted.get(&slot).is_some_and(|own| own.generation == id.generation)
        {
            self.predicted.remove(&slot);
        }
    }

    pub(super) fn acknowledge(&mut self, tick: Tick) {
        self.acknowledged = self.acknowledged.max(tick);
    }

    /// Encodes the entities that the client has and that fit half of its `allowance`. Returns the bytes to set aside.
    pub(super) fn prepare(
        &mut self,
        (client, is_known): (ClientId, impl Fn(Slot) -> bool),
        allowance: usize,
        ledger: &Ledger,
        encoder: &mut Encoder,
    ) -> usize {
        let (tables, room) =
            (&ledger.tables, (allowance / 2).min(MAX_PARTS * PART_SIZE - MAX_HEADER_SIZE));
        let (first, mut previous, mut state) =
            (self.next.take().unwrap_or(Slot::MIN), 0, Vec::new());
        self.entities.clear();
        for range in [first..=Slot::MAX, Slot::MIN..=first] {
            let is_again = *range.end() == first;
            for (&slot, own) in
                self.predicted.range_mut(range).filter(|(slot, _)| !(is_again && **slot == first))
            {
                // A reference changes on the wire when its target gains or loses a marker.
                let has_changed = |id| {
                    let field = tables.schema.field(id);
                    field.is_predicted_by(true)
                        && (field.may_refer
                            || tables.changed_since(slot, id, ledger.tick).is_some())
                };
                if !is_known(slot) || tables.row(slot).generation != own.generation {
                    own.changed = ledger.tick.next();
                    continue;
                }
                if ledger.is_touched(slot) || tables.fields(slot).any(has_changed) {
                    own.changed = ledger.tick;
                }
                let (start, mut last) = (self.entities.len(), previous);
                write_slot(&mut self.entities, &mut last, slot.number());
                if own.changed <= self.acknowledged {
                    self.entities.push(0);
                } else {
                    let (is_owner, fits) =
                        (tables.relations(slot).owner == Some(client), start < room);
                    let target = |handle| ServerView::OTHERS.target(tables, handle);
                    let count = |index: usize, size| {
                        encoder.tally[index] += if fits { size as u64 } else { 0 }
                    };
                    state.clear();
                    write_state(
                        &mut state,
                        (tables, &encoder.numbering),
                        (slot, is_owner),
                        target,
                        count,
                    );
                    self.entities.number(u64::from(own.generation) + 1);
                    self.entities.prefixed(&state);
                }
                if self.entities.len() <= room {
                    previous = last;
                    continue;
                }
                // An entity that could never fit does not hold the others' turn up.
                self.next = self.next.or((self.entities.len() - start <= room).then_some(slot));
                self.entities.truncate(start);
                own.changed = ledger.tick.next();
            }
        }
        self.entities.len() + MAX_HEADER_SIZE
    }

    pub(super) fn send(
        &self,
        tick: Tick,
        header: Header,
        channel: &mut Channel,
        transport: &mut dyn Transport,
    ) {
        let mut whole = Vec::with_capacity(MAX_HEADER_SIZE + self.entities.len());
        header.write(&mut whole);
        whole.extend_from_slice(&self.entities);
        let last = whole.len().div_ceil(PART_SIZE) - 1;
        for (index, part) in whole.chunks(PART_SIZE).enumerate() {
            let mut datagram = Vec::with_capacity(part.len() + 16);
            channel.own_token.begin(tag::CONFIRM, &mut datagram);
            datagram.number(tick.0);
            datagram.push((index * MAX_PARTS + last) as u8);
            datagram.extend_from_slice(part);
            channel.send_datagram(transport, datagram.into());
        }
    }
}
