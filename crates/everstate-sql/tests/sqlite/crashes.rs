use std::{
    env, fs,
    io::{self, BufRead, BufReader},
    process::{Command, Stdio},
};

use everstate::record::Record;

use crate::{
    calls::{all, assert_fails, holding, save},
    world::World,
};

pub(crate) const CHILD_STORE: &str = "EVERSTATE_TEST_CHILD_STORE";

/// Writes a count to two records in each checkpoint and reports it, for longer than any test waits.
fn count_up(url: &str) {
    let mut store = everstate_sql::open(url).unwrap();
    let start = all(&mut *store).first().map_or(0, |record| record.version);
    for count in start + 1..start + 100_000 {
        let state = count.to_le_bytes().repeat(1000);
        save(&mut *store, ["a", "b"].map(|key| holding(key, &*state))).unwrap();
        println!("\ncommitted {count}");
    }
}

/// Runs one test of this binary in another process, with a store to work on.
pub(crate) fn child(test: &str, world: &World) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]);
    command.env(CHILD_STORE, world.url());
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

#[test]
fn a_killed_writer_leaves_whole_checkpoints_and_no_lock() {
    if let Ok(url) = env::var(CHILD_STORE) {
        return count_up(&url);
    }
    let world = World::new();
    let test = "crashes::a_killed_writer_leaves_whole_checkpoints_and_no_lock";
    for commits in [0, 3, 10, 40] {
        let mut writer = child(test, &world).spawn().unwrap();
        let mut reports = BufReader::new(writer.stdout.take().unwrap())
            .lines()
            .filter_map(|line| line.ok()?.strip_prefix("committed ")?.parse::<u64>().ok());
        let durable = reports.nth(commits).unwrap();
        let second = everstate_sql::open(&world.url());
        writer.kill().unwrap();
        writer.wait().unwrap();
        assert_fails(second, &["another writer"]);

        let left = world.files();
        let read = all(&mut *world.reader());
        assert!(world.files() == left, "a reader changed the files");
        let [a, b] = all(&mut *world.open()).try_into().unwrap();
        assert!(a.version >= reports.last().unwrap_or(durable));
        assert_eq!(a.state, a.version.to_le_bytes().repeat(1000));
        assert_eq!(a.state, b.state);
        assert_eq!(read, [a, b]);
    }
}

#[test]
fn a_kill_during_creation_leaves_no_store_and_no_obstacle() {
    if let Ok(url) = env::var(CHILD_STORE) {
        let mut records = (0..10).map(|index| {
            if index == 9 {
                println!("\nhalfway");
                io::stdin().lines().next();
            }
            Ok(Record::new(index.to_string()))
        });
        everstate_sql::import(&url, &mut records).unwrap();
        return;
    }
    let world = World::new();
    let test = "crashes::a_kill_during_creation_leaves_no_store_and_no_obstacle";
    let mut creator = child(test, &world).spawn().unwrap();
    let mut lines = BufReader::new(creator.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "halfway"));
    creator.kill().unwrap();
    creator.wait().unwrap();

    assert!(!world.path().exists());
    assert_eq!(all(&mut *world.open()), []);
    assert!(world.files().keys().eq(["world.db"]));
}

#[test]
fn a_log_without_its_store_is_kept() {
    let world = World::new();
    fs::write(world.file("world.db-wal"), "the last checkpoints").unwrap();
    assert_fails(everstate_sql::open(&world.url()), &["world.db-wal"]);
    assert!(world.files().keys().eq(["world.db-wal"]));

    fs::write(world.path(), "").unwrap();
    world.assert_refused("empty");
}
