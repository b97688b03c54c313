//! A client's copy of the server's entities, and how updates reach it.

use std::{mem, time::Duration};

use foldhash::HashSet;

use super::{
    World,
    interpolation::{InterpolationBuffers, Pushed, Sample},
    remotes::{Leaver, RemoteIndex, Remotes},
    repair::Repair,
};
use crate::{
    Handle, Tick,
    ledger::{Change, Incoming, Key, Ledger, NetId, Sink, Slot, Source, Tables},
    prediction::{Predictor, Replaced},
    schema::FieldId,
    sync::{
        ClientNotice, Violation,
        fields::{Bases, Decoder, View, WireField},
        messages::UndecodedMessage,
        packet_builder::Peer,
        packets::{Moment, read_entities},
        wire::Cursor,
    },
};

#[derive(Debug)]
pub(super) struct Replica {
    pub(super) decoder: Decoder,
    pub(super) entities: Remotes,
    pub(super) bases: Bases,
    pub(super) intake: Intake,
    pub(super) repair: Repair,
    pub(super) predictor: Predictor,
    /// The entities that the server has removed. They stay until the messages that came along are handled.
    pub(super) leavers: Vec<Leaver>,
    pub(super) latest: Option<Tick>,
    /// The index of the entity that was updated last.
    last_index: RemoteIndex,
    /// The fields whose value is this client's own write. A value from the server must not go back to it as a
    /// write, since packing or a check would change it.
    pub(super) written: HashSet<(Slot, FieldId)>,
}

/// Applies received values: at once, or through the buffer of an interpolated field.
#[derive(Debug, Default)]
pub(super) struct Intake {
    pub(super) incoming: Incoming,
    pub(super) tracks: InterpolationBuffers,
}

/// How an interpolated field gets to a new value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Motion {
    Interpolate,
    /// The field jumps to the value when render time reaches the sample.
    Teleport,
    /// The field takes the value at once, and its buffered samples are dropped.
    Start,
}

impl Intake {
    #[inline(always)]
    pub(super) fn accept(
        &mut self,
        (slot, field): (Slot, &WireField<'_>),
        (sent, motion): (Moment, Motion),
        (ledger, sink): World<'_, '_>,
    ) {
        let (declared, bytes) = (ledger.tables.schema.field(field.id), field.form.bytes);
        if let Some(time) = sent.time.filter(|_| declared.blend.is_some())
            && !(declared.is_from_owner() && ledger.tables.relations(slot).owner.is_some())
            && let time =
                sent.step_time.filter(|_| ledger.tables.relations(slot).is_stepped).unwrap_or(time)
            && self.buffer((slot, field.id), time, bytes, motion) == Pushed::Waiting
        {
            return;
        }
        let links = field.form.links(|id| Some(ledger.resolve(Key::Remote(id), sink)));
        self.incoming.push(field.id, bytes, links);
    }

    fn buffer(
        &mut self,
        key: (Slot, FieldId),
        time: Duration,
        bytes: &[u8],
        motion: Motion,
    ) -> Pushed {
        if motion == Motion::Start {
            self.tracks.forget(key.0, |id| id == key.1);
        }
        self.tracks.push(key, Sample { time, bytes, is_jump: motion == Motion::Teleport })
    }
}

impl Replica {
    pub(super) fn new(decoder: Decoder, predictor: Predictor) -> Self {
        let (entities, bases, intake, repair, leavers, latest, written) = Default::default();
        let last_index = RemoteIndex::default();
        Self {
            decoder,
            entities,
            bases,
            intake,
            repair,
            predictor,
            leavers,
            latest,
            last_index,
            written,
        }
    }

    /// Forgets the connection's state, and keeps its entities for the next connection to repair.
    pub(super) fn begin_repair(&mut self) {
        self.repair.begin(mem::take(&mut self.entities));
        (self.bases, self.intake, self.latest, self.written) = Default::default();
    }

    /// Updates `written` from this tick's changes.
    pub(super) fn note_writes(&mut self, ledger: &Ledger) {
        let tables = &ledger.tables;
        for touch in &ledger.touches {
            let components = touch.before().components.iter();
            for field in components.flat_map(|&id| tables.schema.component(id).fields()) {
                self.written.remove(&(touch.slot, field));
            }
        }
        for &Change { slot, field, is_local } in &ledger.changes {
            if tables.schema.field(field).is_from_owner() {
                _ = match is_local && tables.relations(slot).owner.is_some() {
                    true => self.written.insert((slot, field)),
                    false => self.written.remove(&(slot, field)),
                };
            }
        }
    }

