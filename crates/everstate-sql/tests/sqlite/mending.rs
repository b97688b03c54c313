use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use everstate::__private::Lock;
use everstate_sql::open_to_mend;

use crate::{
    calls::assert_fails,
    operator::{assert_only_mends, race},
    world::World,
};

#[test]
fn no_edit_and_no_save_is_lost_in_a_race() {
    let world = World::new();
    race(&world.url(), &mut *world.open());
}

#[test]
fn an_operator_creates_nothing_and_only_mends() {
    let world = World::new();
    assert_fails(open_to_mend(&world.url()), &["does not exist"]);
    assert!(world.files().is_empty());

    let world = World::with(&["a"]);
    assert_only_mends(&world.url());
    drop(open_to_mend(&world.url()).unwrap());
    assert!(world.files().keys().all(|name| !name.ends_with("-lock")));
}

#[test]
fn a_look_at_the_lock_never_turns_a_starting_server_away() {
    let world = World::with(&["a"]);
    let (lock, is_over) = (world.file("world.db-lock"), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                Lock::is_taken(&lock).unwrap();
            }
        });
        let refusals = (0..300).filter(|_| {
            // As after a crash.
            fs::write(&lock, "").unwrap();
            everstate_sql::open(&world.url()).is_err()
        });
        let refusals = refusals.count();
        is_over.store(true, Ordering::Relaxed);
        assert_eq!(refusals, 0);
    });
}

/// Elsewhere a file that is open may outlast its deletion.
#[cfg(unix)]
#[test]
fn a_writer_whose_lock_was_deleted_does_not_save_over_an_edit() {
    use everstate::{record::Record, store::StoreError};

    use crate::{
        calls::{holding, save},
        operator::{append, get},
    };

    let world = World::new();
    let (mut writer, mut operator) = (world.open(), open_to_mend(&world.url()).unwrap());
    save(&mut *writer, [Record::new("a")]).unwrap();
    fs::remove_file(world.file("world.db-lock")).unwrap();
    append(&mut *operator, "a", 1).unwrap();
    assert!(matches!(save(&mut *writer, [holding("a", "late")]), Err(StoreError::Stale { .. })));
    assert_eq!(get(&mut *operator, "a").state, [1]);
}
