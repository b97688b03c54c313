//! Applies updates from a server or a store to the engine's world.

use std::any::Any;

use super::{FieldError, Incoming, Ledger, Marks, Overlay, Patch, Patches, Slot, Source};
use crate::{
    ClientId, Handle,
    place::{Container, Placement, Pose},
    schema::{ComponentId, FieldId},
};

/// An engine's world, as a session changes it.
///
/// The game may have despawned any entity since the last tick. A call about such an entity must do nothing.
///
/// The methods with a default body report things that an engine need not keep, such as owners and parents. A
/// later release adds only methods of that kind. The [crate's page](crate#without-bevy) has an example.
pub trait Sink {
    /// Spawns an empty entity.
    fn reserve(&mut self) -> Handle;

    /// Spawns empty entities.
    fn reserve_all(&mut self, count: usize) -> Vec<Handle> {
        (0..count).map(|_| self.reserve()).collect()
    }

    /// Spawns a [stand-in](Self::vacate) for an entity that is elsewhere.
    fn reserve_stand_in(&mut self) -> Handle {
        let entity = self.reserve();
        self.vacate(entity);
        entity
    }

    /// Called before these entities are given their saved state together. Each comes before its children, and
    /// [arrives](Self::arrive_as) afterwards.
    fn begin_load(&mut self, entities: &[Handle]) {
        let _ = entities;
    }

    /// Returns the entity that stores a singleton. It is called again if the game may have removed the singleton.
    fn singleton(&mut self, component: ComponentId) -> Handle {
        let _ = component;
        self.reserve()
    }

    /// Whether the entity is still in the world.
    fn exists(&self, entity: Handle) -> bool;

    /// Gives the entity whatever it lacks of the prefab with this name, before its state is applied. Tracked
    /// entities that the prefab would spawn with it are left out, since they arrive separately. If
    /// `is_hidden`, the entity stays unreplicated, whatever the prefab says.
    fn instantiate(&mut self, entity: Handle, prefab: &str, is_hidden: bool) {
        let _ = (entity, prefab, is_hidden);
    }

