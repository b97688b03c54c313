//! Worlds behind a real PgBouncer.

use std::{ops::ControlFlow, thread};

use everstate::{
    place::Container,
    record::Record,
    store::{Joining, Select, StoreError, conformance},
};
use everstate_sql::{import, open, open_as_worker, open_read_only, open_to_mend};
use everstate_test_postgres::{Link, Moment, PoolMode, Pooler, Proxy, Server};

use crate::{
    calls::{all, assert_fails, holding, save},
    eventually,
    operator::{append, get, race},
    workers::{LONG, assert_conforms, expire},
};

/// What a client would find on the server connection that it is given. PgBouncer itself makes the first
/// settings that this passes over, and each transaction starts the others anew.
const LEFTOVERS: &str = "SELECT pg_backend_pid(), concat_ws(',',
    (SELECT string_agg(name, ',') FROM pg_settings WHERE source = 'session'
        AND name <> ALL ('{application_name,client_encoding,DateStyle,TimeZone}')
        AND name <> ALL ('{transaction_isolation,transaction_read_only}')),
    (SELECT string_agg('lock', ',') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    (SELECT string_agg(channel, ',') FROM pg_listening_channels() channel),
    (SELECT string_agg(statement, ',') FROM pg_prepared_statements))";

#[test]
fn two_worlds_that_share_a_pool_never_reach_each_other() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 3) else { return };
    let worlds =
        ["north", "so%22uth'"].map(|name| (name, format!("{}&world={name}", pooler.url())));
    let mut writers = worlds.each_ref().map(|(_, url)| open(url).unwrap());
    let mut readers = worlds.each_ref().map(|(_, url)| open_read_only(url).unwrap());
    // Each writer's hold has one of the three server connections, so all the rest shares one.
    for round in 1..=3 {
        for (index, (name, _)) in worlds.iter().enumerate() {
            let records = (0..1500).map(|key| Ok(holding(&format!("{round} {key}"), *name)));
            writers[index].import(&mut records.into_iter()).unwrap();
        }
        for (index, (name, _)) in worlds.iter().enumerate() {
            let records = all(&mut *readers[index]);
            assert_eq!(records.len(), round * 1500);
            assert!(records.iter().all(|record| record.state == name.as_bytes()));
            assert_eq!(get(&mut *readers[index], "1 0").state, name.as_bytes());
        }
    }
    assert_eq!(
        server.sql("SELECT DISTINCT encode(state, 'escape') FROM everstate_north.records"),
        "north"
    );
}

#[test]
fn nothing_is_left_on_a_pooled_connection() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 2) else { return };
    let url = pooler.url();
    let assert_clean = || {
        // The pooler takes its two connections in turn.
        let mut seen = Vec::new();
        eventually(|| {
            let line = server.sql_at(&url, LEFTOVERS);
            let (process, leftovers) = line.split_once('|').unwrap();
            assert_eq!(leftovers, "");
            seen.push(process.to_owned());
            seen.iter().any(|other| other != process)
        });
    };
    import(&url, &mut [Ok(Record::new("a"))].into_iter()).unwrap();
    let mut writer = open(&url).unwrap();
    save(&mut *writer, [Record::new("b")]).unwrap();
    assert_fails(save(&mut *writer, [Record::new("")]), &[]);
    drop(writer);
    let mut operator = open_to_mend(&url).unwrap();
    append(&mut *operator, "a", 1).unwrap();
    operator.read(Select::All, &mut |_| ControlFlow::Break(())).unwrap();
    assert_clean();

    let mut worker = open_as_worker(&url).unwrap();
    let mut heartbeat = worker.join(&Joining::new("east", LONG)).unwrap().unwrap();
    worker.lease(&[Container::root()]).unwrap();
    save(&mut *worker, [Record::new("c")]).unwrap();
    heartbeat.renew("").unwrap();
    assert_clean();
}

#[test]
fn what_another_client_left_on_a_pooled_connection_changes_nothing() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 1) else { return };
    import(&format!("{}&world=other", server.url()), &mut [].into_iter()).unwrap();
    let mut worker = open_as_worker(&pooler.url()).unwrap();
    worker.join(&Joining::new("east", LONG)).unwrap();
    server.sql(
        "ALTER TABLE everstate_default.records
         ADD COLUMN durability text DEFAULT current_setting('synchronous_commit')",
    );
    server.sql_at(&pooler.url(), "SET search_path = everstate_other; SET synchronous_commit = off");
    save(&mut *worker, [Record::new("a")]).unwrap();
    assert_eq!(worker.count(Select::All).unwrap(), 1);
    assert_eq!(server.sql("SELECT durability FROM everstate_default.records"), "on");
}

