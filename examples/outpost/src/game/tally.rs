//! Each village and each cart keeps a count of its coins, so that an audit need not load them.

use std::{iter::Sum, ops::AddAssign};

use bevy_ecs::{entity::EntityHashMap, prelude::*, system::SystemParam};
use everstate_bevy::prelude::*;

use super::{Cart, Chest, Purse, Settler};

/// What players have taken from this chest or cart, less what they have given it.
#[derive(Component, Stateful, Default, Debug)]
pub(super) struct Lent {
    #[persist]
    pub(super) coins: i64,
}

/// The coins of a village with its chests and the settlers who are at home, or of a cart with its
/// passenger.
///
/// Coins pass only between entities of one process, so both sides' tallies are in one checkpoint,
/// and those in any cut of the store add up to all the coins.
#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
#[persist]
pub(super) struct Tally {
    pub(super) chests: u64,
    pub(super) carts: u64,
    pub(super) settlers: u64,
    pub(super) lent: i64,
    /// How many chests, carts and settlers there are.
    pub(super) census: [u32; 3],
}

/// Saturates instead of overflowing, since a stored record can contain any numbers.
impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.chests = self.chests.saturating_add(other.chests);
        self.carts = self.carts.saturating_add(other.carts);
        self.settlers = self.settlers.saturating_add(other.settlers);
        self.lent = self.lent.saturating_add(other.lent);
        self.census = [0, 1, 2].map(|kind| self.census[kind].saturating_add(other.census[kind]));
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut sum = Self::default();
        all.for_each(|tally| sum += tally);
        sum
    }
}

/// The purses that tallies count, and the tallies.
#[derive(SystemParam)]
pub(super) struct Books<'w, 's> {
    chests: Query<'w, 's, (&'static Purse, &'static Lent, Option<&'static ChildOf>), With<Chest>>,
    carts: Query<'w, 's, (Entity, &'static Purse, &'static Lent), With<Cart>>,
    settlers: Query<'w, 's, (&'static Settler, &'static Purse, Option<&'static ChildOf>)>,
    tallies: Query<'w, 's, (Entity, &'static mut Tally)>,
}

impl Books<'_, '_> {
    /// Recounts the tallies of this process, and returns their sum.
    pub(super) fn balance(&mut self) -> Tally {
        let (mut sums, nothing) = (EntityHashMap::<Tally>::new(), Tally::default());
        let keeper = |entity: Option<Entity>| entity.unwrap_or(Entity::PLACEHOLDER);
        for (purse, lent, village) in &self.chests {
            *sums.entry(keeper(village.map(ChildOf::parent))).or_default() += Tally {
                chests: purse.coins().into(),
                lent: lent.coins,
                census: [1, 0, 0],
                ..nothing
            };
        }
        for (cart, purse, lent) in &self.carts {
            *sums.entry(cart).or_default() += Tally {
                carts: purse.coins().into(),
                lent: lent.coins,
                census: [0, 1, 0],
                ..nothing
            };
        }
        for (settler, purse, cart) in &self.settlers {
            *sums.entry(keeper(cart.map(ChildOf::parent).or(settler.home))).or_default() +=
                Tally { settlers: purse.coins().into(), census: [0, 0, 1], ..nothing };
        }
        for (entity, mut tally) in &mut self.tallies {
            tally.set_if_neq(sums.get(&entity).copied().unwrap_or_default());
        }
        sums.values().copied().sum()
    }
}
