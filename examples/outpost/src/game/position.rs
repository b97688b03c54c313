//! Where things are.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::Land;

/// Where an entity is, in tiles.
///
/// The rules put everything on a whole tile, so each coordinate packs into a byte on the wire. A client's copy
/// is interpolated, and so can be between two tiles.
#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
pub struct Position {
    /// From the western edge.
    #[sync(range = 0..=Land::WIDTH, precision = 1, interpolate)]
    pub x: f32,
    /// From the northern edge.
    #[sync(range = 0..=Land::HEIGHT, precision = 1, interpolate)]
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

/// A tile of the map. As a `Value` it can be a field of a component or of a message.
#[derive(Value, Default, Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    /// Tiles from the western edge.
    pub x: i16,
    /// Tiles from the northern edge.
    pub y: i16,
}

impl Tile {
    /// The tile that is this far to the east and to the south.
    pub fn offset(self, east: i16, south: i16) -> Self {
        Self { x: self.x.saturating_add(east), y: self.y.saturating_add(south) }
    }

    /// The straight distance, in tiles.
    pub fn distance(self, other: Self) -> f32 {
        Position::from(self).distance(other)
    }

    /// The adjacent tiles that are nearer to `goal`, with the most direct first.
    pub fn steps_toward(self, goal: Self) -> impl Iterator<Item = Self> {
        let mut steps = [
            self.offset(goal.x.cmp(&self.x) as i16, 0),
            self.offset(0, goal.y.cmp(&self.y) as i16),
        ];
        if self.y.abs_diff(goal.y) > self.x.abs_diff(goal.x) {
            steps.reverse();
        }
        steps.into_iter().filter(move |&step| step != self)
    }
}
