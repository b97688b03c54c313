//! What a game needs from a replication library and its transport.

use bevy::prelude::{App, Component, Entity, Resource, World};
use serde::{Serialize, de::DeserializeOwned};

use super::Outcome;

/// A library, set up to send each client what is within [the range](crate::sync::view::RANGE) of its viewer.
/// A value is the server's side. Clients are numbered from 0.
pub(super) trait Library: Sized + 'static {
    const NAME: &str;

    /// What a replicated entity has on the server.
    type Marker: Component + Default;

    /// What a client needs to join the server.
    type Invitation: Serialize + DeserializeOwned;

    /// Adds the library to a new app, and has it listen on loopback.
    fn listen(server: &mut App) -> Outcome<(Self, Self::Invitation)>;

    /// Adds the library to a new app, and starts to connect it.
    fn join(client: &mut App, index: usize, invitation: &Self::Invitation) -> Outcome<()>;

    /// How many clients the server replicates to.
    fn clients(server: &mut World) -> usize;

    /// The number of the server's tick.
    fn tick(server: &World) -> u64;

    /// Comes before each tick of a server that has entities, with the viewer of each client. It is not counted.
    fn look(&mut self, server: &mut World, viewers: &[Entity]) -> Outcome<()>;
}

/// The first thing that has gone wrong with an app's connections.
#[derive(Resource, Default)]
pub(super) struct Fault(Option<String>);

impl Fault {
    pub(super) fn set(&mut self, cause: impl ToString) {
        self.0.get_or_insert_with(|| cause.to_string());
    }

    pub(super) fn check(world: &World) -> Result<(), String> {
        world.resource::<Self>().0.clone().map_or(Ok(()), Err)
    }
}
