//! Typed messages between a server and its clients.
//!
//! Derive [`NetMessage`](macro@crate::NetMessage) on a type, and send it with
//! [`send`](crate::EverstateCommands::send). It arrives as [`FromClient`] or [`FromServer`].

use std::{any::Any, fmt, marker::PhantomData};

use bevy_ecs::prelude::*;
use everstate::{
    __private::{Delivery, NetMessage},
    ClientId,
    session::{Answer, Received, ReplyError, RequestId, SendError},
};

use crate::{Bevy, engine::entity, events::SendFailed, prediction::EffectCancelled};

/// Whom a message is for. A host's own player counts as a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum To {
    /// From a client, or from a host's player.
    Server,
    /// One client.
    Client(ClientId),
    /// The client that owns this entity, if any does.
    Owner(Entity),
    /// The clients that see this entity, where it is when the message is sent.
    Observers(Entity),
    /// Every client.
    Everyone,
}

/// A client, or a host's player, has sent the server a message, which can be any value of its type.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct FromClient<M: NetMessage<Bevy>> {
    /// The client.
    pub client: ClientId,
    /// The entity that [`load_player`](crate::EverstateCommands::load_player) has given the client, once it is in play.
    pub player: Option<Entity>,
    /// The message.
    pub message: M,
    /// What to pass to [`reply`](crate::EverstateCommands::reply).
    pub reply_to: ReplyTo<M>,
}

/// The server has sent this process's player a message.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct FromServer<M: NetMessage<Bevy>> {
    /// The entity that the message was addressed through, with [`To::Owner`] or [`To::Observers`].
    pub entity: Option<Entity>,
    /// The message.
    pub message: M,
    /// What to pass to [`reply`](crate::EverstateCommands::reply).
    pub reply_to: ReplyTo<M>,
}

/// A message that declares a `reply` has been answered, or never will be. This comes once for each recipient.
#[derive(Event)]
#[non_exhaustive]
pub struct Replied<M: NetMessage<Bevy>> {
    /// The client that was asked, or none for the server or if the request was not sent.
    pub client: Option<ClientId>,
    /// A copy of what was sent.
    pub request: M,
    /// The reply.
    pub result: Result<M::Reply, ReplyError>,
}

impl<M: NetMessage<Bevy, Reply: fmt::Debug> + fmt::Debug> fmt::Debug for Replied<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, request, result } = self;
        let mut f = f.debug_struct("Replied");
        f.field("client", client).field("request", request).field("result", result).finish()
    }
}

/// Identifies one received message. Keep it to reply later.
pub struct ReplyTo<M>(pub(crate) Option<RequestId>, PhantomData<fn() -> M>);

impl<M> Clone for ReplyTo<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for ReplyTo<M> {}

impl<M> fmt::Debug for ReplyTo<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReplyTo").finish_non_exhaustive()
    }
}

/// The open world's types of message, in the order of their ids.
#[derive(Resource)]
pub(crate) struct MessageTypes(pub(crate) Vec<MessageFns>);

/// Triggers the events of one type of message.
#[derive(Clone, Copy)]
pub(crate) struct MessageFns {
    pub(crate) deliver: fn(&mut World, Received),
    pub(crate) answer: fn(&mut World, Answer),
    pub(crate) cancel: fn(&mut World, Received),
}

impl MessageFns {
    pub(crate) fn of<M: NetMessage<Bevy>>() -> Self {
        fn unbox<T: 'static>(value: Box<dyn Any + Send>) -> T {
            *value.downcast().expect("a message is decoded as the type that it was registered as")
        }

        Self {
            deliver: |world, received| {
                let message = unbox::<M>(received.value);
                let entity = received.entity.map(entity);
                let reply_to = ReplyTo(received.request, PhantomData);
                match received.from {
                    Some(client) => {
                        warn_if_unobserved::<M, FromClient<M>>(world, "FromClient");
                        let player = world.resource::<crate::Everstate>().player(client);
                        world.trigger(FromClient { client, player, message, reply_to });
                    }
                    None => {
                        // A client with no view, such as a bot, may well ignore the messages that need no reply.
                        if M::DELIVERY == Delivery::Request {
                            warn_if_unobserved::<M, FromServer<M>>(world, "FromServer");
                        }
                        world.trigger(FromServer { entity, message, reply_to });
                    }
                }
            },
            cancel: |world, effect| {
                world.trigger(EffectCancelled::<M> {
                    entity: effect.entity.map(entity),
                    message: unbox(effect.value),
                });
            },
            answer: |world, Answer { from, request, result, .. }| {
                let (request, result) = (unbox(request), result.map(unbox));
                world.trigger(Replied::<M> { client: from, request, result });
            },
        }
    }
}

/// An event has no key until it is observed or triggered, so this warns once.
fn warn_if_unobserved<M: NetMessage<Bevy>, E: Event>(world: &World, event: &str) {
    if world.event_key::<E>().is_none() {
        let fate = if M::DELIVERY == Delivery::Request { "gets no reply" } else { "is dropped" };
        tracing::warn!("nothing observes `{event}<{}>`, so each one {fate}", M::name());
    }
}

pub(crate) fn report_failure(world: &mut World, error: SendError) {
    match error {
        SendError::NotConnected { .. } => tracing::debug!("{error}"),
        SendError::Clamped { .. } => tracing::warn!("{error}"),
        SendError::Unregistered { .. } => tracing::error!(
            "{error}; a message that is generic, or that shares its name, needs `app.track_message` on both sides"
        ),
        _ => tracing::error!("{error}"),
    }
    world.trigger(SendFailed { error });
}