#[test]
fn a_writer_conforms_behind_a_pooler() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 5) else { return };
    conformance::run(|name| open(&format!("{}&world={name}", pooler.url())));
    race(&pooler.url(), &mut *open(&pooler.url()).unwrap());
}

#[test]
fn workers_conform_and_are_woken_behind_a_pooler() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 5) else { return };
    assert_conforms(&server, &pooler.url());
}

#[test]
fn a_pooled_writer_keeps_others_out_and_holds_no_vacuum_back() {
    let Some(server) = Server::start() else { return };
    for mode in [PoolMode::Session, PoolMode::Transaction] {
        let Some(pooler) = Pooler::start(&server, mode, 5) else { return };
        let mut writer = open(&format!("{}&hold_timeout=3", pooler.url())).unwrap();
        // Each refusal takes a second, so together they outlast a hold that is not renewed.
        for url in [pooler.url(), server.url(), pooler.url(), server.url()] {
            assert_fails(open(&url), &["another writer"]);
        }
        // The second time, the hold is taken for a writer that has a token to check.
        let holder = "FROM pg_stat_activity WHERE state = 'idle in transaction'";
        server.sql(&format!("SELECT pg_terminate_backend(pid, 30000) {holder}"));
        let burden = format!(
            "SELECT backend_xmin, backend_xid, (SELECT string_agg(locktype, ',' ORDER BY locktype)
                FROM pg_locks WHERE pg_locks.pid = pg_stat_activity.pid) {holder} AND query = ''
            OR query LIKE 'ROLLBACK TO%' AND state = 'idle in transaction'"
        );
        eventually(|| server.sql(&burden) == "||advisory,virtualxid");
        save(&mut *writer, [Record::new("a")]).unwrap();
        drop(writer);
        assert_eq!(server.sql("SELECT token FROM everstate_default.writer"), "0");
        assert_eq!(all(&mut *open(&server.url()).unwrap()).len(), 1);
    }
}

#[test]
fn one_who_freezes_inside_a_commit_behind_a_pooler_is_replaced() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 5) else { return };
    for is_worker in [false, true] {
        let proxy = Proxy::start_before(&pooler);
        let url = format!("{}&hold_timeout=2&request_timeout=600", proxy.url());
        let mut old = if is_worker { open_as_worker(&url) } else { open(&url) }.unwrap();
        old.join(&Joining::new("east", LONG)).unwrap();
        save(&mut *old, [holding("a", "first")]).unwrap();
        proxy.set_at(Moment::BeforeCommit, Link::Silent);
        let frozen = thread::spawn(move || save(&mut *old, [holding("a", "late")]));
        eventually(|| !proxy.is_waiting());
        expire(&server, "east");

        let mut new = None;
        eventually(|| open(&pooler.url()).map(|store| new = Some(store)).is_ok());
        proxy.set(Link::Up);
        let late = frozen.join().unwrap();
        assert!(matches!(late, Err(StoreError::Stale { .. } | StoreError::LeaseLost)), "{late:?}");
        assert_eq!(get(&mut *new.unwrap(), "a").state, b"first");
    }
}

#[test]
fn a_pooler_that_cannot_serve_a_world_is_named() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Statement, 5) else { return };
    assert_fails(open(&pooler.url()), &["statement pooling"]);
    assert_fails(open_read_only(&pooler.url()), &["statement pooling"]);

    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 1) else { return };
    let url = format!("{}&connect_timeout=3", pooler.url());
    assert_fails(open(&url), &["pooler has no free connection"]);
    assert_eq!(server.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'ever%'"), "0");
}

#[test]
fn a_pooled_writer_outlasts_a_restart_of_the_database() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = Pooler::start(&server, PoolMode::Transaction, 5) else { return };
    let mut writer = open(&pooler.url()).unwrap();
    save(&mut *writer, [Record::new("a")]).unwrap();
    server.crash();
    server.recover();
    eventually(|| save(&mut *writer, [Record::new("a")]).is_ok());
    assert_eq!(get(&mut *writer, "a").version, 2);
    eventually(|| server.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == "1");
    assert_fails(open(&server.url()), &["another writer"]);
}
