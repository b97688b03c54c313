//! A world of format version 1.

use std::{ops::ControlFlow, sync::Barrier, thread, time::Duration};

use everstate::store::{Joining, Select, Store, StoreError};
use everstate_sql::{import, open, open_as_worker, open_read_only, open_to_mend};
use everstate_test_postgres::Server;

use crate::{
    calls::{all, assert_fails, save},
    checksums::{chest, damaged_keys},
    eventually,
    first_release::pinned,
    operator::{append, get},
};

fn old_world() -> Option<Server> {
    let server = Server::start()?;
    server.restore(&String::from_utf8(pinned("postgres/v1/0.1.0.sql")).unwrap());
    Some(server)
}

fn sql(server: &Server, sql: &str) -> String {
    server.sql(&format!("SET search_path = everstate_default; {sql}"))
}

fn version(server: &Server) -> String {
    sql(server, "SELECT version FROM everstate_format")
}

fn join(url: &str, name: &str) -> Result<Box<dyn Store>, StoreError> {
    let mut worker = open_as_worker(url)?;
    worker.join(&Joining::new(name, Duration::from_secs(600)))?;
    Ok(worker)
}

#[test]
fn a_reader_changes_nothing_and_a_writer_upgrades_with_every_record_as_it_was() {
    let Some(server) = old_world() else { return };
    let (before, mut early) = (server.dump("default"), open_read_only(&server.url()).unwrap());
    let records = all(&mut *early);
    assert!(records.len() == 22 && all(&mut *open_as_worker(&server.url()).unwrap()) == records);
    assert!(server.dump("default") == before);

    assert!(all(&mut *open(&server.url()).unwrap()) == records);
    assert_eq!(version(&server), "2");
    sql(&server, "UPDATE records SET name = 'Ola' WHERE key = 'specimen'");
    assert_eq!(damaged_keys(&mut *early), ["specimen"]);
}

#[test]
fn an_upgrade_takes_every_row_of_a_large_world_or_none() {
    let Some(server) = old_world() else { return };
    sql(
        &server,
        "INSERT INTO records SELECT (jsonb_populate_record(records, jsonb_build_object('key', n))).*
            FROM generate_series(1, 9000) n, records WHERE key = 'player:bo';
        ALTER TABLE records ADD CONSTRAINT luck CHECK (key <> '999') NOT VALID",
    );
    let (before, records) =
        (server.dump("default"), all(&mut *open_read_only(&server.url()).unwrap()));
    assert_fails(open(&server.url()), &["cannot be upgraded", "luck"]);
    assert_fails(join(&server.url(), "north"), &["cannot be upgraded", "luck"]);
    assert!(server.dump("default") == before);

    sql(&server, "ALTER TABLE records DROP CONSTRAINT luck");
    assert_fails(
        import(&server.url(), &mut [Err(StoreError::backend("bad"))].into_iter()),
        &["bad"],
    );
    assert_eq!(version(&server), "1");
    assert!(records.len() > 9000 && all(&mut *open(&server.url()).unwrap()) == records);
}

#[test]
fn workers_that_join_during_an_upgrade_wait_for_it() {
    let Some(server) = old_world() else { return };
    // A reader keeps the upgrade waiting, for as long as the test likes.
    let mut reader = open_read_only(&server.url()).unwrap();
    let (records, start) = (all(&mut *reader), Barrier::new(4));
    let workers = thread::scope(|scope| {
        let threads = ["a", "b", "c"].map(|name| {
            let (url, start) = (server.url(), &start);
            scope.spawn(move || {
                start.wait();
                join(&url, name).unwrap()
            })
        });
        let mut obstruct = |_| {
            start.wait();
            let waiting = "SELECT count(*) FILTER (WHERE query LIKE 'ALTER TABLE%'),
                count(*) FILTER (WHERE query = 'ROLLBACK') FROM pg_stat_activity";
            eventually(|| server.sql(waiting) == "1|2");
            // A worker of the first release asks for this lock before it looks at the version.
            let hold = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'";
            assert_eq!(
                (&*server.sql(hold), &*sql(&server, "SELECT count(*) FROM workers")),
                ("2", "0")
            );
            ControlFlow::Break(())
        };
        reader.read(Select::All, &mut obstruct).unwrap();
        threads.map(|thread| thread.join().unwrap())
    });
    assert_eq!((version(&server), reader.roster().unwrap().workers.len()), ("2".into(), 3));
    for mut worker in workers {
        assert!(all(&mut *worker) == records);
    }
}

#[test]
fn no_world_is_upgraded_under_a_live_worker_of_the_first_release() {
    let Some(server) = old_world() else { return };
    sql(
        &server,
        "INSERT INTO workers VALUES (7, 'old', 0, 0);
        INSERT INTO heartbeats VALUES (7, now() + interval '1 hour', '')",
    );
    assert_fails(join(&server.url(), "new"), &["earlier release", "\"old\""]);
    assert!(matches!(join(&server.url(), "old"), Err(StoreError::NameTaken(_))));
    assert_fails(open(&server.url()), &["live workers"]);
    assert_eq!(version(&server), "1");

    sql(&server, "UPDATE heartbeats SET expires_at = now(); UPDATE writer SET token = 5");
    save(&mut *join(&server.url(), "new").unwrap(), [chest("new")]).unwrap();
    assert_eq!(
        sql(&server, "SELECT version, name, token FROM everstate_format, workers, writer"),
        "2|new|0"
    );
}

#[test]
fn a_mending_keeps_the_version_that_it_finds() {
    let Some(server) = old_world() else { return };
    let mut operator = open_to_mend(&server.url()).unwrap();
    let gone = get(&mut *operator, "player:bo");
    operator.mend(&[everstate::store::world_record(None)], &[gone]).unwrap();
    append(&mut *operator, "specimen", 1).unwrap();
    assert_eq!(version(&server), "1");

    let mut writer = open(&server.url()).unwrap();
    append(&mut *operator, "specimen", 2).unwrap();
    assert!(get(&mut *writer, "specimen").state.ends_with(&[1, 2]));
    assert_eq!(damaged_keys(&mut *writer), [""; 0]);
}
