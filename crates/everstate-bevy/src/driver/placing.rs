//! Tells the session where each entity is, and gives a restored one the components that say so.

use std::mem;

use bevy_ecs::{change_detection::Tick, entity::EntityHashMap, prelude::*};
use everstate::{
    place::{Container, Placement, Pose},
    session::Session,
};

use super::{
    gauges::{Gauges, Sweep},
    reconcile::nearest_below,
};
use crate::{
    Bevy, Persistent, Replicated, Scope, Viewer,
    engine::handle,
    interest::ancestors,
    place::{Cargo, InContainer, ServerDriven},
};

pub(crate) struct Placing {
    gauges: Gauges,
    poses: Option<Sweep<Pose>>,
    velocities: Option<Sweep<[f32; 3]>>,
    /// The parents of tracked entities that are not persistent, each with the [origin](Gauges::origin)
    /// that it gives its children.
    mounts: EntityHashMap<Pose>,
    last_sweep: Tick,
    nowhere: Placement,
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
            mounts: EntityHashMap::default(),
            last_sweep: world.increment_change_tick(),
            nowhere: Placement::default(),
        }
    }

    /// Reports the poses and velocities that have changed.
    pub(super) fn sweep(&mut self, world: &mut World, session: &mut Session<Bevy>) {
        if !session.role().is_authority() || (self.poses.is_none() && self.velocities.is_none()) {
            return;
        }
        self.follow_mounts(world, session);
        let last_sweep = mem::replace(&mut self.last_sweep, world.increment_change_tick());
        let origin = |parent: Option<Entity>| parent.and_then(|it| self.mounts.get(&it));
        world.last_change_tick_scope(last_sweep, |world| {
            if let Some(sweep) = &mut self.poses {
                sweep(world, &mut |entity, parent, pose| {
                    let pose = origin(parent).map_or(pose, |origin| origin.apply(pose));
                    session.set_pose(handle(entity), Some(pose));
                });
            }
            if let Some(sweep) = &mut self.velocities {
                sweep(world, &mut |entity, parent, velocity| {
                    let velocity = origin(parent).map_or(velocity, |origin| origin.turn(velocity));
                    session.set_velocity(handle(entity), Some(velocity));
                });
            }
        });
    }

    fn follow_mounts(&mut self, world: &World, session: &mut Session<Bevy>) {
        let mut moved = Vec::new();
        self.mounts.retain(|&mount, origin| {
            let children = world.get::<Children>(mount);
            let now = self.gauges.origin(world, Some(mount));
            moved.extend(children.filter(|_| mem::replace(origin, now) != now));
            children.is_some()
        });
        for child in moved.into_iter().flatten().filter_map(|&it| world.get_entity(it).ok()) {
            self.report_motion(world, child, session);
        }
    }

    /// Reports an entity, and the persistent roots below it that are in its scope.
    pub(super) fn report(&mut self, world: &World, entity: Entity, session: &mut Session<Bevy>) {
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

    /// Like [`report`](Self::report), for an entity with no family and nothing that says where it belongs.
    pub(super) fn report_plain(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        session: &mut Session<Bevy>,
    ) {
        if session.is_tracked(handle(entity.id())) {
            session.set_place(handle(entity.id()), &self.nowhere);
            self.report_motion(world, entity, session);
        }
    }

    fn report_one(&mut self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let (id, mut placement) = (handle(entity.id()), Placement::default());
        if !session.is_tracked(id) {
            return;
        }
        placement.container = container(world, entity, entity.get());
        placement.is_cargo = entity.contains::<Cargo>();
        placement.is_server_driven = entity.contains::<ServerDriven>();
        placement.is_viewer = entity.contains::<Viewer>();
        session.set_place(id, &placement);
        let parent = entity.get().map(ChildOf::parent).filter(|_| self.poses.is_some());
        if let Some(mount) = parent.filter(|&it| world.get::<Persistent>(it).is_none()) {
            self.mounts.entry(mount).or_insert_with(|| self.gauges.origin(world, parent));
        }
        self.report_motion(world, entity, session);
    }

    fn report_motion(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        if self.poses.is_none() && self.velocities.is_none() {
            return;
        }
        let (pose, velocity) = self.gauges.motion(world, entity);
        if self.poses.is_some() {
            session.set_pose(handle(entity.id()), pose);
        }
        if self.velocities.is_some() {
            session.set_velocity(handle(entity.id()), velocity);
        }
    }
}

/// An entity is saved in the scope in which clients see it.
pub(super) fn container(
    world: &World,
    entity: EntityRef<'_>,
    named: Option<&InContainer>,
) -> Container {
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
        put(world, entity, &placement.container);
    }
}

pub(super) fn put(world: &mut World, entity: Entity, container: &Container) {
    let scope = Some(container.scope()).filter(|it| !it.is_empty()).map(Scope::new);
    let named = (!container.id().is_empty()).then(|| InContainer(container.clone()));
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
