//! Carts, which carry coins from village to village.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Land, Position, Purse, Village};

const TICKS_PER_STEP: u16 = 5;
const TICKS_PARKED: std::ops::Range<u16> = 90..240;

/// Parks in a square while settlers load and unload it, then takes a road to the next.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse)]
pub struct Cart {
    /// The village that it is at, or on its way to.
    #[persist]
    #[sync]
    pub village: Option<Entity>,
    /// Whether it has arrived there.
    #[persist]
    #[sync(event = CartParked(new))]
    pub is_parked: bool,
    /// Ticks until it moves. A restart can forget them.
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
        } else if cart.is_parked {
            let neighbours =
                villages.iter().filter(|(_, square)| Land::has_road(at.tile(), square.tile()));
            if let Some((next, _)) = fastrand::choice(neighbours.collect::<Vec<_>>()) {
                (cart.village, cart.is_parked) = (Some(next), false);
            }
        } else if let Some((_, &square)) = cart.village.and_then(|it| villages.get(it).ok()) {
            match at.tile().steps_toward(square.tile()).find(|&step| land.terrain(step).is_road()) {
                Some(step) => (*at, cart.rest) = (step.into(), TICKS_PER_STEP - 1),
                None => (cart.is_parked, cart.rest) = (true, fastrand::u16(TICKS_PARKED)),
            }
        }
    }
}
