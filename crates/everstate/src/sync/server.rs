//! The server's end: its connections, and what it sends them each tick.

mod audience;
mod structure;
mod updates;
mod writes;

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use self::{structure::Structure, updates::Updates, writes::Writes};
use super::{
    MAX_FROM_CLIENT, Violation,
    channel::Channel,
    fields::Numbering,
    frames,
    handshake::Signature,
    packets::{Header, Packer},
    tag,
    wire::Cursor,
};
use crate::{
    ClientId, Tick,
    ledger::{Ledger, Sink},
    transport::{ConnectionId, Transport, TransportEvent},
};

/// How long a connection has to say hello.
const HELLO_TIMEOUT: Duration = Duration::from_secs(10);

/// What the session has to hear of.
#[derive(Debug)]
pub(crate) enum Notice {
    Joined(ClientId, String),
    Left(ClientId, String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Connected at this time, and has not said hello.
    Greeting(Duration),
    /// To be sent the whole world at the next tick.
    Joining,
    Playing,
}

#[derive(Debug)]
struct Peer {
    client: ClientId,
    stage: Stage,
    channel: Channel,
}

pub(crate) struct Server {
    transport: Box<dyn Transport>,
    numbering: Numbering,
    signature: Signature,
    peers: BTreeMap<ConnectionId, Peer>,
    /// Those that have said hello.
    connections: HashMap<ClientId, ConnectionId>,
    last_client: ClientId,
    /// The tick of the last structure message.
    structure_tick: Tick,
    writes: Writes,
    updates: Updates,
    pub(crate) notices: Vec<Notice>,
}

impl Server {
    pub(crate) fn new(transport: Box<dyn Transport>, ledger: &Ledger) -> Self {
        let schema = &ledger.tables.schema;
        Self {
            transport,
            numbering: Numbering::new(schema.clone()),
            signature: Signature::of(schema),
            peers: BTreeMap::new(),
            connections: HashMap::default(),
            last_client: ClientId::LOCAL,
            structure_tick: Tick(0),
            writes: Writes::default(),
            updates: Updates::default(),
            notices: Vec::new(),
        }
    }

    pub(crate) fn is_connected(&self, client: ClientId) -> bool {
        self.connections.contains_key(&client)
    }

    pub(crate) fn disconnect(&mut self, client: ClientId, reason: &str) {
        if let Some(&id) = self.connections.get(&client) {
            self.refuse(id, reason.to_owned());
        }
    }

    pub(crate) fn close(mut self, reason: &str) {
        for &id in self.peers.keys() {
            self.transport.disconnect(id, reason);
        }
        self.transport.flush();
    }

    pub(crate) fn receive(&mut self, now: Duration, ledger: &mut Ledger, sink: &mut dyn Sink) {
        while let Some(event) = self.transport.poll() {
            let (id, result) = match event {
                TransportEvent::Connected(id) => {
                    self.last_client = self.last_client.next();
                    let peer = Peer {
                        client: self.last_client,
                        stage: Stage::Greeting(now),
                        channel: Channel::new(id, MAX_FROM_CLIENT),
                    };
                    self.peers.insert(id, peer);
                    continue;
                }
                TransportEvent::Disconnected(id, reason) => {
                    self.forget(id, reason);
                    continue;
                }
                TransportEvent::Message(id, frame) => {
                    (id, self.handle_frame(id, &frame, ledger, sink))
                }
                TransportEvent::Datagram(id, bytes) => {
                    (id, self.handle_datagram(id, &bytes, now, ledger, sink))
                }
            };
            if let Err(violation) = result {
                self.refuse(id, violation.to_string());
            }
        }
        for peer in self.peers.values_mut() {
            peer.channel.send_acknowledgements(&mut *self.transport);
        }
        self.drop_laggards(now);
        self.transport.flush();
    }

    fn handle_frame(
        &mut self,
        id: ConnectionId,
        frame: &[u8],
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let Some(peer) = self.peers.get_mut(&id) else {
            return Ok(());
        };
        let Some(message) = peer.channel.joiner.push(frame)? else {
            return Ok(());
        };
        if let Stage::Greeting(_) = peer.stage {
            let login = self.signature.check_hello(&message)?;
            peer.stage = Stage::Joining;
            self.connections.insert(peer.client, id);
            self.notices.push(Notice::Joined(peer.client, login));
            return Ok(());
        }
        let mut cursor = Cursor(&message);
        if cursor.byte()? != tag::UPDATE {
            return Err(Violation::Malformed("a message is of no known kind"));
        }
        let header = Header::read(&mut cursor)?;
        self.writes.apply((peer.client, header.tick), cursor, &self.numbering, ledger, sink)
    }

