//! Ordinary Bevy operations. The same code applies each to the plain world and to a server's.

mod change;
mod relink;
mod spawn;

use bevy_ecs::{entity::EntityHashSet, prelude::*};
pub(crate) use change::{Change, Field, Piece};
pub(crate) use relink::Relink;
pub(crate) use spawn::{Marks, New};

use crate::{
    game::{Burning, Chest, Id, Index, Seal, Weather, identified},
    link::{Link, Sources, with_link},
    setup::Land,
};

#[derive(Debug, Clone)]
pub(crate) enum Edit {
    Spawn(Land, New),
    SpawnBatch(Land, Vec<New>),
    SpawnWithChildren(Land, New, Vec<New>),
    /// `with_related`, on the entity with the id.
    SpawnRelated(Id, Link, New),
    Despawn(Id),
    DespawnByCommands(Id),
    /// `despawn_related`, or `despawn_children`.
    DespawnRelated(Id, Link),
    Change(Id, Change),
    Relink(Id, Link, Relink),
    /// `insert_batch` of a [`Burning`].
    InsertBatch(Vec<Id>, u32),
    /// The copies get the ids from `first_copy` up.
    Clone {
        original: Id,
        first_copy: Id,
    },
    CloneLinked {
        original: Id,
        first_copy: Id,
    },
    CloneComponents {
        from: Id,
        to: Id,
    },
    MoveComponents {
        from: Id,
        to: Id,
    },
    SetWeather(u32),
}

impl Edit {
    /// The entities that have to be there already.
    pub(crate) fn named(&self) -> Vec<Id> {
        match self {
            Self::Spawn(..) | Self::SpawnBatch(..) | Self::SpawnWithChildren(..) => vec![],
            Self::SetWeather(_) => vec![],
            Self::SpawnRelated(id, ..) | Self::DespawnRelated(id, _) => vec![*id],
            Self::Despawn(id) | Self::DespawnByCommands(id) => vec![*id],
            Self::Change(id, change) => [vec![*id], change.named()].concat(),
            Self::Relink(id, _, relink) => [vec![*id], relink.named()].concat(),
            Self::InsertBatch(ids, _) => ids.clone(),
            Self::Clone { original, .. } | Self::CloneLinked { original, .. } => vec![*original],
            Self::CloneComponents { from, to } | Self::MoveComponents { from, to } => {
                vec![*from, *to]
            }
        }
    }

    /// The land whose server makes an edit that names no entity.
    pub(crate) fn land(&self) -> Land {
        match self {
            Self::Spawn(land, _) | Self::SpawnBatch(land, _) => *land,
            Self::SpawnWithChildren(land, ..) => *land,
            _ => Land::Home,
        }
    }

    pub(crate) fn apply(&self, world: &mut World, index: &Index) {
        type Movable = (Chest, Seal, Burning);
        match self {
            Self::Spawn(land, new) => _ = new.insert_on(world.spawn_empty(), *land),
            Self::SpawnBatch(land, batch) => spawn::batch(world, *land, batch),
            Self::SpawnWithChildren(land, parent, children) => {
                spawn::family(world, *land, parent, children);
            }
            Self::SpawnRelated(id, link, new) => with_link!(link, R => {
                world.entity_mut(index[id]).with_related_entities::<R>(|spawner| {
                    new.insert_on(spawner.spawn_empty(), Land::Home);
                });
            }),
            Self::Despawn(id) => _ = world.despawn(index[id]),
            Self::DespawnByCommands(id) => world.commands().entity(index[id]).despawn(),
            Self::DespawnRelated(id, Link::ChildOf) => {
                world.entity_mut(index[id]).despawn_children();
            }
            Self::DespawnRelated(id, link) => with_link!(link, R => {
                world.commands().entity(index[id]).despawn_related::<Sources<R>>();
            }),
            Self::Change(id, change) => change.apply(world.entity_mut(index[id]), index),
            Self::Relink(id, link, relink) => relink.apply(world, index[id], *link, index),
            Self::InsertBatch(ids, value) => {
                world.insert_batch(ids.iter().map(|id| (index[id], Burning(*value))));
            }
            Self::Clone { original, first_copy } => {
                world.entity_mut(index[original]).clone_and_spawn();
                name_copies(world, index, *first_copy);
            }
            Self::CloneLinked { original, first_copy } => {
                let mut original = world.entity_mut(index[original]);
                original.clone_and_spawn_with_opt_out(|cloner| _ = cloner.linked_cloning(true));
                name_copies(world, index, *first_copy);
            }
            Self::CloneComponents { from, to } => {
                world.entity_mut(index[from]).clone_components::<Movable>(index[to]);
            }
            Self::MoveComponents { from, to } => {
                world.entity_mut(index[from]).move_components::<Movable>(index[to]);
            }
            Self::SetWeather(value) => world.resource_mut::<Weather>().0 = *value,
        }
        world.flush();
    }
}

/// Gives the entities that a clone has made ids of their own, in the order of their originals' ids.
fn name_copies(world: &mut World, originals: &Index, first: Id) {
    let originals: EntityHashSet = originals.values().copied().collect();
    let copies = identified(world).into_iter().filter(|(_, entity)| !originals.contains(entity));
    for (id, (_, copy)) in (first.0..).zip(copies) {
        world.entity_mut(copy).insert(Id(id));
    }
}
