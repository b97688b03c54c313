//! Tells the session where each entity is.

use std::mem;

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_platform::collections::HashMap;
use everstate::{
    place::{Frame, Placement},
    session::Session,
};

use crate::{
    Bevy, Viewer,
    ecs::{
        accessors::{Accessors, Space, Sweep, is_finite},
        archetypes::Shapes,
        placement,
        relation::{ancestors, nearest_below},
        shape::SavedScale,
    },
    engine::handle,
    place::{Cargo, InContainer, SceneId, ServerDriven},
};

pub(super) struct Placing {
    accessors: Accessors,
    poses: Option<Sweep<Frame>>,
    velocities: Option<Sweep<[f32; 3]>>,
    /// Each mount: a parent that lacks a marker which one of its children has. The value is the frames that
    /// lay between its children and that marker's space at the last sweep.
    mounts: HashMap<(Entity, Space), Vec<Frame>>,
    /// The entities that are to be given another [`SavedScale`], or none.
    scales: Vec<(Entity, Option<SavedScale>)>,
    last_sweep: Tick,
    nowhere: Placement,
}

impl Placing {
    pub(super) fn new(world: &mut World) -> Self {
        let accessors = world.resource::<Accessors>().clone();
        if accessors.reports_all() && accessors.pose().is_none() {
            tracing::error!(
                "no entity is put in a chunk by its pose: a call to `app.place_by` is missing"
            );
        }
        Self {
            poses: accessors.pose().map(|accessor| accessor.sweep(world)),
            velocities: accessors.velocity.as_ref().map(|accessor| accessor.sweep(world)),
            accessors,
            mounts: HashMap::default(),
            scales: Vec::new(),
            last_sweep: world.increment_change_tick(),
            nowhere: Placement::default(),
        }
    }

    /// Reports the poses and velocities that have changed.
    pub(super) fn sweep(&mut self, world: &mut World, session: &mut Session<Bevy>) {
        if !session.role().is_authority() || (self.poses.is_none() && self.velocities.is_none()) {
            return;
        }
        let last_sweep = mem::replace(&mut self.last_sweep, world.increment_change_tick());
        world.last_change_tick_scope(last_sweep, |world| {
            let (mut children, is_global) = (Vec::new(), self.accessors.is_global());
            if let Some(sweep) = &mut self.poses
                && (self.accessors.reports_all() || session.has_poses())
            {
                sweep(world, &mut |entity, parent, frame| match parent {
                    _ if !(self.accessors.reports_all() || session.has_pose(handle(entity))) => {}
                    // A record has a child's pose relative to its parent, so that pose changes when either moves.
                    _ if is_global => {
                        children.push(entity);
                        let is_saved = |below| Space::Saved.has(world.entity(below));
                        children.extend(nearest_below(world, entity, is_saved));
                    }
                    Some(_) if !self.mounts.is_empty() => children.push(entity),
                    _ => {
                        session.set_pose(handle(entity), Some(frame.pose));
                        session.set_scale(handle(entity), frame.scale);
                    }
                });
            }
            if let Some(sweep) = &mut self.velocities {
                sweep(world, &mut |entity, parent, velocity| match parent {
                    Some(_) if is_global || !self.mounts.is_empty() => children.push(entity),
                    _ => session.set_velocity(handle(entity), Some(velocity)),
                });
            }
            for child in children {
                self.report_motion(world, world.entity(child), session);
            }
        });
        for (entity, scale) in mem::take(&mut self.scales) {
            placement::set(world, entity, scale, SavedScale::eq);
        }
    }

    /// Publishes the pending scales of entities that have since been despawned, and are to be kept.
    pub(super) fn publish_last_scales(
        &mut self,
        world: &World,
        shapes: &Shapes,
        session: &mut Session<Bevy>,
    ) {
        let Some(id) = shapes.tracked_id_of::<SavedScale>(world) else {
            return;
        };
        let gone = self.scales.extract_if(.., |(entity, _)| world.get_entity(*entity).is_err());
        for (entity, scale) in gone {
            match scale {
                Some(scale) => session.publish(handle(entity), id, &scale),
                None => session.remove(handle(entity), id),
            }
        }
    }

    /// The entities whose place has changed with that of an ancestor which a record or a client lacks.
    pub(super) fn moved_with_mounts(&mut self, world: &World) -> Vec<Entity> {
        let mut moved = Vec::new();
        self.mounts.retain(|&(mount, space), before| {
            let Some(children) = world.get::<Children>(mount) else {
                return false;
            };
            let now = mount_frames(&self.accessors, world, mount, space);
            if now != *before {
                *before = now;
                moved.extend(children);
            }
            !space.has(world.entity(mount))
        });
        moved
    }

