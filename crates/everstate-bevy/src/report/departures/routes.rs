//! Tells by which of Bevy's routes an entity is being despawned.
//!
//! To an observer the routes look alike, except for the location of the call. Each location is found by
//! taking that route once in a scratch world, so nothing here depends on Bevy's file names or line numbers.

use bevy_ecs::{change_detection::MaybeLocation, prelude::*};

use crate::ecs::{raw, states};

#[derive(Resource, Debug)]
pub(super) struct Routes {
    /// `despawn_children` and `despawn_related`.
    with_siblings: MaybeLocation,
    /// `DespawnOnExit` and `DespawnOnEnter`.
    by_query: MaybeLocation,
    /// `DespawnWhen`, a despawn that spreads from a target to its sources, and the game's own `try_despawn`.
    by_attempt: MaybeLocation,
}

impl Routes {
    pub(super) fn find() -> Self {
        let mut world = World::new();
        let mut location = |despawn: fn(&mut Commands<'_, '_>, Entity, Entity)| {
            let parent = world.spawn_empty().id();
            let child = world.spawn(ChildOf(parent)).id();
            despawn(&mut world.commands(), parent, child);
            world.flush();
            let location = world.entities().entity_get_spawned_or_despawned_by(child);
            location.map(|location| location.expect("the entity has just been despawned"))
        };
        Self {
            with_siblings: location(|commands, parent, _| {
                _ = commands.entity(parent).despawn_children()
            }),
            by_query: location(|commands, _, _| {
                commands.despawn_all_where::<&ChildOf, ()>(|_| true)
            }),
            by_attempt: location(|commands, _, child| commands.entity(child).try_despawn()),
        }
    }

    /// Whether Bevy is despawning an entity for the state that it is scoped to.
    pub(super) fn is_by_state(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        caller: MaybeLocation,
    ) -> bool {
        // A later Bevy may pass its own caller on.
        let is_passed_on =
            || caller.into_option().is_some_and(|at| at.file().ends_with("state_scoped.rs"));
        let scope = match caller {
            _ if caller == self.by_query => "DespawnOn",
            _ if caller == self.by_attempt => "DespawnWhen",
            _ if is_passed_on() => "Despawn",
            _ => return false,
        };
        states::has_scope(world, entity, scope)
    }

    pub(super) fn is_with_siblings(&self, caller: MaybeLocation) -> bool {
        caller == self.with_siblings
    }

    /// The target from which a despawn has spread to an entity, if any. None spreads from a target that `is_withheld`.
    pub(super) fn spread_from(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        caller: MaybeLocation,
        is_withheld: impl Fn(Entity) -> bool,
    ) -> Option<Entity> {
        let mut targets =
            (caller == self.by_attempt).then(|| raw::linked_targets(world, entity))?;
        targets.find(|&target| world.get_entity(target).is_err() && !is_withheld(target))
    }
}
