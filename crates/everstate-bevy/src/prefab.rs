//! Named bundles, which give an entity the parts that are neither saved nor sent.

use std::{
    borrow::Cow,
    sync::{Arc, Mutex, TryLockError},
};

use bevy_ecs::{component::ComponentId, prelude::*, world::DeferredWorld};

use crate::ecs::with_entity;

/// This entity is an instance of the [prefab](crate::TrackApp::prefab) with this name.
///
/// Inserting it adds whatever the entity lacks of the prefab's bundle. The name is saved and sent, so
/// the same happens when the entity is loaded, and on each client.
#[derive(Component, Debug, Clone, PartialEq, Eq)]
#[component(immutable)]
pub struct Prefab(Arc<str>);

impl Prefab {
    /// The prefab with this name.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self(name.into().into())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0
    }
}

/// The prefabs that the app has added.
#[derive(Resource, Default)]
pub(crate) struct Prefabs {
    pub(crate) recipes: Vec<Recipe>,
    /// The entity that [`restore`] is giving its prefab. The observer queues no command for that entity.
    restoring: Option<Entity>,
}

impl Prefabs {
    fn find(&self, name: &str) -> Option<&Recipe> {
        self.recipes.iter().find(|recipe| *recipe.name == *name)
    }
}

type Apply = dyn Fn(&mut World, Entity) + Send + Sync;

#[derive(Clone)]
pub(crate) struct Recipe {
    pub(crate) name: Arc<str>,
    /// The components of its bundle, and those that they require.
    pub(crate) components: fn(&mut World) -> Vec<ComponentId>,
    apply: Arc<Apply>,
}

impl Recipe {
    pub(crate) fn new<B: Bundle>(name: &str, system: impl System<In = (), Out = B>) -> Self {
        let (label, system) = (name.to_owned(), Mutex::new((system, false)));
        let apply = move |world: &mut World, entity: Entity| {
            let mut guard = match system.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    panic!("the commands of the prefab {label:?} spawn it again")
                }
                Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
                Ok(guard) => guard,
            };
            let (system, is_initialized) = &mut *guard;
            if !std::mem::replace(is_initialized, true) {
                system.initialize(world);
            }
            // An entity that went without the bundle would be saved as if the game had removed it.
            let bundle = system.run((), world);
            let bundle = bundle
                .unwrap_or_else(|error| panic!("the prefab {label:?} cannot be made: {error}"));
            drop(guard);
            with_entity(world, entity, |entity| _ = entity.insert_if_new(bundle));
        };
        Self {
            name: name.into(),
            components: |world| world.register_bundle::<B>().contributed_components().to_vec(),
            apply: Arc::new(apply),
        }
    }
}

pub(crate) fn install(world: &mut World) {
    world.init_resource::<Prefabs>();
    world.add_observer(|on: On<'_, '_, Insert<Prefab>>, mut world: DeferredWorld<'_>| {
        let entity = on.entity;
        if world.resource_mut::<Prefabs>().restoring.take() != Some(entity) {
            world.commands().queue(move |world: &mut World| instantiate(world, entity));
        }
    });
}

/// Makes a saved or a sent entity an instance of a prefab.
pub(crate) fn restore(world: &mut World, entity: Entity, name: &str) {
    let prefabs = world.resource_mut::<Prefabs>().into_inner();
    let Some((name, apply)) =
        prefabs.find(name).map(|recipe| (recipe.name.clone(), recipe.apply.clone()))
    else {
        return;
    };
    prefabs.restoring = Some(entity);
    with_entity(world, entity, |entity| _ = entity.insert(Prefab(name)));
    if world.get_entity(entity).is_ok() {
        apply(world, entity);
    }
}

fn instantiate(world: &mut World, entity: Entity) {
    let Some(Prefab(name)) = world.get(entity) else {
        return;
    };
    match world.resource::<Prefabs>().find(name) {
        Some(recipe) => recipe.apply.clone()(world, entity),
        None => tracing::error!(
            "{entity} is an instance of {name:?}: no prefab has that name, so it is saved without one. Is a call to `app.prefab` missing?"
        ),
    }
}
