//! A game over a transport that is written outside the library, with only its public API.

mod transport;

use std::net::TcpListener;

use everstate_bevy::prelude::*;

use self::transport::WebSockets;
use crate::{
    fixture::{Chest, Look, Player, chest},
    sockets::{game, open, wait},
};

#[test]
fn a_game_is_played_over_websockets() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let listen = move || Ok(WebSockets::listen(listener.try_clone()?)?);
    let mut game = game();
    let server = open(&mut game, WorldSetup::server().listen_with(listen));
    let entity = game[server].spawn((chest(3), Replicated)).id();

    let setup = WorldSetup::client_with(move || WebSockets::connect(address));
    let client = open(&mut game, setup.login("alice"));
    assert_eq!(game.only::<Chest>(client), chest(3));

    game.edit::<Chest>(server, entity).coins = 4;
    wait(&mut game, |game| game.only::<Chest>(client).coins == 4);

    wait(&mut game, |game| !game.all::<Owned>(client).is_empty());
    let own = game.single::<Owned>(client);
    game.edit::<Player>(client, own).aim = 5;
    wait(&mut game, |game| game.only::<Player>(server).aim == 5);

    let large = vec!["x".repeat(1 << 20)];
    game.edit::<Chest>(server, entity).items = large.clone();
    wait(&mut game, |game| game.only::<Chest>(client).items == large);

    let alice = game.client_id(server, "alice");
    game.commands(server, |commands| commands.disconnect(alice, "unfair play"));
    wait(&mut game, |game| game.everstate(client).status() == Status::Closed);
    let log = game.take_log(client);
    assert!(log[0].contains("unfair play"), "{log:?}");
}
