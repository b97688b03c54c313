//! Posts letters, and has the game handle those that have come.

use std::any::type_name;

use bevy_ecs::prelude::*;
use everstate::{__private::Letter, session::Delivery};

use super::settling;
use crate::{
    Bevy, Everstate, apply,
    engine::{entity, handle},
    info::with_open_world,
    letters::{LetterTypes, Recipient, ReturnCause, Returned, is_observed},
};

pub(crate) fn post<L: Letter<Bevy>>(
    world: &mut World,
    sender: Option<Entity>,
    to: Recipient,
    letter: L,
) {
    let posted = with_open_world(world, |_, open| {
        Some(open.session.letters()?.post(sender.map(handle), &to.for_session(), &letter))
    });
    let Err(cause) = posted.flatten().unwrap_or(Err(ReturnCause::NotOpen)) else { return };
    let to = match to {
        Recipient::Key(key) => key,
        Recipient::Entity(entity) => world.resource::<Everstate>().key(entity).unwrap_or_default(),
    };
    let shown = &to[..to.floor_char_boundary(100)];
    if !is_observed::<Returned<L>>(world) {
        return tracing::error!(
            "a `{}` for {shown:?} is not posted, and nothing observes its return: {cause}",
            type_name::<L>()
        );
    }
    tracing::warn!("a `{}` for {shown:?} is not posted: {cause}", type_name::<L>());
    let sender = sender.filter(|&sender| world.get_entity(sender).is_ok());
    world.trigger(Returned { sender, to, letter, cause });
}

pub(crate) fn send_entity(world: &mut World, sent: Entity, to: &Recipient) {
    let outcome = with_open_world(world, |world, open| {
        let is_fixed = open.session.is_player(handle(sent))
            || world.get::<crate::place::SceneId>(sent).is_some();
        if is_fixed || world.get::<crate::Persistent>(sent).is_none() {
            return Some(Err(ReturnCause::Invalid(
                "it is a player or a scene entity, or is not persistent".into(),
            )));
        }
        let links = crate::report::stand_ins::links(world, sent, |id| open.shapes.tracked_id(id));
        Some(open.session.letters()?.send_entity(handle(sent), &to.for_session(), links))
    });
    if let Err(cause) = outcome.flatten().unwrap_or(Err(ReturnCause::NotOpen)) {
        tracing::error!("{sent} is not sent, and stays where it is: {cause}");
    }
}

/// Runs the handlers of this tick's letters, one at a time, so that each finds the world as the last has left it.
pub(super) fn deliver(world: &mut World) {
    let next = |world: &mut World| {
        with_open_world(world, |world, open| {
            for (&id, fns) in &world.resource::<LetterTypes>().0 {
                let [is_delivered, is_returned] = (fns.are_observed)(world);
                let mut letters = open.session.letters()?;
                letters.set_handles_deliveries(id, is_delivered);
                letters.set_handles_returns(id, is_returned);
            }
            apply::with_sink(world, open, |session, sink| session.letters()?.next(sink))
        })?
    };
    while let Some(delivery) = next(world) {
        let fns = |world: &World, id| world.resource::<LetterTypes>().0[&id];
        match delivery {
            Delivery::Letter { id, letter, entity: recipient, from, .. } => {
                (fns(world, id).deliver)(world, letter, entity(recipient), from)
            }
            Delivery::Returned { id, letter, sender, to, cause, .. } => {
                (fns(world, id).bring_back)(world, letter, sender.map(entity), to, cause)
            }
            Delivery::Despawn(doomed) => _ = world.try_despawn(entity(doomed)),
            _ => tracing::error!("the plugin has no event for {delivery:?}"),
        }
        world.flush();
        // The next letter may be for an entity that this one has despawned.
        settling::settle(world);
    }
}
