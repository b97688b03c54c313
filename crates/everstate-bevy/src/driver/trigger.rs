//! Triggers an event from inside an observer, at once.
//!
//! Bevy's safe way queues a command, which runs after a despawn has finished. A stop event would then
//! name an entity with nothing left to read, and that entity's own observers would be gone.

#![expect(unsafe_code, reason = "Bevy has no safe way to trigger at once from a `DeferredWorld`")]

use bevy_ecs::{
    change_detection::MaybeLocation, event::EntityTrigger, prelude::*, world::DeferredWorld,
};

pub(super) fn trigger_now<E: for<'a> Event<Trigger<'a> = EntityTrigger>>(
    world: &mut DeferredWorld<'_>,
    mut event: E,
) {
    // An event has no key until something observes it.
    if let Some(key) = world.event_key::<E>() {
        // SAFETY: `trigger_raw` requires that the key stand for `E`, and this world gave it for `E`.
        unsafe { world.trigger_raw(key, &mut event, &mut EntityTrigger, MaybeLocation::caller()) };
    }
}
