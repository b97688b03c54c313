//! Ties a hecs world to a session. Nothing here knows the game.

use std::{any::Any, time::Duration};

use everstate::session::{
    ComponentId, DueHook, Marks, Patch, RegisterError, Registry, Session, Sink,
};
use everstate::{Handle, Stateful};
use hecs::{Component, Entity, EntityBuilder, EntityRef, World};

/// A world whose entities are tracked while they have a [`Marks`] component.
#[derive(Default)]
pub(crate) struct Hecs {
    pub(crate) world: World,
    pub(crate) registry: Registry<Self>,
    kinds: Vec<Kind>,
}

/// The type-erased functions for one tracked component type.
struct Kind {
    id: ComponentId,
    publish: fn(&mut Session<Hecs>, EntityRef<'_>, ComponentId),
    patch: fn(&mut World, Entity, Patch<'_>),
    remove: fn(&mut World, Entity),
    run_hook: fn(&mut Session<Hecs>, EntityRef<'_>, DueHook),
}

fn handle(entity: Entity) -> Handle {
    Handle { index: entity.id(), generation: (entity.to_bits().get() >> 32) as u32 }
}

pub(crate) fn entity(handle: Handle) -> Entity {
    let bits = u64::from(handle.generation) << 32 | u64::from(handle.index);
    Entity::from_bits(bits).unwrap_or(Entity::DANGLING)
}

everstate::entity_value!(Entity, engine = Hecs, to_handle = handle, from_handle = entity);

impl Hecs {
    /// Registers a component type. Call this once for each type, before the session opens.
    pub(crate) fn track<T: Stateful<Self> + Component>(&mut self) -> Result<(), RegisterError> {
        self.kinds.push(Kind {
            id: self.registry.register::<T>()?,
            publish: |session, entity, id| match entity.get::<&T>() {
                Some(value) => session.publish(handle(entity.entity()), id, &*value),
                None => session.remove(handle(entity.entity()), id),
            },
            patch: |world, entity, patch| {
                if patch.is_insert() && !world.satisfies::<&T>(entity) {
                    _ = world.insert_one(entity, T::default());
                }
                _ = world.get::<&mut T>(entity).map(|mut value| patch.apply::<T, Self>(&mut value));
            },
            remove: |world, entity| _ = world.remove_one::<T>(entity),
            run_hook: |session, entity, hook| {
                entity.get::<&mut T>().map(|mut value| session.run_hook(hook, &mut *value));
            },
        });
        Ok(())
    }

    /// hecs has no change detection, so this publishes everything and the session finds the changes.
    pub(crate) fn publish(&self, session: &mut Session<Self>) {
        session.retain(|handle| self.world.satisfies::<&Marks>(entity(handle)));
        for entity in &self.world {
            if let Some(marks) = entity.get::<&Marks>() {
                session.track(handle(entity.entity()), *marks);
                self.kinds.iter().for_each(|kind| (kind.publish)(session, entity, kind.id));
            }
        }
    }

    /// Applies what has arrived, and runs the hooks that are due. Returns whether there is more to apply.
    pub(crate) fn receive(&mut self, session: &mut Session<Self>, now: Duration) -> bool {
        let has_more = session.receive(now, self);
        while let Some(hook) = session.next_hook() {
            if let Ok(entity) = self.world.entity(entity(hook.site().entity())) {
                (self.kinds[hook.site().component().index()].run_hook)(session, entity, hook);
            }
        }
        has_more
    }
}

impl Sink for Hecs {
    fn reserve(&mut self) -> Handle {
        handle(self.world.spawn(()))
    }

    fn exists(&self, handle: Handle) -> bool {
        self.world.contains(entity(handle))
    }

    fn patch(&mut self, handle: Handle, patch: Patch<'_>) {
        (self.kinds[patch.component().index()].patch)(&mut self.world, entity(handle), patch);
    }

    fn remove(&mut self, handle: Handle, component: ComponentId) {
        (self.kinds[component.index()].remove)(&mut self.world, entity(handle));
    }

    fn create(&mut self, handle: Handle, contents: Box<dyn Any + Send>) {
        let mut builder = contents.downcast::<EntityBuilder>().expect("loads pass a builder");
        _ = self.world.insert(entity(handle), builder.build());
    }

    fn arrive(&mut self, handle: Handle, marks: Marks) {
        _ = self.world.insert_one(entity(handle), marks);
    }

    fn vacate(&mut self, handle: Handle) {
        if self.exists(handle) {
            self.world.spawn_at(entity(handle), ());
        }
    }

    fn despawn(&mut self, handle: Handle) {
        _ = self.world.despawn(entity(handle));
    }
}
