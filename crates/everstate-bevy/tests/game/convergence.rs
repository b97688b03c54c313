//! Clients end on the server's values, whatever the network does.

use std::{collections::HashSet, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction},
};

use crate::fixture::{Chest, Disk, Look, Player, Tag, chest, game, game_with};

#[test]
fn a_value_that_returns_while_its_acknowledgement_is_lost_converges() {
    for is_return_lost in [false, true] {
        let mut game = game();
        let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
        let entity = game[server].spawn((chest(1), Replicated)).id();
        game.run(3);
        game.network().set_conditions_towards(Direction::ToServer, Conditions::default().loss(1.0));
        game.edit::<Chest>(server, entity).coins = 2;
        game.step();
        assert_eq!(game.only::<Chest>(client).coins, 2);

        game.network().set_conditions(Conditions::default().loss(is_return_lost.into()));
        game.edit::<Chest>(server, entity).coins = 1;
        game.step();
        game.network().set_conditions(Conditions::default());
        game.run(30);
        assert_eq!(game.only::<Chest>(client).coins, 1);
    }
}

#[test]
fn two_lists_only_ever_hold_what_the_server_had() {
    #[derive(Component, Stateful, Default, Clone, PartialEq, Debug)]
    #[sync]
    struct Lists(Vec<u32>, Vec<u32>);

    let mut game = game_with(9, |app| _ = app.track::<Lists>());
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((Lists::default(), Replicated)).id();
    game.step();
    game.network()
        .set_conditions(Conditions::default().loss(0.2).jitter(Duration::from_millis(200)));

    let mut random = fastrand::Rng::with_seed(9);
    let (mut had, mut seen) = ([0, 1].map(|_| HashSet::from([Vec::new()])), HashSet::new());
    for tick in 0..10_000 {
        let (mut lists, which) = (game.edit::<Lists>(server, entity), random.usize(..2));
        let list = if which == 0 { &mut lists.0 } else { &mut lists.1 };
        list.truncate(if random.u8(..8) == 0 { random.usize(..=list.len()) } else { 400 });
        list.insert(random.usize(..=list.len()), tick);
        had[which].insert(list.clone());
        game.step();
        let Lists(first, second) = game.only::<Lists>(client);
        assert!(had[0].contains(&first) && had[1].contains(&second), "at tick {tick}");
        seen.insert(first);
    }
    game.run(60);
    assert_eq!(game.only::<Lists>(client), game.only::<Lists>(server));
    assert!(seen.len() > 1000);
}

/// Ticks have 64 bits, and the ledger's stamps count 32 of them from a base.
#[test]
fn an_entity_that_was_quiet_across_the_wrap_updates_and_old_packets_do_nothing() {
    for wrap in [1 << 16, 1 << 31, 1 << 32, 3 << 32, 1 << 63] {
        let (mut game, disk) = (game(), Disk::default());
        let (server, client) = (game.serve(disk.server().first_tick(wrap - 20)), game.add());
        game.open(client, game.joining().login("a").first_tick(wrap - 20));
        let owner = Owner(game.client_id(server, "a"));
        let quiet = game[server]
            .spawn((Tag(0), chest(1), Player::default(), Persistent, Replicated, owner))
            .id();
        let busy = game[server].spawn((Tag(1), chest(0), Replicated)).id();
        game.step();
        let copy = game.tagged(client, 0);
        game.network().record();
        game.edit::<Chest>(server, quiet).coins = 2;
        game.edit::<Player>(client, copy).aim = 2;
        game.run(2);
        let kept = game.network().record();

        for coins in 1..=40 {
            game.network().set_conditions(Conditions::default().loss(if coins > 10 {
                1.0
            } else {
                0.0
            }));
            game.edit::<Chest>(server, busy).coins = coins.min(12);
            game.step();
        }
        game.edit::<Chest>(server, quiet).coins = 3;
        game.edit::<Player>(client, copy).aim = 3;
        game.step();
        game.network().set_conditions(Conditions::default());
        game.run(30);
        kept.into_iter().for_each(|packet| game.network().inject(packet));
        game.run(2);

        let busy_copy = game.tagged(client, 1);
        assert_eq!(
            [copy, busy_copy].map(|entity| game.get::<Chest>(client, entity).coins),
            [3, 12],
            "around {wrap}"
        );
        assert_eq!(game.get::<Player>(server, quiet).aim, 3);
        let server = game.restart(server, &disk);
        assert_eq!(game.only::<Chest>(server).coins, 3);
    }
}

#[test]
fn lost_acknowledgements_do_not_make_later_resends_slow() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Replicated)).id();
    game.run(3);
    let mut write_losing = |coins, direction| {
        game.network().set_conditions_towards(direction, Conditions::default().loss(1.0));
        game.edit::<Chest>(server, entity).coins = coins;
        game.step();
        game.network().set_conditions(Conditions::default());
        game.run(12);
        assert_eq!(game.only::<Chest>(client).coins, coins);
    };
    (1..30).for_each(|coins| write_losing(coins, Direction::ToServer));
    write_losing(30, Direction::ToClient);
}
