//! A steady tick does not allocate for each entity.

use std::collections::HashMap;

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use crate::fixture::{Chest, Look, chest, game_with};

#[derive(Component, Stateful, Default, Clone)]
struct Stock(#[sync] HashMap<u8, u8>);

#[test]
fn a_server_allocates_for_datagrams_and_not_for_entities() {
    const ENTITIES: u64 = 2000;
    let mut game = game_with(1, |app| {
        let change = |mut all: Query<(&mut Chest, &mut Stock)>| {
            for (mut chest, mut stock) in &mut all {
                chest.coins += 1;
                stock.0.values_mut().for_each(|count| *count += 1);
            }
        };
        app.track::<Stock>().add_systems(Update, change.run_if(has_authority));
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let bundle = (
        Chest { items: vec!["x".repeat(99)], ..chest(0) },
        Stock([(1, 0), (2, 0)].into()),
        Replicated,
    );
    (0..ENTITIES).for_each(|_| _ = game[server].spawn(bundle.clone()));
    game.run(3);

    game.network().advance(everstate_bevy::testing::TestGame::STEP);
    let count = allocation_counter::measure(|| game.app(server).update()).count_total;
    game.app(client).update();
    let copy = game.all::<Chest>(client)[0];
    assert_eq!(game.get::<Chest>(client, copy).coins, 4);
    assert!(count < ENTITIES / 20, "{count} allocations");
}
