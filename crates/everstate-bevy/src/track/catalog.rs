//! A set of tracked types, each with the functions that the plugin needs of it.

use std::{
    any::{TypeId, type_name},
    marker::PhantomData,
};

use bevy_ecs::{
    component::{ComponentId as BevyComponentId, ComponentInfo},
    entity_disabling::Disabled,
    prelude::*,
    relationship::RelationshipAccessor,
    resource::IsResource,
};
use bevy_platform::collections::HashMap;
use everstate::{
    __private::{Declaration, Letter, NetMessage},
    Stateful,
    place::Frame,
    session::{ComponentId, RegisterError, Registry},
};

use super::{
    access::{Access, Through, copy_state},
    disabling::Disabling,
    linking::Link,
    refusals::Refusals,
    session_only::SessionOnly,
    typed::Typed,
    variants::{Choice, Sent, Unmarked, Variant},
};
use crate::{
    Bevy, Proxy, Replicated,
    component_fns::ComponentFns,
    ecs::{
        accessors::Accessor,
        relation::{Relation, Relations, SourceList, TrackedRelation},
        shape::DisabledState,
        touched::Touched,
    },
    letters::{LetterFns, LetterTypes},
    messages::MessageFns,
    prefab::Recipe,
};

type MakeComponentFns = fn(&mut World, ComponentId) -> Box<dyn ComponentFns>;

/// One way to track one component, with its types erased.
#[derive(Debug, Clone, Copy)]
pub struct Tracker {
    /// The component, and the type that declares its state. They differ for a proxy.
    pub(super) types: [TypeId; 2],
    pub(super) state_name: &'static str,
    pub(super) declare: fn() -> Declaration,
    pub(super) component: fn(&mut World) -> BevyComponentId,
    relation: Option<Relation>,
    is_source_list: bool,
    /// Whether the component has no data besides its tracked fields. A proxy cannot tell.
    is_all_tracked: bool,
    register: fn(&mut Registry<Bevy>, bool) -> Result<ComponentId, RegisterError>,
    /// Initializes a resource, and has the plugin told of removals.
    prepare: fn(&mut World, bool),
    make: MakeComponentFns,
    /// Tells the registry which fields an accessor of the component writes.
    find_pose_fields: fn(&mut Registry<Bevy>, ComponentId, &Accessor<Frame>),
    /// For a proxy: the [variant](super::variants) that is sent as it is.
    as_variant: Option<fn() -> Tracker>,
}

impl Tracker {
    pub(super) fn of<A: Access>() -> Self {
        Self {
            types: [TypeId::of::<A::Component>(), TypeId::of::<A::State>()],
            state_name: type_name::<A::State>(),
            declare: A::State::declare,
            component: World::register_component::<A::Component>,
            relation: A::relation(),
            is_source_list: A::State::engine_data().is_some_and(|data| data.is::<SourceList>()),
            is_all_tracked: A::State::TRACKS_ALL
                && TypeId::of::<A::Component>() == TypeId::of::<A::State>(),
            register: |registry, is_resource| match is_resource {
                true => registry.register_singleton::<A::State>(),
                false => registry.register::<A::State>(),
            },
            prepare: |world, is_resource| {
                if is_resource {
                    Typed::<A>::resource_entity(world);
                }
                let (id, relation) = (world.register_component::<A::Component>(), A::relation());
                if Touched::watch(world, id, relation.is_some_and(|relation| relation.is_linked))
                    && let Some(relation) = relation
                {
                    Link::of::<A>(relation, id).watch(world);
                }
            },
            make: |world, id| Box::new(Typed::<A>::new(world, id)),
            find_pose_fields: |registry, id, accessor| {
                let before = A::build(A::State::default());
                let mut after = A::build(copy_state::<A>(&before));
                accessor.displace(&mut after);
                A::read(&before, |one| {
                    A::read(&after, |other| registry.set_pose_fields(id, [one, other]))
                });
            },
            as_variant: None,
        }
    }

    pub(super) fn of_proxy<P: Proxy>() -> Self {
        Self {
            as_variant: Some(Self::of::<Through<Sent<P, Unmarked>>>),
            ..Self::of::<Through<P>>()
        }
    }

    pub(super) fn session_only<T: Component + Stateful<Bevy>>() -> Self {
        Self { component: World::register_component::<T>, ..Self::off_entities::<T>() }
    }

