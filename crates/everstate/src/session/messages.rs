//! Sends messages, and pairs requests with their replies.

use std::{any::Any, collections::BTreeMap, mem, time::Duration};

use foldhash::HashMap;

use super::{Event, MessageId, SendError, Session, Status};
use crate::{
    ClientId, Handle, NetMessage, Role, Value,
    ledger::Slot,
    message::Delivery,
    sync::{Arrival, OutgoingMessage, Part, Witnesses},
    value::{Buffer, Cell},
};

/// How many messages can wait for a move to end, and how many of their bytes. The new server gets
/// them all at once, and must not take that for a flood.
const MAX_HELD: usize = 256;
const MAX_HELD_SIZE: usize = 256 << 10;

/// Whom a message is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum To {
    /// From a client, or from a host's player.
    Server,
    /// One client.
    Client(ClientId),
    /// The client that owns this entity.
    Owner(Handle),
    /// The clients that see this entity, by the [sight](Session::set_sight) and position that it has
    /// when the message is sent.
    Observers(Handle),
    /// Every client.
    Everyone,
}

/// Names the request that a reply is to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId {
    /// The client that sent it, or none for the server.
    sender: Option<ClientId>,
    number: u64,
    epoch: u64,
}

/// A message that has arrived.
#[derive(Debug)]
#[non_exhaustive]
pub struct Received {
    /// Its type.
    pub id: MessageId,
    /// The client that sent it, or none if the server did.
    pub from: Option<ClientId>,
    /// The entity that it was addressed through.
    pub entity: Option<Handle>,
    /// What to reply to, if its type has a reply.
    pub request: Option<RequestId>,
    /// The message.
    pub value: Box<dyn Any + Send>,
}

/// What has become of a request to one recipient.
#[derive(Debug)]
#[non_exhaustive]
pub struct Answer {
    /// The request's type.
    pub id: MessageId,
    /// The client that it was sent to, or none for the server.
    pub from: Option<ClientId>,
    /// A copy of the request.
    pub request: Box<dyn Any + Send>,
    /// The reply.
    pub result: Result<Box<dyn Any + Send>, ReplyError>,
}

/// Why a request got no reply. Unless it was not sent, it may have been handled all the same.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReplyError {
    /// The recipient is not connected, or the world has closed.
    #[error("the connection has ended")]
    Disconnected,
    /// None came within the [limit](super::Limits::reply_time).
    #[error("no reply came in time")]
    TimedOut,
    /// The request was not sent.
    #[error(transparent)]
    NotSent(SendError),
}

#[derive(Debug)]
struct Pending {
    id: MessageId,
    request: Cell,
    deadline: Duration,
}

#[derive(Debug)]
pub(super) struct MessageQueue {
    /// They go at the next tick, when the ledger has all that was set ahead of them.
    outgoing_messages: Vec<(To, OutgoingMessage)>,
    /// By number and recipient, which is also in the order of their deadlines.
    pending: BTreeMap<(u64, Option<ClientId>), Pending>,
    last_number: u64,
    /// It differs for each session and each connection of a client.
    epoch: u64,
    buffer: Buffer,
}

impl MessageQueue {
    pub(super) fn new() -> Self {
        let epoch = getrandom::u64().expect("the operating system has random numbers");
        let (outgoing_messages, pending, last_number, buffer) = Default::default();
        Self { outgoing_messages, pending, last_number, epoch, buffer }
    }

    pub(super) fn message_count(&self) -> usize {
        self.outgoing_messages.len()
    }

    fn can_hold_more(&self) -> bool {
        let sizes =
            self.outgoing_messages.iter().map(|(_, outgoing)| outgoing.value.get().bytes.len());
        self.outgoing_messages.len() < MAX_HELD && sizes.sum::<usize>() < MAX_HELD_SIZE
    }
}

impl<E> Session<E> {
    /// Sends a message at the next tick. If its type has a reply, exactly one [`Event::Answered`]
    /// follows for each recipient.
    ///
    /// # Errors
    ///
    /// Fails if it is not registered or is too large, or if this process cannot send to `to` now.
    pub fn send<M: NetMessage<E>>(&mut self, to: To, message: &M) -> Result<(), SendError> {
        self.message_queue.last_number += 1;
        let part = match M::DELIVERY {
            Delivery::Request => Part::Request(self.message_queue.last_number),
            Delivery::Reliable | Delivery::Unreliable => Part::Alone,
        };
        self.encode_outgoing::<M>(to, part, message)
    }

    /// Replies to a request of type `M`. A second reply is ignored, and so is one to a sender who has gone.
    ///
    /// # Errors
    ///
    /// As [`send`](Self::send).
    pub fn reply<M: NetMessage<E>>(
        &mut self,
        request: RequestId,
        reply: &M::Reply,
    ) -> Result<(), SendError> {
        if request.epoch != self.message_queue.epoch || M::DELIVERY != Delivery::Request {
            return Ok(());
        }
        let to = request.sender.map_or(To::Server, To::Client);
        self.encode_outgoing::<M>(to, Part::Reply(request.number), reply)
    }

