use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

use everstate::{
    place::Container,
    record::Record,
    store::{Checkpoint, Joining},
};
use everstate_test_postgres::Server;
use serde_json::Value;

use crate::shell::Shell;

/// It has a damaged blob, a newer blob and a newer layout.
const WORLD: &str = r#"
{"key":"a","state":"AQEA","epoch":7,"version":31,"savedAt":5,"savedBy":"w1","parentKey":"b"}
{"key":"b","state":"/w==","name":"a\u0000b","position":["NaN(0xffc00001)",-0.0,1],
 "version":18446744073709551615,"layout":{"version":99},
 "references":[{"entry":"Pet.owner","offset":4,"key":"a"}]}"#;

const PURSES: u32 = 3000;

fn purse(index: u32, coins: u32) -> Record {
    let mut record = Record::new(format!("purse-{index:05}"));
    record.name = coins.to_string();
    record
}

fn purses() -> Vec<Record> {
    Vec::from_iter((0..PURSES).map(|index| purse(index, 1_000_000)))
}

#[test]
fn a_copy_has_every_record_unchanged_in_either_kind_of_store() {
    let shell = Shell::with_world(WORLD);
    let (before, lines) = (shell.read("world.db"), shell.succeeds("export world.db"));
    let server = Server::start();
    let worlds = server
        .iter()
        .flat_map(|server| ["a", "b"].map(|name| format!("{}&world={name}", server.url())));
    let mut from = "world.db".to_owned();
    for to in ["first.db".to_owned()].into_iter().chain(worlds).chain(["sqlite:last.db".into()]) {
        assert_eq!(shell.succeeds(&format!("backup {from} {to}")), "{\"copied\":2}\n");
        assert_eq!(shell.succeeds(&format!("export {to}")), lines);
        from = to;
    }
    assert!(shell.read("world.db") == before);
    assert_eq!(shell.names(), ["first.db", "last.db", "world.db"]);
}

/// Backs a store up while a writer moves coins from its first purse to its last.
fn assert_one_cut(shell: &Shell, url: &str) {
    let mut store = everstate_sql::open(url).unwrap();
    let mut commit = move |saves| {
        let mut checkpoint = Checkpoint::default();
        checkpoint.saves = saves;
        store.commit(&checkpoint).unwrap();
    };
    commit(purses());
    let (is_done, commits) = (AtomicBool::new(false), AtomicU64::new(0));
    let mut copies = Vec::new();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for moved in (1..1_000_000).take_while(|_| !is_done.load(Relaxed)) {
                commit(vec![purse(0, 1_000_000 - moved), purse(PURSES - 1, 1_000_000 + moved)]);
                commits.fetch_add(1, Relaxed);
            }
        });
        // Only a backup that had commits made during it counts.
        let mut raced = 0;
        while raced < 3 && !writer.is_finished() {
            let (name, before) = (format!("copy-{}.db", copies.len()), commits.load(Relaxed));
            copies.push((shell.command(&format!("backup {url} {name}")).output(), name));
            raced += u32::from(commits.load(Relaxed) > before + 1);
        }
        is_done.store(true, Relaxed);
    });
    for (output, name) in copies {
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
        let coins = |line: &str| {
            line.parse::<Value>().unwrap()["name"].as_str().unwrap().parse::<u64>().unwrap()
        };
        let sum: u64 = shell.succeeds(&format!("export {name}")).lines().map(coins).sum();
        assert_eq!(sum, u64::from(PURSES) * 1_000_000);
    }
}

#[test]
fn a_copy_of_a_live_sqlite_store_is_one_cut() {
    let shell = Shell::new();
    assert_one_cut(&shell, &format!("sqlite:{}", shell.path("world.db").display()));
}

#[test]
fn a_copy_of_a_live_postgresql_store_is_one_cut() {
    let Some(server) = Server::start() else { return };
    assert_one_cut(&Shell::new(), &server.url());
}

