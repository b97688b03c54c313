//! What a client is sent as its player moves about, on virtual time.

use std::time::Duration;

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    store::MemoryStore,
    testing::{Conditions, Peer, TestGame},
};
use outpost::game::*;

use crate::rules::{game, position};

fn joined(settlers: u32) -> (TestGame, Peer, Peer) {
    let mut game = game(settlers);
    let (server, client) = (game.serve(with_rules(WorldSetup::server())), game.join("ada"));
    game.run(10);
    (game, server, client)
}

fn travel(game: &mut TestGame, client: Peer, village: u8) {
    game.commands(client, |commands| commands.send(To::Server, Travel { village }));
}

fn within<C: Component>(world: &mut World, middle: Tile, range: f32) -> usize {
    let mut places = world.query_filtered::<&Position, With<C>>();
    places.iter(world).filter(|at| at.distance(middle) <= range).count()
}

#[test]
fn a_client_has_the_settlers_near_each_village_that_it_travels_to() {
    let (mut game, server, client) = joined(500);
    for village in [0, 23, 9, 0] {
        travel(&mut game, client, village);
        game.run(20);
        let gate = Land::new(1).gate(village).unwrap();
        // A settler can take a step while the news is on its way.
        let least = within::<Settler>(&mut game[server], gate, VIEW_RANGE - 1.0);
        let most = within::<Settler>(&mut game[server], gate, VIEW_RANGE + VIEW_MARGIN + 1.0);
        assert!(least >= 20 && most < 250);
        let count = game.all::<Settler>(client).len();
        assert!((least..=most).contains(&count), "{count} at {village}, not {least} to {most}");
    }
}

#[test]
fn a_walk_starts_at_once_on_a_slow_link_and_a_journey_jumps() {
    let (mut game, _, client) = joined(0);
    let (me, land) = (game.single::<Owned>(client), Land::new(1));
    let path = |game: &mut TestGame| {
        let step = |_| {
            game.step();
            position(&game[client], me)
        };
        let mut path: Vec<_> = (0..30).map(step).collect();
        path.dedup();
        path
    };

    let goal = land.arrivals().offset(-6, 0);
    let start = position(&game[client], me);
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(100)));
    game.run(60);
    game[client].resource_mut::<LocalInput<Walk>>().to(goal);
    game.run(2);
    assert_eq!(start.distance(position(&game[client], me)), 1.0);
    assert_eq!(path(&mut game).last(), Some(&goal.into()));
    assert_eq!(game[client].resource::<Everstate>().prediction_stats().unwrap().rollbacks, 0);

    travel(&mut game, client, 23);
    assert_eq!(path(&mut game), [goal, land.gate(23).unwrap()].map(Position::from));
}

#[test]
fn a_journey_needs_a_village_and_a_rest() {
    let (mut game, server, client) = joined(0);
    for village in [24, u8::MAX, 3, 4] {
        travel(&mut game, client, village);
    }
    game.run(4);
    let player = game.single::<Player>(server);
    assert_eq!(Some(position(&game[server], player).tile()), Land::new(1).gate(3));
}

#[test]
fn a_position_that_was_saved_as_integers_is_restored() {
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Position", explicit)]
    #[persist]
    struct Earlier {
        x: i16,
        y: i16,
    }

    let store = MemoryStore::default();
    let setup = WorldSetup::server().store_with(move || Ok(store.clone()));
    let mut earlier = TestGame::new(1, |app| _ = app.track_explicitly().track::<Earlier>());
    let server = earlier.serve(setup.clone());
    earlier[server].spawn((Earlier { x: 70, y: 9 }, Persistent));
    earlier.run(30);
    earlier.crash(server);

    let mut game = game(0);
    let server = game.serve(setup);
    let entity = game.single::<Position>(server);
    assert_eq!(position(&game[server], entity), Position { x: 70.0, y: 9.0 });
}
