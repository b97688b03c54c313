//! Applies updates from a server or a store to the engine's world.

use std::{any::Any, ops::Range};

use super::{Batch, Ledger, Marks, Slot, Tables, publish::Site};
use crate::{
    Cause, ClientId, Handle, Stateful,
    place::{Placement, Pose},
    schema::{ComponentId, FieldId, Schema},
    stateful::OwnerWrite,
    value::{Encoded, Link, ReadError, Reader, Strictness, bytes},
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

    /// Spawns empty entities, which [`insert_all`](Self::insert_all) fills.
    fn reserve_all(&mut self, count: usize) -> Vec<Handle> {
        (0..count).map(|_| self.reserve()).collect()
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

    /// Like [`patch`](Self::patch), for many entities. An engine that can insert in bulk does so here.
    fn insert_all(&mut self, batch: Batch<'_>) {
        batch.for_each(|entity, patch| self.patch(entity, patch));
    }

    /// Removes a component.
    fn remove(&mut self, entity: Handle, component: ComponentId);

    /// Gives a new entity what the game passed to [`Load::or_create`](crate::session::Load::or_create).
    fn create(&mut self, entity: Handle, contents: Box<dyn Any + Send>);

    /// Called once the entity has all of its state. From then on it is tracked with these marks.
    fn arrive(&mut self, entity: Handle, marks: Marks) {
        let _ = (entity, marks);
    }

    /// Like [`arrive`](Self::arrive), for entities from [`reserve_all`](Self::reserve_all). The session knows
    /// that each has these components and no owner, parent, prefab or place, so the adapter need not report
    /// an entity for which that is still true.
    fn arrive_all(&mut self, entities: &[Handle], marks: Marks, components: &[ComponentId]) {
        let _ = components;
        entities.iter().for_each(|&entity| self.arrive(entity, marks));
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

    /// Keeps the entity from being replicated, although one of its components would make it so.
    fn hide(&mut self, entity: Handle) {
        let _ = entity;
    }
}

/// Where incoming values are from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Store,
    /// The server, about an entity or a component that is new here.
    Spawn,
    Server,
    Owner,
    /// No values are incoming: the engine's own values are to be published.
    Engine,
}

/// A value that is not of its field's type.
#[derive(Debug, thiserror::Error)]
#[error("{field} cannot be read: {cause}")]
pub(crate) struct FieldError {
    field: String,
    cause: ReadError,
    is_over_a_limit: bool,
}

impl FieldError {
    pub(crate) fn new(field: &str, cause: ReadError) -> Self {
        Self::strict(field, cause, None)
    }

    /// Like `new`, for a value that was read with this strictness.
    pub(crate) fn strict(field: &str, cause: ReadError, strictness: Option<Strictness>) -> Self {
        let is_over_a_limit = matches!(cause, ReadError::Limit(_));
        let cause = match (cause, strictness) {
            (ReadError::Limit(limit), Some(strictness)) => strictness.explain(limit),
            (cause, _) => cause,
        };
        Self { field: field.to_owned(), cause, is_over_a_limit }
    }

    pub(crate) fn is_over_a_limit(&self) -> bool {
        self.is_over_a_limit
    }
}

#[derive(Debug)]
struct Item {
    field: FieldId,
    bytes: Range<usize>,
    links: Range<usize>,
}

/// A buffer of values to apply to one entity. It is reused, so that applying does not allocate.
#[derive(Debug, Default)]
pub(crate) struct Incoming {
    items: Vec<Item>,
    bytes: Vec<u8>,
    links: Vec<Link>,
    strictness: Option<Strictness>,
}

impl Incoming {
    /// Creates a buffer for values from clients, which are read with this strictness.
    pub(crate) fn strict(strictness: Strictness) -> Self {
        Self { strictness: Some(strictness), ..Self::default() }
    }

    /// Adds the default value of each of these fields that is not in the buffer.
    pub(crate) fn complete(&mut self, fields: impl Iterator<Item = FieldId>, schema: &Schema) {
        for field in fields {
            if self.items.iter().all(|item| item.field != field) {
                self.push(field, schema.field(field).fresh.get().bytes, []);
            }
        }
    }

    /// Drops the values that the entity has already.
    pub(crate) fn drop_unchanged(&mut self, tables: &Tables, slot: Slot) {
        let mut items = std::mem::take(&mut self.items);
        items.retain(|item| tables.value(slot, item.field) != Some(self.get(item)));
        self.items = items;
    }

    #[inline]
    pub(crate) fn push(
        &mut self,
        field: FieldId,
        bytes: &[u8],
        links: impl IntoIterator<Item = Link>,
    ) {
        let (start, first_link) = (self.bytes.len(), self.links.len());
        bytes::append(bytes, &mut self.bytes);
        links.into_iter().for_each(|link| self.links.push(link));
        if self.links.len() > first_link + 1 {
            self.links[first_link..].sort_unstable_by_key(|link| link.offset);
        }
        self.items.push(Item {
            field,
            bytes: start..self.bytes.len(),
            links: first_link..self.links.len(),
        });
    }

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

    pub(super) fn insert_with(
        &mut self,
        ledger: &mut Ledger,
        slot: Slot,
        component: ComponentId,
        source: Source,
        apply: impl FnOnce(Handle, Patch<'_>),
    ) -> Result<(), FieldError> {
        let result = self.patch((ledger, apply), slot, component, &self.items, source);
        self.clear();
        result
    }

    /// Applies the values, skipping those of components that the entity lacks.
    #[inline]
    pub(crate) fn update(
        &mut self,
        (ledger, sink): (&mut Ledger, &mut dyn Sink),
        slot: Slot,
        source: Source,
    ) -> Result<(), FieldError> {
        let (mut rest, mut result) = (&self.items[..], Ok(()));
        while let (Some(first), Ok(())) = (rest.first(), &result) {
            let component_of = |item: &Item| ledger.tables.schema.field(item.field).component;
            let component = component_of(first);
            let count = rest.iter().take_while(|item| component_of(item) == component).count();
            if ledger.tables.has(slot, component) {
                let apply = |entity, patch: Patch<'_>| sink.patch(entity, patch);
                result = self.patch((ledger, apply), slot, component, &rest[..count], source);
            }
            rest = &rest[count..];
        }
        self.clear();
        result
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.items.clear();
        self.bytes.clear();
        self.links.clear();
    }

    #[inline]
    fn get(&self, item: &Item) -> Encoded<'_> {
        Encoded { bytes: &self.bytes[item.bytes.clone()], links: &self.links[item.links.clone()] }
    }

    #[inline]
    fn patch(
        &self,
        (ledger, apply): (&mut Ledger, impl FnOnce(Handle, Patch<'_>)),
        slot: Slot,
        component: ComponentId,
        items: &[Item],
        source: Source,
    ) -> Result<(), FieldError> {
        let mut result = Ok(());
        let entity = ledger.tables.row(slot).handle;
        let patch =
            Patch { ledger, slot, component, source, items, values: self, result: &mut result };
        apply(entity, patch);
        result
    }
}

/// New values for some fields of one component.
#[derive(Debug)]
pub struct Patch<'a> {
    ledger: &'a mut Ledger,
    slot: Slot,
    component: ComponentId,
    source: Source,
    items: &'a [Item],
    values: &'a Incoming,
    result: &'a mut Result<(), FieldError>,
}

impl Patch<'_> {
    /// The component that the patch applies to.
    #[inline]
    pub fn component(&self) -> ComponentId {
        self.component
    }

    /// Whether the component is to be added to an entity that lacks it.
    #[inline]
    pub fn is_insert(&self) -> bool {
        !self.ledger.tables.has(self.slot, self.component)
    }

    /// Returns the session's value of the component before this patch, or the default if it has none.
    pub fn stored<T: Stateful<E>, E>(&self) -> T {
        let (tables, mut value) = (&self.ledger.tables, T::default());
        tables.schema.expect::<T>(self.component);
        for (index, field) in tables.schema.component(self.component).fields().enumerate() {
            if let Some(stored) = tables.value(self.slot, field) {
                _ = value.read_field(index, &mut Reader::new(stored));
            }
        }
        value
    }

    /// Sets the fields. Their hooks become due, and run only once the whole update has been applied.
    /// `E` is the session's engine.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as this component.
    pub fn apply<T: Stateful<E>, E>(mut self, value: &mut T) {
        self.ledger.tables.schema.expect::<T>(self.component);
        let cause = match self.source {
            Source::Store => Cause::Restore,
            Source::Spawn => Cause::Spawn,
            Source::Server | Source::Owner => Cause::Update,
            Source::Engine => return self.ledger.publish(self.slot, self.component, value),
        };
        let row = self.ledger.tables.place(self.slot, self.component);
        for item in self.items {
            let (slot, field) = (self.slot, item.field);
            let index = self.ledger.tables.schema.field(field).index;
            let Some(row) = row else {
                self.ledger.queue_first_hook(slot, field, value, cause);
                self.read(item, index, value);
                continue;
            };
            let site = Site { slot, field, place: row };
            if self.source == Source::Owner {
                self.take_write(site, item, index, value);
                continue;
            }
            self.read(item, index, value);
            if self.source != Source::Store {
                self.ledger.overrides.confirm(slot, field);
            }
            if self.source == Source::Server && self.ledger.mirror(site, self.values.get(item)) {
                continue;
            }
            // Re-encoding, instead of storing the bytes, keeps non-canonical encodings out of the ledger.
            self.ledger.publish_field(site, index, value, Some(cause));
        }
        if row.is_none() {
            self.ledger.insert(self.slot, self.component, value);
        }
    }

    fn take_write<T: Stateful<E>, E>(
        &mut self,
        site: Site,
        item: &Item,
        index: usize,
        value: &mut T,
    ) {
        // The server's own write, made since the last sweep, beats the owner's.
        if self.ledger.publish_field(site, index, value, Some(Cause::Set)) {
            return;
        }
        let mut write =
            OwnerWrite::new(self.values.get(item), self.values.strictness, &mut self.ledger.buffer);
        let result = value.take_write(index, &mut write);
        let checked = write.into_checked();
        // A game's own arithmetic can give non-finite floats, so refuse the write and keep the client connected.
        if result == Err(ReadError::NotFinite) {
            // Hand-written state may have been partly read, so restore it.
            if self.ledger.tables.schema.field(site.field).is_handwritten() {
                let stored = self.ledger.tables.columns[site.field.index()].get(site.place);
                _ = value.read_field(index, &mut Reader::new(stored));
            }
            return self.ledger.reassert(site.slot, site.field);
        }
        self.report(item, result);
        self.ledger.publish_field(site, index, value, Some(Cause::Update));
        let stored = self.ledger.tables.columns[site.field.index()].get(site.place);
        if checked.is_some_and(|written| written.get() != stored) {
            self.ledger.reassert(site.slot, site.field);
        }
    }

    #[inline]
    fn read<T: Stateful<E>, E>(&mut self, item: &Item, index: usize, value: &mut T) {
        let result = value.read_field(index, &mut Reader::new(self.values.get(item)));
        self.report(item, result);
    }

    #[inline]
    fn report(&mut self, item: &Item, result: Result<(), ReadError>) {
        if let Err(cause) = result {
            let field = &self.ledger.tables.schema.field(item.field).name;
            *self.result = Err(FieldError::strict(field, cause, self.values.strictness));
        }
    }
}
