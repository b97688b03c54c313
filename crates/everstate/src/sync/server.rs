//! The server's end: its connections, and what it sends them each tick.

mod admission;
mod arrivals;
mod audience;
mod confirmer;
mod far;
mod naming;
mod receiving;
mod redirect;
mod replication;
mod structure;
mod tick_updates;
mod writes;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use foldhash::HashMap;

use self::{
    admission::{RateLimiter, Stage},
    confirmer::Confirmer,
    far::FarSchedule,
    replication::{ClientReplication, TickContext},
    tick_updates::{Encoders, TickUpdates},
    writes::Writes,
};
use super::{
    Accounts, EncodedMessage, Interest, Limits, LinkStats, Neighbours, OutgoingMessage,
    ServerNotice, Traffic,
    baselines::GroupCache,
    channel::Channel,
    confirmation,
    fields::{Decoder, Encoder, Numbering},
    handshake::{Signature, Welcome},
    intervals::Intervals,
    packet_builder::{Buffers, PacketBuilder, SharedBuffers},
    packets::Moment,
};
use crate::{
    ClientId, Handle,
    account::Challenge,
    ledger::{Ledger, NetId, Slot},
    prediction::{InputQueue, Pace},
    transport::{ConnectionId, Transport, crowd::Crowd},
};

#[derive(Debug)]
struct Peer {
    client: ClientId,
    stage: Stage,
    /// The client's login until it is admitted, and its account afterwards.
    account: String,
    /// The challenge that the client has been asked to sign, until it answers.
    challenge: Option<Challenge>,
    /// The time before which the client must not be redirected again, if it was admitted by a pass.
    stays_until: Option<Duration>,
    channel: Channel,
    guard: RateLimiter,
    replication: ClientReplication,
    inputs: InputQueue,
    confirmer: Confirmer,
}

/// What clients are told of the server's fixed steps in a tick.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StepReport {
    pub(crate) step: u64,
    /// The time of that step, if any entity moves in steps.
    pub(crate) time: Option<Duration>,
    pub(crate) pace: Pace,
    pub(crate) wants_view: bool,
}

impl Peer {
    /// The header of a confirmation that follows all else of its tick.
    fn header(
        &self,
        StepReport { step, pace, wants_view, .. }: StepReport,
    ) -> confirmation::Header {
        confirmation::Header {
            step,
            input: self.inputs.position(),
            received: self.inputs.newest(),
            late_steps: self.inputs.late_steps(),
            pieces: self.channel.queue.pieces_in,
            pace,
            steering: self.inputs.steering(pace.period()),
            is_settled: self.inputs.is_settled(),
            has_all_spawns: self.replication.arrivals.len() == 0,
            wants_view,
        }
    }
}

pub(crate) struct Server {
    transport: Box<dyn Transport>,
    limits: Limits,
    run: u64,
    /// The world's time less this session's, in microseconds. It wraps.
    pub(crate) clock_offset: u64,
    signature: Signature,
    encoder: Encoder,
    decoder: Decoder,
    peers: BTreeMap<ConnectionId, Peer>,
    /// The clients that have said hello, and whose departure has not been reported.
    connections: HashMap<ClientId, ConnectionId>,
    /// The connections that have not been admitted, and those that have.
    logging_in: Crowd,
    admitted: Crowd,
    /// No client is sent an entity until the encoder has the world's secret.
    has_secret: bool,
    last_client: ClientId,
    neighbours: Option<Neighbours>,
    writes: Writes,
    intervals: Intervals,
    tick_updates: TickUpdates,
    groups: GroupCache,
    far_schedule: FarSchedule,
    buffers: Buffers,
    pub(crate) notices: Vec<ServerNotice>,
}

