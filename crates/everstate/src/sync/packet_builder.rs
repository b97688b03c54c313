//! Builds what one peer is sent in one tick, within its budget.

use std::{mem, sync::Arc, time::Duration};

use super::{
    baselines::{Encoding, Group, GroupCache},
    channel::{Channel, frames},
    fields::{Encoder, View, Written},
    intervals::Intervals,
    messages::EncodedMessage,
    packets::{Entry, Header, Manifest, Moment, Packer, write_slot},
    slots::SlotSet,
    step, tag,
    wire::Put,
};
use crate::{
    ledger::{Slot, Tables},
    schema::FieldId,
    transport::{Bytes, MAX_DATAGRAM_SIZE, Transport},
};

/// The most bytes of deferrable steps that a tick adds to the stream, so that a join never stalls the tick.
const MAX_STREAM_SHARE: usize = 1 << 20;

/// The bytes that a pending update is assumed to need, before it has been encoded.
const USUAL_UPDATE_SIZE: usize = 32;

/// What all peers' packet builders of a tick have in common.
pub(super) struct SharedBuffers<'a> {
    pub(super) now: Duration,
    pub(super) sent: Moment,
    /// The index within the tick of the first datagram that is not shared between clients.
    pub(super) first_index: u32,
    pub(super) tables: &'a Tables,
    pub(super) intervals: &'a Intervals,
    pub(super) encoder: &'a mut Encoder,
    pub(super) buffers: &'a mut Buffers,
    /// The tick's updates that can go in groups. A client has none.
    pub(super) groups: &'a mut GroupCache,
}

/// Buffers that are reused from one packet builder to the next.
#[derive(Debug, Default)]
pub(super) struct Buffers {
    pub(super) steps: Vec<u8>,
    fields: Vec<u8>,
    /// One packer for the entities whose structure the peer has confirmed, and one for those in `waiting`.
    packers: [Packer; 2],
    waiting: SlotSet,
    /// The entities that the stream brings up to date in this tick.
    flushed: SlotSet,
    datagrams: Vec<Bytes>,
}

/// What a packet builder has to know about its receiver.
pub(super) trait Peer: View {
    /// The entity's slot on the wire, unless the peer is to hear nothing of it.
    fn wire_slot(&self, tables: &Tables, slot: Slot) -> Option<u32>;

    /// How long an entity's update can wait, compared with others. The result is above zero.
    fn lag(&self, tables: &Tables, slot: Slot) -> f32;

    /// Whether the peer sees the entity as part of a zone.
    fn is_in_zone(&self, slot: Slot) -> bool;
}

pub(super) struct PacketBuilder<'d, 'a> {
    pub(super) common: &'d mut SharedBuffers<'a>,
    pub(super) channel: &'d mut Channel,
    allowance: usize,
    /// The part of `allowance` that the stream gets if datagrams want the rest.
    stream_share: usize,
    /// Whether a piece has been begun in the queue.
    is_begun: bool,
    /// Whether each entity and each message gets a piece of its own, so that none grows past a limit.
    is_piecemeal: bool,
    /// The total size of `Buffers::datagrams`.
    datagram_bytes: usize,
    is_short_of_room: bool,
}

impl<'d, 'a> PacketBuilder<'d, 'a> {
    pub(super) fn new(
        common: &'d mut SharedBuffers<'a>,
        channel: &'d mut Channel,
        allowance: usize,
    ) -> Self {
        // Datagrams are assumed to need what they did in the last tick, from an eighth to half of the total.
        let stream_share = allowance - channel.datagram_demand.clamp(allowance / 8, allowance / 2);
        Self {
            common,
            channel,
            allowance,
            stream_share,
            is_begun: false,
            is_piecemeal: false,
            datagram_bytes: 0,
            is_short_of_room: false,
        }
    }

    pub(super) fn piecemeal(self) -> Self {
        Self { is_piecemeal: true, ..self }
    }

    /// How much more the stream can be given and still send it all in this tick.
    pub(super) fn stream_room(&self) -> usize {
        self.stream_share.saturating_sub(self.stream_size())
    }

    /// Like `stream_room`, for steps that can wait for another tick.
    pub(super) fn spare_stream_room(&self) -> usize {
        self.stream_share.min(MAX_STREAM_SHARE).saturating_sub(self.stream_size())
    }

