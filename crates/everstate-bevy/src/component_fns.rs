//! What the plugin does with one tracked type, behind a trait so that the rest need not know types.

use std::{any::Any, time::Duration};

use bevy_ecs::{change_detection::Tick, prelude::*};
use everstate::{
    Handle,
    session::{DueHook, HookEvent, HookSite, Letters, Patch, Session, Steps},
};

use crate::{Bevy, ecs::raw::NewComponents};

pub(crate) trait ComponentFns: Send {
    /// Publishes what has changed since the world's last change tick.
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>);

    /// Publishes the entity's component if it has one, and reports its removal if not.
    fn publish(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>);

    /// Patches the entity's component, or adds it to `new` for the caller to insert.
    fn patch(&self, entity: &mut EntityWorldMut<'_>, patch: Patch<'_>, new: &mut NewComponents<'_>);

    fn remove(&self, entity: &mut EntityWorldMut<'_>);

    /// Sends a stand-in's component to the real entity, and returns whether it is one that can be sent.
    fn forward(&self, _: EntityRef<'_>, _: &mut Letters<'_, Bevy>, _is_required: bool) -> bool {
        false
    }

    /// Visits each entity whose component has changed since the world's last change tick, with the tick of the change.
    fn for_each_change(&mut self, _: &World, _: &mut dyn FnMut(Entity, Tick)) {}

    /// The entity's component as the session had it at this time.
    fn seen(
        &self,
        _: &mut Steps<'_, Bevy>,
        _: Handle,
        _: Option<Duration>,
    ) -> Option<Box<dyn Any>> {
        None
    }

    /// Whether the published value depends on the entity's ancestors.
    fn is_spatial(&self) -> bool {
        false
    }

    fn run_hook(&self, _: &mut World, _: &mut Session<Bevy>, _: DueHook) -> Option<HookEvent> {
        None
    }

    /// Tells the session that an event hook's listeners are about to run, or have run.
    fn bracket_event(&self, _: &World, _: &mut Session<Bevy>, _: HookSite, _is_over: bool) {}

    /// The entity of this resource, which is initialized if it is missing.
    fn singleton(&self, world: &mut World) -> Entity;

    /// If this is a resource of the open world, sets its tracked fields to their defaults.
    fn reset_singleton(&self, _: &mut World, _: &Session<Bevy>) {}
}
