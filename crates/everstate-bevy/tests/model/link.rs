//! The game's relationships as values, so that one piece of code serves them all.

use bevy_ecs::{
    prelude::*,
    relationship::{Relationship, RelationshipSourceCollection},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Link {
    ChildOf,
    /// Has `linked_spawn`.
    ItemOf,
    Likes,
    /// One to one.
    Guards,
}

/// Evaluates `$body` with `$R` as the link's component.
macro_rules! with_link {
    ($link:expr, $R:ident => $body:expr) => {
        with_link!($link, $R => $body, Guards => { type $R = $crate::game::Guards; $body })
    };
    ($link:expr, $R:ident => $body:expr, Guards => $guards:expr) => {
        match $link {
            Link::ChildOf => { type $R = ChildOf; $body }
            Link::ItemOf => { type $R = $crate::game::ItemOf; $body }
            Link::Likes => { type $R = $crate::game::Likes; $body }
            Link::Guards => $guards,
        }
    };
}

pub(crate) use with_link;

/// The component that lists the sources of a relationship.
pub(crate) type Sources<R> = <R as Relationship>::RelationshipTarget;

impl Link {
    pub(crate) const ALL: [Self; 4] = [Self::ChildOf, Self::ItemOf, Self::Likes, Self::Guards];

    /// The links along which Bevy spreads a despawn.
    pub(crate) const LINKED_SPAWN: [Self; 2] = [Self::ChildOf, Self::ItemOf];

    pub(crate) fn target(self, world: &World, source: Entity) -> Option<Entity> {
        with_link!(self, R => world.get::<R>(source).map(R::get))
    }

    pub(crate) fn sources(self, world: &World, target: Entity) -> Vec<Entity> {
        with_link!(self, R => match world.get::<Sources<R>>(target) {
            Some(list) => list.iter().collect(),
            None => Vec::new(),
        })
    }

    pub(crate) fn remove(self, world: &mut World, source: Entity) {
        with_link!(self, R => _ = world.entity_mut(source).remove::<R>());
    }

    /// Overwrites a target's list, and leaves its sources as they are.
    pub(crate) fn write_sources(self, world: &mut World, target: Entity, sources: &[Entity]) {
        with_link!(self, R => write_sources::<Sources<R>>(world.entity_mut(target), sources));
    }
}

fn write_sources<T: RelationshipTarget>(mut target: EntityWorldMut<'_>, sources: &[Entity]) {
    let mut list = target.entry::<T>().or_insert_with(|| T::with_capacity(0)).into_mut();
    list.collection_mut_risky().clear();
    list.collection_mut_risky().extend_from_iter(sources.iter().copied());
}
