//! How the game's poses and velocities are read and written.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use everstate::place::Pose;

use super::Touched;
use crate::{Persistent, Writable, interest::ancestors, kind::unfiltered, markers::Life};

type Get<T> = Arc<dyn Fn(EntityRef<'_>) -> Option<T> + Send + Sync>;
type Set<T> = Arc<dyn Fn(&mut EntityWorldMut<'_>, T) + Send + Sync>;
type MakeSweep<T> = Arc<dyn Fn(&mut World) -> Sweep<T> + Send + Sync>;

/// Shows each value that has changed since the world's last change tick, after its entity and that one's parent.
pub(super) type Sweep<T> = Box<dyn FnMut(&World, &mut dyn FnMut(Entity, Option<Entity>, T)) + Send>;

/// A value that lies in one of the game's components.
#[derive(Clone)]
pub(crate) struct Gauge<T> {
    pub(super) get: Get<T>,
    set: Set<T>,
    pub(super) sweep: MakeSweep<T>,
}

#[derive(Resource, Clone, Default)]
pub(crate) struct Gauges {
    pub(crate) pose: Option<Gauge<Pose>>,
    pub(crate) velocity: Option<Gauge<[f32; 3]>>,
    /// The entries that have the pose, if its component is tracked.
    pub(crate) pose_entries: &'static [&'static str],
}

impl<T: Copy + 'static> Gauge<T> {
    pub(crate) fn new<C: Writable + Default>(
        world: &mut World,
        get: impl Fn(&C) -> T + Send + Sync + 'static,
        set: impl Fn(&mut C, T) + Send + Sync + 'static,
    ) -> Self {
        world.init_resource::<Touched>();
        world.add_observer(|on: On<'_, '_, Remove<C>>, mut touched: ResMut<'_, Touched>| {
            touched.entity(on.entity);
        });
        let get = Arc::new(get);
        let swept = get.clone();
        Self {
            get: Arc::new(move |entity| entity.get().map(&*get)),
            set: Arc::new(move |entity, value| {
                if C::modify(entity, |component| set(component, value)).is_none() {
                    let mut component = C::default();
                    set(&mut component, value);
                    entity.insert(component);
                }
            }),
            sweep: Arc::new(move |world| {
                let mut changed =
                    unfiltered::<(Entity, Option<&ChildOf>, &C), (Changed<C>, With<Life>)>(world);
                let get = swept.clone();
                Box::new(move |world, show| {
                    for (entity, parent, it) in changed.iter(world) {
                        show(entity, parent.map(ChildOf::parent), get(it));
                    }
                })
            }),
        }
    }
}

impl Gauges {
    pub(super) fn pose_of(&self, entity: EntityRef<'_>) -> Option<Pose> {
        (self.pose.as_ref()?.get)(entity)
    }

    pub(super) fn velocity_of(&self, entity: EntityRef<'_>) -> Option<[f32; 3]> {
        (self.velocity.as_ref()?.get)(entity)
    }

    /// Where the space of this parent's children is, in that of the nearest persistent entity from it
    /// upwards, or else in the world. A record has no other space.
    pub(super) fn origin(&self, world: &World, parent: Option<Entity>) -> Pose {
        let parent =
            parent.filter(|_| self.pose.is_some()).and_then(|it| world.get_entity(it).ok());
        let line = parent.into_iter().flat_map(|it| [it].into_iter().chain(ancestors(world, it)));
        let poses = line.take_while(|it| !it.contains::<Persistent>());
        poses.filter_map(|it| self.pose_of(it)).fold(Pose::IDENTITY, |pose, it| it.apply(pose))
    }

    /// An entity's pose and velocity in the space of its record.
    pub(super) fn motion(
        &self,
        world: &World,
        entity: EntityRef<'_>,
    ) -> (Option<Pose>, Option<[f32; 3]>) {
        let origin = self.origin(world, entity.get().map(ChildOf::parent));
        let pose = self.pose_of(entity).map(|it| origin.apply(it));
        (pose, self.velocity_of(entity).map(|it| origin.turn(it)))
    }

    /// The reverse of [`motion`](Self::motion). What is right already keeps its bits.
    pub(super) fn set_motion(
        world: &mut World,
        entity: Entity,
        pose: Option<Pose>,
        velocity: Option<[f32; 3]>,
    ) {
        let (gauges, Ok(found)) = (world.resource::<Self>(), world.get_entity(entity)) else {
            return;
        };
        let back = gauges.origin(world, found.get().map(ChildOf::parent)).inverse();
        let (old_pose, old_velocity) = gauges.motion(world, found);
        let pose = pose.filter(|_| pose != old_pose).map(|it| back.apply(it));
        let velocity = velocity.filter(|_| velocity != old_velocity).map(|it| back.turn(it));
        Self::write(world, entity, pose, velocity);
    }

    /// Sets them in the space of its parent. An observer can despawn the entity at either step.
    pub(super) fn write(
        world: &mut World,
        entity: Entity,
        pose: Option<Pose>,
        velocity: Option<[f32; 3]>,
    ) {
        let gauges = world.resource::<Self>().clone();
        if let (Some((gauge, pose)), Ok(mut entity)) =
            (gauges.pose.zip(pose), world.get_entity_mut(entity))
        {
            (gauge.set)(&mut entity, pose);
        }
        if let (Some((gauge, velocity)), Ok(mut entity)) =
            (gauges.velocity.zip(velocity), world.get_entity_mut(entity))
        {
            (gauge.set)(&mut entity, velocity);
        }
    }
}

#[cfg(feature = "transform")]
pub(crate) mod transform {
    use bevy_transform::components::Transform;

    use super::Pose;

    pub(crate) const ENTRIES: [&str; 2] = ["Transform.translation", "Transform.rotation"];

    pub(crate) fn get(transform: &Transform) -> Pose {
        (transform.translation, transform.rotation).into()
    }

    pub(crate) fn set(transform: &mut Transform, pose: Pose) {
        (transform.translation, transform.rotation) = pose.into();
    }
}
