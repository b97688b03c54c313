//! Settlers, who haul coins between their village's chests and the carts that call there, and ride on those.

use bevy_ecs::{prelude::*, system::SystemParam};
use everstate_bevy::prelude::*;

use super::{Cart, Land, Position, Purse, Tile, Village};

const TICKS_PER_STEP: std::ops::Range<u8> = 5..10;
/// A settler picks up one coin in this many.
const SHARE: u32 = 25;
/// A settler is this near to a chest or a cart when they reach into it.
const ARMS_LENGTH: f32 = 1.5;
/// A settler who is beside a parked cart can board it during this many ticks before it leaves.
const TICKS_BOARDING: u16 = 20;

/// Someone who hauls coins. Clients have the component because one of its fields is sent.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse)]
pub struct Settler {
    /// The village that they work in, for life.
    #[persist]
    #[sync(once)]
    pub home: Option<Entity>,
    /// What they are doing, which they carry on with after a restart.
    #[persist]
    pub errand: Errand,
    /// Ticks until their next step.
    pub(super) rest: u8,
}

/// What a settler is doing. References are kept right wherever in a value they are.
#[derive(Value, Default, Debug, Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    /// Nothing yet.
    #[default]
    Idle,
    /// Going to pick up coins from this chest or cart.
    Fetch(Entity),
    /// Taking coins to this chest or cart.
    Deliver(Entity),
}

/// The chests and carts that settlers can be sent to.
#[derive(SystemParam)]
pub(super) struct Stops<'w, 's> {
    villages: Query<'w, 's, &'static Children, With<Village>>,
    carts: Query<'w, 's, (Entity, &'static Cart)>,
}

impl Stops<'_, '_> {
    fn pick(&self, village: Entity) -> Option<Entity> {
        let chests = self.villages.get(village).ok()?.iter();
        let carts =
            self.carts.iter().filter(|(_, cart)| cart.is_parked && cart.village == Some(village));
        fastrand::choice(chests.chain(carts.map(|(entity, _)| entity)).collect::<Vec<_>>())
    }

    fn has_left(&self, stop: Entity) -> bool {
        self.carts.get(stop).is_ok_and(|(_, cart)| !cart.is_parked)
    }
}

/// Moves settlers and their coins. A stop on another worker is an empty stand-in, so they choose a new one.
pub(super) fn haul(
    land: Res<Land>,
    stops: Stops,
    mut settlers: Query<(&mut Settler, &mut Position, &mut Purse), Without<ChildOf>>,
    mut stashes: Query<(&Position, &mut Purse), Without<Settler>>,
) {
    for (mut settler, mut at, mut purse) in &mut settlers {
        if settler.rest > 0 {
            settler.rest -= 1;
            continue;
        }
        settler.rest = fastrand::u8(TICKS_PER_STEP);

        if let Errand::Fetch(stop) | Errand::Deliver(stop) = settler.errand
            && !stops.has_left(stop)
            && let Ok((&goal, mut stash)) = stashes.get_mut(stop)
        {
            if at.distance(goal) > ARMS_LENGTH {
                *at = wander_toward(at.tile(), goal.tile(), &land).into();
                continue;
            }
            let share = stash.coins().div_ceil(SHARE);
            match settler.errand {
                Errand::Fetch(_) => stash.pay(&mut purse, share),
                _ => purse.pay(&mut stash, u32::MAX),
            };
        }

        settler.errand = match settler.home.and_then(|home| stops.pick(home)) {
            Some(stop) if purse.coins() == 0 => Errand::Fetch(stop),
            Some(stop) => Errand::Deliver(stop),
            None => Errand::Idle,
        };
    }
}

/// Any step that gets nearer will do, so that a crowd spreads out. A settler wades if they must.
fn wander_toward(at: Tile, goal: Tile, land: &Land) -> Tile {
    let steps = at.steps_toward(goal);
    steps.max_by_key(|&step| (land.terrain(step).is_walkable(), fastrand::u8(..))).unwrap_or(at)
}

/// A cart that is about to leave takes a settler along, until it next calls at their village. As its
/// cargo they are saved against it, and go to another worker with it.
pub(super) fn ride(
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
