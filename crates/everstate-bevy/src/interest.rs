//! The components that say who sees an entity. A server or a host inserts them, and none is sent.
//!
//! The components that hide an entity are saved with it, so that a restart reveals nothing.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use everstate::{
    ClientId,
    session::{Reach, Session, Sight},
};

use crate::{Bevy, Replicated, Stateful, Value};

/// This entity's [`Owner`](crate::Owner) sees the world from it: its scope, its rooms and its position.
///
/// A [player's entity](crate::EverstateCommands::load_player) is a viewer without this. A client can have
/// several viewers, and sees what any of them does. A client with none is in the public world, in no room
/// and near nothing. Without an `Owner` this does nothing.
#[derive(Component, Debug, Clone, Copy, Default)]
#[component(immutable)]
#[require(Replicated)]
pub struct Viewer;

/// The instance that this entity is in. Only viewers in the same one see it.
///
/// An entity with none is in the public world, whose name is empty. A child is in its root's scope.
/// An instance's persistent entities are in [containers](crate::place) of its own, which load on demand.
#[derive(Component, Stateful, Debug, Clone, Default, PartialEq, Eq, Hash)]
#[component(immutable)]
#[stateful(name = "everstate:Scope", crate = crate)]
pub struct Scope(#[persist(name = "name")] String);

impl Scope {
    /// The scope with this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// The rooms that this entity is in. If there are any, only viewers that are in one of them see it.
///
/// A viewer can also watch a room, and then sees into it without being hidden in it.
#[derive(Component, Stateful, Debug, Clone, Default, PartialEq, Eq)]
#[stateful(name = "everstate:Rooms", crate = crate)]
pub struct Rooms {
    /// Each room's name, and whether the entity only watches it.
    #[persist]
    rooms: BTreeMap<String, bool>,
}

impl Rooms {
    /// Puts the entity in these rooms.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { rooms: names.into_iter().map(|name| (name.into(), false)).collect() }
    }

    /// Puts the entity in no room, and has it watch these.
    pub fn watching(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { rooms: names.into_iter().map(|name| (name.into(), true)).collect() }
    }

    /// Enters a room.
    pub fn enter(&mut self, name: impl Into<String>) {
        self.rooms.insert(name.into(), false);
    }

    /// Watches a room, from outside.
    pub fn watch(&mut self, name: impl Into<String>) {
        self.rooms.insert(name.into(), true);
    }

    /// Leaves a room, or stops watching it.
    pub fn leave(&mut self, name: &str) {
        self.rooms.remove(name);
    }

    /// The rooms that the entity is in, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.rooms.iter().filter(|(_, only_watches)| !**only_watches).map(|(name, _)| name.as_str())
    }

    pub(crate) fn add_to(&self, sight: &mut Sight) {
        sight.rooms.extend(self.iter().map(str::to_owned));
        sight.watched_rooms.extend(self.rooms.keys().cloned());
    }
}

/// The game's own rule for who sees this entity, which its systems keep up to date.
///
/// An audience has a base, which is the usual rules by default, and clients that are exceptions to that. An owner
/// sees its own entities whatever this says. An exception is about the client's account, so it still applies when
/// that player logs in again, and is saved with the base. For a client with no login it ends with the connection.
#[derive(Component, Stateful, Debug, Clone, Default, PartialEq, Eq)]
#[stateful(name = "everstate:Audience", crate = crate)]
pub struct Audience {
    #[persist]
    base: Base,
    /// Whether each of these accounts sees the entity.
    #[persist]
    accounts: BTreeMap<String, bool>,
    /// The exceptions that were set since the last tick, or for clients with no account. `None` is a reset.
    exceptions: BTreeMap<ClientId, Option<bool>>,
}

#[derive(Value, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[value(crate = crate)]
enum Base {
    #[default]
    Usual,
    AnyDistance,
    Everyone,
    Nobody,
}

impl Audience {
    /// These clients and no others, wherever they are.
    pub fn only(clients: impl IntoIterator<Item = ClientId>) -> Self {
        let exceptions = clients.into_iter().map(|client| (client, Some(true))).collect();
        Self { base: Base::Nobody, exceptions, ..Self::default() }
    }

    /// The clients that the usual rules allow, except these.
    pub fn except(clients: impl IntoIterator<Item = ClientId>) -> Self {
        let exceptions = clients.into_iter().map(|client| (client, Some(false))).collect();
        Self { exceptions, ..Self::default() }
    }

    /// Every client, in any scope.
    pub fn everyone() -> Self {
        Self { base: Base::Everyone, ..Self::default() }
    }

    /// The clients that the entity's scope and rooms allow, however far away they are.
    pub fn at_any_distance() -> Self {
        Self { base: Base::AnyDistance, ..Self::default() }
    }

    /// Shows the entity to this client, whatever the base says.
    pub fn show(&mut self, client: ClientId) {
        self.exceptions.insert(client, Some(true));
    }

    /// Hides the entity from this client.
    pub fn hide(&mut self, client: ClientId) {
        self.exceptions.insert(client, Some(false));
    }

    /// Removes this client's exception.
    pub fn reset(&mut self, client: ClientId) {
        self.exceptions.insert(client, None);
    }

    /// Turns each client's exception into one for its account. Of two connections to one account, the later wins.
    pub(crate) fn resolve(&mut self, session: &Session<Bevy>) {
        self.exceptions.retain(|&client, &mut sees| {
            let Some(account) = session.account(client) else {
                return sees.is_some();
            };
            _ = match sees {
                Some(sees) => self.accounts.insert(account.to_owned(), sees),
                None => self.accounts.remove(account),
            };
            false
        });
    }

    pub(crate) fn add_to(mut self, sight: &mut Sight, session: &Session<Bevy>) {
        sight.reach = match self.base {
            Base::Usual => Reach::Usual,
            Base::AnyDistance => Reach::AnyDistance,
            Base::Everyone => Reach::Everyone,
            Base::Nobody => Reach::Nobody,
        };
        self.resolve(session);
        sight.accounts.extend(self.accounts);
        let exceptions = self.exceptions.into_iter();
        sight.exceptions.extend(exceptions.filter_map(|(client, sees)| Some((client, sees?))));
    }
}

/// This entity's claim on a client's bandwidth when that is short, from 0.001 to 1,000.
///
/// An entity with 2 is sent about twice as often as an equally near one with the default of 1. A value
/// outside the range is clamped.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[component(immutable)]
pub struct Priority(pub f32);
