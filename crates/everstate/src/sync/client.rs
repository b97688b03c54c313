//! The client's end: its one connection.

mod clock;
mod remotes;
mod replica;
mod tracks;

use std::{mem, time::Duration};

use self::replica::Replica;
use super::{
    MAX_FROM_SERVER, Violation,
    channel::Channel,
    fields::Numbering,
    handshake::Signature,
    packets::{Entry, Header, Packer},
    tag,
    wire::Cursor,
};
use crate::{
    Tick,
    ledger::{Ledger, Sink},
    transport::{Bytes, Transport, TransportEvent},
};

/// How many datagrams wait for their structure. Any more are dropped, and the server sends them again.
const MAX_HELD: usize = 4096;

pub(crate) struct Client {
    transport: Box<dyn Transport>,
    numbering: Numbering,
    hello: Vec<u8>,
    channel: Option<Channel>,
    replica: Replica,
    /// The tick of the last structure message, once the world has arrived.
    structure_tick: Option<Tick>,
    /// Updates, less their headers, that came before the structure that they need.
    held: Vec<(Header, Bytes)>,
}

impl Client {
    pub(crate) fn new(transport: Box<dyn Transport>, login: &str, ledger: &Ledger) -> Self {
        let schema = &ledger.tables.schema;
        Self {
            transport,
            numbering: Numbering::new(schema.clone()),
            hello: Signature::of(schema).hello(login),
            channel: None,
            replica: Replica::default(),
            structure_tick: None,
            held: Vec::new(),
        }
    }

    pub(crate) fn has_world(&self) -> bool {
        self.structure_tick.is_some()
    }

    pub(crate) fn close(mut self, reason: &str) {
        if let Some(channel) = &self.channel {
            self.transport.disconnect(channel.id, reason);
            self.transport.flush();
        }
    }

    /// Fails with the reason once the connection has ended.
    pub(crate) fn receive(
        &mut self,
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), String> {
        while let Some(event) = self.transport.poll() {
            let result = match event {
                TransportEvent::Connected(id) => {
                    let channel = self.channel.insert(Channel::new(id, MAX_FROM_SERVER));
                    channel.send_message(&mut *self.transport, &self.hello);
                    Ok(())
                }
                TransportEvent::Disconnected(_, reason) => return Err(reason),
                TransportEvent::Message(_, frame) => self.handle_frame(&frame, ledger, sink),
                TransportEvent::Datagram(_, bytes) => {
                    self.handle_datagram(&bytes, now, ledger, sink)
                }
            };
            result.map_err(|violation| violation.to_string())?;
        }
        if let Some(channel) = &mut self.channel {
            channel.send_acknowledgements(&mut *self.transport);
        }
        self.transport.flush();
        Ok(())
    }

    fn handle_frame(
        &mut self,
        frame: &[u8],
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let joined = self.channel.as_mut().map(|channel| channel.joiner.push(frame));
        let Some(message) = joined.transpose()?.flatten() else {
            return Ok(());
        };
        let mut cursor = Cursor(&message);
        match cursor.byte()? {
            tag::UPDATE => {
                let header = Header::read(&mut cursor)?;
                self.replica.update(header.tick, cursor, &self.numbering, ledger, sink)
            }
            tag::STRUCTURE => {
                let tick = cursor.tick()?;
                self.replica.restructure(tick, cursor, &self.numbering, ledger, sink)?;
                self.structure_tick = Some(tick);
                let mut held = mem::take(&mut self.held);
                for (header, entities) in held.extract_if(.., |(header, _)| header.needs <= tick) {
                    self.replica.update(
                        header.tick,
                        Cursor(&entities),
                        &self.numbering,
                        ledger,
                        sink,
                    )?;
                }
                self.held = held;
                Ok(())
            }
            _ => Err(Violation::Malformed("a message is of no known kind")),
        }
    }

    fn handle_datagram(
        &mut self,
        datagram: &Bytes,
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let Some(channel) = &mut self.channel else {
            return Ok(());
        };
        let mut cursor = Cursor(datagram);
        match cursor.byte()? {
            tag::ACK => channel.read_acknowledgements(cursor, now),
            tag::UPDATE => {
                let header = Header::read(&mut cursor)?;
                if Some(header.needs) <= self.structure_tick {
                    channel.received(header);
                    return self.replica.update(header.tick, cursor, &self.numbering, ledger, sink);
                }
                if self.held.len() < MAX_HELD {
                    channel.received(header);
                    self.held.push((header, datagram.slice_ref(cursor.0)));
                }
                Ok(())
            }
            _ => Err(Violation::Malformed("a datagram is of no known kind")),
        }
    }

    /// Sends what this tick wrote to the fields that this client owns.
    pub(crate) fn send(&mut self, now: Duration, ledger: &Ledger) {
        let Some(channel) = &mut self.channel else {
            return;
        };
        for change in &ledger.changes {
            if change.is_local && ledger.tables.schema.field(change.field).is_from_owner() {
                channel.owe(Entry { slot: change.slot, since: ledger.tick });
            }
        }
        let mut packer = Packer::new(Header { tick: ledger.tick, index: 0, needs: Tick(0) });
        let transport = &mut *self.transport;
        channel.pack_owed(
            transport,
            &mut packer,
            (&ledger.tables, &self.replica, &self.numbering),
            now,
        );
        if let Some(batch) = packer.finish() {
            channel.send_batch(transport, &batch, ledger.tick, now);
        }
        transport.flush();
    }
}
