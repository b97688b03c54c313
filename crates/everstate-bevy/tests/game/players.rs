//! A player's entity: loaded when they join, saved and unloaded when they leave.

use bevy_ecs::prelude::*;
use everstate_bevy::{prelude::*, testing::TestGame};

use crate::fixture::{Chest, Disk, Look, Player, Tag, accounts, chest, game_with, log};

fn game() -> TestGame {
    game_with(1, |app| {
        accounts(app);
        log(app, |loaded: &Loaded| {
            format!("{} {}", if loaded.is_new { "new" } else { "loaded" }, loaded.key)
        });
        log(app, |failed: &LoadFailed| format!("failed {}: {}", failed.key, failed.error));
    })
}

#[test]
fn a_player_is_made_once_and_comes_back_as_they_left() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let entity = game.single::<Player>(server);
    assert_eq!(game.get::<Owner>(server, entity).0, game.client_id(server, "alice"));
    assert_eq!(game.single::<Owned>(alice), game.single::<Player>(alice));

    game.edit::<Player>(server, entity).level = 3;
    game.close(alice);
    game.save(server);
    assert_eq!(game.all::<Player>(server), []);
    assert!(disk.record("player:alice").owned);

    let alice = game.join("alice");
    game.run(2);
    assert_eq!(game.only::<Player>(alice).level, 3);
    assert_eq!(game.take_log(server), ["new player:alice", "loaded player:alice"]);
}

#[test]
fn a_player_is_never_restored_unasked() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, _alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let server = game.restart(server, &disk);
    game.run(30);
    assert_eq!(game.all::<Player>(server), []);
    assert_eq!(disk.record("player:alice").epoch.0, 1);
}

#[test]
fn owning_an_entity_does_not_keep_it_from_being_restored() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, _alice) = (game.serve(disk.server()), game.join("alice"));
    let alice = game.client_id(server, "alice");
    game[server].spawn((chest(1), Persistent, Replicated, Owner(alice)));
    let server = game.restart(server, &disk);
    assert_eq!(game.only::<Chest>(server), chest(1));
}

#[test]
fn a_chest_remembers_a_player_who_is_offline() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let opened_by = Some(game.single::<Player>(server));
    game[server].spawn((Chest { opened_by, ..chest(0) }, Persistent, Replicated));
    game.close(alice);

    let mut server = server;
    for coins in [1, 2] {
        let entity = game.single::<Chest>(server);
        game.edit::<Chest>(server, entity).coins = coins;
        server = game.restart(server, &disk);
    }
    let bob = game.join("bob");
    let remembered = [server, bob].map(|peer| game.only::<Chest>(peer).opened_by.unwrap());
    assert_eq!([server, bob].map(|peer| game.single::<Absent>(peer)), remembered);
    assert_eq!(game.everstate(server).key(remembered[0]).as_deref(), Some("player:alice"));

    game.join("alice");
    game.run(2);
    assert_eq!(game.everstate(server).find("player:alice"), Some(remembered[0]));
    for (peer, entity) in [server, bob].into_iter().zip(remembered) {
        assert_eq!(game.only::<Chest>(peer), Chest { opened_by: Some(entity), ..chest(2) });
        assert!(game[peer].get::<Player>(entity).is_some() && game.all::<Absent>(peer).is_empty());
    }
}

#[test]
fn a_failed_load_is_told_once_and_spawns_nothing() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let entity = game.single::<Player>(server);
    game.edit::<Player>(server, entity).level = 50;
    game.close(alice);
    game.save(server);
    let before = disk.records();
    game.take_log(server);

    disk.faults.set_failing(true);
    game.join("alice");
    game.run(5);
    disk.faults.set_failing(false);
    game.run(60);
    assert_eq!(
        game.take_log(server),
        ["failed player:alice: the store is failing, as the test asked"]
    );
    assert_eq!((game.all::<Player>(server), disk.records()), (vec![], before));

    let alice = game.join("alice");
    game.run(2);
    assert_eq!(game.only::<Player>(alice).level, 50);
}

#[test]
fn an_unreadable_player_is_not_replaced() {
    let (mut game, disk) = (game(), Disk::default());
    let mut record = everstate_bevy::record::Record::new("player:alice");
    (record.owned, record.state) = (true, vec![2, 0, 0]);
    disk.import([record]);
    let before = disk.records();

    let (server, _alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(30);
    let cause = "the blob has version 2, and this build reads up to version 1";
    assert_eq!(game.take_log(server), [format!("failed player:alice: {cause}")]);
    assert_eq!(disk.records(), before);
}

#[test]
fn a_player_who_returns_before_the_save_has_landed_has_what_they_left_with() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    game.save(server);
    game.set_waits_for_store(server, false);
    disk.faults.set_blocked(true);
    let entity = game.single::<Player>(server);
    game.edit::<Player>(server, entity).level = 8;
    game[server].spawn((Tag(1), Persistent, ChildOf(entity)));
    game.close(alice);
    game.run(30);
    let alice = game.join("alice");
    game.run(2);
    let seen = (game.all::<Player>(alice).len(), game.all::<Tag>(server).len());
    disk.faults.set_blocked(false);
    game.set_waits_for_store(server, true);

    assert_eq!((seen, game.only::<Player>(alice).level), ((1, 1), 8));
    let _server = game.restart(server, &disk);
    let alice = game.join("alice");
    game.run(2);
    assert_eq!(game.only::<Player>(alice).level, 8);
}

