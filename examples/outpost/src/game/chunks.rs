//! The map's chunks: what decides an entity's, and keeping them all loaded.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Position};

/// An entity's pose, which its record is saved with and which decides its chunk.
///
/// A child's is from its parent. A [`Position`] is always on the map, so the rules write that, and
/// this follows.
#[derive(Component, Default, PartialEq)]
pub(super) struct LocalPose(pub(super) Pose);

/// No chunk is loaded for being near a player, since those beyond the map would be too.
pub(super) fn places() -> Places {
    let side = f32::from(Land::CHUNK);
    Places::default().chunks([side, side, f32::INFINITY]).load_range(0.0)
}

/// How many of the map's chunks are in play in this process.
pub fn chunks_here(everstate: &Everstate) -> usize {
    Land::chunks().filter(|&chunk| everstate.has_container(&Container::chunk(chunk))).count()
}

/// Every worker asks for the whole map, so whoever is left takes over the chunks of one that dies.
pub(super) fn keep_loaded(_: On<WorldOpened>, mut commands: Commands) {
    Land::chunks().for_each(|chunk| commands.load_container(Container::chunk(chunk)));
}

pub(super) fn follow_positions(
    entities: Query<(&Position, Option<&ChildOf>, &mut LocalPose)>,
    parents: Query<&Position>,
) {
    for (at, child_of, mut pose) in entities {
        let origin = child_of.and_then(|it| parents.get(it.parent()).ok()).copied();
        let origin = origin.unwrap_or_default();
        pose.set_if_neq(LocalPose(Pose::at([at.x - origin.x, at.y - origin.y, 0.0])));
    }
}
