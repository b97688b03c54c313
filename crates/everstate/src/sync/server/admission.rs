//! Admits clients, enforces their rates and timeouts, and ends their connections.

use std::time::Duration;

use super::{Peer, Server, replication::ClientReplication};
use crate::{
    ClientId,
    account::Proof,
    sync::{
        DisconnectKind, DisconnectReason, Limits, ServerNotice, Violation,
        bucket::Bucket,
        channel::Channel,
        handshake::Welcome,
        tag,
        wire::{ConnectionToken, Cursor},
    },
    transport::{ConnectionId, crowd::Origin},
};

/// A client can save up this many seconds of its rates.
const BURST_SECONDS: u64 = 4;

/// The bytes that a piece from a client can have besides its values.
const PIECE_ROOM: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// The client has not said hello.
    Greeting,
    /// The client's login is being checked.
    AwaitingLogin,
    /// The client is admitted, and waits for its player entity.
    Admitted,
    Playing,
}

impl Stage {
    pub(super) fn is_welcomed(self) -> bool {
        self != Self::Greeting
    }

    pub(super) fn is_admitted(self) -> bool {
        matches!(self, Self::Admitted | Self::Playing)
    }
}

/// Limits a client's rates of bytes and of messages.
#[derive(Debug)]
pub(super) struct RateLimiter {
    bytes: Bucket,
    messages: Bucket,
}

impl RateLimiter {
    fn new(limits: &Limits, now: Duration) -> Self {
        let bucket = |rate: u64, least| {
            Bucket::new(rate, rate.saturating_mul(BURST_SECONDS).max(least), now)
        };
        Self {
            bytes: bucket(limits.client_byte_rate, 512 << 10),
            messages: bucket(limits.client_message_rate.into(), 0),
        }
    }

    pub(super) fn fill(&mut self, now: Duration) {
        self.bytes.fill_and_keep(now);
    }

    /// Refills the message bucket. This happens only when a packet arrives, so that messages which a stalled
    /// link delayed do not count as a flood. Bytes differ: a client sends none while the link has no room.
    pub(super) fn hear(&mut self, now: Duration) {
        self.messages.fill_and_keep(now);
    }

    pub(super) fn charge_bytes(&mut self, count: usize, limits: &Limits) -> Result<(), Violation> {
        charge(&mut self.bytes, count, limits.client_byte_rate, "bytes")
    }

    pub(super) fn charge_message(&mut self, limits: &Limits) -> Result<(), Violation> {
        charge(&mut self.messages, 1, limits.client_message_rate.into(), "messages")
    }
}

fn charge(bucket: &mut Bucket, count: usize, rate: u64, unit: &str) -> Result<(), Violation> {
    let text = || format!("the client sends more than the limit of {rate} {unit} a second");
    if bucket.take(count) { Ok(()) } else { Err(Violation::Limit(text())) }
}

impl Server {
    /// Lets in a client whose login was being checked.
    pub(crate) fn admit(&mut self, client: ClientId, account: &str) {
        let Some(&id) = self.connections.get(&client).filter(|_| self.is_awaiting_login(client))
        else {
            return;
        };
        let origin = self.transport.address(id).map(Origin::from);
        if let Some(reason) = self.lack_of_room(origin) {
            return self.drop_peer(id, reason);
        }
        let Some(peer) = self.peers.get_mut(&id) else {
            return;
        };
        self.logging_in.remove(id);
        self.admitted.add(id, origin);
        let schema = &self.decoder.numbering.schema;
        // With its references, a value can take five times its size on the wire.
        let factor = |may_refer| if may_refer { 5 } else { 1 };
        let fields = schema.fields().filter(|(_, field)| field.is_from_owner());
        let update = fields.map(|(_, field)| factor(field.may_refer)).sum::<usize>();
        let message = factor(schema.messages.ids().any(|id| schema.messages.get(id).may_refer));
        let values = self.limits.client_value_size.saturating_mul(update.max(message));
        (peer.stage, peer.channel.joiner.limit) =
            (Stage::Admitted, values.saturating_add(PIECE_ROOM));
        account.clone_into(&mut peer.account);
        if let Some(neighbours) = &self.neighbours {
            peer.tell_of(neighbours, &mut *self.transport);
        }
        self.notices.push(ServerNotice::Joined(client, account.to_owned()));
    }

