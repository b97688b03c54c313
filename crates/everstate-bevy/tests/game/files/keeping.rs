//! What a slot had when a load replaced its world.

use std::{fs, path::PathBuf};

use bevy_app::App;
use everstate_bevy::{
    file,
    prelude::*,
    testing::{Peer, TestGame},
};

use super::{Files, Outcomes, Saves, game, outcome, records};
use crate::fixture::{Chest, Look, Player, accounts, chest, coins_of, log};

/// Also logs where each replaced world is kept.
fn with_players(app: &mut App) {
    accounts(app);
    log(app, |kept: &FileKept| kept.path.display().to_string());
}

/// Opens a new slot, with one chest.
fn found(game: &mut TestGame, saves: &Saves, name: &str, coins: u32) -> Peer {
    let server = game.serve(saves.running(name));
    game[server].spawn((chest(coins), Persistent));
    game.save(server);
    server
}

fn set_coins(game: &mut TestGame, server: Peer, coins: u32) {
    let entity = game.single::<Chest>(server);
    game.edit::<Chest>(server, entity).coins = coins;
}

/// Loads a file, and has the slot saved until its generations are of the new world too.
fn load(game: &mut TestGame, server: Peer, path: PathBuf) {
    game.load_file(server, LoadFile::at(path)).unwrap();
    for round in 1..3 {
        game[server].insert_resource(SaveLabel::new(round.to_string()));
        game.save(server);
    }
}

/// The coins in each kept file, the newest first.
fn kept_coins(saves: &Saves, name: &str) -> Vec<u32> {
    let all = file::kept(saves.path(name)).unwrap();
    all.iter().map(|path| records(path).iter().filter_map(coins_of).sum()).collect()
}

#[test]
fn a_replaced_world_is_kept_as_it_last_was_and_can_be_loaded_again() {
    let (saves, mut game) = (Saves::new(), game(with_players));
    let other = found(&mut game, &saves, "b.world", 100);
    game.close(other);
    let (server, alice) = (found(&mut game, &saves, "a.world", 1), game.join("alice"));
    game.run(2);
    game.close(alice);
    game.run(3);
    game[server].insert_resource(SaveLabel::new("The mill"));
    game.commands(server, |commands| commands.load_world(LoadFile::at(saves.path("b.world"))));
    game.step();
    // Play goes on while the file is read.
    set_coins(&mut game, server, 2);
    outcome(&mut game, server, |all| &mut all.loaded).unwrap();
    load(&mut game, server, saves.path("b.world"));

    let [first, second] = ["a.world.kept-1", "a.world.kept-2"].map(|name| saves.path(name));
    assert_eq!(game.take_log(server), [&first, &second].map(|path| path.display().to_string()));
    assert_eq!(file::kept(saves.path("a.world")).unwrap(), [second, first.clone()]);
    let slots = saves.names().into_iter().filter(|name| name.ends_with(".world"));
    assert_eq!(Vec::from_iter(slots), ["a.world", "b.world"]);

    let loaded = game.load_file(server, LoadFile::at(first)).unwrap();
    assert_eq!((game.coins(server), &*loaded.header.metadata), (2, "The mill"));
    game.commands(server, |commands| commands.load("player:alice"));
    game.run(3);
    assert_eq!(game.all::<Player>(server).len(), 1);
}

#[test]
fn quickloads_push_out_no_other_playthrough_and_leave_few_files() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    for (name, coins) in [("b", 200), ("c", 300)] {
        let other = found(&mut game, &saves, name, coins);
        game.close(other);
    }
    let mut server = found(&mut game, &saves, "a", 100);
    load(&mut game, server, saves.path("b"));
    load(&mut game, server, saves.path("c"));
    for round in 1..=12 {
        game.save_file(server, SaveFile::to(saves.path("quick"))).unwrap();
        set_coins(&mut game, server, 300 + round);
        game.run(20);
        load(&mut game, server, saves.path("quick"));
        if round % 4 == 0 {
            game.close(server);
            server = game.serve(saves.running("a"));
        }
    }
    let kept = kept_coins(&saves, "a");
    assert_eq!((&kept[..2], &kept[4..]), (&[312, 311][..], &[301, 200, 100][..]));
}

