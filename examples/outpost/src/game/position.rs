//! Where things are.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Tile};

/// Where an entity is, in tiles.
///
/// The rules put everything on a whole tile, so each coordinate packs into a byte on the wire. A client
/// predicts its own player and interpolates the rest, so what it draws can be between two tiles.
#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
pub struct Position {
    /// From the western edge.
    #[sync(range = 0..=Land::WIDTH, precision = 1, interpolate, predict)]
    pub x: f32,
    /// From the northern edge.
    #[sync(range = 0..=Land::HEIGHT, precision = 1, interpolate, predict)]
    pub y: f32,
}

impl Position {
    /// The nearest tile.
    pub fn tile(self) -> Tile {
        Tile { x: self.x.round() as i16, y: self.y.round() as i16 }
    }

    /// The straight distance, in tiles.
    pub fn distance(self, other: impl Into<Self>) -> f32 {
        let other = other.into();
        (self.x - other.x).hypot(self.y - other.y)
    }
}

impl From<Tile> for Position {
    fn from(tile: Tile) -> Self {
        Self { x: tile.x.into(), y: tile.y.into() }
    }
}
