use everstate::record::Record;
use everstate_sql::SqliteStore;

use crate::{
    calls::{all, assert_fails, save},
    world::World,
};

#[test]
fn a_second_writer_is_refused_until_the_first_is_dropped() {
    let world = World::new();
    let mut first = world.open();
    for _ in 0..2 {
        let second = SqliteStore::open(world.path());
        assert_fails(second, &["world.db", "another writer"]);
    }
    let import = everstate_sql::import(&world.url(), &mut [].into_iter());
    assert_fails(import, &["another writer"]);
    save(&mut *first, [Record::new("a")]).unwrap();
    drop(first);
    assert_eq!(all(&mut *world.open()).len(), 1);
}

#[test]
fn racing_writers_never_overlap() {
    let world = World::new();
    let inside = std::sync::Mutex::new(());
    let race = || {
        let mut saves = 0;
        for _ in 0..200 {
            match SqliteStore::open(world.path()) {
                Ok(mut store) => {
                    let _alone = inside.try_lock().expect("two writers at once");
                    save(&mut store, [Record::new("a")]).unwrap();
                    saves += 1;
                }
                refused => drop(assert_fails(refused, &["another writer"])),
            }
        }
        saves
    };
    let saves: u64 = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(race));
        threads.map(|thread| thread.join().unwrap()).iter().sum()
    });
    assert_eq!(all(&mut *world.open())[0].version, saves);
}

#[cfg(unix)]
#[test]
fn every_name_of_a_file_leads_to_one_lock() {
    use std::{env, fs, os::unix::fs::symlink, path::PathBuf};

    let world = World::new();
    symlink("world.db", world.file("link")).unwrap();
    symlink(".", world.file("here")).unwrap();
    let _writer = SqliteStore::open(world.file("link")).unwrap();
    assert!(world.file("link").is_symlink() && world.path().is_file());

    let up = PathBuf::from_iter(env::current_dir().unwrap().iter().map(|_| ".."));
    let relative = up.join(world.path().strip_prefix("/").unwrap());
    for path in [world.path(), world.file("here/link"), relative] {
        assert_fails(SqliteStore::open(path), &["another writer"]);
    }
    fs::hard_link(world.path(), world.file("twin")).unwrap();
    assert_fails(SqliteStore::open(world.file("twin")), &["hard link"]);
}
