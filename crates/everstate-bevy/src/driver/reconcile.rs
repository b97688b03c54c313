//! Tells the session what the game has done to Bevy's world.
//!
//! Observers only note which entities were touched. What is reported is how each looks by then, so a
//! marker that comes and goes within a frame, or a component that is replaced, costs nothing.

use std::mem;

use bevy_ecs::prelude::*;
use everstate::session::{ComponentId, Marks, Session, Status};

use super::{
    lifecycle,
    live::{Live, Phase, with_live},
};
use crate::{Absent, Bevy, Detached, Owner, Persistent, Replicated, engine::handle, markers::Life};

/// How often in a row start events can spawn more entities before the rest wait for the next frame.
const MAX_ROUNDS: usize = 16;

#[derive(Resource, Default)]
pub(crate) struct Touched {
    /// Nothing is noted while there is no world to tell.
    is_on: bool,
    entities: Vec<Entity>,
    moved: Vec<Entity>,
    removals: Vec<(Entity, ComponentId)>,
    /// Those that the session knows about, and whose start or stop events may be due.
    reported: Vec<Entity>,
}

impl Touched {
    pub(super) fn start(&mut self, entities: Vec<Entity>) {
        (self.is_on, self.entities) = (true, entities);
    }

    pub(super) fn entity(&mut self, entity: Entity) {
        if self.is_on && self.entities.last() != Some(&entity) {
            self.entities.push(entity);
        }
    }

    pub(crate) fn removal(&mut self, entity: Entity, component: ComponentId) {
        if self.is_on {
            self.removals.push((entity, component));
        }
    }

    fn moved(&mut self, entity: Entity) {
        if self.is_on {
            self.moved.push(entity);
        }
    }
}

pub(super) fn install(world: &mut World) {
    type Watched = (Persistent, Replicated, Owner, Life);
    world.init_resource::<Touched>();
    world.add_observer(|on: On<'_, '_, Insert<Watched>>, mut touched: ResMut<'_, Touched>| {
        touched.entity(on.entity)
    });
    world.add_observer(|on: On<'_, '_, Remove<Watched>>, mut touched: ResMut<'_, Touched>| {
        touched.entity(on.entity)
    });
    world.add_observer(|on: On<'_, '_, Insert<ChildOf>>, mut touched: ResMut<'_, Touched>| {
        touched.moved(on.entity)
    });
    world.add_observer(|on: On<'_, '_, Remove<ChildOf>>, mut touched: ResMut<'_, Touched>| {
        touched.moved(on.entity)
    });
}

/// Reports the touched entities and runs their start and stop events, until those touch no more.
pub(super) fn settle(world: &mut World) {
    for _ in 0..MAX_ROUNDS {
        let due = with_live(world, |world, live| {
            if live.phase != Phase::Attached {
                return Vec::new();
            }
            report(world, live);
            let reported = mem::take(&mut world.resource_mut::<Touched>().reported);
            let status = |entity| {
                (
                    entity,
                    live.session.is_tracked(handle(entity)),
                    live.session.is_owned(handle(entity)),
                )
            };
            reported.into_iter().map(status).collect()
        });
        let Some(due) = due.filter(|due| !due.is_empty()) else {
            return;
        };
        for (entity, is_tracked, is_owned) in due {
            match is_tracked {
                true => lifecycle::start(world, entity, is_owned),
                false => lifecycle::stop(world, entity, Life::Outside),
            }
        }
    }
}

/// Brings the session wholly up to date, without running any of the game's observers or hooks.
pub(super) fn publish_all(world: &mut World, live: &mut Live) {
    report(world, live);
    let last_sweep = mem::replace(&mut live.last_sweep, world.increment_change_tick());
    world.last_change_tick_scope(last_sweep, |world| {
        live.kinds.iter_mut().for_each(|kind| kind.sweep(world, &mut live.session));
    });
}

