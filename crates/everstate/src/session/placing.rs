//! Which container each entity is in, and which containers the players need.

mod drift;
mod names;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};

use self::drift::Drift;
use super::{
    Session, Sink,
    containers::Standing,
    refusing::{is_finite, is_finite_pose},
};
use crate::{
    Handle,
    ledger::{Slot, Tables},
    place::{Container, Motion, Placement, Pose, Span},
};

#[derive(Debug, Default)]
pub(super) struct Placing {
    /// The entities whose container may have changed.
    pub(super) stale: Vec<Slot>,
    /// Roots that were in a container that is not here, when they were last looked at.
    pub(super) strays: BTreeSet<Slot>,
    viewers: BTreeSet<Handle>,
    outlooks: BTreeMap<Handle, Outlook>,
    drift: Drift,
}

/// What decides the containers that a player or a viewer needs.
#[derive(Debug, PartialEq)]
struct Outlook {
    container: Container,
    span: Option<Span>,
}

impl Outlook {
    fn of(tables: &Tables, slot: Slot) -> Self {
        let outermost = tables.outermost(slot);
        let placement = tables.placement(outermost);
        let container = match tables.row(slot).marks.persistent {
            true => tables.placement(slot).container(),
            false => placement.container.clone().or(placement.declared.clone()).unwrap_or_default(),
        };
        let position = placement.motion.pose.map(|pose| pose.position);
        let is_on_grid = container.id().is_empty() || container.as_chunk().is_some();
        let span = position.filter(|_| is_on_grid).and_then(|it| tables.geography.around(it));
        Self { container, span }
    }

    fn containers(&self) -> impl Iterator<Item = Container> {
        let scope = self.container.scope();
        let chunks = self.span.into_iter().flat_map(Span::chunks);
        let chunks = chunks.map(|chunk| Container::of_chunk(scope, chunk));
        [Container::root().in_scope(scope), self.container.clone()].into_iter().chain(chunks)
    }
}

impl<E> Session<E> {
    /// Says where a tracked entity belongs. Only a server or a host can. A container that fails its
    /// [check](Container::check) is refused, and the entity is in [another](Container::storable).
    pub fn set_place(&mut self, entity: Handle, placement: &Placement) {
        let Some(slot) = self.placeable(entity) else {
            return;
        };
        if let Err(error) = placement.container.check() {
            return self.refuse_place(entity, placement, error);
        }
        self.refusing.accept_place(entity);
        match placement.is_viewer {
            true => self.placing.viewers.insert(entity),
            false => self.placing.viewers.remove(&entity),
        };
        let declared = Some(&placement.container).filter(|it| !it.is_root());
        let (flags, placement) =
            ((placement.is_cargo, placement.is_server_driven), self.ledger.tables.placement(slot));
        if placement.declared.as_ref() != declared {
            self.ledger.placement_mut(slot).declared = declared.cloned();
            self.placing.stale.push(slot);
        }
        let placement = self.ledger.tables.placement(slot);
        let is_cargo = flags.0 && !self.ledger.tables.relations(slot).is_player;
        if (placement.is_cargo, placement.is_server_driven) != (is_cargo, flags.1) {
            let placement = self.ledger.placement_mut(slot);
            (placement.is_cargo, placement.is_server_driven) = (is_cargo, flags.1);
            self.ledger.touch_family(slot);
        }
    }

    /// Gives a tracked entity's pose, in the space of its nearest persistent ancestor or else of the
    /// world. One for which this is never called keeps the pose that its record had. A position or a
    /// rotation that is not finite is refused, and the last finite one stands.
    #[inline]
    pub fn set_pose(&mut self, entity: Handle, pose: Option<Pose>) {
        let Some(slot) = self.placeable(entity) else {
            return self.edit_original(entity, |motion| motion.pose = pose);
        };
        let pose =
            pose.map(|pose| if is_finite_pose(pose) { pose } else { self.refuse_pose(slot, pose) });
        let (placement, geography) =
            (self.ledger.tables.placement(slot), &self.ledger.tables.geography);
        if placement.motion.pose != pose {
            let chunk = placement.container.as_ref().and_then(Container::as_chunk);
            let stays =
                chunk.zip(pose).is_some_and(|(it, pose)| geography.keeps(it, pose.position));
            self.placing.stale.extend((geography.has_grid() && !stays).then_some(slot));
            self.set_motion(slot, Motion { pose, ..placement.motion });
        }
    }

