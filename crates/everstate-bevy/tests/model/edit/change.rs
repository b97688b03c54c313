//! Edits of one entity's components.

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;
use glam::Vec3;

use super::{Marks, spawn::rotation};
use crate::{
    game::{Aim, Burning, Chest, Frozen, Id, Index, Loot, Player, Seal},
    setup::Land,
};

/// One of the game's plain components.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Piece {
    /// Requires `Loot`.
    Chest,
    Loot,
    /// Immutable.
    Seal,
    /// In a sparse set.
    Burning,
    /// Has no fields.
    Frozen,
}

/// Evaluates `$body` with `$make` as a function that makes the piece's component from a number.
macro_rules! with_piece {
    ($piece:expr, $make:ident => $body:expr) => {
        match $piece {
            Piece::Chest => {
                let $make = Chest::of;
                $body
            }
            Piece::Loot => {
                let $make = Loot;
                $body
            }
            Piece::Seal => {
                let $make = Seal;
                $body
            }
            Piece::Burning => {
                let $make = Burning;
                $body
            }
            Piece::Frozen => {
                let $make = |_: u32| Frozen;
                $body
            }
        }
    };
}

/// A field of a [`Chest`].
#[derive(Debug, Clone, Copy)]
pub(crate) enum Field {
    Coins,
    Gems,
    Glow,
    Secret,
    Ammo,
}

impl Field {
    fn write(self, chest: &mut Chest, value: u32) {
        match self {
            Self::Coins => chest.coins = value,
            Self::Gems => chest.gems.push(value),
            Self::Glow => chest.glow = value,
            Self::Secret => chest.secret = value,
            Self::Ammo => chest.ammo = value,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Insert(Piece, u32),
    InsertIfNew(Piece, u32),
    Remove(Piece),
    RemoveById(Piece),
    Take(Piece),
    /// `remove_with_requires` of the chest.
    RemoveWithRequires,
    /// Keeps the id, the chest, the pose, the markers and the hierarchy.
    Retain,
    Write(Field, u32),
    /// Writes through `bypass_change_detection`.
    WriteUnseen(Field, u32),
    /// `modify_component` of the seal.
    Modify(u32),
    /// Adds to `Burning` through `entry`, or inserts it.
    Entry(u32),
    /// Inserts an [`Aim`] at these entities.
    Refer(Vec<Id>),
    Disable,
    Enable,
    DisableRecursive,
    EnableRecursive,
    /// Sets x and y.
    Move([i8; 2]),
    /// Moves by less than it takes for movement alone to be saved.
    Nudge,
    Turn(u16),
    Scale(f32),
    Travel(Land),
    Mark(Marks),
    /// Hides the entity from all but its owner.
    Hide,
    Show,
    /// Inserts or removes `Owner`.
    Give(Option<Player>),
}

impl Change {
    pub(super) fn named(&self) -> Vec<Id> {
        match self {
            Self::Refer(ids) => ids.clone(),
            Self::Give(Some(player)) => vec![player.hero()],
            _ => vec![],
        }
    }

    pub(super) fn apply(&self, mut entity: EntityWorldMut<'_>, index: &Index) {
        type Retained = (Id, Chest, Transform, Persistent, Replicated, Cargo, ChildOf, Children);
        match *self {
            Self::Insert(piece, value) => {
                with_piece!(piece, make => _ = entity.insert(make(value)))
            }
            Self::InsertIfNew(piece, value) => {
                with_piece!(piece, make => _ = entity.insert_if_new(make(value)));
            }
            Self::Remove(piece) => with_piece!(piece, make => remove(entity, make)),
            Self::RemoveById(piece) => with_piece!(piece, make => remove_by_id(entity, make)),
            Self::Take(piece) => with_piece!(piece, make => take(entity, make)),
            Self::RemoveWithRequires => _ = entity.remove_with_requires::<Chest>(),
            Self::Retain => _ = entity.retain::<Retained>(),
            Self::Write(field, value) => {
                if let Some(mut chest) = entity.get_mut::<Chest>() {
                    field.write(&mut chest, value);
                }
            }
            Self::WriteUnseen(field, value) => {
                if let Some(mut chest) = entity.get_mut::<Chest>() {
                    field.write(chest.bypass_change_detection(), value);
                }
            }
            Self::Modify(value) => _ = entity.modify_component(|seal: &mut Seal| seal.0 = value),
            Self::Entry(value) => {
                let entry = entity.entry::<Burning>().and_modify(|mut burning| burning.0 += value);
                entry.or_insert(Burning(value));
            }
            Self::Refer(ref ids) => {
                let mut targets = ids.iter().map(|id| index[id]);
                entity.insert(Aim { first: targets.next(), rest: targets.collect() });
            }
            Self::Disable => _ = entity.insert(Disabled),
            Self::Enable => _ = entity.remove::<Disabled>(),
            Self::DisableRecursive => _ = entity.insert_recursive::<Children>(Disabled),
            Self::EnableRecursive => _ = entity.remove_recursive::<Children, Disabled>(),
            Self::Move([x, y]) => {
                let translation = &mut pose(&mut entity).translation;
                (translation.x, translation.y) = (x.into(), y.into());
            }
            Self::Nudge => pose(&mut entity).translation.x += 0.25,
            Self::Turn(degrees) => pose(&mut entity).rotation = rotation(degrees),
            Self::Scale(scale) => pose(&mut entity).scale = Vec3::splat(scale),
            Self::Travel(land) => pose(&mut entity).translation.z = land.middle() + 5.0,
            Self::Mark(marks) => marks.set_on(&mut entity),
            Self::Hide => _ = entity.insert(Audience::only([])),
            Self::Show => _ = entity.remove::<Audience>(),
            // The plain world has no clients, so its heroes have no `Owner` to copy.
            Self::Give(Some(player)) => {
                if let Some(&owner) = entity.world().get::<Owner>(index[&player.hero()]) {
                    entity.insert(owner);
                }
            }
            Self::Give(None) => _ = entity.remove::<Owner>(),
        }
    }
}

fn pose<'a>(entity: &'a mut EntityWorldMut<'_>) -> &'a mut Transform {
    entity.get_mut::<Transform>().expect("every entity has a pose").into_inner()
}

fn remove<C: Component>(mut entity: EntityWorldMut<'_>, _: fn(u32) -> C) {
    entity.remove::<C>();
}

fn remove_by_id<C: Component>(mut entity: EntityWorldMut<'_>, _: fn(u32) -> C) {
    if let Some(id) = entity.world().component_id::<C>() {
        entity.remove_by_id(id);
    }
}

fn take<C: Component>(mut entity: EntityWorldMut<'_>, _: fn(u32) -> C) {
    _ = entity.take::<C>();
}
