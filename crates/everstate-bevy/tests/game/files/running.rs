//! Worlds that run on a file.

use std::{fs, time::Duration};

use bevy_ecs::prelude::*;
use everstate_bevy::{file, prelude::*, testing::MemoryStore};

use super::{Files, Outcomes, Saves, game, records};
use crate::fixture::{Chest, Look, Player, Tag, accounts, chest, coins_of, log};

fn coins(saves: &Saves, name: &str) -> Vec<u32> {
    records(&saves.path(name)).iter().filter_map(coins_of).collect()
}

#[test]
fn it_is_saved_at_the_interval_if_it_has_changed_and_when_it_closes() {
    let (saves, mut game) = (Saves::new(), game(|app| log(app, |_: &NewWorld| "new".into())));
    let setup = saves.running("a").autosave_interval(Duration::from_secs(1)).generations(2);
    let server = game.serve(setup.clone());
    let entity = game[server].spawn((chest(1), Persistent)).id();
    game.save(server);
    game[server].resource_mut::<Outcomes>().saved.clear();
    game.edit::<Chest>(server, entity).coins = 0;
    game.step();
    game.edit::<Chest>(server, entity).coins = 1;
    game.run(20);
    assert!(game.everstate(server).unsaved_age().is_some());
    for _ in 0..100 {
        game.edit::<Chest>(server, entity).glow += 1;
        game.step();
    }
    assert_eq!(
        (game[server].resource::<Outcomes>().saved.len(), game.everstate(server).unsaved_age()),
        (1, None)
    );

    game.edit::<Chest>(server, entity).coins = 2;
    game.save(server);
    game.edit::<Chest>(server, entity).coins = 3;
    game.close(server);
    assert_eq!(game.take_log(server), ["new", "closed"]);
    assert_eq!(["a", "a.1", "a.2"].map(|name| coins(&saves, name)), [[3], [2], [1]]);

    let server = game.serve(setup);
    assert_eq!((game.only::<Chest>(server), game.take_log(server)), (chest(3), vec![]));
    game.close(server);
    assert_eq!((saves.names().len(), coins(&saves, "a.1")), (3, vec![2]));
    file::remove(saves.path("a")).unwrap();
    assert_eq!(saves.names(), [""; 0]);
}

#[test]
fn a_new_world_has_its_file_at_once_with_what_it_was_founded_with() {
    let saves = Saves::new();
    let mut game = game(|app| {
        app.add_observer(|_: On<NewWorld>, mut commands: Commands| {
            commands.spawn((chest(7), Persistent));
        });
    });
    for setup in [saves.running("a"), saves.running("b").start_from(saves.path("a"))] {
        let server = game.serve(setup);
        game.run(2);
        game.crash(server);
    }
    assert_eq!(saves.names(), ["a", "b"]);
    assert_eq!([coins(&saves, "a"), coins(&saves, "b")], [[7], [7]]);
}

#[test]
fn a_new_world_whose_first_entities_come_late_is_saved_again_for_them_alone() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(saves.running("a"));
    game.run(10);
    assert_eq!(coins(&saves, "a"), [0; 0]);
    for coins in [1, 2] {
        game[server].spawn((chest(coins), Persistent));
        game.run(3);
    }
    assert_eq!(coins(&saves, "a"), [1]);
}

#[test]
fn a_closing_save_that_cannot_take_the_files_place_is_what_the_world_opens_with() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(saves.running("a"));
    let entity = game[server].spawn((chest(1), Persistent)).id();
    game.save(server);
    // The old file cannot become a generation, which is the last step before the rename.
    fs::create_dir(saves.path("a.0")).unwrap();
    game.edit::<Chest>(server, entity).coins = 2;
    game.close(server);
    assert!(game.take_log(server)[0].contains("the save is whole in"));

    for is_obstructed in [true, false] {
        assert_eq!([coins(&saves, "a"), coins(&saves, "a.tmp")], [[1], [2]]);
        if !is_obstructed {
            fs::remove_dir(saves.path("a.0")).unwrap();
        }
        let server = game.serve(saves.running("a"));
        assert_eq!(game.coins(server), 2);
        game.close(server);
    }
    assert_eq!(saves.names(), ["a", "a.1"]);
    assert_eq!([coins(&saves, "a"), coins(&saves, "a.1")], [[2], [1]]);
}

#[test]
fn a_world_whose_lock_file_is_deleted_takes_the_lock_again_at_its_next_save() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(saves.running("a"));
    game.save(server);
    fs::remove_file(saves.path("a.lock")).unwrap();
    game[server].spawn((chest(1), Persistent));
    game.save(server);
    assert!(matches!(file::remove(saves.path("a")).unwrap_err().kind, file::FileErrorKind::Locked));
}