    /// Like [`set_pose`](Self::set_pose), for its velocity.
    #[inline]
    pub fn set_velocity(&mut self, entity: Handle, velocity: Option<[f32; 3]>) {
        let Some(slot) = self.placeable(entity) else {
            return self.edit_original(entity, |motion| motion.velocity = velocity);
        };
        let velocity = velocity.map(|velocity| match is_finite(velocity) {
            true => velocity,
            false => self.refuse_velocity(slot, velocity),
        });
        let motion = self.ledger.tables.placement(slot).motion;
        if motion.velocity != velocity {
            self.set_motion(slot, Motion { velocity, ..motion });
        }
    }

    #[inline]
    fn set_motion(&mut self, slot: Slot, motion: Motion) {
        let to_save = self.ledger.moved.len();
        self.ledger.set_motion(slot, motion);
        match self.ledger.moved.len() > to_save {
            true => self.placing.drift.remove(slot),
            false => self.placing.drift.add(slot),
        }
    }

    /// Has this tick save each pose and velocity that has changed by less than its threshold.
    pub(super) fn save_drift(&mut self) {
        self.ledger.moved.extend(self.placing.drift.take());
    }

    /// The container that a persistent entity was in at the last tick, directly or inside another entity.
    /// A scene entity has one even while it is out of play.
    pub fn container(&self, entity: Handle) -> Option<Container> {
        let slot = self.ledger.tables.slot(entity).filter(|_| self.is_open_authority())?;
        let has_one = self.ledger.tables.row(slot).marks.persistent || self.ledger.is_dormant(slot);
        has_one.then(|| self.ledger.tables.placement(slot).container())
    }

    #[inline]
    fn placeable(&self, entity: Handle) -> Option<Slot> {
        let slot = self.slot(entity).filter(|_| self.role().is_authority())?;
        self.ledger.singleton_of(slot).is_none().then_some(slot)
    }

    /// Brings each entity's container up to date with all that has been reported.
    pub(super) fn survey(&mut self) {
        if !self.ledger.has_placements && self.workers.is_none() {
            return;
        }
        self.apply_moves();
        let mut stale = mem::take(&mut self.placing.stale);
        stale.extend(self.ledger.touches.iter().filter(|it| it.is_moved).map(|it| it.slot));
        let tables = &self.ledger.tables;
        stale.retain(|&it| {
            tables.row(it).marks.persistent && self.ledger.singleton_of(it).is_none()
        });
        let (roots, others): (Vec<_>, Vec<_>) =
            stale.iter().partition(|&&it| tables.holder(it).is_none());
        for root in roots {
            self.place_root(root);
        }
        for slot in others {
            let root = self.ledger.tables.outermost(slot);
            self.put(slot, self.ledger.tables.placement(root).container());
        }
        self.follow_viewers();
    }

    /// The container for an entity that the game has put in `declared`, at this pose.
    pub(super) fn container_for(&self, declared: Container, pose: Option<Pose>) -> Container {
        let chunk = pose.and_then(|pose| self.ledger.tables.geography.chunk_at(pose.position));
        match chunk.filter(|_| declared.id().is_empty()) {
            Some(chunk) => Container::of_chunk(declared.scope(), chunk),
            None => declared,
        }
    }

    fn place_root(&mut self, root: Slot) {
        let (placement, geography) =
            (self.ledger.tables.placement(root), &self.ledger.tables.geography);
        let (old, declared) =
            (placement.container(), placement.declared.clone().unwrap_or_default());
        let is_on_grid = geography.has_grid() && declared.id().is_empty();
        let chunk = old.as_chunk().filter(|_| is_on_grid && old.scope() == declared.scope());
        let new = match chunk.zip(placement.motion.pose) {
            _ if placement.scene_id != 0 => old.clone(),
            Some((chunk, pose)) if geography.keeps(chunk, pose.position) => old.clone(),
            _ => self.container_for(declared, placement.motion.pose),
        };
        // Were a chunk loaded for whatever wanders into it, the whole world would be in the end.
        if new != old && (chunk.is_none() || new.as_chunk().is_none()) {
            self.want(&new);
        }
        if self.standing(&new) != Standing::Here {
            self.placing.strays.insert(root);
        }
        self.put(root, new);
    }

