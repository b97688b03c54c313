//! Tells the session who sees each entity, and where it is.

use bevy_ecs::prelude::*;
use everstate::session::{Session, Sight};

use crate::{
    Audience, Bevy, Owner, Persistent, Priority, Replicated, Rooms, Scope, Viewer,
    ecs::{
        locator::{Locate, Locator},
        relation::{Relations, ancestors, wholes},
        unfiltered,
    },
    engine::handle,
    place::Cargo,
};

type Edited = Or<(Changed<Rooms>, Changed<Audience>)>;
/// An owner is not saved, so a persistent viewer is rightly restored with none. A part may have its root's owner.
type Ownerless = (Added<Viewer>, Without<Owner>, Without<Persistent>, Without<ChildOf>);

pub(super) struct Sights {
    edited: QueryState<Entity, Edited>,
    /// `None` once the warning has been given.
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
            locate: locator.map(|locator| locator.start(world)),
            has_view_range,
        }
    }

    pub(super) fn report(&self, world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
        if entity.contains::<Replicated>() {
            let locate = self.locate.as_ref().filter(|_| self.has_view_range);
            let is_ranged = locate.is_some_and(|locate| locate.position(world, entity).is_some());
            self.report_as(world, entity, &sight(world, entity, is_ranged, session), session);
        }
    }

    /// Returns the entities whose rules have been mutated since the world's last change tick, and replaces
    /// the clients that those rules name by their accounts.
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
        if let Some(entity) = self.ownerless.as_mut().and_then(|query| query.iter(world).next()) {
            self.ownerless = None;
            tracing::warn!("{entity} is a `Viewer` with no `Owner`, so no client sees from it");
        }
    }

    pub(super) fn report_as(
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

/// Works out who sees an entity. A whole that is not replicated passes on the rules that the entity lacks,
/// since clients cannot follow that whole.
///
/// A part by a relationship is not in its target's space. So if such a part has a scope, or `is_ranged`,
/// its own scope and position decide who sees it.
fn sight(world: &World, entity: EntityRef<'_>, is_ranged: bool, session: &Session<Bevy>) -> Sight {
    fn nearest<'w, C: Component>(world: &'w World, entity: EntityRef<'w>) -> Option<&'w C> {
        let above = wholes(world, entity).skip(1).take_while(|up| !up.contains::<Replicated>());
        [entity].into_iter().chain(above).find_map(|whole| whole.get())
    }

    let mut sight = Sight::default();
    sight.is_viewer = entity.contains::<Viewer>();
    let mut scope = nearest::<Scope>(world, entity);
    // An item is a part of its target even if it has a parent, as long as that is not tracked.
    let is_item = |member: EntityRef<'_>| {
        let mut targets = world.resource::<Relations>().linked_targets(member);
        !member.contains::<Cargo>() && targets.next().is_some()
    };
    sight.is_apart = (is_ranged || scope.is_some())
        && !ancestors(world, entity).any(|above| above.contains::<Replicated>())
        && wholes(world, entity).any(is_item);
    if sight.is_apart && scope.is_none() {
        scope = wholes(world, entity).find_map(|whole| whole.get());
    }
    if let Some(scope) = scope {
        scope.name().clone_into(&mut sight.scope);
    }
    if let Some(rooms) = nearest::<Rooms>(world, entity) {
        rooms.add_to(&mut sight);
    }
    if let Some(audience) = nearest::<Audience>(world, entity) {
        audience.clone().add_to(&mut sight, session);
    }
    if let Some(&Priority(priority)) = entity.get() {
        sight.priority = priority;
    }
    sight
}
