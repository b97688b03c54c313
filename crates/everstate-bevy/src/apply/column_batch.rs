//! Spawns many restored entities that are alike, with Bevy's batch operations.
//!
//! No entity is noted as touched before it arrives, since its components then decide whether it is reported.

use std::iter;

use bevy_ecs::prelude::*;
use everstate::{
    Handle,
    session::{Batch, ComponentId, Marks},
};

use crate::{
    Persistent, Replicated,
    component_fns::ComponentFns,
    ecs::{accessors::Accessors, archetypes::Shapes, shared_archetype, touched::Touched},
    engine::{entity, handle},
    markers::Life,
};

fn entities(handles: &[Handle]) -> Vec<Entity> {
    handles.iter().copied().map(entity).collect()
}

/// Drops the notes that the batch itself caused, and runs the commands of the game's observers.
fn finish(world: &mut World, entities: &[Entity]) {
    world.resource_mut::<Touched>().take_back(entities);
    world.flush();
}

pub(super) fn reserve(world: &mut World, count: usize) -> Vec<Handle> {
    world.spawn_batch(iter::repeat_n(Life::Stopped, count)).map(handle).collect()
}

pub(super) fn insert(world: &mut World, fns: &dyn ComponentFns, batch: Batch<'_>) {
    let entities = entities(batch.entities());
    fns.insert_all(world, &entities, batch);
    finish(world, &entities);
}

/// Marks the whole batch as arrived. Returns false if the game has made some of its entities differ.
pub(super) fn arrive(
    world: &mut World,
    shapes: &mut Shapes,
    handles: &[Handle],
    marks: Marks,
    components: &[ComponentId],
) -> bool {
    let entities = entities(handles);
    // The entities are roots, so they start before every noted entity, which may be their descendant.
    world.resource_mut::<Touched>().reported.extend(&entities);
    let mut is_as_saved = |world: &World| {
        shared_archetype(world, &entities).is_some() && {
            let first = world.entity(entities[0]);
            let shape = shapes.of(first);
            shape.is_plain
                && shape.tracked.len() == components.len()
                && components.iter().all(|id| shape.tracked.contains(id))
                && (marks.replicated || !shape.marks.replicated)
                && !world.resource::<Accessors>().has_motion(world, first)
        }
    };
    if !is_as_saved(world) {
        return false;
    }
    for &entity in &entities {
        if let Some(mut life) = world.get_mut::<Life>(entity).filter(|now| **now == Life::Stopped) {
            *life = Life::Arriving;
        }
    }
    let all = entities.iter().copied();
    match marks.replicated {
        true => world.insert_batch_if_new(all.zip(iter::repeat((Persistent, Replicated)))),
        false => world.insert_batch_if_new(all.zip(iter::repeat(Persistent))),
    }
    finish(world, &entities);
    // A marker can require more, and an observer of one can add more.
    if !is_as_saved(world) {
        let mut touched = world.resource_mut::<Touched>();
        entities.into_iter().for_each(|entity| touched.entity(entity));
    }
    true
}
