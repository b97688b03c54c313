//! Tells the plugin which types to track.

use std::{any::TypeId, sync::Arc};

use bevy_app::App;
use bevy_ecs::{
    component::{ComponentId as BevyComponentId, Immutable, Mutable},
    prelude::*,
    resource::IsResource,
};
use bevy_platform::collections::HashMap;
use everstate::{
    __private::NetMessage,
    Stateful,
    evolution::{Migration, SchemaFile},
    session::{ComponentId, RegisterError, Registry},
};

use crate::{
    Bevy, Replicated,
    driver::{Gauge, Gauges, Locator, Touched},
    kind::{Access, Direct, Kind, Through, Typed},
    messages::Courier,
    place::Pose,
    prefab::Recipe,
};

/// Adds tracked types to an app. Servers and clients can do so in any order.
pub trait TrackApp: sealed::IsApp {
    /// Tracks a component, on the entities that are [`Persistent`](crate::Persistent) or
    /// [`Replicated`](crate::Replicated). It takes effect in the worlds that open from now on.
    ///
    /// A resource is tracked in the same way and needs no marker. It is initialized if it is
    /// missing, and its tracked fields go back to their defaults when a world closes.
    ///
    /// # Panics
    ///
    /// If another tracked type has the same name.
    fn track<T: Writable + Stateful<Bevy>>(&mut self) -> &mut Self;

    /// Tracks a component from another crate, through its [`Proxy`].
    ///
    /// # Panics
    ///
    /// If another tracked type has the same name, or that component is tracked already.
    fn track_as<P: Proxy>(&mut self) -> &mut Self;

    /// Adds a type of [message](crate::messages). A client and its server must have the same ones.
    ///
    /// # Panics
    ///
    /// If another has the same name.
    fn track_message<M: NetMessage<Bevy>>(&mut self) -> &mut Self;

    /// Says where entities are, for the [view range](crate::WorldSetup::view_range) and for sending
    /// the nearest first. An entity that lacks the component is at no distance from anyone.
    ///
    /// Unless this is called, a view range goes by `Transform`. In two dimensions, give 0 as the third.
    fn locate_by<C: Component, P: Into<[f32; 3]>>(
        &mut self,
        position: impl Fn(&C) -> P + Send + Sync + 'static,
    ) -> &mut Self;

    /// Says which component has an entity's pose, in the space of its parent or else of the world.
    ///
    /// The pose is saved in the entity's record, and decides its [chunk](crate::place::Places::chunks).
    /// A restored entity is given the component, whether or not that is tracked. Unless
    /// [`locate_by`](Self::locate_by) is called, the view range goes by it too.
    fn place_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> Pose + Send + Sync + 'static,
        set: impl Fn(&mut C, Pose) + Send + Sync + 'static,
    ) -> &mut Self;

    /// [`place_by`](Self::place_by) for `Transform`. Its scale is no part of a pose. If it is tracked too,
    /// its other two fields are [pose entries](crate::place::Places::pose_entry).
    #[cfg(feature = "transform")]
    fn place_by_transform(&mut self) -> &mut Self;

    /// Like [`place_by`](Self::place_by), for the velocity.
    fn velocity_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> [f32; 3] + Send + Sync + 'static,
        set: impl Fn(&mut C, [f32; 3]) + Send + Sync + 'static,
    ) -> &mut Self;

    /// Adds a [`Migration`], which brings saved components from one version to the next. Those that
    /// are due for an entity run in the order in which they were added, away from the main thread.
    ///
    /// # Panics
    ///
    /// If another starts from the same version, or it does not lead to the next one.
    fn migrate<Shape>(&mut self, migration: impl Migration<Bevy, Shape>) -> &mut Self;

    /// Gives up the name of a component or a resource for good, so that its saved data is no longer kept.
    ///
    /// # Panics
    ///
    /// If a persisted component has or had that name, or a migration starts from it.
    fn drop_component(&mut self, name: &str) -> &mut Self;

    /// Adds a prefab, for entities that have a [`Prefab`](crate::Prefab) of this name. `bundle` is a
    /// system that runs for each of them, such as `|| Chest::default()`.
    ///
    /// # Panics
    ///
    /// If the name is taken, is empty or has over 1,024 bytes.
    fn prefab<B: Bundle, M>(&mut self, name: &str, bundle: impl IntoSystem<(), B, M>) -> &mut Self;

    /// What this app saves, to write to a file or to check against one.
    fn schema(&mut self) -> SchemaFile;
}