#[test]
fn a_copy_has_no_workers_or_leases() {
    let Some(server) = Server::start() else { return };
    let (shell, url) = (Shell::with_world(WORLD), server.url());
    shell.succeeds(&format!("backup world.db {url}"));
    let start_worker = |url: &str| {
        let mut store = everstate_sql::open_as_worker(url).unwrap();
        let heartbeat = store.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
        assert_eq!(store.lease(&[Container::root()]).unwrap(), [None]);
        (store, heartbeat)
    };
    let (mut worker, _heartbeat) = start_worker(&url);
    let copy = format!("{url}&world=copy");
    shell.succeeds(&format!("backup {url} {copy}"));
    drop(everstate_sql::open(&copy).unwrap());
    start_worker(&copy);
    worker.commit(&Checkpoint::default()).unwrap();
}

#[test]
fn what_exists_is_never_overwritten_or_merged_into() {
    let shell = Shell::with_world(WORLD);
    let mut running = everstate_sql::open(shell.path("live.db").to_str().unwrap()).unwrap();
    shell.write("notes", "a few words");
    shell.succeeds("backup world.db copy.db");
    let (names, before) =
        (shell.names(), ["world.db", "copy.db", "notes"].map(|name| shell.read(name)));
    for dest in ["world.db", "copy.db", "live.db", "notes"] {
        shell.fails(&format!("backup world.db {dest}"), 1, "exists already");
    }
    assert!(["world.db", "copy.db", "notes"].map(|name| shell.read(name)) == before);
    assert_eq!(shell.names(), names);
    running.commit(&Checkpoint::default()).unwrap();

    let Some(server) = Server::start() else { return };
    let mut running = everstate_sql::open(&server.url()).unwrap();
    let command = format!("backup world.db {}", server.url());
    assert!(!shell.fails(&command, 1, "exists already").contains("secret"));
    running.commit(&Checkpoint::default()).unwrap();
    drop(running);
    shell.fails(&command, 1, "exists already");
    assert_eq!(shell.succeeds(&format!("export {}", server.url())), "");
}

fn world_of_purses() -> Shell {
    let shell = Shell::new();
    let mut records = (0..4 * PURSES).map(|index| Ok(purse(index, 1)));
    everstate_sql::import(shell.path("world.db").to_str().unwrap(), &mut records).unwrap();
    shell
}

#[test]
fn a_failure_halfway_makes_no_store() {
    let shell = world_of_purses();
    let damage = "UPDATE records SET key = key || char(0) WHERE key = 'purse-09000'";
    rusqlite::Connection::open(shell.path("world.db")).unwrap().execute(damage, []).unwrap();
    let server = Server::start();
    for dest in ["copy.db".to_owned()].into_iter().chain(server.as_ref().map(Server::url)) {
        shell.fails(&format!("backup gone.db {dest}"), 1, "does not exist");
        shell.fails(&format!("backup world.db {dest}"), 1, r#"column key of "purse-09000"#);
        shell.fails(&format!("verify {dest}"), 1, "does not exist");
    }
    assert_eq!(shell.names(), ["world.db"]);
}

#[test]
fn a_store_that_lacks_its_last_byte_is_not_copied() {
    let shell = world_of_purses();
    let whole = shell.read("world.db");
    shell.write("world.db", &whole[..whole.len() - 1]);
    shell.fails("backup world.db copy.db", 1, "is damaged");
    assert_eq!(shell.names(), ["world.db"]);
}

#[test]
fn a_kill_leaves_nothing_that_passes_for_a_backup() {
    let shell = world_of_purses();
    // A kill that comes after the commit shows nothing, and is tried again.
    let has_been_cut_off = (0..20).any(|_| {
        let _ = fs::remove_file(shell.path("copy.db"));
        let mut backup = shell.command("backup world.db copy.db").spawn().unwrap();
        let journal = shell.path("copy.db-creating-journal");
        while !journal.exists() && backup.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        thread::sleep(Duration::from_millis(30));
        backup.kill().unwrap();
        backup.wait().unwrap();
        journal.exists()
    });
    assert!(has_been_cut_off);
    for name in shell.names().iter().filter(|name| name.starts_with("copy.db")) {
        shell.fails(&format!("verify {name}"), 1, "error: ");
    }
    assert_eq!(shell.succeeds("backup world.db copy.db"), "{\"copied\":12000}\n");
    assert!(!shell.names().concat().contains("creating"));
}