#[test]
fn of_two_logins_in_one_tick_the_later_gets_the_entity() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let [first, second] = [game.add(), game.add()];
    for peer in [first, second] {
        let setup = game.joining().login("alice");
        game.commands(peer, |commands| commands.open_world(setup));
    }
    game.run(6);
    assert_eq!(
        game.take_log(server),
        ["failed player:alice: the client has disconnected", "new player:alice"]
    );
    assert_eq!([first, second].map(|peer| game.all::<Owned>(peer).len()), [0, 1]);

    game.close(first);
    game.run(3);
    assert_eq!(game.all::<Player>(server).len(), 1);
}

#[test]
fn a_client_that_leaves_during_its_load_gets_no_entity() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    // The server needs its store to let in a name that it has not seen.
    let alice = game.join("alice");
    game.run(2);
    let entity = game.single::<Player>(server);
    game[server].despawn(entity);
    game.close(alice);
    game.save(server);
    game.take_log(server);

    game.set_waits_for_store(server, false);
    disk.faults.set_blocked(true);
    let alice = game.join("alice");
    game.close(alice);
    game.run(2);
    disk.faults.set_blocked(false);
    game.set_waits_for_store(server, true);
    game.run(30);
    assert_eq!(game.take_log(server), ["failed player:alice: the client has disconnected"]);
    assert_eq!((game.all::<Player>(server), disk.records()), (vec![], vec![]));
}

#[test]
fn a_host_loads_its_own_player_with_the_same_code() {
    let (mut game, disk) = (game(), Disk::default());
    let setup = disk.under(WorldSetup::host()).login("me");
    let host = game.serve(setup.clone());
    game.step();
    let entity = game.single::<Owned>(host);
    game.edit::<Player>(host, entity).level = 4;
    game.close(host);

    game.open(host, game.serving(setup));
    game.step();
    assert_eq!(game.only::<Player>(host).level, 4);
    assert_eq!(game.take_log(host), ["new player:me", "loaded player:me"]);
}

#[test]
fn a_despawned_player_starts_anew_whether_or_not_the_delete_has_landed() {
    for is_saved_between in [false, true] {
        let (mut game, disk) = (game(), Disk::default());
        let (server, _alice) = (game.serve(disk.server()), game.join("alice"));
        game.run(2);
        let (entity, alice) = (game.single::<Player>(server), game.client_id(server, "alice"));
        game.edit::<Player>(server, entity).level = 9;
        game.save(server);
        game[server].despawn(entity);
        if is_saved_between {
            game.save(server);
        }
        game.commands(server, |commands| {
            commands.load_player(alice, "player:alice", Player::default())
        });
        game.run(3);
        game.save(server);
        assert_eq!(game.only::<Player>(server).level, 0);
        assert_eq!(disk.record("player:alice").epoch.0, 2);
    }
}

#[test]
fn what_a_stop_observer_moves_out_of_a_leaving_player_is_not_duplicated() {
    let disk = Disk::default();
    let mut game = game_with(1, |app| {
        accounts(app);
        app.add_observer(
            |on: On<StopServer>, mut players: Query<&mut Player>, mut commands: Commands| {
                if let Ok(mut player) = players.get_mut(on.entity) {
                    commands.spawn((
                        Chest { items: std::mem::take(&mut player.items), ..chest(0) },
                        Persistent,
                    ));
                }
            },
        );
    });
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let entity = game.single::<Player>(server);
    game.edit::<Player>(server, entity).items.push("sword".into());
    game.close(alice);
    let server = game.restart(server, &disk);
    game.join("alice");
    game.run(2);
    assert_eq!(game.only::<Chest>(server).items, ["sword"]);
    assert_eq!(game.only::<Player>(server).items, [""; 0]);
}

#[test]
fn a_key_that_cannot_be_one_is_refused() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    for key in [String::new(), "k".repeat(1025), "resource:Clock".to_owned(), "nobody".to_owned()] {
        game.commands(server, |commands| commands.load(key));
    }
    game.run(3);
    let causes: Vec<_> = game
        .take_log(server)
        .iter()
        .map(|line| line.split_once(": ").unwrap().1.to_owned())
        .collect();
    assert_eq!(
        causes,
        [
            "a key cannot be empty",
            "a key has at most 1024 bytes, and this one has 1025",
            "keys that start with \"resource:\" are reserved",
            "there is no such entity"
        ]
    );
}

#[test]
fn a_player_is_replicated_even_if_its_record_was_not() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let server = game.serve(disk.server());
    game.commands(server, |commands| commands.load_or_spawn("player:alice", Player::default()));
    game.run(3);
    let alice = game.join("alice");
    game.run(5);
    assert_eq!(game.all::<Player>(alice).len(), 1);
}

#[test]
fn a_player_with_a_part_that_was_too_large_is_unloaded() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    let load = Chest { items: vec!["x".repeat(16 << 20)], ..chest(0) };
    game[server].spawn((load, Persistent, ChildOf(player)));
    game.close(alice);
    game.run(3);
    assert_eq!(game.all::<Player>(server), []);
}

#[test]
fn a_client_cannot_take_over_the_hosts_own_player() {
    let mut game = game();
    let (host, _client) = (game.serve(WorldSetup::host().login("ada")), game.join("bo"));
    let client = game.client_id(host, "bo");
    game.commands(host, |commands| commands.load_player(client, "player:ada", Player::default()));
    game.run(2);
    assert_eq!(
        game.take_log(host),
        ["new player:ada", "new player:bo", "failed player:ada: it is the host's own player"]
    );
    assert_eq!(game.everstate(host).find("player:ada"), Some(game.single::<Owned>(host)));
}
