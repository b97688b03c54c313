//! A primary with a real streaming standby: synchronous commits, restarts and failovers.

use std::thread;

use everstate::{
    place::Container,
    record::{Epoch, Record},
    store::{Checkpoint, Claim, Joining, Store},
};
use everstate_sql::{import, open, open_as_worker, open_read_only, open_to_mend};
use everstate_test_postgres::{PoolMode, Pooler, Server};

use crate::{
    calls::{all, assert_fails, save},
    eventually,
    operator::append,
    workers::LONG,
};

const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

fn start_synchronous_standby(primary: &Server) -> Server {
    let standby = primary.start_standby();
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.sql("SELECT pg_reload_conf()");
    eventually(|| primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync");
    standby
}

/// A URL with both servers, in this order.
fn both(first: &Server, second: &Server) -> String {
    first.url().replace("/postgres?", &format!(",127.0.0.1:{}/postgres?", second.port()))
}

/// The sole writer of one world, and a worker of another.
fn writer_and_worker(url: &str) -> [Box<dyn Store>; 2] {
    let mut worker = open_as_worker(&format!("{url}&world=shared")).unwrap();
    worker.join(&Joining::new("east", LONG)).unwrap();
    [open(url).unwrap(), worker]
}

/// The checkpoint with this number, which saves the record `a`.
fn checkpoint(number: u64) -> Checkpoint {
    let mut checkpoint = Checkpoint::default();
    (checkpoint.number, checkpoint.saves) = (number, vec![Record::new("a")]);
    checkpoint
}

fn versions(store: &mut dyn Store) -> Vec<u64> {
    all(store).iter().map(|record| record.version).collect()
}

#[test]
fn nothing_is_confirmed_while_the_synchronous_standby_is_away() {
    let Some(primary) = Server::start() else { return };
    let standby = start_synchronous_standby(&primary);
    let url = format!("{}&request_timeout=2", primary.url());
    let mut stores = writer_and_worker(&url);
    let mut claimant = open(&format!("{url}&world=claims")).unwrap();
    standby.crash();
    let causes = ["synchronous standby", "may or may not"];
    thread::scope(|scope| {
        for store in &mut stores {
            scope.spawn(|| {
                for _ in 0..2 {
                    assert_fails(store.commit(&checkpoint(1)), &causes);
                }
            });
        }
        assert_fails(claimant.claim(&[Claim::vacant("b")]), &causes);
        let imported = import(&format!("{url}&world=new"), &mut [].into_iter());
        assert_fails(imported, &causes);
    });

    standby.recover();
    for store in &mut stores {
        eventually(|| store.commit(&checkpoint(1)).is_ok());
        assert_eq!(versions(&mut **store), [1]);
    }
    assert_eq!(claimant.claim(&[Claim::vacant("b")]).unwrap(), [Epoch(1)]);
    primary.crash();
    standby.promote();
    for world in ["default", "shared"] {
        assert_eq!(standby.sql(&format!("SELECT version FROM everstate_{world}.records")), "1");
    }
}

#[test]
fn a_commit_whose_wait_for_the_standby_is_cancelled_is_not_confirmed() {
    let Some(primary) = Server::start() else { return };
    primary.sql("ALTER ROLE game SET client_min_messages = error");
    let standby = start_synchronous_standby(&primary);
    let mut writer = open(&primary.url()).unwrap();
    standby.crash();
    let commit = thread::spawn(move || (writer.commit(&checkpoint(1)), writer));
    eventually(|| {
        primary.sql(&format!("SELECT pg_cancel_backend(pid) {WAITING}"));
        commit.is_finished()
    });
    let (outcome, mut writer) = commit.join().unwrap();
    assert_fails(outcome, &["synchronous replication", "may or may not"]);

    standby.recover();
    writer.commit(&checkpoint(1)).unwrap();
    assert_eq!(versions(&mut *writer), [1]);
}

#[test]
fn a_failover_that_loses_only_unconfirmed_commits_stops_nobody() {
    let Some(primary) = Server::start() else { return };
    let standby = start_synchronous_standby(&primary);
    let mut stores = writer_and_worker(&format!("{}&request_timeout=2", both(&primary, &standby)));
    for store in &mut stores {
        store.commit(&checkpoint(1)).unwrap();
    }
    standby.crash();
    for store in &mut stores {
        assert_fails(store.commit(&checkpoint(2)), &["may or may not"]);
    }
    assert_eq!(primary.sql("SELECT version FROM everstate_default.records"), "2");

    primary.crash();
    standby.recover();
    standby.promote();
    for store in &mut stores {
        assert_eq!(versions(&mut **store), [1]);
        store.commit(&checkpoint(2)).unwrap();
        assert_eq!(versions(&mut **store), [2]);
    }
}

#[test]
fn a_worker_keeps_its_lease_while_the_synchronous_standby_is_away() {
    let Some(primary) = Server::start() else { return };
    let standby = start_synchronous_standby(&primary);
    let mut worker = open_as_worker(&primary.url()).unwrap();
    let mut heartbeat = worker.join(&Joining::new("east", LONG)).unwrap().unwrap();
    worker.lease(&[Container::root()]).unwrap();
    standby.crash();
    let commit = thread::spawn(move || worker.commit(&checkpoint(1)));
    eventually(|| primary.sql(&format!("SELECT count(*) {WAITING}")) == "1");
    assert_eq!(heartbeat.renew("").unwrap().workers[0].leases, [Container::root()]);
    assert!(!commit.is_finished());
    standby.recover();
    commit.join().unwrap().unwrap();
}

#[test]
fn writers_pass_the_standby_over_while_the_primary_restarts() {
    let Some(primary) = Server::start() else { return };
    let standby = primary.start_standby();
    let url = both(&primary, &standby);
    let mut writer = open(&url).unwrap();
    let mut worker = open_as_worker(&format!("{url}&world=shared")).unwrap();
    let mut heartbeat = worker.join(&Joining::new("east", LONG)).unwrap().unwrap();
    let mut stores = [&mut writer, &mut worker];
    for store in &mut stores {
        store.commit(&checkpoint(1)).unwrap();
    }
    let replayed = "SELECT count(*) FROM pg_tables WHERE tablename = 'records'";
    eventually(|| standby.sql(replayed) == "2");

    primary.crash();
    let causes = ["cannot be reached", &format!("{} is a standby", standby.port())];
    for store in &mut stores {
        assert_fails(store.commit(&checkpoint(2)), &causes);
    }
    assert_fails(heartbeat.renew(""), &causes);
    let mut reader = open_read_only(&url).unwrap();
    eventually(|| versions(&mut *reader) == [1]);

    primary.recover();
    for store in &mut stores {
        store.commit(&checkpoint(2)).unwrap();
        assert_eq!(versions(&mut ***store), [2]);
    }
    heartbeat.renew("").unwrap();
    let holds =
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'";
    eventually(|| primary.sql(holds) == "1");
}

#[test]
fn the_primary_is_found_behind_a_standby_in_the_url() {
    let Some(primary) = Server::start() else { return };
    let standby = primary.start_standby();
    let url = both(&standby, &primary);
    import(&url, &mut [Ok(Record::new("a"))].into_iter()).unwrap();
    append(&mut *open_to_mend(&url).unwrap(), "a", 1).unwrap();
    for mut store in writer_and_worker(&url) {
        save(&mut *store, [Record::new("b")]).unwrap();
    }
    assert_eq!(primary.sql("SELECT count(*) FROM everstate_default.records"), "2");
    assert_fails(open(&standby.url()), &["is a standby"]);
}

#[test]
fn a_connection_that_comes_to_lead_to_a_standby_counts_as_lost() {
    let Some(primary) = Server::start() else { return };
    let standby = primary.start_standby();
    let Some(pooler) = Pooler::start(&primary, PoolMode::Transaction, 5) else { return };
    let second = format!(",127.0.0.1:{}/postgres?", primary.port());
    let mut worker = open_as_worker(&pooler.url().replace("/postgres?", &second)).unwrap();
    let mut heartbeat = worker.join(&Joining::new("east", LONG)).unwrap().unwrap();
    worker.commit(&checkpoint(1)).unwrap();
    eventually(|| open_read_only(&standby.url()).is_ok());

    pooler.point_at(&standby);
    eventually(|| primary.sql_at(&pooler.url(), "SELECT pg_is_in_recovery()") == "t");
    heartbeat.renew("").unwrap();
    worker.commit(&checkpoint(2)).unwrap();
    assert_eq!(primary.sql("SELECT version FROM everstate_default.records"), "2");
}
