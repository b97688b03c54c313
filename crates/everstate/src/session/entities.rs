//! What an adapter tells a session about the engine's world, and how it runs hooks.
//!
//! All of it is ignored unless the world is open.

mod shape;

use std::mem;

use super::{ComponentId, DueHook, HookEvent, HookSite, Marks, Session, Status};
use crate::{
    ClientId, Handle, Role, Stateful,
    ledger::{Key, Presence, Slot},
    value::Reader,
};

impl<E> Session<E> {
    /// Starts to track an entity, or changes its marks. Only a server or a host can.
    ///
    /// An entity that stops being persistent loses its record.
    pub fn track(&mut self, entity: Handle, marks: Marks) {
        if !self.is_open_authority() {
            return;
        }
        let slot = match (self.ledger.tables.slot(entity), self.slot(entity)) {
            (_, Some(slot)) if self.ledger.singleton_of(slot).is_some() => return,
            (_, Some(slot)) => slot,
            (None, None) => self.ledger.add(entity),
            // Tracking a stand-in would save an empty entity over the real one.
            (Some(_), None) => return,
        };
        self.ledger.set_marks(slot, marks);
    }

    /// The entity has been despawned, or has lost its marks. Its record is deleted.
    ///
    /// If it only stood in for an entity that is elsewhere, references to it are saved as none from
    /// now on, and that entity is left alone. A scene entity that is not in play loses nothing.
    pub fn untrack(&mut self, entity: Handle) {
        if let Some(slot) = self.ledger.tables.slot(entity).filter(|_| self.status == Status::Open)
        {
            match self.ledger.is_dormant(slot) {
                true => self.drop_stand_in(slot),
                false => {
                    self.ledger.mark_despawned(slot);
                    self.ledger.destroy(slot);
                }
            }
        }
    }

    /// [Untracks](Self::untrack) each tracked entity that `keep` says no to. It is for an engine that
    /// does not tell of despawns, and takes time for every tracked entity.
    pub fn retain(&mut self, mut keep: impl FnMut(Handle) -> bool) {
        let rows = self.ledger.tables.rows().filter(|(_, row)| row.presence == Presence::Present);
        let gone = Vec::from_iter(rows.map(|(_, row)| row.handle).filter(|&entity| !keep(entity)));
        gone.into_iter().for_each(|entity| self.untrack(entity));
    }

    /// Whether the entity is tracked, and is not just a stand-in.
    pub fn is_tracked(&self, entity: Handle) -> bool {
        self.slot(entity).is_some()
    }

    /// The key of a persistent entity, or of the one that a stand-in stands for. A client has none.
    pub fn key(&self, entity: Handle) -> Option<String> {
        self.ledger.tables.key_of(entity).filter(|_| self.role().is_authority()).map(Key::to_string)
    }

    /// The entity with this key, if it is loaded.
    pub fn find(&self, key: &str) -> Option<Handle> {
        let entity = self.ledger.tables.row(self.ledger.find(&Key::parse(key))?).handle;
        self.is_tracked(entity).then_some(entity)
    }

    /// The entity that holds a singleton.
    #[doc(hidden)]
    pub fn singleton<T: Stateful<E>>(&self) -> Option<Handle> {
        let slot = self.ledger.singleton(self.ledger.tables.schema.id_of::<T>()?)?;
        Some(self.ledger.tables.row(slot).handle)
    }

    /// Whether this process's player owns the entity.
    pub fn is_owned(&self, entity: Handle) -> bool {
        let owner = self.slot(entity).and_then(|slot| self.ledger.tables.relations(slot).owner);
        owner == Some(ClientId::LOCAL) && self.role() != Role::Server
    }

    /// Sets who owns a tracked entity, and each of its parts that has no owner of its own. Only a server or a host can.
    pub fn set_owner(&mut self, entity: Handle, owner: Option<ClientId>) {
        if let Some(slot) = self.slot(entity).filter(|_| self.role().is_authority()) {
            self.ledger.set_owner(slot, owner);
        }
    }

    /// Says which [prefab](super::Registry::prefab) a tracked entity is an instance of. Only a server
    /// or a host can. A name that the list lacks counts as none.
    #[doc(hidden)]
    pub fn set_prefab(&mut self, entity: Handle, prefab: Option<&str>) {
        if let Some(slot) = self.slot(entity).filter(|_| self.role().is_authority()) {
            let id = prefab.and_then(|name| self.ledger.tables.schema.prefabs.named(name));
            self.ledger.set_prefab(slot, id);
        }
    }

    /// Sets a tracked entity's nearest tracked ancestor. Only a server or a host can.
    pub fn set_parent(&mut self, entity: Handle, parent: Option<Handle>) {
        if self.is_open_authority() {
            self.moves.push((entity, parent));
        }
    }

    /// Publishes a component of a tracked entity that may have been changed or added. Only real changes
    /// go further, so an engine with no change detection can publish them all at each tick.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as `component`.
    #[inline]
    pub fn publish<T: Stateful<E>>(&mut self, entity: Handle, component: ComponentId, value: &T) {
        self.ledger.tables.schema.expect::<T>(component);
        if let Some(slot) = self.ledger.tables.slot(entity).filter(|_| self.status == Status::Open)
        {
            self.ledger.publish(slot, component, value);
        }
    }

