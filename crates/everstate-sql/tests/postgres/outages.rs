//! A server that restarts, and a network that fails at the worst moment.

use std::ops::ControlFlow;

use everstate::{
    record::{Epoch, Record},
    store::{Claim, Select, Store},
};
use everstate_sql::{import, open, open_read_only};
use everstate_test_postgres::{Link, Moment, Proxy, Server};

use crate::calls::{all, assert_fails, holding, read, save};

const MOMENTS: [Moment; 2] = [Moment::BeforeCommit, Moment::AfterCommit];

fn versions(store: &mut dyn Store) -> Vec<u64> {
    all(store).iter().map(|record| record.version).collect()
}

#[test]
fn a_restart_loses_nothing_and_needs_no_new_store() {
    let Some(server) = Server::start() else { return };
    let mut writer = open(&server.url()).unwrap();
    let mut reader = open_read_only(&server.url()).unwrap();
    save(&mut *writer, [Record::new("a")]).unwrap();
    server.crash();
    server.recover();
    assert_eq!(versions(&mut *reader), [1]);
    save(&mut *writer, [Record::new("a")]).unwrap();

    server.crash();
    assert_fails(save(&mut *writer, [Record::new("a")]), &["cannot be reached"]);
    assert_fails(read(&mut *reader, Select::All), &["cannot be reached"]);
    server.recover();
    save(&mut *writer, [Record::new("a")]).unwrap();
    assert_eq!(versions(&mut *reader), [3]);
}

#[test]
fn a_write_that_is_cut_at_its_commit_is_settled_within_the_call() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    for moment in MOMENTS {
        proxy.set_at(moment, Link::Up);
        let mut store = open(&format!("{}&world={moment:?}", proxy.url())).unwrap();
        assert!(!proxy.is_waiting());
        for count in 1..3 {
            proxy.set_at(moment, Link::Up);
            save(&mut *store, [Record::new("a")]).unwrap();
            assert!(!proxy.is_waiting());
            assert_eq!(versions(&mut *store), [count]);
        }
        let record = all(&mut *store).remove(0);
        proxy.set_at(moment, Link::Up);
        let epochs = store.claim(&[Claim::record(&record), Claim::vacant("b")]).unwrap();
        assert!(!proxy.is_waiting());
        assert_eq!(epochs, [Epoch(2), Epoch(1)]);
        assert_eq!(store.claim(&[Claim::vacant("b")]).unwrap(), [Epoch(2)]);
    }
}

#[test]
fn a_write_that_could_not_be_settled_takes_effect_once_when_it_is_repeated() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    for moment in MOMENTS {
        let mut store = open(&format!("{}&world={moment:?}", proxy.url())).unwrap();
        let mut record = Record::new("a");
        record.position[0] = f32::NAN;
        proxy.set_at(moment, Link::Down);
        for _ in 0..2 {
            assert_fails(save(&mut *store, [record.clone()]), &["may or may not"]);
        }
        proxy.set(Link::Up);
        // A session may purge or claim between two attempts at a commit.
        store.purge().unwrap();
        store.claim(&[Claim::vacant("player")]).unwrap();
        for count in 1..3 {
            save(&mut *store, [record.clone()]).unwrap();
            assert_eq!(versions(&mut *store), [count]);
        }

        proxy.set_at(moment, Link::Down);
        assert_fails(store.claim(&[Claim::vacant("b")]), &["may or may not"]);
        proxy.set(Link::Up);
        for epoch in 1..3 {
            assert_eq!(store.claim(&[Claim::vacant("b")]).unwrap(), [Epoch(epoch)]);
        }
    }
}

#[test]
fn another_checkpoint_is_not_taken_for_the_repeat() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut store = open(&proxy.url()).unwrap();
    proxy.set_at(Moment::AfterCommit, Link::Down);
    save(&mut *store, [holding("a", "first")]).unwrap_err();
    proxy.set(Link::Up);
    for (state, version) in [("second", 2), ("first", 3)] {
        save(&mut *store, [holding("a", state)]).unwrap();
        let stored = all(&mut *store).remove(0);
        assert_eq!((&*stored.state, stored.version), (state.as_bytes(), version));
    }
}

#[test]
fn an_import_that_is_cut_says_what_became_of_it() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let stored =
        || open_read_only(&server.url()).map_or(Vec::new(), |mut store| versions(&mut *store));
    // The first round creates the world, and the second finds it.
    for (before, after) in [(vec![], [1]), (vec![1], [2])] {
        proxy.set_at(Moment::BeforeCommit, Link::Up);
        let cut = import(&proxy.url(), &mut [Ok(Record::new("a"))].into_iter());
        assert_fails(cut, &["has none of it"]);
        assert_eq!(stored(), before);

        proxy.set_at(Moment::AfterCommit, Link::Up);
        let counts = import(&proxy.url(), &mut [Ok(Record::new("a"))].into_iter()).unwrap();
        assert!(!proxy.is_waiting());
        assert_eq!((counts.imported, stored()), (1, after.to_vec()));
    }
}

#[test]
fn an_import_that_the_server_ends_gives_the_servers_reason() {
    let Some(server) = Server::start() else { return };
    let importer = "FROM pg_stat_activity WHERE state = 'idle in transaction'";
    let mut records = [Ok(Record::new("a"))].into_iter().inspect(|_| {
        server.sql(&format!("SELECT pg_terminate_backend(pid, 30000) {importer}"));
    });
    assert_fails(import(&server.url(), &mut records), &["has none of it", "administrator command"]);
}

#[test]
fn a_read_that_is_cut_fails_and_shows_no_record_twice() {
    let Some(server) = Server::start() else { return };
    import(&server.url(), &mut (0..3000).map(|index| Ok(Record::new(index.to_string())))).unwrap();
    let proxy = Proxy::start(&server);
    let mut reader = open_read_only(&proxy.url()).unwrap();
    let mut keys = Vec::new();
    let outcome = reader.read(Select::All, &mut |record| {
        if keys.is_empty() {
            proxy.set(Link::Up);
        }
        keys.push(record.key);
        ControlFlow::Continue(())
    });
    assert_fails(outcome, &["lost its connection"]);
    assert!(keys.is_sorted_by(|a, b| a < b));
    assert_eq!(all(&mut *reader).len(), 3000);
}

#[test]
fn a_silent_network_is_given_up_on_and_a_lock_left_behind_it_is_no_obstacle() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut store = open(&format!("{}&request_timeout=4", proxy.url())).unwrap();
    // The server keeps that transaction open, with the writer's row locked.
    proxy.set_at(Moment::BeforeCommit, Link::Rerouted);
    save(&mut *store, [Record::new("a")]).unwrap();
    assert!(!proxy.is_waiting());
    assert_eq!(versions(&mut *store), [1]);

    proxy.set(Link::Silent);
    let url = format!("{}&connect_timeout=1", proxy.url());
    assert_fails(open_read_only(&url), &["cannot be reached", "no answer in 1 s"]);
    proxy.set(Link::Down);
}
