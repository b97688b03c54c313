//! The [`ComponentFns`] of a component that derives `Stateful` or has a proxy.

use std::{any::Any, cell::Cell, time::Duration};

use bevy_ecs::{
    change_detection::{ContiguousRef, Tick},
    component::ComponentId as BevyComponentId,
    prelude::*,
    relationship::RelationshipHookMode,
};
use everstate::{
    Handle,
    place::Frame,
    session::{ComponentId, DueHook, HookEvent, HookSite, Letters, Patch, Session, Steps},
};

use super::{
    access::{Access, copy_state},
    changed_rows::ChangedRows,
    linking::Link,
};
use crate::{
    Bevy,
    component_fns::ComponentFns,
    ecs::{
        accessors::{Accessor, Accessors, Offset},
        changes::for_each_changed,
        raw::NewComponents,
        unfiltered,
    },
    engine::{entity, handle},
    markers::Life,
    proxy::sealed::Modify,
};

type Swept<A> = QueryState<(Entity, Ref<'static, <A as Access>::Component>), With<Life>>;

pub(super) struct Typed<A: Access> {
    id: ComponentId,
    bevy_id: BevyComponentId,
    query: Swept<A>,
    changed_rows: ChangedRows,
    /// The entity of this resource, once it is part of the open world.
    resource: Cell<Option<Entity>>,
    link: Option<Link>,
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
            changed_rows: ChangedRows::default(),
            resource: Cell::new(None),
            link: A::relation().map(|relation| Link::of::<A>(relation, bevy_id)),
            accessor: world.resource::<Accessors>().rebasing(bevy_id).cloned(),
        }
    }

    pub(super) fn resource_entity(world: &mut World) -> Entity {
        let id = world.register_component::<A::Component>();
        let existing = world.resource_entities().get(id).filter(|&at| world.get_entity(at).is_ok());
        let entity = existing.unwrap_or_else(|| world.spawn_empty().id());
        if !world.entity(entity).contains_id(id) {
            let mode = RelationshipHookMode::Run;
            NewComponents::insert(world, entity, &mut Default::default(), mode, |world, new| {
                new.add(world, A::build(A::State::default()))
            });
        }
        world.entity_mut(entity).insert(Life::Resource).id()
    }

    /// The offset from the component's own space to the one in which it is published, if there is any.
    #[inline]
    fn offset(&self, world: &World, entity: EntityRef<'_>) -> Option<Offset<'_>> {
        self.accessor.as_ref()?.published_offset(world, entity)
    }

    /// Changes the state as the session has it, which is in another space if there is an offset.
    fn change(&self, entity: &mut EntityWorldMut<'_>, change: &mut dyn FnMut(&mut A::State)) {
        // An entity that has not started is being restored, and its record's pose corrects the component.
        let is_started = || matches!(entity.get(), Some(Life::Started { .. }));
        let offset = self.offset(entity.world(), entity.as_readonly()).filter(|_| is_started());
        A::Component::modify(entity, |component| match &offset {
            None => A::change(component, change),
            Some(offset) => offset.outside(component, &mut |component| {
                if let Some(component) = component.downcast_mut() {
                    A::change(component, &mut *change);
                }
            }),
        });
    }
}

impl<A: Access> ComponentFns for Typed<A> {
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        let (id, mut children) = (self.id, Vec::<Entity>::new());
        let is_spatial = self.accessor.is_some();
        let may_have_offset =
            |entity: Entity| is_spatial && world.entity(entity).contains::<ChildOf>();
        if let Ok(tables) = self.query.contiguous_iter(world) {
            for (entities, column) in tables {
                let (components, ticks) = ContiguousRef::split(column);
                let are_children = entities.first().is_some_and(|&first| may_have_offset(first));
                self.changed_rows.visit(entities, &ticks, (session, id), &mut |session, rows| {
                    for &row in rows {
                        match are_children {
                            true => children.push(entities[row]),
                            false => A::read(&components[row], |state| {
                                session.publish(handle(entities[row]), id, state)
                            }),
                        }
                    }
                });
            }
        } else {
            // A component that is not stored in tables is looked up for each entity.
            children.extend(
                self.query
                    .iter(world)
                    .filter(|(_, own)| own.is_changed())
                    .map(|(entity, _)| entity),
            );
        }
        for child in children {
            self.publish(world, world.entity(child), session);
        }
    }

    fn publish(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        let id = handle(entity.id());
        let Some(component) = entity.get::<A::Component>() else {
            // A client's copy of a relationship is taken off while it has no target there.
            if self.link.is_none() || session.role().is_authority() {
                session.remove(id, self.id);
            }
            return;
        };
        // A scene entity that is out of play is published as the level placed it.
        let offset = self.offset(world, entity).filter(|_| session.is_tracked(id));
        let moved = offset.map(|offset| moved_copy::<A>(component, &offset));
        A::read(moved.as_ref().unwrap_or(component), |state| session.publish(id, self.id, state));
    }

    #[inline]
    fn patch(
        &self,
        entity: &mut EntityWorldMut<'_>,
        patch: Patch<'_>,
        new: &mut NewComponents<'_>,
    ) {
        if let Some(link) = &self.link {
            return link.patch(entity, patch, new);
        }
        let mut patch = Some(patch);
        self.change(entity, &mut |state| {
            if let Some(patch) = patch.take() {
                patch.apply::<_, Bevy>(state);
            }
        });
        if let Some(patch) = patch.filter(Patch::is_insert) {
            let mut state = A::State::default();
            patch.apply::<_, Bevy>(&mut state);
            new.add(entity.world(), A::build(state));
        }
    }

    fn remove(&self, entity: &mut EntityWorldMut<'_>) {
        entity.remove_by_id(self.bevy_id);
    }

    fn forward(
        &self,
        stand_in: EntityRef<'_>,
        letters: &mut Letters<'_, Bevy>,
        is_required: bool,
    ) -> bool {
        let mut is_sent = false;
        if let Some(component) = stand_in.get::<A::Component>() {
            A::read(component, |state| {
                is_sent = letters.forward_insert(handle(stand_in.id()), self.id, state, is_required)
            });
        }
        is_sent
    }

    fn for_each_change(&mut self, world: &World, visit: &mut dyn FnMut(Entity, Tick)) {
        if let Ok(tables) = self.query.contiguous_iter(world) {
            for (entities, column) in tables {
                let (_, ticks) = ContiguousRef::split(column);
                for_each_changed(&ticks, |row| visit(entities[row], ticks.changed()[row]));
            }
        } else {
            let changed = self.query.iter(world).filter(|(_, own)| own.is_changed());
            changed.for_each(|(entity, own)| visit(entity, own.last_changed()));
        }
    }

    fn seen(
        &self,
        steps: &mut Steps<'_, Bevy>,
        entity: Handle,
        at: Option<Duration>,
    ) -> Option<Box<dyn Any>> {
        Some(Box::new(A::build(steps.seen(entity, at)?)))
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
        let (mut hook, mut event) = (Some(hook), None);
        self.change(&mut entity, &mut |state| {
            event = hook.take().and_then(|hook| session.run_hook(hook, state))
        });
        event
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
