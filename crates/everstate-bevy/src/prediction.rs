//! Inputs, prediction and lag compensation.
//!
//! A system in [`Simulate`] runs in each fixed step on the server, on a host, and ahead of time on each client.
//! It reads an [`Input`], and changes fields that have `#[sync(predict)]`.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    time::Duration,
};

use bevy_ecs::{component::ComponentId, prelude::*, schedule::ScheduleLabel, system::SystemParam};
use everstate::{__private::NetMessage, session::PlayerInput};
pub use everstate::{
    Press,
    session::{PredictionStats, Timing},
};

use crate::{Bevy, Everstate, engine::handle};

/// The schedule of a game's shared rules. It runs in each of Bevy's fixed steps, before `FixedUpdate`, while a world
/// is open.
///
/// A client runs it ahead of the server, and again for each step that a correction replays. What it writes there
/// lasts only in the predicted fields of [`Predicted`] entities. `Res<Time>` counts steps, and so is the same
/// on the server and on clients.
#[derive(ScheduleLabel, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Simulate;

/// The schedule in which to write [`LocalInput`]. It runs in each frame just before the fixed steps, on a client
/// or a host, so a key acts in the frame in which it is pressed.
#[derive(ScheduleLabel, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ReadInput;

/// What the player in this process is doing. The game writes it in each frame, and each step takes a copy.
#[derive(Resource, Debug, Clone, Default)]
pub struct LocalInput<I: Send + Sync + 'static>(pub I);

impl<I: Send + Sync + 'static> Deref for LocalInput<I> {
    type Target = I;

    fn deref(&self) -> &I {
        &self.0
    }
}

impl<I: Send + Sync + 'static> DerefMut for LocalInput<I> {
    fn deref_mut(&mut self) -> &mut I {
        &mut self.0
    }
}

/// The input of this entity's owner for the running step. It can be any value of its type, with finite floats.
///
/// The plugin keeps it on each entity that has an [`Owner`](crate::Owner), and on that owner's copy. A part that
/// only inherits its owner has none.
#[derive(Component, Debug)]
#[component(clone_behavior = Ignore)]
pub struct Input<I: Send + Sync + 'static>(pub(crate) PlayerInput<I>);

impl<I: Send + Sync + 'static> Input<I> {
    /// Whether this is the input that the player meant for this step.
    pub fn timing(&self) -> Timing {
        self.0.timing
    }
}

impl<I: Send + Sync + 'static> Deref for Input<I> {
    type Target = I;

    fn deref(&self) -> &I {
        &self.0.value
    }
}

/// This client predicts the entity: its fields with `#[sync(predict)]` are simulated here, ahead of the server.
///
/// A client's entity gets the marker when the client comes to own it or spawns it in [`Simulate`]. Insert it to
/// predict any other, such as a ball, and remove it to have one interpolated. It does nothing on a server or a host.
#[derive(Component, Debug, Clone, Copy, Default)]
#[component(clone_behavior = Ignore)]
pub struct Predicted;

/// This client has spawned the entity in [`Simulate`], and the server has not. The entity is despawned once the
/// observers have run.
#[derive(EntityEvent, Debug, Clone)]
#[non_exhaustive]
pub struct SpawnCancelled {
    /// The entity.
    pub entity: Entity,
}

/// This client has had a [`FromServer`](crate::messages::FromServer) from its own run of [`Simulate`], and the
/// server has not sent that message. Stop the sound or the sparks that it started.
#[derive(Event, Debug)]
#[non_exhaustive]
pub struct EffectCancelled<M: NetMessage<Bevy>> {
    /// The entity that the message was addressed through.
    pub entity: Option<Entity>,
    /// The message.
    pub message: M,
}

/// The components that some system reads through [`LagCompensated`].
#[derive(Resource, Default)]
pub(crate) struct Compensated(pub(crate) Vec<ComponentId>);

/// Adds a component to [`Compensated`] when a system that reads it is initialized.
struct Chosen<C>(ComponentId, PhantomData<fn() -> C>);

impl<C: Component> FromWorld for Chosen<C> {
    fn from_world(world: &mut World) -> Self {
        let id = world.register_component::<C>();
        world.get_resource_or_init::<Compensated>().0.push(id);
        Self(id, PhantomData)
    }
}

/// Reads a tracked component as a player saw it, so that a shot hits what it was aimed at.
///
/// A server keeps the recent values of each component that a system reads this way. On a client, and for a host's
/// own player, the value is the one that is there now.
#[derive(SystemParam)]
pub struct LagCompensated<'w, 's, C: Component> {
    everstate: Res<'w, Everstate>,
    chosen: Local<'s, Chosen<C>>,
}

impl<C: Component> fmt::Debug for LagCompensated<'_, '_, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LagCompensated").finish_non_exhaustive()
    }
}

impl<C: Component> LagCompensated<'_, '_, C> {
    /// An entity's component as the player saw it when they gave this input. Its fields that are not tracked have their
    /// defaults.
    pub fn get<I: Send + Sync + 'static>(&self, input: &Input<I>, entity: Entity) -> Option<C> {
        self.at(input.0.seen_at, entity)
    }

    fn at(&self, time: Option<Duration>, entity: Entity) -> Option<C> {
        let seen = self.everstate.shared.with(|open| {
            let mut ids = open.shapes.all_ids(self.chosen.0).peekable();
            if ids.peek().is_none() {
                tracing::error!(
                    "`{}` has no past to read, since it is not tracked",
                    std::any::type_name::<C>()
                );
            }
            let mut steps = open.session.steps()?;
            ids.find_map(|id| open.component_fns[id.index()].seen(&mut steps, handle(entity), time))
        });
        Some(*seen??.downcast().ok()?)
    }
}
