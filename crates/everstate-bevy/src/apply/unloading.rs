//! Takes entities out of Bevy's world that go on existing elsewhere.
//!
//! An unload is not a deletion, and must not look like one. So each entity has `Detached` while its components
//! are removed, has none left for an `On<Despawn<T>>` observer, and takes no tracked entity along.

use bevy_ecs::{entity::EntityHashSet, prelude::*};

use crate::{
    Absent, Detached,
    ecs::{
        relation::{Relation, Relations, nearest_below},
        shape::List,
        untracked_order::UntrackedOrder,
        with_entity,
    },
    markers::{Life, Vacated},
};

/// Observers that answer each removal with an insert could go on for ever.
const MOST_CLEARINGS: usize = 8;

/// Prepares entities to be unloaded together, while they all still exist.
pub(crate) fn begin(world: &mut World, entities: &[Entity]) {
    for &entity in entities {
        Life::stop(world, entity, Life::Stopped);
    }
    for &entity in entities {
        with_entity(world, entity, |entity| _ = entity.insert_if_new(Detached));
    }
    let (relations, leaving) =
        (world.resource::<Relations>().clone(), EntityHashSet::from_iter(entities.iter().copied()));
    for list in List::all(&relations) {
        // A target that leaves with its sources keeps no ranks.
        for target in list
            .relation()
            .targets(world, entities)
            .into_iter()
            .filter(|target| !leaving.contains(target))
        {
            let sources = list.relation().sources_of(world, target);
            let members =
                UntrackedOrder::members(world, sources, |source| list.rank(world, source));
            UntrackedOrder::note(world, target, list.id(), &members);
        }
    }
    // Bevy would remove the entities from their lists one by one, and search the list for each.
    for relation in [&Relation::hierarchy()].into_iter().chain(relations.iter()) {
        for target in relation.targets(world, entities) {
            relation.withhold(&mut world.into(), target, |_, source| leaving.contains(&source));
        }
    }
}

/// Leaves an empty stand-in, which is still the target of the tracked relationships that name it.
pub(crate) fn vacate(world: &mut World, entity: Entity) {
    release(world, entity);
    let relations = world.resource::<Relations>().clone();
    // What an observer inserts in answer to a removal must not count as given to the stand-in.
    let mut is_empty = false;
    for _ in 0..MOST_CLEARINGS {
        with_entity(world, entity, |entity| {
            let has_sources =
                |relation: Relation| !(relation.sources)(entity.as_readonly()).is_empty();
            let targeted = relations.0.iter().filter(|tracked| has_sources(tracked.relation));
            let lists = Vec::from_iter(targeted.map(|tracked| tracked.list));
            is_empty = entity.archetype().component_count() <= lists.len();
            if lists.is_empty() {
                entity.clear();
            } else {
                let others = entity.archetype().iter_components().filter(|id| !lists.contains(id));
                entity.remove_by_ids(&Vec::from_iter(others));
            }
        });
        if is_empty {
            break;
        }
    }
    with_entity(world, entity, |entity| _ = entity.insert((Absent, Life::Stopped)));
    world.resource_mut::<Vacated>().note(entity);
}

pub(crate) fn despawn(world: &mut World, entity: Entity) {
    release(world, entity);
    with_entity(world, entity, |entity| _ = entity.clear());
    let _ = world.try_despawn(entity);
}

/// Despawns a client's copy of an entity that the game has despawned on the server.
pub(crate) fn destroy(world: &mut World, entity: Entity) {
    spare_children(world, entity);
    for relation in world.resource::<Relations>().clone().linked() {
        for source in relation.sources_of(world, entity) {
            if is_tracked(world, source) {
                with_entity(world, source, relation.unlink);
            }
        }
    }
    let _ = world.try_despawn(entity);
}

/// Despawns the untracked entities that would be despawned with this one, and spares the tracked ones.
fn release(world: &mut World, entity: Entity) {
    Life::stop(world, entity, Life::Stopped);
    spare_children(world, entity);
    with_entity(world, entity, |entity| _ = entity.insert_if_new(Detached));
    for relation in world.resource::<Relations>().clone().linked() {
        for source in relation.sources_of(world, entity) {
            if !is_tracked(world, source) {
                let _ = world.try_despawn(source);
            }
        }
    }
    with_entity(world, entity, |entity| _ = entity.despawn_children());
}

fn spare_children(world: &mut World, entity: Entity) {
    for child in nearest_below(world, entity, |child| is_tracked(world, child)).into_iter().rev() {
        with_entity(world, child, |child| _ = child.remove::<ChildOf>());
    }
}

fn is_tracked(world: &World, entity: Entity) -> bool {
    world.get::<Life>(entity).is_some_and(|life| life.is_in_world())
}
