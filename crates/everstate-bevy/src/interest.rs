//! The components that say who sees an entity. A server or a host inserts them. None is saved or sent.

use std::{borrow::Cow, collections::BTreeMap};

use bevy_ecs::prelude::*;
use everstate::{
    ClientId,
    session::{Reach, Sight},
};

use crate::Replicated;

/// This entity's [`Owner`](crate::Owner) sees the world from it: its scope, its rooms and its position.
///
/// A [player's entity](crate::EverstateCommands::load_player) is a viewer without this. A client can
/// have several, and sees what any of them does. One with none is in the public world, in no room and
/// near nothing.
#[derive(Component, Debug, Clone, Copy, Default)]
#[component(immutable)]
#[require(Replicated)]
pub struct Viewer;

/// The instance that this entity is in. Only viewers in the same one see it.
///
/// An entity with none is in the public world, whose name is empty. A child is in its root's scope.
#[derive(Component, Debug, Clone, Default, PartialEq, Eq, Hash)]
#[component(immutable)]
pub struct Scope(Cow<'static, str>);

impl Scope {
    /// The scope with this name.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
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
#[derive(Component, Debug, Clone, Default, PartialEq, Eq)]
pub struct Rooms {
    /// With whether it only watches.
    rooms: BTreeMap<String, bool>,
}

impl Rooms {
    /// In these rooms.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { rooms: names.into_iter().map(|name| (name.into(), false)).collect() }
    }

    /// In no room, and watching these.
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

    /// Those that it is in, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.rooms.iter().filter(|(_, only_watches)| !**only_watches).map(|(name, _)| name.as_str())
    }
}

/// The game's own rule for who sees this entity, which its systems keep up to date.
///
/// It has a base, which is the usual rules by default, and clients that are exceptions to that. An
/// owner sees its own whatever this says.
#[derive(Component, Debug, Clone, Default, PartialEq, Eq)]
pub struct Audience {
    reach: Reach,
    exceptions: BTreeMap<ClientId, bool>,
}

impl Audience {
    /// These clients and no others, wherever they are.
    pub fn only(clients: impl IntoIterator<Item = ClientId>) -> Self {
        Self {
            reach: Reach::Nobody,
            exceptions: clients.into_iter().map(|it| (it, true)).collect(),
        }
    }

    /// Those that the usual rules allow, less these clients.
    pub fn except(clients: impl IntoIterator<Item = ClientId>) -> Self {
        Self {
            reach: Reach::Usual,
            exceptions: clients.into_iter().map(|it| (it, false)).collect(),
        }
    }

    /// Every client, in any scope.
    pub fn everyone() -> Self {
        Self { reach: Reach::Everyone, ..Self::default() }
    }

    /// Those that its scope and its rooms allow, however far away they are.
    pub fn at_any_distance() -> Self {
        Self { reach: Reach::AnyDistance, ..Self::default() }
    }

    /// This client sees it, whatever the base says.
    pub fn show(&mut self, client: ClientId) {
        self.exceptions.insert(client, true);
    }

    /// This client does not.
    pub fn hide(&mut self, client: ClientId) {
        self.exceptions.insert(client, false);
    }

    /// This client is no exception any more.
    pub fn reset(&mut self, client: ClientId) {
        self.exceptions.remove(&client);
    }
}

/// This entity's claim on a client's bandwidth when that is short, from 0.001 to 1,000.
///
/// With 2 it is sent about twice as often as one with the usual 1 that is just as near.
#[derive(Component, Debug, Clone, Copy, PartialEq)]
#[component(immutable)]
pub struct Priority(pub f32);

pub(crate) fn sight(entity: EntityRef<'_>) -> Sight {
    let mut sight = Sight::default();
    sight.is_viewer = entity.contains::<Viewer>();
    if let Some(scope) = entity.get::<Scope>() {
        scope.name().clone_into(&mut sight.scope);
    }
    if let Some(rooms) = entity.get::<Rooms>() {
        sight.rooms.extend(rooms.iter().map(str::to_owned));
        sight.watched_rooms.extend(rooms.rooms.keys().cloned());
    }
    if let Some(audience) = entity.get::<Audience>() {
        sight.reach = audience.reach;
        sight.exceptions.extend(audience.exceptions.iter().map(|(&client, &sees)| (client, sees)));
    }
    if let Some(&Priority(priority)) = entity.get() {
        sight.priority = priority;
    }
    sight
}
