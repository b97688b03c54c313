//! Tracked types that are never on one of Bevy's entities: letters, and the times that only the session keeps.

use std::marker::PhantomData;

use bevy_ecs::prelude::*;
use everstate::session::{Patch, Session};

use crate::{Bevy, Stateful, component_fns::ComponentFns, ecs::raw::NewComponents};

/// When an entity with a key of the game's choosing was made.
#[derive(Component, Stateful, Debug, Default)]
#[stateful(name = "everstate:Birth", explicit, crate = crate)]
pub(super) struct Birth(#[persist] u64);

/// When an entity left play, by the world's clock, and whether its container left with it.
#[derive(Component, Stateful, Debug, Default)]
#[stateful(name = "everstate:LeftAt", explicit, crate = crate)]
pub(super) struct LeftAt(#[persist] u64, #[persist] bool);

/// Keeps a `T` off the entity, where the game could remove it.
pub(super) struct SessionOnly<T>(pub(super) PhantomData<fn() -> T>);

impl<T: Stateful<Bevy>> ComponentFns for SessionOnly<T> {
    fn sweep(&mut self, _: &World, _: &mut Session<Bevy>) {}

    fn publish(&self, _: &World, _: EntityRef<'_>, _: &mut Session<Bevy>) {}

    fn patch(&self, _: &mut EntityWorldMut<'_>, patch: Patch<'_>, _: &mut NewComponents<'_>) {
        patch.apply::<_, Bevy>(&mut T::default());
    }

    fn remove(&self, _: &mut EntityWorldMut<'_>) {}

    fn singleton(&self, _: &mut World) -> Entity {
        unreachable!("a type that only the session keeps is no resource")
    }
}
