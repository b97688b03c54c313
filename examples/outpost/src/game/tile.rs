//! Whole tiles, and steps between them.

use everstate_bevy::prelude::*;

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
        (f32::from(self.x) - f32::from(other.x)).hypot(f32::from(self.y) - f32::from(other.y))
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
