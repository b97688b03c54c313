//! Each village and each cart keeps a count of its coins, so that an audit need not load them.

use std::{iter::Sum, ops::AddAssign};

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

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
