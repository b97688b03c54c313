//! Several servers on one test network.

use everstate_bevy::prelude::*;

use crate::fixture::{Chest, Look, chest, game_with};

#[test]
fn each_address_has_its_own_server_and_clients() {
    let mut game = game_with(1, |_| {});
    let servers = ["a", "b"].map(|address| game.serve_at(address, WorldSetup::server()));
    game[servers[0]].spawn((chest(1), Replicated));
    game[servers[1]].spawn((chest(2), Replicated));
    let clients = ["a", "b"].map(|address| game.join_at(address, "alice"));
    assert_eq!(clients.map(|client| game.only::<Chest>(client)), [chest(1), chest(2)]);

    game.crash(servers[0]);
    game.run(2);
    assert_eq!(
        clients.map(|client| game.everstate(client).status()),
        [Status::Closed, Status::Open]
    );
}

#[test]
fn an_address_is_silent_until_its_server_opens_again() {
    let mut game = game_with(1, |_| {});
    let server = game.serve_at("a", WorldSetup::server());
    game.commands(server, |commands| commands.close_world());
    game.run(2);
    let client = game.join_at("a", "alice");
    assert_eq!(game.everstate(client).status(), Status::Opening);
    game.open(server, game.serving_at("a", WorldSetup::server()));
    game.run(3);
    assert_eq!(game.everstate(client).status(), Status::Open);
}

#[test]
fn a_paused_app_does_nothing_until_it_goes_on() {
    let mut game = game_with(1, |_| {});
    let server = game.serve(WorldSetup::server());
    let client = game.join("alice");
    game.set_paused(server, true);
    game[server].spawn((chest(1), Replicated));
    game.run(10);
    assert_eq!(game.all::<Chest>(client), []);
    game.set_paused(server, false);
    game.step();
    assert_eq!(game.only::<Chest>(client), chest(1));
}

#[test]
fn a_server_does_not_open_with_too_long_an_address() {
    let mut game = game_with(1, |_| {});
    for (size, status) in [(300, Status::Open), (301, Status::Closed)] {
        let server = game.serve_at(&"x".repeat(size), WorldSetup::server());
        assert_eq!(game.everstate(server).status(), status);
    }
}
