//! Keeps one client's copy of the world equal to what it may see.

use std::{mem, ops::Range, sync::Arc};

use super::{
    arrivals::Arrivals,
    audience::{Recipient, ServerView},
    far::FarSchedule,
    structure::{Steps, contents_order},
    tick_updates::{GroupedUpdate, TickUpdates},
    writes::Writes,
};
use crate::{
    ClientId,
    ledger::{Ledger, Slot},
    sync::{
        EncodedMessage,
        baselines::{Encoding, Group},
        interest::{ClientIndex, Interest, Turnover, Zone},
        packet_builder::PacketBuilder,
        packets::Entry,
        slots::SlotSet,
        step,
        wire::ConnectionToken,
    },
};

/// The least that a spawn takes, in bytes.
const MIN_SPAWN_SIZE: usize = 4;

/// The inputs that all clients share in a tick.
pub(super) struct TickContext<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) interest: &'a Interest,
    pub(super) writes: &'a Writes,
    pub(super) tick_updates: &'a mut TickUpdates,
    pub(super) far_schedule: &'a FarSchedule,
    pub(super) stamp: ConnectionToken,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    New,
    Joining,
    CaughtUp,
}

#[derive(Debug, Default)]
pub(super) struct ClientReplication {
    /// The entities that the client has been sent, and not told to drop.
    known: SlotSet,
    pub(super) arrivals: Arrivals,
    pub(super) is_repair: bool,
    progress: Progress,
    /// The stream bytes that long values have taken while spawns waited. Until spawns have had as many, long
    /// values get only the room that spawns leave.
    long_lead: usize,
    messages: Vec<Arc<EncodedMessage>>,
    message_bytes: usize,
    /// The groups of the current tick, until it is known whether they fit.
    encodings: Vec<Encoding>,
}

/// The contents of a tick's spawns, which are buffered so that they follow all of the `SPAWN` steps.
#[derive(Default)]
struct Contents {
    slots: Vec<Slot>,
    /// The range of each entity's contents in `bytes`.
    ranges: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

/// The work of one tick for one client.
struct ClientTick<'r, 'd, 'a, 't> {
    client: ClientId,
    client_index: ClientIndex,
    replication: &'r mut ClientReplication,
    packet_builder: &'r mut PacketBuilder<'d, 'a>,
    context: &'r mut TickContext<'t>,
    /// The entities that the client is sent steps for in this tick.
    restructured: SlotSet,
    /// The entities that the client is sent whole in this tick.
    spawned: SlotSet,
}

impl ClientReplication {
    pub(super) fn knows(&self, slot: Slot) -> bool {
        self.known.contains(slot)
    }

    /// Like [`knows`](Self::knows), for an entity that the client sees, after the tick's spawns. It mostly needs no look-up.
    #[inline]
    fn knows_seen(&self, slot: Slot) -> bool {
        let knows = self.arrivals.len() == 0 || self.knows(slot);
        debug_assert_eq!(knows, self.knows(slot));
        knows
    }

    pub(super) fn queue_message(&mut self, encoded: Arc<EncodedMessage>) {
        self.message_bytes += encoded.bytes.len() + size_of::<EncodedMessage>();
        self.messages.push(encoded);
    }

    pub(super) fn message_bytes(&self) -> usize {
        self.message_bytes
    }

    /// Builds the client's packets for this tick. Returns whether a piece must be sent even if it has no steps.
    pub(super) fn fill(
        &mut self,
        client: ClientId,
        packet_builder: &mut PacketBuilder<'_, '_>,
        context: &mut TickContext<'_>,
    ) -> bool {
        let Some(client_index) = context.interest.client_index(client) else {
            return false;
        };
        let (is_new, messages) = (self.progress == Progress::New, mem::take(&mut self.messages));
        self.message_bytes = 0;
        let (restructured, spawned) = Default::default();
        let mut round = ClientTick {
            client,
            client_index,
            replication: self,
            packet_builder,
            context,
            restructured,
            spawned,
        };
        let room = round.packet_builder.spare_stream_room();
        round.restructure(is_new);
        round.spawn(is_new, &messages, room);
        round.packet_builder.restructures(&round.restructured);
        let is_ahead = round.replication.long_lead > 0;
        round.update(
            &messages,
            if is_ahead { round.packet_builder.spare_stream_room() } else { room },
        );
        is_new
    }
}

impl ClientTick<'_, '_, '_, '_> {
    fn steps(&mut self) -> Steps<'_> {
        let PacketBuilder { common, channel, .. } = &mut *self.packet_builder;
        Steps {
            ledger: self.context.ledger,
            outlook: ServerView(Some((self.client, self.context.writes))),
            encoder: common.encoder,
            out: &mut common.buffers.steps,
            bases: &mut channel.bases,
        }
    }

