//! Which container each entity is in, and which containers the players need.

mod drift;
mod refusals;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    sync::Arc,
};

use self::{
    drift::Drift,
    refusals::{Refusals, is_finite, is_finite_pose},
};
use super::{
    containers::{Containers, Standing},
    players::Players,
};
use crate::{
    Handle,
    ledger::{Ledger, Sink, Slot, Tables},
    place::{Chunk, Container, Motion, Placement, Places, Pose, Span},
    world_state::WorldState,
};

#[derive(Debug, Default)]
pub(crate) struct Placing {
    /// The entities whose container may have changed.
    stale: Vec<Slot>,
    /// The roots that were in a container that is not here, when they were last looked at.
    strays: BTreeSet<Slot>,
    viewers: BTreeSet<Handle>,
    outlooks: BTreeMap<Handle, Outlook>,
    drift: Drift,
    refusals: Refusals,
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
        let span =
            position.filter(|_| is_on_grid).and_then(|position| tables.geography.around(position));
        Self { container, span }
    }

    fn containers(&self) -> impl Iterator<Item = Container> {
        let scope = self.container.scope();
        let chunks = self.span.into_iter().flat_map(Span::chunks);
        let chunks = chunks.map(|chunk| Container::of_chunk(scope, chunk));
        [Container::root().in_scope(scope), self.container.clone()].into_iter().chain(chunks)
    }
}

impl Placing {
    pub(crate) fn set_place(
        &mut self,
        world: &mut WorldState,
        entity: Handle,
        placement: &Placement,
    ) {
        let Some(slot) = placeable(world, entity) else {
            return;
        };
        if let Err(error) = placement.container.check() {
            let replacement =
                Placement { container: placement.container.storable(), ..placement.clone() };
            self.set_place(world, entity, &replacement);
            return self.refusals.refuse_place(entity, &placement.container, error, replacement);
        }
        self.refusals.accept_place(entity);
        match placement.is_viewer {
            true => self.viewers.insert(entity),
            false => self.viewers.remove(&entity),
        };
        let ledger = &mut world.ledger;
        let declared = Some(&placement.container).filter(|container| !container.is_root());
        if ledger.tables.placement(slot).declared.as_ref() != declared {
            ledger.placement_mut(slot).declared = declared.cloned();
            self.stale.push(slot);
        }
        let is_cargo = placement.is_cargo && !ledger.tables.relations(slot).is_player;
        let flags = (is_cargo, placement.is_server_driven);
        let old = ledger.tables.placement(slot);
        if (old.is_cargo, old.is_server_driven) != flags {
            let new = ledger.placement_mut(slot);
            (new.is_cargo, new.is_server_driven) = flags;
            ledger.touch_family(slot);
        }
    }

    #[inline]
    pub(crate) fn set_pose(&mut self, world: &mut WorldState, entity: Handle, pose: Option<Pose>) {
        let Some(slot) = placeable(world, entity) else {
            return edit_original(world, entity, |motion| motion.pose = pose);
        };
        let ledger = &mut world.ledger;
        let pose = pose.map(|pose| {
            if is_finite_pose(pose) { pose } else { self.refusals.refuse_pose(ledger, slot, pose) }
        });
        let (placement, geography) = (ledger.tables.placement(slot), &ledger.tables.geography);
        if placement.motion.pose != pose {
            let chunk = placement.container.as_ref().and_then(Container::as_chunk);
            let stays = chunk_keeps(geography, chunk, pose) == Some(true);
            self.stale.extend((geography.has_grid() && !stays).then_some(slot));
            let motion = Motion { pose, ..placement.motion };
            self.set_motion(ledger, slot, motion);
        }
    }

    #[inline]
    pub(crate) fn set_velocity(
        &mut self,
        world: &mut WorldState,
        entity: Handle,
        velocity: Option<[f32; 3]>,
    ) {
        let Some(slot) = placeable(world, entity) else {
            return edit_original(world, entity, |motion| motion.velocity = velocity);
        };
        let ledger = &mut world.ledger;
        let velocity = velocity.map(|velocity| match is_finite(velocity) {
            true => velocity,
            false => self.refusals.refuse_velocity(ledger, slot, velocity),
        });
        let motion = ledger.tables.placement(slot).motion;
        if motion.velocity != velocity {
            self.set_motion(ledger, slot, Motion { velocity, ..motion });
        }
    }

    #[inline]
    fn set_motion(&mut self, ledger: &mut Ledger, slot: Slot, motion: Motion) {
        let to_save = ledger.moved.len();
        ledger.set_motion(slot, motion);
        match ledger.moved.len() > to_save {
            true => self.drift.remove(slot),
            false => self.drift.add(slot),
        }
    }

    /// Makes this tick save each pose and velocity that has changed by less than its threshold.
    pub(crate) fn save_drift(&mut self, ledger: &mut Ledger) {
        ledger.moved.extend(self.drift.take());
    }

