//! The [`ComponentFns`] of a component that derives `Stateful` or has a proxy.

use std::cell::Cell;

use bevy_ecs::{
    archetype::Archetype,
    change_detection::{ContiguousRef, Tick},
    component::ComponentId as BevyComponentId,
    prelude::*,
};
use everstate::{
    Handle,
    place::Frame,
    session::{Batch, ComponentId, DueHook, HookEvent, HookSite, Patch, Session},
};

use super::{
    access::{Access, copy_state},
    linking,
};
use crate::{
    Bevy,
    component_fns::{ComponentFns, patch_each},
    ecs::{
        accessors::{Accessor, Accessors, Offset},
        relation::Relation,
        shared_archetype, unfiltered,
    },
    engine::{entity, handle},
    markers::Life,
    proxy::sealed::Modify,
};

/// How many change ticks are compared at once.
const STRETCH: usize = 32;

/// How many changed components are published at once.
const BATCH: usize = 64;

/// Rows that lie further apart than this each cost a cache miss.
const SPARSE: usize = 16;

type Swept<A> = QueryState<(Entity, Ref<'static, <A as Access>::Component>), With<Life>>;

pub(super) struct Typed<A: Access> {
    id: ComponentId,
    bevy_id: BevyComponentId,
    query: Swept<A>,
    /// The rows of a table that are to be published next, and their entities.
    batch: Vec<usize>,
    handles: Vec<Handle>,
    /// The entity of this resource, once it is part of the open world.
    resource: Cell<Option<Entity>>,
    relation: Option<Relation>,
    /// Moves the component to another space. Set if it says where its entity is and this is an authority.
    accessor: Option<Accessor<Frame>>,
}

impl<A: Access> Typed<A> {
    pub(super) fn new(world: &mut World, id: ComponentId) -> Self {
        let bevy_id = world.register_component::<A::Component>();
        Self {
            id,
            bevy_id,
            query: unfiltered(world),
            batch: Vec::with_capacity(BATCH + STRETCH),
            handles: Vec::with_capacity(BATCH + STRETCH),
            resource: Cell::new(None),
            relation: A::relation(),
            accessor: world.resource::<Accessors>().rebasing(bevy_id).cloned(),
        }
    }

    pub(super) fn resource_entity(world: &mut World) -> Entity {
        let id = world.register_component::<A::Component>();
        let existing = world.resource_entities().get(id).filter(|&at| world.get_entity(at).is_ok());
        let entity = existing.unwrap_or_else(|| world.spawn_empty().id());
        if !world.entity(entity).contains_id(id) {
            world.entity_mut(entity).insert(A::build(A::State::default()));
        }
        world.entity_mut(entity).insert(Life::Resource).id()
    }

    /// The offset from the component's own space to the one in which it is published, if there is any.
    #[inline]
    fn offset(&self, world: &World, entity: EntityRef<'_>) -> Option<Offset<'_>> {
        self.accessor.as_ref()?.published_offset(world, entity)
    }

    /// Changes the state as the session has it, which is in another space if there is an offset.
    #[inline]
    fn change<R>(
        &self,
        entity: &mut EntityWorldMut<'_>,
        change: impl FnOnce(&mut A::State) -> R,
    ) -> Option<R> {
        // An entity that has not started is being restored, and its record's pose corrects the component.
        let is_started = || matches!(entity.get(), Some(Life::Started { .. }));
        let offset = self.offset(entity.world(), entity.as_readonly()).filter(|_| is_started());
        A::Component::modify(entity, |component| match &offset {
            None => A::change(component, change),
            Some(offset) => offset.outside(component, |component| A::change(component, change)),
        })
    }
}

impl<A: Access> ComponentFns for Typed<A> {
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        let (id, mut children) = (self.id, Vec::<Entity>::new());
        let publish = |session: &mut Session<Bevy>, entity, component: &A::Component| {
            A::read(component, |state| session.publish(handle(entity), id, state));
        };
        let may_have_offset =
            |entity: Entity| self.accessor.is_some() && world.entity(entity).contains::<ChildOf>();
        if let Ok(tables) = self.query.contiguous_iter(world) {
            for (entities, column) in tables {
                let (components, ticks) = ContiguousRef::split(column);
                if ticks.summary_tick_is_changed() == Some(false) {
                    continue;
                }
                let are_children = entities.first().is_some_and(|&first| may_have_offset(first));
                // The comparison has no branch, so the compiler does several ticks at a time.
                let (last_run, this_run) = (ticks.last_run(), ticks.this_run());
                let is_changed = |tick: &Tick| tick.is_newer_than(last_run, this_run);
                let mut flush = |batch: &mut Vec<usize>| {
                    if are_children {
                        return children.extend(batch.drain(..).map(|index| entities[index]));
                    }
                    if let (Some(first), Some(last)) = (batch.first(), batch.last())
                        && last - first > SPARSE * batch.len()
                    {
                        self.handles.clear();
                        self.handles.extend(batch.iter().map(|&index| handle(entities[index])));
                        session.prefetch(&self.handles, id);
                    }
                    for index in batch.drain(..) {
                        publish(session, entities[index], &components[index]);
                    }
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
        } else {
            for (entity, component) in self.query.iter(world).filter(|(_, own)| own.is_changed()) {
                match may_have_offset(entity) {
                    true => children.push(entity),
                    false => publish(session, entity, &component),
                }
            }
        }
        for child in children {
            self.publish(world, world.entity(child), session);
        }
    }

    fn publish(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let id = handle(entity.id());
        let Some(component) = entity.get::<A::Component>() else {
            // A client's copy of a relationship is taken off while it has no target there.
            if self.relation.is_none() || session.role().is_authority() {
                session.remove(id, self.id);
            }
            return;
        };
        // A scene entity that is out of play is published as the level placed it.
        let Some(offset) = self.offset(world, entity).filter(|_| session.is_tracked(id)) else {
            return A::read(component, |state| session.publish(id, self.id, state));
        };
        A::read(&moved_copy::<A>(component, &offset), |state| session.publish(id, self.id, state));
    }

    #[inline]
    fn patch(&self, entity: &mut EntityWorldMut<'_>, patch: Patch<'_>) {
        if let Some(relation) = &self.relation {
            return linking::patch::<A>((relation, self.bevy_id), entity, patch);
        }
        let mut patch = Some(patch);
        self.change(entity, |state| patch.take().map(|patch| patch.apply::<_, Bevy>(state)));
        if let Some(patch) = patch.filter(Patch::is_insert) {
            let mut state = A::State::default();
            patch.apply::<_, Bevy>(&mut state);
            entity.insert(A::build(state));
        }
    }

    fn remove(&self, entity: &mut EntityWorldMut<'_>) {
        entity.remove_by_id(self.bevy_id);
    }

    fn insert_all(&self, world: &mut World, entities: &[Entity], batch: Batch<'_>) {
        // Another component may have required this one, or an observer have despawned an entity.
        let lacks_it = |archetype: &Archetype| !archetype.contains(self.bevy_id);
        if self.relation.is_some() || !shared_archetype(world, entities).is_some_and(lacks_it) {
            return patch_each(self, world, batch);
        }
        let values = batch.build::<A::State, Bevy>().into_iter().map(A::build);
        let all = entities.iter().copied().zip(values);
        match is_ascending(world, entities) {
            true => world.insert_batch(all.rev()),
            false => world.insert_batch(all),
        }
    }

    fn is_spatial(&self) -> bool {
        self.accessor.is_some()
    }

    fn run_hook(
        &self,
        world: &mut World,
        session: &mut Session<Bevy>,
        hook: DueHook,
    ) -> Option<HookEvent> {
        let mut entity = world.get_entity_mut(entity(hook.site().entity())).ok()?;
        self.change(&mut entity, |state| session.run_hook(hook, state))?
    }

    fn bracket_event(
        &self,
        world: &World,
        session: &mut Session<Bevy>,
        site: HookSite,
        is_over: bool,
    ) {
        let Ok(entity) = world.get_entity(entity(site.entity())) else {
            return;
        };
        let Some(component) = entity.get::<A::Component>() else {
            return;
        };
        let moved = self.offset(world, entity).map(|offset| moved_copy::<A>(component, &offset));
        A::read(moved.as_ref().unwrap_or(component), |state| match is_over {
            false => session.begin_event(site, state),
            true => session.end_event(site, state),
        });
    }

    fn singleton(&self, world: &mut World) -> Entity {
        let resource = Self::resource_entity(world);
        self.resource.set(Some(resource));
        resource
    }

    fn reset_singleton(&self, world: &mut World, session: &Session<Bevy>) {
        if let Some(resource) = self.resource.take()
            && let Ok(mut resource) = world.get_entity_mut(resource)
        {
            A::Component::modify(&mut resource, |component| {
                A::change(component, |state| session.reset(self.id, state))
            });
        }
    }
}

fn moved_copy<A: Access>(component: &A::Component, offset: &Offset<'_>) -> A::Component {
    let mut copy = A::build(copy_state::<A>(component));
    offset.move_out(component, &mut copy);
    copy
}

/// Whether the last of these entities is further down its table than the first. An entity that leaves from
/// the end of a table leaves no gap for another to be copied into.
fn is_ascending(world: &World, entities: &[Entity]) -> bool {
    let row =
        |id: Option<&Entity>| Some(world.entities().get_spawned(*id?).ok()?.table_row.index());
    row(entities.first()) < row(entities.last())
}