impl Server {
    pub(crate) fn new(
        transport: Box<dyn Transport>,
        limits: Limits,
        last_client: ClientId,
        ledger: &Ledger,
    ) -> Self {
        let (schema, numbering) =
            (&ledger.tables.schema, Numbering::new(ledger.tables.schema.clone()));
        Self {
            transport,
            limits,
            clock_offset: 0,
            run: u64::from_le_bytes(crate::runtime::random_bytes()),
            signature: Signature::of(schema),
            groups: GroupCache::new(&numbering),
            encoder: Encoder::new(numbering.clone(), false, limits.value_size),
            decoder: Decoder::new(numbering, true, limits.client_value_size),
            peers: BTreeMap::new(),
            connections: HashMap::default(),
            logging_in: Crowd::default(),
            admitted: Crowd::default(),
            has_secret: false,
            last_client,
            neighbours: None,
            writes: Writes::new(limits.client_nesting),
            intervals: Intervals::default(),
            tick_updates: TickUpdates::default(),
            far_schedule: FarSchedule::default(),
            buffers: Buffers::default(),
            notices: Vec::new(),
        }
    }

    /// The admitted clients, in the order in which they connected.
    pub(crate) fn clients(&self) -> impl Iterator<Item = ClientId> {
        self.peers.values().filter(|peer| peer.stage.is_admitted()).map(|peer| peer.client)
    }

    pub(crate) fn is_connected(&self, client: ClientId) -> bool {
        self.peer(client).is_some_and(|peer| peer.stage.is_admitted())
    }

    pub(crate) fn stats(&self, client: ClientId) -> Option<LinkStats> {
        let peer = self.peer(client).filter(|peer| peer.stage.is_admitted())?;
        let stats = peer.channel.stats();
        let waiting = stats.waiting + peer.replication.arrivals.len();
        Some(LinkStats { waiting, late_inputs: peer.inputs.late_steps(), ..stats })
    }

    /// Chooses each client's input for a step that lasts `period`.
    pub(crate) fn step(&mut self, period: Duration) {
        self.peers.values_mut().for_each(|peer| peer.inputs.step(period));
    }

    /// A client's inputs, and its round trip.
    pub(crate) fn inputs(&self, client: ClientId) -> Option<(&InputQueue, Duration)> {
        self.peer(client).map(|peer| (&peer.inputs, peer.channel.stats().round_trip))
    }

    /// Takes the entities whose owners have said that they jumped.
    pub(crate) fn take_teleports(&mut self) -> impl Iterator<Item = Slot> + use<> {
        std::mem::take(&mut self.writes.teleports).into_iter()
    }

    pub(crate) fn traffic(&self) -> Vec<Traffic> {
        self.encoder.numbering.traffic(&self.encoder, &self.decoder)
    }

    pub(crate) fn set_bandwidth(&mut self, client: ClientId, rate: Option<u64>, now: Duration) {
        if let Some(peer) = self.connections.get(&client).and_then(|id| self.peers.get_mut(id)) {
            peer.channel.set_budget(rate, now);
        }
    }

    pub(crate) fn set_secret(&mut self, secret: [u8; 16]) {
        (self.encoder.secret, self.has_secret) = (secret, true);
    }

    /// Starts to send the world to each client that has been let in and that `is_ready`.
    pub(crate) fn start_admitted(
        &mut self,
        interest: &mut Interest,
        accounts: &Accounts,
        is_ready: impl Fn(ClientId) -> bool,
    ) {
        for peer in self.peers.values_mut() {
            if peer.stage == Stage::Admitted && self.has_secret && is_ready(peer.client) {
                peer.stage = Stage::Playing;
                interest.add_client(peer.client, accounts.of(peer.client));
            }
        }
    }

    /// Queues a message for the next `send`. `gone` has the entities that have ended in this tick.
    pub(crate) fn queue_message(
        &mut self,
        outgoing: &OutgoingMessage,
        clients: &[ClientId],
        ledger: &Ledger,
        gone: &HashMap<Handle, Slot>,
    ) {
        let encoded = Arc::new(EncodedMessage::new(outgoing, &self.encoder.numbering, |handle| {
            let slot = ledger.tables.slot(handle);
            let named = slot.filter(|&slot| naming::is_named(ledger.tables.row(slot)));
            let slot = named.or(gone.get(&handle).copied())?;
            let generation = ledger.tables.row(slot).generation;
            Some((slot, NetId { slot: slot.number(), generation }))
        }));
        let through = outgoing.through.and_then(|entity| gone.get(&entity));
        for client in clients {
            if let Some(peer) = self.connections.get(client).and_then(|id| self.peers.get_mut(id))
                && (encoded.is_reliable || !peer.channel.is_away())
                && through.is_none_or(|&slot| peer.replication.knows(slot))
            {
                peer.replication.queue_message(encoded.clone());
            }
        }
    }

