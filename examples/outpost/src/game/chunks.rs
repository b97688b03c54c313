//! The map's chunks: their size, and keeping them all loaded.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::Land;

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
