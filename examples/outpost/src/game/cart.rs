//! Carts, which carry coins and passengers from village to village, and so from worker to worker.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Errand, Land, Lent, Position, Purse, Settler, Tally, Tile, Village};

const TICKS_PER_STEP: u16 = 5;
const TICKS_PARKED: std::ops::Range<u16> = 90..240;
/// A settler who is beside a parked cart can board it during this many ticks before it leaves.
const TICKS_BOARDING: u16 = 20;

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

/// A cart that is about to leave takes a settler along, until it next calls at their village. As its
/// cargo they are saved against it, and go to another worker with it.
pub(super) fn carry(
    carts: Query<(Entity, &Cart, &Position, Has<Children>), Without<Settler>>,
    mut settlers: Query<(Entity, &mut Settler, &mut Position, Option<&ChildOf>)>,
    mut commands: Commands,
) {
    for (passenger, settler, mut at, seat) in &mut settlers {
        if let Some(Ok((_, cart, &cart_at, _))) = seat.map(|seat| carts.get(seat.parent())) {
            at.set_if_neq(cart_at);
            if cart.is_parked && cart.village == settler.home {
                commands.entity(passenger).remove::<(ChildOf, Cargo)>();
            }
        }
    }

    for (entity, cart, &cart_at, is_taken) in carts {
        if is_taken || !cart.is_parked || cart.rest >= TICKS_BOARDING {
            continue;
        }
        let at_home = settlers
            .iter_mut()
            .filter(|(_, settler, _, seat)| settler.home == cart.village && seat.is_none());
        // One settler always stays, so that no village is deserted.
        if let Some((passenger, mut settler, mut at, _)) =
            at_home.skip(1).find(|(_, _, at, _)| at.distance(cart_at) <= 1.0)
        {
            (settler.errand, *at) = (Errand::Idle, cart_at);
            commands.entity(passenger).insert((ChildOf(entity), Cargo));
        }
    }
}