#[test]
fn a_world_that_is_given_a_store_and_a_file_does_not_open() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let store = || Ok(MemoryStore::default());
    let (file, stored) = (saves.running("a"), WorldSetup::server().store_with(store));
    for setup in [file.store_with(store), stored.file(saves.path("a"))] {
        let server = game.add();
        game.commands(server, |commands| commands.open_world(setup));
        game.run(5);
        let log = game.take_log(server);
        assert!(log.len() == 1 && log[0].contains("was given both"), "{log:?}");
    }
    assert_eq!(saves.names(), [""; 0]);
}

#[test]
fn removing_a_slot_that_was_never_saved_does_nothing() {
    let saves = Saves::new();
    file::remove(saves.path("a")).unwrap();
    file::remove(saves.path("no/folder/a")).unwrap();
    assert_eq!(saves.names(), [""; 0]);
}

#[test]
fn a_player_who_is_away_stays_in_every_save_and_so_do_references_to_them() {
    let (saves, mut game) = (Saves::new(), game(accounts));
    let (server, alice) = (game.serve(saves.running("a")), game.join("alice"));
    game.run(2);
    let hero = game.single::<Player>(server);
    game.edit::<Player>(server, hero).level = 4;
    game[server].spawn((chest(7), Persistent, ChildOf(hero)));
    game[server].spawn((Chest { opened_by: Some(hero), ..chest(0) }, Persistent));
    game.close(alice);
    game.run(3);
    game.close(server);

    for _ in 0..2 {
        let server = game.serve(saves.running("a"));
        let entity = game.single::<Chest>(server);
        game.edit::<Chest>(server, entity).coins += 1;
        game.close(server);
    }
    let server = game.serve(saves.running("a"));
    let entity = game.single::<Chest>(server);
    game.join("alice");
    game.run(2);
    let hero = game.single::<Player>(server);
    assert_eq!(
        (game.get::<Chest>(server, entity).opened_by, game.only::<Player>(server).level),
        (Some(hero), 4)
    );
    assert_eq!(game.coins(server), 9);

    game[server].despawn(hero);
    game.close(server);
    assert_eq!(coins(&saves, "a"), [2]);
}

#[test]
fn a_second_world_is_kept_off_the_file_and_its_own_world_is_not() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let first = game.serve(saves.running("a"));
    let [second, third] = [(); 2].map(|()| game.add());
    game.open(second, saves.running("a"));
    assert!(game.take_log(second)[0].ends_with("a: another world is using it"));
    game.open(third, WorldSetup::host());
    assert_eq!(
        game.save_file(third, SaveFile::to(saves.path("a"))).unwrap_err(),
        "another world is using it"
    );
    assert!(file::remove(saves.path("a")).is_err());
    game.save(first);
    game[first].resource_mut::<Outcomes>().saved.clear();
    game.save_file(first, SaveFile::to(saves.path("./a"))).unwrap();
    assert!(game.save_file(first, SaveFile::to(saves.path("a")).only::<With<Chest>>()).is_err());
}

#[test]
fn a_failed_autosave_is_reported_and_tried_again() {
    let (saves, mut game) = (Saves::new(), game(|app| log(app, |_: &SaveFailed| "failed".into())));
    let server = game.serve(saves.running("a"));
    let entity = game[server].spawn((chest(0), Persistent)).id();
    game.save(server);
    fs::create_dir(saves.path("a.tmp")).unwrap();
    game.edit::<Chest>(server, entity).coins = 1;
    let ticket = game.everstate(server).checkpoint();
    game.run(60);
    assert_eq!(
        (game.take_log(server), game.everstate(server).is_saved(ticket)),
        (vec!["failed".into()], false)
    );
    fs::remove_dir(saves.path("a.tmp")).unwrap();
    game.until(|game| game.everstate(server).is_saved(ticket));

    fs::create_dir(saves.path("a.tmp")).unwrap();
    game.edit::<Chest>(server, entity).coins = 2;
    game.close(server);
    assert!(game.take_log(server)[1].contains("directory"));
    assert_eq!(coins(&saves, "a"), [1]);
}

#[test]
fn only_a_new_world_starts_from_another_file() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(saves.running("map"));
    game[server].spawn((chest(1), Persistent));
    game.close(server);
    let before = fs::read(saves.path("map")).unwrap();

    for (found, gain) in [(1, 0), (1, 5), (6, 0)] {
        let server = game.serve(saves.running("slot").start_from(saves.path("map")));
        let entity = game.single::<Chest>(server);
        assert_eq!(game.coins(server), found);
        game.edit::<Chest>(server, entity).coins += gain;
        game.close(server);
        assert_eq!(coins(&saves, "slot"), [found + gain]);
    }
    assert_eq!(fs::read(saves.path("map")).unwrap(), before);
    let server = game.serve(WorldSetup::server().start_from(saves.path("gone")));
    let missing = fs::read(saves.path("gone")).unwrap_err();
    assert!(game.take_log(server)[0].contains(&format!("gone: {missing}")));
}

