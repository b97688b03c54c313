//! Keeps the order of children, and of the sources of the game's own relationships.
//!
//! Each entity in a list has a rank, which is saved and sent as a component of its own. So a list costs
//! nothing while it is left alone, names no entity that a client cannot see, and has a place for one that is away.

mod ranks;

use std::mem;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use everstate::session::{Marks, Session};

use self::ranks::Ranks;
use super::Touched;
use crate::{
    Bevy, Persistent, Replicated,
    engine::handle,
    markers::Life,
    relation::{ChangedTargets, Relation, Relations, TrackedRelation, ancestors, nearest_below},
    shape::{ChildOrder, Rank, RelationOrder},
};

/// A source that has come back to find another in its place, in a relationship that has one source a target.
pub(crate) struct Contest {
    pub(crate) source: Entity,
    pub(crate) target: Entity,
    pub(crate) component: ComponentId,
    pub(crate) link: Box<dyn FnOnce(&mut EntityWorldMut<'_>) + Send + Sync>,
}

/// Gives ranks to the lists that an authority's game has changed.
pub(super) struct Ranking {
    ranks: Ranks,
    parents: ChangedTargets,
    relations: Vec<(TrackedRelation, ChangedTargets)>,
    /// The entities that have entered or left a list, or whose marks have changed.
    stale: Vec<Entity>,
}

impl Ranking {
    pub(super) fn new(world: &mut World, relations: &Relations) -> Self {
        let ordered = relations.0.iter().filter(|tracked| tracked.relation.is_ordered);
        Self {
            ranks: Ranks::default(),
            relations: ordered
                .map(|it| (it.clone(), (it.relation.changed_targets)(world)))
                .collect(),
            parents: (Relation::hierarchy().changed_targets)(world),
            stale: Vec::new(),
        }
    }

    pub(super) fn note(&mut self, entity: Entity) {
        self.stale.push(entity);
    }

    /// Whether an entity with no parent can be in any list.
    pub(super) fn has_relations(&self) -> bool {
        !self.relations.is_empty()
    }

    /// Ranks each list that has changed since the world's last change tick.
    pub(super) fn sweep(&mut self, world: &mut World, session: &Session<Bevy>) {
        let (stale, is_tracked) = (mem::take(&mut self.stale), |it| session.is_tracked(handle(it)));
        self.sweep_children(world, &stale, &is_tracked);
        for (tracked, changed) in &mut self.relations {
            let mut targets = Vec::new();
            changed(world, &mut targets);
            for &source in &stale {
                match world.get_entity(source).ok().and_then(tracked.relation.target) {
                    Some(target) => targets.push(target),
                    None => unrank(world, source, tracked),
                }
            }
            targets.sort_unstable();
            targets.dedup();
            for target in targets {
                let sources = world.get_entity(target).map(tracked.relation.sources);
                let sources =
                    Vec::from_iter(sources.into_iter().flatten().filter(|&it| is_tracked(it)));
                let old = Vec::from_iter(sources.iter().map(|&source| {
                    let order = world.get::<RelationOrder>(source)?;
                    order
                        .rank(tracked)
                        .filter(|_| order.target(tracked).is_none_or(|it| it == target))
                }));
                for (source, rank) in sources.into_iter().zip(self.ranks.assign(&old)) {
                    let mut source = world.entity_mut(source);
                    let mut order = source.entry::<RelationOrder>().or_default();
                    if (order.get().rank(tracked), order.get().target(tracked))
                        != (Some(rank), Some(target))
                    {
                        order.get_mut().set(tracked, target, rank);
                    }
                }
            }
        }
    }

    fn sweep_children(
        &mut self,
        world: &mut World,
        stale: &[Entity],
        is_tracked: &impl Fn(Entity) -> bool,
    ) {
        let mut parents = Vec::new();
        (self.parents)(world, &mut parents);
        let mut tops = Tops { is_tracked, known: EntityHashMap::default() };
        for &entity in stale {
            let parent = world.get(entity).map(ChildOf::parent);
            parents.extend(parent);
            parents.extend(world.get::<Children>(entity).map(|_| entity));
            if world.get::<ChildOrder>(entity).is_some()
                && parent.and_then(|parent| tops.ranking(world, parent)).is_none()
            {
                world.entity_mut(entity).remove::<ChildOrder>();
            }
        }
        let mut done = EntityHashSet::new();
        for parent in parents {
            if let Some((top, marks)) = tops.ranking(world, parent).filter(|it| done.insert(it.0)) {
                let mut children = Vec::new();
                // Those below a child that lacks a marker are its siblings in a record, or on a client.
                nearest_below(world, top, |child| {
                    children.extend(is_tracked(child).then_some(child));
                    is_tracked(child)
                        && union(marks_of(world, child), marks) == marks_of(world, child)
                });
                self.rank_children(world, top, children);
            }
        }
    }

