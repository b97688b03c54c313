//! Finds out whether inserting a component runs any of the game's code.

use bevy_ecs::{
    component::ComponentId,
    lifecycle::{ADD, INSERT},
    prelude::*,
};

/// Marks an observer of the plugin's that only takes notes.
#[derive(Component)]
pub(crate) struct OwnObserver;

/// Whether the component, or one that it requires, has a hook or an observer for being added or inserted.
pub(crate) fn is_observed(world: &World, component: ComponentId) -> bool {
    let required = world
        .components()
        .get_info(component)
        .into_iter()
        .flat_map(|info| info.required_components().iter_ids());
    [component].into_iter().chain(required).any(|id| has_hook(world, id) || has_observer(world, id))
}

fn has_hook(world: &World, component: ComponentId) -> bool {
    // Bevy only tells whether a hook is set by refusing another.
    world.components().get_info(component).is_some_and(|info| {
        let mut hooks = info.hooks().clone();
        hooks.try_on_add(|_, _| {}).and_then(|hooks| hooks.try_on_insert(|_, _| {})).is_none()
    })
}

fn has_observer(world: &World, component: ComponentId) -> bool {
    let is_games = |&observer: &Entity| world.get::<OwnObserver>(observer).is_none();
    [ADD, INSERT].into_iter().filter_map(|event| world.observers().try_get_observers(event)).any(
        |all| {
            let own = all.component_observers().get(&component);
            all.global_observers().keys().any(is_games)
                || own.is_some_and(|own| {
                    own.global_observers().keys().any(is_games)
                        || !own.entity_component_observers().is_empty()
                })
        },
    )
}
