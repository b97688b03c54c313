//! Takes in what clients send.

use std::{mem, time::Duration};

use super::{Peer, Server, admission::Stage, replication::ClientReplication, writes::Writes};
use crate::{
    Handle,
    ledger::{Ledger, NetId, Sink, Slot},
    sync::{
        DisconnectReason, Limits, ServerNotice, Violation,
        fields::Decoder,
        inputs,
        limits::{EXPANSION_DISCOUNT, PACKET_COST},
        messages::UndecodedMessage,
        packets::{Header, Moment, read_entities},
        step, tag,
        wire::Cursor,
    },
    transport::{ConnectionId, TransportEvent},
    value::Strictness,
};

struct Reception<'a> {
    peer: &'a mut Peer,
    limits: &'a Limits,
    decoder: &'a mut Decoder,
    writes: &'a mut Writes,
    notices: &'a mut Vec<ServerNotice>,
    ledger: &'a mut Ledger,
    sink: &'a mut dyn Sink,
}

impl Server {
    pub(crate) fn receive(&mut self, now: Duration, ledger: &mut Ledger, sink: &mut dyn Sink) {
        self.peers.values_mut().for_each(|peer| peer.guard.fill(now));
        while let Some(event) = self.transport.poll() {
            let (id, bytes, is_frame) = match event {
                TransportEvent::Connected(id) => {
                    self.accept(id, now);
                    continue;
                }
                TransportEvent::Disconnected(id, reason) => {
                    self.forget(id, DisconnectReason::parse_from_client(&reason));
                    continue;
                }
                TransportEvent::Message(id, frame) => (id, frame, true),
                TransportEvent::Datagram(id, datagram) => (id, datagram, false),
            };
            if let Err(violation) = self.handle(id, (&bytes, is_frame), now, ledger, sink) {
                self.drop_peer(id, violation.into());
            }
        }
        for peer in self.peers.values_mut().filter(|peer| peer.stage == Stage::Playing) {
            peer.channel.send_acknowledgements(&mut *self.transport);
        }
        self.transport.flush();
    }

    fn handle(
        &mut self,
        id: ConnectionId,
        (bytes, is_frame): (&[u8], bool),
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let Self { peers, limits, decoder, writes, notices, .. } = self;
        let Some(peer) = peers.get_mut(&id) else {
            return Ok(());
        };
        peer.guard.hear(now);
        peer.guard.charge_bytes(bytes.len() + PACKET_COST, limits)?;
        if is_frame && bytes.first() == Some(&tag::PROOF) {
            return self.check_proof(id, bytes);
        }
        let mut reception = Reception { peer, limits, decoder, writes, notices, ledger, sink };
        if !is_frame {
            return reception.datagram(bytes, now);
        }
        match reception.peer.channel.receive_frame(bytes)? {
            None => Ok(()),
            Some(piece) if reception.peer.stage == Stage::Playing => reception.steps(&piece),
            Some(piece) => self.greet(id, &piece, now),
        }
    }
}

impl Reception<'_> {
    fn datagram(&mut self, bytes: &[u8], now: Duration) -> Result<(), Violation> {
        let (stage, channel) = (self.peer.stage, &mut self.peer.channel);
        let Some((tag, mut cursor)) = channel.open(bytes)?.filter(|_| stage.is_welcomed()) else {
            return Ok(());
        };
        match tag {
            tag::ACK => channel.read_acknowledgements(cursor, now),
            tag::PONG => channel.read_pong(cursor, now),
            tag::UPDATE if stage == Stage::Playing => {
                let header = Header::read(&mut cursor, false)?;
                channel.received(header);
                read_entities(cursor, |slot, cursor| self.write(header.sent, slot, cursor, false))
            }
            tag::INPUT if stage == Stage::Playing && self.ledger.tables.schema.predicts => {
                let Peer { inputs, confirmer, replication, .. } = &mut *self.peer;
                let rules = (
                    &*self.ledger.tables.schema,
                    Strictness { nesting: self.limits.client_nesting },
                );
                let confirmed = inputs::read(cursor, inputs, rules, |id| {
                    seen_entity(id, replication, self.ledger)
                })?;
                confirmer.acknowledge(confirmed.min(self.ledger.tick));
                Ok(())
            }
            tag::MESSAGE if stage == Stage::Playing => {
                let sent = Moment::read(&mut cursor, false)?;
                let (number, _needs) = (cursor.number()?, cursor.number::<u64>()?);
                if !channel.is_new_message(number) {
                    return Ok(());
                }
                let message = UndecodedMessage::read(cursor.number()?, &mut cursor, self.decoder)?;
                read_entities(cursor, |slot, cursor| self.write(sent, slot, cursor, false))?;
                self.deliver(message)
            }
            _ => Err(Violation::Malformed("a datagram is of no known kind")),
        }
    }

    fn steps(&mut self, piece: &[u8]) -> Result<(), Violation> {
        let mut cursor = Cursor(piece);
        if cursor.byte()? != tag::STEPS {
            return Err(Violation::Malformed("a message is of no known kind"));
        }
        let sent = Moment::read(&mut cursor, false)?;
        while !cursor.is_empty() {
            match (cursor.byte()?, cursor.number()?) {
                (step::UPDATE, slot) => self.write(sent, slot, &mut cursor, true)?,
                (step::TELEPORT, slot) => self.writes.teleport(self.peer.client, slot),
                (step::PREDICT, slot) => self
                    .peer
                    .confirmer
                    .add(NetId { slot, generation: cursor.number()? }, self.ledger.tick),
                (step::UNPREDICT, slot) => {
                    self.peer.confirmer.remove(NetId { slot, generation: cursor.number()? })
                }
                (step::MESSAGE, slot) => {
                    let message = UndecodedMessage::read(slot, &mut cursor, self.decoder)?;
                    self.deliver(message)?;
                }
                _ => return Err(Violation::Malformed("a step is of no known kind")),
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        sent: Moment,
        slot: u32,
        cursor: &mut Cursor<'_>,
        is_stream: bool,
    ) -> Result<(), Violation> {
        let from = (self.peer.client, sent.tick);
        let result = self.writes.apply(
            from,
            (slot, is_stream),
            cursor,
            self.decoder,
            |slot| self.peer.replication.knows(slot),
            (self.ledger, self.sink),
        );
        let expanded = mem::take(&mut self.decoder.expanded);
        result
            .and_then(|()| self.peer.guard.charge_bytes(expanded / EXPANSION_DISCOUNT, self.limits))
    }

    fn deliver(&mut self, message: UndecodedMessage<'_>) -> Result<(), Violation> {
        self.peer.guard.charge_message(self.limits)?;
        let resolve = |id| seen_entity(id, &self.peer.replication, self.ledger);
        let from = (self.peer.client, self.limits.client_value_size, self.limits.client_nesting);
        let arrival = message.open(Some(from), &self.decoder.numbering, resolve)?;
        self.notices.push(ServerNotice::Message(arrival));
        Ok(())
    }
}

/// The entity with this id, if the client has it. So a client cannot refer to another by guessing its id.
fn seen_entity(id: NetId, replication: &ClientReplication, ledger: &Ledger) -> Option<Handle> {
    let row = ledger.tables.row(Slot::new(id.slot).filter(|&slot| replication.knows(slot))?);
    (row.marks.replicated && row.generation == id.generation).then_some(row.handle)
}
