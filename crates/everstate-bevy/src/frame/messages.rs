//! Passes the game's messages and replies to the session.

use bevy_ecs::prelude::*;
use everstate::{
    __private::{Delivery, NetMessage},
    session::{self, ReplyError, SendError},
};

use crate::{
    Bevy,
    engine::handle,
    info::with_open_world,
    messages::{Replied, ReplyTo, To, report_failure},
    report::{self, entities},
};

pub(crate) fn send<M: NetMessage<Bevy>>(world: &mut World, to: To, message: M) {
    if let To::Owner(entity) | To::Observers(entity) = to {
        with_open_world(world, |world, open| {
            report::step(world, open, |world, reporter| entities::address(world, reporter, entity))
        });
    }
    let to = match to {
        To::Server => session::To::Server,
        To::Client(client) => session::To::Client(client),
        To::Owner(entity) => session::To::Owner(handle(entity)),
        To::Observers(entity) => session::To::Observers(handle(entity)),
        To::Everyone => session::To::Everyone,
    };
    let result = with_open_world(world, |_, open| open.session.send(to, &message));
    if let Err(error) = result.unwrap_or_else(|| Err(SendError::not_connected(M::name()))) {
        report_failure(world, error.clone());
        if M::DELIVERY == Delivery::Request {
            let result = Err(ReplyError::NotSent(error));
            world.trigger(Replied { client: None, request: message, result });
        }
    }
}

pub(crate) fn reply<M: NetMessage<Bevy>>(world: &mut World, to: ReplyTo<M>, reply: &M::Reply) {
    let result =
        to.0.and_then(|to| with_open_world(world, |_, open| open.session.reply::<M>(to, reply)));
    if let Some(Err(error)) = result {
        report_failure(world, error);
    }
}
