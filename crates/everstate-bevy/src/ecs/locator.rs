//! Finds each entity's position, for the view range and for sending the nearest first.

use std::sync::Arc;

use bevy_ecs::{component::ComponentId, prelude::*};
use everstate::{
    place::{Frame, Pose},
    session::Session,
};

use super::{
    accessors::{Accessor, Accessors, Space},
    changes::ChangedWithParents,
    touched::Touched,
};
use crate::{Bevy, Replicated, engine::handle};

type Position<C> = Arc<dyn Fn(&C) -> [f32; 3] + Send + Sync>;

type MakeLocate = Arc<dyn Fn(&mut World) -> Box<dyn Locate> + Send + Sync>;

/// How the game's entities are located.
#[derive(Resource, Clone)]
pub(crate) struct Locator(MakeLocate);

impl Locator {
    pub(crate) fn new<C: Component>(world: &mut World, position: Position<C>) -> Self {
        Touched::note_removals_of::<C>(world);
        Self(Arc::new(move |world| {
            let id = world.register_component::<C>();
            let accessor = Self::accessor_of(world, id);
            Box::new(Sweeping {
                by: By { position: position.clone(), accessor },
                moved: ChangedWithParents::new(world),
            })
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
    accessor: Option<Accessor<Frame>>,
}

struct Sweeping<C: Component> {
    by: By<C>,
    moved: ChangedWithParents<C, With<Replicated>>,
}

impl<C: Component> Locate for Sweeping<C> {
    fn position(&self, world: &World, entity: EntityRef<'_>) -> Option<[f32; 3]> {
        Some(self.by.locate(world, entity.get()?, entity.get()))
    }

    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        self.moved.for_each(world, |entity, component, parent| {
            session.set_position(handle(entity), Some(self.by.locate(world, component, parent)));
        });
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
