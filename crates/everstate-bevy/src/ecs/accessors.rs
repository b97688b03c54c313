//! How the game's poses and velocities are read and written, and in which space.
//!
//! A component gives its entity's pose in the space of the parent. A record and a client may lack that
//! parent, so each is given the pose in the space of the nearest ancestor that it does have.

use std::{any::Any, sync::Arc};

use bevy_ecs::{component::ComponentId, prelude::*};
use everstate::place::{Frame, Pose};

use super::{
    changes::ChangedWithParents,
    existing,
    relation::{ancestors, self_and_ancestors},
    shape::SavedScale,
    touched::Touched,
    with_entity,
};
use crate::{Persistent, Replicated, Writable, markers::Life, place::SceneId};

/// Visits each entity whose value has changed since the world's last change tick, with its parent and the value.
pub(crate) type Sweep<T> = Box<dyn FnMut(&World, &mut dyn FnMut(Entity, Option<Entity>, T)) + Send>;

trait Reach<T>: Send + Sync {
    fn get(&self, entity: EntityRef<'_>) -> Option<T>;
    fn set(&self, entity: &mut EntityWorldMut<'_>, value: T);
    fn read(&self, component: &dyn Any) -> Option<T>;
    fn write(&self, component: &mut dyn Any, value: T);
    fn sweep(self: Arc<Self>, world: &mut World) -> Sweep<T>;
}

type Setter<C, T> = Box<dyn Fn(&mut C, T) + Send + Sync>;

struct Functions<C, T> {
    get: Box<dyn Fn(&C) -> T + Send + Sync>,
    set: Setter<C, T>,
}

impl<C: Writable + Default, T: Copy + 'static> Reach<T> for Functions<C, T> {
    fn get(&self, entity: EntityRef<'_>) -> Option<T> {
        entity.get().map(&self.get)
    }

    fn set(&self, entity: &mut EntityWorldMut<'_>, value: T) {
        if C::modify(entity, |component| (self.set)(component, value)).is_none() {
            let mut component = C::default();
            (self.set)(&mut component, value);
            entity.insert(component);
        }
    }

    fn read(&self, component: &dyn Any) -> Option<T> {
        component.downcast_ref().map(&self.get)
    }

    fn write(&self, component: &mut dyn Any, value: T) {
        if let Some(component) = component.downcast_mut() {
            (self.set)(component, value);
        }
    }

    fn sweep(self: Arc<Self>, world: &mut World) -> Sweep<T> {
        let mut changed = ChangedWithParents::<C, With<Life>>::new(world);
        Box::new(move |world, visit| {
            changed.for_each(world, |entity, component, parent| {
                visit(entity, parent.map(ChildOf::parent), (self.get)(component))
            })
        })
    }
}

/// Reads and writes a value that is part of one of the game's components.
#[derive(Clone)]
pub(crate) struct Accessor<T> {
    component: ComponentId,
    reach: Arc<dyn Reach<T>>,
}

impl<T: Copy + 'static> Accessor<T> {
    pub(crate) fn new<C: Writable + Default>(
        world: &mut World,
        get: impl Fn(&C) -> T + Send + Sync + 'static,
        set: impl Fn(&mut C, T) + Send + Sync + 'static,
    ) -> Self {
        Touched::note_removals_of::<C>(world);
        let reach = Arc::new(Functions { get: Box::new(get), set: Box::new(set) });
        Self { component: world.register_component::<C>(), reach }
    }

    pub(crate) fn component(&self) -> ComponentId {
        self.component
    }

    pub(crate) fn get(&self, entity: EntityRef<'_>) -> Option<T> {
        self.reach.get(entity)
    }

    /// Does nothing if the entity is gone, since an observer can despawn it at any step.
    pub(crate) fn set(&self, world: &mut World, entity: Entity, value: T) {
        with_entity(world, entity, |entity| self.reach.set(entity, value));
    }

    pub(crate) fn sweep(&self, world: &mut World) -> Sweep<T> {
        self.reach.clone().sweep(world)
    }
}

/// The coordinate space of a pose: a record's or a client's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    /// The space of the nearest persistent ancestor, or else of the world.
    Saved,
    /// The space of the nearest replicated ancestor, or else of the world.
    Sent,
}

