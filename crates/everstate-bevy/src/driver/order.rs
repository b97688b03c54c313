//! Keeps the order of children, and of the sources of the game's own relationships.
//!
//! Each entity in a list has a rank, which is saved and sent as a component of its own. So a list costs
//! nothing while it is left alone, names no entity that a client cannot see, and has a place for one that is away.

mod due;
mod ranks;
mod untracked;

use std::mem;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    world::DeferredWorld,
};
use everstate::{
    Role,
    session::{Marks, Session},
};

pub(super) use self::untracked::UntrackedOrder;
use self::{due::Due, ranks::Ranks};
use super::{Touched, shapes::Shapes};
use crate::{
    Bevy, Everstate, Persistent, Replicated,
    engine::handle,
    markers::Life,
    relation::{ChangedTargets, Relation, Relations, TrackedRelation, ancestors, nearest_below},
    shape::{ChildOrder, List, Rank, RelationOrder},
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
    due: Due,
}

/// `retain` and its kin take off whatever the game has not named, so a rank is put back after them.
pub(super) fn install(world: &mut World) {
    fn keep<C: Component + Clone>(on: On<'_, '_, Remove<C>>, mut world: DeferredWorld<'_>) {
        let is_despawn = on.trigger().new_archetype.is_none();
        if !is_despawn
            && !world.resource::<Everstate>().shared.is_in_use()
            && let Some(rank) = world.get::<C>(on.entity).cloned()
        {
            world.commands().entity(on.entity).queue_silenced(|mut entity: EntityWorldMut<'_>| {
                if matches!(entity.get(), Some(Life::Started { .. })) {
                    entity.insert_if_new(rank);
                }
            });
        }
    }
    world.add_observer(keep::<ChildOrder>);
    world.add_observer(keep::<RelationOrder>);
    world.add_observer(keep::<UntrackedOrder>);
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
            due: Due::default(),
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
    pub(super) fn sweep(
        &mut self,
        world: &mut World,
        shapes: &Shapes,
        session: &mut Session<Bevy>,
    ) {
        self.give(world, shapes, session);
        let (stale, is_tracked) = (mem::take(&mut self.stale), |it| session.is_tracked(handle(it)));
        let (mut parents, mut tops) = (Vec::new(), Tops::new(&is_tracked));
        (self.parents)(world, &mut parents);
        for &entity in &stale {
            let parent = world.get(entity).map(ChildOf::parent);
            parents.extend(parent);
            parents.extend(world.get::<Children>(entity).map(|_| entity));
            if world.get::<ChildOrder>(entity).is_some()
                && parent.and_then(|parent| tops.ranking(world, parent)).is_none()
            {
                world.entity_mut(entity).remove::<ChildOrder>();
            }
        }
        self.rank_children(world, parents, &mut tops);
        for (tracked, changed) in &mut self.relations {
            let mut targets = Vec::new();
            changed(world, &mut targets);
            let taken = world.resource::<Touched>().taken.iter();
            targets.extend(taken.filter(|taken| taken.1 == tracked.component).map(|taken| taken.0));
            for &source in &stale {
                match world.get_entity(source).ok().and_then(tracked.relation.target) {
                    Some(target) => targets.push(target),
                    None => self.due.unrank(world, source, tracked),
                }
            }
            for target in targets {
                self.due.rank_sources(world, (tracked, target), &mut self.ranks, is_tracked);
            }
        }
        world.resource_mut::<Touched>().taken.clear();
        self.give(world, shapes, session);
    }

    /// Ranks the lists of entities that are about to be despawned and kept, while those are still in them.
    pub(super) fn before_despawn(&mut self, world: &World, entities: &[Entity]) {
        let is_marked = |entity| marks_of(world, entity) != Marks::default();
        let found = || entities.iter().filter_map(|&entity| world.get_entity(entity).ok());
        let parents = found().filter_map(|it| it.get().map(ChildOf::parent));
        self.rank_children(world, parents.collect(), &mut Tops::new(&is_marked));
        for (tracked, _) in &self.relations {
            for target in
                found().filter_map(tracked.relation.target).chain(entities.iter().copied())
            {
                self.due.rank_sources(world, (tracked, target), &mut self.ranks, is_marked);
            }
        }
        for list in List::all(world.resource()) {
            for target in list.relation().targets(world, entities) {
                self.due.note_departure(world, list, target);
            }
        }
    }

    /// Gives each entity the ranks that have been chosen for it.
    pub(super) fn give(&mut self, world: &mut World, shapes: &Shapes, session: &mut Session<Bevy>) {
        mem::take(&mut self.due).give(world, shapes, session);
    }

    fn rank_children<F: Fn(Entity) -> bool>(
        &mut self,
        world: &World,
        parents: Vec<Entity>,
        tops: &mut Tops<'_, F>,
    ) {
        for parent in parents {
            let Some((top, marks)) = tops.ranking(world, parent) else {
                continue;
            };
            self.due.rank_children(world, top, &mut self.ranks, || {
                let mut children = Vec::new();
                // Those below a child that lacks a marker are its siblings in a record, or on a client.
                nearest_below(world, top, |child| {
                    let (is_tracked, own) = ((tops.is_tracked)(child), marks_of(world, child));
                    children.extend(is_tracked.then_some(child));
                    is_tracked && union(own, marks) == own
                });
                children
            });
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

impl<'a, F: Fn(Entity) -> bool> Tops<'a, F> {
    fn new(is_tracked: &'a F) -> Self {
        Self { is_tracked, known: EntityHashMap::default() }
    }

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
    if world.resource::<Everstate>().role.is_some_and(Role::is_authority) {
        for tracked in relations.0.iter().filter(|tracked| tracked.relation.is_exclusive) {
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
