//! What clients are sent.

use std::time::Duration;

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::{
    prelude::*,
    testing::{Conditions, Direction},
};

use crate::fixture::explicit_game;
use crate::fixture::{
    Chest, Look, Player, Tag, bytes_to_clients, chest, game, game_with, log, sent,
};

#[test]
fn spawns_changes_inserts_removals_and_despawns_arrive() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((Chest { secret: 9, ..chest(5) }, Replicated)).id();
    game.step();
    assert_eq!(game.only::<Chest>(client), chest(5));
    let copy = game.single::<Replicated>(client);

    game.edit::<Chest>(server, entity).coins = 6;
    game.step();
    assert_eq!(game.get::<Chest>(client, copy), &chest(6));

    game[server].entity_mut(entity).insert(Tag(3));
    game.step();
    assert_eq!(game.get::<Tag>(client, copy), &Tag(3));

    game[server].entity_mut(entity).remove::<Chest>();
    game.step();
    assert!(game[client].get::<Chest>(copy).is_none());

    game[server].despawn(entity);
    game.step();
    assert!(game[client].get_entity(copy).is_err());
}

#[test]
fn only_marked_entities_are_sent() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let plain = game[server].spawn(chest(1)).id();
    game[server].spawn((chest(2), Persistent));
    game.run(3);
    assert_eq!(game.all::<Chest>(client), []);

    game[server].entity_mut(plain).insert(Replicated);
    game.step();
    assert_eq!(game.only::<Chest>(client), chest(1));

    game[server].entity_mut(plain).remove::<Replicated>();
    game.step();
    assert_eq!(game.all::<Chest>(client), []);
}

#[test]
fn only_changed_fields_are_sent() {
    let mut game = game();
    let (server, _client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity =
        game[server].spawn((Chest { items: vec!["x".repeat(500)], ..chest(1) }, Replicated)).id();
    game.run(3);
    game.network().record();

    game.edit::<Chest>(server, entity).coins = 1;
    game.edit::<Chest>(server, entity).secret = 7;
    game.run(30);
    assert_eq!(bytes_to_clients(&game), 0);

    game.edit::<Chest>(server, entity).coins = 2;
    game.run(30);
    // Eight of header, and then the slot, the field and its four bytes.
    assert_eq!(bytes_to_clients(&game), 14);
}

#[test]
fn clients_are_sent_the_same_bytes_in_memory() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let _clients = [game.join("a"), game.join("b")];
    let entity = game[server].spawn((chest(1), Replicated)).id();
    game.run(3);
    game.network().record();
    game.edit::<Chest>(server, entity).coins = 2;
    game.step();

    let mut sent = sent(&game);
    sent.retain(|packet| packet.direction == Direction::ToClient);
    assert_eq!(sent.len(), 2);
    assert_eq!(sent[0].bytes.as_ptr(), sent[1].bytes.as_ptr());
}

#[test]
fn a_late_joiner_gets_the_world_as_it_is() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    let entities: Vec<_> =
        (0..5000).map(|n| game[server].spawn((Tag(n), chest(0), Replicated)).id()).collect();
    game.step();
    game.edit::<Chest>(server, entities[7]).coins = 70;
    game.edit::<Chest>(server, entities[7]).opened_by = Some(entities[4999]);
    game[server].despawn(entities[8]);
    game.step();

    let client = game.join("late");
    assert_eq!(game.all::<Chest>(client).len(), 4999);
    let (copy, target) = (game.tagged(client, 7), game.tagged(client, 4999));
    assert_eq!(game.get::<Chest>(client, copy), &Chest { opened_by: Some(target), ..chest(70) });
}

#[test]
fn an_update_waits_for_the_spawn_that_it_overtook() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game.network().set_conditions(Conditions::default().message_delay(Duration::from_secs(1)));
    let entity = game[server].spawn((chest(1), Replicated)).id();
    game.step();
    game.edit::<Chest>(server, entity).coins = 2;
    game.until(|game| !game.all::<Chest>(client).is_empty());
    assert_eq!(game.only::<Chest>(client), chest(2));
}

#[test]
fn an_insert_and_the_changes_of_its_tick_apply_together() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(1), Replicated)).id();
    game.step();
    game.network().set_conditions(Conditions::default().loss(1.0));
    game.edit::<Chest>(server, entity).coins = 2;
    game[server].entity_mut(entity).insert(Tag(1));
    game.until(|game| !game.all::<Tag>(client).is_empty());
    assert_eq!(game.only::<Chest>(client), chest(2));
}

#[test]
fn an_old_update_does_not_reach_the_next_entity_in_its_slot() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let first = game[server].spawn((chest(1), Replicated)).id();
    game.step();
    game.network().record();
    game.edit::<Chest>(server, first).coins = 2;
    game.step();
    let kept = game.network().record();
    game[server].despawn(first);
    game.step();
    game[server].spawn((chest(3), Replicated));
    game.step();

    kept.into_iter().for_each(|packet| game.network().inject(packet));
    game.run(2);
    assert_eq!(game.only::<Chest>(client), chest(3));
}