fn report(world: &mut World, live: &mut Live) {
    if live.session.status() != Status::Open {
        return;
    }
    let touched = &mut *world.resource_mut::<Touched>();
    let (entities, mut moved) = (mem::take(&mut touched.entities), mem::take(&mut touched.moved));
    let removals = mem::take(&mut touched.removals);
    touched.reported.extend(&entities);

    for entity in entities {
        let was_tracked = live.session.is_tracked(handle(entity));
        let Ok(found) = world.get_entity(entity) else {
            live.session.untrack(handle(entity));
            continue;
        };
        let life = found.get::<Life>().copied();
        if found.contains::<Absent>() || (found.contains::<Detached>() && !was_tracked) {
            continue;
        }
        if live.session.role().is_authority()
            && !matches!(life, Some(Life::Resource | Life::Stopped))
        {
            report_marks(found, &mut live.session);
        }
        let is_tracked = live.session.is_tracked(handle(entity));
        if is_tracked != was_tracked
            && (found.contains::<ChildOf>() || found.contains::<Children>())
        {
            moved.push(entity);
        }
        // Its components may have been there, unchanged, since long before it was marked.
        if is_tracked && !matches!(life, Some(Life::Started { .. })) {
            let components = found.archetype().components().iter();
            for &index in components.filter_map(|id| live.by_component.get(id)) {
                live.kinds[index].publish(found, &mut live.session);
            }
        }
        match life {
            Some(Life::Outside) if is_tracked => lifecycle::set(world, entity, Life::Arriving),
            // Removing one marker along with what it requires takes this from under the other.
            None if is_tracked => _ = world.entity_mut(entity).insert(Life::Arriving),
            _ => {}
        }
    }
    for (entity, component) in removals {
        if let Ok(entity) = world.get_entity(entity) {
            live.kinds
                .get(component.index())
                .inspect(|kind| kind.publish(entity, &mut live.session));
        }
    }
    if live.session.role().is_authority() {
        moved.into_iter().for_each(|entity| report_parents(world, &mut live.session, entity));
    }
}

fn report_marks(entity: EntityRef<'_>, session: &mut Session<Bevy>) {
    let (id, marks) = (
        handle(entity.id()),
        Marks::new(entity.contains::<Persistent>(), entity.contains::<Replicated>()),
    );
    if marks == Marks::default() {
        return session.untrack(id);
    }
    session.track(id, marks);
    session.set_owner(id, entity.get::<Owner>().map(|owner| owner.0));
}

/// A tracked entity's parent is its nearest tracked ancestor, so a move also concerns the first
/// tracked entity down each branch below it.
fn report_parents(world: &World, session: &mut Session<Bevy>, moved: Entity) {
    let parent_of = |entity: &Entity| world.get::<ChildOf>(*entity).map(ChildOf::parent);
    // Bevy does not prevent a cycle of parents.
    let mut ancestors =
        std::iter::successors(parent_of(&moved), parent_of).take(world.entities().len() as usize);
    let mut parent = ancestors.find(|&it| session.is_tracked(handle(it))).map(handle);
    if session.is_tracked(handle(moved)) {
        session.set_parent(handle(moved), parent);
        parent = Some(handle(moved));
    }
    for entity in nearest_below(world, moved, |it| session.is_tracked(handle(it))) {
        session.set_parent(handle(entity), parent);
    }
}

/// The first entity down each branch below `root` that `is_wanted`.
pub(super) fn nearest_below(
    world: &World,
    root: Entity,
    is_wanted: impl Fn(Entity) -> bool,
) -> Vec<Entity> {
    let children = |entity| {
        world.get::<Children>(entity).into_iter().flatten().copied().filter(|&it| it != root)
    };
    let (mut waiting, mut found): (Vec<_>, _) = (children(root).collect(), Vec::new());
    while let Some(entity) = waiting.pop() {
        match is_wanted(entity) {
            true => found.push(entity),
            false => waiting.extend(children(entity)),
        }
    }
    found
}
