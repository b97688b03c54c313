//! Counts the coins at every tick.

use std::{
    mem,
    time::{Duration, Instant},
};

use bevy_ecs::{entity::EntityHashMap, prelude::*, system::SystemParam};
use everstate_bevy::prelude::*;

use super::{Cart, Chest, Lent, Player, Purse, Settler, Tally};

/// A checkpoint is overdue when it is this much older than the [`AutosaveInterval`].
const GRACE: Duration = Duration::from_secs(2);
/// How many ticks a worker waits between reads of the stored tallies.
const TICKS_PER_READ: u8 = 30;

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
    /// The coins of absent players, whose purses are in the store or with another worker, and those in the post.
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
    /// The villages and the carts, which keep the tallies. Another worker's are stand-ins here, which still
    /// have their keys. The list is set once, since only one worker can write a saved resource.
    #[persist]
    pub(super) keepers: Vec<Entity>,
    /// The sum of their tallies, as a worker last read them.
    stored: Tally,
    is_reading: bool,
    /// Ticks until the stored tallies are read again.
    rest: u8,
    last_checkpoint: Option<Instant>,
}

impl Audit {
    /// All the coins that are accounted for.
    pub fn total(&self) -> u64 {
        let parts = [self.chests, self.carts, self.settlers, self.players, self.away];
        parts.into_iter().fold(0, u64::saturating_add)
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
    fn balance(&mut self) -> Tally {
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

/// Updates the audit. A lone server counts what is in play. A worker has only a part of the world, so it uses
/// the tallies in the store.
pub(super) fn count(
    mut audit: ResMut<Audit>,
    mut books: Books,
    players: Query<&Purse, With<Player>>,
    interval: Res<AutosaveInterval>,
    everstate: Res<Everstate>,
    mut commands: Commands,
) {
    let mut all = books.balance();
    let mut in_hand = players.iter().map(|purse| u64::from(purse.coins())).sum::<u64>();
    let lent = |all: Tally| u64::try_from(all.lent).unwrap_or(0);
    if !everstate.workers().is_empty() {
        if audit.rest == 0 && !mem::replace(&mut audit.is_reading, true) {
            let keys = audit.keepers.iter().filter_map(|&keeper| everstate.key(keeper));
            commands.read(ReadQuery::of(Selection::Keys(keys.collect())), add_up);
        }
        (all, audit.rest) = (audit.stored, audit.rest.saturating_sub(1));
        // The store may not have heard of what a player has just taken.
        in_hand = in_hand.min(lent(all));
    }
    (audit.chests, audit.carts, audit.settlers) = (all.chests, all.carts, all.settlers);
    (audit.players, audit.away) = (in_hand, lent(all).saturating_sub(in_hand));
    audit.census = all.census;
    audit.checkpoint_age = audit.last_checkpoint.map(|at| at.elapsed());
    let limit = interval.0.saturating_add(GRACE);
    audit.is_overdue = audit.checkpoint_age.is_some_and(|age| age >= limit);
}

/// Sums the stored tallies, which are few enough to be read from one cut. While the store cannot be read, the last
/// figures stay.
fn add_up(In(rows): In<Rows<Tally>>, mut audit: ResMut<Audit>) {
    if let Ok(rows) = rows {
        audit.stored = rows.into_iter().map(|(_, tally)| tally).sum();
    }
    (audit.is_reading, audit.rest) = (false, TICKS_PER_READ);
}

pub(super) fn note_checkpoint(_: On<Saved>, mut audit: ResMut<Audit>) {
    audit.last_checkpoint = Some(Instant::now());
}
