//! Letters: durable messages to entities, wherever those are.
//!
//! Derive [`Letter`](macro@crate::Letter) on a type, and [post](crate::EverstateEntityCommands::post) it from an entity to
//! a key. It is saved together with what the sender gave up for it, and arrives exactly once: as [`Delivered`] on the
//! server that has the recipient, or as [`Returned`] if there is no such entity.

use std::any::Any;

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;
pub use everstate::session::{MAX_LETTER_SIZE, ReturnCause};
use everstate::{
    __private::Letter,
    session::{self, ComponentId},
};

use crate::{Bevy, engine::handle};

/// Whom a letter is for: a key, or an entity.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recipient {
    /// Whichever entity has this key.
    Key(String),
    /// A persistent entity, or the one that an [`Absent`](crate::Absent) entity stands in for.
    Entity(Entity),
}

impl From<Entity> for Recipient {
    fn from(entity: Entity) -> Self {
        Self::Entity(entity)
    }
}

impl From<String> for Recipient {
    fn from(key: String) -> Self {
        Self::Key(key)
    }
}

impl From<&String> for Recipient {
    fn from(key: &String) -> Self {
        Self::Key(key.clone())
    }
}

impl From<&str> for Recipient {
    fn from(key: &str) -> Self {
        Self::Key(key.to_owned())
    }
}

impl Recipient {
    pub(crate) fn for_session(&self) -> session::Recipient {
        match self {
            Self::Key(key) => session::Recipient::Key(key.clone()),
            Self::Entity(entity) => session::Recipient::Entity(handle(*entity)),
        }
    }
}

/// A letter has reached its entity. All that the observers do is saved in one checkpoint with the letter's removal.
///
/// An entity that was not in play is here only for these observers and their commands. No system or client sees it, and
/// it has no start or stop events. While this event has no global observer, letters of the type wait.
#[derive(EntityEvent, Debug)]
#[non_exhaustive]
pub struct Delivered<L: Letter<Bevy>> {
    /// The recipient.
    pub entity: Entity,
    /// The sender's key, to post a reply to. A letter that no persistent entity has posted has none.
    pub from: Option<String>,
    /// The letter.
    pub letter: L,
}

/// A letter has come back, so the sender is to take back what it gave up. This is handled as [`Delivered`] is, on the
/// server that has the sender.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct Returned<L: Letter<Bevy>> {
    /// The sender, unless there was none or it has been deleted too.
    pub sender: Option<Entity>,
    /// The key that the letter was for. It is empty if the entity had none.
    pub to: String,
    /// The letter.
    pub letter: L,
    /// Why the letter was not delivered.
    pub cause: ReturnCause,
}

/// The open world's types of letter.
#[derive(Resource, Default, Clone)]
pub(crate) struct LetterTypes(pub(crate) HashMap<ComponentId, LetterFns>);

/// Triggers the events of one type of letter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LetterFns {
    /// Whether something observes deliveries, and whether something observes returns.
    pub(crate) are_observed: fn(&World) -> [bool; 2],
    pub(crate) deliver: fn(&mut World, Box<dyn Any>, Entity, Option<String>),
    pub(crate) bring_back: fn(&mut World, Box<dyn Any>, Option<Entity>, String, ReturnCause),
}

impl LetterFns {
    pub(crate) fn of<L: Letter<Bevy>>() -> Self {
        fn unbox<L: 'static>(letter: Box<dyn Any>) -> L {
            *letter.downcast().expect("a letter is decoded as the type that it was registered as")
        }

        Self {
            are_observed: |world| {
                [is_observed::<Delivered<L>>(world), is_observed::<Returned<L>>(world)]
            },
            deliver: |world, letter, entity, from| {
                world.trigger(Delivered::<L> { entity, from, letter: unbox(letter) })
            },
            bring_back: |world, letter, sender, to, cause| {
                world.trigger(Returned::<L> { sender, to, letter: unbox(letter), cause })
            },
        }
    }
}

/// Whether a global observer watches an event. One on the entity does not count, since an absent entity has none.
pub(crate) fn is_observed<E: Event>(world: &World) -> bool {
    let observers = world.event_key::<E>().and_then(|key| world.observers().try_get_observers(key));
    observers.is_some_and(|observers| !observers.global_observers().is_empty())
}
