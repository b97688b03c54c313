//! A limit on the size of a child process's files stands in for a full disk.

use std::{env, fs, process::Command};

use crate::{
    calls::{all, assert_fails, holding, save},
    crashes::CHILD_STORE,
    world::World,
};

/// Runs one test of this binary in a process where no file can grow past this size.
#[track_caller]
fn run_within(bytes: u32, test: &str, world: &World) {
    let script = format!(r#"trap '' XFSZ; ulimit -f {}; exec "$0" "$@""#, bytes / 512);
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(env::current_exe().unwrap()).args(["--exact", test]);
    let output = command.env(CHILD_STORE, world.url()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
}

#[test]
fn saves_go_on_in_the_room_that_the_log_has() {
    if let Ok(url) = env::var(CHILD_STORE) {
        let mut store = everstate_sql::open(&url).unwrap();
        let mut failures = 0;
        for count in 1..=40 {
            let mut save = || save(&mut *store, [holding("a", [count; 10_000])]);
            save().inspect_err(|_| failures += 1).or_else(|_| save()).unwrap();
        }
        return assert!(failures > 1);
    }
    let world = World::with(&["a"]);
    run_within(128 << 10, "full_disk::saves_go_on_in_the_room_that_the_log_has", &world);
    let [a] = all(&mut *world.open()).try_into().unwrap();
    assert_eq!((a.version, &a.state[..]), (41, &[40; 10_000][..]));
}

#[test]
fn with_no_room_a_writer_says_so_and_a_reader_reads() {
    if let Ok(url) = env::var(CHILD_STORE) {
        for _ in 0..2 {
            assert_eq!(all(&mut *everstate_sql::open_read_only(&url).unwrap()).len(), 2);
            assert_fails(everstate_sql::open(&url), &["world.db", "disk is full"]);
        }
        return;
    }
    let (closed, crashed) = (World::with(&["a"]), World::new());
    let mut writer = closed.open();
    // The first checkpoint is folded into the database at once.
    save(&mut *writer, [holding("a", "")]).unwrap();
    save(&mut *writer, [holding("b", *b"only in the log")]).unwrap();
    for name in ["world.db", "world.db-wal"] {
        fs::copy(closed.file(name), crashed.file(name)).unwrap();
    }
    let records = all(&mut *writer);
    drop(writer);

    for world in [closed, crashed] {
        run_within(1024, "full_disk::with_no_room_a_writer_says_so_and_a_reader_reads", &world);
        assert_eq!(all(&mut *world.open()), records);
        assert!(world.files().keys().eq(["world.db"]));
    }
}
