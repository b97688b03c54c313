//! The game's observers act in the middle of the plugin's steps, and no saved state suffers for it.

use bevy_app::AppExit;
use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;

use crate::fixture::{Chest, Disk, Look, Player, Tag, accounts, chest, game, game_with};

fn back_to_menu(mut commands: Commands, entities: Query<Entity, With<Replicated>>) {
    commands.close_world();
    for entity in &entities {
        commands.entity(entity).try_despawn();
    }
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
    assert_eq!(game.coins(server), 5);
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
    game.unload(server, hero);
    game.run(3);
    let server = game.restart(server, &disk);
    assert_eq!(game.coins(server), 10);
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
    game.unload(server, leaver);
    game.step();
    let ticket = game[server].resource::<Receipt>().0;
    game.until(|game| game.everstate(server).is_saved(ticket));
    game.crash(server);
    disk.faults.set_failing(false);
    let server = game.serve(disk.server());
    assert_eq!(game.coins(server), 9);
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
    assert_eq!(game.coins(server), 10);
    let server = game.restart(server, &disk);
    assert_eq!((game.all::<Tag>(server).len(), game.coins(server)), (3, 10));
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
    game.unload(server, entity);
    game.save(server);
    assert_eq!(disk.records().len(), 0);
}

#[test]
fn clearing_after_a_close_in_the_middle_of_a_load_deletes_nothing() {
    let (mut game, disk) = (game_with(1, accounts), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(7), Persistent, Replicated));
    game.save(server);
    game[server].add_observer(
        |_: On<Add<Player>>, commands: Commands, all: Query<Entity, With<Replicated>>| {
            back_to_menu(commands, all);
        },
    );
    game[server].add_observer(|closed: On<WorldClosed>| {
        assert!(matches!(closed.error, Some(CloseError::Interrupted)))
    });
    game.join("alice");
    game.until(|game| game.everstate(server).status() == Status::Closed);
    let server = game.serve(disk.server());
    assert_eq!((game.coins(server), disk.records().len()), (7, 1));
}