    fn rank_children(&mut self, world: &mut World, top: Entity, children: Vec<Entity>) {
        let old = Vec::from_iter(children.iter().map(|&child| {
            let order = world.get::<ChildOrder>(child)?;
            order.below.is_none_or(|below| below == top).then_some(order.rank)
        }));
        for (child, rank) in children.into_iter().zip(self.ranks.assign(&old)) {
            let below = Some(top);
            match world.get_mut::<ChildOrder>(child) {
                Some(order) if (order.rank, order.below) == (rank, below) => {}
                Some(mut order) => *order = ChildOrder { rank, below },
                None => _ = world.entity_mut(child).insert(ChildOrder { rank, below }),
            }
        }
    }
}

fn unrank(world: &mut World, source: Entity, tracked: &TrackedRelation) {
    if let Some(mut order) = world.get_mut::<RelationOrder>(source)
        && order.rank(tracked).is_some()
    {
        order.remove(tracked);
        if order.is_empty() {
            world.entity_mut(source).remove::<RelationOrder>();
        }
    }
}

fn marks_of(world: &World, entity: Entity) -> Marks {
    Marks::new(world.get::<Persistent>(entity).is_some(), world.get::<Replicated>(entity).is_some())
}

fn union(a: Marks, b: Marks) -> Marks {
    Marks::new(a.persistent || b.persistent, a.replicated || b.replicated)
}

/// Finds the ancestor among whose descendants an entity's children are ranked.
struct Tops<'a, F> {
    is_tracked: &'a F,
    /// For a tracked entity: the outermost up to the first that has both marks, and all the marks on the way.
    known: EntityHashMap<(Entity, Marks)>,
}

impl<F: Fn(Entity) -> bool> Tops<'_, F> {
    /// Gives the marks too that a descendant needs, for its own children to be ranked apart.
    fn ranking(&mut self, world: &World, parent: Entity) -> Option<(Entity, Marks)> {
        let parent = world.get_entity(parent).ok()?;
        let line = [parent].into_iter().chain(ancestors(world, parent)).map(|it| it.id());
        let (mut path, mut above) = (Vec::new(), None);
        let mut tracked = line.filter(|&it| (self.is_tracked)(it)).peekable();
        let nearest = *tracked.peek()?;
        for entity in tracked {
            above = self.known.get(&entity).copied();
            path.extend(above.is_none().then_some(entity));
            if above.is_some() || marks_of(world, entity) == Marks::BOTH {
                break;
            }
        }
        for entity in path.into_iter().rev() {
            let own = marks_of(world, entity);
            let found = above.map_or((entity, own), |(top, marks)| (top, union(marks, own)));
            self.known.insert(entity, found);
            above = Some(found);
        }
        let (top, marks) = above?;
        Some((if marks == marks_of(world, nearest) { nearest } else { top }, marks))
    }
}

/// Puts each entity that the session has linked or ranked where its rank says.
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
    sort(world, &Relation::hierarchy(), &arrived, |it| it.get::<ChildOrder>().map(|it| it.rank));
    for tracked in relations.0.iter().filter(|tracked| tracked.relation.is_ordered) {
        sort(world, &tracked.relation, &arrived, |it| it.get::<RelationOrder>()?.rank(tracked));
    }
}

/// The source that was linked last keeps the target, as it would have had both been in play.
fn settle_contest(world: &mut World, relations: &Relations, contest: Contest) {
    let Some(tracked) = relations.0.iter().find(|it| it.component == contest.component) else {
        return;
    };
    let rank = |source| world.get::<RelationOrder>(source)?.rank(tracked);
    let Ok(holders) = world.get_entity(contest.target).map(tracked.relation.sources) else {
        return;
    };
    // One with no rank has been linked since the last tick.
    let is_earlier =
        |&holder: &Entity| rank(holder).is_some_and(|it| Some(it) < rank(contest.source));
    if holders.iter().all(is_earlier)
        && let Ok(mut source) = world.get_entity_mut(contest.source)
    {
        (contest.link)(&mut source);
    }
}

/// The others in a list keep their order, which the game may have changed since they were ranked.
fn sort(
    world: &mut World,
    relation: &Relation,
    arrived: &EntityHashSet,
    rank: impl Fn(EntityRef<'_>) -> Option<Rank>,
) {
    let sources = arrived.iter().filter_map(|&source| world.get_entity(source).ok());
    for target in EntityHashSet::from_iter(sources.filter_map(relation.target)) {
        let before = world.get_entity(target).map(relation.sources).unwrap_or_default();
        // An entity that is not tracked stays ahead, and one that has not been ranked yet is the newest.
        let key = |source: Entity| {
            let source = world.get_entity(source).ok();
            let is_tracked = source.and_then(|it| it.get::<Life>()).is_some();
            source.and_then(&rank).unwrap_or(if is_tracked { Rank::MAX } else { Rank::MIN })
        };
        let (mut new, old): (Vec<Entity>, Vec<Entity>) =
            before.iter().partition(|&it| arrived.contains(it));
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
