//! The two things that the plugin needs and that Bevy has no safe way to do.

#![expect(unsafe_code, reason = "each call has its argument beside it")]

use bevy_ecs::{
    change_detection::MaybeLocation, event::EntityTrigger, prelude::*,
    relationship::RelationshipAccessor, world::DeferredWorld,
};

/// Triggers an event from inside a hook, at once.
///
/// Bevy's safe way queues a command, which runs after a despawn has finished. A stop event would then
/// name an entity with nothing left to read, and that entity's own observers would be gone.
pub(crate) fn trigger_now<E: for<'a> Event<Trigger<'a> = EntityTrigger>>(
    world: &mut DeferredWorld<'_>,
    mut event: E,
) {
    // An event has no key until something observes it.
    if let Some(key) = world.event_key::<E>() {
        // SAFETY: `trigger_raw` requires that the key stand for `E`, and this world gave it for `E`.
        unsafe { world.trigger_raw(key, &mut event, &mut EntityTrigger, MaybeLocation::caller()) };
    }
}

/// The targets that an entity is despawned with, through relationships of any type, tracked or not.
pub(crate) fn linked_targets(world: &World, entity: EntityRef<'_>) -> impl Iterator<Item = Entity> {
    let ids = Vec::from_iter(entity.archetype().iter_components());
    ids.into_iter().filter_map(move |id| {
        let accessor = world.components().get_info(id)?.relationship_accessor()?;
        let &RelationshipAccessor::Relationship { entity_field_offset, linked_spawn: true, .. } =
            accessor
        else {
            return None;
        };
        let component = entity.get_by_id(id).ok()?;
        // SAFETY: the accessor is that of this very component, and Bevy guarantees that such a component
        // has an `Entity` at its offset. The shared borrow of the entity keeps that from being written.
        Some(unsafe { *component.byte_add(entity_field_offset).deref::<Entity>() })
    })
}
