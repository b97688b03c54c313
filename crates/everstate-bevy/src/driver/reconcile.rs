//! Tells the session what the game has done to Bevy's world.
//!
//! Observers only note which entities were touched. What is reported is how each looks by then, so a
//! marker that comes and goes within a frame, or a component that is replaced, costs nothing.

use std::mem;

use bevy_ecs::{archetype::Archetype, prelude::*};
use everstate::session::{CloseError, Marks, Session, Status};

use super::{
    Touched, lifecycle,
    live::{Live, Phase, with_live},
    scenes,
    shapes::Shape,
};
use crate::{
    Absent, Bevy, Detached, Everstate, Owner, Persistent, Prefab,
    engine::handle,
    events::{StartClient, StartServer},
    hooks,
    interest::ancestors,
    markers::Life,
    place::SceneId,
};

/// How often in a row start events can spawn more entities before the rest wait for the next frame.
const MAX_ROUNDS: usize = 16;

/// Reports the touched entities and runs their start and stop events, until those touch no more.
pub(super) fn settle(world: &mut World) {
    for _ in 0..MAX_ROUNDS {
        with_live(world, |world, live| {
            (live.phase == Phase::Attached).then(|| report(world, live))
        });
        if world.resource::<Touched>().reported.is_empty() {
            return;
        }
        start_unobserved(world);
        // One at a time, so that an observer that panics leaves the others due.
        while let Some(entity) = world.resource_mut::<Touched>().reported.pop_front() {
            let status = world.resource::<Everstate>().shared.with(|live| {
                let session = (live.phase == Phase::Attached).then_some(&live.session)?;
                Some(session.is_tracked(handle(entity)).then(|| session.is_owned(handle(entity))))
            });
            match status.flatten() {
                Some(Some(is_owned)) => lifecycle::start(world, entity, is_owned),
                Some(None) => lifecycle::stop(world, entity, Life::Outside),
                None => {}
            }
        }
        world.resource_mut::<Touched>().reported.shrink_to(1024);
    }
}

/// Starts in one pass those that no event would be triggered for.
fn start_unobserved(world: &mut World) {
    // An event has no key until something observes it.
    if world.event_key::<StartServer>().or(world.event_key::<StartClient>()).is_some() {
        return;
    }
    world.resource::<Everstate>().shared.clone().with(|live| {
        let mut reported = mem::take(&mut world.resource_mut::<Touched>().reported);
        reported.retain(|&entity| {
            let is_plain = live.phase == Phase::Attached
                && live.session.is_tracked(handle(entity))
                && !live.session.is_owned(handle(entity));
            let life =
                world.get_mut::<Life>(entity).filter(|it| is_plain && **it == Life::Arriving);
            life.map(|mut life| *life = Life::Started { is_owned: false }).is_none()
        });
        world.resource_mut::<Touched>().reported = reported;
    });
}

/// Runs the hooks of what the game has written so far. Entities that are about to leave would
/// otherwise be saved with a change that no hook has heard of.
pub(super) fn run_last_hooks(world: &mut World) {
    with_live(world, publish_all);
    hooks::run_due(world);
    settle(world);
}

/// Brings the session wholly up to date, without running any of the game's observers or hooks.
pub(super) fn publish_all(world: &mut World, live: &mut Live) {
    report(world, live);
    live.placing.sweep(world, &mut live.session);
    let last_sweep = mem::replace(&mut live.last_sweep, world.increment_change_tick());
    world.last_change_tick_scope(last_sweep, |world| {
        live.kinds.iter_mut().for_each(|kind| kind.sweep(world, &mut live.session));
        if live.session.role().is_authority() {
            live.sights.sweep(world, &mut live.session);
        }
    });
}

/// Whether the game has begun to clear a world that it closed while the session was in use. What
/// is left of that world must not be swept.
pub(super) fn is_cleared_early(world: &World, session: &Session<Bevy>) -> bool {
    world.resource::<Touched>().past_fence().any(|(entity, has_lost_component)| {
        let is_persistent = world.get::<Persistent>(entity).is_some();
        let was_persistent =
            session.is_tracked(handle(entity)) && session.key(handle(entity)).is_some();
        was_persistent
            && (has_lost_component || !is_persistent)
            && world.get(entity) != Some(&Life::Resource)
    })
}

