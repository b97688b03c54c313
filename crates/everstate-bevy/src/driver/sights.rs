//! Tells the session who sees each entity, and where it is.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use everstate::session::{Session, Sight};

use super::{Touched, reconcile::nearest_below};
use crate::{
    Audience, Bevy, Owner, Persistent, Replicated, Rooms, Scope, Viewer,
    engine::handle,
    interest::{ancestors, sight},
    kind::unfiltered,
};

type Position<C> = Arc<dyn Fn(&C) -> [f32; 3] + Send + Sync>;
type MakeLocate = Arc<dyn Fn(&mut World) -> Box<dyn Locate> + Send + Sync>;
type Moved<C> = (Changed<C>, With<Replicated>);
type Edited = Or<(Changed<Rooms>, Changed<Audience>)>;
/// An owner is not saved, so a persistent viewer is rightly restored with none.
type Ownerless = (Added<Viewer>, Without<Owner>, Without<Persistent>);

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

pub(crate) struct Sights {
    edited: QueryState<Entity, Edited>,
    /// None once one has been warned of.
    ownerless: Option<QueryState<Entity, Ownerless>>,
    locate: Option<Box<dyn Locate>>,
}

impl Sights {
    pub(super) fn new(world: &mut World, has_view_range: bool) -> Self {
        let locator = world.get_resource::<Locator>().cloned();
        let locator = locator.or_else(|| has_view_range.then(|| Locator::usual(world))?);
        Self {
            edited: unfiltered(world),
            ownerless: Some(unfiltered(world)),
            locate: locator.map(|locator| locator.0(world)),
        }
    }

    /// Reports an entity if it is replicated, and else those that it passes its rules on to.
    pub(super) fn report(&self, world: &World, entity: Entity, session: &mut Session<Bevy>) {
        let Ok(found) = world.get_entity(entity) else {
            return;
        };
        let is_replicated = found.contains::<Replicated>();
        if is_replicated {
            self.report_one(world, found, session);
        }
        // One that has just become replicated no longer passes them on.
        let has_rules = || {
            found.contains::<Scope>() || found.contains::<Rooms>() || found.contains::<Audience>()
        };
        if found.contains::<Children>()
            && (!is_replicated || has_rules() || found.contains::<ChildOf>())
        {
            for heir in nearest_below(world, entity, |it| world.get::<Replicated>(it).is_some()) {
                self.report_one(world, world.entity(heir), session);
            }
        }
    }

    /// Like [`report`](Self::report), for an entity with no rules and no family.
    pub(super) fn report_plain(&self, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        self.report_as(entity, &Sight::default(), session);
    }

    /// Reports all that decides who a message through this entity is for, as it is now.
    pub(crate) fn report_address(
        &self,
        world: &World,
        entity: Entity,
        session: &mut Session<Bevy>,
    ) {
        if let Ok(found) = world.get_entity(entity) {
            session.set_owner(handle(entity), found.get::<Owner>().map(|owner| owner.0));
            let family = [found].into_iter().chain(ancestors(world, found));
            family.for_each(|it| self.report_one(world, it, session));
        }
    }

    /// Reports what has changed since the world's last change tick.
    pub(super) fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        for entity in Vec::from_iter(self.edited.iter(world)) {
            self.report(world, entity, session);
        }
        self.locate.iter_mut().for_each(|locate| locate.sweep(world, session));
        if let Some(entity) = self.ownerless.as_mut().and_then(|it| it.iter(world).next()) {
            self.ownerless = None;
            tracing::warn!("{entity} is a `Viewer` with no `Owner`, so no client sees from it");
        }
    }

    fn report_one(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        self.report_as(entity, &sight(world, entity), session);
    }

    fn report_as(&self, entity: EntityRef<'_>, sight: &Sight, session: &mut Session<Bevy>) {
        session.set_sight(handle(entity.id()), sight);
        if let Some(locate) = &self.locate {
            session.set_position(handle(entity.id()), locate.position(entity));
        }
    }
}