    /// Whether `size` bytes of datagrams fit, and leave room for the pending updates.
    pub(super) fn has_room_for(&self, size: usize) -> bool {
        size + self.channel.pending_updates.len() * USUAL_UPDATE_SIZE <= self.datagram_room()
    }

    /// Makes updates of these entities wait for the current piece. Without steps there is no piece to wait for.
    pub(super) fn restructures(&mut self, slots: &SlotSet) {
        if self.has_steps() {
            self.channel.unconfirmed.add(self.channel.queue.pieces_in + 1, slots);
        }
    }

    /// Adds steps that other peers are sent too.
    pub(super) fn share_steps(&mut self, shared: &[Bytes]) {
        if !shared.is_empty() {
            let own = self.take_steps();
            let own = frames::opening(self.channel.own_token, &own);
            own.chain(shared.iter().cloned()).for_each(|frame| self.channel.queue.push(frame));
        }
    }

    /// Adds datagrams that other peers are sent too. `header` is the first datagram's.
    pub(super) fn share_datagrams(&mut self, header: Header, shared: &[Bytes], all: Arc<Manifest>) {
        self.datagram_bytes += shared.iter().map(Bytes::len).sum::<usize>();
        self.common.buffers.datagrams.extend_from_slice(shared);
        self.channel.track(header, self.common.now, all);
    }

    #[inline]
    pub(super) fn pack(&mut self, entry: Entry, wire_slot: u32, fields: &[u8]) {
        let waits = self.channel.unconfirmed.contains(entry.slot);
        if waits {
            self.common.buffers.waiting.insert(entry.slot);
        }
        self.common.buffers.packers[usize::from(waits)].push(entry, wire_slot, fields);
    }

    /// Encodes a group against baselines that the peer has, or finds that another peer's encoding will do.
    pub(super) fn encode_group(&mut self, group: Group) -> Encoding {
        self.common.groups.encode(group, &self.channel.receipts)
    }

    pub(super) fn pack_group(&mut self, encoding: Encoding) {
        let SharedBuffers { groups, buffers, .. } = &mut *self.common;
        let (encoded, mut waits) = (groups.take(encoding), false);
        if !self.channel.unconfirmed.is_empty() {
            for slot in self.channel.unconfirmed.among(encoded.group) {
                buffers.waiting.insert(slot);
                waits = true;
            }
        }
        buffers.packers[usize::from(waits)].push_group(encoded);
    }

    /// Packs as many pending updates as fit. `stream_room` is the bytes that long values can take.
    pub(super) fn pack_pending(&mut self, peer: &impl Peer, stream_room: usize) {
        if self.channel.pending_updates.len() == 0 {
            return;
        }
        let (tables, tick) = (self.common.tables, self.common.sent.tick);
        let lag = |slot| peer.lag(tables, slot);
        let mut fields = mem::take(&mut self.common.buffers.fields);
        let count = self.datagram_room() / 4 + 1;
        for entry in self.channel.pending_updates.most_overdue((false, count), tick, lag) {
            if self.datagram_room() == 0 {
                self.is_short_of_room = true;
                break;
            }
            self.channel.pending_updates.remove(entry.slot);
            let Some(wire_slot) = peer.wire_slot(tables, entry.slot) else {
                continue;
            };
            fields.clear();
            let due = due_fields(tables, self.common.intervals, entry, false);
            match self.common.encoder.for_datagram(&mut fields, (tables, peer), entry.slot, due) {
                Written::Nothing => {}
                Written::Fields if self.common.groups.has_update(entry.slot, &fields) => {
                    let group = Group::of(entry.slot, peer.is_in_zone(entry.slot));
                    let encoding = self.encode_group(group);
                    self.pack_group(encoding);
                }
                Written::Fields => {
                    self.common.encoder.count();
                    self.pack(entry, wire_slot, &fields);
                }
                Written::Long => self.channel.pending_updates.add_long(entry),
            }
        }
        self.common.buffers.fields = fields;

        let end = self.stream_size().saturating_add(stream_room);
        for entry in
            self.channel.pending_updates.most_overdue((true, stream_room / 4 + 1), tick, lag)
        {
            if self.stream_size() >= end {
                break;
            }
            self.stream_update(peer, entry, false);
        }
    }

