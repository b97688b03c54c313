//! New entities.

use std::fmt;

use bevy_ecs::prelude::*;
use bevy_transform::components::Transform;
use everstate_bevy::prelude::*;
use glam::{Quat, Vec3};

use crate::{
    game::{Chest, Id},
    setup::Land,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Marks {
    Both,
    /// Both markers, and `Cargo`.
    Cargo,
    Persistent,
    Replicated,
    Neither,
}

impl Marks {
    /// Inserts the markers that the entity lacks, and removes the others.
    pub(super) fn set_on(self, entity: &mut EntityWorldMut<'_>) {
        match self {
            Self::Both => entity.insert_if_new((Persistent, Replicated)).remove::<Cargo>(),
            Self::Cargo => entity.insert_if_new((Cargo, Persistent, Replicated)),
            Self::Persistent => entity.insert_if_new(Persistent).remove::<(Cargo, Replicated)>(),
            Self::Replicated => entity.insert_if_new(Replicated).remove::<(Cargo, Persistent)>(),
            Self::Neither => entity.remove::<(Cargo, Persistent, Replicated)>(),
        };
    }
}

/// An entity to spawn. It has a [`Chest`] that holds its id.
#[derive(Clone, Copy)]
pub(crate) struct New {
    pub(crate) id: Id,
    pub(crate) marks: Marks,
    pub(crate) at: [i8; 3],
    pub(crate) degrees: u16,
    pub(crate) scale: f32,
}

impl fmt::Debug for New {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, marks, at, degrees, scale } = self;
        write!(f, "{id:?} {marks:?} at {at:?} {degrees}° ×{scale}")
    }
}

impl New {
    pub(super) fn insert_on(&self, mut entity: EntityWorldMut<'_>, land: Land) -> Entity {
        self.marks.set_on(entity.insert(self.bundle(land)));
        entity.id()
    }

    fn bundle(&self, land: Land) -> (Id, Chest, Transform) {
        let transform = Transform {
            translation: Vec3::from(self.at.map(f32::from)) + Vec3::Z * land.middle(),
            rotation: rotation(self.degrees),
            scale: Vec3::splat(self.scale),
        };
        (self.id, Chest::of(self.id.0), transform)
    }
}

/// The axis varies with the angle, so that the order of two rotations matters.
pub(super) fn rotation(degrees: u16) -> Quat {
    let axis = Vec3::new(1.0, f32::from(degrees % 7) - 3.0, 2.0).normalize();
    Quat::from_axis_angle(axis, f32::from(degrees).to_radians())
}

/// The entities of a batch all have both markers.
pub(super) fn batch(world: &mut World, land: Land, batch: &[New]) {
    world.spawn_batch(batch.iter().map(|new| (new.bundle(land), Persistent, Replicated)));
}

pub(super) fn family(world: &mut World, land: Land, parent: &New, children: &[New]) {
    let parent = parent.insert_on(world.spawn_empty(), land);
    world.entity_mut(parent).with_children(|spawner| {
        for child in children {
            child.insert_on(spawner.spawn_empty(), Land::Home);
        }
    });
}
