//! Workers that freeze, lose their connections, or see the server restart.

use std::{thread, time::Duration};

use everstate::{
    place::Container,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Joining, News, Store},
};
use everstate_sql::{open, open_as_worker};
use everstate_test_postgres::{Link, Moment, Proxy, Server};

use super::{LONG, assert_lost, eventually, expire, join, try_join};
use crate::calls::{all, assert_fails, save};

const MOMENTS: [Moment; 2] = [Moment::BeforeCommit, Moment::AfterCommit];

fn versions(store: &mut dyn Store) -> Vec<u64> {
    all(store).iter().map(|record| record.version).collect()
}

#[test]
fn a_write_that_is_cut_at_its_commit_takes_effect_once() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    for moment in MOMENTS {
        let mut store = open_as_worker(&format!("{}&world={moment:?}", proxy.url())).unwrap();
        proxy.set_at(moment, Link::Up);
        store.join(&Joining::new("a", LONG)).unwrap();
        assert!(!proxy.is_waiting());
        for (number, version) in [(0, 1), (0, 3), (1, 5), (3, 7)] {
            let mut checkpoint = Checkpoint::default();
            (checkpoint.number, checkpoint.saves) = (number, vec![Record::new("a")]);
            proxy.set_at(moment, Link::Up);
            store.commit(&checkpoint).unwrap();
            assert!(!proxy.is_waiting());
            assert_eq!(versions(&mut *store), [version]);

            checkpoint.number += number.min(1);
            proxy.set_at(moment, Link::Down);
            assert_fails(store.commit(&checkpoint), &["may or may not"]);
            proxy.set(Link::Up);
            store.lease(&[Container::root()]).unwrap();
            store.commit(&checkpoint).unwrap();
            assert_eq!(versions(&mut *store), [version + 1]);
        }
        proxy.set_at(moment, Link::Up);
        assert_eq!(store.claim(&[Claim::vacant("b")]).unwrap(), [Epoch(1)]);
        proxy.set_at(moment, Link::Down);
        assert_fails(store.claim(&[Claim::vacant("b")]), &["may or may not"]);
        proxy.set(Link::Up);
        assert_eq!(store.claim(&[Claim::vacant("b")]).unwrap(), [Epoch(2)]);
    }
}

#[test]
fn a_join_that_was_cut_does_not_keep_its_own_name() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut store = open_as_worker(&proxy.url()).unwrap();
    proxy.set_at(Moment::AfterCommit, Link::Down);
    assert!(store.join(&Joining::new("a", LONG)).is_err());
    proxy.set(Link::Up);
    let mut heartbeat = store.join(&Joining::new("a", LONG)).unwrap().unwrap();
    assert_eq!(heartbeat.renew("").unwrap().workers.len(), 1);
}

#[test]
fn a_transaction_that_froze_is_ended_once_its_lease_has_run_out() {
    let Some(server) = Server::start() else { return };
    let mut heir = join(&server.url(), "heir");
    let root = [Container::root()];
    for way in ["lease", "claim", "name", "sole writer"] {
        let proxy = Proxy::start(&server);
        let mut frozen = join(&proxy.url(), "frozen");
        frozen.store.lease(&root).unwrap();
        proxy.set_at(Moment::BeforeCommit, Link::Silent);
        let commit = thread::spawn(move || (save(&mut *frozen.store, [Record::new(way)]), frozen));
        eventually(|| !proxy.is_waiting());
        if way == "lease" {
            assert_eq!(heir.store.lease(&root).unwrap(), [Some("frozen".into())]);
        }

        expire(&server, "frozen");
        match way {
            "lease" => assert_eq!(heir.store.lease(&root).unwrap(), [None]),
            "claim" => assert_eq!(heir.store.claim(&[Claim::vacant(way)]).unwrap(), [Epoch(1)]),
            "name" => join(&server.url(), "frozen").store.leave().unwrap(),
            _ => drop((heir.store.leave(), open(&server.url()).unwrap())),
        }
        proxy.set(Link::Up);
        let (outcome, mut frozen) = commit.join().unwrap();
        assert_lost(outcome);
        assert_lost(frozen.heartbeat.renew(""));
        assert_eq!(all(&mut *heir.store), []);
    }
}

#[test]
fn a_heartbeat_goes_on_while_a_commit_is_stuck() {
    let Some(server) = Server::start() else { return };
    let mut worker = join(&server.url(), "a");
    server.sql(
        "CREATE TABLE public.go ();
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN
            WHILE NOT EXISTS (SELECT FROM public.go) LOOP PERFORM pg_sleep(0.05); END LOOP;
            RETURN NEW; END';
        CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON everstate_default.records
            INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()",
    );
    let commit = thread::spawn(move || save(&mut *worker.store, [Record::new("a")]));
    let sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually(|| server.sql(sleepers).trim() == "1");
    assert_eq!(worker.heartbeat.renew("busy").unwrap().workers[0].note, "busy");
    assert!(!commit.is_finished());
    server.sql("INSERT INTO public.go DEFAULT VALUES");
    commit.join().unwrap().unwrap();
}

#[test]
fn a_heartbeat_gives_up_on_a_silent_network_by_the_lease() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut worker = try_join(&proxy.url(), "a", Duration::from_secs(2)).unwrap();
    proxy.set(Link::Silent);
    assert_fails(worker.heartbeat.renew(""), &["no answer in 1 s"]);
    proxy.set(Link::Down);
}

#[test]
fn workers_outlast_a_restart_and_are_woken_after_it() {
    let Some(server) = Server::start() else { return };
    let [mut a, mut b] = ["a", "b"].map(|name| join(&server.url(), name));
    a.store.lease(&[Container::root()]).unwrap();
    server.crash();
    assert_fails(a.heartbeat.renew(""), &["cannot be reached"]);
    assert_fails(save(&mut *a.store, [Record::new("a")]), &["cannot be reached"]);
    server.recover();

    let hear = || b.news.recv_timeout(Duration::from_secs(30)).unwrap();
    assert_eq!([hear(), hear()], [News::Leases, News::Handover]);
    assert_eq!(b.heartbeat.renew("").unwrap().workers[0].leases, [Container::root()]);
    let mut gift = Checkpoint::default();
    gift.released_leases.push((Container::root(), Some("b".into())));
    a.store.commit(&gift).unwrap();
    assert_eq!(hear(), News::Leases);
    assert_eq!(a.heartbeat.renew("").unwrap().workers[1].leases, [Container::root()]);
}

#[test]
fn a_worker_whose_commits_were_lost_gives_up_its_leases() {
    let Some(server) = Server::start() else { return };
    let mut worker = join(&server.url(), "a");
    save(&mut *worker.store, [Record::new("a")]).unwrap();
    server.sql(
        "SET search_path = everstate_default; UPDATE workers SET writes = 0; DELETE FROM records",
    );
    assert_lost(save(&mut *worker.store, [Record::new("b")]));
    assert_lost(worker.heartbeat.renew(""));
    worker.store.join(&Joining::new("a", LONG)).unwrap();
    assert_eq!(all(&mut *worker.store), []);
}

#[test]
fn a_large_checkpoint_takes_few_round_trips() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut worker = join(&proxy.url(), "a");
    let records = (0..2000).map(|index| Record::new(index.to_string()));
    save(&mut *worker.store, records.clone()).unwrap();
    let before = proxy.round_trips();
    save(&mut *worker.store, records).unwrap();
    assert!(proxy.round_trips() - before <= 9, "{}", proxy.round_trips() - before);
}