    /// Calls [`Patch::apply`] on the entity's component. If the entity lacks it and the patch
    /// [is an insert](Patch::is_insert), applies it to a default value and inserts that.
    fn patch(&mut self, entity: Handle, patch: Patch<'_>);

    /// Like [`patch`](Self::patch), for several of an entity's saved components. An engine that can insert them
    /// at once does so here.
    ///
    /// Returns the entity's components that the game's observers have inserted anew meanwhile. Those that had
    /// been restored are then patched again, so that a starting value never replaces a saved one.
    fn restore(&mut self, entity: Handle, patches: Patches<'_>) -> Vec<ComponentId> {
        patches.for_each(|patch| self.patch(entity, patch));
        Vec::new()
    }

    /// Whether inserting a component may run the game's code, which may read or add others and follow references.
    /// If not, a load is free to insert it later, and together with others.
    fn is_observed(&self, component: ComponentId) -> bool {
        let _ = component;
        true
    }

    /// Removes a component.
    fn remove(&mut self, entity: Handle, component: ComponentId);

    /// Gives a new entity what the game passed to [`Load::or_create`](crate::session::Load::or_create).
    fn create(&mut self, entity: Handle, contents: Box<dyn Any + Send>);

    /// Called once the entity has all of its state. From then on it is tracked with these marks.
    fn arrive(&mut self, entity: Handle, marks: Marks) {
        let _ = (entity, marks);
    }

    /// Like [`arrive`](Self::arrive), on a server or a host, with what the session knows of the entity. The
    /// adapter need not report an entity of which all that is still true.
    fn arrive_as(&mut self, arrival: Arrival<'_>) {
        self.arrive(arrival.entity(), arrival.marks());
    }

    /// Called with the [world's time](crate::session::Session::world_time) before saved entities are spawned, since the
    /// engine's callbacks cannot ask the session for it.
    fn note_world_time(&mut self, time: std::time::Duration) {
        let _ = time;
    }

    /// Called after an entity has [arrived](Self::arrive_as) only for its [letters](crate::session::Letters::next).
    /// It leaves again at the coming tick, or else arrives once more, so the game need not hear that it has come.
    fn visit(&mut self, entity: Handle) {
        let _ = entity;
    }

    /// Sets the entity's owner. A client is told only of its own ownership, as [`ClientId::LOCAL`].
    fn set_owner(&mut self, entity: Handle, owner: Option<ClientId>) {
        let _ = (entity, owner);
    }

    /// Sets the entity's parent.
    fn set_parent(&mut self, entity: Handle, parent: Option<Handle>) {
        let _ = (entity, parent);
    }

    /// Gives the entity the placement from its record. The container applies only if `is_root`.
    fn place(&mut self, entity: Handle, placement: &Placement, is_root: bool) {
        let _ = (entity, placement, is_root);
    }

    /// Marks the entity as cargo, so that it outlives any parent that it gets, as a player does.
    fn make_cargo(&mut self, entity: Handle) {
        let _ = entity;
    }

    /// The entity's pose, as the adapter would [report](crate::session::Session::set_pose) it now.
    fn pose(&self, entity: Handle) -> Option<Pose> {
        let _ = entity;
        None
    }

    /// Sets the entity's pose and velocity. An argument of `None` leaves that value unchanged.
    fn set_motion(&mut self, entity: Handle, pose: Option<Pose>, velocity: Option<[f32; 3]>) {
        let _ = (entity, pose, velocity);
    }

    /// Gives the entity the scale that goes with its pose.
    fn set_scale(&mut self, entity: Handle, scale: [f32; 3]) {
        let _ = (entity, scale);
    }

    /// Takes a scene entity out of play but leaves it in the world, until it [arrives](Self::arrive) again. This
    /// is called first for the entity's non-persistent descendants, which are to be tracked anew on its arrival.
    fn suspend(&mut self, entity: Handle) {
        let _ = entity;
    }

    /// Despawns the persistent descendants that the level gave a scene entity that has a record. The saved
    /// descendants arrive separately.
    fn drop_placed_parts(&mut self, entity: Handle) {
        let _ = entity;
    }

    /// Removes every component of the entity, and keeps its handle. The entity becomes a stand-in for one
    /// that is elsewhere, such as a player who is offline, so that references to it stay valid.
    fn vacate(&mut self, entity: Handle);

    /// Despawns the entity, but none of its tracked descendants. It may go on existing elsewhere.
    fn despawn(&mut self, entity: Handle);

    /// Like [`despawn`](Self::despawn), on a client, for an entity that the game has despawned on the server.
    fn destroy(&mut self, entity: Handle) {
        self.despawn(entity);
    }

    /// Called before these entities are [vacated](Self::vacate) or [despawned](Self::despawn) together. They
    /// go on existing elsewhere.
    fn begin_unload(&mut self, entities: &[Handle]) {
        let _ = entities;
    }

    /// Says that a client is to predict an entity from now on, since it owns it or has spawned it, or that it owns it no
    /// longer. The adapter keeps the list of such entities, which its game can change, for [`Steps::predict`](crate::session::Steps::predict).
    fn set_predicted(&mut self, entity: Handle, is_predicted: bool) {
        let _ = (entity, is_predicted);
    }

    /// Hides a predicted spawn from the game's systems while the steps before its own are replayed, or shows it again.
    fn set_unborn(&mut self, entity: Handle, is_unborn: bool) {
        let _ = (entity, is_unborn);
    }

    /// Called when `new` takes the place of `old` in a client's prediction. Either a step has despawned `old`, and `new`
    /// is its [stand-in](Self::reserve_stand_in), or a replay has spawned `old` as a second copy of `new`, and it is
    /// about to be [destroyed](Self::destroy). An adapter that rolls back state of its own moves that state here.
    fn replace(&mut self, old: Handle, new: Handle) {
        let _ = (old, new);
    }

    /// Keeps the entity from being replicated, although one of its components would make it so.
    fn hide(&mut self, entity: Handle) {
        let _ = entity;
    }
}

/// An entity that has come into play, as the session has it.
#[derive(Debug, Clone, Copy)]
pub struct Arrival<'a> {
    ledger: &'a Ledger,
    slot: Slot,
}