    /// Takes back, in the engine's world, each write since the last tick that cannot be saved.
    pub(crate) fn undo_refused_writes(&mut self, world: &mut WorldState, sink: &mut dyn Sink) {
        world.apply_moves();
        for (entity, Motion { pose, velocity }) in refusals::non_finite_motions(&world.ledger) {
            self.set_pose(world, entity, pose);
            self.set_velocity(world, entity, velocity);
        }
        let mut undone = self.refusals.undo_motions(world, sink);
        undone.extend(world.ledger.undo_refused_writes(sink));
        // An engine may have a scope's name in a field too, whose last good value could be the public world.
        undone.extend(self.refusals.undo_places(&world.ledger.tables, sink));
        world.announce_refusals(undone);
    }

    /// Schedules an entity's container to be recomputed.
    pub(super) fn mark_stale(&mut self, slot: Slot) {
        self.stale.push(slot);
    }

    pub(super) fn strays(&self) -> impl Iterator<Item = Slot> {
        self.strays.iter().copied()
    }

    pub(super) fn has_strays(&self) -> bool {
        !self.strays.is_empty()
    }

    pub(super) fn is_stray(&self, slot: Slot) -> bool {
        self.strays.contains(&slot)
    }

    pub(super) fn add_stray(&mut self, slot: Slot) {
        self.strays.insert(slot);
    }

    pub(super) fn remove_stray(&mut self, slot: Slot) {
        self.strays.remove(&slot);
    }

    pub(super) fn retain_strays(&mut self, keep: impl Fn(Slot) -> bool) {
        self.strays.retain(|&slot| keep(slot));
    }

    /// Brings each entity's container up to date with all that has been reported.
    pub(super) fn update(
        &mut self,
        world: &mut WorldState,
        containers: &mut Containers,
        players: &Players,
    ) {
        if !world.ledger.has_placements && !containers.leases().is_worker() {
            return;
        }
        world.apply_moves();
        let (mut stale, ledger) = (mem::take(&mut self.stale), &world.ledger);
        stale.extend(ledger.touches.iter().filter(|touch| touch.is_moved).map(|touch| touch.slot));
        stale.retain(|&slot| {
            ledger.tables.row(slot).marks.persistent && ledger.singleton_of(slot).is_none()
        });
        let (roots, others): (Vec<_>, Vec<_>) =
            stale.iter().partition(|&&slot| ledger.tables.holder(slot).is_none());
        for root in roots {
            self.place_root(world, containers, root);
        }
        for slot in others {
            let container =
                world.ledger.tables.placement(world.ledger.tables.outermost(slot)).container();
            put(&mut world.ledger, slot, container);
        }
        self.follow_viewers(world, containers, players);
    }

    fn place_root(&mut self, world: &mut WorldState, containers: &mut Containers, root: Slot) {
        let (placement, geography) =
            (world.ledger.tables.placement(root), &world.ledger.tables.geography);
        let (old, declared) =
            (placement.container(), placement.declared.clone().unwrap_or_default());
        let is_on_grid = geography.has_grid() && declared.id().is_empty();
        let chunk = old.as_chunk().filter(|_| is_on_grid && old.scope() == declared.scope());
        let pose = placement.motion.pose;
        let stays = placement.scene_id != 0 || chunk_keeps(geography, chunk, pose) == Some(true);
        let new = if stays {
            old.clone()
        } else {
            containers.shared(container_for(geography, declared, pose))
        };
        // If a chunk were loaded for whatever wanders into it, the whole world would end up loaded.
        if new != old && (chunk.is_none() || new.as_chunk().is_none()) {
            containers.want(&new, world.now);
        }
        if !containers.is_loaded(&new) && containers.standing(&new) != Standing::Here {
            self.strays.insert(root);
        }
        put(&mut world.ledger, root, new);
    }

    /// Detaches an entity from its ancestors that are leaving, without moving it in the world.
    pub(super) fn set_down(
        &mut self,
        world: &mut WorldState,
        slot: Slot,
        leaves: impl Fn(Slot) -> bool,
        sink: &mut dyn Sink,
    ) {
        let tables = &world.ledger.tables;
        let own = tables.placement(slot);
        let (mut frame, mut velocity, mut last) = (own.frame(), own.motion.velocity, slot);
        let mut is_in_world_space = false;
        for ancestor in tables.ancestors(slot).take_while(|&ancestor| leaves(ancestor)) {
            if tables.row(ancestor).marks.persistent && !is_in_world_space {
                let origin = tables.placement(ancestor).frame();
                (frame, velocity) =
                    (origin.apply(frame), velocity.map(|velocity| origin.pose.turn(velocity)));
            }
            is_in_world_space |= tables.placement(ancestor).is_linked;
            last = ancestor;
        }
        let motion = Motion { pose: own.motion.pose.map(|_| frame.pose), velocity };
        let scale =
            Some(frame.scale).filter(|&scale| motion.pose.is_some() && scale != own.frame().scale);
        let entity = tables.row(slot).handle;
        let parent = tables.relations(last).parent.filter(|_| !is_in_world_space);
        let declared = tables.placement(last).declared.clone().unwrap_or_default();
        sink.set_parent(entity, parent.map(|parent| tables.row(parent).handle));
        world.ledger.set_parent(slot, parent);
        if motion != Motion::default() {
            self.set_motion(&mut world.ledger, slot, motion);
            sink.set_motion(entity, motion.pose, motion.velocity);
        }
        if let Some(scale) = scale {
            world.set_scale(entity, scale);
            sink.set_scale(entity, scale);
        }
        if world.ledger.tables.holder(slot).is_none() {
            self.declare(world, slot, declared, sink);
        }
    }

