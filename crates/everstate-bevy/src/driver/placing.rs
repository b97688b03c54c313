//! Tells the session where each entity is, and gives a restored one the components that say so.

use std::mem;

use bevy_ecs::{change_detection::Tick, entity_disabling::Disabled, prelude::*};
use everstate::{
    Role,
    place::{Container, Placement, Pose},
    session::Session,
};

use super::{
    gauges::{Gauges, Sweep},
    reconcile::nearest_below,
};
use crate::{
    Bevy, Everstate, Persistent, Replicated, Scope, Viewer,
    engine::handle,
    interest::ancestors,
    place::{Cargo, InContainer, SceneId, ServerDriven},
};

/// The plugin has disabled this scene entity, until it has its state.
#[derive(Component)]
struct Dormant;

pub(super) fn install(world: &mut World) {
    world.init_resource::<Gauges>();
    world.add_observer(
        |on: On<'_, '_, Add<SceneId>>,
         everstate: Res<'_, Everstate>,
         mut commands: Commands<'_, '_>| {
            if everstate.role != Some(Role::Client) {
                commands
                    .entity(on.entity)
                    .queue_silenced(|mut entity: EntityWorldMut<'_>| suspend(&mut entity));
            }
        },
    );
}

pub(super) fn suspend(entity: &mut EntityWorldMut<'_>) {
    if !entity.contains::<Disabled>() {
        entity.insert((Disabled, Dormant));
    }
}

pub(super) fn resume(entity: &mut EntityWorldMut<'_>) {
    if entity.contains::<Dormant>() {
        entity.remove::<(Disabled, Dormant)>();
    }
}

pub(crate) struct Placing {
    gauges: Gauges,
    poses: Option<Sweep<Pose>>,
    velocities: Option<Sweep<[f32; 3]>>,
    last_sweep: Tick,
}

impl Placing {
    pub(super) fn new(world: &mut World, has_grid: bool) -> Self {
        if has_grid && world.resource::<Gauges>().pose.is_none() {
            tracing::error!(
                "no entity is put in a chunk by its pose: a call to `app.place_by` is missing"
            );
        }
        let gauges = world.resource::<Gauges>().clone();
        Self {
            poses: gauges.pose.as_ref().map(|gauge| (gauge.sweep)(world)),
            velocities: gauges.velocity.as_ref().map(|gauge| (gauge.sweep)(world)),
            gauges,
            last_sweep: world.increment_change_tick(),
        }
    }

    /// Reports the poses and velocities that have changed.
    pub(super) fn sweep(&mut self, world: &mut World, session: &mut Session<Bevy>) {
        if !session.role().is_authority() || (self.poses.is_none() && self.velocities.is_none()) {
            return;
        }
        let last_sweep = mem::replace(&mut self.last_sweep, world.increment_change_tick());
        world.last_change_tick_scope(last_sweep, |world| {
            if let Some(sweep) = &mut self.poses {
                sweep(world, &mut |entity, pose| session.set_pose(handle(entity), Some(pose)));
            }
            if let Some(sweep) = &mut self.velocities {
                sweep(world, &mut |entity, it| session.set_velocity(handle(entity), Some(it)));
            }
        });
    }

    /// Reports an entity, and the persistent roots below it that are in its scope.
    pub(super) fn report(&self, world: &World, entity: Entity, session: &mut Session<Bevy>) {
        let Ok(found) = world.get_entity(entity) else {
            return;
        };
        self.report_one(world, found, session);
        if found.contains::<Children>() && !found.contains::<Persistent>() {
            for root in nearest_below(world, entity, |it| world.get::<Persistent>(it).is_some()) {
                self.report_one(world, world.entity(root), session);
            }
        }
    }

    /// Offers the session a scene entity that is not in play.
    pub(super) fn report_scene(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        id: SceneId,
        session: &mut Session<Bevy>,
    ) {
        let above = ancestors(world, entity).filter_map(|it| self.gauges.pose_of(it));
        let pose =
            self.gauges.pose_of(entity).map(|own| above.fold(own, |pose, it| it.apply(pose)));
        let named = [entity].into_iter().chain(ancestors(world, entity)).find_map(|it| it.get());
        if !session.place_scene(handle(entity.id()), id.0, &container(world, entity, named), pose) {
            tracing::error!(
                "{} stays disabled: its {id:?} is 0 or is another entity's, or its scope has no valid name",
                entity.id()
            );
        }
    }

    fn report_one(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let (id, mut placement) = (handle(entity.id()), Placement::default());
        if !session.is_tracked(id) {
            return;
        }
        placement.container = container(world, entity, entity.get());
        placement.is_cargo = entity.contains::<Cargo>();
        placement.is_server_driven = entity.contains::<ServerDriven>();
        placement.is_viewer = entity.contains::<Viewer>();
        session.set_place(id, &placement);
        if self.poses.is_some() {
            session.set_pose(id, self.gauges.pose_of(entity));
        }
        if self.velocities.is_some() {
            session.set_velocity(id, self.gauges.velocity_of(entity));
        }
    }
}

/// An entity is saved in the scope in which clients see it.
fn container(world: &World, entity: EntityRef<'_>, named: Option<&InContainer>) -> Container {
    let outermost = ancestors(world, entity).filter(|it| it.contains::<Replicated>()).last();
    let outermost = outermost.unwrap_or(entity);
    let scope = [outermost].into_iter().chain(ancestors(world, outermost)).find_map(|it| it.get());
    named.map(|it| it.0.clone()).unwrap_or_default().in_scope(scope.map_or("", Scope::name))
}

/// Gives an entity the components that it would be reported with. An observer can despawn it at each.
pub(super) fn apply(world: &mut World, entity: Entity, placement: &Placement, is_root: bool) {
    set(world, entity, placement.is_cargo.then_some(Cargo), |_, _| true);
    set(world, entity, placement.is_server_driven.then_some(ServerDriven), |_, _| true);
    if is_root {
        let container = &placement.container;
        let scope = Some(container.scope()).filter(|it| !it.is_empty()).map(Scope::new);
        let named = (!container.id().is_empty()).then(|| InContainer(container.clone()));
        put(world, entity, scope, named);
    }
}

pub(super) fn put(
    world: &mut World,
    entity: Entity,
    scope: Option<Scope>,
    named: Option<InContainer>,
) {
    set(world, entity, scope, Scope::eq);
    set(world, entity, named, InContainer::eq);
}

fn set<C: Component>(
    world: &mut World,
    entity: Entity,
    wanted: Option<C>,
    is_same: fn(&C, &C) -> bool,
) {
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        match (wanted, entity.get::<C>()) {
            (Some(wanted), Some(present)) if is_same(&wanted, present) => {}
            (Some(wanted), _) => _ = entity.insert(wanted),
            (None, Some(_)) => _ = entity.remove::<C>(),
            (None, None) => {}
        }
    }
}
