//! The log, when it is left behind, deleted, or looked at by the game itself.

use std::{fs, ops::ControlFlow};

use everstate::{
    record::Record,
    store::{Select, Store},
};

use crate::{
    calls::{all, holding, save},
    world::World,
};

/// Another store, which is a copy of these files as they are now.
fn copy(world: &World, names: &[&str]) -> World {
    let copy = World::new();
    for name in names {
        fs::copy(world.file(name), copy.file(name)).unwrap();
    }
    copy
}

/// Saves a count in each of some records, which lie in several pages.
fn count(store: &mut dyn Store, count: u8) {
    save(store, (0..8).map(|key| holding(&key.to_string(), [count; 1500]))).unwrap();
}

/// The count that all records have.
#[track_caller]
fn counted(store: &mut dyn Store) -> u8 {
    let records = all(store);
    assert!(records.len() == 8 && records.iter().all(|record| record.state == records[0].state));
    records[0].state[0]
}

#[test]
fn the_database_alone_of_a_young_store_is_an_older_whole_world() {
    let world = World::new();
    let mut writer = world.open();
    for round in 1..=3 {
        count(&mut *writer, round);
        assert!((1..=round).contains(&counted(&mut *copy(&world, &["world.db"]).open())));
    }
}

#[test]
fn a_log_that_a_reader_kept_from_being_folded_is_folded_at_the_next_checkpoint() {
    let world = World::new();
    everstate_sql::import(&world.url(), &mut [Ok(Record::new("0"))].into_iter()).unwrap();
    let mut writer = world.open();
    let mut interfere = |_| {
        count(&mut *writer, 1);
        ControlFlow::Break(())
    };
    world.reader().read(Select::All, &mut interfere).unwrap();
    count(&mut *writer, 2);
    assert_eq!(counted(&mut *copy(&world, &["world.db"]).open()), 2);
}

#[test]
fn the_database_alone_has_all_once_its_writer_has_closed_beside_a_reader() {
    let world = World::new();
    let (mut writer, _dashboard) = (world.open(), world.reader());
    for round in 1..=3 {
        count(&mut *writer, round);
    }
    drop(writer);
    assert_eq!(counted(&mut *copy(&world, &["world.db"]).open()), 3);
}

#[test]
fn a_database_with_the_pages_of_two_checkpoints_is_refused_until_an_operator_takes_it() {
    let world = World::new();
    let [older, newer] = [1, 2].map(|round| {
        count(&mut *world.open(), round);
        fs::read(world.path()).unwrap()
    });
    let mut refusals = 0;
    for end in (4096..newer.len()).step_by(4096) {
        for (first, rest) in [(&older, &newer), (&newer, &older)] {
            fs::write(world.path(), [&first[..end], &rest[end..]].concat()).unwrap();
            match everstate_sql::open_read_only(&world.url()) {
                Ok(mut whole) => _ = counted(&mut *whole),
                Err(_) => {
                    world.assert_refused("not those of one checkpoint");
                    world.sql().execute_batch("UPDATE writer SET total = NULL").unwrap();
                    assert_eq!(all(&mut *world.open()).len(), 8);
                    world.sql().execute_batch("DELETE FROM records WHERE key = '3'").unwrap();
                    world.assert_refused("not those of one checkpoint");
                    refusals += 1;
                }
            }
        }
    }
    assert!(refusals >= 6, "{refusals}");
}

#[cfg(unix)]
#[test]
fn a_writer_whose_log_is_deleted_or_replaced_loses_nothing_and_its_readers_follow() {
    type Mishap = fn(&World);
    let mishaps: [Mishap; 4] = [
        |world| fs::remove_file(world.file("world.db-wal")).unwrap(),
        |world| fs::remove_file(world.file("world.db-shm")).unwrap(),
        |world| {
            fs::remove_file(world.file("world.db-wal")).unwrap();
            fs::remove_file(world.file("world.db-shm")).unwrap();
        },
        // As a sync client does, with a copy that is out of date.
        |world| {
            let log = fs::read(world.file("world.db-wal")).unwrap();
            fs::write(world.file("download"), &log[..log.len() / 2]).unwrap();
            fs::rename(world.file("download"), world.file("world.db-wal")).unwrap();
        },
    ];
    for (mishap, has_reader) in
        mishaps.into_iter().flat_map(|mishap| [(mishap, false), (mishap, true)])
    {
        let world = World::new();
        let mut writer = world.open();
        let mut dashboard = has_reader.then(|| world.reader());
        count(&mut *writer, 1);
        count(&mut *writer, 2);
        save(&mut *writer, [holding("only in the log", "")]).unwrap();
        mishap(&world);
        for round in [3, 4] {
            count(&mut *writer, round);
            let records = all(&mut *writer);
            assert_eq!((records.len(), records[0].state[0]), (9, round));
            // That is what a crash would leave.
            assert_eq!(all(&mut *copy(&world, &["world.db", "world.db-wal"]).open()), records);
            if let Some(dashboard) = &mut dashboard {
                assert_eq!(all(&mut **dashboard), records);
            }
        }
    }
}