#[test]
fn an_unloaded_entity_comes_back_in_a_world_that_is_kept_nowhere() {
    let mut game = game(|_| {});
    let server = game.serve(WorldSetup::server());
    let entity = game[server].spawn((chest(1), Persistent, children![(chest(2), Persistent)])).id();
    game.step();
    let key = game.everstate(server).key(entity).unwrap();
    game.unload(server, entity);
    game.step();
    assert_eq!(game.coins(server), 0);
    game.commands(server, |commands| commands.load(key));
    game.step();
    assert_eq!(game.coins(server), 3);
}

/// Reopens a world whose player has level 1 and is away, and has `act` done as soon as they are loaded.
fn visit_a_player(act: fn(&mut EntityCommands)) -> Vec<u32> {
    let (saves, mut first) = (Saves::new(), game(accounts));
    let server = first.serve(saves.running("a"));
    first.join("alice");
    first.run(2);
    let hero = first.single::<Player>(server);
    first[server].entity_mut(hero).insert(chest(1));
    first.close(server);

    let mut second = game(move |app| {
        app.add_observer(move |on: On<Loaded>, mut commands: Commands| {
            act(&mut commands.entity(on.entity));
        });
    });
    let server = second.serve(saves.running("a"));
    second.commands(server, |commands| commands.load("player:alice"));
    second.run(3);
    second.save(server);
    coins(&saves, "a")
}

#[test]
fn a_change_to_an_entity_that_comes_and_goes_within_a_tick_is_saved() {
    assert_eq!(visit_a_player(|hero| _ = hero.insert(chest(2)).unload()), [2]);
}

#[test]
fn an_entity_that_is_despawned_as_soon_as_it_is_loaded_stays_gone() {
    assert_eq!(visit_a_player(|hero| hero.despawn()), [0; 0]);
}

#[test]
fn despawning_a_stand_in_is_a_change() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = game.serve(saves.running("a"));
    let target = game[server].spawn(Persistent).id();
    game[server].spawn((Chest { opened_by: Some(target), ..chest(0) }, Persistent));
    game.unload(server, target);
    game.save(server);
    game[server].despawn(target);
    game.run(3);
    game.save(server);
    let references = records(&saves.path("a")).into_iter().flat_map(|record| record.references);
    assert_eq!(Vec::from_iter(references.map(|reference| reference.key)), [""]);
}

#[test]
fn a_world_that_is_closed_and_cleared_halfway_through_a_load_is_not_saved() {
    #[derive(Resource)]
    struct Quit;

    let saves = Saves::new();
    let mut game = game(|app| {
        app.add_observer(
            |_: On<Add<Chest>>,
             quit: Option<Res<Quit>>,
             all: Query<Entity, With<Chest>>,
             mut commands: Commands| {
                if quit.is_some() {
                    commands.close_world();
                    all.iter().for_each(|entity| commands.entity(entity).despawn());
                }
            },
        );
    });
    let server = game.serve(saves.running("a"));
    game[server].spawn((chest(1), Tag(2), Persistent));
    game.save(server);
    let before = records(&saves.path("a")).remove(0).state;

    game[server].insert_resource(Quit);
    game.commands(server, |commands| commands.load_world(LoadFile::at(saves.path("a"))));
    game.until(|game| game.everstate(server).status() == Status::Closed);
    assert_eq!(records(&saves.path("a"))[0].state, before);
    assert_eq!(game.take_log(server), [CloseError::Interrupted.to_string()]);
}

#[cfg(unix)]
#[test]
fn a_link_to_a_missing_file_is_followed() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    std::os::unix::fs::symlink("a", saves.path("link")).unwrap();
    let server = game.serve(saves.running("link"));
    game[server].spawn((chest(1), Persistent));
    game.save(server);
    game[server].spawn((chest(2), Persistent));
    game.close(server);
    assert_eq!(saves.names(), ["a", "a.1", "link"]);

    fs::remove_file(saves.path("a")).unwrap();
    let server = game.serve(saves.running("link"));
    assert!(game.take_log(server)[0].ends_with("a.1 is whole"));
}

#[test]
fn a_label_stays_with_its_world() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let label = |name| WorldFile::open(saves.path(name)).unwrap().header().metadata.clone();
    let server = game.serve(saves.running("mill"));
    game.save(server);
    game[server].insert_resource(SaveLabel::new("Mill").with_thumbnail([1]));
    for name in ["cave", "mill", "cave"] {
        game.commands(server, |commands| {
            commands.open_world(saves.running(name).tick_rate(f64::INFINITY))
        });
        game.run(5);
        game[server].spawn(Persistent);
    }
    assert_eq!([label("mill"), label("cave")], ["Mill", ""]);
    game.load_file(server, LoadFile::at(saves.path("mill"))).unwrap();
    assert_eq!(game[server].resource::<SaveLabel>().thumbnail, [1]);
}
