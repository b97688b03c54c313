//! Edits of the hierarchy and of the game's own relationships.

use bevy_ecs::{prelude::*, relationship::Relationship};
use bevy_transform::components::Transform;

use crate::{
    game::{Id, Index},
    link::{Link, with_link},
    setup::Land,
};

/// What is done to an entity. It is the source in `To` and `Remove`, and the target in all others.
#[derive(Debug, Clone)]
pub(crate) enum Relink {
    /// Inserts the relationship component.
    To(Id),
    /// Removes the relationship component.
    Remove,
    AddRelated(Vec<Id>),
    /// `insert_related`, which `insert_children` calls, at this index.
    InsertRelated(usize, Vec<Id>),
    /// `replace_related`, which `replace_children` calls.
    ReplaceRelated(Vec<Id>),
    ReplaceWithDifference(Vec<Id>),
    RemoveRelated(Vec<Id>),
    DetachAll,
    /// `Children::swap` of the first and the last.
    Swap,
    /// `Children::sort_by`, with the highest id first.
    Sort,
}

impl Relink {
    pub(super) fn named(&self) -> Vec<Id> {
        match self {
            Self::To(target) => vec![*target],
            Self::AddRelated(ids) | Self::InsertRelated(_, ids) | Self::RemoveRelated(ids) => {
                ids.clone()
            }
            Self::ReplaceRelated(ids) | Self::ReplaceWithDifference(ids) => ids.clone(),
            Self::Remove | Self::DetachAll | Self::Swap | Self::Sort => vec![],
        }
    }

    pub(super) fn apply(&self, world: &mut World, subject: Entity, link: Link, index: &Index) {
        let named: Vec<_> = self.named().iter().map(|id| index[id]).collect();
        let listed = link.sources(world, subject);
        let mut entity = world.entity_mut(subject);
        match *self {
            Self::To(_) => {
                with_link!(link, R => _ = entity.insert(<R as Relationship>::from(named[0])));
            }
            Self::Remove => link.remove(world, subject),
            Self::AddRelated(_) => with_link!(link, R => _ = entity.add_related::<R>(&named)),
            Self::InsertRelated(at, _) => with_link!(
                link,
                R => _ = entity.insert_related::<R>(at.min(listed.len()), &named),
                Guards => unreachable!("a one-to-one relationship has no order")
            ),
            Self::ReplaceRelated(_) => {
                with_link!(link, R => _ = entity.replace_related::<R>(&named))
            }
            Self::ReplaceWithDifference(_) => {
                let (gone, new) = (without(&listed, &named), without(&named, &listed));
                with_link!(link, R => {
                    entity.replace_related_with_difference::<R>(&gone, &named, &new);
                });
            }
            Self::RemoveRelated(_) => with_link!(link, R => _ = entity.remove_related::<R>(&named)),
            Self::DetachAll => with_link!(link, R => _ = entity.detach_all_related::<R>()),
            Self::Swap | Self::Sort if listed.is_empty() => {}
            Self::Swap => entity.get_mut::<Children>().unwrap().swap(0, listed.len() - 1),
            Self::Sort => {
                let rank = |child: &Entity| index.values().position(|entity| entity == child);
                entity.get_mut::<Children>().unwrap().sort_by(|a, b| rank(b).cmp(&rank(a)));
            }
        }
        for entity in named.into_iter().chain([subject]) {
            bring_near_parent(world.entity_mut(entity));
        }
    }
}

fn without(all: &[Entity], unwanted: &[Entity]) -> Vec<Entity> {
    all.iter().copied().filter(|entity| !unwanted.contains(entity)).collect()
}

/// A root of a far land that becomes a child would be as far again from its parent. The
/// `Transform` of any other new child is not touched.
fn bring_near_parent(mut entity: EntityWorldMut<'_>) {
    if entity.contains::<ChildOf>()
        && let Some(mut transform) = entity.get_mut::<Transform>()
        && let land @ (Land::East | Land::West) = Land::nearest(transform.translation.z)
    {
        transform.translation.z -= land.middle();
    }
}
