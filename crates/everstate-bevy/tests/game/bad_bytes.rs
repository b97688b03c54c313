//! A peer's damaged bytes end its connection, and nothing worse.

use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Packet, Peer, TestGame},
    transport::{Transport, TransportEvent},
};

use crate::fixture::{Chest, Look, Player, Tag, chest, game_with, log};

#[derive(Component, Stateful, Default)]
#[sync(from = owner)]
struct Orders(Vec<(String, Option<Entity>)>);

#[derive(Resource, Stateful, Default)]
struct Weather(#[sync] u8);

fn game() -> TestGame {
    game_with(1, |app| {
        app.track::<Orders>().track::<Weather>();
        log(app, |left: &ClientDisconnected| left.reason.to_string());
    })
}

/// Plays a little of everything with one client, and gives all that was sent.
fn play(game: &mut TestGame) -> (Peer, Peer, Vec<Packet>) {
    game.network().record();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let owner = Owner(game.client_id(server, "a"));
    let parent =
        game[server].spawn((Tag(1), Player::default(), Orders::default(), Replicated, owner)).id();
    let child = game[server].spawn((Tag(2), chest(1), Replicated, ChildOf(parent))).id();
    game.step();
    let copy = game.single::<Orders>(client);
    game.edit::<Orders>(client, copy).0.push(("go".into(), Some(copy)));
    game.edit::<Chest>(server, child).opened_by = Some(parent);
    game.run(2);
    assert_eq!(game.get::<Orders>(server, parent).0, [("go".into(), Some(parent))]);
    game[server].entity_mut(child).remove::<Tag>().insert(owner);
    game.run(2);
    (server, client, game.network().record())
}

#[test]
fn no_damage_to_a_packet_panics_either_side() {
    let (mut random, mut refusals) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..250 {
        let mut game = game();
        let (server, client, packets) = play(&mut game);
        for _ in 0..6 {
            let mut packet = random.choice(&packets).unwrap().clone();
            let mut bytes = packet.bytes.to_vec();
            for _ in 0..random.u8(1..3) {
                let at = random.usize(..bytes.len().max(1)).min(bytes.len());
                match random.u8(..5) {
                    0 => bytes.truncate(at),
                    1 => _ = bytes.splice(at..at, [0xff; 4]),
                    2 => _ = bytes.get_mut(at).map(|byte| *byte = random.u8(..)),
                    _ => _ = bytes.get_mut(at).map(|byte| *byte = random.u8(..10)),
                }
            }
            packet.bytes = bytes.into();
            game.network().inject(packet);
            game.step();
        }
        refusals += usize::from(game.everstate(client).status() != Status::Open);
        let next = game.join("b");
        assert_eq!(game.all::<Replicated>(next).len(), game.all::<Replicated>(server).len());
    }
    assert!(refusals > 100, "only {refusals} runs had damage that mattered");
}

#[test]
fn a_connection_that_says_nothing_is_dropped() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let mut silent = game.network().connect();
    game.run(310);
    let last = std::iter::from_fn(|| silent.poll()).last();
    assert!(
        matches!(last, Some(TransportEvent::Disconnected(_, why)) if why.contains("hello within 10s"))
    );
    assert_eq!(game.take_log(server), [""; 0]);
}

#[test]
fn a_login_is_refused_just_over_its_limit() {
    let mut game = game();
    game.serve(WorldSetup::server());
    let statuses = [16 << 10, (16 << 10) + 1].map(|size| {
        let client = game.join(&"n".repeat(size));
        game.everstate(client).status()
    });
    assert_eq!(statuses, [Status::Open, Status::Closed]);
}
