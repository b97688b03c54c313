//! Awkward orderings: observers that act in the middle of a step, and writes that cross on the wire.

use std::time::{Duration, Instant};

use bevy_app::AppExit;
use bevy_ecs::{
    error::{FallbackErrorHandler, ignore},
    prelude::*,
};
use everstate_bevy::{
    Ticket,
    prelude::*,
    store::{Checkpoint, Store},
    testing::{Conditions, Peer, TestGame},
};

use crate::fixture::{Chest, Disk, Log, Look, Player, Tag, accounts, chest, game, game_with, log};

/// As in the manual.
fn back_to_menu(mut commands: Commands, entities: Query<Entity, With<Replicated>>) {
    commands.close_world();
    for entity in &entities {
        commands.entity(entity).try_despawn();
    }
}

fn unload(game: &mut TestGame, server: Peer, entity: Entity) {
    game.commands(server, |commands| _ = commands.entity(entity).unload());
}

fn all_coins(game: &mut TestGame, peer: Peer) -> u32 {
    game.all::<Chest>(peer).into_iter().map(|it| game.get::<Chest>(peer, it).coins).sum()
}

#[test]
fn clearing_after_a_close_from_a_remove_observer_deletes_nothing() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game[server].spawn((chest(7), Persistent, Replicated));
    game.run(2);
    game.save(server);
    game[server].add_observer(
        |_: On<Remove<Player>>, commands: Commands, all: Query<Entity, With<Replicated>>| {
            back_to_menu(commands, all);
        },
    );
    game.close(alice);
    game.until(|game| game.everstate(server).status() == Status::Closed);
    assert_eq!(disk.records().len(), 2);
}

#[test]
fn clearing_after_a_close_from_a_stop_event_of_an_exit_deletes_nothing() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let host = game.serve(disk.under(WorldSetup::host().login("ada")));
    game[host].spawn((chest(7), Persistent, Replicated));
    game.run(2);
    game.save(host);
    assert_eq!(disk.records().len(), 2);
    game[host].add_observer(
        |_: On<OwnershipLost>, commands: Commands, all: Query<Entity, With<Replicated>>| {
            back_to_menu(commands, all);
        },
    );
    game[host].write_message(AppExit::Success);
    game.step();
    assert_eq!(disk.records().len(), 2);
}

#[test]
fn a_component_that_an_observer_replaces_while_the_world_opens_stays_replaced() {
    let (mut game, disk) = (game(), Disk::default());
    let mut server = game.serve(disk.server());
    game[server].spawn((chest(0), Tag(5), Persistent));
    game.save(server);
    for _ in 0..2 {
        game.crash(server);
        server = game.add();
        game[server].add_observer(
            |on: On<Add<Tag>>, mut old: Query<(&Tag, &mut Chest)>, mut commands: Commands| {
                let (tag, mut chest) = old.get_mut(on.entity).unwrap();
                chest.coins += tag.0;
                commands.entity(on.entity).remove::<Tag>();
            },
        );
        game.open(server, game.serving(disk.server()));
        game.save(server);
    }
    assert_eq!(all_coins(&mut game, server), 5);
}

#[test]
fn an_entity_that_an_observer_despawns_while_the_world_opens_is_gone_everywhere() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent, Replicated));
    game.save(server);
    game.crash(server);
    let server = game.add();
    game[server].add_observer(|on: On<Add<Chest>>, mut commands: Commands| {
        commands.entity(on.entity).despawn();
    });
    game.open(server, game.serving(disk.server()));
    let client = game.join("a");
    game.save(server);
    let chests = [server, client].map(|peer| game.all::<Chest>(peer).len());
    assert_eq!((chests, disk.records().len()), ([0, 0], 0));
}

#[test]
fn what_a_stop_observer_unloads_has_its_own_stop_event_before_it_is_saved() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let hero = game[server].spawn((Tag(1), Persistent)).id();
    let mule = game[server].spawn((chest(10), Persistent)).id();
    let bank = game[server].spawn((chest(0), Persistent)).id();
    game.step();
    game[server].add_observer(
        move |on: On<StopServer>, mut chests: Query<&mut Chest>, mut commands: Commands| {
            if on.entity == hero {
                commands.entity(mule).unload();
            } else if on.entity == mule {
                let coins = std::mem::take(&mut chests.get_mut(mule).unwrap().coins);
                chests.get_mut(bank).unwrap().coins += coins;
            }
        },
    );
    unload(&mut game, server, hero);
    game.run(3);
    let server = game.restart(server, &disk);
    assert_eq!(all_coins(&mut game, server), 10);
}

