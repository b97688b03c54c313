//! What is written to the store, and when.

mod not_finite;
mod refusals;

use std::{cell::Cell, time::Duration};

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use everstate_bevy::{
    prelude::*,
    record::Epoch,
    store::{Checkpoint, Store, StoreError},
    testing::TestGame,
};

use crate::fixture::{Chest, Disk, Look, Tag, chest, game_with, log};

fn game() -> TestGame {
    game_with(1, |app| {
        log(app, |failed: &SaveFailed| failed.error.to_string());
        log(app, |closed: &WorldClosed| {
            closed.error.as_ref().map(|error| format!("closed: {error}")).unwrap_or_default()
        });
    })
}

#[test]
fn a_checkpoint_comes_every_half_second_and_writes_only_what_changed() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server().worker("w1"));
    let entities: Vec<_> =
        (0..50).map(|_| game[server].spawn((chest(0), Persistent)).id()).collect();
    game.save(server);
    assert_eq!((disk.faults.commits(), disk.faults.saves()), (1, 50));
    for _ in 0..300 {
        game.edit::<Chest>(server, entities[0]).coins += 1;
        game.edit::<Chest>(server, entities[1]).coins = 0;
        game.step();
    }
    game.run(20);
    assert_eq!((disk.faults.commits(), disk.faults.saves()), (1 + 20, 50 + 20));
    assert_eq!((disk.coins()[0], &*disk.records()[0].saved_by), (300, "w1"));
}

#[test]
fn a_field_that_is_only_replicated_causes_no_write() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Persistent, Replicated)).id();
    game.save(server);
    let commits = disk.faults.commits();
    for glow in 1..=1000 {
        game.edit::<Chest>(server, entity).glow = glow;
        game.step();
    }
    game.save(server);
    assert_eq!((game.only::<Chest>(client).glow, disk.faults.commits()), (1000, commits));
}

#[test]
fn a_restore_causes_no_write() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let parent = game[server].spawn((chest(1), Persistent, Replicated)).id();
    game[server].spawn((
        Chest { opened_by: Some(parent), ..chest(2) },
        Persistent,
        ChildOf(parent),
    ));
    let server = game.restart(server, &disk);
    game.run(90);
    assert_eq!(disk.faults.commits(), 1);

    // Only a close writes, to say when it was.
    game.close(server);
    game.serve(disk.server());
    game.run(90);
    assert_eq!(disk.faults.commits(), 2);
}

#[test]
fn a_despawn_or_a_lost_marker_deletes_and_an_unload_or_a_close_keeps() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    let [despawned, unmarked, unloaded, disabled, _] =
        [1, 2, 3, 4, 5].map(|n| game[server].spawn((chest(n), Persistent)).id());
    game.save(server);
    game[server].despawn(despawned);
    game[server].entity_mut(unmarked).remove::<Persistent>();
    game[server].entity_mut(disabled).insert(Disabled);
    game.edit::<Chest>(server, unloaded).coins = 30;
    game.edit::<Chest>(server, disabled).coins = 40;
    game.unload(server, unloaded);
    game.step();
    assert!(game[server].get_entity(unloaded).is_err());
    game.close(server);
    assert_eq!(disk.coins(), [30, 40, 5]);
}

#[test]
fn the_game_is_told_when_everything_up_to_its_request_is_durable() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server().checkpoint_interval(Duration::MAX));
    game[server].spawn((chest(1), Persistent));
    game.run(60);
    assert_eq!(disk.coins(), [0; 0]);

    disk.faults.set_failing(true);
    let ticket = game.everstate(server).checkpoint();
    log(game.app(server), move |saved: &Saved| format!("covered: {}", saved.covers(ticket)));
    game.run(3);
    assert!(!game.everstate(server).is_saved(ticket));
    disk.faults.set_failing(false);
    game.until(|game| game.everstate(server).is_saved(ticket));
    assert_eq!(game.take_log(server), ["the store is failing, as the test asked", "covered: true"]);
    assert_eq!((disk.coins(), game.everstate(server).unsaved_age()), (vec![1], None));
}

