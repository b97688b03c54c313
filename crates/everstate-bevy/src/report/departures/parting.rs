//! Reports entities that Bevy is about to despawn, since the next report would come too late.

use bevy_ecs::prelude::*;

use super::Departures;
use crate::{
    Absent, Detached, Persistent,
    ecs::{
        dormant::Dormant,
        relation::{ancestors, wholes},
    },
    engine::handle,
    markers::Life,
    report::{
        Reporter,
        entities::{report_marks, report_parent, republish},
    },
};

/// Reports entities that may be kept, given with each whole before its parts. Returns the wholes above them
/// whose marks have changed.
pub(super) fn keep(world: &World, reporter: &mut Reporter<'_>, entities: &[Entity]) -> Vec<Entity> {
    let riders = &world.resource::<Departures>().riders;
    let all = Vec::from_iter(reportable(world, entities).filter(|own| !riders.contains(&own.id())));
    let wholes = all.first().map(|&root| report_wholes(world, reporter, root)).unwrap_or_default();
    describe(world, reporter, &all);
    reporter.ranking.before_despawn(world, &Vec::from_iter(all.iter().map(EntityRef::id)));
    wholes
}

/// Like [`keep`], for entities that are deleted. Their cargo that is not in play is set down where they are now.
pub(super) fn delete(
    world: &World,
    reporter: &mut Reporter<'_>,
    entities: &[Entity],
) -> Vec<Entity> {
    let mut changed = Vec::new();
    // From the inside out, since an ancestor may be tracked only for its descendants.
    for found in reportable(world, entities).rev() {
        if !found.contains::<Persistent>() || !reporter.session.is_tracked(handle(found.id())) {
            continue;
        }
        let anchor = ancestors(world, found).find(EntityRef::contains::<Persistent>);
        if anchor.is_some() {
            changed.extend(report_wholes(world, reporter, found));
        }
        reporter.session.set_last_anchor(handle(found.id()), anchor.map(|up| handle(up.id())));
        reporter.placing.report_last_pose(world, found, reporter.session);
    }
    changed
}

/// Publishes an entity that is being despawned. Its ancestors may have gone, so a child's place stays as it was reported.
pub(super) fn publish_despawning(world: &World, reporter: &mut Reporter<'_>, entity: Entity) {
    let found = world.entity(entity);
    let riders = &world.resource::<Departures>().riders;
    let is_child = found.contains::<ChildOf>() || riders.contains(&entity);
    // Those that only the session has were removed just now.
    let mut ids = Vec::from_iter(reporter.session.components(handle(entity)));
    ids.extend(&reporter.shapes.of(found).tracked);
    ids.sort_unstable();
    ids.dedup();
    let all = ids.iter().map(|id| &reporter.component_fns[id.index()]);
    for fns in all.filter(|fns| !(fns.is_spatial() && is_child)) {
        fns.publish(world, found, reporter.session);
    }
}

/// The entities that are in play. One whose parent is already gone was reported with that parent, and is left out.
fn reportable<'w>(
    world: &'w World,
    entities: &[Entity],
) -> impl DoubleEndedIterator<Item = EntityRef<'w>> {
    let has_parent = |found: &EntityRef<'_>| {
        found.get().map(ChildOf::parent).is_none_or(|parent| world.get_entity(parent).is_ok())
    };
    let found = entities.iter().filter_map(|&entity| world.get_entity(entity).ok());
    found.filter(has_parent).filter(|&found| is_in_play(world, found))
}

/// An entity that reuses the index of a kept one has to wait until that one has been unloaded.
fn is_in_play(world: &World, entity: EntityRef<'_>) -> bool {
    !(entity.contains::<Absent>()
        || entity.contains::<Detached>()
        || entity.contains::<Dormant>()
        || world.resource::<Departures>().indices.contains(&entity.id().index_u32()))
}

/// Reports the wholes above an entity whose marks the game has just changed, up to a saved one, and returns them.
fn report_wholes(world: &World, reporter: &mut Reporter<'_>, entity: EntityRef<'_>) -> Vec<Entity> {
    let mut changed = Vec::new();
    for whole in wholes(world, entity).skip(1).take_while(|&whole| is_in_play(world, whole)) {
        let marks = reporter.shapes.of(whole).marks;
        if reporter.session.marks(handle(whole.id())) != marks {
            changed.push(whole);
        } else if marks.persistent {
            break;
        }
    }
    changed.reverse();
    describe(world, reporter, &changed);
    changed.iter().map(EntityRef::id).collect()
}

fn describe(world: &World, reporter: &mut Reporter<'_>, entities: &[EntityRef<'_>]) {
    for &found in entities.iter().filter(|found| found.get() != Some(&Life::Resource)) {
        report_marks(found, reporter.shapes.of(found), reporter.session);
    }
    for &found in entities {
        republish(world, reporter, found.id());
        if reporter.session.is_tracked(handle(found.id())) {
            report_parent(world, found, reporter.session);
        }
    }
}