    /// Notes that this builder's steps contain the whole entity, so that `flush` skips it.
    pub(super) fn skip_flush(&mut self, slot: Slot) {
        self.common.buffers.flushed.insert(slot);
    }

    /// Puts on the stream every change to an entity that the peer may not have.
    pub(super) fn flush(&mut self, peer: &impl Peer, slot: Slot) {
        if self.common.buffers.flushed.insert(slot) {
            let since = self.channel.unsure_since(slot, self.common.sent.tick);
            self.stream_update(peer, Entry { slot, since }, true);
        }
    }

    /// Tells a server that an entity has jumped to where it is now.
    pub(super) fn teleport(&mut self, peer: &impl Peer, (slot, wire_slot): (Slot, u32)) {
        self.common.buffers.steps.push(step::TELEPORT);
        self.common.buffers.steps.number(wire_slot);
        self.flush(peer, slot);
    }

    /// Queues a message behind the changes to its entities. An unreliable message takes those changes along in
    /// its datagram, or goes on the stream if it cannot. When bandwidth is short, it is dropped.
    pub(super) fn queue_message(&mut self, peer: &impl Peer, encoded: &EncodedMessage) {
        let datagram =
            (!encoded.is_reliable).then(|| self.message_datagram(peer, encoded)).flatten();
        match datagram {
            // The message is dropped, so that updates keep at least half of the room for datagrams.
            Some(_) if self.datagram_bytes >= self.allowance.div_ceil(4) && self.is_tight() => {
                return;
            }
            None if !encoded.is_reliable && self.channel.queue.size() >= self.stream_share => {
                return;
            }
            Some(datagram) => {
                self.datagram_bytes += datagram.len();
                self.common.buffers.datagrams.push(datagram.into());
            }
            None => {
                encoded.entities.iter().for_each(|&slot| self.flush(peer, slot));
                self.common.buffers.steps.push(step::MESSAGE);
                self.common.buffers.steps.extend_from_slice(&encoded.bytes);
                self.end_step();
            }
        }
        self.common.encoder.count_message(encoded.id, encoded.bytes.len());
    }

    /// Sends what has been built. With `has_updates`, a piece is sent even if it has no steps.
    pub(super) fn finish(mut self, transport: &mut dyn Transport, has_updates: bool) {
        let stream_share = self.stream_size().min(self.stream_share);
        if has_updates || self.has_steps() {
            self.close_piece();
        }
        let mut index = self.common.first_index;
        let (SharedBuffers { sent, now, buffers, .. }, channel) =
            (&mut *self.common, &mut *self.channel);
        let mut header = Header { sent: *sent, index: 0, needs: 0 };
        for (waits, packer) in [false, true].into_iter().zip(&mut buffers.packers) {
            if packer.count() > 0 {
                header.index = index;
                header.needs =
                    if waits { channel.unconfirmed.needed_by(&buffers.waiting) } else { 0 };
                index += packer.count();
                self.datagram_bytes += packer.size();
                buffers.datagrams.extend(packer.datagrams(channel.own_token, header));
                channel.track(header, *now, packer.take_manifest());
                packer.clear();
            }
        }
        let left = self.allowance.saturating_sub(self.datagram_bytes);
        channel.send_frames(transport, left.max(stream_share));
        buffers.datagrams.drain(..).for_each(|datagram| channel.send_datagram(transport, datagram));
        channel.datagram_demand =
            if self.is_short_of_room { usize::MAX } else { self.datagram_bytes };
        buffers.waiting.clear();
        buffers.flushed.clear();
    }

