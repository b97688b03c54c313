//! Coins, and the only way to move them.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::Payment;

/// How many coins a world has.
pub const ALL_COINS: u32 = 1_000_000;

/// Contains coins. Chests, carts, settlers and players each have one.
#[derive(Component, Stateful, Default, Debug)]
#[require(Persistent, Replicated)]
pub struct Purse {
    #[persist(conserved)]
    #[sync(event = CoinsChanged(old, new))]
    coins: u32,
}

impl Purse {
    /// All the coins of a new world.
    pub(super) fn mint() -> Self {
        Self { coins: ALL_COINS }
    }

    /// How many coins the purse contains.
    pub fn coins(&self) -> u32 {
        self.coins
    }

    /// Moves up to `wanted` coins, as many as this purse has and the other has room for, and returns how many.
    ///
    /// Both purses change in the same tick, so a checkpoint has both changes or neither.
    pub fn pay(&mut self, to: &mut Self, wanted: u32) -> u32 {
        let paid = wanted.min(self.coins).min(u32::MAX - to.coins);
        self.coins -= paid;
        to.coins += paid;
        paid
    }

    /// Moves up to `wanted` coins into a letter.
    pub(super) fn withdraw(&mut self, wanted: u32) -> Payment {
        Payment { coins: self.split_off(wanted).coins }
    }

    pub(super) fn deposit(&mut self, payment: &Payment) {
        self.coins = self.coins.saturating_add(payment.coins);
    }

    /// Moves up to `wanted` coins into a new purse.
    pub(super) fn split_off(&mut self, wanted: u32) -> Self {
        let mut purse = Self::default();
        self.pay(&mut purse, wanted);
        purse
    }
}
