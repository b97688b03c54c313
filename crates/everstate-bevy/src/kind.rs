//! What the plugin does with one tracked type, behind a trait so that the rest need not know types.

use std::{cell::Cell, marker::PhantomData};

use bevy_ecs::{
    archetype::Archetype,
    change_detection::ContiguousRef,
    component::ComponentId as BevyComponentId,
    entity_disabling::DefaultQueryFilters,
    prelude::*,
    query::{QueryData, QueryFilter},
};
use everstate::{
    Handle, Stateful,
    session::{Batch, ComponentId, DueHook, HookEvent, HookSite, Patch, Session},
};

use crate::{
    Bevy, Proxy, Writable,
    engine::{entity, handle},
    markers::Life,
    track::sealed::Modify,
};

/// How a component's state is reached.
pub(crate) trait Access: 'static {
    type Component: Writable;
    type State: Stateful<Bevy>;

    fn read(component: &Self::Component, read: impl FnOnce(&Self::State));
    fn change<R>(component: &mut Self::Component, change: impl FnOnce(&mut Self::State) -> R) -> R;
    fn build(state: Self::State) -> Self::Component;
}

pub(crate) struct Direct<T>(PhantomData<fn() -> T>);

impl<T: Writable + Stateful<Bevy>> Access for Direct<T> {
    type Component = T;
    type State = T;

    #[inline]
    fn read(component: &T, read: impl FnOnce(&T)) {
        read(component);
    }

    #[inline]
    fn change<R>(component: &mut T, change: impl FnOnce(&mut T) -> R) -> R {
        change(component)
    }

    fn build(state: T) -> T {
        state
    }
}

pub(crate) struct Through<P>(PhantomData<fn() -> P>);

impl<P: Proxy> Access for Through<P> {
    type Component = P::Of;
    type State = P;

    fn read(component: &P::Of, read: impl FnOnce(&P)) {
        read(&P::capture(component));
    }

    fn change<R>(component: &mut P::Of, change: impl FnOnce(&mut P) -> R) -> R {
        let mut state = P::capture(component);
        let result = change(&mut state);
        state.apply(component);
        result
    }

    fn build(state: P) -> P::Of {
        state.build()
    }
}

pub(crate) trait Kind: Send {
    fn bevy_id(&self) -> BevyComponentId;

