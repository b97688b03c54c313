//! Tracks when an entity was made, which only the session keeps.

use bevy_ecs::prelude::*;
use everstate::session::{Patch, Session};

use crate::{Bevy, Stateful, component_fns::ComponentFns, ecs::raw::NewComponents};

/// When an entity with a key of the game's choosing was made. Only the session keeps this value.
#[derive(Component, Stateful, Debug, Default)]
#[stateful(name = "everstate:Birth", explicit, crate = crate)]
pub(super) struct Birth(#[persist] u64);

/// Keeps [`Birth`] off the entity, where the game could remove it.
pub(super) struct Births;

impl ComponentFns for Births {
    fn sweep(&mut self, _: &World, _: &mut Session<Bevy>) {}

    fn publish(&self, _: &World, _: EntityRef<'_>, _: &mut Session<Bevy>) {}

    fn patch(&self, _: &mut EntityWorldMut<'_>, patch: Patch<'_>, _: &mut NewComponents<'_>) {
        patch.apply::<_, Bevy>(&mut Birth::default());
    }

    fn remove(&self, _: &mut EntityWorldMut<'_>) {}

    fn singleton(&self, _: &mut World) -> Entity {
        unreachable!("`Birth` is no resource")
    }
}
