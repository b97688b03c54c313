//! Keeps a scene entity, and what the level hangs from it, out of play until it has its state.

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate::Role;

use super::{Accessors, Touched, lifecycle, open_world::OpenWorld, placing};
use crate::{
    Everstate, Persistent,
    engine::handle,
    markers::Life,
    place::SceneId,
    relation::{ancestors, nearest_below},
};

#[derive(Component)]
pub(super) struct Dormant {
    /// Whether it is to stay disabled when it wakes, as the level or its record has it.
    pub(super) is_disabled: bool,
}

pub(super) fn install(world: &mut World) {
    world.add_observer(
        |on: On<'_, '_, Add<SceneId>>,
         everstate: Res<'_, Everstate>,
         mut commands: Commands<'_, '_>| {
            if everstate.role != Some(Role::Client) {
                let entity = on.entity;
                commands.queue(move |world: &mut World| suspend(world, entity));
            }
        },
    );
}

/// Disables an entity, and those of its descendants that are not in play on their own account.
pub(super) fn suspend(world: &mut World, root: Entity) {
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
        waiting.extend(children.filter(|&child| child != root && is_fixture(world, child)));
    }
}

pub(super) fn is_dormant(entity: EntityRef<'_>) -> bool {
    entity.contains::<Dormant>()
}

fn is_fixture(world: &World, entity: Entity) -> bool {
    world.get::<SceneId>(entity).is_none()
        && !world.get::<Life>(entity).is_some_and(|life| life.is_in_world())
}

/// A child that is given to a dormant entity sleeps with it.
pub(super) fn follow_parent(world: &mut World, entity: Entity) {
    let parent = world.get(entity).map(ChildOf::parent);
    match parent.is_some_and(|parent| world.get::<Dormant>(parent).is_some()) {
        _ if !is_fixture(world, entity) => {}
        true => suspend(world, entity),
        false => resume(world, entity),
    }
}

pub(super) fn resume(world: &mut World, root: Entity) {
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

pub(super) fn drop_placed_parts(world: &mut World, entity: Entity) {
    for part in nearest_below(world, entity, |it| world.get::<Persistent>(it).is_some()) {
        if world.get::<Dormant>(part).is_some() && world.get::<SceneId>(part).is_none() {
            let _ = world.try_despawn(part);
        }
    }
}

/// Offers the session an entity that the level has placed. Says whether it is out of play.
pub(super) fn report(world: &mut World, open: &mut OpenWorld, entity: Entity) -> bool {
    let (found, id) = (world.entity(entity), handle(entity));
    let scene_id = found.get::<SceneId>().copied().filter(|_| found.contains::<Persistent>());
    let is_tracked = open.session.is_tracked(id);
    let Some(scene_id) = scene_id else {
        open.session.unplace_scene(id);
        return is_dormant(found) && !is_tracked;
    };
    if is_tracked && open.session.scene_id(id).is_some() {
        return false;
    }
    // It may have been given its id late.
    if is_tracked {
        open.session.untrack(id);
    }
    let named = [found].into_iter().chain(ancestors(world, found)).find_map(|it| it.get());
    let (container, accessors) =
        (placing::container(world, found, named), world.resource::<Accessors>());
    let in_world = accessors.pose().and_then(|accessor| {
        let above = ancestors(world, found).filter(|_| !accessors.is_global());
        Some(accessor.offset_of(above).apply(accessor.get(found)?).pose)
    });
    if open.session.place_scene(id, scene_id.0, &container, in_world) {
        let (frame, velocity) = accessors.motion(world, found);
        open.session.set_pose(id, frame.map(|frame| frame.pose));
        open.session.set_velocity(id, velocity);
        let kinds = open.shapes.of(found).tracked.iter();
        kinds.for_each(|id| open.kinds[id.index()].publish(world, found, &mut open.session));
    } else {
        tracing::error!("{entity} stays disabled: its {scene_id:?} is 0 or is another entity's");
    }
    if is_tracked {
        lifecycle::set(world, entity, Life::Outside);
    }
    true
}

/// A scene entity in play that has been put into a persistent one is the level's no more. Gives it if so.
pub(super) fn capture(world: &mut World, open: &OpenWorld, entity: Entity) -> Option<Entity> {
    let found = world.get_entity(entity).ok().filter(EntityRef::contains::<SceneId>)?;
    let holder = ancestors(world, found).find(EntityRef::contains::<Persistent>)?;
    let is_taken = !holder.contains::<SceneId>() && open.session.is_tracked(handle(entity));
    is_taken.then(|| world.entity_mut(entity).remove::<SceneId>().id())
}
