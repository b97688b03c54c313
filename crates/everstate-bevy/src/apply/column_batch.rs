//! Spawns many restored entities that are alike, with Bevy's batch operations.
//!
//! Nothing is noted of one before it arrives, since how it looks then decides whether it is reported.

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

/// Runs the commands of the game's observers, once the notes of the batch itself are taken back.
fn finish(world: &mut World, entities: &[Entity]) {
    world.resource_mut::<Touched>().take_back(entities);
    world.flush();
}

pub(super) fn reserve(world: &mut World, count: usize) -> Vec<Handle> {
    let entities = Vec::from_iter(world.spawn_batch(iter::repeat_n(Life::Stopped, count)));
    entities.into_iter().map(handle).collect()
}

pub(super) fn insert(world: &mut World, kind: &dyn ComponentFns, batch: Batch<'_>) {
    let entities = entities(batch.entities());
    kind.insert_all(world, &entities, batch);
    finish(world, &entities);
}

/// Says whether it could, which it cannot if the game has made some of them differ.
pub(super) fn arrive(
    world: &mut World,
    shapes: &mut Shapes,
    handles: &[Handle],
    marks: Marks,
    components: &[ComponentId],
) -> bool {
    let entities = entities(handles);
    // They are roots, and so start ahead of all that has been noted, which may hang from them.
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
        if let Some(mut life) = world.get_mut::<Life>(entity).filter(|it| **it == Life::Stopped) {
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
