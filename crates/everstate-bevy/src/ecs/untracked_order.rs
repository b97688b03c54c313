//! Keeps the positions of a list's untracked members, for a tracked member that leaves and comes back.

use std::mem;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_platform::collections::HashMap;

use super::shape::{ListId, Rank};
use crate::{Detached, markers::Life};

/// The members of a list in their order, each with its rank, or with `None` if it is untracked.
pub(crate) type Members = Vec<(Entity, Option<Rank>)>;

/// Ranks for the untracked members of each of this entity's lists that a tracked member has left. These ranks
/// are neither saved nor sent. In a list with none, untracked members come first, as a prefab's meshes should.
#[derive(Component, Debug, Clone, Default)]
#[component(clone_behavior = Ignore)]
pub(crate) struct UntrackedOrder(HashMap<ListId, UntrackedRanks>);

#[derive(Debug, Clone, Default)]
struct UntrackedRanks {
    members: EntityHashMap<Rank>,
    /// The rank of every untracked member that has joined since the last departure.
    newcomers: Rank,
}

impl UntrackedRanks {
    fn of(&self, member: Entity) -> Rank {
        self.members.get(&member).copied().unwrap_or(self.newcomers)
    }
}

impl UntrackedOrder {
    pub(crate) fn rank(world: &World, target: Entity, list: ListId, member: Entity) -> Rank {
        let ranks = world.get::<Self>(target).and_then(|order| order.0.get(&list));
        ranks.map_or(Rank::MIN, |ranks| ranks.of(member))
    }

    /// Lists the members of a target's list. A tracked member that has no rank yet is left out.
    pub(crate) fn members(
        world: &World,
        sources: Vec<Entity>,
        rank: impl Fn(Entity) -> Option<Rank>,
    ) -> Members {
        let mut members = Vec::from_iter(sources.into_iter().map(|source| (source, rank(source))));
        members.retain(|&(source, rank)| rank.is_some() || world.get::<Life>(source).is_none());
        members
    }

    /// Ranks each untracked member between its tracked neighbours, one of which is about to leave.
    pub(crate) fn note(world: &mut World, target: Entity, list: ListId, members: &Members) {
        let Ok(mut target) = world.get_entity_mut(target) else {
            return;
        };
        if !target.contains::<Life>() || target.contains::<Detached>() {
            return;
        }
        let mut order = target.entry::<Self>().or_default().into_mut();
        let ranks = order.0.entry(list).or_default();
        let (old, mut lowest) = (mem::take(ranks), Rank::MIN);
        for run in members.split_inclusive(|(_, rank)| rank.is_some()) {
            let next = run.last().and_then(|&(_, rank)| rank);
            for &(member, _) in run.iter().filter(|(_, rank)| rank.is_none()) {
                let rank = old.of(member).max(lowest).min(next.unwrap_or(Rank::MAX));
                ranks.members.insert(member, rank);
            }
            lowest = next.map_or(lowest, |next| next.saturating_add(1));
        }
        ranks.newcomers = old.newcomers.max(lowest);
    }
}
