//! One connection to the server, and what comes in over it.

use std::{mem, sync::Arc, time::Duration};

use super::{
    Credentials, World, clock::Clock, confirmations::Confirmations, replica::Replica, route::Route,
};
use crate::{
    account::Challenge,
    prediction::StepInput,
    sync::{
        ClientNotice, DisconnectKind, DisconnectReason, Limits, MAX_FROM_SERVER, Violation,
        baselines::GroupDecoder,
        channel::Channel,
        handshake::Welcome,
        limits::PACKET_COST,
        packets::{Header, Moment},
        redirect::{Move, Neighbours},
        tag,
        wire::Cursor,
    },
    transport::{Bytes, Transport, TransportEvent},
};

/// How many datagrams can wait for the stream. More are dropped, and the server sends their updates again.
const MAX_DELAYED: usize = 4096;

/// A datagram that came before the piece of the stream that it needs.
#[derive(Debug)]
struct Delayed {
    needs: u64,
    sent: Moment,
    content: Content,
    body: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    Updates,
    /// The updates that a datagram's groups have expanded to.
    Groups,
    Message,
}

pub(super) struct Link {
    pub(super) transport: Box<dyn Transport>,
    pub(super) channel: Option<Channel>,
    pub(super) welcome: Option<Welcome>,
    /// Whether the first steps of the world have arrived.
    pub(super) is_entered: bool,
    pub(super) server_time: Option<Duration>,
    /// The moment of the server's time that interpolated fields show.
    pub(super) shown_time: Option<Duration>,
    pub(super) confirmations: Confirmations,
    /// When inputs were last sent, and the newest of them.
    pub(super) last_sent: Option<(Duration, Arc<StepInput>)>,
    /// The last list of servers and redirect, until `Client` takes them. Nothing is read after a redirect.
    pub(super) neighbours: Option<Neighbours>,
    pub(super) moved: Option<Move>,
    /// The login in this connection's hello, and the challenge that the server wants signed with it.
    pub(super) login: String,
    pub(super) challenge: Option<Challenge>,
    started_at: Option<Duration>,
    delayed: Vec<Delayed>,
    /// Made for this connection's first group.
    groups: Option<GroupDecoder>,
    clock: Clock,
}

impl Link {
    pub(super) fn new(transport: Box<dyn Transport>) -> Self {
        Self {
            transport,
            channel: None,
            welcome: None,
            is_entered: false,
            server_time: None,
            shown_time: None,
            confirmations: Confirmations::default(),
            last_sent: None,
            neighbours: None,
            moved: None,
            login: String::new(),
            challenge: None,
            started_at: None,
            delayed: Vec::new(),
            groups: None,
            clock: Clock::default(),
        }
    }

    pub(super) fn close(&mut self, reason: &DisconnectReason) {
        if let Some(channel) = &self.channel {
            self.transport.disconnect(channel.id, &reason.spelled());
            self.transport.flush();
        }
    }

    /// Sends the proof of the player's key. An error may name a local file, so the server is not told of it.
    pub(super) fn answer(
        &mut self,
        challenge: &Challenge,
        credentials: &mut Credentials,
        server: u64,
    ) -> Result<(), DisconnectReason> {
        let Some(channel) = &mut self.channel else {
            return Ok(());
        };
        let proof =
            credentials.prove(challenge, &self.login, self.transport.binding(channel.id), server);
        let proof = proof.map_err(|error| DisconnectReason::new(DisconnectKind::Refused, error))?;
        channel.send_control_frame(&mut *self.transport, tag::PROOF, &proof);
        self.transport.flush();
        Ok(())
    }

    /// Fails if the server has been silent for too long, or too much waits to be sent to it.
    pub(super) fn check(
        &mut self,
        now: Duration,
        limits: &Limits,
        route: &Route,
    ) -> Result<(), DisconnectReason> {
        let backlog = limits.backlog_for(self.welcome.map_or(0, |welcome| welcome.value_size));
        let timeout = if self.welcome.is_some() { route.lease } else { route.answer_time() };
        let stall_time = timeout.map_or(limits.stall_time, |time| time.min(limits.stall_time));
        let (silence, queued) = match &mut self.channel {
            Some(channel) => {
                channel.age(now);
                (channel.silence, channel.queue.size())
            }
            None => (now.saturating_sub(*self.started_at.get_or_insert(now)), 0),
        };
        let (kind, text) = if silence > stall_time {
            (DisconnectKind::Timeout, format!("the server has not answered for {stall_time:?}"))
        } else if queued > backlog {
            let text = format!("the client has over {backlog} bytes waiting to be sent");
            (DisconnectKind::Limit, text)
        } else {
            return Ok(());
        };
        Err(DisconnectReason::new(kind, text))
    }

