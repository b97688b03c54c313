//! One writer at a time, and none after it has been replaced.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    thread,
};

use everstate::{
    record::{Epoch, Record},
    store::{Claim, Store, StoreError},
};
use everstate_sql::{import, open};
use everstate_test_postgres::{Link, Moment, Proxy, Server};

use crate::{
    calls::{all, assert_fails, holding, save},
    eventually,
};

const CHILD_STORE: &str = "EVERSTATE_TEST_CHILD_STORE";

/// The server's processes that have an advisory lock.
fn lockers(server: &Server) -> String {
    server
        .sql("SELECT DISTINCT pid FROM pg_locks WHERE locktype = 'advisory' AND granted ORDER BY 1")
}

#[track_caller]
fn assert_fenced(store: &mut dyn Store) {
    let mut late = Record::new("a");
    late.epoch = Epoch(99);
    for outcome in [
        save(store, [late.clone()]),
        store.claim(&[Claim::vacant("b")]).map(drop),
        store.import(&mut [Ok(late)].into_iter()).map(drop),
        store.purge(),
    ] {
        assert!(matches!(outcome, Err(StoreError::Stale { .. })), "{outcome:?}");
    }
}

#[test]
fn an_idle_writer_keeps_others_out_until_it_is_dropped() {
    let Some(server) = Server::start() else { return };
    let mut first = open(&format!("{}&hold_timeout=3", server.url())).unwrap();
    // Each refusal takes a second, so together they outlast a hold that is not renewed.
    for _ in 0..3 {
        assert_fails(open(&server.url()), &["another writer"]);
    }
    assert_fails(import(&server.url(), &mut [].into_iter()), &["another writer"]);
    save(&mut *first, [Record::new("a")]).unwrap();
    drop(first);
    assert_eq!(all(&mut *open(&server.url()).unwrap()).len(), 1);
}

#[test]
fn a_writer_takes_its_hold_again_after_a_restart_with_no_call() {
    let Some(server) = Server::start() else { return };
    let mut first = open(&server.url()).unwrap();
    server.crash();
    server.recover();
    eventually(|| !lockers(&server).is_empty());
    assert_fails(open(&server.url()), &["another writer"]);
    save(&mut *first, [Record::new("a")]).unwrap();
}

#[test]
fn a_replaced_writer_commits_nothing_and_holds_nobody_up() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut old = open(&proxy.url()).unwrap();
    proxy.set(Link::Down);
    let mut new = open(&server.url()).unwrap();
    proxy.set(Link::Up);
    assert_fenced(&mut *old);
    save(&mut *new, [holding("a", "new")]).unwrap();

    drop(new);
    assert_fenced(&mut *old);
    let [record] = all(&mut *open(&server.url()).unwrap()).try_into().unwrap();
    assert_eq!((&*record.state, record.version), (&b"new"[..], 1));
}

#[test]
fn a_writer_that_freezes_inside_a_commit_is_replaced() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut old = open(&format!("{}&hold_timeout=2&request_timeout=600", proxy.url())).unwrap();
    proxy.set_at(Moment::BeforeCommit, Link::Silent);
    let frozen = thread::spawn(move || save(&mut *old, [holding("a", "old")]));
    eventually(|| !proxy.is_waiting());

    let mut new = None;
    eventually(|| open(&server.url()).map(|store| new = Some(store)).is_ok());
    let mut new = new.unwrap();
    proxy.set(Link::Up);
    assert!(matches!(frozen.join().unwrap(), Err(StoreError::Stale { .. })));
    assert_eq!(all(&mut *new), []);
}

#[test]
fn a_writer_stops_if_the_database_has_gone_back_or_the_world_was_made_again() {
    let Some(server) = Server::start() else { return };
    let mut store = open(&server.url()).unwrap();
    save(&mut *store, [Record::new("a")]).unwrap();
    server.sql("UPDATE everstate_default.writer SET writes = writes - 1");
    assert_fenced(&mut *store);
    drop(store);

    let proxy = Proxy::start(&server);
    let mut old = open(&format!("{}&world=w", proxy.url())).unwrap();
    proxy.set(Link::Down);
    server.sql("DROP SCHEMA everstate_w CASCADE");
    drop(open(&format!("{}&world=w", server.url())).unwrap());
    proxy.set(Link::Up);
    assert_fenced(&mut *old);
}

#[test]
fn a_killed_writer_leaves_whole_checkpoints_and_no_hold() {
    if let Ok(url) = env::var(CHILD_STORE) {
        let mut store = open(&url).unwrap();
        let start = all(&mut *store).first().map_or(0, |record| record.version);
        for count in start + 1..start + 100_000 {
            save(&mut *store, ["a", "b"].map(|key| holding(key, count.to_le_bytes()))).unwrap();
            println!("\ncommitted {count}");
        }
        return;
    }
    let Some(server) = Server::start() else { return };
    for commits in [0, 5, 30] {
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        // So long a hold would outlast the test, were it waited for.
        child.env(CHILD_STORE, format!("{}&hold_timeout=3600", server.url()));
        let mut child = child.stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut counts =
            lines.filter_map(|line| line.ok()?.strip_prefix("committed ")?.parse().ok());
        let durable = counts.nth(commits);
        child.kill().unwrap();
        child.wait().unwrap();

        let [a, b] = all(&mut *open(&server.url()).unwrap()).try_into().unwrap();
        assert!(a.version >= counts.last().or(durable).unwrap());
        assert_eq!([a.state, b.state], [a.version.to_le_bytes(); 2]);
    }
}
