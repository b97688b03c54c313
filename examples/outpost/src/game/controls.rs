//! What a player asks for, and what the server makes of it.
//!
//! A client can write anything into its [`Controls`], and nothing else. They are only requests: the server
//! moves the player and the coins, within the limits here and in `orders.rs`.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Position, Tile};

const TICKS_PER_STEP: u8 = 2;

/// A player's input. Only its owner can write it, and no other client is sent it.
#[derive(Component, Stateful, Default, Debug)]
pub struct Controls {
    /// The tile that the player wants to walk to.
    #[sync(from = owner, to = owner, check = check_goal)]
    pub goal: Option<Tile>,
    /// The player's latest order.
    #[sync(from = owner, to = owner, event = OrderPlaced(new), on_server)]
    pub order: Option<Order>,
    /// Ticks until the player's next step. It is not synced, so only the server's copy counts.
    rest: u8,
}

impl Controls {
    /// Asks to deal with a chest or a cart.
    pub fn place_order(&mut self, stash: Entity, deal: Deal) {
        let serial = self.order.map_or(0, |order| order.serial.wrapping_add(1));
        self.order = Some(Order { serial, stash, deal });
    }

    /// Moves a goal that is off the map to its edge, on the server and then on its owner.
    fn check_goal(&self, new: Option<Tile>) -> Option<Option<Tile>> {
        let on_map = |Tile { x, y }| Tile {
            x: x.clamp(0, Land::WIDTH - 1),
            y: y.clamp(0, Land::HEIGHT - 1),
        };
        Some(new.map(on_map))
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

/// However far off the goal is, a player gets there a tile at a time, and over land.
pub(super) fn walk(land: Res<Land>, mut players: Query<(&mut Controls, &mut Position)>) {
    for (mut controls, mut at) in &mut players {
        if controls.rest > 0 {
            controls.rest -= 1;
        } else if let Some(goal) = controls.goal
            && let Some(step) =
                at.tile().steps_toward(goal).find(|&step| land.terrain(step).is_walkable())
        {
            (*at, controls.rest) = (step.into(), TICKS_PER_STEP - 1);
        }
    }
}