    /// Says that a component of these entities is about to be published. It changes nothing but the
    /// time that takes, if they are a few dozen that lie far apart in a large world.
    #[doc(hidden)]
    pub fn prefetch(&self, entities: &[Handle], component: ComponentId) {
        self.ledger.tables.prefetch(entities, component);
    }

    /// Whether this process has any use for changes to a component. A client has none unless a field
    /// has a hook or is the owner's to write.
    #[doc(hidden)]
    pub fn wants(&self, component: ComponentId) -> bool {
        let schema = &self.ledger.tables.schema;
        let mut fields = schema.component(component).fields().map(|id| schema.field(id));
        self.role().is_authority()
            || fields.any(|field| field.hook.is_some() || field.is_from_owner())
    }

    /// The entity has lost a component. Nothing happens if it never had it.
    pub fn remove(&mut self, entity: Handle, component: ComponentId) {
        // A singleton is never removed, and keeps its last value.
        let is_singleton = self.ledger.tables.schema.component(component).singleton;
        if let Some(slot) = self.slot(entity).filter(|_| !is_singleton) {
            self.ledger.remove(slot, component);
        }
    }

    /// Sets the tracked fields of a value to their defaults, and leaves its other fields alone.
    ///
    /// # Panics
    ///
    /// If `T` is not the type that was registered as `component`.
    #[doc(hidden)]
    pub fn reset<T: Stateful<E>>(&self, component: ComponentId, value: &mut T) {
        let schema = &self.ledger.tables.schema;
        schema.expect::<T>(component);
        for field in schema.component(component).fields().map(|id| schema.field(id)) {
            if let Err(error) = value.read_field(field.index, &mut Reader::new(field.fresh.get())) {
                tracing::error!("the default of {} cannot be read back: {error}", field.name);
            }
        }
    }

    /// The next hook that is due, to be passed to [`run_hook`](Self::run_hook) with its component.
    /// An entity's hooks come in the order of their components' names, and then of their fields.
    pub fn next_hook(&mut self) -> Option<DueHook> {
        self.open_ledger()?.next_hook()
    }

    /// Runs a method hook, or gives the event of an event hook.
    ///
    /// # Panics
    ///
    /// If `T` is not the type of the hook's component, or the hook panics. Other hooks stay due.
    pub fn run_hook<T: Stateful<E>>(&mut self, hook: DueHook, value: &mut T) -> Option<HookEvent> {
        self.ledger.tables.schema.expect::<T>(hook.site().component());
        self.open_ledger()?.run_hook(hook, value)
    }

    /// A generated setter has assigned the tracked field at `index`: runs its hook, if it runs here.
    #[doc(hidden)]
    pub fn notify<T: Stateful<E>>(
        &mut self,
        entity: Handle,
        index: usize,
        value: &mut T,
    ) -> Option<HookEvent> {
        let (slot, schema) = (self.slot(entity)?, &self.ledger.tables.schema);
        let field = schema.component(schema.id_of::<T>()?).fields().nth(index)?;
        self.ledger.set(slot, field, value)
    }

    /// An event hook's listeners are about to run. Until [`end_event`](Self::end_event), what they
    /// write to the hook's own field does not run it again.
    #[doc(hidden)]
    pub fn begin_event<T: Stateful<E>>(&mut self, site: HookSite, value: &T) {
        self.ledger.tables.schema.expect::<T>(site.component());
        if let Some(ledger) = self.open_ledger() {
            ledger.begin_event(site, value);
        }
    }

    /// An event hook's listeners have run.
    #[doc(hidden)]
    pub fn end_event<T: Stateful<E>>(&mut self, site: HookSite, value: &T) {
        self.ledger.tables.schema.expect::<T>(site.component());
        if let Some(ledger) = self.open_ledger() {
            ledger.end_event(site, value);
        }
    }

    pub(super) fn slot(&self, entity: Handle) -> Option<Slot> {
        self.ledger.tables.present(entity).filter(|_| self.status == Status::Open)
    }

    fn open_ledger(&mut self) -> Option<&mut crate::ledger::Ledger> {
        (self.status == Status::Open).then_some(&mut self.ledger)
    }

    /// Cuts every old link before it makes a new one. Otherwise a parent and its child that swap
    /// places would form a cycle for a moment.
    pub(super) fn apply_moves(&mut self) {
        let moves = mem::take(&mut self.moves).into_iter().filter_map(|(entity, parent)| {
            // A record with a parent is not read as a resource's.
            let slot =
                self.slot(entity).filter(|&slot| self.ledger.singleton_of(slot).is_none())?;
            Some((slot, parent.and_then(|parent| self.slot(parent))))
        });
        let mut moves: Vec<_> =
            moves.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect();
        moves.retain(|&(slot, parent)| self.ledger.tables.relations(slot).parent != parent);
        moves.iter().for_each(|&(slot, _)| self.ledger.set_parent(slot, None));
        moves.iter().for_each(|&(slot, parent)| self.ledger.set_parent(slot, parent));
        self.ledger.find_lineages();
    }
}
