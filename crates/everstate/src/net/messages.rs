//! The messages that wait for the next tick, and the requests that wait for their replies.

use std::{any::Any, collections::BTreeMap, mem, time::Duration};

use crate::{
    ClientId, Handle, NetMessage, Role, Value,
    event::{Answer, Event, Received, ReplyError, RequestId},
    message::Delivery,
    schema::MessageId,
    sync::{Arrival, OutgoingMessage, Part, SendError},
    value::{Buffer, Cell},
    world_state::WorldState,
};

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
    /// The clients that see this entity, by the [sight](crate::session::Session::set_sight) and position that it has
    /// when the message is sent.
    Observers(Handle),
    /// Every client.
    Everyone,
}

impl To {
    pub(crate) fn sender_of(request: RequestId) -> Self {
        request.sender.map_or(Self::Server, Self::Client)
    }
}

/// Whether a message can be sent to its recipients now.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SendLimit {
    /// Yes, with at most this many bytes.
    Bytes(usize),
    NotConnected,
    WrongRole,
}

/// The other end of a request: a client, or none for the server.
pub(super) type Party = Option<ClientId>;

#[derive(Debug)]
struct PendingRequest {
    id: MessageId,
    request: Cell,
    deadline: Duration,
}

#[derive(Debug)]
pub(crate) struct MessageQueue {
    /// The messages that go at the next tick, when the ledger has all that was set ahead of them.
    outgoing: Vec<(To, OutgoingMessage)>,
    /// The requests that wait for replies, by number and recipient, which is also in the order of their deadlines.
    pending: BTreeMap<(u64, Party), PendingRequest>,
    last_number: u64,
    /// Differs for each session and each connection of a client, so that a reply cannot go to a later one.
    epoch: u64,
    reply_time: Duration,
    buffer: Buffer,
}

impl MessageQueue {
    pub(super) fn new(reply_time: Duration) -> Self {
        let epoch = u64::from_le_bytes(crate::runtime::random_bytes());
        let (outgoing, pending, last_number, buffer) = Default::default();
        Self { outgoing, pending, last_number, epoch, reply_time, buffer }
    }

    pub(crate) fn send<E, M: NetMessage<E>>(
        &mut self,
        world: &WorldState,
        to: To,
        limit: SendLimit,
        message: &M,
    ) -> Result<(), SendError> {
        self.last_number += 1;
        let part = match M::DELIVERY {
            Delivery::Request => Part::Request(self.last_number),
            Delivery::Reliable | Delivery::Unreliable => Part::Alone,
        };
        self.queue::<E, M>(world, to, limit, part, message)
    }

    pub(crate) fn reply<E, M: NetMessage<E>>(
        &mut self,
        world: &WorldState,
        request: RequestId,
        limit: SendLimit,
        reply: &M::Reply,
    ) -> Result<(), SendError> {
        if request.epoch != self.epoch || M::DELIVERY != Delivery::Request {
            return Ok(());
        }
        let part = Part::Reply(request.number);
        self.queue::<E, M>(world, To::sender_of(request), limit, part, reply)
    }

    /// Encodes a message of type `M`, or a reply to one.
    pub(super) fn encode<E, M: NetMessage<E>>(
        &mut self,
        world: &WorldState,
        value: &impl Value<E>,
    ) -> Result<(MessageId, Cell), SendError> {
        let id = world.ledger.tables.schema.messages.id_of::<M>();
        let id = id.ok_or_else(|| SendError::Unregistered { name: M::name() })?;
        let value = self.buffer.encode(|writer| value.write(writer));
        Ok((
            id,
            Cell::new(value.map_err(|cause| SendError::Unwritable { name: M::name(), cause })?),
        ))
    }

    fn queue<E, M: NetMessage<E>>(
        &mut self,
        world: &WorldState,
        to: To,
        limit: SendLimit,
        part: Part,
        value: &impl Value<E>,
    ) -> Result<(), SendError> {
        let (tables, name) = (&world.ledger.tables, M::name);
        let (id, value) = self.encode::<E, M>(world, value)?;
        let limit = match limit {
            SendLimit::Bytes(limit) if world.is_open() => limit,
            SendLimit::WrongRole if world.is_open() => {
                return Err(SendError::WrongRole { name: name() });
            }
            _ => return Err(SendError::NotConnected { name: name() }),
        };
        let size = value.get().bytes.len();
        if size > limit {
            return Err(SendError::TooLarge { name: name(), entity: None, size, limit });
        }
        let is_reply = matches!(part, Part::Reply(_));
        if world.role() == Role::Client
            && tables.schema.messages.get(id).is_not_finite(value.get(), is_reply)
        {
            return Err(SendError::NotFinite { name: name() });
        }
        let through = match to {
            To::Owner(entity) | To::Observers(entity) => Some(entity),
            To::Server | To::Client(_) | To::Everyone => None,
        };
        let message = OutgoingMessage { id, part, through, value };
        // An entity that is not tracked yet has its owner by the tick.
        let slot = through.and_then(|entity| world.slot(entity));
        match (to, slot.map(|slot| tables.relations(slot).owner)) {
            (To::Owner(_), Some(None)) => {}
            (To::Owner(_), Some(Some(owner))) => self.outgoing.push((To::Client(owner), message)),
            _ => self.outgoing.push((to, message)),
        }
        Ok(())
    }