#[test]
fn values_around_and_far_over_the_datagram_size_arrive_whole() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Replicated)).id();
    game.step();
    game.network().set_conditions(Conditions::default().loss(0.2).delay(Duration::from_millis(40)));
    for size in (1050..1110).chain([70_000, 1 << 20]) {
        game.edit::<Chest>(server, entity).items = vec!["y".repeat(size)];
        game.until(|game| game.only::<Chest>(client).items.first().map(String::len) == Some(size));
    }
}

#[test]
fn changes_to_a_large_value_merge_while_the_stream_is_busy() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Replicated)).id();
    game.step();
    game.network().set_conditions(Conditions::default().bandwidth(80_000));
    game.network().record();
    for size in 300_000..300_100 {
        game.edit::<Chest>(server, entity).items = vec!["y".repeat(size)];
        game.step();
    }
    game.until(|game| game.only::<Chest>(client).items.first().map(String::len) == Some(300_099));
    assert!(bytes_to_clients(&game) < 3 * 300_000);
}

#[test]
fn a_link_slower_than_the_first_timeout_goes_quiet() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Replicated)).id();
    game.step();
    game.network().set_conditions(Conditions::default().delay(Duration::from_millis(600)));
    game.edit::<Chest>(server, entity).coins = 1;
    game.run(150);
    game.network().record();
    game.run(150);
    assert_eq!((game.only::<Chest>(client), bytes_to_clients(&game)), (chest(1), 0));
}

#[test]
fn a_disabled_entity_still_replicates() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(1), Replicated, Disabled)).id();
    game.step();
    game.edit::<Chest>(server, entity).coins = 2;
    game.step();
    let mut disabled = game[client].query_filtered::<&Chest, With<Disabled>>();
    assert_eq!(disabled.single(&game[client]).unwrap(), &chest(2));
}

#[test]
fn a_client_may_despawn_its_copy() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(1), Replicated)).id();
    game.step();
    let copy = game.single::<Chest>(client);
    game[client].despawn(copy);
    game.edit::<Chest>(server, entity).coins = 2;
    game.step();
    game[server].entity_mut(entity).insert(Tag(1));
    game[server].spawn((chest(9), Replicated));
    game.step();
    game[server].despawn(entity);
    game.step();
    assert_eq!(
        (game.only::<Chest>(client), game.everstate(client).status()),
        (chest(9), Status::Open)
    );
}

#[test]
fn the_order_of_registration_does_not_matter() {
    let is_reversed = std::cell::Cell::new(false);
    let mut game = explicit_game(1, move |app| match is_reversed.replace(true) {
        false => _ = app.track::<Chest>().track::<Tag>(),
        true => _ = app.track::<Tag>().track::<Chest>(),
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    game[server].spawn((chest(4), Tag(5), Replicated));
    game.step();
    assert_eq!((game.only::<Chest>(client), game.only::<Tag>(client)), (chest(4), Tag(5)));
}

#[test]
fn a_client_of_another_build_is_told_what_differs() {
    #[derive(Component, Stateful, Default)]
    #[stateful(name = "Tag")]
    struct WideTag(#[sync] u64);

    let builds = std::cell::Cell::new(0);
    let mut game = explicit_game(1, move |app| {
        app.init_resource::<crate::fixture::Log>();
        log(app, |closed: &WorldClosed| closed.error.as_ref().unwrap().to_string());
        match builds.replace(builds.get() + 1) {
            0 => app.track::<Tag>(),
            1 => app.track::<WideTag>(),
            2 => app.track::<Tag>().track::<Player>(),
            _ => app,
        };
    });
    game.serve(WorldSetup::server());
    for difference in [
        "Tag.0 is declared differently",
        "Player is replicated only by the client",
        "Tag is replicated only by the server",
    ] {
        let client = game.join("a");
        assert_eq!(
            game.take_log(client),
            [format!("the client and the server are different builds: {difference}")]
        );
    }
}

#[test]
fn both_sides_learn_why_a_client_was_dropped() {
    let mut game = game_with(1, |app| {
        log(app, |left: &ClientDisconnected| left.reason.to_string());
        log(app, |closed: &WorldClosed| closed.error.as_ref().unwrap().to_string());
    });
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let id = game.client_id(server, "a");
    game.commands(server, |commands| commands.disconnect(id, "too loud"));
    game.run(2);
    assert_eq!([game.take_log(server), game.take_log(client)], [["too loud"]; 2]);
}

#[test]
fn an_entity_that_loses_one_marker_with_its_requirements_keeps_the_other() {
    let mut game = game();
    let (server, client) = (game.serve(WorldSetup::server()), game.join("a"));
    let entity = game[server].spawn((chest(1), Persistent, Replicated)).id();
    game.step();
    game[server].entity_mut(entity).remove_with_requires::<Persistent>();
    game.step();
    game.edit::<Chest>(server, entity).coins = 2;
    game.step();
    assert_eq!(game.only::<Chest>(client), chest(2));
}
