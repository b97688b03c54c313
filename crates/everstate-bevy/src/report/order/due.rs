//! Ranks that have been chosen, and that their entities have not been given yet.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::{HashMap, HashSet};
use everstate::session::Session;

use super::ranks::Ranks;
use crate::{
    Bevy, Stateful,
    ecs::{
        archetypes::Shapes,
        relation::TrackedRelation,
        shape::{ChildOrder, List, ListId, RelationOrder},
        touched::Touched,
        untracked_order::{Members, UntrackedOrder},
    },
    engine::handle,
};

#[derive(Default)]
pub(super) struct Due {
    children: EntityHashMap<ChildOrder>,
    sources: EntityHashMap<RelationOrder>,
    /// The lists that have been ranked, each with its target.
    ranked: HashSet<(Entity, ListId)>,
    departures: HashMap<(Entity, ListId), Members>,
}

impl Due {
    pub(super) fn rank_children(
        &mut self,
        world: &World,
        top: Entity,
        ranks: &mut Ranks,
        children: impl FnOnce() -> Vec<Entity>,
    ) {
        if !self.ranked.insert((top, None)) {
            return;
        }
        let children = children();
        let orders = children.iter().map(|&id| self.children.get(&id).or(world.get(id)).copied());
        let orders = Vec::from_iter(orders);
        let is_current = |order: &ChildOrder| order.below.is_none_or(|below| below == top);
        let old = orders.iter().map(|order| order.filter(is_current).map(|order| order.rank));
        let new = ranks.assign(&Vec::from_iter(old));
        for ((child, old), rank) in children.into_iter().zip(orders).zip(new) {
            let new = ChildOrder { rank, below: Some(top) };
            self.children.extend((old != Some(new)).then_some((child, new)));
        }
    }

    pub(super) fn rank_sources(
        &mut self,
        world: &World,
        tracked: &TrackedRelation,
        target: Entity,
        ranks: &mut Ranks,
        is_tracked: impl Fn(Entity) -> bool,
    ) {
        if !self.ranked.insert((target, Some(tracked.component))) {
            return;
        }
        let mut sources = tracked.relation.sources_of(world, target);
        sources.retain(|&source| is_tracked(source));
        let old = sources.iter().map(|&source| self.order(world, source)?.rank_at(tracked, target));
        let new = ranks.assign(&Vec::from_iter(old));
        if tracked.is_contested() && is_tracked(target) {
            // The source that took the target may have been unlinked again, or be untracked.
            let was_taken =
                world.resource::<Touched>().taken.contains_key(&(target, tracked.component));
            let taken =
                new.first().copied().or_else(|| was_taken.then(|| ranks.assign(&[None])[0]));
            if let Some(taken) = taken
                && self.order(world, target).and_then(|order| order.taken(tracked)) != Some(taken)
            {
                self.order_mut(world, target).set_taken(tracked, taken);
            }
        }
        for (source, rank) in sources.into_iter().zip(new) {
            let old = self.order(world, source).map(|old| (old.rank(tracked), old.target(tracked)));
            if old != Some((Some(rank), Some(target))) {
                self.order_mut(world, source).set(tracked, target, rank);
            }
        }
    }

    pub(super) fn unrank(&mut self, world: &World, source: Entity, tracked: &TrackedRelation) {
        if self.order(world, source).is_some_and(|order| order.rank(tracked).is_some()) {
            self.order_mut(world, source).remove(tracked);
        }
    }

    /// Remembers the members of a list as they are now, since one of them is about to be despawned and kept.
    pub(super) fn note_departure(&mut self, world: &World, list: List<'_>, target: Entity) {
        if !self.departures.contains_key(&(target, list.id())) {
            let rank = |member| match list {
                List::Children => {
                    self.children.get(&member).or(world.get(member)).map(|order| order.rank)
                }
                List::Sources(tracked) => self.order(world, member)?.rank(tracked),
            };
            let members =
                UntrackedOrder::members(world, list.relation().sources_of(world, target), rank);
            self.departures.insert((target, list.id()), members);
        }
    }

    pub(super) fn give(self, world: &mut World, shapes: &Shapes, session: &mut Session<Bevy>) {
        for ((target, list), members) in self.departures {
            UntrackedOrder::note(world, target, list, &members);
        }
        for (child, order) in self.children {
            give(world, child, order, (shapes, session));
        }
        for (source, order) in self.sources {
            match world.get_entity_mut(source) {
                Ok(mut source) if order.is_empty() => _ = source.remove::<RelationOrder>(),
                _ => give(world, source, order, (shapes, session)),
            }
        }
    }

    fn order<'a>(&'a self, world: &'a World, source: Entity) -> Option<&'a RelationOrder> {
        self.sources.get(&source).or(world.get(source))
    }

    fn order_mut(&mut self, world: &World, source: Entity) -> &mut RelationOrder {
        self.sources.entry(source).or_insert_with(|| world.get(source).cloned().unwrap_or_default())
    }
}

/// Gives an entity its rank. If the entity has been despawned, only the session still has it, and gets the rank.
fn give<C: Component<Mutability = bevy_ecs::component::Mutable> + Stateful<Bevy>>(
    world: &mut World,
    entity: Entity,
    order: C,
    (shapes, session): (&Shapes, &mut Session<Bevy>),
) {
    if let Some(mut old) = world.get_mut::<C>(entity) {
        *old = order;
    } else if let Ok(mut found) = world.get_entity_mut(entity) {
        found.insert(order);
    } else if let Some(id) = shapes.tracked_id_of::<C>(world) {
        session.publish(handle(entity), id, &order);
    }
}
