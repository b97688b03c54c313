//! Tells the session who sees each entity, and where it is.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use everstate::session::Session;

use super::Touched;
use crate::{Audience, Bevy, Replicated, Rooms, engine::handle, interest::sight, kind::unfiltered};

type Position<C> = Arc<dyn Fn(&C) -> [f32; 3] + Send + Sync>;
type MakeLocate = Arc<dyn Fn(&mut World) -> Box<dyn Locate> + Send + Sync>;
type Moved<C> = (Changed<C>, With<Replicated>);
type Edited = Or<(Changed<Rooms>, Changed<Audience>)>;

/// How the game's entities are located.
#[derive(Resource, Clone)]
pub(crate) struct Locator(MakeLocate);

impl Locator {
    pub(crate) fn new<C: Component>(world: &mut World, position: Position<C>) -> Self {
        world.init_resource::<Touched>();
        world.add_observer(|on: On<'_, '_, Remove<C>>, mut touched: ResMut<'_, Touched>| {
            touched.entity(on.entity);
        });
        Self(Arc::new(move |world| {
            Box::new(By { position: position.clone(), moved: unfiltered(world) })
        }))
    }

    /// A view range goes by `Transform` unless the game says otherwise.
    fn usual(world: &mut World) -> Option<Self> {
        cfg_select! {
            feature = "transform" => {
                let position = |it: &bevy_transform::components::Transform| it.translation.into();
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

trait Locate: Send {
    fn position(&self, entity: EntityRef<'_>) -> Option<[f32; 3]>;
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>);
}

struct By<C: Component> {
    position: Position<C>,
    moved: QueryState<(Entity, &'static C), Moved<C>>,
}

impl<C: Component> Locate for By<C> {
    fn position(&self, entity: EntityRef<'_>) -> Option<[f32; 3]> {
        entity.get().map(&*self.position)
    }

    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        for (entity, component) in self.moved.iter(world) {
            session.set_position(handle(entity), Some((self.position)(component)));
        }
    }
}

pub(super) struct Sights {
    edited: QueryState<Entity, Edited>,
    locate: Option<Box<dyn Locate>>,
}

impl Sights {
    pub(super) fn new(world: &mut World, has_view_range: bool) -> Self {
        let locator = world.get_resource::<Locator>().cloned();
        let locator = locator.or_else(|| has_view_range.then(|| Locator::usual(world))?);
        Self { edited: unfiltered(world), locate: locator.map(|locator| locator.0(world)) }
    }

    pub(super) fn report(&self, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        session.set_sight(handle(entity.id()), &sight(entity));
        if let Some(locate) = &self.locate {
            session.set_position(handle(entity.id()), locate.position(entity));
        }
    }

    /// Reports what has changed since the world's last change tick.
    pub(super) fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        for entity in self.edited.iter(world) {
            session.set_sight(handle(entity), &sight(world.entity(entity)));
        }
        self.locate.iter_mut().for_each(|locate| locate.sweep(world, session));
    }
}