    /// Applies a datagram's updates. The cursor is at its first entity.
    pub(super) fn apply_updates(
        &mut self,
        sent: Moment,
        cursor: Cursor<'_>,
        (ledger, sink): World<'_, '_>,
    ) -> Result<(), Violation> {
        self.latest = self.latest.max(Some(sent.tick));
        read_entities(cursor, |number, cursor| {
            self.update((number, false), sent, cursor, (ledger, sink))
        })
    }

    /// Applies the updates in a message's datagram, and then decodes the message, which the cursor is at.
    pub(super) fn apply_message(
        &mut self,
        sent: Moment,
        mut cursor: Cursor<'_>,
        (ledger, sink): World<'_, '_>,
    ) -> Result<ClientNotice, Violation> {
        let message = UndecodedMessage::read(cursor.number()?, &mut cursor, &mut self.decoder)?;
        self.apply_updates(sent, cursor, (ledger, sink))?;
        self.open(message, (ledger, sink))
    }

    pub(super) fn open(
        &self,
        message: UndecodedMessage<'_>,
        (ledger, sink): World<'_, '_>,
    ) -> Result<ClientNotice, Violation> {
        let resolve = |id| Some(ledger.resolve(Key::Remote(id), sink));
        message.open(None, &self.decoder.numbering, resolve).map(ClientNotice::Message)
    }

    /// Applies the fields that are newer than the client's values. `number` is the entity's slot on the server.
    #[inline]
    pub(super) fn update(
        &mut self,
        (number, is_stream): (u32, bool),
        sent: Moment,
        cursor: &mut Cursor<'_>,
        (ledger, sink): World<'_, '_>,
    ) -> Result<(), Violation> {
        let stream = is_stream.then_some((number, &mut self.bases));
        // The game may have despawned its copy.
        let index = self.entities.index_after(self.last_index, number);
        let slot = index.and_then(|index| ledger.tables.slot(self.entities.at(index).handle));
        let Some((index, slot)) = index.zip(slot) else {
            return self.decoder.read(cursor, stream, |_| Ok(()));
        };
        self.last_index = index;
        self.intake.incoming.clear();
        self.decoder.read(cursor, stream, |field| {
            if self.entities.advance(index, field.id, field.server_tick.unwrap_or(sent.tick)) {
                self.intake.accept((slot, &field), (sent, Motion::Interpolate), (ledger, sink));
            }
            Ok(())
        })?;
        Ok(self.intake.incoming.update((ledger, sink), slot, Source::Server)?)
    }

    /// Sets the interpolated fields to their values at this server time.
    pub(super) fn interpolate(
        &mut self,
        time: Duration,
        (ledger, sink): World<'_, '_>,
    ) -> Result<(), Violation> {
        let (Intake { incoming, tracks }, schema) =
            (&mut self.intake, &self.decoder.numbering.schema);
        let blend = |id| {
            let field = schema.field(id);
            let blend = field.blend.as_ref().expect("only an interpolated field has a track");
            (blend, field.interval())
        };
        let (mut current, mut result) = (None, Ok(()));
        let mut finish = |incoming: &mut Incoming, slot: Option<Slot>| {
            if let Some(slot) = slot
                && let Err(error) = incoming.update((ledger, sink), slot, Source::Server)
            {
                result = Err(error);
            }
        };
        incoming.clear();
        tracks.advance(time, blend, |slot, field, bytes| {
            if current != Some(slot) {
                finish(incoming, current.replace(slot));
            }
            incoming.push(field, bytes, []);
        });
        finish(incoming, current);
        Ok(result?)
    }

    /// Restores the server's value of each server-written field that this client has stopped overriding.
    pub(super) fn revert_overrides(
        &mut self,
        now: Duration,
        (ledger, sink): World<'_, '_>,
    ) -> Result<(), Violation> {
        for (slot, field, confirmed) in ledger.take_expired_overrides(now) {
            // A component that the client has added itself has no tick of the server's.
            if self.server_tick(&ledger.tables, slot, field) > Tick::default() {
                let (incoming, value) = (&mut self.intake.incoming, confirmed.get());
                incoming.clear();
                incoming.push(field, value.bytes, value.links.iter().copied());
                incoming.update((ledger, sink), slot, Source::Server)?;
            }
        }
        Ok(())
    }

