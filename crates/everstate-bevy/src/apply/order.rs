//! Puts the entities that the session has linked in their saved order, and settles one-to-one relationships.

use std::mem;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use everstate::Role;

use crate::{
    Everstate,
    ecs::{
        relation::{Relations, TrackedRelation},
        shape::{List, Rank, RelationOrder},
        touched::{Contest, Touched},
        untracked_order::UntrackedOrder,
    },
    markers::Life,
};

/// Moves each entity that the session has linked or ranked to the position that its rank gives.
pub(super) fn sort_arrivals(world: &mut World) {
    let arrivals = &mut world.resource_mut::<Touched>().into_inner().arrivals;
    if arrivals.unsorted.is_empty() && arrivals.contests.is_empty() {
        return;
    }
    let (arrivals, relations) = (mem::take(arrivals), world.resource::<Relations>().clone());
    for contest in arrivals.contests {
        settle_contest(world, &relations, contest);
    }
    let arrived = EntityHashSet::from_iter(arrivals.unsorted);
    if world.resource::<Everstate>().role.is_some_and(Role::is_authority) {
        for tracked in relations.0.iter().filter(|tracked| tracked.is_contested()) {
            unlink_driven_out(world, tracked, &arrived);
        }
    }
    for list in List::all(&relations) {
        sort(world, list, &arrived);
    }
}

/// Unlinks each source whose one-to-one target was taken by another while the two were apart.
fn unlink_driven_out(world: &mut World, tracked: &TrackedRelation, arrived: &EntityHashSet) {
    let targets = tracked.relation.targets(world, arrived);
    for target in targets.into_iter().chain(arrived.iter().copied()) {
        let taken = world.get::<RelationOrder>(target).and_then(|order| order.taken(tracked));
        for source in tracked.relation.sources_of(world, target) {
            let rank =
                world.get::<RelationOrder>(source).and_then(|order| order.rank_at(tracked, target));
            if rank.is_some() && rank < taken {
                (tracked.relation.unlink)(&mut world.entity_mut(source));
            }
        }
    }
}

/// The source that was linked last keeps the target, as it would have had both been in play.
fn settle_contest(world: &mut World, relations: &Relations, contest: Contest) {
    let Some(tracked) = relations.0.iter().find(|own| own.component == contest.component) else {
        return;
    };
    let rank = |source| world.get::<RelationOrder>(source)?.rank(tracked);
    let Ok(rivals) = world.get_entity(contest.target).map(tracked.relation.sources) else {
        return;
    };
    // A source with no rank has been linked since the last tick.
    let is_earlier =
        |&rival: &Entity| rank(rival).is_some_and(|own| Some(own) < rank(contest.source));
    if rivals.iter().all(is_earlier)
        && let Ok(mut source) = world.get_entity_mut(contest.source)
    {
        (contest.link)(&mut source);
    }
}

/// Merges the arrivals into their lists. The other members keep their order, which the game may have
/// changed since they were ranked.
fn sort(world: &mut World, list: List<'_>, arrived: &EntityHashSet) {
    let relation = list.relation();
    for target in relation.targets(world, arrived) {
        let before = relation.sources_of(world, target);
        // A tracked entity that has not been ranked yet is the newest.
        let key = |source: Entity| {
            list.rank(world, source).unwrap_or_else(|| match world.get::<Life>(source) {
                Some(_) => Rank::MAX,
                None => UntrackedOrder::rank(world, target, list.id(), source),
            })
        };
        let (mut new, old): (Vec<Entity>, Vec<Entity>) =
            before.iter().partition(|&source| arrived.contains(source));
        new.sort_by_cached_key(|&source| key(source));
        let (mut after, mut old) = (Vec::with_capacity(before.len()), old.into_iter().peekable());
        for source in new {
            let own = key(source);
            after.extend(std::iter::from_fn(|| old.next_if(|&other| key(other) <= own)));
            after.push(source);
        }
        after.extend(old);
        if after != before {
            (relation.set_sources)(&mut world.into(), target, after);
        }
    }
}
