//! Each player's own record of where they have been.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::Tile;

/// What a player knows of the map. Only its owner is sent it.
#[derive(Component, Stateful, Default, Debug)]
pub struct Journal {
    /// The villages that the player has been to, in that order. Only a new visit is sent, not the whole list.
    #[persist]
    #[sync(to = owner, item_event = Visited)]
    pub visits: Vec<Visit>,
    /// Ticks until they can travel again.
    pub(super) rest: u8,
}

impl Journal {
    /// Whether they have been to the village with this square.
    pub fn has_visited(&self, square: Tile) -> bool {
        self.visits.iter().any(|visit| visit.square == square)
    }
}

/// A village that a player has been to.
#[derive(Value, Debug, Clone, PartialEq, Eq)]
pub struct Visit {
    /// The village's name.
    pub name: String,
    /// The village's square.
    pub square: Tile,
}