    fn handle_datagram(
        &mut self,
        id: ConnectionId,
        datagram: &[u8],
        now: Duration,
        ledger: &mut Ledger,
        sink: &mut dyn Sink,
    ) -> Result<(), Violation> {
        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.stage == Stage::Playing) else {
            return Ok(());
        };
        let mut cursor = Cursor(datagram);
        match cursor.byte()? {
            tag::ACK => peer.channel.read_acknowledgements(cursor, now),
            tag::UPDATE => {
                let header = Header::read(&mut cursor)?;
                peer.channel.received(header);
                self.writes.apply((peer.client, header.tick), cursor, &self.numbering, ledger, sink)
            }
            _ => Err(Violation::Malformed("a datagram is of no known kind")),
        }
    }

    fn drop_laggards(&mut self, now: Duration) {
        let verdict = |(&id, peer): (&ConnectionId, &Peer)| match peer.stage {
            Stage::Greeting(since) if now.saturating_sub(since) > HELLO_TIMEOUT => {
                Some((id, format!("the client did not say hello within {HELLO_TIMEOUT:?}")))
            }
            _ => None,
        };
        for (id, reason) in self.peers.iter().filter_map(verdict).collect::<Vec<_>>() {
            self.refuse(id, reason);
        }
    }

    fn refuse(&mut self, id: ConnectionId, reason: String) {
        tracing::info!("dropping a connection: {reason}");
        self.transport.disconnect(id, &reason);
        self.forget(id, reason);
    }

    fn forget(&mut self, id: ConnectionId, reason: String) {
        if let Some(peer) = self.peers.remove(&id)
            && self.connections.remove(&peer.client).is_some()
        {
            self.notices.push(Notice::Left(peer.client, reason));
        }
    }

    /// Sends what the ledger's tick has changed.
    pub(crate) fn send(&mut self, now: Duration, ledger: &Ledger) {
        self.writes.end_tick(ledger);
        if self.peers.values().any(|peer| peer.stage == Stage::Playing) {
            self.send_changes(now, ledger);
        }
        if self.peers.values().any(|peer| peer.stage == Stage::Joining) {
            let world = Structure::of_world(ledger, &self.numbering);
            self.send_structure(&world, Stage::Joining);
        }
        self.transport.flush();
    }

    fn send_changes(&mut self, now: Duration, ledger: &Ledger) {
        self.updates.collect(ledger);
        let structure =
            Structure::of_tick(ledger, &self.numbering, &self.writes, &mut self.updates);
        if !structure.is_empty() {
            self.structure_tick = ledger.tick;
            self.send_structure(&structure, Stage::Playing);
        }
        let mut packer =
            Packer::new(Header { tick: ledger.tick, index: 0, needs: self.structure_tick });
        self.updates.encode(&mut packer, ledger, &self.numbering, &self.writes);
        let (header, shared) = (packer.next_header(), packer.finish());

        let transport = &mut *self.transport;
        for peer in self.peers.values_mut().filter(|peer| peer.stage == Stage::Playing) {
            let (mut packer, channel) = (Packer::new(header), &mut peer.channel);
            self.updates.pack_personal(peer.client, &mut packer, channel);
            let view = audience::client(peer.client, &self.writes);
            channel.pack_owed(
                transport,
                &mut packer,
                (&ledger.tables, &view, &self.numbering),
                now,
            );
            for batch in shared.iter().chain(&packer.finish()) {
                channel.send_batch(transport, batch, ledger.tick, now);
            }
        }
    }

    fn send_structure(&mut self, structure: &Structure, stage: Stage) {
        let shared: Vec<_> = frames::opening(&structure.shared).collect();
        for peer in self.peers.values_mut().filter(|peer| peer.stage == stage) {
            for frame in &shared {
                self.transport.send_message(peer.channel.id, frame.clone());
            }
            let personal = structure.personal.get(&peer.client).map_or(&[][..], Vec::as_slice);
            peer.channel.send_message(&mut *self.transport, personal);
            peer.stage = Stage::Playing;
        }
    }
}