    fn encode_outgoing<M: NetMessage<E>>(
        &mut self,
        to: To,
        part: Part,
        value: &impl Value<E>,
    ) -> Result<(), SendError> {
        let id = self.ledger.tables.schema.messages.id_of::<M>();
        let id = id.ok_or_else(|| SendError::Unregistered { name: M::name() })?;
        let limit = match (to, self.role(), &self.client) {
            _ if self.status != Status::Open => None,
            (To::Server, Role::Client, Some(client)) => {
                let has_room = !client.is_moving() || self.message_queue.can_hold_more();
                (client.is_connected() && has_room).then(|| client.size_limit())
            }
            (To::Server, Role::Host, _) => Some(self.limits.client_value_size),
            (To::Server, ..) | (_, Role::Client, _) => {
                return Err(SendError::WrongRole { name: M::name() });
            }
            _ => Some(self.limits.value_size),
        };
        let limit = limit.ok_or_else(|| SendError::NotConnected { name: M::name() })?;
        let value = (self.message_queue.buffer.encode(|writer| value.write(writer)))
            .map_err(|cause| SendError::Unwritable { name: M::name(), cause })?;
        let size = value.bytes.len();
        if size > limit {
            return Err(SendError::TooLarge { name: M::name(), entity: None, size, limit });
        }
        if self.client.is_some()
            && self
                .ledger
                .tables
                .schema
                .messages
                .get(id)
                .is_not_finite(value, matches!(part, Part::Reply(_)))
        {
            return Err(SendError::NotFinite { name: M::name() });
        }
        let through = match to {
            To::Owner(entity) | To::Observers(entity) => Some(entity),
            To::Server | To::Client(_) | To::Everyone => None,
        };
        let outgoing = OutgoingMessage { id, part, through, value: Cell::new(value) };
        // An entity that is not tracked yet has its owner by the tick.
        let owner =
            through.and_then(|it| self.slot(it)).map(|it| self.ledger.tables.relations(it).owner);
        match (to, owner) {
            (To::Owner(_), Some(None)) => {}
            (To::Owner(_), Some(Some(owner))) => {
                self.message_queue.outgoing_messages.push((To::Client(owner), outgoing))
            }
            _ => self.message_queue.outgoing_messages.push((to, outgoing)),
        }
        Ok(())
    }

    /// Brings who sees what up to date, and hands each message to its recipients. Gives those that
    /// a client is to send.
    pub(super) fn route_outgoing(&mut self, now: Duration) -> Vec<OutgoingMessage> {
        let mut outgoing_messages = mem::take(&mut self.message_queue.outgoing_messages);
        // Once the new server takes messages, too many that wait for an entity go without it.
        if let Some(client) = &self.client
            && let Some(first) =
                outgoing_messages.iter().position(|(_, outgoing)| client.holds(outgoing))
            && (client.is_moving() || outgoing_messages.len() < MAX_HELD)
        {
            self.message_queue.outgoing_messages = outgoing_messages.split_off(first);
        }
        let ended = self.ledger.touches.iter().filter(|touch| {
            touch.before().row.marks.replicated
                && !self.ledger.tables.row(touch.slot).marks.replicated
        });
        let ended = ended.filter(|_| !outgoing_messages.is_empty());
        let gone: HashMap<Handle, Slot> =
            ended.map(|it| (it.before().row.handle, it.slot)).collect();
        let witnesses = outgoing_messages.iter().enumerate().map(|(index, (to, _))| match to {
            To::Observers(entity) => {
                let slot = gone.get(entity).copied().or(self.ledger.tables.present(*entity));
                slot.map_or(Witnesses::Later, |it| {
                    self.interest.witnesses(it, index, &self.ledger.tables)
                })
            }
            _ => Witnesses::Later,
        });
        let witnesses: Vec<_> = witnesses.collect();
        if self.role().is_authority() {
            self.interest.update(&self.ledger);
        }
        let mut to_server = Vec::new();
        for (index, ((to, outgoing), witnesses)) in
            outgoing_messages.into_iter().zip(witnesses).enumerate()
        {
            let deadline = now.saturating_add(self.limits.reply_time);
            if to == To::Server {
                self.await_reply(&outgoing, None, deadline);
                match self.role() {
                    Role::Client => to_server.push(outgoing),
                    _ => self.deliver_here(&outgoing, Some(ClientId::LOCAL)),
                }
                continue;
            }
            let mut clients = self.recipients(to);
            match witnesses {
                Witnesses::Later => {}
                Witnesses::Earlier(earlier) => clients = earlier,
                Witnesses::Both(mut earlier) => {
                    earlier.sort_unstable();
                    clients.retain(|client| earlier.binary_search(client).is_ok());
                }
            }
            for &client in &clients {
                self.await_reply(&outgoing, Some(client), deadline);
                match client {
                    _ if !self.is_connected(client) => self.give_up_requests(Some(client)),
                    ClientId::LOCAL => self.deliver_here(&outgoing, None),
                    _ => {}
                }
            }
            clients.retain(|&client| !self.clients.is_kicked_before(client, index));
            self.server
                .iter_mut()
                .for_each(|it| it.queue_message(&outgoing, &clients, &self.ledger, &gone));
        }
        to_server
    }

