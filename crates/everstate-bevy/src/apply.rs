//! The layer from the session to Bevy: applies what comes from a server or a store to Bevy's world.

mod loading;
mod order;
pub(crate) mod unloading;

use std::{any::Any, iter};

use bevy_ecs::{bundle::BundleScratch, prelude::*, relationship::RelationshipHookMode};
use everstate::{
    ClientId, Handle, Role,
    place::{Placement, Pose},
    session::{Arrival, ComponentId, Marks, Patch, Patches, Session, Sink},
};

use crate::{
    Absent, Bevy, Everstate, Owner, Persistent, Replicated,
    component_fns::ComponentFns,
    ecs::{
        accessors::{Accessors, Space},
        archetypes::Shapes,
        dormant, observers, placement,
        raw::NewComponents,
        relation::nearest_below,
        replaced::Replaced,
        rollback::{Rollbacks, Unborn},
        touched::Touched,
        with_entity,
    },
    engine::{entity, handle},
    markers::{Life, mark_owned},
    open_world::OpenWorld,
    place::{Cargo, SceneId},
    prediction::Predicted,
    prefab,
};

/// Inserts the bundle that a new entity is made with.
pub(crate) struct Contents(pub(crate) Box<dyn FnOnce(&mut EntityWorldMut<'_>) + Send + Sync>);

/// Runs `work` with a sink through which the session changes Bevy's world, and then sorts what arrived.
pub(crate) fn with_sink<R>(
    world: &mut World,
    open: &mut OpenWorld,
    work: impl FnOnce(&mut Session<Bevy>, &mut dyn Sink) -> R,
) -> R {
    let OpenWorld { session, component_fns, shapes, scratch, .. } = open;
    let result =
        work(session, &mut WorldSink { world, component_fns, shapes, scratch, marks_early: false });
    order::sort_arrivals(world);
    result
}

struct WorldSink<'a> {
    world: &'a mut World,
    component_fns: &'a [Box<dyn ComponentFns>],
    shapes: &'a mut Shapes,
    scratch: &'a mut BundleScratch,
    /// Whether the current load may insert an entity's markers with its components, since nothing observes them.
    marks_early: bool,
}

impl WorldSink<'_> {
    #[inline]
    fn with(&mut self, handle: Handle, change: impl FnOnce(&mut EntityWorldMut<'_>)) {
        with_entity(self.world, entity(handle), change);
    }

    /// Applies the patches that `patches` gives to its argument, and inserts the new components and any `marks` together.
    #[inline]
    fn apply(
        &mut self,
        handle: Handle,
        marks: Option<Marks>,
        patches: impl FnOnce(&mut dyn FnMut(Patch<'_>)),
        before_insert: impl FnOnce(&mut World),
    ) {
        let id = entity(handle);
        NewComponents::insert(
            self.world,
            id,
            self.scratch,
            RelationshipHookMode::Run,
            |world, new| {
                patches(&mut |patch| {
                    if self.shapes.is_rank(patch.component()) {
                        world.resource_mut::<Touched>().unsorted(id);
                    }
                    let fns = &self.component_fns[patch.component().index()];
                    with_entity(world, id, |entity| fns.patch(entity, patch, new));
                });
                if let Some((marks, Ok(found))) = marks.map(|marks| (marks, world.get_entity(id))) {
                    let present = self.shapes.of(found).marks;
                    if marks.persistent && !present.persistent {
                        new.add(world, Persistent);
                    }
                    if marks.replicated && !present.replicated {
                        new.add(world, Replicated);
                    }
                }
                before_insert(world);
            },
        );
    }

    /// Gives an entity that has all of its state its markers, and lets it start.
    fn mark(&mut self, handle: Handle, marks: Marks) {
        let Ok(mut found) = self.world.get_entity_mut(entity(handle)) else {
            return;
        };
        match found.get_mut() {
            Some(life) if *life == Life::Resource => return,
            Some(mut life) if *life == Life::Stopped => *life = Life::Arriving,
            _ => {}
        }
        let shape = self.shapes.of(found.as_readonly());
        if shape.is_simple && shape.marks == marks && marks != Marks::default() {
            return;
        }
        if !shape.is_simple {
            found.remove::<Absent>();
            Accessors::restore_scale(self.world, entity(handle));
            dormant::resume(self.world, entity(handle));
        }
        self.with(handle, |entity| match (marks.persistent, marks.replicated) {
            (true, true) => _ = entity.insert_if_new((Persistent, Replicated)),
            (true, false) => _ = entity.insert_if_new(Persistent),
            (false, _) => _ = entity.insert_if_new(Replicated),
        });
    }

    fn is_client(&self) -> bool {
        self.world.resource::<Everstate>().role == Some(Role::Client)
    }

    fn is_resource(&self, handle: Handle) -> bool {
        self.world.get(entity(handle)) == Some(&Life::Resource)
    }
}

impl Sink for WorldSink<'_> {
    fn reserve(&mut self) -> Handle {
        let entity = self.world.spawn(Life::Stopped).id();
        // Entities start in the order in which they were first noted, and a parent is reserved before its children.
        self.world.resource_mut::<Touched>().entity(entity);
        handle(entity)
    }

    fn reserve_all(&mut self, count: usize) -> Vec<Handle> {
        self.world.spawn_batch(iter::repeat_n(Life::Stopped, count)).map(handle).collect()
    }

    fn reserve_stand_in(&mut self) -> Handle {
        handle(self.world.spawn((Absent, Life::Stopped)).id())
    }

    fn begin_load(&mut self, handles: &[Handle]) {
        self.marks_early =
            !self.shapes.markers().iter().any(|&id| observers::is_observed(self.world, id));
        loading::begin(self.world, &Vec::from_iter(handles.iter().copied().map(entity)));
    }

    fn singleton(&mut self, component: ComponentId) -> Handle {
        handle(self.component_fns[component.index()].singleton(self.world))
    }

    fn exists(&self, handle: Handle) -> bool {
        self.world.get_entity(entity(handle)).is_ok()
    }

    fn instantiate(&mut self, handle: Handle, prefab: &str, is_hidden: bool) {
        prefab::restore(self.world, entity(handle), prefab);
        if is_hidden {
            self.hide(handle);
        }
        if self.world.get::<Children>(entity(handle)).is_none() {
            return;
        }
        let space = if self.is_client() { Space::Sent } else { Space::Saved };
        let is_duplicate = |entity: Entity| {
            let entity = self.world.entity(entity);
            space.has(entity) && entity.get() == Some(&Life::Outside)
        };
        for duplicate in nearest_below(self.world, entity(handle), is_duplicate) {
            let _ = self.world.try_despawn(duplicate);
        }
    }

    #[inline]
    fn patch(&mut self, handle: Handle, patch: Patch<'_>) {
        self.apply(handle, None, |apply| apply(patch), |_| {});
    }

    fn restore(&mut self, handle: Handle, patches: Patches<'_>) -> Vec<ComponentId> {
        let marks = patches.last_marks().filter(|_| self.marks_early && !self.is_resource(handle));
        let watch = |world: &mut World| Replaced::start(world, entity(handle));
        self.apply(handle, marks, |apply| patches.for_each(apply), watch);
        let replaced = Replaced::finish(self.world).into_iter();
        replaced.filter_map(|id| self.shapes.tracked_id(id)).collect()
    }

    fn is_observed(&self, component: ComponentId) -> bool {
        self.shapes.bevy_id(component).is_none_or(|id| observers::is_observed(self.world, id))
    }

    fn remove(&mut self, handle: Handle, component: ComponentId) {
        let fns = &self.component_fns[component.index()];
        self.with(handle, |entity| fns.remove(entity));
    }

    fn hide(&mut self, handle: Handle) {
        self.with(handle, |entity| _ = entity.remove::<Replicated>());
    }

    fn create(&mut self, handle: Handle, contents: Box<dyn Any + Send>) {
        if let Ok(contents) = contents.downcast::<Contents>() {
            self.with(handle, contents.0);
        }
    }

    fn arrive(&mut self, handle: Handle, marks: Marks) {
        self.world.resource_mut::<Touched>().entity(entity(handle));
        self.mark(handle, marks);
    }

    fn arrive_as(&mut self, arrival: Arrival<'_>) {
        let id = entity(arrival.entity());
        self.mark(arrival.entity(), arrival.marks());
        let is_as_saved = loading::is_as_saved(self.world, self.shapes, arrival);
        let mut touched = self.world.resource_mut::<Touched>();
        let was_unnoted = touched.end_load(id);
        if !(was_unnoted && is_as_saved) {
            touched.entity(id);
        }
        if was_unnoted && !is_as_saved {
            touched.moved(id);
        }
    }

    fn note_world_time(&mut self, time: std::time::Duration) {
        self.world.resource::<Everstate>().advance_world_time(time);
    }

    fn visit(&mut self, handle: Handle) {
        Life::set(self.world, entity(handle), Life::Stopped);
    }

    fn set_owner(&mut self, handle: Handle, owner: Option<ClientId>) {
        if self.is_client() {
            self.world.resource_mut::<Touched>().entity(entity(handle));
            return mark_owned(self.world, entity(handle), owner.is_some());
        }
        self.with(handle, |entity| match owner {
            Some(client) => _ = entity.insert(Owner(client)),
            None => _ = entity.remove::<Owner>(),
        });
    }

    fn set_predicted(&mut self, handle: Handle, is_predicted: bool) {
        self.with(handle, |entity| match is_predicted {
            true => _ = entity.insert_if_new(Predicted),
            false => _ = entity.remove::<Predicted>(),
        });
    }

    fn set_unborn(&mut self, handle: Handle, is_unborn: bool) {
        self.with(handle, |entity| match is_unborn {
            true => _ = entity.insert(Unborn),
            false => _ = entity.remove::<Unborn>(),
        });
    }

    fn replace(&mut self, old: Handle, new: Handle) {
        Rollbacks::replace(self.world, entity(old), entity(new));
    }

    fn set_parent(&mut self, handle: Handle, parent: Option<Handle>) {
        let parent = parent.filter(|&parent| self.exists(parent)).map(entity);
        self.with(handle, |entity| match parent {
            _ if entity.get().map(ChildOf::parent) == parent => {}
            Some(parent) => _ = entity.insert(ChildOf(parent)),
            None => _ = entity.remove::<ChildOf>(),
        });
        let Some(parent) = parent else {
            return;
        };
        self.world.resource_mut::<Touched>().unsorted(entity(handle));
        // A parent that is restored with its child has not arrived yet, but the child's pose is relative to it.
        let is_stopped = |entity| self.world.get(entity) == Some(&Life::Stopped);
        if !self.is_client() && is_stopped(entity(handle)) && is_stopped(parent) {
            with_entity(self.world, parent, |parent| _ = parent.insert_if_new(Persistent));
        }
    }

    fn place(&mut self, handle: Handle, placement: &Placement, is_root: bool) {
        placement::apply(self.world, entity(handle), placement, is_root);
    }

    fn make_cargo(&mut self, handle: Handle) {
        self.with(handle, |entity| _ = entity.insert_if_new(Cargo));
    }

    fn pose(&self, handle: Handle) -> Option<Pose> {
        let found = self.world.get_entity(entity(handle)).ok()?;
        self.world.resource::<Accessors>().motion(self.world, found).0.map(|frame| frame.pose)
    }

    fn set_motion(&mut self, handle: Handle, pose: Option<Pose>, velocity: Option<[f32; 3]>) {
        Accessors::set_motion(self.world, entity(handle), pose, velocity);
    }

    fn set_scale(&mut self, handle: Handle, scale: [f32; 3]) {
        Accessors::set_scale(self.world, entity(handle), scale);
    }

    fn suspend(&mut self, handle: Handle) {
        Life::stop(self.world, entity(handle), Life::Stopped);
        if self.world.get::<SceneId>(entity(handle)).is_none() {
            Life::set(self.world, entity(handle), Life::Outside);
        }
        self.with(handle, |entity| _ = entity.remove::<Owner>());
        dormant::suspend(self.world, entity(handle));
    }

    fn drop_placed_parts(&mut self, handle: Handle) {
        dormant::drop_placed_parts(self.world, entity(handle));
    }

    fn begin_unload(&mut self, handles: &[Handle]) {
        let entities = handles.iter().filter(|&&handle| !self.is_resource(handle));
        let entities = Vec::from_iter(entities.map(|&handle| entity(handle)));
        unloading::begin(self.world, &entities);
    }

    fn vacate(&mut self, handle: Handle) {
        if !self.is_resource(handle) {
            unloading::vacate(self.world, entity(handle));
        }
    }

    fn despawn(&mut self, handle: Handle) {
        if !self.is_resource(handle) {
            unloading::despawn(self.world, entity(handle));
        }
    }

    fn destroy(&mut self, handle: Handle) {
        if !self.is_resource(handle) {
            unloading::destroy(self.world, entity(handle));
        }
    }
}
