//! Tells the plugin which types to track.

mod access;
mod catalog;
mod changed_rows;
pub(crate) mod derived;
mod disabling;
#[cfg(feature = "serde")]
mod foreign;
mod linking;
mod refusals;
mod session_only;
mod states;
mod tracked;
mod typed;
#[cfg_attr(not(feature = "transform"), expect(dead_code))]
mod variants;

use std::{any::TypeId, sync::Arc};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_state::state::FreelyMutableState;
use everstate::{
    __private::{Letter, NetMessage},
    Stateful, Value,
    evolution::{Migration, SchemaFile},
    place::Frame,
};

use self::{
    access::Direct,
    catalog::{Catalog, Tracker, or_panic},
};
pub(crate) use self::{refusals::Refusals, tracked::Tracked};
use crate::{
    Audience, Bevy, InputValue, OnRequest, Proxy, Rooms, Scope, Writable,
    ecs::{
        accessors::{Accessor, Accessors},
        inputs::Inputs,
        locator::Locator,
        rollback::Rollbacks,
        shape::{ChildOrder, RelationOrder, SavedScale},
    },
    place::Pose,
    prefab::{Prefabs, Recipe},
};

/// Says what an app tracks, where the derives do not. Servers and clients can do so in any order, and
/// it takes effect in the worlds that open from then on.
pub trait TrackApp: sealed::IsApp {
    /// Tracks a component, on the entities that are [`Persistent`](crate::Persistent) or
    /// [`Replicated`](crate::Replicated). Its derive does so by itself, so this is for `Transform`, `Name`
    /// and each use of a generic type, and for choosing between two types that have the same name.
    ///
    /// A resource is tracked in the same way and needs no marker. It is initialized if it is
    /// missing, and its tracked fields go back to their defaults when a world closes.
    ///
    /// # Panics
    ///
    /// If another type that was given to `track` has the same name.
    fn track<T: Writable + Stateful<Bevy>>(&mut self) -> &mut Self;

    /// Tracks a component from another crate, through this [`Proxy`] and no other.
    ///
    /// # Panics
    ///
    /// If another tracked type has the same name, or that component is tracked already.
    fn track_as<P: Proxy>(&mut self) -> &mut Self;

    /// Sends the `Transform` of each entity that has the component `M` as the proxy `P` declares, and not as other entities'
    /// are sent. The first call whose `M` an entity has counts. What is saved does not change.
    ///
    /// # Panics
    ///
    /// If another proxy has been given for a component of the same name.
    #[cfg(feature = "transform")]
    fn send_transform_as<P, M>(&mut self) -> &mut Self
    where
        P: Proxy<Of = bevy_transform::components::Transform>,
        M: Component;

    /// Saves and sends all of another crate's component or resource through serde, under its type's short name. The
    /// entities in it are references. To choose its fields or how they are sent, write a [`Proxy`].
    ///
    /// # Panics
    ///
    /// As [`track_as`](Self::track_as) does.
    #[cfg(feature = "serde")]
    fn track_serde<C>(&mut self) -> &mut Self
    where
        C: Writable + Clone + Default + serde::Serialize + serde::de::DeserializeOwned;

    /// Like [`track_serde`](Self::track_serde), through `Reflect`.
    ///
    /// # Panics
    ///
    /// As [`track_as`](Self::track_as) does, and if a type in it has both an entity and `#[reflect(Serialize)]`.
    #[cfg(feature = "reflect")]
    fn track_reflect<C>(&mut self) -> &mut Self
    where
        C: Writable + Clone + Default + bevy_reflect::FromReflect + bevy_reflect::Reflectable;

    /// Makes a Bevy state a part of the world, which is saved and sent. A server or a host sets it with `NextState`,
    /// and an app that loads or joins the world enters it.
    ///
    /// # Panics
    ///
    /// If the app has no such state yet.
    fn track_state<S: FreelyMutableState + Value<Bevy> + Default>(&mut self) -> &mut Self;

    /// Leaves out a component, a resource, a proxy, a message or a letter that its derive would track.
    fn untrack<T: 'static>(&mut self) -> &mut Self;

    /// Leaves out every type that is not given to [`track`](Self::track), [`track_as`](Self::track_as),
    /// [`track_message`](Self::track_message) or [`track_letter`](Self::track_letter). Use it in a program that contains several games, as tests do.
    fn track_explicitly(&mut self) -> &mut Self;

    /// Adds a type of [message](crate::messages), as its derive does unless it is generic. A client and its
    /// server must have the same message types.
    ///
    /// # Panics
    ///
    /// If another message has the same name.
    fn track_message<M: NetMessage<Bevy>>(&mut self) -> &mut Self;

