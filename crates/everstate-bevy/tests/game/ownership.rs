//! Fields that the owner writes, and fields that only the owner sees.

use std::time::Duration;

use bevy_app::Update;
use bevy_ecs::prelude::*;
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction, Peer, TestGame},
};

use crate::fixture::{Look, Player, Tag, game, game_with, sent};

/// A server, an owner and an observer, with one entity.
fn owned(mut game: TestGame, setup: WorldSetup) -> (TestGame, [Peer; 3], [Entity; 3]) {
    let peers = [game.serve(setup), game.join("a"), game.join("b")];
    let owner = Owner(game.client_id(peers[0], "a"));
    game[peers[0]].spawn((
        Player { items: vec!["secret-one".into()], ..Player::default() },
        Replicated,
        owner,
    ));
    game.run(4);
    let entities = peers.map(|peer| game.single::<Player>(peer));
    (game, peers, entities)
}

fn aims(game: &mut TestGame, peers: [Peer; 3]) -> [i32; 3] {
    peers.map(|peer| game.only::<Player>(peer).aim)
}

fn delayed() -> Conditions {
    Conditions::default().delay(Duration::from_millis(100))
}

#[test]
fn an_owners_write_reaches_everyone_and_is_not_echoed() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.network().set_conditions(delayed());
    for aim in 1..=30 {
        game.edit::<Player>(peers[1], entities[1]).aim = aim;
        // The server's changes to the same entity must not carry the owner's old write back.
        game.edit::<Player>(peers[0], entities[0]).level += 1;
        if aim == 15 {
            game[peers[0]].entity_mut(entities[0]).insert(Tag(1));
        }
        game.step();
        assert_eq!(game.only::<Player>(peers[1]).aim, aim);
    }
    game.run(30);
    assert_eq!(aims(&mut game, peers), [30; 3]);
}

#[test]
fn nothing_else_that_a_client_writes_is_sent() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.network().record();
    game.edit::<Player>(peers[1], entities[1]).level = 99;
    game.edit::<Player>(peers[2], entities[2]).aim = 99;
    game.run(30);
    assert_eq!(sent(&game), []);
}

#[test]
fn a_write_replayed_by_another_client_is_refused() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.network().set_conditions(Conditions::default().loss(1.0));
    game.network().record();
    game.edit::<Player>(peers[1], entities[1]).aim = 7;
    game.step();
    let mut write = sent(&game).pop().unwrap();
    write.link.0 += 1;
    game.network().inject(write.clone());
    game.step();
    assert_eq!(game.only::<Player>(peers[0]).aim, 0);
    write.link.0 -= 1;
    game.network().inject(write);
    game.step();
    assert_eq!(game.only::<Player>(peers[0]).aim, 7);
}

#[test]
fn all_end_on_the_servers_value_when_it_corrects_or_rejects_a_write() {
    let correcting = game_with(1, |app| {
        let correct = |mut player: Single<&mut Player>| {
            player.aim = if player.aim < 0 { 0 } else { player.aim.min(10) }
        };
        app.add_systems(Update, correct.run_if(has_authority));
    });
    let (mut game, peers, entities) = owned(correcting, WorldSetup::server());
    game.network().set_conditions(delayed().loss(0.3));
    for (written, kept) in [(-5, 0), (50, 10), (60, 10), (4, 4)] {
        game.edit::<Player>(peers[1], entities[1]).aim = written;
        game.run(90);
        assert_eq!(aims(&mut game, peers), [kept; 3]);
    }
}

#[test]
fn the_server_wins_when_the_two_writes_cross() {
    for head_start in 0..4 {
        let (mut game, peers, entities) = owned(game(), WorldSetup::server());
        game.network().set_conditions(delayed());
        game.edit::<Player>(peers[1], entities[1]).aim = 1;
        game.run(head_start);
        game.edit::<Player>(peers[0], entities[0]).aim = 2;
        game.run(60);
        assert_eq!(aims(&mut game, peers), [2; 3]);
    }
}

#[test]
fn a_server_write_between_two_ticks_is_not_overwritten() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server().tick_rate(10.0));
    for round in 1..=6 {
        game.edit::<Player>(peers[1], entities[1]).aim = round;
        game.step();
        game.edit::<Player>(peers[0], entities[0]).aim = -round;
        game.run(30);
        assert_eq!(aims(&mut game, peers), [-round; 3]);
    }
}

#[test]
fn a_resent_server_value_does_not_undo_a_later_write() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.network().set_conditions_towards(Direction::ToServer, Conditions::default().loss(1.0));
    game.edit::<Player>(peers[0], entities[0]).aim = 5;
    game.step();
    game.edit::<Player>(peers[1], entities[1]).aim = 6;
    game.run(30);
    game.network().set_conditions(Conditions::default());
    game.run(30);
    assert_eq!(aims(&mut game, peers), [6; 3]);
}