#[cfg(unix)]
#[test]
fn a_writer_whose_log_is_deleted_after_its_last_checkpoint_loses_nothing_by_closing() {
    let world = World::new();
    let mut writer = world.open();
    count(&mut *writer, 1);
    count(&mut *writer, 2);
    fs::remove_file(world.file("world.db-wal")).unwrap();
    drop(writer);
    assert_eq!(counted(&mut *world.open()), 2);
}

#[cfg(unix)]
#[test]
fn a_writer_does_not_fold_its_deleted_log_over_what_was_committed_to_another() {
    let world = World::new();
    let mut writer = world.open();
    count(&mut *writer, 1);
    writer.release(&["0".into()]).unwrap();
    world.sql().execute_batch("PRAGMA wal_checkpoint(PASSIVE)").unwrap();
    fs::remove_file(world.file("world.db-wal")).unwrap();
    let mut operator = everstate_sql::open_to_mend(&world.url()).unwrap();
    crate::operator::append(&mut *operator, "0", 7).unwrap();

    crate::calls::assert_fails(
        save(&mut *writer, [Record::new("late")]),
        &["log deleted or replaced"],
    );
    drop((writer, operator));
    let records = all(&mut *world.open());
    assert_eq!((records.len(), records[0].state.last()), (8, Some(&7)));
}

#[cfg(unix)]
#[test]
fn a_writer_whose_files_were_deleted_leaves_those_of_its_successor_alone() {
    let world = World::new();
    let mut first = world.open();
    count(&mut *first, 1);
    for name in ["", "-wal", "-shm", "-lock"] {
        fs::remove_file(world.file(&format!("world.db{name}"))).unwrap();
    }
    let mut second = world.open();
    count(&mut *second, 2);
    count(&mut *second, 3);
    let before = world.files();
    save(&mut *first, [Record::new("late")]).unwrap_err();
    drop(first);
    assert!(world.files() == before);
}

#[cfg(target_os = "linux")]
#[test]
fn a_game_that_copies_its_own_store_keeps_its_log_from_the_next_program_to_read_it() {
    use std::{env, os::unix::fs::MetadataExt};

    use crate::crashes::{CHILD_STORE, child};

    if let Ok(url) = env::var(CHILD_STORE) {
        let other = rusqlite::Connection::open(everstate_sql::file_path(&url).unwrap()).unwrap();
        let version =
            other.query_row("SELECT min(version) FROM records", [], |row| row.get::<_, i64>(0));
        return println!("\nversion {}", version.unwrap());
    }
    let world = World::new();
    let test =
        "log::a_game_that_copies_its_own_store_keeps_its_log_from_the_next_program_to_read_it";
    let mut writer = world.open();
    // Keeping a file open stops its inode number from being reused.
    let log =
        ["world.db-wal", "world.db-shm"].map(|name| fs::File::open(world.file(name)).unwrap());
    for round in 1..=3 {
        count(&mut *writer, round);
        drop(world.reader());
        copy(&world, &["world.db", "world.db-wal", "world.db-shm"]);
        let output = String::from_utf8(child(test, &world).output().unwrap().stdout).unwrap();
        assert!(output.contains(&format!("\nversion {round}\n")), "{output}");
        assert!(log.iter().all(|file| file.metadata().unwrap().nlink() == 1), "it was deleted");
    }
    drop(writer);
    assert!(world.files().keys().eq(["world.db"]));
    assert_eq!(counted(&mut *world.open()), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn readers_that_come_and_go_leave_no_descriptors_open() {
    let world = World::new();
    let descriptors = || {
        let links = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
        targets.filter(|target| target.starts_with(world.file(""))).count()
    };
    let writer = world.open();
    let counts = [(); 20].map(|()| {
        drop(world.reader());
        descriptors()
    });
    assert_eq!(counts, [counts[0]; 20]);
    drop(writer);
    assert_eq!(descriptors(), 0);
}