#[test]
fn a_store_that_blocks_for_thirty_seconds_holds_nothing_up() {
    let (mut game, disk) = (game(), Disk::default());
    let (server, client) = (game.serve(disk.server()), game.join("a"));
    let entity = game[server].spawn((chest(0), Persistent, Replicated)).id();
    game.save(server);
    let (commits, saves) = (disk.faults.commits(), disk.faults.saves());
    game.set_waits_for_store(server, false);
    disk.faults.set_blocked(true);

    // A tick that waited for the store would never return.
    let mut lag = 0;
    for coins in 1..=900 {
        game.edit::<Chest>(server, entity).coins = coins;
        let spark = game[server].spawn((Tag(coins), Persistent)).id();
        game.step();
        game[server].despawn(spark);
        lag += coins - game.only::<Chest>(client).coins;
    }
    let age = game.everstate(server).unsaved_age();
    disk.faults.set_blocked(false);
    game.set_waits_for_store(server, true);

    assert_eq!((lag, age), (0, Some(899 * TestGame::STEP)));
    game.save(server);
    assert_eq!((disk.coins(), disk.records().len()), (vec![900], 1));
    // The cut that was stuck, with one spark, and one more for all the rest.
    assert_eq!((disk.faults.commits(), disk.faults.saves()), (commits + 2, saves + 3));
    assert_eq!(game.everstate(client).status(), Status::Open);
}

#[test]
fn a_commit_whose_reply_was_lost_does_not_bring_back_what_died_since() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    disk.faults.set_losing_replies(true);
    let entity = game[server].spawn((chest(1), Persistent)).id();
    game.run(30);
    assert_eq!(disk.coins(), [1]);
    game[server].despawn(entity);
    disk.faults.set_losing_replies(false);
    game.save(server);
    assert_eq!(disk.records(), []);
}

#[test]
fn a_close_that_cannot_save_lists_what_it_lost() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server().closing_time(Duration::from_secs(2)));
    let [changed, _] = [1, 2].map(|coins| game[server].spawn((chest(coins), Persistent)).id());
    game.save(server);
    let key = game.everstate(server).key(changed).unwrap();
    game.edit::<Chest>(server, changed).coins = 9;
    disk.faults.set_failing(true);
    game.app(server).add_observer(move |closed: On<WorldClosed>| {
        assert!(matches!(&closed.error, Some(CloseError::Unsaved { keys, .. }) if *keys == [key.clone()]));
    });
    game.close(server);
    let lost = "closed: the latest changes to 1 entities were not saved: the store is failing, as the test asked";
    assert_eq!(game.take_log(server).last().unwrap(), lost);
}

/// Two servers on one store: the second has restored, and so has taken over, all that the first has.
fn taken_over(game: &mut TestGame, disk: &Disk) -> [(everstate_bevy::testing::Peer, Entity); 2] {
    let count = Cell::new(0);
    [(); 2].map(|()| {
        let (peer, network) = (game.add(), game.network().clone());
        game.open(peer, disk.server().clock(move || network.now()));
        if count.replace(1) == 0 {
            game[peer].spawn((chest(1), Persistent));
            game.save(peer);
        }
        (peer, game.single::<Chest>(peer))
    })
}

#[test]
fn a_late_save_does_not_bring_back_what_the_next_authority_destroyed() {
    let (mut game, disk) = (game(), Disk::default());
    let [(old, stale), (new, entity)] = taken_over(&mut game, &disk);
    game[new].despawn(entity);
    game.save(new);

    game.edit::<Chest>(old, stale).coins = 2;
    game[old].spawn((chest(3), Persistent));
    game.until(|game| game.everstate(old).status() == Status::Closed);
    assert_eq!(disk.records(), []);
    assert!(game.take_log(old).last().unwrap().contains("at epoch 1: it is at epoch 2"));
    assert_eq!(game.all::<Detached>(old).len(), 2);
}

#[test]
fn a_late_delete_does_not_remove_the_next_authoritys_entity() {
    let (mut game, disk) = (game(), Disk::default());
    let [(old, stale), (new, entity)] = taken_over(&mut game, &disk);
    game[old].despawn(stale);
    game.until(|game| game.everstate(old).status() == Status::Closed);
    game.edit::<Chest>(new, entity).coins = 7;
    game.save(new);
    assert_eq!(disk.coins(), [7]);
}

#[test]
fn a_restore_raises_the_epoch_before_the_entity_spawns() {
    let (mut game, disk) = (game(), Disk::default());
    let server = game.serve(disk.server());
    game[server].spawn((chest(1), Persistent));
    game.close(server);
    let mut late = Checkpoint::default();
    late.saves = disk.records();

    let store = disk.store.clone();
    game.app(server)
        .add_observer(move |_: On<Add<Chest>>| assert_eq!(store.records()[0].epoch, Epoch(2)));
    game.open(server, game.serving(disk.server()));
    assert_eq!(game.only::<Chest>(server), chest(1));
    assert!(matches!(disk.store.clone().commit(&late), Err(StoreError::Stale { .. })));
}
