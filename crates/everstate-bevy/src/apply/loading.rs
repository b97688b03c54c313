//! Lets restored entities arrive without being reported back to the session that has just given them their state.

use bevy_ecs::prelude::*;
use everstate::session::Arrival;

use crate::{
    Absent, Persistent, Prefab, Replicated,
    ecs::{
        accessors::Accessors, archetypes::Shapes, existing, shape::ChildOrder, touched::Touched,
    },
    engine::entity,
    place::{Cargo, InContainer, ServerDriven},
};

/// Fixes the order in which the entities start, and stops noting those that are empty.
pub(super) fn begin(world: &mut World, entities: &[Entity]) {
    // An entity that was reserved has only its `Life`, and a stand-in is `Absent` besides.
    let is_empty = |found: &EntityRef<'_>| match found.archetype().component_count() {
        2 => found.contains::<Absent>(),
        count => count == 1,
    };
    let empty = Vec::from_iter(
        existing(world, entities.iter().copied()).filter(is_empty).map(|found| found.id()),
    );
    let mut touched = world.resource_mut::<Touched>();
    touched.reported.extend(entities);
    empty.into_iter().for_each(|entity| touched.begin_load(entity));
}

/// Whether a report of the entity would tell the session nothing that the sweeps will not. Its prefab, the
/// components that it requires and the game's observers may all have made it differ from its record.
pub(super) fn is_as_saved(world: &World, shapes: &mut Shapes, arrival: Arrival<'_>) -> bool {
    let Ok(found) = world.get_entity(entity(arrival.entity())) else {
        return false;
    };
    let (shape, components) = (shapes.of(found), arrival.components());
    let parent = found.get().map(ChildOf::parent);
    // A parent that lacks one of its child's markers changes the child's space and who sees it.
    let has_same_marks = |parent: EntityRef<'_>| {
        (parent.contains::<Persistent>(), parent.contains::<Replicated>())
            == (shape.marks.persistent, shape.marks.replicated)
    };
    shape.is_simple
        && arrival.is_new()
        && shape.marks == arrival.marks()
        && shape.tracked.len() == components.len()
        && components.iter().all(|id| shape.tracked.contains(id))
        && parent == arrival.parent().map(entity)
        && parent.map_or(!found.contains::<ChildOrder>(), |parent| world.get_entity(parent).is_ok_and(has_same_marks))
        && found.get().map(Prefab::name) == arrival.prefab()
        && found.get::<InContainer>().map(|named| &named.0) == arrival.container()
        && found.contains::<ServerDriven>() == arrival.is_server_driven()
        && found.contains::<Cargo>() == arrival.is_cargo()
        // Cargo needs its carriers' poses, which a report finds where the sweeps leave them out.
        && (!arrival.is_cargo() || world.resource::<Accessors>().reports_all())
}