#[test]
fn an_owner_only_field_is_in_nobody_elses_bytes() {
    let game = game();
    game.network().record();
    let (mut game, peers, entities) = owned(game, WorldSetup::server());
    game.edit::<Player>(peers[0], entities[0]).items.push("secret-two".into());
    game.edit::<Player>(peers[0], entities[0]).level = 2;
    game.step();
    game.join("late");
    assert_eq!(game.only::<Player>(peers[1]).items, ["secret-one", "secret-two"]);
    assert_eq!(game.only::<Player>(peers[2]), Player { level: 2, ..Player::default() });
    let mut telling = game.network().record();
    telling.retain(|packet| packet.bytes.windows(6).any(|window| window == b"secret"));
    assert_eq!(telling.iter().map(|packet| packet.link.0).collect::<Vec<_>>(), [0, 0]);
}

#[test]
fn a_transfer_moves_the_secrets_and_refuses_the_write_in_flight() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.network().set_conditions(delayed());
    game.edit::<Player>(peers[1], entities[1]).aim = 1;
    game.step();
    let next = Owner(game.client_id(peers[0], "b"));
    game[peers[0]].entity_mut(entities[0]).insert(next);
    game.until(|game| !game.all::<Owned>(peers[2]).is_empty());
    assert_eq!(game.only::<Player>(peers[2]).items, ["secret-one"]);
    game.run(30);
    assert_eq!(game.only::<Player>(peers[1]), Player::default());
    assert_eq!(aims(&mut game, peers), [0; 3]);

    game.edit::<Player>(peers[2], entities[2]).aim = 3;
    game.run(30);
    assert_eq!(aims(&mut game, peers), [3; 3]);
}

#[test]
fn what_a_client_owned_stays_and_has_no_owner_when_it_leaves() {
    let (mut game, peers, entities) = owned(game(), WorldSetup::server());
    game.crash(peers[1]);
    game.run(2);
    assert_eq!(
        (game.all::<Player>(peers[0]), game.all::<Owner>(peers[0])),
        (vec![entities[0]], vec![])
    );
}

#[derive(Component, Stateful, Default, Clone)]
struct Aim(#[sync(from = owner)] Option<Entity>);

/// A server and an owner on a slow link, with two things to aim at.
fn aiming() -> (TestGame, Peer, Peer) {
    let mut game = game_with(1, |app| _ = app.track::<Aim>());
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let owner = Owner(game.client_id(server, "a"));
    game[server].spawn((Aim(None), Replicated, owner));
    game[server].spawn_batch([(Tag(1), Replicated), (Tag(2), Replicated)]);
    game.run(4);
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(100)));
    (game, server, client)
}

fn aim_at(game: &mut TestGame, client: Peer, tag: u32) {
    let (entity, target) = (game.single::<Aim>(client), game.tagged(client, tag));
    game.edit::<Aim>(client, entity).0 = Some(target);
}

fn aimed_at(game: &mut TestGame, peer: Peer) -> Option<Tag> {
    game.only::<Aim>(peer).0.and_then(|target| game[peer].get::<Tag>(target).copied())
}

#[test]
fn an_owner_that_turns_to_a_new_target_as_the_old_one_dies_agrees_with_the_server() {
    let (mut game, server, client) = aiming();
    aim_at(&mut game, client, 1);
    game.run(20);
    aim_at(&mut game, client, 2);
    let old = game.tagged(server, 1);
    game[server].despawn(old);
    game.run(60);
    assert_eq!(aimed_at(&mut game, client), aimed_at(&mut game, server));
}

#[test]
fn an_owner_that_picks_a_target_as_it_dies_agrees_with_the_server() {
    let (mut game, server, client) = aiming();
    aim_at(&mut game, client, 1);
    let target = game.tagged(server, 1);
    game[server].despawn(target);
    game.run(60);
    assert_eq!([client, server].map(|peer| game.only::<Aim>(peer).0), [None; 2]);
}

#[test]
fn a_write_that_arrives_while_ownership_lapses_between_two_ticks_converges() {
    for offset in 0..6 {
        let mut game = game();
        let (server, client) = (game.serve(WorldSetup::server().tick_rate(5.0)), game.join("a"));
        let owner = Owner(game.client_id(server, "a"));
        let entity = game[server].spawn((Player::default(), Replicated, owner)).id();
        game.run(12 + offset);
        let copy = game.single::<Player>(client);
        game.edit::<Player>(client, copy).aim = 7;
        game[server].entity_mut(entity).remove::<Owner>();
        game.run(2);
        game[server].entity_mut(entity).insert(owner);
        game.run(60);
        assert_eq!(game.only::<Player>(client).aim, game.only::<Player>(server).aim);
    }
}