impl<'a> Arrival<'a> {
    pub(crate) fn new(ledger: &'a Ledger, slot: Slot) -> Self {
        Self { ledger, slot }
    }

    /// The entity.
    #[inline]
    pub fn entity(self) -> Handle {
        self.ledger.tables.row(self.slot).handle
    }

    /// Whether the entity is saved, and whether it is sent.
    #[inline]
    pub fn marks(self) -> Marks {
        self.ledger.tables.row(self.slot).marks
    }

    /// Whether the entity was not in play at the last tick. If so, the session has no owner, sight or position for it.
    #[inline]
    pub fn is_new(self) -> bool {
        !self.ledger.was_present(self.slot)
    }

    /// The entity's components, in the order of their names.
    #[inline]
    pub fn components(self) -> &'a [ComponentId] {
        self.ledger.tables.component_list(self.slot)
    }

    /// The name of the entity's prefab.
    #[inline]
    pub fn prefab(self) -> Option<&'a str> {
        let tables = &self.ledger.tables;
        Some(&tables.schema.prefabs.get(tables.relations(self.slot).prefab?).name)
    }

    /// The entity's parent or carrier.
    #[inline]
    pub fn parent(self) -> Option<Handle> {
        let tables = &self.ledger.tables;
        Some(tables.row(tables.relations(self.slot).parent?).handle)
    }

    /// The container that the entity has been put in, unless that is the public world's root.
    #[inline]
    pub fn container(self) -> Option<&'a Container> {
        self.ledger.tables.placement(self.slot).declared.as_ref()
    }

    /// Whether the entity's parent only carries it.
    #[inline]
    pub fn is_cargo(self) -> bool {
        self.ledger.tables.rides(self.slot)
    }

    /// Whether the entity is saved as server-driven.
    #[inline]
    pub fn is_server_driven(self) -> bool {
        self.ledger.tables.placement(self.slot).is_server_driven
    }
}

impl Ledger {
    /// Gives the engine an overlay of a field, if the entity has it.
    pub(crate) fn overlay(
        &mut self,
        slot: Slot,
        field: FieldId,
        overlay: Overlay<'_>,
        sink: &mut dyn Sink,
    ) {
        if self.tables.has(slot, self.tables.schema.field(field).component) {
            sink.patch(self.tables.row(slot).handle, Patch::overlaid(self, slot, field, overlay));
        }
    }

    /// Publishes the engine's present value of a component, if the entity has it.
    pub(crate) fn publish_through(
        &mut self,
        slot: Slot,
        component: ComponentId,
        sink: &mut dyn Sink,
    ) {
        if self.tables.has(slot, component) {
            _ = Incoming::default().insert((self, sink), slot, component, Source::Engine);
        }
    }
}

impl Incoming {
    /// Applies the values, which all belong to `component`, and adds it if the entity lacks it.
    pub(crate) fn insert(
        &mut self,
        (ledger, sink): (&mut Ledger, &mut dyn Sink),
        slot: Slot,
        component: ComponentId,
        source: Source,
    ) -> Result<(), FieldError> {
        self.insert_with(ledger, slot, component, source, |entity, patch| sink.patch(entity, patch))
    }

    /// Applies the values, skipping those of components that the entity lacks.
    #[inline]
    pub(crate) fn update(
        &mut self,
        (ledger, sink): (&mut Ledger, &mut dyn Sink),
        slot: Slot,
        source: Source,
    ) -> Result<(), FieldError> {
        self.update_with(ledger, slot, source, |entity, patch| sink.patch(entity, patch))
    }
}