    pub(super) fn deliver(&mut self, Arrival { from, id, part, through, value }: Arrival) {
        if from.is_some_and(|client| self.clients.is_kicked(client)) {
            return;
        }
        let number = match part {
            Part::Alone => None,
            Part::Request(number) => Some(number),
            Part::Reply(number) => {
                if self
                    .message_queue
                    .pending
                    .get(&(number, from))
                    .is_some_and(|pending| pending.id == id)
                    && let Some(pending) = self.message_queue.pending.remove(&(number, from))
                {
                    self.answer_request(from, &pending, Ok(value));
                }
                return;
            }
        };
        let request = number.map(|number| RequestId {
            sender: from,
            number,
            epoch: self.message_queue.epoch,
        });
        self.events.push_back(Event::Received(Received {
            id,
            from,
            entity: through,
            request,
            value,
        }));
    }

    pub(super) fn expire_requests(&mut self, now: Duration) {
        while let Some(first) =
            self.message_queue.pending.first_entry().filter(|it| it.get().deadline <= now)
        {
            let ((_, party), pending) = first.remove_entry();
            self.answer_request(party, &pending, Err(ReplyError::TimedOut));
        }
    }

    /// `party` is a client, or none for the server.
    pub(super) fn give_up_requests(&mut self, party: Option<ClientId>) {
        if party.is_none() {
            self.message_queue.epoch = self.message_queue.epoch.wrapping_add(1);
            self.drop_outgoing();
        }
        self.give_up(|it| it == party);
    }

    /// A client has left its server for another, which gets the messages that wait but for the replies.
    pub(super) fn give_up_sent_requests(&mut self) {
        self.message_queue.epoch = self.message_queue.epoch.wrapping_add(1);
        self.message_queue
            .outgoing_messages
            .retain(|(_, outgoing)| !matches!(outgoing.part, Part::Reply(_)));
        self.give_up(|party| party.is_none());
    }

    pub(super) fn give_up_all_requests(&mut self) {
        self.drop_outgoing();
        self.give_up(|_| true);
    }

    /// The requests among them count as sent, so that they are given up for lost too.
    fn drop_outgoing(&mut self) {
        for (to, outgoing) in mem::take(&mut self.message_queue.outgoing_messages) {
            let parties = self.recipients(to).into_iter().map(Some);
            let parties = parties.chain((to == To::Server).then_some(None));
            parties.for_each(|party| self.await_reply(&outgoing, party, Duration::ZERO));
        }
    }

    fn give_up(&mut self, is_gone: impl Fn(Option<ClientId>) -> bool) {
        let lost = self.message_queue.pending.extract_if(.., |&(_, party), _| is_gone(party));
        for ((_, party), pending) in lost.collect::<Vec<_>>() {
            self.answer_request(party, &pending, Err(ReplyError::Disconnected));
        }
    }

    fn recipients(&self, to: To) -> Vec<ClientId> {
        let tables = &self.ledger.tables;
        match to {
            To::Server => Vec::new(),
            To::Client(client) => vec![client],
            To::Owner(entity) => {
                Vec::from_iter(tables.present(entity).and_then(|it| tables.relations(it).owner))
            }
            To::Observers(entity) => tables
                .present(entity)
                .into_iter()
                .flat_map(|it| self.interest.observers(it))
                .collect(),
            To::Everyone => self.clients().collect(),
        }
    }

    fn await_reply(
        &mut self,
        outgoing: &OutgoingMessage,
        party: Option<ClientId>,
        deadline: Duration,
    ) {
        if let Part::Request(number) = outgoing.part {
            let pending = Pending { id: outgoing.id, request: outgoing.value.clone(), deadline };
            self.message_queue.pending.insert((number, party), pending);
        }
    }

    /// A host's own messages are decoded too, so that a handler gets just what a remote one would.
    fn deliver_here(&mut self, outgoing: &OutgoingMessage, from: Option<ClientId>) {
        let &OutgoingMessage { id, part, through, .. } = outgoing;
        let kind = self.ledger.tables.schema.messages.get(id);
        let decode = if let Part::Reply(_) = part { kind.decode_reply } else { kind.decode };
        match decode(outgoing.value.get(), None) {
            Ok(value) => self.deliver(Arrival { from, id, part, through, value }),
            Err(error) => tracing::error!("{} cannot be read back: {error}", kind.name),
        }
    }

    fn answer_request(
        &mut self,
        from: Option<ClientId>,
        pending: &Pending,
        result: Result<Box<dyn Any + Send>, ReplyError>,
    ) {
        let (id, kind) = (pending.id, self.ledger.tables.schema.messages.get(pending.id));
        match (kind.decode)(pending.request.get(), None) {
            Ok(request) => {
                self.events.push_back(Event::Answered(Answer { id, from, request, result }))
            }
            Err(error) => tracing::error!("{} cannot be read back: {error}", kind.name),
        }
    }
}