    /// Adds a type of [letter](crate::letters), as its derive does unless it is generic.
    ///
    /// # Panics
    ///
    /// If another tracked type has the same name.
    fn track_letter<L: Letter<Bevy>>(&mut self) -> &mut Self;

    /// Adds a type of input. Each player writes its [`LocalInput`](crate::prediction::LocalInput), and the entities that
    /// they own get an [`Input`](crate::prediction::Input) in each step. A client and its server must have the same.
    ///
    /// # Panics
    ///
    /// If a [`Press`](crate::prediction::Press) is inside an option, an enum or a collection, if another input has the
    /// same name, or if the defaults of all inputs together have over 512 bytes.
    fn track_input<I: InputValue>(&mut self) -> &mut Self;

    /// Has a client roll back a component or a resource that is not sent, such as a cooldown, along with what it
    /// predicts. Each step clones it, on every entity that has it.
    fn roll_back<C: Writable + Clone>(&mut self) -> &mut Self;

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

    /// Like [`place_by`](Self::place_by), for a component that is in the space of the world on a child too.
    fn place_globally_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> Pose + Send + Sync + 'static,
        set: impl Fn(&mut C, Pose) + Send + Sync + 'static,
    ) -> &mut Self;

    /// [`place_by`](Self::place_by) for `Transform`. If it is tracked too, its scale is saved, and
    /// its other two fields are [pose entries](crate::place::Places::pose_entry).
    #[cfg(feature = "transform")]
    fn place_by_transform(&mut self) -> &mut Self;

    /// Like [`place_by`](Self::place_by), for the velocity.
    fn velocity_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> [f32; 3] + Send + Sync + 'static,
        set: impl Fn(&mut C, [f32; 3]) + Send + Sync + 'static,
    ) -> &mut Self;

    /// Adds a [`Migration`], which brings saved components from one version to the next. The migrations
    /// that are due for an entity run in the order in which they were added, away from the main thread.
    ///
    /// # Panics
    ///
    /// If another migration starts from the same version, or this one does not lead to the next version.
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

mod sealed {
    pub trait IsApp {}

    impl IsApp for super::App {}
}

impl TrackApp for App {
    #[track_caller]
    fn track<T: Writable + Stateful<Bevy>>(&mut self) -> &mut Self {
        Tracked::add(self.world_mut(), &Tracker::of::<Direct<T>>());
        self
    }

    #[track_caller]
    fn track_as<P: Proxy>(&mut self) -> &mut Self {
        Tracked::add(self.world_mut(), &Tracker::of_proxy::<P>());
        self
    }