    /// Sends what the ledger's tick has changed. `teleports` are the entities that jumped in it.
    pub(crate) fn send(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        interest: &Interest,
        teleports: &[Slot],
        steps: StepReport,
    ) {
        self.writes.end_tick(ledger);
        if self.peers.values().any(|peer| peer.stage == Stage::Playing) {
            self.intervals.collect(now, ledger, |_, _| true, &mut self.tick_updates.changed);
            self.writes.note_released(&self.intervals.released, ledger.tick);
            self.encoder.begin_tick(now);
            self.far_schedule.begin_tick(now);
            self.groups.begin_tick(ledger.tick);
            let mut encoders = Encoders { fields: &mut self.encoder, groups: &mut self.groups };
            self.tick_updates.gather(ledger, interest, teleports, &self.writes, &mut encoders);
            self.send_to_clients(now, ledger, interest, steps);
            self.tick_updates.end_tick(&mut self.encoder);
            self.groups.end_tick(&mut self.encoder.group_bits);
            self.encoder.end_tick();
            self.notices.extend(self.encoder.errors.drain(..).map(ServerNotice::Failed));
        }
        for peer in self.peers.values_mut().filter(|peer| peer.stage.is_welcomed()) {
            peer.channel.ping_if_due(&mut *self.transport, now);
        }
        self.drop_laggards(now);
        self.transport.flush();
    }

    fn send_to_clients(
        &mut self,
        now: Duration,
        ledger: &Ledger,
        interest: &Interest,
        steps: StepReport,
    ) {
        let mut shared_buffers = SharedBuffers {
            now,
            sent: Moment {
                tick: ledger.tick,
                time: self.encoder.numbering.has_time.then_some(now),
                step_time: steps.time,
            },
            first_index: self.tick_updates.datagram_count(),
            tables: &ledger.tables,
            intervals: &self.intervals,
            encoder: &mut self.encoder,
            buffers: &mut self.buffers,
            groups: &mut self.groups,
        };
        let token = Welcome::shared_token(self.run);
        let mut context = TickContext {
            ledger,
            interest,
            writes: &self.writes,
            tick_updates: &mut self.tick_updates,
            far_schedule: &self.far_schedule,
            stamp: token,
        };
        for peer in self.peers.values_mut().filter(|peer| peer.stage == Stage::Playing) {
            peer.channel.receipts.forget_old(ledger.tick);
            peer.channel.follow_presence(&*self.transport);
            let room = peer.channel.allowance(&*self.transport, now);
            // With no room, changes merge and wait, and only what cannot wait goes on the stream.
            let allowance = if peer.channel.is_away() { 0 } else { room };
            let confirms = ledger.tables.schema.predicts.then(|| {
                // The client still has the entities that leave its view in this tick.
                let recipient = (peer.client, |slot| {
                    peer.replication.knows(slot) && interest.is_seen_by(peer.client, slot)
                });
                peer.confirmer.prepare(recipient, allowance, ledger, shared_buffers.encoder)
            });
            let left = allowance - confirms.unwrap_or(0).min(allowance / 2);
            let mut packet_builder =
                PacketBuilder::new(&mut shared_buffers, &mut peer.channel, left);
            let has_updates = peer.replication.fill(peer.client, &mut packet_builder, &mut context);
            packet_builder.finish(&mut *self.transport, has_updates);
            if peer.channel.is_away() {
                peer.channel.send_frames(&mut *self.transport, room);
            }
            if confirms.is_some() && allowance > 0 {
                peer.confirmer.send(
                    ledger.tick,
                    peer.header(steps),
                    &mut peer.channel,
                    &mut *self.transport,
                );
            }
        }
    }

    fn peer(&self, client: ClientId) -> Option<&Peer> {
        self.peers.get(self.connections.get(&client)?)
    }
}