    /// For a type that no entity has. Its `component` means nothing.
    fn off_entities<T: Stateful<Bevy>>() -> Self {
        Self {
            types: [TypeId::of::<T>(); 2],
            state_name: type_name::<T>(),
            declare: T::declare,
            register: |registry, _| registry.register::<T>(),
            prepare: |_, _| {},
            make: |_, _| Box::new(SessionOnly::<T>(PhantomData)),
            ..Self::disabled()
        }
    }

    pub(super) fn disabled() -> Self {
        Self {
            types: [TypeId::of::<Disabled>(), TypeId::of::<DisabledState>()],
            state_name: type_name::<Disabled>(),
            declare: DisabledState::declare,
            component: World::register_component::<Disabled>,
            relation: None,
            is_source_list: false,
            is_all_tracked: true,
            register: |registry, _| registry.register::<DisabledState>(),
            prepare: |world, _| {
                let id = world.register_component::<Disabled>();
                Touched::watch(world, id, false);
            },
            make: |_, id| Box::new(Disabling(id)),
            find_pose_fields: |_, _, _| {},
            as_variant: None,
        }
    }
}

/// A set of tracked types.
#[derive(Default, Clone)]
pub(crate) struct Catalog {
    pub(crate) registry: Registry<Bevy>,
    /// Indexed by component id.
    component_fns: Vec<(ComponentId, Tracker)>,
    pub(crate) by_component: HashMap<BevyComponentId, ComponentId>,
    /// Each variant with its component and its marker, in the order in which an entity is tried for them.
    variants: Vec<(BevyComponentId, ComponentId, Option<BevyComponentId>)>,
    /// Indexed by message id.
    pub(crate) message_fns: Vec<MessageFns>,
    pub(crate) letter_types: LetterTypes,
    relations: Vec<TrackedRelation>,
    /// The type that declares each tracked component's state.
    pub(super) states: HashMap<TypeId, TypeId>,
    pub(crate) refusals: Refusals,
}

impl Catalog {
    pub(crate) fn make_component_fns(&self, world: &mut World) -> Vec<Box<dyn ComponentFns>> {
        let make = |&(id, tracker): &(ComponentId, Tracker)| {
            let inner = (tracker.make)(world, id);
            let Some(index) = self.variants.iter().position(|&(_, own, _)| own == id) else {
                return inner;
            };
            let earlier =
                self.variants[..index].iter().filter_map(|&(.., marker)| marker).collect();
            Box::new(Variant {
                inner,
                choice: Choice { id, marker: self.variants[index].2, earlier },
            })
        };
        self.component_fns.iter().map(make).collect()
    }

    /// Each variant, after its component.
    pub(crate) fn variants(&self) -> Vec<(BevyComponentId, ComponentId)> {
        self.variants.iter().map(|&(component, id, _)| (component, id)).collect()
    }

    pub(super) fn add_variant(
        &mut self,
        world: &mut World,
        tracker: &Tracker,
        marker: Option<BevyComponentId>,
    ) -> Result<(), String> {
        let id =
            (tracker.register)(&mut self.registry, false).map_err(|error| error.to_string())?;
        if id.index() == self.component_fns.len() {
            self.component_fns.push((id, *tracker));
            self.variants.push(((tracker.component)(world), id, marker));
            (tracker.prepare)(world, false);
        }
        Ok(())
    }