    /// Handles the transport's events. Returns `true` if it stopped at a message for the game.
    pub(super) fn receive(
        &mut self,
        now: Duration,
        hello: impl Fn() -> Vec<u8>,
        replica: &mut Replica,
        (ledger, sink): World<'_, '_>,
        notices: &mut Vec<ClientNotice>,
    ) -> Result<bool, DisconnectReason> {
        while self.moved.is_none()
            && let Some(event) = self.transport.poll()
        {
            let (world, first_notice) = ((&mut *ledger, &mut *sink), notices.len());
            match event {
                TransportEvent::Connected(id) => {
                    let channel = self.channel.insert(Channel::new(id, MAX_FROM_SERVER, now));
                    channel.send_piece(&mut *self.transport, &hello());
                }
                TransportEvent::Disconnected(_, reason) => {
                    self.channel = None;
                    return Err(DisconnectReason::parse(&reason));
                }
                TransportEvent::Message(_, frame) => {
                    self.frame(&frame, now, replica, world, notices)?
                }
                TransportEvent::Datagram(_, bytes) => {
                    self.datagram(&bytes, now, replica, world, notices)?
                }
            }
            let is_message = |notice: &ClientNotice| matches!(notice, ClientNotice::Message(_));
            if notices[first_notice..].iter().any(is_message) {
                return Ok(true);
            }
            replica.dismiss_leavers(ledger, sink);
        }
        if let Some(channel) = self.channel.as_mut().filter(|_| self.is_entered) {
            channel.send_acknowledgements(&mut *self.transport);
        }
        self.transport.flush();
        Ok(false)
    }

    /// Advances the estimate of the server's time, and the interpolated fields.
    pub(super) fn interpolate(
        &mut self,
        now: Duration,
        delay: Duration,
        replica: &mut Replica,
        world: World<'_, '_>,
    ) -> Result<(), DisconnectReason> {
        let Some((time, channel)) = self.clock.advance(now).zip(self.channel.as_ref()) else {
            return Ok(());
        };
        let estimate = time.saturating_add(channel.stats().round_trip / 2);
        self.server_time = self.server_time.max(Some(estimate));
        Ok(replica.interpolate(*self.shown_time.insert(time.saturating_sub(delay)), world)?)
    }

    fn frame(
        &mut self,
        frame: &[u8],
        now: Duration,
        replica: &mut Replica,
        (ledger, sink): World<'_, '_>,
        notices: &mut Vec<ClientNotice>,
    ) -> Result<(), Violation> {
        let Some(channel) = &mut self.channel else {
            return Ok(());
        };
        if self.welcome.is_some()
            && matches!(frame.first(), Some(&(tag::MOVE | tag::NEIGHBOURS | tag::CHALLENGE)))
        {
            match channel.open(frame)? {
                Some((tag::MOVE, cursor)) => self.moved = Some(Move::read(cursor)?),
                Some((tag::CHALLENGE, Cursor(bytes))) => {
                    let wrong = |_| Violation::Malformed("a challenge has the wrong size");
                    self.challenge = Some(bytes.try_into().map_err(wrong)?);
                }
                Some((_, cursor)) => self.neighbours = Some(Neighbours::read(cursor)?),
                None => {}
            }
            return Ok(());
        }
        let Some(piece) = channel.receive_frame(frame)? else {
            return Ok(());
        };
        let Some(welcome) = self.welcome else {
            let welcome = *self.welcome.insert(Welcome::read(&piece)?);
            (channel.own_token, channel.peer_token) = (welcome.stamp, Some(welcome.stamp));
            channel.shared_token = Some(Welcome::shared_token(welcome.run));
            // Bytes are counted as on the server. Half of the limit is left for packets that arrive bunched.
            channel.set_budget(Some(welcome.byte_rate / 2), now);
            channel.packet_cost = PACKET_COST;
            return Ok(());
        };
        let mut cursor = Cursor(&piece);
        if cursor.byte()? != tag::STEPS {
            return Err(Violation::Malformed("a message is of no known kind"));
        }
        let sent = Moment::read(&mut cursor, replica.decoder.numbering.has_time)?;
        let world = (&mut *ledger, &mut *sink);
        replica.apply_steps((sent, welcome.run), cursor, &mut channel.bases, world, notices)?;
        self.is_entered = true;
        let mut delayed = mem::take(&mut self.delayed);
        for ready in delayed.extract_if(.., |datagram| datagram.needs <= channel.applied) {
            apply(&ready, replica, (&mut *ledger, &mut *sink), notices)?;
        }
        self.delayed = delayed;
        Ok(())
    }

