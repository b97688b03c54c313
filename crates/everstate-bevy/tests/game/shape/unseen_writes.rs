//! Writes that go past change detection, and a client's writes to what is the server's.

use bevy_app::App;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{join, leave, on_each_save, restart, tagged_players, thing};
use crate::fixture::{
    Chest, Disk, Look, Player, Spot, Tag, chest, game, game_with,
    land::{Roam, at, chunk, middle},
    site::on_each_shared_store,
};

/// So many that the rolling check does not come by within a test.
fn crowd(game: &mut TestGame, server: Peer) {
    game[server].spawn_batch((0..3000).map(|_| (Spot(0.0), Replicated)));
    game.step();
}

fn sneak(game: &mut TestGame, server: Peer, entity: Entity, coins: u32) {
    game.edit::<Chest>(server, entity).bypass_change_detection().coins = coins;
}

#[test]
fn a_write_past_change_detection_is_saved_by_an_unload_and_by_a_close() {
    on_each_save(tagged_players, |game, save| {
        let server = game.serve(save());
        crowd(game, server);
        let client = join(game, "100");
        let (player, hoard) =
            (game.tagged(server, 100), game[server].spawn((thing(1), chest(1))).id());
        game.step();
        game.edit::<Player>(server, player).bypass_change_detection().level = 7;
        leave(game, client);
        sneak(game, server, hoard, 2);
        let server = restart(game, server, save);
        join(game, "100");
        assert_eq!((game.coins(server), game.only::<Player>(server).level), (2, 7));
    });
}

#[test]
fn a_write_past_change_detection_is_handed_over() {
    on_each_shared_store(
        |_| {},
        |game, site| {
            let [west, east] = ["west", "east"].map(|name| site.start(game, name));
            game.pin(west, chunk(0));
            game.pin(east, chunk(1));
            crowd(game, west);
            let hoard = game[west].spawn((thing(1), chest(1), at(middle(0)))).id();
            game.step();
            sneak(game, west, hoard, 2);
            game.walk(west, hoard, middle(1));
            game.until(|game| game.coins(east) > 0);
            assert_eq!(game.coins(east), 2);
        },
    );
}

#[test]
fn a_write_past_change_detection_is_found_in_time_without_either() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    crowd(&mut game, server);
    let client = join(&mut game, "ada");
    let hoard = game[server].spawn((thing(1), chest(1))).id();
    game.run(3);
    sneak(&mut game, server, hoard, 2);
    game.until(|game| game.coins(client) == 2 && disk.coins() == [2]);
}

#[derive(Component, Stateful, Default, Clone)]
struct Arrow {
    #[sync(once)]
    flown: u32,
}

fn arrows(app: &mut App) {
    tagged_players(app);
    app.track::<Arrow>().track::<Spot>();
}

#[test]
fn a_clients_write_to_a_field_of_the_servers_is_undone_within_two_seconds_of_the_last() {
    let mut game = game_with(1, arrows);
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "100");
    join(&mut game, "200");
    game[server].spawn((thing(1), chest(5), Arrow::default()));
    game.run(3);
    let [hoard, own, other] = [1, 100, 200].map(|tag| game.tagged(client, tag));
    game[client].entity_mut(hoard).insert(Spot(1.0));
    for coins in 10..100 {
        game.edit::<Chest>(client, hoard).coins = coins;
        game.step();
        assert_eq!(game.coins(client), coins);
    }
    game.edit::<Spot>(client, hoard).0 = 2.0;
    game.edit::<Arrow>(client, hoard).flown = 3;
    game.edit::<Tag>(client, own).0 = 9;
    game.edit::<Player>(client, own).aim = 4;
    game.edit::<Player>(client, other).aim = 4;
    game.run(60);
    assert_eq!((game.coins(client), game.get::<Tag>(client, own).0), (5, 100));
    assert_eq!([own, other].map(|player| game.get::<Player>(client, player).aim), [4, 0]);
    // Neither of these is the server's to keep up to date.
    assert_eq!(
        (game.get::<Spot>(client, hoard).0, game.get::<Arrow>(client, hoard).flown),
        (2.0, 3)
    );
}

#[test]
fn a_clients_write_never_brings_back_a_value_that_the_server_has_replaced() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let client = join(&mut game, "ada");
    let hoard = game[server].spawn((thing(1), chest(5))).id();
    game.run(3);
    let copy = game.tagged(client, 1);
    game.edit::<Chest>(client, copy).coins = 6;
    game.run(20);
    game.edit::<Chest>(server, hoard).coins = 6;
    game.run(90);
    assert_eq!(game.coins(client), 6);
}