    /// Asks a client whose login is being checked to show that it has a key.
    pub(crate) fn challenge(&mut self, client: ClientId) {
        let peer = self.connections.get(&client).and_then(|id| self.peers.get_mut(id));
        if let Some(peer) =
            peer.filter(|peer| peer.stage == Stage::AwaitingLogin && peer.challenge.is_none())
        {
            let challenge = peer.challenge.insert(crate::runtime::random_bytes());
            peer.channel.send_control_frame(&mut *self.transport, tag::CHALLENGE, challenge);
            self.transport.flush();
        }
    }

    pub(super) fn check_proof(&mut self, id: ConnectionId, frame: &[u8]) -> Result<(), Violation> {
        let Some(peer) = self.peers.get_mut(&id) else {
            return Ok(());
        };
        let Some((_, Cursor(bytes))) = peer.channel.open(frame)? else {
            return Ok(());
        };
        let challenge =
            peer.challenge.take().ok_or(Violation::Malformed("a proof answers no challenge"))?;
        // The game may have admitted the client in some other way meanwhile.
        if peer.stage == Stage::AwaitingLogin {
            let proof = Proof::check(bytes, &challenge, &peer.account, self.transport.binding(id));
            let proof = proof.ok_or(Violation::Malformed("a proof is not for this connection"))?;
            self.notices.push(ServerNotice::Proved {
                client: peer.client,
                login: peer.account.clone(),
                proof,
            });
        }
        Ok(())
    }

    pub(crate) fn is_awaiting_login(&self, client: ClientId) -> bool {
        self.peer(client).is_some_and(|peer| peer.stage == Stage::AwaitingLogin)
    }

    /// Disconnects a client, after sending what is already queued on its stream.
    pub(crate) fn disconnect(&mut self, client: ClientId, reason: DisconnectReason) {
        if let Some(&id) = self.connections.get(&client) {
            self.send_rest(id);
            self.drop_peer(id, reason);
        }
    }

    pub(crate) fn close(mut self, reason: &DisconnectReason) {
        for id in Vec::from_iter(self.peers.keys().copied()) {
            self.send_rest(id);
            self.transport.disconnect(id, &reason.spelled());
        }
        self.transport.flush();
    }

    pub(super) fn accept(&mut self, id: ConnectionId, now: Duration) {
        let origin = self.transport.address(id).map(Origin::from);
        if let Some(reason) = self.lack_of_room(origin) {
            return self.drop_peer(id, reason);
        }
        self.make_room_to_log_in();
        self.logging_in.add(id, origin);
        self.last_client = self.last_client.next();
        let mut channel = Channel::new(id, self.signature.hello_limit(), now);
        channel.peer_token = Some(ConnectionToken::NONE);
        channel.set_budget(self.limits.bandwidth, now);
        let (client, guard) = (self.last_client, RateLimiter::new(&self.limits, now));
        let (account, stays_until, replication) =
            (String::new(), None, ClientReplication::default());
        self.peers.insert(
            id,
            Peer {
                client,
                stage: Stage::Greeting,
                account,
                challenge: None,
                stays_until,
                channel,
                guard,
                replication,
                inputs: Default::default(),
                confirmer: Default::default(),
            },
        );
    }

    /// Why no more clients can be let in from an address.
    fn lack_of_room(&self, origin: Option<Origin>) -> Option<DisconnectReason> {
        let Limits { connections, connections_per_address: per_address, .. } = self.limits;
        let text = if self.admitted.count() >= connections {
            format!("the server is full: it takes {connections} connections")
        } else if origin.is_some_and(|origin| self.admitted.count_from(origin) >= per_address) {
            format!(
                "the server takes {per_address} connections from one address, and has them from yours"
            )
        } else {
            return None;
        };
        Some(DisconnectReason::new(DisconnectKind::Full, text))
    }

    /// Drops connections that have not logged in until another fits. A full transport would refuse new
    /// connections before the server hears of them, so an eighth of its capacity stays free.
    fn make_room_to_log_in(&mut self) {
        let capacity = self.transport.capacity();
        let spare = (capacity - capacity.div_ceil(8)).saturating_sub(self.admitted.count());
        let limit = self.limits.logging_in().min(spare.max(capacity / 16)).max(1);
        while self.logging_in.count() >= limit
            && let Some(id) = self.logging_in.next_to_evict()
        {
            let text = "too many connections are logging in at once; try again";
            self.drop_peer(id, DisconnectReason::new(DisconnectKind::Full, text));
        }
    }

