//! What a player asks for, and what the server makes of it.
//!
//! A client can put anything into its [`Walk`] and its order. They are only requests: the server moves the player
//! and the coins, within the limits here and in `orders.rs`.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Position, Tile};

/// How many of Bevy's fixed steps a player takes to cross a tile.
const STEPS_PER_TILE: u8 = 2;

/// A player's input.
#[derive(Value, Default, Debug, Clone)]
pub struct Walk {
    goal: Tile,
    start: Press,
}

impl Walk {
    /// Sets off for a tile.
    pub fn to(&mut self, goal: Tile) {
        self.goal = goal;
        self.start.tap();
    }

    /// The goal that this frame has set, and that no step has taken yet.
    pub fn next_goal(&self) -> Option<Tile> {
        self.start.just_pressed().then_some(self.goal)
    }
}

/// What a player is doing. No other client is sent it.
#[derive(Component, Stateful, Default, Debug)]
pub struct Controls {
    /// The tile that the player is walking to.
    #[sync(predict, to = owner)]
    pub goal: Option<Tile>,
    /// The player's latest order.
    #[sync(from = owner, to = owner, event = OrderPlaced(new), on_server)]
    pub order: Option<Order>,
    /// Fixed steps until the player moves on.
    #[sync(predict, to = owner)]
    rest: u8,
}

impl Controls {
    /// Asks to deal with a chest or a cart.
    pub fn place_order(&mut self, stash: Entity, deal: Deal) {
        let serial = self.order.map_or(0, |order| order.serial.wrapping_add(1));
        self.order = Some(Order { serial, stash, deal });
    }
}

/// A request to move coins.
#[derive(Value, Debug, Clone, Copy, PartialEq, Eq)]
pub struct Order {
    /// Makes a repeated order differ from the last, since a hook runs only for a change.
    serial: u32,
    pub(super) stash: Entity,
    pub(super) deal: Deal,
}

/// Which way coins are to go, and how many.
#[derive(Value, Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deal {
    /// Into the player's purse.
    Take(u32),
    /// Out of the player's purse.
    Give(u32),
}

/// However far off the goal is, a player gets there a tile at a time, and over land. The server and the player's own
/// client both run this.
pub(super) fn walk(
    land: Res<Land>,
    mut players: Query<(&Input<Walk>, &mut Controls, &mut Position)>,
) {
    for (walk, mut controls, mut at) in &mut players {
        if walk.start.just_pressed() {
            let Tile { x, y } = walk.goal;
            controls.goal =
                Some(Tile { x: x.clamp(0, Land::WIDTH - 1), y: y.clamp(0, Land::HEIGHT - 1) });
        }
        if controls.rest > 0 {
            controls.rest -= 1;
        } else if let Some(goal) = controls.goal
            && let Some(step) =
                at.tile().steps_toward(goal).find(|&step| land.terrain(step).is_walkable())
        {
            (*at, controls.rest) = (step.into(), STEPS_PER_TILE - 1);
        }
    }
}