/// Declares the state of a component that you cannot add a derive to.
///
/// ```
/// # use {bevy_app::prelude::*, bevy_ecs::prelude::*, everstate_bevy::prelude::*};
/// #[derive(Stateful, Default)]
/// #[stateful(name = "Name")]
/// struct NameState(#[persist] String);
///
/// impl Proxy for NameState {
///     type Of = Name;
///
///     fn capture(name: &Name) -> Self {
///         Self(name.to_string())
///     }
///
///     fn build(self) -> Name {
///         Name::new(self.0)
///     }
///
///     fn apply(self, name: &mut Name) {
///         name.set(self.0);
///     }
/// }
///
/// App::new().track_as::<NameState>();
/// ```
pub trait Proxy: Stateful<Bevy> {
    /// The component.
    type Of: Writable;

    /// Takes the state from a component.
    fn capture(component: &Self::Of) -> Self;

    /// Makes a component with this state.
    fn build(self) -> Self::Of;

    /// Gives a component this state, and leaves alone what the state does not cover.
    fn apply(self, component: &mut Self::Of);
}

/// Any component or resource. An immutable one is changed as if it were inserted again.
pub trait Writable: Component + sealed::Modify {}

impl<T: Component + sealed::Modify> Writable for T {}

pub(crate) mod sealed {
    use super::{App, Component, EntityWorldMut, Immutable, Mutable};

    pub trait IsApp {}

    impl IsApp for App {}

    pub trait Modify: Sized {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut Self) -> R,
        ) -> Option<R>;
    }

    #[diagnostic::do_not_recommend]
    impl<T: Component<Mutability: Mode<T>>> Modify for T {
        #[inline]
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut Self) -> R,
        ) -> Option<R> {
            T::Mutability::modify(entity, change)
        }
    }

    pub trait Mode<T> {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R>;
    }

    impl<T: Component<Mutability = Mutable>> Mode<T> for Mutable {
        #[inline]
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R> {
            entity.get_mut::<T>().map(|mut component| change(&mut component))
        }
    }

    impl<T: Component> Mode<T> for Immutable {
        fn modify<R>(
            entity: &mut EntityWorldMut<'_>,
            change: impl FnOnce(&mut T) -> R,
        ) -> Option<R> {
            entity.modify_component(change)
        }
    }
}

type MakeKind = fn(&mut World, ComponentId) -> Box<dyn Kind>;

#[derive(Resource, Default)]
pub(crate) struct Tracked {
    registry: Registry<Bevy>,
    /// In the order of their ids.
    pub(crate) kinds: Vec<(ComponentId, MakeKind)>,
    pub(crate) by_component: HashMap<BevyComponentId, ComponentId>,
    /// In the order of their ids.
    pub(crate) couriers: Vec<Courier>,
    pub(crate) prefabs: Vec<Recipe>,
    /// The type that declares each tracked component's state.
    states: HashMap<TypeId, TypeId>,
}

impl Tracked {
    /// What a prefab has of tracked components is known only once all of them are registered.
    pub(crate) fn registry(world: &mut World) -> &Registry<Bevy> {
        let replicated = world.register_component::<Replicated>();
        for recipe in world.get_resource_or_init::<Self>().prefabs.clone() {
            let (all, mut tracked) = ((recipe.components)(world), world.resource_mut::<Self>());
            let components: Vec<_> =
                all.iter().filter_map(|id| tracked.by_component.get(id).copied()).collect();
            admitted(tracked.registry.prefab(&recipe.name, &components, all.contains(&replicated)));
        }
        &world.resource::<Self>().registry
    }
}

