//! A server and its clients over QUIC on loopback, on the real clock.

use std::{
    fs,
    time::{Duration, Instant},
};

use everstate_bevy::{
    prelude::*,
    testing::{Peer, TestGame},
};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::fixture::{Chest, Look, Player, accounts, chest, game_with, log};

/// The deadline only keeps a broken build from hanging.
#[track_caller]
pub(crate) fn wait(game: &mut TestGame, mut is_done: impl FnMut(&mut TestGame) -> bool) {
    let start = Instant::now();
    while !is_done(game) {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        game.step();
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) fn open(game: &mut TestGame, setup: WorldSetup) -> Peer {
    let peer = game.add();
    game.commands(peer, |commands| commands.open_world(setup.player_key(PlayerKey::generate())));
    wait(game, |game| matches!(game.everstate(peer).status(), Status::Open | Status::Closed));
    peer
}

/// A game with accounts, in which each app logs why its world closed.
pub(crate) fn game() -> TestGame {
    game_with(1, |app| {
        accounts(app);
        log(app, |closed: &WorldClosed| {
            closed.error.as_ref().map(ToString::to_string).unwrap_or_default()
        });
    })
}

#[test]
fn a_pinned_server_is_still_itself_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let setup = WorldSetup::server()
        .listen("127.0.0.1:0")
        .store(folder.path().join("w.db").to_str().unwrap());
    let mut game = game();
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

    let wrong: Fingerprint = "00".repeat(32).parse().unwrap();
    let stranger = open(&mut game, WorldSetup::client(&address, wrong));
    assert!(game.take_log(stranger)[0].contains(&fingerprint.to_string()));
    assert!(folder.path().join("w.db.identity").exists());
}

#[test]
fn a_client_stops_reconnecting_when_a_stranger_answers() {
    let folder = tempfile::tempdir().unwrap();
    let serve = |address: &str, identity| {
        WorldSetup::server().listen(address).identity(folder.path().join(identity))
    };
    let mut game = game_with(1, |app| {
        log(app, |closed: &WorldClosed| match &closed.error {
            Some(CloseError::Disconnected(reason)) => format!("{:?}", reason.kind()),
            _ => String::new(),
        });
    });
    let server = open(&mut game, serve("127.0.0.1:0", "first"));
    let address = game.everstate(server).address().unwrap().to_string();
    let setup = WorldSetup::client(&address, game.everstate(server).fingerprint().unwrap());
    let client = open(&mut game, setup.reconnect_for(Duration::from_secs(3600)));

    game.commands(server, |commands| commands.open_world(serve(&address, "second")));
    wait(&mut game, |game| game.everstate(client).status() == Status::Closed);
    assert_eq!(game.take_log(client), ["Untrusted"]);
}

#[test]
fn a_certificate_from_an_authority_is_checked_by_name() {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "studio");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let root = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let issued = CertificateParams::new(["localhost".into()]).unwrap().signed_by(&key, &root);

    let folder = tempfile::tempdir().unwrap();
    let [chain_path, key_path] = ["chain.pem", "key.pem"].map(|name| folder.path().join(name));
    let setup = WorldSetup::server().listen("127.0.0.1:0").certificate(&chain_path, &key_path);
    let mut game = game();
    fs::write(chain_path, issued.unwrap().pem()).unwrap();
    let keyless = open(&mut game, setup.clone());
    assert!(game.take_log(keyless)[0].contains("key.pem"));

    fs::write(key_path, key.serialize_pem()).unwrap();
    let server = open(&mut game, setup);
    game[server].spawn((chest(3), Replicated));
    let port = game.everstate(server).address().unwrap().port();
    let trust = Trust::roots_pem(root.pem()).unwrap();
    let client = open(&mut game, WorldSetup::client(format!("localhost:{port}"), trust.clone()));
    wait(&mut game, |game| !game.all::<Chest>(client).is_empty());

    let astray = open(&mut game, WorldSetup::client(format!("127.0.0.1:{port}"), trust));
    assert!(game.take_log(astray)[0].contains("certificate is not for 127.0.0.1"));
}

#[test]
fn a_server_does_not_open_with_an_advertised_address_that_has_no_port() {
    let mut game = game();
    let server = open(&mut game, WorldSetup::server().listen("127.0.0.1:0").advertise("localhost"));
    assert!(game.take_log(server)[0].contains("\"localhost\" is not HOST:PORT"));
}