    /// Like [`report`](Self::report), for an entity with no parent, no children and no component that
    /// declares its place.
    pub(super) fn report_plain(
        &mut self,
        world: &World,
        entity: EntityRef<'_>,
        session: &mut Session<Bevy>,
    ) {
        if session.is_tracked(handle(entity.id())) {
            session.set_place(handle(entity.id()), &self.nowhere);
            self.report_motion(world, entity, session);
        }
    }

    pub(super) fn report(
        &mut self,
        world: &World,
        entity: EntityRef<'_>,
        session: &mut Session<Bevy>,
    ) {
        let (id, mut placement) = (handle(entity.id()), Placement::default());
        if !session.is_tracked(id) {
            return;
        }
        let parent = entity.get().map(ChildOf::parent).and_then(|id| world.get_entity(id).ok());
        let is_saved_child =
            Space::Saved.has(entity) && parent.is_some_and(|up| Space::Saved.has(up));
        // A saved child is wherever its root is, so there is no need to look for that root.
        placement.container = match is_saved_child && !entity.contains::<SceneId>() {
            true => entity.get::<InContainer>().map(|named| named.0.clone()).unwrap_or_default(),
            false => placement::container(world, entity, entity.get()),
        };
        placement.is_cargo = entity.contains::<Cargo>();
        placement.is_server_driven = entity.contains::<ServerDriven>();
        placement.is_viewer = entity.contains::<Viewer>();
        session.set_place(id, &placement);
        for space in [Space::Saved, Space::Sent].into_iter().filter(|_| self.poses.is_some()) {
            if let Some(mount) = parent.filter(|&parent| space.has(entity) && !space.has(parent)) {
                let frames = || mount_frames(&self.accessors, world, mount.id(), space);
                self.mounts.entry((mount.id(), space)).or_insert_with(frames);
            }
        }
        self.report_motion(world, entity, session);
        // Cargo that is not in play is set down by the poses of all its ancestors.
        if !self.accessors.reports_all() && session.has_pose(id) {
            for carrier in ancestors(world, entity).filter(|&above| Space::Saved.has(above)) {
                if session.has_pose(handle(carrier.id())) {
                    break;
                }
                self.report_pose(world, carrier, session);
            }
        }
    }

    fn report_motion(&mut self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let id = handle(entity.id());
        if self.poses.is_some() {
            let restored = self.restored_frame(world, entity);
            let is_finite = restored.as_ref().is_none_or(is_finite);
            if self.accessors.reports_all()
                || (restored.is_some() && is_finite)
                || session.has_pose(id)
                || entity.contains::<Cargo>()
            {
                self.report_pose(world, entity, session);
            }
            let scale = restored.map(|frame| SavedScale(frame.scale));
            if is_finite && scale.as_ref() != entity.get() {
                self.scales.push((entity.id(), scale));
            }
        }
        if self.velocities.is_some() {
            session.set_velocity(id, self.accessors.motion(world, entity).1);
        }
    }

    /// Reports the pose of an entity that is about to be deleted.
    pub(super) fn report_last_pose(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        session: &mut Session<Bevy>,
    ) {
        let frame = self.accessors.motion(world, entity).0.filter(is_finite);
        if frame.is_some()
            && (self.accessors.reports_all() || session.has_pose(handle(entity.id())))
        {
            self.report_pose(world, entity, session);
        }
    }

    fn report_pose(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let (id, (frame, _)) = (handle(entity.id()), self.accessors.motion(world, entity));
        session.set_pose(id, frame.map(|frame| frame.pose));
        session.set_scale(id, frame.unwrap_or(Frame::IDENTITY).scale);
    }

    /// The frame that a load is to give a persistent entity, if its fields would give it another.
    fn restored_frame(&self, world: &World, entity: EntityRef<'_>) -> Option<Frame> {
        let parent = entity.get::<ChildOf>().filter(|_| Space::Saved.has(entity))?.parent();
        let accessor = self.accessors.local_pose()?;
        let own = accessor.get(entity)?;
        let published = accessor.published_offset(world, entity).map(|offset| offset.frames);
        // The level gives a scene entity its parent again.
        let (frames, restored) = match entity.contains::<SceneId>() {
            true => (Vec::new(), own),
            false => {
                let offset = accessor.offset(world, Some(parent), Space::Saved);
                let restored = offset.apply(own);
                (offset.frames, restored)
            }
        };
        (published.unwrap_or_default() != frames).then_some(restored)
    }
}

fn mount_frames(accessors: &Accessors, world: &World, mount: Entity, space: Space) -> Vec<Frame> {
    let offsets = accessors.spatial().map(|accessor| accessor.offset(world, Some(mount), space));
    offsets.flat_map(|offset| offset.frames).collect()
}
