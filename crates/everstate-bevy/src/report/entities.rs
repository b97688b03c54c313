//! Tells the session the current state of each touched entity.

use std::mem;

use bevy_ecs::{archetype::Archetype, entity::EntityHashSet, prelude::*};
use everstate::session::{Marks, Session};

use super::{Reporter, scenes, stand_ins};
use crate::{
    Absent, Bevy, Detached, OnRequest, Owner, Persistent, Prefab,
    ecs::{
        accessors::Space,
        archetypes::Shape,
        dormant::{self, Dormant},
        existing,
        relation::{Relations, ancestors, nearest_below, wholes},
        touched::{Notes, Touched},
    },
    engine::{entity, handle},
    markers::Life,
    place::{Cargo, SceneId},
};

pub(super) fn report_notes(world: &mut World, reporter: &mut Reporter<'_>, mut notes: Notes) {
    let is_authority = reporter.session.role().is_authority();
    world.resource_mut::<Touched>().reported.extend(&notes.entities);
    if !reporter.warned.of_emptying && is_emptied(world, reporter.session, &notes.entities) {
        reporter.warned.of_emptying = true;
        tracing::warn!(
            "all of the world's persistent entities were despawned at once, which deletes them from \
             its save. To leave a world, call `close_world` first"
        );
    }
    for &entity in notes.moved.iter().filter(|_| is_authority) {
        dormant::follow_parent(world, entity);
        notes.entities.extend(scenes::capture(world, reporter, entity));
    }
    for &entity in &notes.entities {
        if report_entity(world, reporter, entity) {
            notes.moved.push(entity);
        }
    }
    for (entity, component) in notes.removals {
        let Ok(found) = world.get_entity(entity) else {
            continue;
        };
        for id in reporter.shapes.all_ids(component) {
            reporter.component_fns[id.index()].publish(world, found, reporter.session);
            if is_authority
                && reporter.session.is_tracked(handle(entity))
                && (reporter.ranking.has_relations() || reporter.shapes.is_rank(id))
            {
                reporter.ranking.note(entity);
            }
        }
    }
    if is_authority {
        report_families(world, reporter, notes.entities, notes.moved);
    }
}

/// Reports where the entities are, who sees them and, for those that have moved, their parents.
fn report_families(
    world: &mut World,
    reporter: &mut Reporter<'_>,
    touched: Vec<Entity>,
    mut moved: Vec<Entity>,
) {
    let mut others = Vec::new();
    for entity in touched.into_iter().chain(moved.iter().copied()) {
        match world.get_entity(entity) {
            Ok(found) if reporter.shapes.of(found).is_plain => reporter.report_plain(world, found),
            Ok(_) => others.push(entity),
            Err(_) => {}
        }
    }
    rules(world, reporter, &others);
    let mut seen = EntityHashSet::new();
    moved.retain(|&entity| seen.insert(entity));
    for found in existing(world, moved.iter().copied()) {
        let is_tracked = |entity| reporter.session.is_tracked(handle(entity));
        let sources = world.resource::<Relations>().linked_sources(found);
        let below = nearest_below(world, found.id(), is_tracked).into_iter().chain(sources);
        for entity in [found.id()].into_iter().chain(below) {
            if let Ok(found) = world.get_entity(entity)
                && reporter.session.is_tracked(handle(entity))
            {
                report_parent(world, found, reporter.session);
                reporter.ranking.note(entity);
            }
        }
    }
    // A component that has not changed is in another space under another ancestor.
    if !moved.is_empty() && reporter.component_fns.iter().any(|fns| fns.is_spatial()) {
        for found in existing(world, heirs(world, &moved)) {
            let tracked = reporter.shapes.of(found).tracked.iter();
            let all = tracked.map(|id| &reporter.component_fns[id.index()]);
            for fns in all.filter(|fns| fns.is_spatial()) {
                fns.publish(world, found, reporter.session);
            }
        }
    }
    settle_owners(world, reporter);
}

/// Reports the place and the visibility rules of these entities, and of the entities that inherit those.
pub(super) fn rules(world: &World, reporter: &mut Reporter<'_>, entities: &[Entity]) {
    for found in existing(world, heirs(world, &with_linked_parts(world, entities))) {
        reporter.report_sight_and_place(world, found);
    }
}