    /// Publishes what has changed since the world's last change tick.
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>);

    /// Publishes the entity's component if it has one, and reports its removal if not.
    fn publish(&self, entity: EntityRef<'_>, session: &mut Session<Bevy>);

    fn patch(&self, entity: &mut EntityWorldMut<'_>, patch: Patch<'_>);

    fn insert_all(&self, world: &mut World, entities: &[Entity], batch: Batch<'_>);

    fn run_hook(
        &self,
        world: &mut World,
        session: &mut Session<Bevy>,
        hook: DueHook,
    ) -> Option<HookEvent>;

    /// Tells the session that an event hook's listeners are about to run, or have run.
    fn bracket_event(
        &self,
        world: &World,
        session: &mut Session<Bevy>,
        site: HookSite,
        is_over: bool,
    );

    /// The entity of this resource, which is initialized if it is missing.
    fn singleton(&self, world: &mut World) -> Entity;

    /// If this is a resource of the open world, sets its tracked fields to their defaults.
    fn reset_singleton(&self, world: &mut World, session: &Session<Bevy>);
}

type Swept<A> = QueryState<(Entity, Ref<'static, <A as Access>::Component>), With<Life>>;

pub(crate) struct Typed<A: Access> {
    id: ComponentId,
    bevy_id: BevyComponentId,
    query: Swept<A>,
    /// The rows of a table that are to be published next, and their entities.
    batch: Vec<usize>,
    handles: Vec<Handle>,
    /// The entity of this resource, once it is part of the open world.
    holder: Cell<Option<Entity>>,
}

impl<A: Access> Typed<A> {
    pub(crate) fn new(world: &mut World, id: ComponentId) -> Self {
        Self {
            id,
            bevy_id: world.register_component::<A::Component>(),
            query: unfiltered(world),
            batch: Vec::with_capacity(BATCH + STRETCH),
            handles: Vec::with_capacity(BATCH + STRETCH),
            holder: Cell::new(None),
        }
    }

    pub(crate) fn resource_entity(world: &mut World) -> Entity {
        let id = world.register_component::<A::Component>();
        let existing = world.resource_entities().get(id).filter(|&it| world.get_entity(it).is_ok());
        let entity = existing.unwrap_or_else(|| world.spawn_empty().id());
        if !world.entity(entity).contains_id(id) {
            world.entity_mut(entity).insert(A::build(A::State::default()));
        }
        world.entity_mut(entity).insert(Life::Resource).id()
    }
}

impl<A: Access> Kind for Typed<A> {
    fn bevy_id(&self) -> BevyComponentId {
        self.bevy_id
    }

    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        let id = self.id;
        if !session.wants(id) {
            return;
        }
        let publish = |session: &mut Session<Bevy>, entity, component: &A::Component| {
            A::read(component, |state| session.publish(handle(entity), id, state));
        };
        if let Ok(tables) = self.query.contiguous_iter(world) {
            for (entities, column) in tables {
                let (components, ticks) = ContiguousRef::split(column);
                if ticks.summary_tick_is_changed() == Some(false) {
                    continue;
                }
                // The comparison has no branch, so the compiler does several ticks at a time.
                let (last_run, this_run) = (ticks.last_run(), ticks.this_run());
                let is_changed = |tick: &bevy_ecs::change_detection::Tick| {
                    tick.is_newer_than(last_run, this_run)
                };
                let mut flush = |batch: &mut Vec<usize>| {
                    if batch
                        .last()
                        .zip(batch.first())
                        .is_some_and(|(last, first)| last - first > SPARSE * batch.len())
                    {
                        self.handles.clear();
                        self.handles.extend(batch.iter().map(|&index| handle(entities[index])));
                        session.prefetch(&self.handles, id);
                    }
                    batch
                        .drain(..)
                        .for_each(|index| publish(session, entities[index], &components[index]));
                };
                for (stretch, ticks) in ticks.changed().chunks(STRETCH).enumerate() {
                    let mut changed = (0..)
                        .zip(ticks)
                        .fold(0u32, |bits, (bit, tick)| bits | u32::from(is_changed(tick)) << bit);
                    while changed != 0 {
                        self.batch.push(stretch * STRETCH + changed.trailing_zeros() as usize);
                        changed &= changed - 1;
                    }
                    if self.batch.len() >= BATCH {
                        flush(&mut self.batch);
                    }
                }
                flush(&mut self.batch);
            }
            return;
        }
        for (entity, component) in
            self.query.iter(world).filter(|(_, component)| component.is_changed())
        {
            publish(session, entity, &component);
        }
    }

    fn publish(&self, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        match entity.get::<A::Component>() {
            Some(component) => {
                A::read(component, |state| session.publish(handle(entity.id()), self.id, state))
            }
            None => session.remove(handle(entity.id()), self.id),
        }
    }

    fn patch(&self, entity: &mut EntityWorldMut<'_>, patch: Patch<'_>) {
        let mut patch = Some(patch);
        A::Component::modify(entity, |component| {
            A::change(component, |state| patch.take().map(|patch| patch.apply::<_, Bevy>(state)))
        });
        if let Some(patch) = patch.filter(Patch::is_insert) {
            let mut state = A::State::default();
            patch.apply::<_, Bevy>(&mut state);
            entity.insert(A::build(state));
        }
    }

    fn insert_all(&self, world: &mut World, entities: &[Entity], batch: Batch<'_>) {
        // Another component may have required this one, or an observer have despawned an entity.
        let lacks_it = |it: &Archetype| !it.contains(self.bevy_id);
        if shared_archetype(world, entities).is_some_and(lacks_it) {
            let values = batch.build::<A::State, Bevy>().into_iter().map(A::build);
            let all = entities.iter().copied().zip(values);
            match is_ascending(world, entities) {
                true => world.insert_batch(all.rev()),
                false => world.insert_batch(all),
            }
            return;
        }
        batch.for_each(|handle, patch| {
            if let Ok(mut entity) = world.get_entity_mut(entity(handle)) {
                self.patch(&mut entity, patch);
            }
        });
    }

    fn run_hook(
        &self,
        world: &mut World,
        session: &mut Session<Bevy>,
        hook: DueHook,
    ) -> Option<HookEvent> {
        let mut entity = world.get_entity_mut(entity(hook.site().entity())).ok()?;
        A::Component::modify(&mut entity, |component| {
            A::change(component, |state| session.run_hook(hook, state))
        })?
    }

    fn bracket_event(
        &self,
        world: &World,
        session: &mut Session<Bevy>,
        site: HookSite,
        is_over: bool,
    ) {
        if let Some(component) = world.get::<A::Component>(entity(site.entity())) {
            A::read(component, |state| match is_over {
                false => session.begin_event(site, state),
                true => session.end_event(site, state),
            });
        }
    }

    fn singleton(&self, world: &mut World) -> Entity {
        let holder = Self::resource_entity(world);
        self.holder.set(Some(holder));
        holder
    }

    fn reset_singleton(&self, world: &mut World, session: &Session<Bevy>) {
        if let Some(mut holder) =
            self.holder.take().and_then(|holder| world.get_entity_mut(holder).ok())
        {
            A::Component::modify(&mut holder, |component| {
                A::change(component, |state| session.reset(self.id, state))
            });
        }
    }
}

/// The archetype of these entities, if they all exist and have the same.
pub(crate) fn shared_archetype<'w>(world: &'w World, entities: &[Entity]) -> Option<&'w Archetype> {
    let mut all =
        entities.iter().map(|&it| Some(world.entities().get_spawned(it).ok()?.archetype_id));
    let first = all.next()??;
    all.all(|it| it == Some(first)).then(|| &world.archetypes()[first])
}

/// Whether the last of these is further down its table than the first. An entity that leaves from the end of a
/// table leaves no gap for another to be copied into.
fn is_ascending(world: &World, entities: &[Entity]) -> bool {
    let row =
        |it: Option<&Entity>| Some(world.entities().get_spawned(*it?).ok()?.table_row.index());
    row(entities.first()) < row(entities.last())
}

/// A query that sees disabled entities too. A query takes on the default filters when it is made.
pub(crate) fn unfiltered<D: QueryData, F: QueryFilter>(world: &mut World) -> QueryState<D, F> {
    let filters = std::mem::replace(&mut *world.resource_mut(), DefaultQueryFilters::empty());
    let query = QueryState::new(world);
    *world.resource_mut() = filters;
    query
}

/// How many change ticks are compared at once.
const STRETCH: usize = 32;

/// How many changed components are published at once.
const BATCH: usize = 64;

/// Rows that lie further apart than this each cost a miss of the cache.
const SPARSE: usize = 16;
