//! Offers the session the entities that the level has placed.

use bevy_ecs::prelude::*;
use everstate::Role;

use super::Reporter;
use crate::{
    Everstate, Persistent,
    ecs::{
        accessors::Accessors,
        dormant, placement,
        relation::{ancestors, self_and_ancestors},
    },
    engine::handle,
    markers::Life,
    place::SceneId,
};

pub(super) fn install(world: &mut World) {
    world.add_observer(suspend);
}

fn suspend(on: On<'_, '_, Add<SceneId>>, info: Res<'_, Everstate>, mut commands: Commands<'_, '_>) {
    if info.role != Some(Role::Client) {
        let entity = on.entity;
        commands.queue(move |world: &mut World| dormant::suspend(world, entity));
    }
}

/// Offers the session an entity that the level has placed. Returns whether the entity is out of play.
pub(super) fn report(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) -> bool {
    let (found, id) = (world.entity(entity), handle(entity));
    let scene_id = found.get::<SceneId>().copied().filter(|_| found.contains::<Persistent>());
    let is_tracked = reporter.session.is_tracked(id);
    let Some(scene_id) = scene_id else {
        reporter.session.unplace_scene(id);
        return found.contains::<dormant::Dormant>() && !is_tracked;
    };
    if is_tracked && reporter.session.scene_id(id).is_some() {
        return false;
    }
    // The entity may have been given its `SceneId` after it was tracked.
    if is_tracked {
        reporter.session.untrack(id);
    }
    let named = self_and_ancestors(world, found).find_map(|above| above.get());
    let container = placement::container(world, found, named);
    let accessors = world.resource::<Accessors>();
    let in_world = accessors.pose().and_then(|accessor| {
        let above = ancestors(world, found).filter(|_| !accessors.is_global());
        Some(accessor.offset_of(above).apply(accessor.get(found)?).pose)
    });
    if reporter.session.place_scene(id, scene_id.0, &container, in_world) {
        let (frame, velocity) = accessors.motion(world, found);
        reporter.session.set_pose(id, frame.map(|frame| frame.pose));
        reporter.session.set_velocity(id, velocity);
        reporter.publish_components(world, found);
    } else {
        tracing::error!("{entity} stays disabled: its {scene_id:?} is 0 or is another entity's");
    }
    if is_tracked {
        Life::set(world, entity, Life::Outside);
    }
    true
}

/// Takes the `SceneId` off an entity in play that has been put below a persistent entity with none. Returns
/// the entity if it did.
pub(super) fn capture(
    world: &mut World,
    reporter: &Reporter<'_>,
    entity: Entity,
) -> Option<Entity> {
    let found = world.get_entity(entity).ok().filter(EntityRef::contains::<SceneId>)?;
    let anchor = ancestors(world, found).find(EntityRef::contains::<Persistent>)?;
    let is_taken = !anchor.contains::<SceneId>() && reporter.session.is_tracked(handle(entity));
    is_taken.then(|| world.entity_mut(entity).remove::<SceneId>().id())
}