#[track_caller]
fn admitted<T>(result: Result<T, RegisterError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

impl TrackApp for App {
    #[track_caller]
    fn track<T: Writable + Stateful<Bevy>>(&mut self) -> &mut Self {
        track::<Direct<T>>(self.world_mut());
        self
    }

    #[track_caller]
    fn track_as<P: Proxy>(&mut self) -> &mut Self {
        track::<Through<P>>(self.world_mut());
        self
    }

    #[track_caller]
    fn track_message<M: NetMessage<Bevy>>(&mut self) -> &mut Self {
        let mut tracked = self.world_mut().get_resource_or_init::<Tracked>();
        if admitted(tracked.registry.register_message::<M>()).index() == tracked.couriers.len() {
            tracked.couriers.push(Courier::of::<M>());
        }
        self
    }

    fn locate_by<C: Component, P: Into<[f32; 3]>>(
        &mut self,
        position: impl Fn(&C) -> P + Send + Sync + 'static,
    ) -> &mut Self {
        let locator = Locator::new(self.world_mut(), Arc::new(move |it: &C| position(it).into()));
        self.insert_resource(locator)
    }

    fn place_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> Pose + Send + Sync + 'static,
        set: impl Fn(&mut C, Pose) + Send + Sync + 'static,
    ) -> &mut Self {
        let get = Arc::new(get);
        if !self.world().contains_resource::<Locator>() {
            let get = get.clone();
            self.locate_by(move |component: &C| get(component).position);
        }
        let gauge = Gauge::new(self.world_mut(), move |component| get(component), set);
        let mut gauges = self.world_mut().get_resource_or_init::<Gauges>();
        (gauges.pose, gauges.pose_entries) = (Some(gauge), &[]);
        self
    }

    #[cfg(feature = "transform")]
    fn place_by_transform(&mut self) -> &mut Self {
        use crate::driver::transform;

        self.place_by(transform::get, transform::set);
        self.world_mut().resource_mut::<Gauges>().pose_entries = &transform::ENTRIES;
        self
    }

    fn velocity_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> [f32; 3] + Send + Sync + 'static,
        set: impl Fn(&mut C, [f32; 3]) + Send + Sync + 'static,
    ) -> &mut Self {
        let gauge = Gauge::new(self.world_mut(), get, set);
        self.world_mut().get_resource_or_init::<Gauges>().velocity = Some(gauge);
        self
    }

    #[track_caller]
    fn migrate<Shape>(&mut self, migration: impl Migration<Bevy, Shape>) -> &mut Self {
        admitted(self.world_mut().get_resource_or_init::<Tracked>().registry.migrate(migration));
        self
    }

    #[track_caller]
    fn drop_component(&mut self, name: &str) -> &mut Self {
        admitted(self.world_mut().get_resource_or_init::<Tracked>().registry.drop_component(name));
        self
    }

    #[track_caller]
    fn prefab<B: Bundle, M>(&mut self, name: &str, bundle: impl IntoSystem<(), B, M>) -> &mut Self {
        let mut tracked = self.world_mut().get_resource_or_init::<Tracked>();
        assert!(
            tracked.prefabs.iter().all(|it| it.name != name),
            "there are two prefabs named {name:?}"
        );
        admitted(tracked.registry.prefab(name, &[], false));
        tracked.prefabs.push(Recipe::new(name, IntoSystem::into_system(bundle)));
        self
    }

    fn schema(&mut self) -> SchemaFile {
        SchemaFile::of(Tracked::registry(self.world_mut()))
    }
}

#[track_caller]
fn track<A: Access>(world: &mut World) {
    let (component, marker) =
        (world.register_component::<A::Component>(), world.register_component::<IsResource>());
    let required = world.components().get_info(component).map(|info| info.required_components());
    let is_resource = required.is_some_and(|required| required.iter_ids().any(|id| id == marker));

    let mut tracked = world.get_resource_or_init::<Tracked>();
    if let Some(state) =
        tracked.states.insert(TypeId::of::<A::Component>(), TypeId::of::<A::State>())
    {
        let name = std::any::type_name::<A::Component>();
        assert!(
            state == TypeId::of::<A::State>(),
            "`{name}` is tracked in two ways: keep one of them"
        );
        return;
    }
    let id = admitted(match is_resource {
        true => tracked.registry.register_singleton::<A::State>(),
        false => tracked.registry.register::<A::State>(),
    });
    let name = std::any::type_name::<A::State>();
    assert!(id.index() == tracked.kinds.len(), "`{name}` is tracked both as itself and as a proxy");
    tracked.by_component.insert(component, id);
    tracked.kinds.push((id, |world, id| Box::new(Typed::<A>::new(world, id))));

    if is_resource {
        Typed::<A>::resource_entity(world);
    }
    world.init_resource::<Touched>();
    world.add_observer(
        move |event: On<'_, '_, Remove<A::Component>>, mut touched: ResMut<'_, Touched>| {
            touched.removal(event.entity, id);
        },
    );
}