/// These entities, and all that a relationship makes a part of one of them or of a descendant.
fn with_linked_parts(world: &World, entities: &[Entity]) -> Vec<Entity> {
    let (relations, mut all) = (world.resource::<Relations>(), entities.to_vec());
    let (mut waiting, mut seen) = (Vec::<Entity>::new(), EntityHashSet::new());
    waiting.extend(entities.iter().filter(|_| relations.linked().next().is_some()));
    while let Some(entity) = waiting.pop() {
        if let Ok(found) = world.get_entity(entity)
            && seen.insert(entity)
        {
            let first = all.len();
            all.extend(relations.linked_sources(found));
            waiting.extend(&all[first..]);
            waiting.extend(found.get::<Children>().into_iter().flatten());
        }
    }
    all
}

/// These entities, and down each branch below them the first that is saved and the first that is sent.
/// Each comes once, so that a deep hierarchy is not walked again for each of its members.
fn heirs(world: &World, entities: &[Entity]) -> Vec<Entity> {
    let mut seen = EntityHashSet::new();
    let mut all = Vec::from_iter(entities.iter().copied().filter(|&entity| seen.insert(entity)));
    let has_children = |&entity: &Entity| world.get::<Children>(entity).is_some();
    let parents = Vec::from_iter(all.iter().copied().filter(has_children));
    for space in [Space::Saved, Space::Sent] {
        let mut walked = EntityHashSet::from_iter(parents.iter().copied());
        for &parent in &parents {
            nearest_below(world, parent, |child| {
                let is_heir = world.get_entity(child).is_ok_and(|child| space.has(child));
                all.extend((is_heir && seen.insert(child)).then_some(child));
                is_heir || !walked.insert(child)
            });
        }
    }
    all
}

/// Publishes all of a tracked entity, whether or not it has changed.
pub(super) fn republish(world: &World, reporter: &mut Reporter<'_>, entity: Entity) {
    let found = match world.get_entity(entity) {
        Ok(found) if reporter.session.is_tracked(handle(entity)) => found,
        _ => return,
    };
    reporter.publish_components(world, found);
    if !reporter.session.role().is_authority() || found.get() == Some(&Life::Resource) {
        return;
    }
    match reporter.shapes.of(found).is_plain {
        true => reporter.report_plain(world, found),
        false => reporter.report_sight_and_place(world, found),
    }
}

/// Reports all that decides who receives a message that is addressed through this entity.
pub(crate) fn address(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) {
    let Ok(found) = world.get_entity(entity) else {
        return;
    };
    for member in wholes(world, found) {
        let id = handle(member.id());
        if reporter.session.is_tracked(id) && reporter.session.role().is_authority() {
            reporter.session.set_owner(id, member.get::<Owner>().map(|owner| owner.0));
            reporter.report_sight_and_place(world, member);
            report_parent(world, member, reporter.session);
        }
    }
    settle_owners(world, reporter);
}

fn settle_owners(world: &mut World, reporter: &mut Reporter<'_>) {
    let reowned = reporter.session.settle_owners();
    world.resource_mut::<Touched>().reported.extend(reowned.into_iter().map(entity));
}

/// Whether several saved entities are gone, and none is left but those that have an owner.
fn is_emptied(world: &World, session: &Session<Bevy>, touched: &[Entity]) -> bool {
    let is_gone = |&&id: &&Entity| world.get_entity(id).is_err() && session.is_tracked(handle(id));
    let mut gone = touched.iter().filter(is_gone).peekable();
    let (persistent, owner) = (world.component_id::<Persistent>(), world.component_id::<Owner>());
    let any_record_remains = |archetype: &Archetype| {
        let has = |id: Option<_>| id.is_some_and(|id| archetype.contains(id));
        !archetype.is_empty() && has(persistent) && !has(owner)
    };
    if session.saved_tick().is_none()
        || gone.peek().is_none()
        || world.archetypes().iter().any(any_record_remains)
    {
        return false;
    }
    // An entity can be noted more than once.
    let mut saved = gone.filter(|&&entity| session.key(handle(entity)).is_some());
    saved.next().is_some_and(|first| saved.any(|other| other != first))
}

