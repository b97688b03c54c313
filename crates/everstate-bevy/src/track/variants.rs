//! A `Transform` that is sent in different ways for different entities.
//!
//! The tracked `Transform` is then only saved. Each way of sending it is a component of its own to the session, a
//! **variant**, and an entity has one of those: that of its first marker, or else one that is declared as the tracked one was.

use std::{any::Any, marker::PhantomData, time::Duration};

use bevy_ecs::{change_detection::Tick, component::ComponentId as BevyComponentId, prelude::*};
use bevy_utils::prelude::ShortName;
use everstate::{
    __private::{Declaration, HookCall, OwnerWrite},
    Handle, Role, Stateful,
    session::{ComponentId, DueHook, HookEvent, HookSite, Patch, Session, Steps},
};

use crate::{
    Bevy, Everstate, Proxy, ReadError, Reader, Writer,
    component_fns::ComponentFns,
    ecs::{raw::NewComponents, touched::Touched},
    engine::handle,
};

/// The `#[sync]` fields of the proxy `P`, for the entities that have the marker `M`.
pub(super) struct Sent<P, M>(P, PhantomData<fn() -> M>);

/// Stands for the marker of the entities that have none.
pub(super) struct Unmarked;

impl<P: Default, M> Default for Sent<P, M> {
    fn default() -> Self {
        Self(P::default(), PhantomData)
    }
}

impl<P: Proxy, M: 'static> Stateful<Bevy> for Sent<P, M> {
    const FIELDS: usize = P::FIELDS;

    fn declare() -> Declaration {
        let mut own = P::declare();
        own.fields.iter_mut().for_each(|field| field.persist = false);
        own.fields
            .iter_mut()
            .filter(|field| field.sync.is_none())
            .for_each(|field| field.hook = None);
        let name = format!("{}<{}>", ShortName::of::<P::Of>(), ShortName::of::<M>());
        Declaration { name, was: &[], dropped: &[], persist: false, ..own }
    }

    fn write_field(&self, index: usize, writer: &mut Writer<'_>) {
        self.0.write_field(index, writer);
    }

    fn read_field(&mut self, index: usize, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        self.0.read_field(index, reader)
    }

    fn take_write(
        &mut self,
        index: usize,
        write: &mut OwnerWrite<'_, Bevy>,
    ) -> Result<(), ReadError> {
        self.0.take_write(index, write)
    }

    fn run_hook(&mut self, index: usize, call: &HookCall<'_, Bevy>) -> Option<Box<dyn Any + Send>> {
        self.0.run_hook(index, call)
    }
}

impl<P: Proxy, M: 'static> Proxy for Sent<P, M> {
    type Of = P::Of;

    fn capture(component: &P::Of) -> Self {
        Self(P::capture(component), PhantomData)
    }

    fn build(self) -> P::Of {
        self.0.build()
    }

    fn apply(self, component: &mut P::Of) {
        self.0.apply(component);
    }
}

/// Has the component of each entity that gains or loses the marker `M` published anew.
pub(super) fn watch<M: Component>(world: &mut World, component: BevyComponentId) {
    world.register_component::<Chosen>();
    world.add_observer(move |on: On<'_, '_, Add<M>>, mut touched: ResMut<'_, Touched>| {
        touched.presence(on.entity, component)
    });
    world.add_observer(move |on: On<'_, '_, Remove<M>>, mut touched: ResMut<'_, Touched>| {
        touched.presence(on.entity, component)
    });
}

/// On a client, the variant that the server has chosen for an entity. The client may not have its marker.
#[derive(Component, Clone, Copy, PartialEq)]
struct Chosen(ComponentId);

/// Limits a variant's functions to its own entities.
pub(super) struct Variant {
    pub(super) inner: Box<dyn ComponentFns>,
    pub(super) choice: Choice,
}

/// Tells which entities have a variant.
pub(super) struct Choice {
    pub(super) id: ComponentId,
    pub(super) marker: Option<BevyComponentId>,
    /// The markers of the variants that come before this one.
    pub(super) earlier: Vec<BevyComponentId>,
}

impl Choice {
    fn is_for(&self, entity: EntityRef<'_>) -> bool {
        match entity.get() {
            Some(&Chosen(id)) => id == self.id,
            None => {
                self.marker.is_none_or(|marker| entity.contains_id(marker))
                    && !self.earlier.iter().any(|&marker| entity.contains_id(marker))
            }
        }
    }
}

fn is_client(world: &World) -> bool {
    world.resource::<Everstate>().role == Some(Role::Client)
}

impl ComponentFns for Variant {
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        let mut changed = Vec::new();
        self.for_each_change(world, &mut |entity, _| changed.push(entity));
        changed
            .into_iter()
            .for_each(|entity| self.inner.publish(world, world.entity(entity), session));
    }

    fn publish(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        match self.choice.is_for(entity) {
            true => self.inner.publish(world, entity, session),
            false => session.remove(handle(entity.id()), self.choice.id),
        }
    }

    fn patch(
        &self,
        entity: &mut EntityWorldMut<'_>,
        patch: Patch<'_>,
        new: &mut NewComponents<'_>,
    ) {
        if patch.is_insert() && is_client(entity.world()) {
            new.add(entity.world(), Chosen(self.choice.id));
        }
        self.inner.patch(entity, patch, new);
    }

    /// The entity may have gone over to another variant, and then keeps its component.
    fn remove(&self, entity: &mut EntityWorldMut<'_>) {
        if is_client(entity.world()) && entity.get().is_none_or(|&Chosen(id)| id == self.choice.id)
        {
            self.inner.remove(entity.remove::<Chosen>());
        }
    }

    fn for_each_change(&mut self, world: &World, visit: &mut dyn FnMut(Entity, Tick)) {
        self.inner.for_each_change(world, &mut |entity, tick| {
            if self.choice.is_for(world.entity(entity)) {
                visit(entity, tick);
            }
        });
    }

    fn seen(
        &self,
        steps: &mut Steps<'_, Bevy>,
        entity: Handle,
        at: Option<Duration>,
    ) -> Option<Box<dyn Any>> {
        self.inner.seen(steps, entity, at)
    }

    fn is_spatial(&self) -> bool {
        self.inner.is_spatial()
    }

    fn run_hook(
        &self,
        world: &mut World,
        session: &mut Session<Bevy>,
        hook: DueHook,
    ) -> Option<HookEvent> {
        self.inner.run_hook(world, session, hook)
    }

    fn bracket_event(
        &self,
        world: &World,
        session: &mut Session<Bevy>,
        site: HookSite,
        is_over: bool,
    ) {
        self.inner.bracket_event(world, session, site, is_over);
    }

    fn singleton(&self, world: &mut World) -> Entity {
        self.inner.singleton(world)
    }
}
