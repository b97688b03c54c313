//! The few things that the plugin needs and that Bevy has no safe way to do.

#![expect(unsafe_code, reason = "each call has its argument beside it")]

use std::alloc::Layout;

use bevy_ecs::{
    bundle::{BundleScratch, BundleWriter},
    change_detection::MaybeLocation,
    component::ComponentId,
    event::EntityTrigger,
    prelude::*,
    ptr::OwningPtr,
    relationship::{RelationshipAccessor, RelationshipHookMode},
    world::{DeferredWorld, WorldId},
};
use smallvec::SmallVec;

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

/// Components of any types, which one entity is given in one insert. Each insert moves all of an entity's
/// components to another table, and Bevy's safe way to insert several needs their types to be known together.
pub(crate) struct NewComponents<'a> {
    writer: BundleWriter<'a>,
    world: WorldId,
    added: SmallVec<[ComponentId; 8]>,
}

impl NewComponents<'_> {
    /// Inserts the components that `fill` adds. They are dropped if the entity is gone by then.
    #[inline]
    pub(crate) fn insert(
        world: &mut World,
        entity: Entity,
        scratch: &mut BundleScratch,
        mode: RelationshipHookMode,
        fill: impl FnOnce(&mut World, &mut NewComponents<'_>),
    ) {
        let mut new =
            NewComponents { writer: scratch.writer(), world: world.id(), added: SmallVec::new() };
        fill(world, &mut new);
        assert_eq!(new.world, world.id(), "the world was replaced in the middle of an insert");
        if new.writer.is_empty() {
            return;
        }
        match world.get_entity_mut(entity) {
            // SAFETY: `writer` starts empty, and `add` takes only the ids of the world that this entity is in.
            Ok(mut entity) => unsafe {
                new.writer.write_with_relationship_hook_insert_mode(&mut entity, mode)
            },
            // SAFETY: as above, every id in the scratch is this world's.
            Err(_) => unsafe { scratch.manual_drop(world.components()) },
        }
    }

    /// Adds a component, whose type must be registered, unless one of that type has been added.
    #[inline]
    pub(crate) fn add<C: Component>(&mut self, world: &World, component: C) {
        assert!(self.world == world.id(), "a component is for the world that is being filled");
        let id = world.component_id::<C>().expect("a tracked component is registered");
        if self.added.contains(&id) {
            return;
        }
        self.added.push(id);
        // SAFETY: the id is that of `C` in this writer's world, and the pointer and the layout are those of a `C`.
        OwningPtr::make(component, |value| unsafe {
            self.writer.push_component_by_id(id, value, Layout::new::<C>())
        });
    }
}
