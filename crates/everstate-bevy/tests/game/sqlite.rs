//! Worlds in real SQLite files.

use std::{path::Path, time::Duration};

use bevy_ecs::hierarchy::ChildOf;
use everstate_bevy::{prelude::*, record::Record, sql, store::Select};

use crate::fixture::{Chest, Look, Player, accounts, chest, game_with, log};

fn server(path: &Path) -> WorldSetup {
    WorldSetup::server().store(format!("sqlite:{}", path.display()))
}

fn records(path: &Path) -> Vec<Record> {
    let mut records = Vec::new();
    let mut keep = |record| {
        records.push(record);
        std::ops::ControlFlow::Continue(())
    };
    sql::open_read_only(path.to_str().unwrap()).unwrap().read(Select::All, &mut keep).unwrap();
    records
}

#[test]
fn a_checkpoint_that_fails_halfway_changes_nothing_and_its_retry_writes_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("world.db");
    let mut game = game_with(1, |app| {
        accounts(app);
        log(app, |failed: &SaveFailed| failed.error.to_string());
    });
    let (first, _alice) = (game.serve(server(&path)), game.join("alice"));
    game.run(2);
    let (player, container) =
        (game.single::<Player>(first), game[first].spawn((chest(0), Persistent)).id());
    game.edit::<Player>(first, player).items.push("sword".into());
    game.save(first);
    let before = records(&path);

    // The point is written, and then its entry fails.
    let database = rusqlite::Connection::open(&path).unwrap();
    let trap = "CREATE TRIGGER trap AFTER INSERT ON journal BEGIN SELECT RAISE(ABORT, 'the disk gave up'); END";
    database.execute_batch(trap).unwrap();
    game.edit::<Chest>(first, container).items =
        std::mem::take(&mut game.edit::<Player>(first, player).items);
    game.run(20);
    assert!(game.take_log(first)[0].contains("the disk gave up"));
    assert_eq!(records(&path), before);

    database.execute_batch("DROP TRIGGER trap").unwrap();
    game.until(|game| game.everstate(first).unsaved_age().is_none());
    game.crash(first);
    let (second, _alice) = (game.serve(server(&path)), game.join("alice"));
    game.run(2);
    assert_eq!(
        (game.only::<Chest>(second).items, game.only::<Player>(second).items),
        (vec!["sword".to_owned()], vec![])
    );
}

#[test]
fn the_database_stops_growing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut game) = (folder.path().join("world.db"), game_with(1, |_| {}));
    let peer = game.serve(
        server(&path)
            .checkpoint_interval(Duration::ZERO)
            .history(History::default().max_age(Duration::ZERO)),
    );
    let entity = game[peer].spawn((chest(0), Persistent)).id();
    let mut spark = game[peer].spawn(Persistent).id();
    let sizes = [(); 2].map(|()| {
        for _ in 0..5000 {
            game.edit::<Chest>(peer, entity).coins += 1;
            game[peer].despawn(spark);
            spark = game[peer].spawn(Persistent).id();
            game.step();
        }
        folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum::<u64>()
    });
    game.save(peer);
    assert_eq!(records(&path)[0].version, 10_000);
    // The files are as large as the journal and the history have ever been at once, which varies a little.
    assert!(sizes[1] <= sizes[0] + (400 << 10), "{sizes:?}");
    let database = rusqlite::Connection::open(&path).unwrap();
    for table in ["vacant_keys", "journal", "points", "history"] {
        let count = format!("SELECT count(*) FROM {table}");
        let rows: u32 = database.query_row(&count, [], |row| row.get(0)).unwrap();
        assert!(rows < 2500, "{table} has {rows} rows");
    }
}

#[test]
fn a_second_server_on_the_file_is_refused_and_the_first_plays_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("world.db");
    let mut game = game_with(1, |app| {
        log(app, |closed: &WorldClosed| closed.error.as_ref().unwrap().to_string())
    });
    let first = game.serve(server(&path));
    game[first].spawn((chest(1), Persistent));
    game.save(first);

    let second = game.serve(server(&path));
    let message = game.take_log(second).remove(0);
    assert!(message.contains("world.db") && message.contains("another"), "{message}");
    let entity = game.single::<Chest>(first);
    game.edit::<Chest>(first, entity).coins = 2;
    game.save(first);
    game.crash(first);
    game.open(second, game.serving(server(&path)));
    assert_eq!(game.only::<Chest>(second), chest(2));
}

/// The row of a record, with every column that a save or a claim would change.
fn row(path: &Path, key: &str) -> String {
    let query =
        "SELECT json_array(epoch, version, holder, carrier_key, container_id, hex(state), checksum)
        FROM records WHERE key = ?1";
    rusqlite::Connection::open(path).unwrap().query_row(query, [key], |row| row.get(0)).unwrap()
}

/// Flips a bit of the coins in the one chest that has so many.
fn flip_coins(path: &Path, coins: u32) {
    let (mut bytes, value) = (std::fs::read(path).unwrap(), coins.to_le_bytes());
    let entry = [&b"Chest.coins\x04\0"[..], &value].concat();
    let start = bytes.windows(entry.len()).position(|found| found == entry).unwrap();
    bytes[start + entry.len() - 1] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

#[test]
fn a_record_with_a_flipped_bit_is_held_back_in_every_copy_and_never_written() {
    let folder = tempfile::tempdir().unwrap();
    let [path, file] = ["world.db", "a.world"].map(|name| folder.path().join(name));
    let mut game = game_with(1, |app| {
        log(app, |opened: &WorldOpened| {
            String::from_iter(opened.unreadable.iter().map(|(key, cause)| format!("{key} {cause}")))
        });
    });
    let first = game.serve(server(&path));
    let cart = game[first].spawn((chest(1), Persistent)).id();
    let load = game[first].spawn((chest(41), Persistent, Cargo, ChildOf(cart))).id();
    game.save(first);
    let key = game.everstate(first).key(load).unwrap().to_string();
    game.close(first);
    flip_coins(&path, 41);
    let before = row(&path, &key);
    let report =
        format!("{key} it is damaged: its row, or its layout, does not match its checksum");

    let second = game.serve(server(&path));
    assert_eq!((game.take_log(second), game.coins(second)), (vec![report.clone()], 1));
    game.commands(second, |commands| commands.save_world(SaveFile::to(&file)));
    game.run(3);
    // If the cargo's record were undamaged, this despawn would set it down.
    let cart = game.single::<Chest>(second);
    game[second].despawn(cart);
    game.close(second);
    assert_eq!(row(&path, &key), before);

    let third = game.serve(WorldSetup::server().file(&file));
    assert_eq!((game.take_log(third), game.coins(third)), (vec![report], 1));
}
