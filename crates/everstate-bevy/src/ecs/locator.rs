//! Finds each entity's position, for the view range and for sending the nearest first.

use std::sync::Arc;

use bevy_ecs::{component::ComponentId, prelude::*};
use everstate::{
    place::{Frame, Pose},
    session::Session,
};

use super::{
    accessors::{Accessor, Accessors, Space},
    touched::Touched,
    unfiltered,
};
use crate::{Bevy, Replicated, engine::handle};

type Position<C> = Arc<dyn Fn(&C) -> [f32; 3] + Send + Sync>;

type MakeLocate = Arc<dyn Fn(&mut World) -> Box<dyn Locate> + Send + Sync>;

type Moved<C> = (Changed<C>, With<Replicated>);

/// How the game's entities are located.
#[derive(Resource, Clone)]
pub(crate) struct Locator(MakeLocate);

impl Locator {
    pub(crate) fn new<C: Component>(world: &mut World, position: Position<C>) -> Self {
        Touched::note_removals_of::<C>(world);
        Self(Arc::new(move |world| {
            let id = world.register_component::<C>();
            let accessor = Self::accessor_of(world, id);
            Box::new(By { position: position.clone(), moved: unfiltered(world), accessor })
        }))
    }

    pub(crate) fn start(&self, world: &mut World) -> Box<dyn Locate> {
        self.0(world)
    }

    /// The accessor that takes a component's position out of the spaces of ancestors that clients lack.
    fn accessor_of(world: &mut World, component: ComponentId) -> Option<Accessor<Frame>> {
        let known = world.resource::<Accessors>().rebasing(component).cloned();
        #[cfg(feature = "transform")]
        if known.is_none()
            && world.component_id::<bevy_transform::components::Transform>() == Some(component)
        {
            return Some(super::accessors::transform::accessor(world));
        }
        known
    }

    /// A view range goes by `Transform` unless the game says otherwise.
    pub(crate) fn usual(world: &mut World) -> Option<Self> {
        cfg_select! {
            feature = "transform" => {
                let position = |own: &bevy_transform::components::Transform| own.translation.into();
                let locator = Self::new(world, Arc::new(position));
                Some(world.get_resource_or_insert_with(|| locator).clone())
            }
            _ => {
                let _ = world;
                tracing::error!("the view range hides nothing: a call to `app.locate_by` is missing");
                None
            }
        }
    }
}

pub(crate) trait Locate: Send {
    fn position(&self, world: &World, entity: EntityRef<'_>) -> Option<[f32; 3]>;
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>);
}

struct By<C: Component> {
    position: Position<C>,
    moved: QueryState<(Entity, &'static C, Option<&'static ChildOf>), Moved<C>>,
    accessor: Option<Accessor<Frame>>,
}

impl<C: Component> Locate for By<C> {
    fn position(&self, world: &World, entity: EntityRef<'_>) -> Option<[f32; 3]> {
        Some(self.locate(world, entity.get()?, entity.get()))
    }

    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        self.moved.update_archetypes(world);
        for (entity, component, parent) in self.moved.iter_manual(world) {
            session.set_position(handle(entity), Some(self.locate(world, component, parent)));
        }
    }
}

impl<C: Component> By<C> {
    #[inline]
    fn locate(&self, world: &World, component: &C, parent: Option<&ChildOf>) -> [f32; 3] {
        let position = (self.position)(component);
        let Some((accessor, parent)) = self.accessor.as_ref().zip(parent) else {
            return position;
        };
        let offset = accessor.offset(world, Some(parent.parent()), Space::Sent);
        offset.apply(Pose::at(position).into()).pose.position
    }
}
