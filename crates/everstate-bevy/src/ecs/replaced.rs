//! Notices the components that the game's observers insert anew on an entity that is being restored.

use bevy_ecs::{component::ComponentId, lifecycle::Discard, prelude::*};

#[derive(Resource, Default)]
pub(crate) struct Replaced {
    entity: Option<Entity>,
    components: Vec<ComponentId>,
}

impl Replaced {
    pub(super) fn install(world: &mut World, component: ComponentId) {
        world.init_resource::<Self>();
        let note = move |on: On<'_, '_, Discard<()>>, mut replaced: ResMut<'_, Self>| {
            if replaced.entity == Some(on.entity) && !replaced.components.contains(&component) {
                replaced.components.push(component);
            }
        };
        world.spawn(Observer::new(note).with_component(component));
    }

    pub(crate) fn start(world: &mut World, entity: Entity) {
        if let Some(mut replaced) = world.get_resource_mut::<Self>() {
            *replaced = Self { entity: Some(entity), components: Vec::new() };
        }
    }

    /// Returns the components that have been replaced since [`start`](Self::start), and not removed.
    pub(crate) fn finish(world: &mut World) -> Vec<ComponentId> {
        let taken =
            world.get_resource_mut::<Self>().map(|replaced| std::mem::take(replaced.into_inner()));
        let Some(Self { entity: Some(entity), mut components }) = taken else {
            return Vec::new();
        };
        components.retain(|&id| world.get_entity(entity).is_ok_and(|found| found.contains_id(id)));
        components
    }
}
