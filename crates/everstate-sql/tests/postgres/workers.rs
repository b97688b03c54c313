//! Several workers on one world, with real threads, connections and time.

mod outages;
mod races;

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use everstate::{
    place::Container,
    record::Record,
    store::{Claim, Heartbeat, Joining, News, Select, Store, StoreError, conformance},
};
use everstate_sql::{import, open, open_as_worker, open_read_only};
use everstate_test_postgres::{Link, Proxy, Server};

use crate::{
    calls::{all, assert_fails, save},
    eventually,
};

/// No test lasts as long.
pub(crate) const LONG: Duration = Duration::from_secs(3600);

struct Worker {
    store: Box<dyn Store>,
    heartbeat: Box<dyn Heartbeat>,
    news: mpsc::Receiver<News>,
}

fn try_join(url: &str, name: &str, lease: Duration) -> Result<Worker, StoreError> {
    let mut store = open_as_worker(url)?;
    let (sender, news) = mpsc::channel();
    let mut joining = Joining::new(name, lease);
    joining.wake = Arc::new(move |news| _ = sender.send(news));
    let heartbeat = store.join(&joining)?.unwrap();
    Ok(Worker { store, heartbeat, news })
}

fn join(url: &str, name: &str) -> Worker {
    try_join(url, name, LONG).unwrap()
}

pub(crate) fn expire(server: &Server, name: &str) {
    server.sql(&format!(
        "SET search_path = everstate_default;
        UPDATE heartbeats SET expires_at = now() FROM workers WHERE id = worker AND name = '{name}'"
    ));
}

#[track_caller]
fn assert_lost<T>(outcome: Result<T, StoreError>) {
    let error = outcome.err();
    assert!(matches!(error, Some(StoreError::LeaseLost)), "{error:?}");
}

/// Runs the conformance suite for workers at a URL that leads to this server.
pub(crate) fn assert_conforms(server: &Server, url: &str) {
    conformance::workers::run(
        |name| open_as_worker(&format!("{url}&world={name}")),
        |name, time| {
            let time = format!("interval '{} ms'", time.as_millis());
            let sql = format!(
                "SET LOCAL search_path = everstate_{name};
                UPDATE heartbeats SET expires_at = expires_at - {time};
                UPDATE workers SET committed_at = committed_at - {time};
                UPDATE handovers SET added_at = added_at - {time}"
            );
            server.sql_at(url, &sql);
        },
    );
}

#[test]
fn conforms() {
    let Some(server) = Server::start() else { return };
    assert_conforms(&server, &server.url());
}

#[test]
fn a_store_only_reads_until_it_has_joined() {
    let Some(server) = Server::start() else { return };
    let mut store = open_as_worker(&server.url()).unwrap();
    assert_fails(save(&mut *store, [Record::new("a")]), &["before it has joined"]);
    assert_fails(store.lease(&[Container::root()]), &["before it has joined"]);
    save(&mut *open(&server.url()).unwrap(), [Record::new("b")]).unwrap();
    assert_eq!(store.count(Select::All).unwrap(), 1);
}

#[test]
fn a_lease_runs_out_by_the_servers_clock() {
    let Some(server) = Server::start() else { return };
    let mut worker = try_join(&server.url(), "a", Duration::from_millis(300)).unwrap();
    let mut reader = open_read_only(&server.url()).unwrap();
    eventually(|| reader.roster().unwrap().workers.is_empty());
    assert_lost(worker.heartbeat.renew(""));
    try_join(&server.url(), "a", Duration::MAX).unwrap().store.purge().unwrap();
}

#[test]
fn live_workers_keep_the_sole_writer_out_and_it_fences_dead_ones() {
    let Some(server) = Server::start() else { return };
    let mut worker = join(&server.url(), "north");
    assert_fails(open(&server.url()), &["live workers", "north"]);
    assert_fails(import(&server.url(), &mut [].into_iter()), &["live workers"]);
    save(&mut *worker.store, [Record::new("a")]).unwrap();

    expire(&server, "north");
    let mut writer = open(&server.url()).unwrap();
    assert_lost(save(&mut *worker.store, [Record::new("b")]));
    assert!(writer.join(&Joining::new("south", LONG)).unwrap().is_none());
    assert_eq!(all(&mut *writer).len(), 1);
}

#[test]
fn the_sole_writer_keeps_workers_out_and_they_fence_a_silent_one() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut writer = open(&proxy.url()).unwrap();
    let mut store = open_as_worker(&server.url()).unwrap();
    let joining = Joining::new("north", LONG);
    assert_fails(store.join(&joining), &["another writer"]);
    writer.claim(&[Claim::vacant("a")]).unwrap();

    proxy.set(Link::Down);
    eventually(|| store.join(&joining).is_ok());
    store.leave().unwrap();
    proxy.set(Link::Up);
    let late = save(&mut *writer, [Record::new("a")]);
    assert!(matches!(late, Err(StoreError::Stale { .. })), "{late:?}");
}

#[test]
fn a_worker_has_three_connections_until_it_is_dropped() {
    let Some(server) = Server::start() else { return };
    let mut worker = join(&server.url(), "a");
    save(&mut *worker.store, [Record::new("a")]).unwrap();
    let query = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'everstate'";
    eventually(|| server.sql(query).trim() == "3");
    drop(worker);
    eventually(|| server.sql(query).trim() == "0");
}

#[test]
fn saves_stay_in_their_pages_and_containers_are_read_by_index() {
    let Some(server) = Server::start() else { return };
    let records = Vec::from_iter((0..2000).map(|index| {
        let mut record = Record::new(index.to_string());
        record.container_id = if index < 10 { "rare" } else { "common" }.into();
        record
    }));
    let mut worker = join(&server.url(), "a");
    save(&mut *worker.store, records.clone()).unwrap();
    // These statistics tempt the planner to walk the primary key.
    server.sql("ANALYZE");
    save(&mut *worker.store, records[..10].to_vec()).unwrap();
    let rare = [Container::named("rare"), Container::named("empty")];
    assert_eq!(crate::calls::read(&mut *worker.store, Select::UnownedIn(&rare)).unwrap().len(), 10);
    drop(worker);
    let query = "SELECT n_tup_hot_upd, seq_tup_read, idx_tup_fetch < 100,
            (SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'records_by_container')
        FROM pg_stat_user_tables WHERE relname = 'records'";
    eventually(|| server.sql(query).trim() == "10|0|t|2");
}