    pub(super) fn add_steps(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.common.buffers.steps);
        if self.has_steps() {
            self.end_step();
        }
    }

    pub(super) fn stream_size(&self) -> usize {
        self.channel.queue.size() + self.common.buffers.steps.len()
    }

    fn has_steps(&self) -> bool {
        self.is_begun || !self.common.buffers.steps.is_empty()
    }

    fn datagram_room(&self) -> usize {
        let packed: usize = self.common.buffers.packers.iter().map(Packer::size).sum();
        let taken = self.stream_size().min(self.stream_share) + self.datagram_bytes + packed;
        self.allowance.saturating_sub(taken)
    }

    fn is_tight(&self) -> bool {
        self.channel.datagram_demand == usize::MAX || self.datagram_room() == 0
    }

    fn stream_update(&mut self, peer: &impl Peer, entry: Entry, with_delayed: bool) {
        let SharedBuffers { tables, intervals, encoder, buffers, .. } = &mut *self.common;
        self.channel.pending_updates.remove(entry.slot);
        let Some(wire_slot) = peer.wire_slot(tables, entry.slot) else {
            return;
        };
        let (out, due) = (&mut buffers.steps, due_fields(tables, intervals, entry, with_delayed));
        let start = out.len();
        out.push(step::UPDATE);
        out.number(wire_slot);
        let (slots, bases) = ((entry.slot, wire_slot), &mut self.channel.bases);
        match encoder.for_stream(out, (tables, peer), slots, due, bases) {
            true => self.end_step(),
            false => out.truncate(start),
        }
    }

    fn message_datagram(&mut self, peer: &impl Peer, encoded: &EncodedMessage) -> Option<Vec<u8>> {
        let pieces = self.channel.queue.pieces_in + u64::from(self.has_steps());
        let SharedBuffers { tables, intervals, encoder, buffers, sent, .. } = &mut *self.common;
        let channel = &mut *self.channel;
        let entities = encoded.entities.iter();
        let entities = entities.filter_map(|&slot| Some((slot, peer.wire_slot(tables, slot)?)));
        let waits = pieces > channel.confirmed && entities.clone().next().is_some();
        // Only a client can delay a datagram until the stream has caught up, and only after its welcome.
        let is_too_early = if self.is_piecemeal { waits } else { channel.confirmed == 0 };
        if encoded.bytes.len() > MAX_DATAGRAM_SIZE || is_too_early {
            return None;
        }
        let (mut out, mut previous) = (Vec::with_capacity(encoded.bytes.len() + 32), 0);
        channel.own_token.begin(tag::MESSAGE, &mut out);
        sent.write(&mut out);
        channel.messages_sent += 1;
        out.number(channel.messages_sent);
        out.number(if waits { pieces } else { 0 });
        out.extend_from_slice(&encoded.bytes);
        for (slot, wire_slot) in entities {
            let entry = Entry { slot, since: channel.unsure_since(slot, sent.tick) };
            buffers.fields.clear();
            let due = due_fields(tables, intervals, entry, true);
            match encoder.for_datagram(&mut buffers.fields, (tables, peer), slot, due) {
                Written::Nothing => {}
                Written::Fields => {
                    encoder.count();
                    write_slot(&mut out, &mut previous, wire_slot);
                    out.extend_from_slice(&buffers.fields);
                }
                Written::Long => return None,
            }
        }
        (out.len() <= MAX_DATAGRAM_SIZE).then_some(out)
    }

    fn end_step(&mut self) {
        if self.is_piecemeal {
            self.close_piece();
        }
    }

    fn close_piece(&mut self) {
        let steps = self.take_steps();
        self.channel.queue.close(self.channel.own_token, &steps);
        self.is_begun = false;
    }

    /// Takes the steps so far, with the header of a piece in front if they begin one.
    fn take_steps(&mut self) -> Vec<u8> {
        let steps = &mut self.common.buffers.steps;
        let mut bytes = Vec::with_capacity(steps.len() + 16);
        if !mem::replace(&mut self.is_begun, true) {
            bytes.push(tag::STEPS);
            self.common.sent.write(&mut bytes);
        }
        bytes.append(steps);
        steps.shrink_to(2 * MAX_STREAM_SHARE);
        bytes
    }
}

/// The fields to send for an entry. Later changes are included, so that the peer gets this tick's state.
fn due_fields(
    tables: &Tables,
    intervals: &Intervals,
    Entry { slot, since }: Entry,
    with_delayed: bool,
) -> impl Iterator<Item = FieldId> {
    let is_due = move |id| match intervals.is_delayed(tables, slot, id) {
        true => with_delayed,
        false => tables.changed_since(slot, id, since).is_some(),
    };
    tables.fields(slot).filter(move |&id| tables.schema.field(id).is_updated() && is_due(id))
}
