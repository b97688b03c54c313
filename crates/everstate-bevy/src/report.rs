//! The layer from Bevy to the session: tells the session what the game has done to Bevy's world.
//!
//! Observers only note which entities were touched. A report reads each entity as it is by then, so a
//! marker that comes and goes within a frame, or a component that is replaced, costs nothing.

mod cargo;
pub(crate) mod departures;
pub(crate) mod entities;
mod order;
mod placing;
mod scenes;
mod sights;
pub(crate) mod stand_ins;
pub(crate) mod stepping;
pub(crate) mod sweeps;

use std::sync::{Arc, Mutex, PoisonError};

use bevy_ecs::prelude::*;
use everstate::session::{CloseError, ComponentId, Session, Sight, Status};

use self::{order::Ranking, placing::Placing, sights::Sights, sweeps::Sweeps};
use crate::{
    Bevy, Everstate, Persistent, WorldSetup,
    component_fns::ComponentFns,
    ecs::{archetypes::Shapes, touched::Touched},
    engine::handle,
    markers::Life,
    open_world::OpenWorld,
};

/// What the layer keeps from one report to the next. Only the code that has the session ever locks it.
#[derive(Resource, Clone)]
struct SharedParts(Arc<Mutex<Parts>>);

struct Parts(Ranking, Sights, Placing, Sweeps, Warned);

/// The warnings that are given once for each world.
#[derive(Default)]
struct Warned {
    of_bare_entity: bool,
    of_emptying: bool,
}

/// The session, and the parts that report to it.
pub(crate) struct Reporter<'a> {
    session: &'a mut Session<Bevy>,
    component_fns: &'a mut [Box<dyn ComponentFns>],
    shapes: &'a mut Shapes,
    ranking: &'a mut Ranking,
    sights: &'a mut Sights,
    placing: &'a mut Placing,
    sweeps: &'a mut Sweeps,
    warned: &'a mut Warned,
}

impl Reporter<'_> {
    /// Publishes each of an entity's tracked components.
    fn publish_components(&mut self, world: &World, entity: EntityRef<'_>) {
        for id in &self.shapes.of(entity).tracked {
            self.component_fns[id.index()].publish(world, entity, self.session);
        }
    }

    /// Reports who sees an entity, and where it is.
    fn report_sight_and_place(&mut self, world: &World, entity: EntityRef<'_>) {
        self.sights.report(world, entity, self.session);
        self.placing.report(world, entity, self.session);
    }

    /// Like `report_sight_and_place`, for an entity with no visibility rules, no declared place and no hierarchy.
    fn report_plain(&mut self, world: &World, entity: EntityRef<'_>) {
        self.sights.report_as(world, entity, &Sight::default(), self.session);
        self.placing.report_plain(world, entity, self.session);
    }
}

impl SharedParts {
    fn lend<R>(&self, open: &mut OpenWorld, work: impl FnOnce(&mut Reporter<'_>) -> R) -> R {
        let OpenWorld { session, component_fns, shapes, .. } = open;
        let Parts(ranking, sights, placing, sweeps, warned) =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        work(&mut Reporter {
            session,
            component_fns,
            shapes,
            ranking,
            sights,
            placing,
            sweeps,
            warned,
        })
    }
}

pub(crate) fn install(world: &mut World) {
    scenes::install(world);
    order::install(world);
    departures::install(world);
    stand_ins::install(world);
}

/// Prepares the layer for a world that is about to open, and that tracks the components with these ids.
pub(crate) fn open(world: &mut World, setup: &WorldSetup, ids: Vec<ComponentId>) {
    let is_authority = setup.role.is_authority();
    let ranking = Ranking::new(world);
    let sights = Sights::new(world, setup.has_view_range && is_authority);
    let parts =
        Parts(ranking, sights, Placing::new(world), Sweeps::new(world, ids), Warned::default());
    world.insert_resource(SharedParts(Arc::new(parts.into())));
}

/// Runs one step of a report, on a session that the caller has taken out of its lock.
pub(crate) fn step<R>(
    world: &mut World,
    open: &mut OpenWorld,
    work: impl FnOnce(&mut World, &mut Reporter<'_>) -> R,
) -> R {
    world.resource::<SharedParts>().clone().lend(open, |reporter| work(world, reporter))
}

/// Reports from inside an observer, unless the session is in use.
fn at_once<R>(world: &World, work: impl FnOnce(&mut Reporter<'_>) -> R) -> Option<R> {
    let shared = &world.resource::<Everstate>().shared;
    shared.with(|open| world.resource::<SharedParts>().lend(open, work))
}

/// Reports the entities that have been touched since the last report.
pub(crate) fn touched(world: &mut World, reporter: &mut Reporter<'_>) {
    if is_cleared_early(world, reporter.session) {
        reporter.session.abort(CloseError::Interrupted);
    }
    if reporter.session.status() == Status::Open {
        let notes = world.resource_mut::<Touched>().take();
        entities::report_notes(world, reporter, notes);
    }
}

/// Whether the game has begun to clear a world that it closed while the session was in use. What
/// is left of that world must not be swept.
pub(crate) fn is_cleared_early(world: &World, session: &Session<Bevy>) -> bool {
    world.resource::<Touched>().past_fence().any(|(entity, has_lost_component)| {
        let is_persistent = world.get::<Persistent>(entity).is_some();
        let was_persistent =
            session.is_tracked(handle(entity)) && session.key(handle(entity)).is_some();
        was_persistent
            && (has_lost_component || !is_persistent)
            && world.get(entity) != Some(&Life::Resource)
    })
}
