//! The types of input that an app tracks, and how each gets to the session and to entities.

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashMap;
use everstate::{ClientId, Value, session::Steps};

use super::{unfiltered, with_entity};
use crate::{
    Bevy, Owned, Owner,
    engine::handle,
    prediction::{Input, LocalInput},
};

/// What a type needs to be an input: `#[derive(Value, Default, Clone)]`.
pub trait InputValue: Value<Bevy> + Default + Clone + Send + Sync {}

impl<I: Value<Bevy> + Default + Clone + Send + Sync> InputValue for I {}

trait InputFns: Send + Sync {
    fn sample(&self, world: &mut World, steps: &mut Steps<'_, Bevy>);

    fn give(&mut self, world: &mut World, steps: &mut Steps<'_, Bevy>, is_authority: bool);
}

type Recipient<I> = (Entity, Option<&'static Owner>, Option<&'static mut Input<I>>);
type MayTakeInput<I> = Or<(With<Owner>, With<Owned>, With<Input<I>>)>;

struct Typed<I: InputValue>(QueryState<Recipient<I>, MayTakeInput<I>>);

impl<I: InputValue> InputFns for Typed<I> {
    fn sample(&self, world: &mut World, steps: &mut Steps<'_, Bevy>) {
        if let Some(mut local) = world.get_resource_mut::<LocalInput<I>>() {
            steps.sample(&mut local.bypass_change_detection().0);
        }
    }

    fn give(&mut self, world: &mut World, steps: &mut Steps<'_, Bevy>, is_authority: bool) {
        let (mut inputs, mut changes) = (HashMap::new(), Vec::new());
        for (entity, owner, own) in self.0.iter_mut(world) {
            let client = match is_authority {
                true => owner.map(|owner| owner.0),
                false => steps.takes_input(handle(entity)).then_some(ClientId::LOCAL),
            };
            let input = client.map(|client| {
                inputs.entry(client).or_insert_with(|| steps.input::<I>(client)).clone()
            });
            match (own, input) {
                (Some(mut own), Some(input)) => own.0 = input,
                (None, None) => {}
                (_, input) => changes.push((entity, input)),
            }
        }
        for (entity, input) in changes {
            with_entity(world, entity, |entity| match input {
                Some(input) => _ = entity.insert(Input(input)),
                None => _ = entity.remove::<Input<I>>(),
            });
        }
    }
}

#[derive(Resource, Default)]
pub(crate) struct Inputs(Vec<Box<dyn InputFns>>);

impl Inputs {
    pub(crate) fn add<I: InputValue>(world: &mut World) {
        world.init_resource::<LocalInput<I>>();
        let typed = Typed::<I>(unfiltered(world));
        world.get_resource_or_init::<Self>().0.push(Box::new(typed));
    }

    /// Gives the session this frame's input of the local player.
    pub(crate) fn sample(world: &mut World, steps: &mut Steps<'_, Bevy>) {
        Self::for_each(world, |world, fns| fns.sample(world, steps));
    }

    /// Gives each entity that takes an input the one for the running step, and takes it from the others.
    pub(crate) fn give(world: &mut World, steps: &mut Steps<'_, Bevy>, is_authority: bool) {
        Self::for_each(world, |world, fns| fns.give(world, steps, is_authority));
    }

    fn for_each(world: &mut World, mut visit: impl FnMut(&mut World, &mut dyn InputFns)) {
        if let Some(mut all) =
            world.get_resource_mut::<Self>().map(|mut own| std::mem::take(&mut own.0))
        {
            all.iter_mut().for_each(|fns| visit(world, &mut **fns));
            world.resource_mut::<Self>().0 = all;
        }
    }
}