    /// If there are variants, leaves the sending of their component to them. `plain` is for one that is tracked with no proxy.
    pub(super) fn add_last_variant(&mut self, world: &mut World, plain: fn() -> Tracker) {
        let tracked =
            self.variants.first().and_then(|(component, ..)| self.by_component.get(component));
        if let Some(&(id, tracker)) = tracked.map(|id| &self.component_fns[id.index()]) {
            self.registry.stop_sending(id);
            or_panic(self.add_variant(world, &tracker.as_variant.unwrap_or(plain)(), None));
        }
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ComponentId> {
        self.component_fns.iter().map(|&(id, _)| id)
    }

    /// Tells the registry which fields contain an entity's pose, if this accessor's component is tracked.
    pub(crate) fn find_pose_fields(&mut self, accessor: &Accessor<Frame>) {
        if let Some(&id) = self.by_component.get(&accessor.component()) {
            (self.component_fns[id.index()].1.find_pose_fields)(&mut self.registry, id, accessor);
        }
    }

    pub(crate) fn relations(&self) -> Relations {
        Relations(self.relations.as_slice().into())
    }

    pub(super) fn add_message<M: NetMessage<Bevy>>(&mut self) -> Result<(), RegisterError> {
        if self.registry.register_message::<M>()?.index() == self.message_fns.len() {
            self.message_fns.push(MessageFns::of::<M>());
        }
        Ok(())
    }

    pub(super) fn add_letter<L: Letter<Bevy>>(&mut self) -> Result<(), RegisterError> {
        let id = self.registry.register::<L>()?;
        if id.index() == self.component_fns.len() {
            self.component_fns.push((id, Tracker::off_entities::<L>()));
        }
        self.letter_types.0.insert(id, LetterFns::of::<L>());
        Ok(())
    }

    /// Adds a tracked type. If that fails, returns the reason and changes nothing.
    pub(super) fn add(&mut self, world: &mut World, tracker: &Tracker) -> Result<(), String> {
        let (name, [component_type, state_type]) = (tracker.state_name, tracker.types);
        let component = (tracker.component)(world);
        let marker = world.register_component::<IsResource>();
        let list = tracker.relation.map(|relation| (relation.list_id)(world));
        let info = world.components().get_info(component).expect("it has just been registered");
        match self.states.get(&component_type) {
            Some(&state) if state == state_type => return Ok(()),
            Some(_) => {
                return Err(format!("`{}` is tracked in two ways: keep one of them", info.name()));
            }
            None if self.states.values().any(|&state| state == state_type) => {
                return Err(format!("`{name}` is tracked both as itself and as a proxy"));
            }
            None => {}
        }
        let declaration = (tracker.declare)();
        check_relationship(info, tracker, &declaration)?;
        let is_resource = info.required_components().iter_ids().any(|id| id == marker);
        let id = (tracker.register)(&mut self.registry, is_resource);
        let id = id.map_err(|error| error.to_string())?;
        if tracker.is_all_tracked {
            self.registry.set_all_tracked(id);
        }
        self.states.insert(component_type, state_type);
        self.by_component.insert(component, id);
        self.component_fns.push((id, *tracker));
        if let Some((relation, list)) = tracker.relation.zip(list) {
            let (is_saved, is_sent) = (declaration.persist, declaration.sync);
            let names = declaration.names();
            let tracked = TrackedRelation { relation, names, is_saved, is_sent, component, list };
            self.relations.push(tracked);
        }
        (tracker.prepare)(world, is_resource);
        Ok(())
    }

    /// Tells the registry what Bevy does by itself for each component and each prefab.
    pub(super) fn describe_insertions(&mut self, world: &mut World, prefabs: &[Recipe]) {
        let replicated = world.register_component::<Replicated>();
        let tracked = |all: &[BevyComponentId]| {
            Vec::from_iter(all.iter().filter_map(|id| self.by_component.get(id).copied()))
        };
        for recipe in prefabs {
            let all = (recipe.components)(world);
            or_panic(self.registry.prefab(&recipe.name, &tracked(&all), all.contains(&replicated)));
        }

        for (&component, &id) in &self.by_component {
            let info = world.components().get_info(component);
            let required = info.iter().flat_map(|info| info.required_components().iter_ids());
            let all = Vec::from_iter(required);
            self.registry.require(id, tracked(&all), all.contains(&replicated));
        }
    }
}

/// Refuses the halves of a relationship that could not be kept in step.
fn check_relationship(
    info: &ComponentInfo,
    tracker: &Tracker,
    declaration: &Declaration,
) -> Result<(), String> {
    let name = tracker.state_name;
    let has_reference = declaration.may_refer();
    match info.relationship_accessor() {
        _ if tracker.is_source_list && has_reference => Err(format!(
            "`{name}` is the target of a relationship, whose list is rebuilt in its order from the \
             sources: take `#[persist]` and `#[sync]` off the list, and put them on the relationship"
        )),
        _ if tracker.relation.is_some() && !has_reference => Err(format!(
            "`{name}` is a relationship, and would come back with no target: put `#[persist]`, \
             `#[sync]` or both on its entity"
        )),
        Some(RelationshipAccessor::Relationship { .. }) if tracker.relation.is_none() => {
            Err(format!(
                "`{name}` stands for a relationship that its derive cannot see: write a proxy that is not \
             generic over it, with the derive of `everstate_bevy`"
            ))
        }
        _ => Ok(()),
    }
}

#[track_caller]
pub(super) fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}