    /// Sends what cannot be put off: the removals and structural changes of entities that the client has.
    fn restructure(&mut self, is_new: bool) {
        let (interest, client_index) = (self.context.interest, self.client_index);
        let client_view = interest.client_view(client_index);
        let mut shifted = client_view.shifted.clone();
        let mut reshaped =
            mem::take(&mut self.context.tick_updates.clients[client_index.index()].reshaped);
        if is_new && self.replication.is_repair {
            self.steps().index(&interest.seen(client_index));
        }
        let is_in_step = self.replication.arrivals.len() == 0 && !client_view.is_rezoned;
        let nothing = Turnover::default();
        for zone in client_view.zones() {
            let turnover = interest.turnover.get(&zone).unwrap_or(&nothing);
            if !(is_in_step && self.share_steps(zone, turnover)) {
                shifted.extend(turnover.born.iter().chain(&turnover.died));
                if let Some(updates) = self.context.tick_updates.zones.get(&zone) {
                    reshaped.extend(&updates.reshaped);
                }
            }
        }
        shifted.sort_unstable();
        shifted.dedup();
        for slot in shifted {
            match (interest.sees(client_index, slot), self.replication.knows(slot)) {
                (true, false) => self.await_arrival(slot),
                (false, true) => {
                    self.replication.known.remove(slot);
                    self.packet_builder.channel.pending_updates.remove(slot);
                    self.restructured.insert(slot);
                    self.steps().leave(slot);
                }
                _ => {}
            }
        }
        let reshapes = mem::take(&mut self.context.tick_updates.reshapes);
        for slot in reshaped {
            if self.replication.knows(slot) {
                self.restructured.insert(slot);
                self.steps().reshape(slot, &reshapes[&slot]);
            } else if reshapes[&slot].touch.is_some() {
                // If the client has become the entity's owner, the entity moves to the front of the queue.
                self.await_arrival(slot);
            }
        }
        self.context.tick_updates.reshapes = reshapes;
    }

    /// Adds the steps that a zone's clients share, if there are any. Returns `false` if they do not fit.
    fn share_steps(&mut self, zone: Zone, turnover: &Turnover) -> bool {
        let TickContext { ledger, tick_updates, stamp: token, .. } = &mut *self.context;
        let has_turnover = !(turnover.born.is_empty() && turnover.died.is_empty());
        let zone = tick_updates.zones.get_mut(&zone);
        let Some(zone) = zone.filter(|zone| has_turnover || !zone.reshaped.is_empty()) else {
            return true;
        };
        let room =
            if turnover.born.is_empty() { usize::MAX } else { self.packet_builder.stream_room() };
        if turnover.born.len() * MIN_SPAWN_SIZE > room {
            return false;
        }
        let block = zone.block(
            (turnover, &tick_updates.reshapes),
            ledger,
            *token,
            self.packet_builder.common.encoder,
        );
        if block.size > room {
            return false;
        }
        block.uses += 1;
        self.packet_builder.share_steps(&block.frames);
        self.restructured.add_all(&block.all);
        self.replication.known.add_all(&block.born);
        self.replication.known.remove_all(&block.died);
        let channel = &mut *self.packet_builder.channel;
        if !channel.bases.is_empty() {
            turnover.died.iter().for_each(|slot| channel.bases.forget(slot.number()));
        }
        channel.bases.add_all(&block.bases);
        true
    }