    #[cfg(feature = "transform")]
    #[track_caller]
    fn send_transform_as<P, M>(&mut self) -> &mut Self
    where
        P: Proxy<Of = bevy_transform::components::Transform>,
        M: Component,
    {
        use self::{
            access::Through,
            variants::{Sent, Unmarked},
        };
        use crate::smooth::PlainTransform;

        let world = self.world_mut();
        let (component, marker) =
            (world.register_component::<P::Of>(), world.register_component::<M>());
        world.init_resource::<Tracked>();
        or_panic(world.resource_scope(|world, mut tracked: Mut<'_, Tracked>| {
            tracked.plain_variant = Some(Tracker::of::<Through<Sent<PlainTransform, Unmarked>>>);
            tracked.explicit.add_variant(world, &Tracker::of::<Through<Sent<P, M>>>(), Some(marker))
        }));
        variants::watch::<M>(world, component);
        self
    }

    #[cfg(feature = "serde")]
    #[track_caller]
    fn track_serde<C>(&mut self) -> &mut Self
    where
        C: Writable + Clone + Default + serde::Serialize + serde::de::DeserializeOwned,
    {
        self.track_as::<foreign::Foreign<C, C>>()
    }

    #[cfg(feature = "reflect")]
    #[track_caller]
    fn track_reflect<C>(&mut self) -> &mut Self
    where
        C: Writable + Clone + Default + bevy_reflect::FromReflect + bevy_reflect::Reflectable,
    {
        foreign::Reflected::<C>::assert_entities_are_seen();
        self.track_as::<foreign::Foreign<C, foreign::Reflected<C>>>()
    }

    #[track_caller]
    fn track_state<S: FreelyMutableState + Value<Bevy> + Default>(&mut self) -> &mut Self {
        states::install::<S>(self);
        self.track::<states::WorldState<S>>()
    }

    fn untrack<T: 'static>(&mut self) -> &mut Self {
        self.world_mut().get_resource_or_init::<Tracked>().left_out.insert(TypeId::of::<T>());
        self
    }

    fn track_explicitly(&mut self) -> &mut Self {
        self.world_mut().get_resource_or_init::<Tracked>().is_explicit = true;
        self
    }

    #[track_caller]
    fn track_message<M: NetMessage<Bevy>>(&mut self) -> &mut Self {
        or_panic(explicit(self).add_message::<M>());
        self
    }

    #[track_caller]
    fn track_letter<L: Letter<Bevy>>(&mut self) -> &mut Self {
        or_panic(explicit(self).add_letter::<L>());
        self
    }

    #[track_caller]
    fn track_input<I: InputValue>(&mut self) -> &mut Self {
        or_panic(explicit(self).registry.register_input::<I>());
        Inputs::add::<I>(self.world_mut());
        self
    }

    fn roll_back<C: Writable + Clone>(&mut self) -> &mut Self {
        Rollbacks::add::<C>(self.world_mut());
        self
    }

    fn locate_by<C: Component, P: Into<[f32; 3]>>(
        &mut self,
        position: impl Fn(&C) -> P + Send + Sync + 'static,
    ) -> &mut Self {
        let locator = Locator::new(self.world_mut(), Arc::new(move |own: &C| position(own).into()));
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
        let get = move |component: &C| get(component).into();
        let set = move |component: &mut C, frame: Frame| set(component, frame.pose);
        let accessor = Accessor::new(self.world_mut(), get, set);
        self.world_mut().get_resource_or_init::<Accessors>().place_by(accessor, &[]);
        self
    }

    fn place_globally_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> Pose + Send + Sync + 'static,
        set: impl Fn(&mut C, Pose) + Send + Sync + 'static,
    ) -> &mut Self {
        self.place_by(get, set).world_mut().resource_mut::<Accessors>().make_global();
        self
    }

    #[cfg(feature = "transform")]
    fn place_by_transform(&mut self) -> &mut Self {
        use crate::ecs::accessors::transform;

        if !self.world().contains_resource::<Locator>() {
            self.locate_by(|component| transform::get(component).pose.position);
        }
        let accessor = transform::accessor(self.world_mut());
        let mut accessors = self.world_mut().get_resource_or_init::<Accessors>();
        accessors.place_by(accessor, &transform::ENTRIES);
        self
    }

    fn velocity_by<C: Writable + Default>(
        &mut self,
        get: impl Fn(&C) -> [f32; 3] + Send + Sync + 'static,
        set: impl Fn(&mut C, [f32; 3]) + Send + Sync + 'static,
    ) -> &mut Self {
        let accessor = Accessor::new(self.world_mut(), get, set);
        self.world_mut().get_resource_or_init::<Accessors>().velocity = Some(accessor);
        self
    }

    #[track_caller]
    fn migrate<Shape>(&mut self, migration: impl Migration<Bevy, Shape>) -> &mut Self {
        or_panic(explicit(self).registry.migrate(migration));
        self
    }

    #[track_caller]
    fn drop_component(&mut self, name: &str) -> &mut Self {
        or_panic(explicit(self).registry.drop_component(name));
        self
    }

    #[track_caller]
    fn prefab<B: Bundle, M>(&mut self, name: &str, bundle: impl IntoSystem<(), B, M>) -> &mut Self {
        let prefabs = self.world_mut().get_resource_or_init::<Prefabs>();
        let is_new = prefabs.recipes.iter().all(|recipe| *recipe.name != *name);
        assert!(is_new, "there are two prefabs named {name:?}");
        or_panic(explicit(self).registry.prefab(name, &[], false));
        let recipe = Recipe::new(name, IntoSystem::into_system(bundle));
        self.world_mut().resource_mut::<Prefabs>().recipes.push(recipe);
        self
    }

    fn schema(&mut self) -> SchemaFile {
        SchemaFile::of(&Tracked::resolve(self.world_mut()).registry)
    }
}

fn explicit(app: &mut App) -> &mut Catalog {
    &mut app.world_mut().get_resource_or_init::<Tracked>().into_inner().explicit
}

/// Tracks the plugin's own components.
pub(crate) fn install(app: &mut App) {
    disabling::install(app.world_mut());
    app.track::<Scope>().track::<Rooms>().track::<Audience>();
    app.track::<ChildOrder>().track::<RelationOrder>().track::<SavedScale>();
    Tracked::add(app.world_mut(), &Tracker::disabled());
    Tracked::add(app.world_mut(), &Tracker::session_only::<session_only::Birth>());
    Tracked::add(app.world_mut(), &Tracker::session_only::<session_only::LeftAt>());
    app.track::<OnRequest>();
}
