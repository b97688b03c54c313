//! All that a client's session has besides its world: the connection, and the messages that go over it.

use std::{mem, time::Duration};

use super::messages::{MessageQueue, SendLimit, To};
use crate::{
    NetMessage,
    event::{CloseError, Event, Received, Report, Status},
    ledger::{Sink, Slot},
    message::Delivery,
    prediction::{Effect, Notice},
    sync::{Client, ClientNotice, DisconnectKind, DisconnectReason, SendError, Stepping},
    world_state::WorldState,
};

/// How many messages can wait for a move to end, and how many of their bytes. The new server gets
/// them all at once, and must not take that for a flood.
const MAX_DELAYED: usize = 256;
const MAX_DELAYED_SIZE: usize = 256 << 10;

pub(crate) struct ClientNet {
    /// None once the world has closed.
    client: Option<Client>,
    messages: MessageQueue,
    /// The entities that have jumped since the last tick.
    teleports: Vec<Slot>,
    is_caught_up: bool,
}

impl ClientNet {
    pub(crate) fn new(client: Client, reply_time: Duration) -> Self {
        let messages = MessageQueue::new(reply_time);
        Self { client: Some(client), messages, teleports: Vec::new(), is_caught_up: false }
    }

    pub(crate) fn client(&self) -> Option<&Client> {
        self.client.as_ref()
    }

    pub(crate) fn is_caught_up(&self) -> bool {
        self.is_caught_up
    }

    pub(crate) fn renew_login(&mut self, login: &str) {
        if let Some(client) = &mut self.client {
            login.clone_into(&mut client.credentials.login);
        }
    }

    /// Has an entity jump. What a step does, the server's own step does too.
    pub(crate) fn teleport(&mut self, slot: Slot, is_in_step: bool) {
        self.teleports.extend((!is_in_step).then_some(slot));
        if let Some(client) = self.stepping() {
            client.predictor().smoother.teleport(slot, is_in_step);
        }
    }

