//! The confirmations of one connection: asks for them, puts their parts together, and keeps the latest.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
};

use crate::{
    Tick,
    ledger::{Key, Ledger, NetId, Sink},
    prediction::{Confirmation, MAX_STEPS, States, patience},
    sync::{
        Violation,
        confirmation::{Header, MAX_PARTS, read_state},
        fields::Decoder,
        packets::read_entities,
        step,
        wire::{Cursor, Put},
    },
    transport::Bytes,
};

/// How many confirmations can be waiting for parts.
const MAX_PARTIAL: usize = 4;

#[derive(Debug)]
struct Entity {
    id: NetId,
    state: Bytes,
    /// Whether the state has not been counted as traffic yet.
    is_new: bool,
}

#[derive(Debug, Default)]
pub(super) struct Confirmations {
    /// The entities that the server has been asked to confirm.
    requested: Vec<NetId>,
    partial: BTreeMap<Tick, Vec<Option<Bytes>>>,
    latest: Option<(Tick, Header)>,
    /// The entities of the latest confirmation, in the order of their slots on the server.
    entities: Vec<Entity>,
    is_taken: bool,
    /// For confirmations that have come before their ticks' pieces: how many pieces, and the input that they decide.
    awaited: VecDeque<(u64, u64)>,
    decided: u64,
}

impl Confirmations {
    pub(super) fn latest(&self) -> Option<(Tick, Header)> {
        self.latest
    }

    /// Writes the steps that make the server confirm these entities and no others.
    pub(super) fn request(&mut self, wanted: Vec<NetId>, out: &mut Vec<u8>) {
        if wanted == self.requested {
            return;
        }
        let before = BTreeSet::from_iter(mem::replace(&mut self.requested, wanted));
        let after = BTreeSet::from_iter(self.requested.iter().copied());
        let dropped = before.difference(&after).map(|id| (step::UNPREDICT, id));
        for (step, id) in dropped.chain(after.difference(&before).map(|id| (step::PREDICT, id))) {
            out.push(step);
            out.number(id.slot);
            out.number(id.generation);
        }
    }

    /// Takes one part, which `cursor` is inside. Returns the header if that completes a newer confirmation.
    pub(super) fn receive(
        &mut self,
        datagram: &Bytes,
        mut cursor: Cursor<'_>,
    ) -> Result<Option<Header>, Violation> {
        let (tick, place) = (cursor.tick()?, usize::from(cursor.byte()?));
        if self.latest.is_some_and(|latest| latest.0 >= tick) {
            return Ok(None);
        }
        let parts = self.partial.entry(tick).or_insert_with(|| vec![None; place % MAX_PARTS + 1]);
        *parts
            .get_mut(place / MAX_PARTS)
            .ok_or(Violation::Malformed("a confirmation has too many parts"))? =
            Some(datagram.slice_ref(cursor.0));
        let Some(parts) = Option::<Vec<&[u8]>>::from_iter(parts.iter().map(|part| part.as_deref()))
        else {
            if self.partial.len() > MAX_PARTIAL {
                self.partial.pop_first();
            }
            return Ok(None);
        };
        let whole = Bytes::from(parts.concat());
        self.partial.retain(|&other, _| other > tick);
        let mut cursor = Cursor(&whole);
        let (header, mut entities) =
            (Header::read(&mut cursor)?, Vec::with_capacity(self.entities.len()));
        read_entities(cursor, |slot, cursor| {
            if let Some(generation) = cursor.number::<u64>()?.checked_sub(1) {
                let id = NetId { slot, generation: generation as u32 };
                entities.push(Entity {
                    id,
                    state: whole.slice_ref(cursor.prefixed()?),
                    is_new: true,
                });
            } else if let Ok(index) =
                self.entities.binary_search_by_key(&slot, |entity| entity.id.slot)
            {
                entities.push(Entity {
                    state: self.entities[index].state.clone(),
                    ..self.entities[index]
                });
            }
            Ok(())
        })?;
        entities.sort_by_key(|entity| entity.id.slot);
        entities.dedup_by_key(|entity| entity.id.slot);
        (self.latest, self.entities, self.is_taken) = (Some((tick, header)), entities, false);
        if let Some(input) = header
            .input
            .filter(|_| header.has_all_spawns && self.awaited.len() < MAX_STEPS as usize)
        {
            let slack = if header.is_settled { 0 } else { patience(header.pace.timestep) };
            self.awaited
                .push_back((header.pieces, input.min(header.received).saturating_sub(slack)));
        }
        Ok(Some(header))
    }

    /// Takes the latest confirmation, if it is new. `pieces` is how many pieces of the stream have been applied.
    pub(super) fn take(
        &mut self,
        pieces: u64,
        decoder: &mut Decoder,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<Option<Confirmation>, Violation> {
        let Some((tick, header)) = self.latest.filter(|_| !self.is_taken) else {
            return Ok(None);
        };
        self.is_taken = true;
        while let Some((_, input)) = self.awaited.pop_front_if(|awaited| awaited.0 <= pieces) {
            self.decided = self.decided.max(input);
        }
        let mut states = States::default();
        states.reserve(self.entities.len());
        for entity in &mut self.entities {
            let Some(slot) = ledger
                .find(&Key::Remote(entity.id))
                .filter(|&slot| ledger.withheld(slot).is_some())
            else {
                continue;
            };
            let (is_new, tally) = (mem::take(&mut entity.is_new), &mut decoder.tally);
            let count = |index: usize, size| tally[index] += if is_new { size as u64 } else { 0 };
            let resolve = |id| Some(ledger.resolve(Key::Remote(id), sink));
            states.insert(
                slot,
                read_state(Cursor(&entity.state), &decoder.numbering, resolve, count)?,
            );
        }
        let Header { step, input, is_settled, .. } = header;
        Ok(Some(Confirmation { tick, step, input, is_settled, decided: self.decided, states }))
    }
}