#[test]
fn quickloads_do_not_push_out_the_long_play_that_loading_an_old_save_has_cost() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = found(&mut game, &saves, "a", 0);
    game.save_file(server, SaveFile::to(saves.path("old"))).unwrap();
    load(&mut game, server, saves.path("old"));
    set_coins(&mut game, server, 777);
    game.run(100);
    load(&mut game, server, saves.path("old"));
    // The new branch outgrows the one that was left.
    game.run(200);
    for round in 1..=8 {
        set_coins(&mut game, server, round);
        game.save_file(server, SaveFile::to(saves.path("quick"))).unwrap();
        load(&mut game, server, saves.path("quick"));
    }
    let kept = kept_coins(&saves, "a");
    assert!(kept.len() == 5 && kept.contains(&777), "{kept:?}");
}

#[test]
fn a_kept_file_that_is_damaged_or_being_played_is_never_thinned_out() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = found(&mut game, &saves, "a", 0);
    for _ in 0..3 {
        game.save_file(server, SaveFile::to(saves.path("quick"))).unwrap();
        load(&mut game, server, saves.path("quick"));
    }
    let mut bytes = fs::read(saves.path("a.kept-2")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(saves.path("a.kept-2"), bytes).unwrap();
    let visitor = game.add();
    game.open(visitor, saves.running("a.kept-3"));
    for _ in 0..8 {
        game.run(20);
        load(&mut game, server, saves.path("quick"));
    }
    assert!(saves.path("a.kept-2").exists() && saves.path("a.kept-3").exists());
    assert_eq!(file::kept(saves.path("a")).unwrap().len(), 7);
}

#[test]
fn a_replaced_world_that_cannot_be_saved_leaves_its_last_save() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let other = found(&mut game, &saves, "b", 100);
    game.close(other);
    let server = found(&mut game, &saves, "a", 1);
    fs::create_dir(saves.path("a.kept-1.tmp")).unwrap();
    game.load_file(server, LoadFile::at(saves.path("b"))).unwrap();
    game.run(3);
    let failed = game[server].resource_mut::<Outcomes>().failed.remove(0);
    assert_eq!((failed.is_save, failed.error.path), (true, saves.path("a")));

    fs::remove_dir(saves.path("a.kept-1.tmp")).unwrap();
    load(&mut game, server, saves.path("b"));
    assert_eq!(kept_coins(&saves, "a"), [1, 100]);
}

#[test]
fn only_a_load_that_replaces_a_slots_world_keeps_anything() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = found(&mut game, &saves, "a", 1);
    game.load_file(server, LoadFile::at(saves.path("a")).as_copy()).unwrap();
    game.load_file(server, LoadFile::at(saves.path("missing"))).unwrap_err();
    game.close(server);
    let server = game.serve(WorldSetup::server().start_from(saves.path("a")));
    game.load_file(server, LoadFile::at(saves.path("a"))).unwrap();
    game.close(server);
    assert_eq!(saves.names(), ["a", "a.1"]);
    assert!(file::kept(saves.path("no/folder/a")).unwrap().is_empty());
}

#[test]
fn removing_a_slot_removes_what_was_kept_beside_it_and_nothing_else() {
    let (saves, mut game) = (Saves::new(), game(|_| {}));
    let server = found(&mut game, &saves, "a", 1);
    for _ in 0..3 {
        load(&mut game, server, saves.path("a"));
    }
    game.close(server);
    let strangers = ["a.b.kept-1", "a.kept-01", "a.kept-notes", "ab.kept-1"];
    for name in strangers {
        fs::write(saves.path(name), "").unwrap();
    }
    file::remove(saves.path("a.kept-1")).unwrap();
    let visitor = game.serve(saves.running("a.kept-2"));
    file::remove(saves.path("a")).unwrap_err();
    assert_eq!(kept_coins(&saves, "a"), [1, 1]);

    set_coins(&mut game, visitor, 2);
    game.close(visitor);
    file::remove(saves.path("a")).unwrap();
    assert_eq!(saves.names(), strangers);
}
