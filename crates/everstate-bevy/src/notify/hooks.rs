//! Runs change hooks: those that are due, and those of setters.

use std::{
    any::Any,
    panic::{self, AssertUnwindSafe},
};

use bevy_ecs::{event::EntityTrigger, prelude::*, system::SystemParam};
use everstate::{Notify, Stateful, session::HookEvent};

use crate::{
    Bevy, Everstate,
    engine::{entity, handle},
    info::{with_open_world, with_open_world_for_hooks},
    open_world::OpenWorld,
};

/// Lets a generated setter run its field's hook at once, instead of at the tick's sweep.
///
/// ```
/// # use {bevy_ecs::prelude::*, everstate_bevy::prelude::*};
/// #[derive(Component, Stateful, Default)]
/// struct Door {
///     #[sync(hook = creak)]
///     open: bool,
///     creaks: u32,
/// }
///
/// impl Door {
///     fn creak(&mut self) {
///         self.creaks += 1;
///     }
/// }
///
/// fn open_all(mut doors: Query<(Entity, &mut Door)>, mut hooks: Hooks) {
///     for (entity, mut door) in &mut doors {
///         door.set_open(true, hooks.of(entity));
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct Hooks<'w, 's> {
    everstate: Res<'w, Everstate>,
    commands: Commands<'w, 's>,
}

impl<'w, 's> Hooks<'w, 's> {
    /// What a setter takes, for a component of this entity.
    pub fn of(&mut self, entity: Entity) -> EntityHooks<'_, 'w, 's> {
        EntityHooks { hooks: self, entity: Some(entity) }
    }

    /// What a setter takes, for a resource.
    pub fn of_resource(&mut self) -> EntityHooks<'_, 'w, 's> {
        EntityHooks { hooks: self, entity: None }
    }
}

/// The last argument of a generated setter, from [`Hooks`].
///
/// A method hook has run when the setter returns. An event is triggered along with the system's
/// other commands.
pub struct EntityHooks<'a, 'w, 's> {
    hooks: &'a mut Hooks<'w, 's>,
    entity: Option<Entity>,
}

impl<T: Stateful<Bevy>> Notify<T, Bevy> for EntityHooks<'_, '_, '_> {
    fn notify(self, component: &mut T, index: usize) {
        let event = self.hooks.everstate.shared.with(|open| {
            let entity = self.entity.map(handle).or_else(|| open.session.singleton::<T>())?;
            open.session.notify(entity, index, component)
        });
        if let Some(event) = event.flatten() {
            self.hooks.commands.queue(move |world: &mut World| deliver(world, event));
        }
    }
}

struct Trigger(Box<dyn FnOnce(&mut World) + Send>);

#[doc(hidden)]
pub fn hook_event<E: for<'a> Event<Trigger<'a> = EntityTrigger>>(event: E) -> Box<dyn Any + Send> {
    Box::new(Trigger(Box::new(move |world| world.trigger(event))))
}

pub(crate) fn run_due(world: &mut World) {
    // Method hooks run back to back. Only an event's listeners need the session to be in the world.
    let run_until_event = |world: &mut World, open: &mut OpenWorld| loop {
        let hook = open.session.next_hook()?;
        let fns = &open.component_fns[hook.site().component().index()];
        if let Some(event) = fns.run_hook(world, &mut open.session, hook) {
            return Some(event);
        }
    };
    while let Some(Some(event)) = with_open_world_for_hooks(world, run_until_event) {
        deliver(world, event);
    }
}

fn deliver(world: &mut World, HookEvent { site, event, .. }: HookEvent) {
    let bracket = |world: &mut World, is_over| {
        with_open_world(world, |world, open| {
            // A setter's event can outlive its world, and the next may track other types.
            if open.session.is_tracked(site.entity()) {
                let fns = &open.component_fns[site.component().index()];
                fns.bracket_event(world, &mut open.session, site, is_over);
            }
        })
    };
    let Ok(trigger) = event.downcast::<Trigger>() else {
        let entity = entity(site.entity());
        return tracing::error!(
            "an event hook of {entity} was derived with `everstate`, not `everstate_bevy`"
        );
    };
    bracket(world, false);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        trigger.0(world);
        world.flush();
    }));
    bracket(world, true);
    outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
}
