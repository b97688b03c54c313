//! Reports entities that Bevy is about to despawn, since the next report would come too late.

use bevy_ecs::prelude::*;

use super::Departures;
use crate::{
    Absent, Detached, Persistent,
    ecs::{
        dormant,
        relation::{ancestors, wholes},
    },
    engine::handle,
    markers::Life,
    report::{
        Reporter,
        entities::{anew, report_marks, report_parent},
    },
};

/// For those that may be kept, with each whole before its parts. Gives the holders whose marks have changed.
pub(super) fn keep(world: &World, reporter: &mut Reporter<'_>, entities: &[Entity]) -> Vec<Entity> {
    let riders = &world.resource::<Departures>().riders;
    let all = Vec::from_iter(reportable(world, entities).filter(|it| !riders.contains(&it.id())));
    let holders = all.first().map(|&root| holders(world, reporter, root)).unwrap_or_default();
    describe(world, reporter, &all);
    reporter.ranking.before_despawn(world, &Vec::from_iter(all.iter().map(EntityRef::id)));
    holders
}

/// Like [`keep`], for those that are deleted. Their cargo that is not in play is set down where they are now.
pub(super) fn delete(
    world: &World,
    reporter: &mut Reporter<'_>,
    entities: &[Entity],
) -> Vec<Entity> {
    let mut changed = Vec::new();
    // From the inside out, since a holder may be tracked only for what hangs from it.
    for found in reportable(world, entities).rev() {
        if !found.contains::<Persistent>() || !reporter.session.is_tracked(handle(found.id())) {
            continue;
        }
        let holder = ancestors(world, found).find(EntityRef::contains::<Persistent>);
        if holder.is_some() {
            changed.extend(holders(world, reporter, found));
        }
        reporter.session.set_last_anchor(handle(found.id()), holder.map(|it| handle(it.id())));
        reporter.placing.report_last_pose(world, found, reporter.session);
    }
    changed
}

/// Publishes an entity that is being despawned. Its ancestors may have gone, so a child's place stays as it was reported.
pub(super) fn last_words(world: &World, reporter: &mut Reporter<'_>, entity: Entity) {
    let found = world.entity(entity);
    let is_held =
        found.contains::<ChildOf>() || world.resource::<Departures>().riders.contains(&entity);
    for kind in reporter.component_fns.iter().filter(|kind| !(kind.is_spatial() && is_held)) {
        kind.publish(world, found, reporter.session);
    }
}

/// One whose parent has gone before it was reported with that parent.
fn reportable<'w>(
    world: &'w World,
    entities: &[Entity],
) -> impl DoubleEndedIterator<Item = EntityRef<'w>> {
    let has_parent = |it: &EntityRef<'_>| {
        it.get().is_none_or(|it: &ChildOf| world.get_entity(it.parent()).is_ok())
    };
    let found = entities.iter().filter_map(|&entity| world.get_entity(entity).ok());
    found.filter(has_parent).filter(|&it| is_in_play(world, it))
}

/// One that has the index of an entity which is kept has to wait until that has been put away.
fn is_in_play(world: &World, entity: EntityRef<'_>) -> bool {
    !(entity.contains::<Absent>()
        || entity.contains::<Detached>()
        || dormant::is_dormant(entity)
        || world.resource::<Departures>().indices.contains(&entity.id().index_u32()))
}

/// Reports those above an entity whose marks the game has just changed, up to one that is saved, and gives them.
fn holders(world: &World, reporter: &mut Reporter<'_>, entity: EntityRef<'_>) -> Vec<Entity> {
    let mut changed = Vec::new();
    for holder in wholes(world, entity).skip(1).take_while(|&it| is_in_play(world, it)) {
        let marks = reporter.shapes.of(holder).marks;
        if reporter.session.marks(handle(holder.id())) != marks {
            changed.push(holder);
        } else if marks.persistent {
            break;
        }
    }
    changed.reverse();
    describe(world, reporter, &changed);
    changed.iter().map(EntityRef::id).collect()
}

fn describe(world: &World, reporter: &mut Reporter<'_>, entities: &[EntityRef<'_>]) {
    for &found in entities.iter().filter(|it| it.get() != Some(&Life::Resource)) {
        report_marks(found, reporter.shapes.of(found), reporter.session);
    }
    for &found in entities {
        anew(world, reporter, found.id());
        if reporter.session.is_tracked(handle(found.id())) {
            report_parent(world, found, reporter.session);
        }
    }
}