    pub(super) fn dismiss_leavers(&mut self, ledger: &mut Ledger, sink: &mut dyn Sink) {
        if self.leavers.is_empty() {
            return;
        }
        let mut slots = Vec::new();
        for Leaver { entity, is_despawned } in mem::take(&mut self.leavers) {
            if let Some(slot) = ledger.tables.slot(entity) {
                if is_despawned {
                    ledger.mark_despawned(slot);
                }
                self.intake.tracks.forget(slot, |_| true);
                slots.push(slot);
            }
        }
        ledger.dismiss(&slots, sink);
    }

    /// Follows the handles that prediction has replaced, and gives revived entities their places in the hierarchy.
    pub(super) fn follow(&mut self, replaced: Replaced, ledger: &Ledger, sink: &mut dyn Sink) {
        let number_of = |replica: &Self, handle| Some(replica.target(&ledger.tables, handle)?.slot);
        for [old, new] in replaced.handles {
            let remote = number_of(self, new).and_then(|number| self.entities.get_mut(number));
            if let Some(remote) = remote.filter(|remote| remote.handle == old) {
                remote.handle = new;
            }
            if let Some(stale) = self.repair.stale.remove(&old) {
                self.repair.stale.insert(new, stale);
            }
        }
        for number in replaced.revived.into_iter().filter_map(|handle| number_of(self, handle)) {
            for child in self
                .entities
                .children(number)
                .chain([number])
                .filter_map(|number| self.entities.get(number))
            {
                self.restore_parent(child.handle, ledger, sink);
            }
        }
    }

    /// Gives one of the server's entities the parent that the server has sent, unless that is hidden.
    pub(super) fn restore_parent(&self, entity: Handle, ledger: &Ledger, sink: &mut dyn Sink) {
        let shown = |handle| ledger.tables.slot(handle).filter(|&slot| !ledger.is_hidden(slot));
        if let Some((_, index)) =
            shown(entity).and_then(|slot| self.remote_of(&ledger.tables, slot))
        {
            let parent =
                self.entities.get(self.entities.at(index).parent).map(|parent| parent.handle);
            sink.set_parent(entity, parent.filter(|&parent| shown(parent).is_some()));
        }
    }

    /// The server's id of an entity that this connection has sent.
    pub(super) fn id_of(&self, tables: &Tables, slot: Slot) -> Option<NetId> {
        self.remote_of(tables, slot).and_then(|_| self.target(tables, tables.row(slot).handle))
    }

    pub(super) fn update_tick(&self, tables: &Tables, slot: Slot) -> Option<Tick> {
        self.entities.ticks(self.remote_of(tables, slot)?.1).map(|(_, tick)| tick).max()
    }

    /// Returns an entity's slot on the server and its index in `entities`, if this connection has sent it.
    fn remote_of(&self, tables: &Tables, slot: Slot) -> Option<(u32, RemoteIndex)> {
        let handle = tables.row(slot).handle;
        let number = self.target(tables, handle)?.slot;
        let index = self.entities.place(number)?;
        (self.entities.at(index).handle == handle).then_some((number, index))
    }
}

impl View for Replica {
    fn sends(&self, _: &Tables, slot: Slot, field: FieldId) -> bool {
        self.written.contains(&(slot, field))
    }

    fn server_tick(&self, tables: &Tables, slot: Slot, field: FieldId) -> Tick {
        let remote = self.remote_of(tables, slot);
        remote.and_then(|(_, index)| self.entities.tick(index, field)).unwrap_or_default()
    }

    fn target(&self, tables: &Tables, handle: Handle) -> Option<NetId> {
        match tables.key_of(handle)? {
            Key::Remote(id) => Some(*id),
            _ => None,
        }
    }
}

impl Peer for Replica {
    fn wire_slot(&self, tables: &Tables, slot: Slot) -> Option<u32> {
        Some(self.remote_of(tables, slot).filter(|_| tables.relations(slot).owner.is_some())?.0)
    }

    fn lag(&self, _: &Tables, _: Slot) -> f32 {
        1.0
    }

    fn is_in_zone(&self, _: Slot) -> bool {
        false
    }
}