    /// Moves a root whose container is being retired to the public world.
    pub(super) fn displace(&mut self, world: &mut WorldState, slot: Slot, sink: &mut dyn Sink) {
        self.declare(world, slot, Container::root(), sink);
        put(&mut world.ledger, slot, Container::root());
    }

    /// Puts a root in a container, as if the game had.
    fn declare(
        &mut self,
        world: &mut WorldState,
        slot: Slot,
        container: Container,
        sink: &mut dyn Sink,
    ) {
        let (entity, tables) = (world.handle(slot), &world.ledger.tables);
        let placement = Placement {
            container,
            is_cargo: tables.rides(slot),
            is_server_driven: tables.placement(slot).is_server_driven,
            is_viewer: self.viewers.contains(&entity),
        };
        sink.place(entity, &placement, true);
        self.set_place(world, entity, &placement);
        self.stale.push(slot);
    }

    #[cfg(feature = "files")]
    pub(super) fn forget_outlooks(&mut self) {
        self.outlooks.clear();
    }

    /// Tells the containers which of them the players and the viewers need.
    fn follow_viewers(
        &mut self,
        world: &WorldState,
        containers: &mut Containers,
        players: &Players,
    ) {
        let tables = &world.ledger.tables;
        self.viewers.retain(|&viewer| tables.present(viewer).is_some());
        let present = |entity: Handle| Some((entity, tables.present(entity)?));
        let viewers = self.viewers.iter().copied().filter_map(present);
        let viewers = viewers.filter(|&(_, slot)| tables.relations(slot).owner.is_some());
        let all = players.entities().filter_map(present).chain(viewers);
        let new =
            BTreeMap::from_iter(all.map(|(entity, slot)| (entity, Outlook::of(tables, slot))));
        let old = mem::take(&mut self.outlooks);
        for (_, outlook) in new.iter().filter(|&(entity, outlook)| old.get(entity) != Some(outlook))
        {
            for container in outlook.containers() {
                containers.come_near(container, world.now);
            }
        }
        for (_, outlook) in old.iter().filter(|&(entity, outlook)| new.get(entity) != Some(outlook))
        {
            for container in outlook.containers() {
                containers.leave_near(&container);
            }
        }
        self.outlooks = new;
    }
}

/// The container for an entity that the game has put in `declared`, at this pose.
pub(super) fn container_for(
    geography: &Places,
    declared: Container,
    pose: Option<Pose>,
) -> Container {
    let chunk = pose.and_then(|pose| geography.chunk_at(pose.position));
    match chunk.filter(|_| declared.id().is_empty()) {
        Some(chunk) => Container::of_chunk(declared.scope(), chunk),
        None => declared,
    }
}

/// Whether an entity at this pose is still in this chunk. Returns `None` unless both are known.
#[inline]
pub(super) fn chunk_keeps(grid: &Places, chunk: Option<Chunk>, pose: Option<Pose>) -> Option<bool> {
    Some(grid.keeps(chunk?, pose?.position))
}

#[inline]
fn placeable(world: &WorldState, entity: Handle) -> Option<Slot> {
    world.slot(entity).filter(|&slot| world.ledger.singleton_of(slot).is_none())
}

/// Changes where the level has put a scene entity, unless that has been in play.
fn edit_original(world: &mut WorldState, entity: Handle, edit: impl FnOnce(&mut Motion)) {
    let slot = world.scene_id(entity).and_then(|_| world.ledger.tables.slot(entity));
    let original = slot.and_then(|slot| world.ledger.placement_mut(slot).original.as_mut());
    if let Some(original) = original.filter(|original| !original.was_in_play) {
        edit(&mut Arc::make_mut(original).motion);
    }
}

/// Puts an entity in a container, with its descendants.
fn put(ledger: &mut Ledger, slot: Slot, container: Container) {
    let container = Some(container).filter(|container| !container.is_root());
    if ledger.tables.placement(slot).container == container {
        return;
    }
    let mut waiting = vec![slot];
    while let Some(slot) = waiting.pop() {
        ledger.set_container(slot, container.as_ref());
        ledger.moved.push(slot);
        let is_ordinary = |child: &Slot| ledger.tables.placement(*child).scene_id == 0;
        waiting.extend(ledger.children(slot).filter(is_ordinary));
    }
}