#[test]
fn a_ticket_taken_during_an_unload_waits_for_what_its_observer_changed() {
    #[derive(Resource)]
    struct Receipt(Ticket);

    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let leaver = game[server].spawn((Tag(1), Persistent)).id();
    game[server].spawn((chest(0), Persistent));
    game.save(server);
    game[server].add_observer(
        |_: On<Remove<Tag>>,
         mut chest: Single<&mut Chest>,
         everstate: Res<Everstate>,
         mut commands: Commands| {
            chest.coins = 9;
            commands.insert_resource(Receipt(everstate.checkpoint()));
        },
    );
    let faults = disk.faults.clone();
    game[server].add_observer(move |saved: On<Saved>, receipt: Res<Receipt>| {
        faults.set_failing(saved.covers(receipt.0));
    });
    game.everstate(server).checkpoint();
    unload(&mut game, server, leaver);
    game.step();
    let ticket = game[server].resource::<Receipt>().0;
    game.until(|game| game.everstate(server).is_saved(ticket));
    game.crash(server);
    disk.faults.set_failing(false);
    let server = game.serve(disk.server());
    assert_eq!(all_coins(&mut game, server), 9);
}

#[test]
fn all_of_a_bag_that_is_dropped_as_its_player_loads_is_restored() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    let bag = game[server].spawn((Tag(1), Persistent, ChildOf(player))).id();
    let purse = game[server].spawn((Tag(2), Persistent, ChildOf(bag))).id();
    game[server].spawn((Tag(3), chest(10), Persistent, ChildOf(purse)));
    game.close(alice);
    game.save(server);

    game[server].add_observer(
        |_: On<Loaded>, tags: Query<(Entity, &Tag)>, mut commands: Commands| {
            for (entity, tag) in &tags {
                match tag.0 {
                    1 => _ = commands.entity(entity).remove::<ChildOf>(),
                    2 => _ = commands.entity(entity).insert(chest(0)),
                    _ => {}
                }
            }
        },
    );
    game.join("alice");
    game.run(3);
    assert_eq!(all_coins(&mut game, server), 10);
    let server = game.restart(server, &disk);
    assert_eq!((game.all::<Tag>(server).len(), all_coins(&mut game, server)), (3, 10));
}

#[test]
fn a_marker_that_a_stop_observer_removes_deletes_the_record() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let entity = game[server].spawn((chest(1), Persistent, Replicated)).id();
    game.save(server);
    game[server].add_observer(|on: On<StopServer>, mut commands: Commands| {
        commands.entity(on.entity).try_remove::<Persistent>();
    });
    unload(&mut game, server, entity);
    game.save(server);
    assert_eq!(disk.records().len(), 0);
}

#[test]
fn an_unload_deletes_no_record_through_a_relationship_of_the_games() {
    #[derive(Component)]
    #[relationship(relationship_target = Inventory)]
    struct ItemOf(Entity);

    #[derive(Component)]
    #[relationship_target(relationship = ItemOf, linked_spawn)]
    struct Inventory(Vec<Entity>);

    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    game[server].spawn((chest(10), Persistent, ItemOf(player)));
    game.save(server);
    game.close(alice);
    game.run(3);
    game.save(server);
    assert_eq!(disk.records().len(), 2);
}

#[derive(Resource, Stateful, Default)]
struct Bank(#[persist] u32);

#[test]
fn a_change_to_a_resource_whose_record_is_unreadable_is_not_called_saved() {
    let (mut game, disk) = (game_with(1, |app| _ = app.track::<Bank>()), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(10), Persistent));
    game.save(server);
    game.crash(server);
    let (mut damage, mut record) = (Checkpoint::default(), disk.record("resource:Bank"));
    record.state = vec![0xff; 3];
    damage.saves.push(record);
    disk.store.clone().commit(&damage).unwrap();

    let server = game.serve(disk.server());
    if game.everstate(server).status() != Status::Open {
        return;
    }
    let entity = game.single::<Chest>(server);
    game.edit::<Chest>(server, entity).coins = 0;
    game[server].resource_mut::<Bank>().0 += 10;
    let ticket = game.everstate(server).checkpoint();
    game.run(30);
    assert!(!game.everstate(server).is_saved(ticket));
}

#[test]
fn a_saved_reference_to_what_died_does_not_resolve_to_the_next_holder_of_its_key() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game.commands(server, |commands| commands.load_or_spawn("boss", Tag(1)));
    game.run(3);
    let boss = game.tagged(server, 1);
    let entity = game[server].spawn((Chest { opened_by: Some(boss), ..chest(0) }, Persistent)).id();
    unload(&mut game, server, entity);
    game.save(server);
    game[server].despawn(boss);
    game.save(server);
    game.commands(server, |commands| commands.load_or_spawn("boss", Tag(2)));
    game.run(3);
    let server = game.restart(server, &disk);
    let successor = game.tagged(server, 2);
    assert_ne!(game.only::<Chest>(server).opened_by, Some(successor));
}

#[test]
fn a_child_given_to_a_stand_in_belongs_to_the_player_who_arrives() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    game[server].spawn((Chest { opened_by: Some(player), ..chest(0) }, Persistent));
    game.close(alice);
    game.run(3);
    let gift = game[server].spawn((Tag(1), Persistent, Replicated, ChildOf(player))).id();
    let alice = game.join("alice");
    game.run(5);
    game.save(server);
    assert_eq!(game.get::<ChildOf>(server, gift).parent(), player);
    let (copy, key) = (game.tagged(alice, 1), game.everstate(server).key(gift).unwrap());
    let seen = (game[alice].get::<ChildOf>(copy).is_some(), disk.record(&key).parent_key);
    assert_eq!(seen, (true, "player:alice".to_owned()));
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

