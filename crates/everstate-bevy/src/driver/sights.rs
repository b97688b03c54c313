//! Tells the session who sees each entity, and where it is.

use std::sync::Arc;

use bevy_ecs::{component::ComponentId, prelude::*};
use everstate::{
    place::{Frame, Pose},
    session::{Session, Sight},
};

use super::{Accessor, Accessors, Touched, accessors::Space};
use crate::{
    Audience, Bevy, Owner, Persistent, Replicated, Rooms, Viewer, component_fns::unfiltered,
    engine::handle, interest::sight,
};

type Position<C> = Arc<dyn Fn(&C) -> [f32; 3] + Send + Sync>;
type MakeLocate = Arc<dyn Fn(&mut World) -> Box<dyn Locate> + Send + Sync>;
type Moved<C> = (Changed<C>, With<Replicated>);
type Edited = Or<(Changed<Rooms>, Changed<Audience>)>;
/// An owner is not saved, so a persistent viewer is rightly restored with none. A part may have its root's.
type Ownerless = (Added<Viewer>, Without<Owner>, Without<Persistent>, Without<ChildOf>);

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
            let id = world.register_component::<C>();
            let accessor = Self::accessor_of(world, id);
            Box::new(By { position: position.clone(), moved: unfiltered(world), accessor })
        }))
    }

    /// That by which a component's position is taken out of the spaces of ancestors that clients lack.
    fn accessor_of(world: &mut World, component: ComponentId) -> Option<Accessor<Frame>> {
        let known = world.resource::<Accessors>().rebasing(component).cloned();
        #[cfg(feature = "transform")]
        if known.is_none()
            && world.component_id::<bevy_transform::components::Transform>() == Some(component)
        {
            return Some(super::transform::accessor(world));
        }
        known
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
    fn position(&self, world: &World, entity: EntityRef<'_>) -> Option<[f32; 3]>;
    fn sweep(&mut self, world: &World, session: &mut Session<Bevy>);
}

struct By<C: Component> {
    position: Position<C>,
    moved: QueryState<(Entity, &'static C, Option<&'static ChildOf>), Moved<C>>,
    accessor: Option<Accessor<Frame>>,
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

pub(crate) struct Sights {
    edited: QueryState<Entity, Edited>,
    /// None once one has been warned of.
    ownerless: Option<QueryState<Entity, Ownerless>>,
    locate: Option<Box<dyn Locate>>,
    has_view_range: bool,
}

impl Sights {
    pub(super) fn new(world: &mut World, has_view_range: bool) -> Self {
        let locator = world.get_resource::<Locator>().cloned();
        let locator = locator.or_else(|| has_view_range.then(|| Locator::usual(world))?);
        Self {
            edited: unfiltered(world),
            ownerless: Some(unfiltered(world)),
            locate: locator.map(|locator| locator.0(world)),
            has_view_range,
        }
    }

    pub(super) fn report(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        if entity.contains::<Replicated>() {
            let locate = self.locate.as_ref().filter(|_| self.has_view_range);
            let is_ranged = locate.is_some_and(|it| it.position(world, entity).is_some());
            self.report_as(world, entity, &sight(world, entity, is_ranged, session), session);
        }
    }

    /// Like [`report`](Self::report), for an entity with no rules and no family.
    pub(super) fn report_plain(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        session: &mut Session<Bevy>,
    ) {
        self.report_as(world, entity, &Sight::default(), session);
    }

    /// The entities whose rules have been changed in place since the world's last change tick. The
    /// clients that those name are replaced by their accounts.
    pub(super) fn edited(&mut self, world: &mut World, session: &Session<Bevy>) -> Vec<Entity> {
        let edited = Vec::from_iter(self.edited.iter(world));
        for &entity in &edited {
            if let Some(mut audience) = world.get_mut::<Audience>(entity) {
                audience.bypass_change_detection().resolve(session);
            }
        }
        edited
    }

    /// Reports the positions that have changed since the world's last change tick.
    pub(super) fn sweep(&mut self, world: &World, session: &mut Session<Bevy>) {
        if let Some(locate) = &mut self.locate {
            locate.sweep(world, session);
        }
        if let Some(entity) = self.ownerless.as_mut().and_then(|it| it.iter(world).next()) {
            self.ownerless = None;
            tracing::warn!("{entity} is a `Viewer` with no `Owner`, so no client sees from it");
        }
    }

    fn report_as(
        &self,
        world: &World,
        entity: EntityRef<'_>,
        sight: &Sight,
        session: &mut Session<Bevy>,
    ) {
        session.set_sight(handle(entity.id()), sight);
        if let Some(locate) = &self.locate {
            session.set_position(handle(entity.id()), locate.position(world, entity));
        }
    }
}