/// Returns whether the entity has entered or left a hierarchy of tracked entities, or has other marks in one.
fn report_entity(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) -> bool {
    let was_tracked = reporter.session.is_tracked(handle(entity));
    let Ok(found) = world.get_entity(entity) else {
        stand_ins::report_gone(world, reporter, entity);
        reporter.session.untrack(handle(entity));
        return false;
    };
    let is_plain = reporter.shapes.of(found).is_plain;
    if !is_plain && (found.contains::<Absent>() || (found.contains::<Detached>() && !was_tracked)) {
        return false;
    }
    let is_placed = (!is_plain && found.contains::<SceneId>()) || found.contains::<Dormant>();
    if reporter.session.role().is_authority()
        && (is_placed || reporter.session.scene_id(handle(entity)).is_some())
        && scenes::report(world, reporter, entity)
    {
        return was_tracked;
    }
    let found = world.entity(entity);
    let (life, shape) = (found.get::<Life>().copied(), reporter.shapes.of(found));
    let marks_changed = was_tracked && reporter.session.marks(handle(entity)) != shape.marks;
    if reporter.session.role().is_authority() && life != Some(Life::Resource) {
        report_marks(found, shape, reporter.session);
    }
    let is_tracked = reporter.session.is_tracked(handle(entity));
    let is_new = is_tracked && !matches!(life, Some(Life::Started { .. }));
    // The entity's components may have been there, unchanged, since long before it was marked.
    if is_new {
        for id in &shape.tracked {
            reporter.component_fns[id.index()].publish(world, found, reporter.session);
        }
        let is_bare = shape.tracked.is_empty() && !was_tracked;
        if is_bare && !mem::replace(&mut reporter.warned.of_bare_entity, true) {
            tracing::warn!(
                "{entity} is marked and has no tracked component: does one lack `#[derive(Stateful)]`, or a call to `app.track`?"
            );
        }
    }
    let has_family = !shape.is_plain && has_family(world, found);
    if is_new && reporter.session.role().is_authority() && reporter.ranking.has_relations() {
        reporter.ranking.note(entity);
    }
    match life {
        Some(Life::Outside) if is_tracked => Life::set(world, entity, Life::Arriving),
        // Removing one marker along with what it requires removes `Life`, which the other marker still needs.
        None if is_tracked => _ = world.entity_mut(entity).insert(Life::Arriving),
        _ => {}
    }
    has_family && (is_new || is_tracked != was_tracked || marks_changed)
}

pub(super) fn report_marks(entity: EntityRef<'_>, shape: &Shape, session: &mut Session<Bevy>) {
    let (id, tied) = (handle(entity.id()), Some(entity).filter(|_| !shape.is_plain));
    if shape.marks == Marks::default() {
        return session.untrack(id);
    }
    session.track(id, shape.marks);
    session.set_owner(id, tied.and_then(|found| found.get::<Owner>()).map(|owner| owner.0));
    session.set_prefab(id, tied.and_then(|found| found.get()).map(Prefab::name));
    session.set_on_request(id, tied.is_some_and(|found| found.contains::<OnRequest>()));
}

fn has_family(world: &World, entity: EntityRef<'_>) -> bool {
    let mut linked = world.resource::<Relations>().0.iter().filter(|own| own.relation.is_linked);
    entity.contains::<ChildOf>()
        || entity.contains::<Children>()
        || linked.any(|own| entity.contains_id(own.component) || entity.contains_id(own.list))
}

/// An entity's parent in the session is its nearest tracked ancestor. With none, it is a part of the target
/// that it would be despawned with, unless it is cargo.
pub(super) fn report_parent(world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
    let is_tracked = |&other: &Entity| session.is_tracked(handle(other));
    let ancestor = ancestors(world, entity).map(|above| above.id()).find(is_tracked);
    let is_part = ancestor.is_none() && !entity.contains::<Cargo>();
    let targets = world.resource::<Relations>().linked_targets(entity);
    let target = targets.filter(|_| is_part).find(is_tracked);
    session.set_parent(handle(entity.id()), ancestor.or(target).map(handle));
    session.set_linked(handle(entity.id()), target.is_some());
}
