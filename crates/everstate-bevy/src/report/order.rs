//! Keeps the order of children, and of the sources of the game's own relationships.
//!
//! Each entity in a list has a rank, which is saved and sent as a component of its own. So a list costs nothing
//! while it is left alone, names no entity that a client cannot see, and keeps the position of an unloaded member.

mod due;
mod ranks;

use std::mem;

use bevy_ecs::{entity::EntityHashMap, prelude::*, world::DeferredWorld};
use everstate::session::{Marks, Session};

use self::{due::Due, ranks::Ranks};
use crate::{
    Bevy, Everstate, Persistent, Replicated,
    ecs::{
        archetypes::Shapes,
        existing,
        relation::{
            ChangedTargets, Relation, Relations, TrackedRelation, nearest_below, self_and_ancestors,
        },
        shape::{ChildOrder, List, RelationOrder},
        touched::Touched,
        untracked_order::UntrackedOrder,
    },
    engine::handle,
    markers::Life,
};

/// Gives ranks to the lists that an authority's game has changed.
pub(super) struct Ranking {
    ranks: Ranks,
    parents: ChangedTargets,
    relations: Vec<(TrackedRelation, ChangedTargets)>,
    /// The entities that have entered or left a list, or whose marks have changed.
    stale: Vec<Entity>,
    due: Due,
}

/// `retain` and similar calls remove whatever the game has not named, so a rank is put back after them.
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
    pub(super) fn new(world: &mut World) -> Self {
        let relations = world.resource::<Relations>().clone();
        let ordered = relations.0.iter().filter(|tracked| tracked.relation.is_ordered);
        let watch =
            |known: &TrackedRelation| (known.clone(), (known.relation.changed_targets)(world));
        Self {
            ranks: Ranks::default(),
            relations: ordered.map(watch).collect(),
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
        let (stale, is_tracked) = (mem::take(&mut self.stale), |id| session.is_tracked(handle(id)));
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
            let taken = world.resource::<Touched>().taken.keys();
            targets.extend(taken.filter(|taken| taken.1 == tracked.component).map(|taken| taken.0));
            for &source in &stale {
                match world.get_entity(source).ok().and_then(tracked.relation.target) {
                    Some(target) => targets.push(target),
                    None => self.due.unrank(world, source, tracked),
                }
            }
            for target in targets {
                self.due.rank_sources(world, tracked, target, &mut self.ranks, is_tracked);
            }
        }
        world.resource_mut::<Touched>().taken.clear();
        self.give(world, shapes, session);
    }

    /// Ranks the lists of entities that are about to be despawned and kept, while those are still in them.
    pub(super) fn before_despawn(&mut self, world: &World, entities: &[Entity]) {
        let is_marked = |entity| marks_of(world, entity) != Marks::default();
        let found = || existing(world, entities.iter().copied());
        let parents = found().filter_map(|child| child.get().map(ChildOf::parent));
        self.rank_children(world, parents.collect(), &mut Tops::new(&is_marked));
        for (tracked, _) in &self.relations {
            let targets = found().filter_map(tracked.relation.target);
            for target in targets.chain(entities.iter().copied()) {
                self.due.rank_sources(world, tracked, target, &mut self.ranks, is_marked);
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
                // The descendants of a child that lacks a marker are its siblings in a record, or on a client.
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
    /// For each tracked entity: its outermost ancestor up to the first that has both marks, and the union
    /// of the marks on the way.
    known: EntityHashMap<(Entity, Marks)>,
}

impl<'a, F: Fn(Entity) -> bool> Tops<'a, F> {
    fn new(is_tracked: &'a F) -> Self {
        Self { is_tracked, known: EntityHashMap::default() }
    }

    /// Returns that ancestor, and the marks that a descendant needs for its own children to be ranked separately.
    fn ranking(&mut self, world: &World, parent: Entity) -> Option<(Entity, Marks)> {
        let parent = world.get_entity(parent).ok()?;
        let line = self_and_ancestors(world, parent).map(|found| found.id());
        let (mut path, mut above) = (Vec::new(), None);
        let mut tracked = line.filter(|&entity| (self.is_tracked)(entity)).peekable();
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