impl Space {
    pub(crate) fn has(self, entity: EntityRef<'_>) -> bool {
        match self {
            Self::Saved => entity.contains::<Persistent>(),
            Self::Sent => entity.contains::<Replicated>(),
        }
    }

    /// The space in which the session has an entity's fields.
    fn of_fields(entity: EntityRef<'_>) -> Self {
        if Self::Sent.has(entity) { Self::Sent } else { Self::Saved }
    }
}

/// The ancestors that lie between an entity's own space and another, the innermost first.
pub(crate) struct Offset<'a> {
    accessor: &'a Accessor<Frame>,
    pub(crate) frames: Vec<Frame>,
}

impl Accessor<Frame> {
    /// Moves and turns a component along every axis.
    pub(crate) fn displace(&self, component: &mut dyn Any) {
        if let Some(own) = self.reach.read(component) {
            let step = Pose { position: [7.0; 3], rotation: [0.1, 0.3, 0.3, 0.9] };
            self.reach.write(component, Frame::from(step).apply(own));
        }
    }

    pub(crate) fn offset_of<'w>(&self, passed: impl Iterator<Item = EntityRef<'w>>) -> Offset<'_> {
        let frames = passed.filter_map(|ancestor| self.get(ancestor));
        let frames = frames.filter(|&frame| frame != Frame::IDENTITY).collect();
        Offset { accessor: self, frames }
    }

    /// The offset from the space of this parent's children to `space`.
    pub(crate) fn offset(&self, world: &World, parent: Option<Entity>, space: Space) -> Offset<'_> {
        let line = existing(world, parent).flat_map(|parent| self_and_ancestors(world, parent));
        self.offset_of(line.take_while(|&ancestor| !space.has(ancestor)))
    }

    /// The offset to the space in which the session has the entity's fields, unless that is the entity's own.
    pub(crate) fn published_offset(
        &self,
        world: &World,
        entity: EntityRef<'_>,
    ) -> Option<Offset<'_>> {
        let parent = entity.get::<ChildOf>()?.parent();
        let offset = self.offset(world, Some(parent), Space::of_fields(entity));
        (!offset.frames.is_empty()).then_some(offset)
    }
}

pub(crate) fn is_finite(Frame { pose, scale }: &Frame) -> bool {
    pose.position.iter().chain(&pose.rotation).chain(scale).all(|part| part.is_finite())
}

impl Offset<'_> {
    pub(crate) fn apply(&self, local: Frame) -> Frame {
        self.frames.iter().fold(local, |frame, ancestor| ancestor.apply(frame))
    }

    /// The inverse of `apply`. Returns `None` if an ancestor is not finite, which no local frame can make up for.
    fn localize(&self, outer: Frame) -> Option<Frame> {
        let local =
            self.frames.iter().rev().fold(outer, |frame, ancestor| ancestor.localize(frame));
        self.frames.iter().all(is_finite).then_some(local)
    }

    pub(crate) fn turn(&self, velocity: [f32; 3]) -> [f32; 3] {
        self.frames.iter().fold(velocity, |velocity, ancestor| ancestor.pose.turn(velocity))
    }

    fn turn_back(&self, velocity: [f32; 3]) -> [f32; 3] {
        let back = self.frames.iter().rev().map(|ancestor| ancestor.pose.inverse());
        back.fold(velocity, |velocity, ancestor| ancestor.turn(velocity))
    }

    /// Gives a copy of a component the frame that the component has in the outer space.
    pub(crate) fn move_out(&self, component: &dyn Any, copy: &mut dyn Any) {
        if let Some(local) = self.accessor.reach.read(component) {
            self.accessor.reach.write(copy, self.apply(local));
        }
    }

    /// Runs `work` on a component that is moved to the outer space meanwhile. The component keeps its exact
    /// bits unless `work` moves it.
    pub(crate) fn outside(&self, component: &mut dyn Any, work: &mut dyn FnMut(&mut dyn Any)) {
        let reach = &self.accessor.reach;
        let Some(local) = reach.read(component) else {
            return work(component);
        };
        reach.write(component, self.apply(local));
        let before = reach.read(component);
        work(component);
        let after = reach.read(component);
        let moved = after.filter(|_| after != before);
        reach.write(component, moved.and_then(|outer| self.localize(outer)).unwrap_or(local));
    }
}