fn report(world: &mut World, live: &mut Live) {
    if is_cleared_early(world, &live.session) {
        live.session.abort(CloseError::Interrupted);
    }
    if live.session.status() != Status::Open {
        return;
    }
    let mut touched = world.resource_mut::<Touched>();
    let mut notes = touched.take();
    touched.reported.extend(&notes.entities);
    if !live.has_warned_of_emptying && is_emptied(world, &live.session, &notes.entities) {
        live.has_warned_of_emptying = true;
        tracing::warn!(
            "all of the world's persistent entities were despawned at once, which deletes them from \
             its save. To leave a world, call `close_world` first: `DespawnOnExit` deletes too"
        );
    }
    for &entity in notes.moved.iter().filter(|_| live.session.role().is_authority()) {
        scenes::follow_parent(world, entity);
        notes.entities.extend(scenes::capture(world, live, entity));
    }
    for &entity in &notes.entities {
        if report_entity(world, live, entity) {
            notes.moved.push(entity);
        }
    }
    for (entity, component) in notes.removals {
        if let (Ok(entity), Some(kind)) =
            (world.get_entity(entity), live.kinds.get(component.index()))
        {
            kind.publish(entity, &mut live.session);
        }
    }
    if live.session.role().is_authority() {
        for &entity in notes.entities.iter().chain(&notes.moved) {
            match world.get_entity(entity) {
                Ok(found) if live.shapes.of(found).is_plain => {
                    live.sights.report_plain(found, &mut live.session);
                    live.placing.report_plain(world, found, &mut live.session);
                }
                _ => {
                    live.sights.report(world, entity, &mut live.session);
                    live.placing.report(world, entity, &mut live.session);
                }
            }
        }
        notes.moved.into_iter().for_each(|entity| report_parents(world, &mut live.session, entity));
    }
}

/// Whether several saved entities are gone, and none is left but those that have an owner.
fn is_emptied(world: &World, session: &Session<Bevy>, touched: &[Entity]) -> bool {
    let is_gone =
        |it: &&Entity| world.get_entity(**it).is_err() && session.is_tracked(handle(**it));
    let mut gone = touched.iter().filter(is_gone).peekable();
    let (persistent, owner) = (world.component_id::<Persistent>(), world.component_id::<Owner>());
    let has_survivor = |it: &Archetype| {
        let has = |id: Option<_>| id.is_some_and(|id| it.contains(id));
        !it.is_empty() && has(persistent) && !has(owner)
    };
    if session.saved_tick().is_none()
        || gone.peek().is_none()
        || world.archetypes().iter().any(has_survivor)
    {
        return false;
    }
    // An entity can be noted more than once.
    let mut saved = gone.filter(|&&it| session.key(handle(it)).is_some());
    saved.next().is_some_and(|first| saved.any(|other| other != first))
}

/// Says whether the entity has entered or left a hierarchy of tracked entities.
fn report_entity(world: &mut World, live: &mut Live, entity: Entity) -> bool {
    let was_tracked = live.session.is_tracked(handle(entity));
    let Ok(found) = world.get_entity(entity) else {
        live.session.untrack(handle(entity));
        return false;
    };
    let is_plain = live.shapes.of(found).is_plain;
    if !is_plain && (found.contains::<Absent>() || (found.contains::<Detached>() && !was_tracked)) {
        return false;
    }
    let is_placed = (!is_plain && found.contains::<SceneId>()) || scenes::is_dormant(found);
    if live.session.role().is_authority()
        && (is_placed || live.session.scene_id(handle(entity)).is_some())
        && scenes::report(world, live, entity)
    {
        return was_tracked;
    }
    let found = world.entity(entity);
    let (life, shape) = (found.get::<Life>().copied(), live.shapes.of(found));
    if live.session.role().is_authority() && life != Some(Life::Resource) {
        report_marks(found, shape, &mut live.session);
    }
    let is_tracked = live.session.is_tracked(handle(entity));
    let is_new = is_tracked && !matches!(life, Some(Life::Started { .. }));
    // Its components may have been there, unchanged, since long before it was marked.
    if is_new {
        shape
            .tracked
            .iter()
            .for_each(|id| live.kinds[id.index()].publish(found, &mut live.session));
        let is_bare = shape.tracked.is_empty() && !was_tracked;
        if is_bare && !mem::replace(&mut live.has_warned_of_bare_entity, true) {
            tracing::warn!(
                "{entity} is marked and has no tracked component: is a call to `app.track` missing?"
            );
        }
    }
    let has_family =
        !shape.is_plain && (found.contains::<ChildOf>() || found.contains::<Children>());
    match life {
        Some(Life::Outside) if is_tracked => lifecycle::set(world, entity, Life::Arriving),
        // Removing one marker along with what it requires takes this from under the other.
        None if is_tracked => _ = world.entity_mut(entity).insert(Life::Arriving),
        _ => {}
    }
    has_family && (is_new || is_tracked != was_tracked)
}

fn report_marks(entity: EntityRef<'_>, shape: &Shape, session: &mut Session<Bevy>) {
    let (id, tied) = (handle(entity.id()), Some(entity).filter(|_| !shape.is_plain));
    if shape.marks == Marks::default() {
        return session.untrack(id);
    }
    session.track(id, shape.marks);
    session.set_owner(id, tied.and_then(|it| it.get::<Owner>()).map(|owner| owner.0));
    session.set_prefab(id, tied.and_then(|it| it.get()).map(Prefab::name));
}

/// A tracked entity's parent is its nearest tracked ancestor, so a move also concerns the first
/// tracked entity down each branch below it.
fn report_parents(world: &World, session: &mut Session<Bevy>, moved: Entity) {
    let ancestors = world.get_entity(moved).into_iter().flat_map(|it| ancestors(world, it));
    let mut parent = ancestors.map(|it| handle(it.id())).find(|&it| session.is_tracked(it));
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
