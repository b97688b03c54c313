//! Keeps a scene entity, and the descendants that the level gave it, disabled until it has its saved state.

use bevy_ecs::{entity_disabling::Disabled, prelude::*};

use super::{relation::nearest_below, touched::Touched};
use crate::{Persistent, markers::Life, place::SceneId};

#[derive(Component)]
pub(crate) struct Dormant {
    /// Whether the entity stays disabled when it resumes, because the level or its record says so.
    pub(crate) is_disabled: bool,
}

/// Disables an entity, and those of its descendants that are not in play on their own account.
pub(crate) fn suspend(world: &mut World, root: Entity) {
    let mut waiting = vec![root];
    while let Some(entity) = waiting.pop() {
        let Ok(mut found) = world.get_entity_mut(entity) else {
            continue;
        };
        if !found.contains::<Dormant>() {
            let is_disabled = found.contains::<Disabled>();
            found.insert((Disabled, Dormant { is_disabled }));
        }
        let children = world.get::<Children>(entity).into_iter().flatten().copied();
        waiting.extend(children.filter(|&child| child != root && follows_parent(world, child)));
    }
}

fn follows_parent(world: &World, entity: Entity) -> bool {
    world.get::<SceneId>(entity).is_none()
        && !world.get::<Life>(entity).is_some_and(|life| life.is_in_world())
}

/// Suspends or resumes a child along with its new parent.
pub(crate) fn follow_parent(world: &mut World, entity: Entity) {
    let parent = world.get(entity).map(ChildOf::parent);
    match parent.is_some_and(|parent| world.get::<Dormant>(parent).is_some()) {
        _ if !follows_parent(world, entity) => {}
        true => suspend(world, entity),
        false => resume(world, entity),
    }
}

pub(crate) fn resume(world: &mut World, root: Entity) {
    let mut waiting = Vec::from_iter(world.get::<Dormant>(root).map(|_| root));
    while let Some(entity) = waiting.pop() {
        let Ok(mut found) = world.get_entity_mut(entity) else {
            continue;
        };
        match found.get::<Dormant>() {
            Some(Dormant { is_disabled: true }) => found.remove::<Dormant>(),
            Some(_) => found.remove::<(Dormant, Disabled)>(),
            None => continue,
        };
        world.resource_mut::<Touched>().entity(entity);
        let children = world.get::<Children>(entity).into_iter().flatten().copied();
        waiting.extend(children.filter(|&child| world.get::<SceneId>(child).is_none()));
    }
}

pub(crate) fn drop_placed_parts(world: &mut World, entity: Entity) {
    for part in nearest_below(world, entity, |part| world.get::<Persistent>(part).is_some()) {
        if world.get::<Dormant>(part).is_some() && world.get::<SceneId>(part).is_none() {
            let _ = world.try_despawn(part);
        }
    }
}