/// The components that say where an entity is.
#[derive(Resource, Clone, Default)]
pub(crate) struct Accessors {
    /// The accessor that the game gave to `place_by` or a variant of it.
    placed: Option<Accessor<Frame>>,
    /// Whether `placed` is in the space of the world, on a child too.
    is_global: bool,
    /// The accessor of `Transform`, once a world has tracked it.
    transform: Option<Accessor<Frame>>,
    pub(crate) velocity: Option<Accessor<[f32; 3]>>,
    /// The blob entries that contain the pose, if its component is tracked.
    pub(crate) pose_entries: &'static [&'static str],
    /// Whether the open world is an authority's. A client needs no offsets: it is sent all poses in its own space.
    is_authority: bool,
    /// Whether the open world is divided into chunks by its entities' poses.
    has_grid: bool,
}

impl Accessors {
    pub(crate) fn place_by(&mut self, accessor: Accessor<Frame>, entries: &'static [&'static str]) {
        (self.placed, self.pose_entries, self.is_global) = (Some(accessor), entries, false);
    }

    /// Declares that the component which the game places by is in the space of the world.
    pub(crate) fn make_global(&mut self) {
        self.is_global = true;
    }

    pub(crate) fn is_global(&self) -> bool {
        self.is_global
    }

    /// The frame of the nearest persistent ancestor, which a record's pose is relative to. Only for global poses.
    fn global_origin(&self, world: &World, entity: EntityRef<'_>) -> Frame {
        let above = ancestors(world, entity).filter(|&ancestor| Space::Saved.has(ancestor));
        let above = above.filter(|_| !entity.contains::<SceneId>());
        let mut frames = above.filter_map(|ancestor| self.placed.as_ref()?.get(ancestor));
        frames.next().unwrap_or(Frame::IDENTITY)
    }

    /// Prepares the accessors for a world that is about to open.
    pub(crate) fn open(
        world: &mut World,
        is_authority: bool,
        has_grid: bool,
        is_tracked: impl Fn(ComponentId) -> bool,
    ) {
        let mut accessors = world.resource_mut::<Self>();
        (accessors.is_authority, accessors.has_grid) = (is_authority, has_grid);
        cfg_select! {
            feature = "transform" => {
                let id = world.component_id::<bevy_transform::components::Transform>();
                if id.is_some_and(is_tracked) && world.resource::<Self>().transform.is_none() {
                    world.resource_mut::<Self>().transform = Some(transform::accessor(world));
                }
            }
            _ => { let _ = is_tracked; }
        }
    }

    /// The accessor of a record's pose. A tracked `Transform` serves if the game places by nothing.
    pub(crate) fn pose(&self) -> Option<&Accessor<Frame>> {
        self.placed.as_ref().or(self.transform.as_ref())
    }

    /// Like [`pose`](Self::pose), unless that is in the space of the world.
    pub(crate) fn local_pose(&self) -> Option<&Accessor<Frame>> {
        self.pose().filter(|_| !self.is_global)
    }

    /// Whether every entity's pose is reported. If not, only the poses that a record needs are.
    pub(crate) fn reports_all(&self) -> bool {
        self.has_grid || self.placed.is_some()
    }

    /// The accessor of each component that is in its parent's space, without duplicates.
    pub(crate) fn spatial(&self) -> impl Iterator<Item = &Accessor<Frame>> {
        let placed = self.placed.as_ref().map(Accessor::component);
        let transform = self.transform.iter().filter(move |own| Some(own.component) != placed);
        self.placed.iter().filter(|_| !self.is_global).chain(transform)
    }

    /// The accessor of a component, if that has to be published in another space than its own.
    pub(crate) fn rebasing(&self, component: ComponentId) -> Option<&Accessor<Frame>> {
        self.spatial().find(|accessor| self.is_authority && accessor.component == component)
    }

    /// An entity's frame and velocity in the space of its record.
    pub(crate) fn motion(
        &self,
        world: &World,
        entity: EntityRef<'_>,
    ) -> (Option<Frame>, Option<[f32; 3]>) {
        let velocity = self.velocity.as_ref().and_then(|accessor| accessor.get(entity));
        let Some(accessor) = self.pose() else {
            return (None, velocity);
        };
        if self.is_global {
            let origin = self.global_origin(world, entity);
            let velocity = velocity.map(|velocity| origin.pose.inverse().turn(velocity));
            return (accessor.get(entity).map(|own| origin.localize(own)), velocity);
        }
        let offset = accessor.offset(world, entity.get().map(ChildOf::parent), Space::Saved);
        (accessor.get(entity).map(|own| offset.apply(own)), velocity.map(|own| offset.turn(own)))
    }

    /// The reverse of [`motion`](Self::motion), except for the scale. A value that is already right is not rewritten.
    pub(crate) fn set_motion(
        world: &mut World,
        entity: Entity,
        pose: Option<Pose>,
        velocity: Option<[f32; 3]>,
    ) {
        let accessors = world.resource::<Self>().clone();
        let Ok(found) = world.get_entity(entity) else {
            return;
        };
        let (old_frame, old_velocity) = accessors.motion(world, found);
        let pose = pose.filter(|_| pose != old_frame.map(|frame| frame.pose));
        let mut velocity = velocity.filter(|_| velocity != old_velocity);
        if let Some(accessor) = accessors.placed.as_ref().filter(|_| accessors.is_global) {
            let origin = accessors.global_origin(world, found);
            velocity = velocity.map(|velocity| origin.pose.turn(velocity));
            if let Some(pose) = pose {
                accessor.set(world, entity, origin.apply(pose.into()));
            }
        } else if let Some(accessor) = accessors.pose() {
            let offset = accessor.offset(world, found.get().map(ChildOf::parent), Space::Saved);
            velocity = velocity.map(|velocity| offset.turn_back(velocity));
            velocity = velocity.filter(|velocity| velocity.iter().all(|part| part.is_finite()));
            if let Some(Frame { pose, .. }) = pose.and_then(|pose| offset.localize(pose.into())) {
                let own = accessor.get(found).unwrap_or(Frame::IDENTITY);
                accessor.set(world, entity, Frame { pose, ..own });
            }
        }
        if let Some((accessor, velocity)) = accessors.velocity.zip(velocity) {
            accessor.set(world, entity, velocity);
        }
    }

    /// Gives an entity the scale that it is to have in the space of its record.
    pub(crate) fn set_scale(world: &mut World, entity: Entity, scale: [f32; 3]) {
        if let Some(accessor) = world.resource::<Self>().local_pose().cloned()
            && let Some(own) = world.get_entity(entity).ok().and_then(|found| accessor.get(found))
            && let offset =
                accessor.offset(world, world.get(entity).map(ChildOf::parent), Space::Saved)
            && let Some(Frame { scale, .. }) = offset.localize(Frame { scale, ..own })
        {
            accessor.set(world, entity, Frame { scale, ..own });
        }
    }

    /// Gives a restored entity the scale that was saved for it apart from its fields.
    pub(crate) fn restore_scale(world: &mut World, entity: Entity) {
        if let Some(&SavedScale(scale)) = world.get(entity)
            && let Some(accessor) = world.resource::<Self>().pose().cloned()
            && let Some(own) = accessor.get(world.entity(entity))
        {
            accessor.set(world, entity, Frame { scale, ..own });
        }
    }
}

#[cfg(feature = "transform")]
pub(crate) mod transform {
    use bevy_ecs::world::World;
    use bevy_transform::components::Transform;

    use super::{Accessor, Frame};

    pub(crate) const ENTRIES: [&str; 2] = ["Transform.translation", "Transform.rotation"];

    pub(crate) fn accessor(world: &mut World) -> Accessor<Frame> {
        Accessor::new(world, get, |transform, frame| {
            (transform.translation, transform.rotation) = frame.pose.into();
            transform.scale = frame.scale.into();
        })
    }

    pub(crate) fn get(transform: &Transform) -> Frame {
        let pose = (transform.translation, transform.rotation).into();
        Frame { pose, scale: transform.scale.into() }
    }
}
