//! How the server carries out a player's order to take or give coins.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Cart, Chest, Deal, Lent, OrderPlaced, Player, Position, Purse};

/// The most coins that one order moves.
pub const HANDFUL: u32 = 250;
/// How near a player must be to a chest or a cart to deal with it, in tiles.
pub const REACH: f32 = 2.5;

/// Picks out what a player can deal with.
pub type Stash = (Or<(With<Chest>, With<Cart>)>, Without<Player>);

/// Carries out an order, if it names a chest or a cart that is within reach.
pub(super) fn carry_out(
    placed: On<OrderPlaced>,
    mut players: Query<(&mut Player, &Position, &mut Purse)>,
    mut stashes: Query<(&Position, &mut Purse, &mut Lent, Option<&mut Chest>), Stash>,
) {
    // The hook also runs when a player arrives from another worker with their last order, and when the cart
    // that the order names arrives.
    let (Some(order), Cause::Set | Cause::Update) = (placed.new, placed.cause) else { return };
    let Ok((mut player, at, mut purse)) = players.get_mut(placed.entity) else { return };
    let Ok((&stash_at, mut stash, mut lent, chest)) = stashes.get_mut(order.stash) else { return };
    if at.distance(stash_at) > REACH {
        return;
    }
    match order.deal {
        Deal::Take(wanted) => {
            let coins = stash.pay(&mut purse, wanted.min(HANDFUL));
            player.taken = player.taken.saturating_add(coins.into());
            lent.coins = lent.coins.saturating_add(coins.into());
        }
        Deal::Give(wanted) => {
            let coins = purse.pay(&mut stash, wanted.min(HANDFUL));
            player.given = player.given.saturating_add(coins.into());
            lent.coins = lent.coins.saturating_sub(coins.into());
        }
    }
    if let Some(mut chest) = chest {
        chest.opened_by = Some(placed.entity);
    }
}
