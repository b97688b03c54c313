//! Counts the coins at every tick.

use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use super::{Cart, Chest, Player, Purse, Settler};

/// A checkpoint is overdue when it is this much older than the [`AutosaveInterval`].
const GRACE: Duration = Duration::from_secs(2);

/// The time between saves of a world that runs on a file. It is zero with a store.
#[derive(Resource, Default, Debug, Clone, Copy)]
pub struct AutosaveInterval(pub Duration);

/// Where the coins are, and how fresh the store is.
///
/// The server counts, and clients are sent the result, since each has only the purses that are near.
/// One entity's update arrives whole, so these figures always add up.
#[derive(Resource, Stateful, Default, Debug)]
pub struct Audit {
    /// The coins in chests.
    #[sync]
    pub chests: u64,
    /// The coins in carts.
    #[sync]
    pub carts: u64,
    /// The coins that settlers carry.
    #[sync]
    pub settlers: u64,
    /// The coins that the players who are here carry.
    #[sync]
    pub players: u64,
    /// The coins of the players who are not. Their purses are in the store, and are not loaded.
    #[sync]
    pub away: u64,
    /// How many chests, carts and settlers there are.
    #[sync]
    pub census: [u32; 3],
    /// The time since a checkpoint last became durable, once this server has made one.
    #[sync(every = "100ms")]
    pub checkpoint_age: Option<Duration>,
    /// Whether the next checkpoint should have come by now.
    #[sync]
    pub is_overdue: bool,
    /// All that players have taken and not given back, which is how `away` is known.
    #[persist]
    pub(super) lent: u64,
    last_checkpoint: Option<Instant>,
}

impl Audit {
    /// All the coins that are accounted for.
    pub fn total(&self) -> u64 {
        let parts = [self.chests, self.carts, self.settlers, self.players, self.away];
        parts.into_iter().fold(0, u64::saturating_add)
    }
}

pub(super) fn count(
    mut audit: ResMut<Audit>,
    interval: Res<AutosaveInterval>,
    chests: Query<&Purse, With<Chest>>,
    carts: Query<&Purse, With<Cart>>,
    settlers: Query<&Purse, With<Settler>>,
    players: Query<&Purse, With<Player>>,
) {
    let coins = |purse: &Purse| u64::from(purse.coins());
    audit.chests = chests.iter().map(coins).sum();
    audit.carts = carts.iter().map(coins).sum();
    audit.settlers = settlers.iter().map(coins).sum();
    audit.players = players.iter().map(coins).sum();
    audit.census = [chests.count(), carts.count(), settlers.count()].map(|count| count as u32);
    audit.away = audit.lent.saturating_sub(audit.players);
    audit.checkpoint_age = audit.last_checkpoint.map(|at| at.elapsed());
    let limit = interval.0.saturating_add(GRACE);
    audit.is_overdue = audit.checkpoint_age.is_some_and(|age| age >= limit);
}

pub(super) fn note_checkpoint(_: On<Saved>, mut audit: ResMut<Audit>) {
    audit.last_checkpoint = Some(Instant::now());
}