fn aimed_at(game: &mut TestGame, peer: Peer) -> Option<Option<Tag>> {
    game.only::<Aim>(peer).0.map(|target| game[peer].get::<Tag>(target).copied())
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
    assert_eq!(aimed_at(&mut game, client), aimed_at(&mut game, server));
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

#[derive(Component, Stateful, Default)]
struct Rank(#[persist(event = RankChanged(new), on_server)] u32);

fn ranked() -> (TestGame, Peer, Entity) {
    let mut game = game_with(1, |app| {
        app.track::<Rank>();
        log(app, |changed: &RankChanged| format!("{:?} {}", changed.cause, changed.new));
    });
    let server = game.serve(Disk::default().server());
    let entity = game[server].spawn((Rank(0), Persistent)).id();
    game.run(2);
    game.edit::<Rank>(server, entity).0 = 1;
    (game, server, entity)
}

#[test]
fn an_assignment_in_the_tick_of_an_unload_runs_its_hook() {
    let (mut game, server, entity) = ranked();
    unload(&mut game, server, entity);
    game.run(3);
    assert_eq!(game.take_log(server), ["Set 1"]);
}

#[test]
fn an_assignment_in_the_tick_of_a_close_runs_its_hook() {
    let (mut game, server, _) = ranked();
    game.close(server);
    assert_eq!(game.take_log(server), ["Set 1"]);
}

#[test]
fn a_panic_in_one_start_event_leaves_the_others_due() {
    let mut game = game();
    let server = game.serve(WorldSetup::server());
    game[server].insert_resource(FallbackErrorHandler(ignore));
    let first = game[server].spawn((Tag(1), Replicated)).id();
    game[server].spawn((Tag(2), Replicated));
    game[server].add_observer(move |on: On<StartServer>, mut log: ResMut<Log>| {
        assert_ne!(on.entity, first);
        log.0.push("start".to_owned());
    });
    game.run(5);
    assert_eq!(game.take_log(server), ["start"]);
}

#[test]
fn what_is_spawned_into_a_closing_world_is_no_part_of_the_next() {
    let (mut game, first, second) = (game(), Disk::default(), Disk::default());
    let host = game.serve(first.under(WorldSetup::host()));
    game.commands(host, |commands| {
        commands.close_world();
        commands.spawn((chest(3), Persistent));
    });
    game.run(60);
    game.open(host, game.serving(second.under(WorldSetup::host())));
    game.save(host);
    assert_eq!(second.records().len(), 0);
}

#[test]
fn a_player_who_could_not_be_saved_is_unloaded_once_mended() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let (server, alice) = (game.serve(disk.server()), game.join("alice"));
    game.run(2);
    let player = game.single::<Player>(server);
    let load = Chest { items: vec!["x".repeat(16 << 20)], ..chest(0) };
    let bag = game[server].spawn((load, Persistent, ChildOf(player))).id();
    game.close(alice);
    game.run(3);
    game.edit::<Chest>(server, bag).items.clear();
    game.save(server);
    game.run(60);
    assert_eq!(game.all::<Player>(server), []);
}

#[test]
fn an_observer_of_a_load_can_look_up_a_key() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game.commands(server, |commands| commands.load_or_spawn("bank", chest(0)));
    game.run(3);
    game[server].add_observer(
        |_: On<Add<Tag>>, everstate: Res<Everstate>, mut log: ResMut<Log>| {
            log.0.push(everstate.find("bank").is_some().to_string());
        },
    );
    game.commands(server, |commands| commands.load_or_spawn("clerk", Tag(1)));
    game.run(3);
    assert_eq!(game.take_log(server), ["true"]);
}

#[test]
fn loading_what_has_not_reached_the_store_takes_linear_time() {
    let time = |count: u32| {
        let (mut game, disk) = (game(), Disk::default());
        let server = game.serve(disk.server());
        disk.faults.set_failing(true);
        let all: Vec<_> =
            game[server].spawn_batch((0..count).map(|n| (Tag(n), Persistent))).collect();
        game.step();
        let keys: Vec<_> = all.iter().map(|&it| game.everstate(server).key(it).unwrap()).collect();
        all.into_iter().for_each(|entity| unload(&mut game, server, entity));
        game.step();
        game.commands(server, |commands| keys.into_iter().for_each(|key| commands.load(key)));
        let start = Instant::now();
        game.run(2);
        assert_eq!(game.all::<Tag>(server).len(), count as usize);
        start.elapsed()
    };
    let (few, many) = (time(500), time(4_000));
    assert!(many < few * 24, "500 took {few:?}, and 4,000 took {many:?}");
}