    pub(crate) fn stepping(&mut self) -> Option<Stepping<'_>> {
        self.client.as_mut().map(Client::stepping)
    }

    /// Returns whether the latest confirmation has rolled the prediction back.
    pub(crate) fn roll_back(&mut self, world: &mut WorldState, sink: &mut dyn Sink) -> bool {
        let result = self
            .stepping()
            .map_or(Ok(false), |client| client.roll_back(world.now, &mut world.ledger, sink));
        self.take_predictions(world);
        result.unwrap_or_else(|reason| {
            self.close(world, Err(CloseError::Disconnected(reason)));
            false
        })
    }

    /// Takes a message that a step sends. The client shows one that it would get from the server's step, and
    /// sends one to the server unless it has done so in an earlier run of the step.
    pub(crate) fn send_in_step<E, M: NetMessage<E>>(
        &mut self,
        world: &WorldState,
        to: To,
        message: &M,
    ) -> Result<(), SendError> {
        let is_owned = |entity| {
            world
                .slot(entity)
                .is_some_and(|slot| world.ledger.tables.relations(slot).owner.is_some())
        };
        let entity = match to {
            To::Server
                if self.client().is_some_and(|client| !client.predictor().is_replaying()) =>
            {
                let (queue, limit) = self.queue_for(to);
                return queue.send(world, to, limit, message);
            }
            To::Observers(entity) if M::DELIVERY != Delivery::Request => entity,
            To::Owner(entity) if M::DELIVERY != Delivery::Request && is_owned(entity) => entity,
            _ => return Ok(()),
        };
        let (id, value) = self.messages.encode::<E, M>(world, message)?;
        if let Some(client) = self.stepping() {
            let is_reliable = M::DELIVERY == Delivery::Reliable;
            let outline = (world.ledger.tables.schema.messages.get(id).outline)(message);
            client.predictor().add_effect(Effect { id, entity, value, outline, is_reliable });
        }
        Ok(())
    }

    pub(crate) fn take_predictions(&mut self, world: &mut WorldState) {
        let notices = self.stepping().map(|client| mem::take(&mut client.predictor().notices));
        let schema = world.ledger.tables.schema.clone();
        let received = |Effect { id, entity, value, .. }| {
            let value = (schema.messages.get(id).decode)(value.get(), None).ok()?;
            Some(Received { id, from: None, entity: Some(entity), request: None, value })
        };
        world.events.extend(notices.into_iter().flatten().filter_map(|notice| match notice {
            Notice::Effect(effect) => received(effect).map(Event::Received),
            Notice::EffectCancelled(effect) => received(effect).map(Event::EffectCancelled),
            Notice::SpawnCancelled(entity) => Some(Event::SpawnCancelled(entity)),
            Notice::Unrepeatable(entity, field) => Some(Event::Unrepeatable { entity, field }),
        }));
    }

    /// The queue for a message, and whether one can go to these recipients now.
    pub(crate) fn queue_for(&mut self, to: To) -> (&mut MessageQueue, SendLimit) {
        let can_delay_more = || {
            let delayed = self.messages.outgoing();
            let sizes = delayed.iter().map(|(_, message)| message.value.get().bytes.len());
            delayed.len() < MAX_DELAYED && sizes.sum::<usize>() < MAX_DELAYED_SIZE
        };
        let limit = match &self.client {
            _ if to != To::Server => SendLimit::WrongRole,
            Some(client) if client.is_connected() && (!client.is_moving() || can_delay_more()) => {
                SendLimit::Bytes(client.size_limit())
            }
            _ => SendLimit::NotConnected,
        };
        (&mut self.messages, limit)
    }

    /// Applies what has come from the server, up to a message. Returns whether there is more.
    pub(crate) fn receive(&mut self, world: &mut WorldState, sink: &mut dyn Sink) -> bool {
        let Some(client) = &mut self.client else {
            return false;
        };
        let result = client.receive(world.now, &mut world.ledger, sink);
        self.take_notices(world);
        match result {
            Ok(true) => return true,
            Ok(false) => self.messages.expire_requests(world),
            Err(reason) => self.close(world, Err(CloseError::Disconnected(reason))),
        }
        false
    }

    /// Sends the tick's writes and messages. With `is_last`, the connection is about to end.
    pub(crate) fn send(&mut self, world: &mut WorldState, is_last: bool) {
        let Some(client) = &mut self.client else {
            return;
        };
        let waiting = self.messages.outgoing();
        // Once the new server takes messages, they stop waiting for their entities if too many are queued.
        let first_delayed = waiting.iter().position(|(_, message)| client.must_delay(message));
        let first_delayed =
            first_delayed.filter(|_| client.is_moving() || waiting.len() < MAX_DELAYED);
        let due = self.messages.take_outgoing(first_delayed.unwrap_or(waiting.len()));
        let due = Vec::from_iter(due.into_iter().map(|(_, message)| message));
        for message in &due {
            self.messages.await_reply(message, None, world.now);
        }
        client.send(world.now, &mut world.ledger, (&due, &mem::take(&mut self.teleports)), is_last);
        self.take_notices(world);
    }

    /// Ends the connection and the session, unless they have ended.
    pub(crate) fn close(&mut self, world: &mut WorldState, result: Result<(), CloseError>) {
        let Some(client) = self.client.take() else {
            return;
        };
        self.give_up_all(world);
        let text = format!("the client has {}", if result.is_err() { "failed" } else { "left" });
        client.close(&DisconnectReason::new(DisconnectKind::Left, text));
        world.status = Status::Closed;
        world.emit(Event::Closed(result));
    }

    fn give_up_all(&mut self, world: &mut WorldState) {
        self.messages.drop_outgoing(|_| vec![None]);
        self.messages.give_up(world, |_| true);
    }

    fn take_notices(&mut self, world: &mut WorldState) {
        let notices = self.client.as_mut().map(|client| mem::take(&mut client.notices));
        for notice in notices.into_iter().flatten() {
            match notice {
                ClientNotice::Entered { is_repair: true } => world.emit(Event::Reconnected),
                ClientNotice::Entered { is_repair: false } => {
                    world.status = Status::Open;
                    world.emit(Event::Opened(Report::default()));
                }
                ClientNotice::CaughtUp => {
                    if !mem::replace(&mut self.is_caught_up, true) {
                        world.emit(Event::CaughtUp);
                    }
                }
                // The new server gets the messages that wait.
                ClientNotice::Moving => {
                    self.is_caught_up = false;
                    self.messages.end_connection();
                    self.messages.give_up(world, |_| true);
                }
                ClientNotice::Moved => world.emit(Event::Moved),
                ClientNotice::Lost(reason) => {
                    self.is_caught_up = false;
                    self.messages.end_connection();
                    self.give_up_all(world);
                    world.emit(Event::ConnectionLost(reason));
                }
                ClientNotice::Message(arrival) => {
                    let outline = || {
                        (world.ledger.tables.schema.messages.get(arrival.id).outline)(
                            &*arrival.value,
                        )
                    };
                    let predicted = arrival.through.zip(self.stepping());
                    if !predicted.is_some_and(|(entity, client)| {
                        client.predictor().confirm_effect(arrival.id, entity, outline)
                    }) {
                        self.messages.deliver(world, arrival);
                    }
                }
                ClientNotice::Failed(error) => world.emit(Event::SendFailed(error)),
            }
        }
    }
}