    fn datagram(
        &mut self,
        datagram: &Bytes,
        now: Duration,
        replica: &mut Replica,
        (ledger, sink): World<'_, '_>,
        notices: &mut Vec<ClientNotice>,
    ) -> Result<(), Violation> {
        // Until the welcome, nothing tells this connection's datagrams from another's.
        let Some(channel) = self.channel.as_mut().filter(|_| self.welcome.is_some()) else {
            return Ok(());
        };
        let Some((tag, mut cursor)) = channel.open(datagram)? else {
            return Ok(());
        };
        let has_time = replica.decoder.numbering.has_time;
        let is_dropped = |needs, applied| needs > applied && self.delayed.len() >= MAX_DELAYED;
        let mut expanded = None;
        let (sent, needs) = match tag {
            tag::ACK => return channel.read_acknowledgements(cursor, now),
            tag::PING => {
                self.clock.observe(channel.answer_ping(&mut *self.transport, cursor)?, now);
                return Ok(());
            }
            tag::CONFIRM if ledger.tables.schema.predicts => {
                if let Some(header) = self.confirmations.receive(datagram, cursor)? {
                    let step_of_input = header.input.map(|input| [header.step, input]);
                    replica.predictor.follow(header.pace, header.steering, step_of_input);
                    replica.predictor.inputs.acknowledge(header.received);
                }
                return Ok(());
            }
            tag::UPDATE | tag::GROUPS => {
                let header = Header::read(&mut cursor, has_time)?;
                if is_dropped(header.needs, channel.applied) {
                    return Ok(());
                }
                if tag == tag::GROUPS {
                    let (entities, decoder) = (cursor.prefixed()?, &mut replica.decoder);
                    let groups =
                        self.groups.get_or_insert_with(|| GroupDecoder::new(&decoder.numbering));
                    expanded = groups.expand(header.sent.tick, cursor, &mut decoder.group_bits)?;
                    // A datagram that has outlived its baselines is not acknowledged, and so counts as lost.
                    if expanded.is_none() {
                        return Ok(());
                    }
                    cursor = Cursor(entities);
                }
                channel.received(header);
                (header.sent, header.needs)
            }
            tag::MESSAGE => {
                let sent = Moment::read(&mut cursor, has_time)?;
                let (number, needs) = (cursor.number()?, cursor.number::<u64>()?);
                // Even a message that names no entity waits for the world, which starts in the second piece.
                let needs = needs.max(2);
                if is_dropped(needs, channel.applied) || !channel.is_new_message(number) {
                    return Ok(());
                }
                (sent, needs)
            }
            _ => return Err(Violation::Malformed("a datagram is of no known kind")),
        };
        if let Some(time) = sent.time {
            self.clock.observe(time, now);
        }
        let content = if tag == tag::MESSAGE { Content::Message } else { Content::Updates };
        let groups = expanded.map(|updates| (Content::Groups, updates.into()));
        for (content, body) in groups.into_iter().chain([(content, datagram.slice_ref(cursor.0))]) {
            let pending = Delayed { needs, sent, content, body };
            match needs > channel.applied {
                true => self.delayed.push(pending),
                false => apply(&pending, replica, (&mut *ledger, &mut *sink), notices)?,
            }
        }
        Ok(())
    }
}

fn apply(
    datagram: &Delayed,
    replica: &mut Replica,
    world: World<'_, '_>,
    notices: &mut Vec<ClientNotice>,
) -> Result<(), Violation> {
    let cursor = Cursor(&datagram.body);
    if datagram.content == Content::Message {
        return replica
            .apply_message(datagram.sent, cursor, world)
            .map(|notice| notices.push(notice));
    }
    replica.decoder.is_in_groups = datagram.content == Content::Groups;
    let result = replica.apply_updates(datagram.sent, cursor, world);
    replica.decoder.is_in_groups = false;
    result
}
