//! A server and its clients over QUIC on loopback, on the real clock.

use std::time::{Duration, Instant};

use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};

use crate::fixture::{Chest, Look, Player, accounts, chest, game_with, log};

/// The deadline only keeps a broken build from hanging.
#[track_caller]
fn wait(game: &mut TestGame, mut is_done: impl FnMut(&mut TestGame) -> bool) {
    let start = Instant::now();
    while !is_done(game) {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        game.step();
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn open(game: &mut TestGame, setup: WorldSetup) -> Peer {
    let peer = game.add();
    game.commands(peer, |commands| commands.open_world(setup));
    wait(game, |game| matches!(game.everstate(peer).status(), Status::Open | Status::Closed));
    peer
}

#[test]
fn a_pinned_server_is_still_itself_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let setup = WorldSetup::server()
        .listen("127.0.0.1:0")
        .store(folder.path().join("w.db").to_str().unwrap());
    let mut game = game_with(1, |app| {
        accounts(app);
        log(app, |closed: &WorldClosed| {
            closed.error.as_ref().map(ToString::to_string).unwrap_or_default()
        });
    });
    let server = open(&mut game, setup.clone());
    let fingerprint = game.everstate(server).fingerprint().unwrap();
    let large = Chest { items: vec!["x".repeat(1 << 20)], ..chest(3) };
    game[server].spawn((large.clone(), Persistent, Replicated));
    game.commands(server, |commands| commands.close_world());
    wait(&mut game, |game| game.everstate(server).status() == Status::Closed);

    let server = open(&mut game, setup);
    let address = game.everstate(server).address().unwrap().to_string();
    let client = open(&mut game, WorldSetup::client(&address, fingerprint).login("alice"));
    assert_eq!(game.only::<Chest>(client), large);
    wait(&mut game, |game| !game.all::<Owned>(client).is_empty());
    let own = game.single::<Owned>(client);
    game.edit::<Player>(client, own).aim = 5;
    wait(&mut game, |game| game.only::<Player>(server).aim == 5);

    let stranger = open(&mut game, WorldSetup::client(&address, "00".repeat(32).parse().unwrap()));
    assert!(game.take_log(stranger)[0].contains(&fingerprint.to_string()));
    assert!(folder.path().join("w.db.identity").exists());
}
