//! Carts, which carry coins and passengers from village to village, and so from worker to worker.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Lent, Position, Purse, Tally, Tile, Village};

const TICKS_PER_STEP: u16 = 5;
const TICKS_PARKED: std::ops::Range<u16> = 90..240;

/// Parks in a square while settlers load and unload it, then takes a road to the next.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse, Lent, Tally)]
pub struct Cart {
    /// The square that the cart is at, or on its way to. The village there may be another worker's.
    #[persist]
    pub goal: Option<Tile>,
    /// The village at `goal`, once it is in the same process as the cart.
    #[persist]
    #[sync]
    pub village: Option<Entity>,
    /// Whether the cart has arrived at `goal`.
    #[persist]
    #[sync(event = CartParked(new))]
    pub is_parked: bool,
    /// Ticks until the cart moves. They are not saved, since a restart can safely forget them.
    pub(super) rest: u16,
}

pub(super) fn drive(
    land: Res<Land>,
    mut carts: Query<(&mut Cart, &mut Position), Without<Village>>,
    villages: Query<(Entity, &Position), With<Village>>,
) {
    for (mut cart, mut at) in &mut carts {
        if cart.rest > 0 {
            cart.rest -= 1;
            continue;
        }
        let here = at.tile();
        if let Some(goal) = cart.goal.filter(|_| !cart.is_parked) {
            match here.steps_toward(goal).find(|&step| land.terrain(step).is_road()) {
                Some(step) => (*at, cart.rest) = (step.into(), TICKS_PER_STEP - 1),
                None => (cart.is_parked, cart.rest) = (true, fastrand::u16(TICKS_PARKED)),
            }
        } else {
            let neighbours = land.squares().iter().filter(|&&square| Land::has_road(here, square));
            cart.goal = fastrand::choice(neighbours.collect::<Vec<_>>()).copied();
            cart.is_parked = false;
        }
        let at_goal = villages.iter().find(|(_, square)| Some(square.tile()) == cart.goal);
        cart.village = at_goal.map(|(village, _)| village);
    }
}
