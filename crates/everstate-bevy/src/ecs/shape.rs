//! The components through which the plugin saves and sends what an entity has besides its fields.

use std::collections::BTreeMap;

use bevy_ecs::{component::ComponentId, prelude::*};

use super::relation::{Relation, Relations, TrackedRelation};
use crate::Stateful;

/// Where an entity comes in a list. Only the order of ranks means anything.
pub(crate) type Rank = u64;

/// An entity's position among the children of its parent.
#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq)]
#[component(clone_behavior = Ignore)]
#[stateful(name = "everstate:ChildOrder", explicit, crate = crate)]
pub(crate) struct ChildOrder {
    #[persist]
    #[sync]
    pub(crate) rank: Rank,
    /// The ancestor among whose descendants the entity was ranked. A restored entity has none yet.
    pub(crate) below: Option<Entity>,
}

/// An entity's position among the sources of each of the game's relationships, by the relationship's name.
#[derive(Component, Stateful, Debug, Default, Clone)]
#[component(clone_behavior = Ignore)]
#[stateful(name = "everstate:RelationOrder", explicit, crate = crate)]
pub(crate) struct RelationOrder {
    #[persist]
    saved: BTreeMap<String, Rank>,
    #[sync]
    sent: BTreeMap<String, Rank>,
    /// The target in whose list the entity was ranked. A restored entity has none yet.
    targets: BTreeMap<String, Entity>,
    /// The same for one-to-one relationships, where it is saved, since a rank there counts against `taken`.
    #[persist]
    sole_targets: BTreeMap<String, Option<Entity>>,
    /// On the target of a one-to-one relationship: the rank of the last source that took it. A source with
    /// a lower rank was replaced while it was unloaded.
    #[persist]
    taken: BTreeMap<String, Rank>,
}

impl RelationOrder {
    pub(crate) fn rank(&self, relation: &TrackedRelation) -> Option<Rank> {
        let ranks = if relation.is_saved { &self.saved } else { &self.sent };
        let saved = relation.names.iter().find_map(|name| ranks.get(name));
        saved.or_else(|| self.sent.get(&relation.names[0])).copied()
    }

    /// The rank, unless it was given in the list of another target.
    pub(crate) fn rank_at(&self, relation: &TrackedRelation, target: Entity) -> Option<Rank> {
        let is_here = self.target(relation).map_or(!relation.is_contested(), |own| own == target);
        self.rank(relation).filter(|_| is_here)
    }

    pub(crate) fn target(&self, relation: &TrackedRelation) -> Option<Entity> {
        match relation.is_contested() {
            true => *relation.names.iter().find_map(|name| self.sole_targets.get(name))?,
            false => self.targets.get(&relation.names[0]).copied(),
        }
    }

    pub(crate) fn set(&mut self, relation: &TrackedRelation, target: Entity, rank: Rank) {
        self.remove(relation);
        let name = &relation.names[0];
        self.saved.extend(relation.is_saved.then(|| (name.clone(), rank)));
        self.sent.extend(relation.is_sent.then(|| (name.clone(), rank)));
        match relation.is_contested() {
            true => _ = self.sole_targets.insert(name.clone(), Some(target)),
            false => _ = self.targets.insert(name.clone(), target),
        }
    }

    pub(crate) fn remove(&mut self, relation: &TrackedRelation) {
        for name in &relation.names {
            self.saved.remove(name);
            self.sent.remove(name);
            self.targets.remove(name);
            self.sole_targets.remove(name);
        }
    }

    pub(crate) fn taken(&self, relation: &TrackedRelation) -> Option<Rank> {
        relation.names.iter().find_map(|name| self.taken.get(name)).copied()
    }

    pub(crate) fn set_taken(&mut self, relation: &TrackedRelation, rank: Rank) {
        self.taken.retain(|name, _| !relation.names.contains(name));
        self.taken.insert(relation.names[0].clone(), rank);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.saved.is_empty() && self.sent.is_empty() && self.taken.is_empty()
    }
}

/// Names one of a target's lists: that of a tracked relationship, or with `None` its children.
pub(crate) type ListId = Option<ComponentId>;

/// A kind of list whose order is kept.
#[derive(Debug, Clone, Copy)]
pub(crate) enum List<'a> {
    Children,
    Sources(&'a TrackedRelation),
}

impl<'a> List<'a> {
    pub(crate) fn all(relations: &'a Relations) -> impl Iterator<Item = Self> {
        let ordered = relations.0.iter().filter(|tracked| tracked.relation.is_ordered);
        [Self::Children].into_iter().chain(ordered.map(Self::Sources))
    }

    pub(crate) fn relation(self) -> Relation {
        match self {
            Self::Children => Relation::hierarchy(),
            Self::Sources(tracked) => tracked.relation,
        }
    }

    pub(crate) fn id(self) -> ListId {
        match self {
            Self::Children => None,
            Self::Sources(tracked) => Some(tracked.component),
        }
    }

    pub(crate) fn rank(self, world: &World, member: Entity) -> Option<Rank> {
        match self {
            Self::Children => world.get::<ChildOrder>(member).map(|order| order.rank),
            Self::Sources(tracked) => world.get::<RelationOrder>(member)?.rank(tracked),
        }
    }
}

/// The scale that an entity is restored with, where that is not the one that clients are sent.
#[derive(Component, Stateful, Debug, Default, Clone, Copy, PartialEq)]
#[component(clone_behavior = Ignore)]
#[stateful(name = "everstate:Scale", explicit, crate = crate)]
pub(crate) struct SavedScale(#[persist] pub(crate) [f32; 3]);

/// The state of Bevy's `Disabled`.
#[derive(Stateful, Debug, Default)]
#[stateful(name = "everstate:Disabled", explicit, crate = crate)]
#[persist]
#[sync]
pub(crate) struct DisabledState;