    fn await_arrival(&mut self, slot: Slot) {
        let world = (self.context.interest, &self.context.ledger.tables);
        self.replication.arrivals.add(
            slot,
            (self.client, self.client_index),
            world,
            self.packet_builder.common.now,
        );
    }

    /// Sends the resources and what messages need, and then the arrivals that there is room for.
    fn spawn(&mut self, is_new: bool, messages: &[Arc<EncodedMessage>], room: usize) {
        let mut contents = Contents::default();
        if is_new {
            self.replication.progress = Progress::Joining;
            self.replication.arrivals.mark_join();
            self.context.ledger.singletons().for_each(|slot| self.spawn_one(slot, &mut contents));
        }
        for &slot in messages.iter().flat_map(|encoded| &encoded.entities) {
            let ancestors = Vec::from_iter(self.context.interest.ancestors(slot));
            let lineage = ancestors.into_iter().rev().chain([slot]);
            lineage.for_each(|slot| self.spawn_one(slot, &mut contents));
        }
        let mut is_first = is_new || room > 0;
        while (mem::take(&mut is_first)
            || self.packet_builder.spare_stream_room() > contents.bytes.len())
            && let Some(slot) = self.replication.arrivals.take()
        {
            self.spawn_one(slot, &mut contents);
        }
        let steps = &mut self.packet_builder.common.buffers.steps;
        self.replication.long_lead =
            self.replication.long_lead.saturating_sub(contents.bytes.len());
        for index in contents_order(&contents.slots, &self.context.ledger.tables) {
            steps.extend_from_slice(&contents.bytes[contents.ranges[index].clone()]);
        }
        if self.replication.progress == Progress::Joining
            && self.replication.arrivals.is_past_join()
        {
            self.replication.progress = Progress::CaughtUp;
            steps.extend([step::CAUGHT_UP, 0]);
        }
        self.restructured.add_all(&self.spawned);
    }

    fn spawn_one(&mut self, slot: Slot, contents: &mut Contents) {
        if self.context.interest.sees(self.client_index, slot)
            && self.replication.known.insert(slot)
        {
            self.spawned.insert(slot);
            self.packet_builder.channel.pending_updates.remove(slot);
            self.packet_builder.skip_flush(slot);
            let mut steps = self.steps();
            steps.announce(slot);
            let start = contents.bytes.len();
            Steps { out: &mut contents.bytes, ..steps }.contents(slot);
            contents.slots.push(slot);
            contents.ranges.push(start..contents.bytes.len());
        }
    }

    /// Puts the updates of lost datagrams back among the pending ones, and queues messages behind them.
    fn send_messages(&mut self, messages: &[Arc<EncodedMessage>]) {
        let TickContext { ledger, interest, writes, .. } = *self.context;
        let (packet_builder, known) = (&mut *self.packet_builder, &self.replication.known);
        let outlook = ServerView(Some((self.client, writes)));
        let peer = Recipient { outlook, known, interest, client_index: self.client_index };
        packet_builder.channel.requeue_losses(packet_builder.common.now, &ledger.tables, &peer);
        messages.iter().for_each(|encoded| packet_builder.queue_message(&peer, encoded));
    }

    /// Encodes the grouped updates of the entities that the client watches, except those that wait or are skipped.
    fn encode_watched(&mut self) {
        let TickContext { ledger, interest, far_schedule, .. } = *self.context;
        let is_skipped = |slot| {
            far_schedule.skips(interest.root(slot))
                && interest.is_far(self.client_index, slot)
                && ledger.tables.relations(slot).owner != Some(self.client)
        };
        let own = &self.context.tick_updates.clients[self.client_index.index()];
        for &GroupedUpdate { slot, is_steady } in &own.grouped {
            if !self.is_due(slot) {
                continue;
            }
            let pending_updates = &mut self.packet_builder.channel.pending_updates;
            if is_steady {
                pending_updates.replace_skipped(slot);
            }
            match pending_updates.since(slot) {
                Some(_) => pending_updates.add(Entry { slot, since: ledger.tick }),
                None if is_steady && is_skipped(slot) => pending_updates.skip(slot, ledger.tick),
                None => self
                    .replication
                    .encodings
                    .push(self.packet_builder.encode_group(Group::of(slot, false))),
            }
        }
        self.packet_builder.channel.pending_updates.release_skipped(ledger.tick);
    }