    /// Puts an entity in a container, with all that hangs from it.
    pub(super) fn put(&mut self, slot: Slot, container: Container) {
        let container = Some(container).filter(|it| !it.is_root());
        if self.ledger.tables.placement(slot).container == container {
            return;
        }
        let mut waiting = vec![slot];
        while let Some(slot) = waiting.pop() {
            self.ledger.placement_mut(slot).container.clone_from(&container);
            self.ledger.moved.push(slot);
            let children = self.ledger.children(slot);
            waiting.extend(children.filter(|&it| self.ledger.tables.placement(it).scene_id == 0));
        }
    }

    /// Takes an entity that stays out of those of its ancestors that `leave`, and leaves it where it was.
    pub(super) fn set_down(
        &mut self,
        slot: Slot,
        leaves: impl Fn(Slot) -> bool,
        sink: &mut dyn Sink,
    ) {
        let tables = &self.ledger.tables;
        let own = tables.placement(slot);
        let (mut frame, mut velocity, mut last) = (own.frame(), own.motion.velocity, slot);
        let mut is_in_world_space = false;
        for ancestor in tables.ancestors(slot).take_while(|&it| leaves(it)) {
            if tables.row(ancestor).marks.persistent && !is_in_world_space {
                let origin = tables.placement(ancestor).frame();
                (frame, velocity) = (origin.apply(frame), velocity.map(|it| origin.pose.turn(it)));
            }
            is_in_world_space |= tables.placement(ancestor).is_linked;
            last = ancestor;
        }
        let motion = Motion { pose: own.motion.pose.map(|_| frame.pose), velocity };
        let scale =
            Some(frame.scale).filter(|&it| motion.pose.is_some() && it != own.frame().scale);
        let entity = tables.row(slot).handle;
        let parent = tables.relations(last).parent.filter(|_| !is_in_world_space);
        let declared = tables.placement(last).declared.clone().unwrap_or_default();
        sink.set_parent(entity, parent.map(|parent| tables.row(parent).handle));
        self.ledger.set_parent(slot, parent);
        if motion != Motion::default() {
            self.set_motion(slot, motion);
            sink.set_motion(entity, motion.pose, motion.velocity);
        }
        if let Some(scale) = scale {
            self.set_scale(entity, scale);
            sink.set_scale(entity, scale);
        }
        if self.ledger.tables.holder(slot).is_none() {
            self.declare(slot, declared, sink);
        }
    }

    /// Puts a root in a container, as if the game had.
    pub(super) fn declare(&mut self, slot: Slot, container: Container, sink: &mut dyn Sink) {
        let (entity, placement) =
            (self.ledger.tables.row(slot).handle, self.ledger.tables.placement(slot));
        let placement = Placement {
            container,
            is_cargo: self.ledger.tables.rides(slot),
            is_server_driven: placement.is_server_driven,
            is_viewer: self.placing.viewers.contains(&entity),
        };
        sink.place(entity, &placement, true);
        self.set_place(entity, &placement);
        self.placing.stale.push(slot);
    }

    #[cfg(feature = "files")]
    pub(super) fn forget_outlooks(&mut self) {
        self.placing.outlooks.clear();
        self.containers.near.clear();
    }

    fn follow_viewers(&mut self) {
        let tables = &self.ledger.tables;
        self.placing.viewers.retain(|&viewer| tables.present(viewer).is_some());
        let present = |&entity: &Handle| Some((entity, tables.present(entity)?));
        let viewers = self.placing.viewers.iter().filter_map(present);
        let viewers = viewers.filter(|&(_, slot)| tables.relations(slot).owner.is_some());
        let all = self.loads.players.keys().filter_map(present).chain(viewers);
        let new = BTreeMap::from_iter(all.map(|(entity, it)| (entity, Outlook::of(tables, it))));
        let old = mem::take(&mut self.placing.outlooks);
        for (_, outlook) in new.iter().filter(|&(entity, it)| old.get(entity) != Some(it)) {
            for container in outlook.containers() {
                self.want(&container);
                *self.containers.near.entry(container).or_default() += 1;
            }
        }
        for (_, outlook) in old.iter().filter(|&(entity, it)| new.get(entity) != Some(it)) {
            outlook.containers().for_each(|container| self.containers.leave_near(&container));
        }
        self.placing.outlooks = new;
    }
}
