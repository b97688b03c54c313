//! Saves and sends whether an entity is `Disabled`.
//!
//! The game itself has disabled an entity only if neither the plugin nor a change of state has.

use bevy_ecs::{
    entity::EntityHashSet, entity_disabling::Disabled, prelude::*, world::DeferredWorld,
};
use everstate::session::{ComponentId, Letters, Patch, Session};

use crate::{
    Bevy,
    component_fns::ComponentFns,
    ecs::{
        dormant::Dormant, raw::NewComponents, relation::self_and_ancestors, shape::DisabledState,
        states, touched::Touched,
    },
    engine::handle,
};

/// The entities that are disabled for as long as the app is in some state.
#[derive(Resource, Default)]
struct Paused(EntityHashSet);

pub(super) fn install(world: &mut World) {
    let id = world.register_component::<Disabled>();
    world.init_resource::<Paused>();
    world.add_observer(move |on: On<'_, '_, Add<Disabled>>, mut world: DeferredWorld<'_>| {
        if is_paused_by_state(&world, world.entity(on.entity)) {
            world.resource_mut::<Paused>().0.insert(on.entity);
        } else {
            world.resource_mut::<Touched>().presence(on.entity, id);
        }
    });
    world.add_observer(|on: On<'_, '_, Remove<Disabled>>, mut paused: ResMut<'_, Paused>| {
        paused.0.remove(&on.entity);
    });
}

/// `DisableOnExit` and the like disable an entity's descendants with it.
fn is_paused_by_state(world: &World, entity: EntityRef<'_>) -> bool {
    let mut line = self_and_ancestors(world, entity);
    states::is_changing(world) && line.any(|above| states::has_scope(world, above, "Disable"))
}

pub(super) struct Disabling(pub(super) ComponentId);

impl ComponentFns for Disabling {
    /// There is nothing to sweep, since observers note each change.
    fn sweep(&mut self, _: &World, _: &mut Session<Bevy>) {}

    fn publish(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let is_disabled = match entity.get::<Dormant>() {
            Some(dormant) => dormant.is_disabled,
            None => {
                entity.contains::<Disabled>()
                    && !world.resource::<Paused>().0.contains(&entity.id())
            }
        };
        match is_disabled {
            true => session.publish(handle(entity.id()), self.0, &DisabledState),
            false => session.remove(handle(entity.id()), self.0),
        }
    }

    fn patch(
        &self,
        entity: &mut EntityWorldMut<'_>,
        patch: Patch<'_>,
        new: &mut NewComponents<'_>,
    ) {
        patch.apply::<_, Bevy>(&mut DisabledState);
        match entity.get_mut::<Dormant>() {
            Some(mut dormant) => dormant.is_disabled = true,
            None => new.add(entity.world(), Disabled),
        }
    }

    fn remove(&self, entity: &mut EntityWorldMut<'_>) {
        match entity.get_mut::<Dormant>() {
            Some(mut dormant) => dormant.is_disabled = false,
            None => _ = entity.remove::<Disabled>(),
        }
    }

    fn forward(
        &self,
        stand_in: EntityRef<'_>,
        letters: &mut Letters<'_, Bevy>,
        is_required: bool,
    ) -> bool {
        letters.forward_insert(handle(stand_in.id()), self.0, &DisabledState, is_required)
    }

    fn singleton(&self, _: &mut World) -> Entity {
        unreachable!("`Disabled` is no resource")
    }
}
