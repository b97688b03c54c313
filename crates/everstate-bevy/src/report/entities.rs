//! Tells the session how each touched entity now looks.

use std::mem;

use bevy_ecs::{archetype::Archetype, entity::EntityHashSet, prelude::*};
use everstate::session::{Marks, Session};

use super::{Reporter, scenes};
use crate::{
    Absent, Bevy, Detached, Owner, Persistent, Prefab,
    ecs::{
        accessors::Space,
        archetypes::Shape,
        dormant,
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
        if let (Ok(found), Some(id)) =
            (world.get_entity(entity), reporter.shapes.tracked_id(component))
        {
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

/// Reports where the entities are, who sees them and, for those that have moved, what they hang from.
fn report_families(
    world: &mut World,
    reporter: &mut Reporter<'_>,
    touched: Vec<Entity>,
    mut moved: Vec<Entity>,
) {
    let mut others = Vec::new();
    for entity in touched.into_iter().chain(moved.iter().copied()) {
        match world.get_entity(entity) {
            Ok(found) if reporter.shapes.of(found).is_plain => {
                reporter.sights.report_plain(world, found, reporter.session);
                reporter.placing.report_plain(world, found, reporter.session);
            }
            Ok(_) => others.push(entity),
            Err(_) => {}
        }
    }
    rules(world, reporter, &others);
    let mut seen = EntityHashSet::new();
    moved.retain(|&entity| seen.insert(entity));
    for found in moved.iter().filter_map(|&entity| world.get_entity(entity).ok()) {
        let is_tracked = |entity| reporter.session.is_tracked(handle(entity));
        let sources = world.resource::<Relations>().linked().flat_map(|it| (it.sources)(found));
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
    if reporter.component_fns.iter().any(|kind| kind.is_spatial()) {
        for found in heirs(world, &moved).into_iter().filter_map(|it| world.get_entity(it).ok()) {
            let component_fns = reporter
                .shapes
                .of(found)
                .tracked
                .iter()
                .map(|id| &reporter.component_fns[id.index()]);
            for kind in component_fns.filter(|kind| kind.is_spatial()) {
                kind.publish(world, found, reporter.session);
            }
        }
    }
    settle_owners(world, reporter);
}

/// Reports the place and the rules of sight of these entities, and of those that they pass them on to.
pub(super) fn rules(world: &World, reporter: &mut Reporter<'_>, entities: &[Entity]) {
    let all = heirs(world, &with_linked_parts(world, entities));
    for found in all.into_iter().filter_map(|it| world.get_entity(it).ok()) {
        reporter.sights.report(world, found, reporter.session);
        reporter.placing.report(world, found, reporter.session);
    }
}

/// These entities, and all that a relationship makes a part of one of them or of a descendant.
fn with_linked_parts(world: &World, entities: &[Entity]) -> Vec<Entity> {
    let (relations, mut all) = (world.resource::<Relations>(), entities.to_vec());
    let (mut waiting, mut seen) = (Vec::<Entity>::new(), EntityHashSet::new());
    waiting.extend(entities.iter().filter(|_| relations.linked().next().is_some()));
    while let Some(entity) = waiting.pop() {
        if let Some(found) = world.get_entity(entity).ok().filter(|it| seen.insert(it.id())) {
            let first = all.len();
            all.extend(relations.linked().flat_map(|it| (it.sources)(found)));
            waiting
                .extend(all[first..].iter().chain(found.get::<Children>().into_iter().flatten()));
        }
    }
    all
}

/// These entities, and down each branch below them the first that is saved and the first that is sent.
/// Each comes once, so that a deep hierarchy is not walked again for each of its members.
fn heirs(world: &World, entities: &[Entity]) -> Vec<Entity> {
    let mut seen = EntityHashSet::new();
    let mut all = Vec::from_iter(entities.iter().copied().filter(|&entity| seen.insert(entity)));
    let parents =
        Vec::from_iter(all.iter().copied().filter(|&it| world.get::<Children>(it).is_some()));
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
pub(super) fn anew(world: &World, reporter: &mut Reporter<'_>, entity: Entity) {
    let Some(found) =
        world.get_entity(entity).ok().filter(|_| reporter.session.is_tracked(handle(entity)))
    else {
        return;
    };
    let shape = reporter.shapes.of(found);
    for id in &shape.tracked {
        reporter.component_fns[id.index()].publish(world, found, reporter.session);
    }
    if !reporter.session.role().is_authority() || found.get() == Some(&Life::Resource) {
        return;
    }
    if shape.is_plain {
        reporter.sights.report_plain(world, found, reporter.session);
        reporter.placing.report_plain(world, found, reporter.session);
    } else {
        reporter.sights.report(world, found, reporter.session);
        reporter.placing.report(world, found, reporter.session);
    }
}

/// Reports all that decides who a message through this entity is for, as it is now.
pub(crate) fn address(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) {
    let Ok(found) = world.get_entity(entity) else {
        return;
    };
    for member in wholes(world, found) {
        if reporter.session.is_tracked(handle(member.id()))
            && reporter.session.role().is_authority()
        {
            reporter
                .session
                .set_owner(handle(member.id()), member.get::<Owner>().map(|owner| owner.0));
            reporter.sights.report(world, member, reporter.session);
            reporter.placing.report(world, member, reporter.session);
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
    let is_gone =
        |it: &&Entity| world.get_entity(**it).is_err() && session.is_tracked(handle(**it));
    let mut gone = touched.iter().filter(is_gone).peekable();
    let (persistent, owner) = (world.component_id::<Persistent>(), world.component_id::<Owner>());
    let any_record_remains = |it: &Archetype| {
        let has = |id: Option<_>| id.is_some_and(|id| it.contains(id));
        !it.is_empty() && has(persistent) && !has(owner)
    };
    if session.saved_tick().is_none()
        || gone.peek().is_none()
        || world.archetypes().iter().any(any_record_remains)
    {
        return false;
    }
    // An entity can be noted more than once.
    let mut saved = gone.filter(|&&it| session.key(handle(it)).is_some());
    saved.next().is_some_and(|first| saved.any(|other| other != first))
}

/// Says whether the entity has entered or left a family of tracked entities, or has other marks in one.
fn report_entity(world: &mut World, reporter: &mut Reporter<'_>, entity: Entity) -> bool {
    let was_tracked = reporter.session.is_tracked(handle(entity));
    let Ok(found) = world.get_entity(entity) else {
        reporter.session.untrack(handle(entity));
        return false;
    };
    let is_plain = reporter.shapes.of(found).is_plain;
    if !is_plain && (found.contains::<Absent>() || (found.contains::<Detached>() && !was_tracked)) {
        return false;
    }
    let is_placed = (!is_plain && found.contains::<SceneId>()) || dormant::is_dormant(found);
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
    // Its components may have been there, unchanged, since long before it was marked.
    if is_new {
        shape.tracked.iter().for_each(|id| {
            reporter.component_fns[id.index()].publish(world, found, reporter.session)
        });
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
        // Removing one marker along with what it requires takes this from under the other.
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
    session.set_owner(id, tied.and_then(|it| it.get::<Owner>()).map(|owner| owner.0));
    session.set_prefab(id, tied.and_then(|it| it.get()).map(Prefab::name));
}

fn has_family(world: &World, entity: EntityRef<'_>) -> bool {
    let mut linked = world.resource::<Relations>().0.iter().filter(|it| it.relation.is_linked);
    entity.contains::<ChildOf>()
        || entity.contains::<Children>()
        || linked.any(|it| entity.contains_id(it.component) || entity.contains_id(it.list))
}

/// An entity hangs from its nearest tracked ancestor. With none, it is a part of the target that it would
/// be despawned with, unless it is cargo.
pub(super) fn report_parent(world: &World, entity: EntityRef<'_>, session: &mut Session<Bevy>) {
    let is_tracked = |&other: &Entity| session.is_tracked(handle(other));
    let ancestor = ancestors(world, entity).map(|it| it.id()).find(is_tracked);
    let is_part = ancestor.is_none() && !entity.contains::<Cargo>();
    let linked = world.resource::<Relations>().linked().filter(|_| is_part);
    let target = linked.filter_map(|relation| (relation.target)(entity)).find(is_tracked);
    session.set_parent(handle(entity.id()), ancestor.or(target).map(handle));
    session.set_linked(handle(entity.id()), target.is_some());
}
