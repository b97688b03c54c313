//! Villages and their chests: a hierarchy, which is saved and sent like any other state.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Lent, Position, Purse, Tally};

/// How many villages trade in one tick.
const MARKETS_PER_TICK: usize = 4;

/// The settlement of one chunk. Its children are its chests.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Tally, Persistent, Replicated)]
pub struct Village {
    /// The village's name.
    #[persist]
    #[sync]
    pub name: String,
}

/// Keeps a village's coins.
#[derive(Component, Stateful, Default, Debug)]
#[require(Position, Purse, Lent)]
pub struct Chest {
    /// The last player to deal here. The reference stays valid after they leave, and after a restart.
    #[persist]
    #[sync]
    pub opened_by: Option<Entity>,
}

/// In a few villages each tick, in turn, one chest pays another. So coins move on every tick, however few
/// settlers there are.
pub(super) fn trade(
    villages: Query<&Children, With<Village>>,
    mut purses: Query<&mut Purse, With<Chest>>,
    mut turn: Local<usize>,
) {
    for chests in villages.iter().cycle().skip(*turn).take(MARKETS_PER_TICK) {
        let pair = fastrand::choose_multiple(chests.iter(), 2);
        if let [one, other] = pair[..]
            && let Ok(mut pair) = purses.get_many_mut([one, other])
        {
            pair.sort_by_key(|purse| purse.coins());
            let [poorer, richer] = &mut pair;
            richer.pay(poorer, fastrand::u32(1..10));
        }
    }
    *turn = (*turn + MARKETS_PER_TICK) % villages.count().max(1);
}
