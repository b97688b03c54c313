//! A world's past, and rewinds to it.

mod ageing;
mod faults;
mod forgetting;
mod journal;
mod patches;
mod rewinding;
mod running;
mod sharing;

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate::history::tools::Rewinding;
use everstate_bevy::{
    blob,
    history::{RewindError, RewindReport},
    prelude::*,
    record::Record,
    testing::{Peer, TestGame},
};

use crate::fixture::{
    Look, Tag,
    land::{At, Roam, at, walkers},
    site::Site,
};

const MILLION: u32 = 1_000_000;

#[derive(Component, Stateful, Default, Debug, Clone, Copy, PartialEq)]
struct Purse {
    #[persist(conserved)]
    #[sync]
    coins: u32,
}

#[derive(Resource, Default)]
struct Outcomes(Vec<Result<RewindReport, RewindError>>);

fn install(app: &mut App) {
    walkers(app);
    app.track::<Purse>().init_resource::<Outcomes>();
    app.add_observer(|on: On<Rewound>, mut all: ResMut<Outcomes>| all.0.push(Ok(on.report)));
    app.add_observer(|on: On<RewindFailed>, mut all: ResMut<Outcomes>| {
        all.0.push(Err(on.error.clone()))
    });
}

fn purse(tag: u32, coins: u32, x: f32) -> (Tag, Purse, At, Persistent, Replicated) {
    (Tag(tag), Purse { coins }, at(x), Persistent, Replicated)
}

fn coins_in(records: &[Record]) -> u32 {
    let amounts = records.iter().filter_map(|record| blob::entry(&record.state, "Purse.coins"));
    amounts.map(|bytes| u32::from_le_bytes(bytes[..].try_into().unwrap())).sum()
}

fn pay(game: &mut TestGame, server: Peer, [from, to]: [Entity; 2], coins: u32) {
    game.edit::<Purse>(server, from).coins -= coins;
    game.edit::<Purse>(server, to).coins += coins;
}

/// Has the game ask for a rewind, and steps until clients have caught up with the answer.
#[track_caller]
fn rewind(game: &mut TestGame, server: Peer, rewind: Rewind) -> Result<RewindReport, RewindError> {
    game[server].resource_mut::<Outcomes>().0.clear();
    game.commands(server, |commands| commands.rewind(rewind));
    game.until(|game| !game[server].resource::<Outcomes>().0.is_empty());
    game.run(20);
    game[server].resource_mut::<Outcomes>().0.remove(0)
}

impl Site<'_> {
    /// Rewinds from outside, as the command does, while the game goes on.
    #[track_caller]
    fn rewind(&self, game: &mut TestGame, rewind: Rewind) -> Result<RewindReport, RewindError> {
        let (mut store, mut rewinding) = (self.operator().unwrap(), Rewinding::new(rewind));
        for _ in 0..100 {
            let outcome = rewinding.advance(store.journal().unwrap());
            game.run(if outcome.is_ready() { 45 } else { 5 });
            if let std::task::Poll::Ready(outcome) = outcome {
                return outcome;
            }
        }
        panic!("the game has not made way");
    }
}

/// What the records say, apart from when and by whom they were saved.
fn contents(records: &[Record]) -> Vec<(&str, &[u8], [f32; 3], &str)> {
    let all = records.iter();
    all.map(|record| (&*record.key, &*record.state, record.position, &*record.parent_key)).collect()
}

fn keys<const N: usize>(game: &TestGame, server: Peer, entities: [Entity; N]) -> [String; N] {
    entities.map(|entity| game.key(server, entity))
}