    /// The messages that wait for the next tick, in order.
    pub(super) fn outgoing(&self) -> &[(To, OutgoingMessage)] {
        &self.outgoing
    }

    /// Takes the first `count` of the messages that wait.
    pub(super) fn take_outgoing(&mut self, count: usize) -> Vec<(To, OutgoingMessage)> {
        let later = self.outgoing.split_off(count);
        mem::replace(&mut self.outgoing, later)
    }

    /// Starts to wait for the reply to a message that is being sent, if it is a request.
    pub(super) fn await_reply(&mut self, message: &OutgoingMessage, party: Party, now: Duration) {
        if let Part::Request(number) = message.part {
            let deadline = now.saturating_add(self.reply_time);
            let pending =
                PendingRequest { id: message.id, request: message.value.clone(), deadline };
            self.pending.insert((number, party), pending);
        }
    }

    /// Gives the game a message that has arrived, or the reply to one of its requests.
    pub(super) fn deliver(&mut self, world: &mut WorldState, arrival: Arrival) {
        let Arrival { from, id, part, through, value } = arrival;
        let number = match part {
            Part::Alone => None,
            Part::Request(number) => Some(number),
            Part::Reply(number) => {
                if self.pending.get(&(number, from)).is_some_and(|pending| pending.id == id)
                    && let Some(pending) = self.pending.remove(&(number, from))
                {
                    pending.answer(world, from, Ok(value));
                }
                return;
            }
        };
        let request = number.map(|number| RequestId { sender: from, number, epoch: self.epoch });
        world.emit(Event::Received(Received { id, from, entity: through, request, value }));
    }

    /// Delivers a message between a host and its own player. It is decoded like any other, so that a handler
    /// gets just what a remote one would.
    pub(super) fn deliver_here(
        &mut self,
        world: &mut WorldState,
        message: &OutgoingMessage,
        from: Party,
    ) {
        let &OutgoingMessage { id, part, through, .. } = message;
        let kind = world.ledger.tables.schema.messages.get(id);
        let decode = if let Part::Reply(_) = part { kind.decode_reply } else { kind.decode };
        match decode(message.value.get(), None) {
            Ok(value) => self.deliver(world, Arrival { from, id, part, through, value }),
            Err(error) => tracing::error!("{} cannot be read back: {error}", kind.name),
        }
    }

    pub(super) fn expire_requests(&mut self, world: &mut WorldState) {
        while let Some(first) = self.pending.first_entry()
            && first.get().deadline <= world.now
        {
            let ((_, party), pending) = first.remove_entry();
            pending.answer(world, party, Err(ReplyError::TimedOut));
        }
    }

    /// Answers the requests to each party that has gone.
    pub(super) fn give_up(&mut self, world: &mut WorldState, is_gone: impl Fn(Party) -> bool) {
        for ((_, party), pending) in self.pending.extract_if(.., |&(_, party), _| is_gone(party)) {
            pending.answer(world, party, Err(ReplyError::Disconnected));
        }
    }

    /// Drops the messages that wait. The requests among them count as sent to their `recipients`, so that
    /// they can be [given up](Self::give_up) too.
    pub(super) fn drop_outgoing(&mut self, recipients: impl Fn(To) -> Vec<Party>) {
        for (to, message) in mem::take(&mut self.outgoing) {
            for party in recipients(to) {
                self.await_reply(&message, party, Duration::ZERO);
            }
        }
    }

    /// Drops the replies to requests that came over a client's connection, which has ended, and any later ones.
    pub(super) fn end_connection(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
        self.outgoing.retain(|(_, message)| !matches!(message.part, Part::Reply(_)));
    }
}

impl PendingRequest {
    fn answer(
        self,
        world: &mut WorldState,
        from: Party,
        result: Result<Box<dyn Any + Send>, ReplyError>,
    ) {
        let kind = world.ledger.tables.schema.messages.get(self.id);
        match (kind.decode)(self.request.get(), None) {
            Ok(request) => {
                world.emit(Event::Answered(Answer { id: self.id, from, request, result }))
            }
            Err(error) => tracing::error!("{} cannot be read back: {error}", kind.name),
        }
    }
}