    /// Packs the tick's groups if all of its updates fit, and else makes them pending. Returns whether all fit.
    fn pack_groups(&mut self) -> bool {
        self.encode_watched();
        let (tick_updates, mut deferred) = (&*self.context.tick_updates, Vec::new());
        let mut size = tick_updates.clients[self.client_index.index()].size;
        let zones = self.context.interest.client_view(self.client_index).zones();
        let ClientReplication { encodings, arrivals, .. } = &mut *self.replication;
        for zone in zones.filter_map(|zone| tick_updates.zones.get(&zone)) {
            size += zone.packer.size();
            let groups = zone.groups.iter().copied();
            match arrivals.len() {
                0 => encodings.extend(groups.map(|group| self.packet_builder.encode_group(group))),
                _ => deferred.extend(groups),
            }
        }
        size += encodings.iter().map(|encoding| encoding.size()).sum::<usize>();
        let all_fit = self.packet_builder.has_room_for(size);
        match all_fit {
            true => {
                encodings.drain(..).for_each(|encoding| self.packet_builder.pack_group(encoding))
            }
            false => deferred.extend(encodings.drain(..).map(Encoding::group)),
        }
        for slot in deferred.into_iter().flat_map(Group::slots) {
            if self.is_due(slot) {
                let entry = Entry { slot, since: self.context.ledger.tick };
                self.packet_builder.channel.pending_updates.add(entry);
            }
        }
        all_fit
    }

    /// Whether the client has an entity that it sees from an earlier tick, and so needs its changes.
    #[inline]
    fn is_due(&self, slot: Slot) -> bool {
        self.replication.knows_seen(slot) && !self.spawned.contains(slot)
    }

    /// Sends messages, and then changed fields: at once if they all fit, and else through the pending updates.
    fn update(&mut self, messages: &[Arc<EncodedMessage>], stream_room: usize) {
        self.send_messages(messages);
        let all_fit = self.pack_groups();
        let TickContext { ledger, interest, writes, tick_updates, stamp: token, .. } =
            &mut *self.context;
        let (packet_builder, known, spawned) =
            (&mut *self.packet_builder, &self.replication.known, &self.spawned);
        let outlook = ServerView(Some((self.client, *writes)));
        let peer = Recipient { outlook, known, interest, client_index: self.client_index };
        let is_due = |slot| self.replication.knows_seen(slot) && !spawned.contains(slot);
        let entry = |slot| Entry { slot, since: ledger.tick };

        let own = mem::take(&mut tick_updates.clients[self.client_index.index()]);
        for zone in interest.client_view(self.client_index).zones() {
            let Some(zone) = tick_updates.zones.get_mut(&zone) else {
                continue;
            };
            let long = zone.long.iter().filter(|&&slot| is_due(slot));
            long.for_each(|&slot| packet_builder.channel.pending_updates.add_long(entry(slot)));
            if all_fit && self.replication.arrivals.len() == 0 {
                if zone.packer.count() > 0 {
                    zone.share_datagrams(packet_builder, *token);
                }
            } else {
                let due = zone.manifest.entries.iter().filter(|entry| is_due(entry.slot));
                due.for_each(|&entry| packet_builder.channel.pending_updates.add(entry));
            }
        }
        for &index in &own.updates {
            let pending_updates = &packet_builder.channel.pending_updates;
            let goes_now = |slot| all_fit && is_due(slot) && pending_updates.since(slot).is_none();
            match tick_updates.update(index, goes_now) {
                (slot, Some(fields)) => packet_builder.pack(entry(slot), slot.number(), fields),
                (slot, None) if is_due(slot) => {
                    packet_builder.channel.pending_updates.add(entry(slot))
                }
                _ => {}
            }
        }
        tick_updates.clients[self.client_index.index()] = own;
        let size_before = packet_builder.stream_size();
        packet_builder.pack_pending(&peer, stream_room);
        self.replication.long_lead = match self.replication.arrivals.len() {
            0 => 0,
            _ => self.replication.long_lead + (packet_builder.stream_size() - size_before),
        };
    }
}