    pub(super) fn greet(
        &mut self,
        id: ConnectionId,
        piece: &[u8],
        now: Duration,
    ) -> Result<(), Violation> {
        let Some(peer) = self.peers.get_mut(&id).filter(|peer| peer.stage == Stage::Greeting)
        else {
            return Err(Violation::Malformed(
                "a client has sent something before it had the world",
            ));
        };
        let hello = self.signature.check_hello(piece)?;
        let token = ConnectionToken(
            ((self.run >> 32) as u32).wrapping_add(peer.client.number() as u32) << 2 | 2,
        );
        peer.channel.own_token = token;
        let welcome = Welcome {
            run: self.run,
            stamp: token,
            client: peer.client.number(),
            value_size: self.limits.client_value_size,
            byte_rate: self.limits.client_byte_rate,
            clock_offset: self.clock_offset,
        };
        peer.channel.send_piece(&mut *self.transport, &welcome.write());
        (peer.stage, peer.channel.peer_token) = (Stage::AwaitingLogin, Some(token));
        peer.replication.is_repair = hello.is_repair;
        peer.account.clone_from(&hello.login);
        self.connections.insert(peer.client, id);
        self.notices.push(ServerNotice::LoginRequested {
            client: peer.client,
            login: hello.login,
            pass: hello.pass,
            at: now,
        });
        Ok(())
    }

    pub(super) fn drop_laggards(&mut self, now: Duration) {
        let Limits { handshake_time, stall_time, value_size, .. } = self.limits;
        let backlog = self.limits.backlog_for(value_size);
        let verdict = |(&id, peer): (&ConnectionId, &mut Peer)| {
            peer.channel.age(now);
            let is_late = peer.channel.lifetime > handshake_time;
            let (kind, text) = match peer.stage {
                Stage::Greeting if is_late => (
                    DisconnectKind::Timeout,
                    format!("the client did not say hello within {handshake_time:?}"),
                ),
                Stage::AwaitingLogin if is_late => (
                    DisconnectKind::Timeout,
                    format!("the login was not checked within {handshake_time:?}"),
                ),
                Stage::Greeting | Stage::AwaitingLogin => return None,
                _ if peer.channel.queue.size() + peer.replication.message_bytes() > backlog => (
                    DisconnectKind::TooSlow,
                    format!("the client is more than {backlog} bytes behind"),
                ),
                _ if peer.channel.stall > stall_time && peer.channel.is_away() => {
                    (DisconnectKind::Timeout, "the client has been away for too long".to_owned())
                }
                // A silent client confirms nothing either, but gets a timeout, after which it may reconnect.
                _ if peer.channel.stall > stall_time && peer.channel.silence < stall_time / 2 => (
                    DisconnectKind::TooSlow,
                    format!("the client has taken in nothing for {stall_time:?}"),
                ),
                _ if peer.channel.silence > stall_time => (
                    DisconnectKind::Timeout,
                    format!("the client has not answered for {stall_time:?}"),
                ),
                _ => return None,
            };
            Some((id, DisconnectReason::new(kind, text)))
        };
        for (id, reason) in self.peers.iter_mut().filter_map(verdict).collect::<Vec<_>>() {
            self.drop_peer(id, reason);
        }
    }

    pub(super) fn drop_peer(&mut self, id: ConnectionId, reason: DisconnectReason) {
        tracing::info!("dropping a connection: {reason}");
        self.transport.disconnect(id, &reason.spelled());
        self.forget(id, reason);
    }

    pub(super) fn forget(&mut self, id: ConnectionId, reason: DisconnectReason) {
        self.logging_in.remove(id);
        self.admitted.remove(id);
        if let Some(peer) = self.peers.remove(&id)
            && self.connections.remove(&peer.client).is_some()
            && peer.stage.is_admitted()
        {
            self.notices.push(ServerNotice::Left(peer.client, reason));
        }
    }

    /// Sends a client's queued frames whatever its budget, unless it is far behind.
    pub(super) fn send_rest(&mut self, id: ConnectionId) {
        const MAX_REST: usize = 1 << 20;
        if let Some(peer) = self.peers.get_mut(&id)
            && peer.channel.queue.size() <= MAX_REST
        {
            peer.channel.send_frames(&mut *self.transport, usize::MAX);
        }
    }
}
