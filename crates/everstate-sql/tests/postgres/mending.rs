//! An operator beside writers that run, freeze and lose their connections.

use std::{thread, time::Duration};

use everstate::{
    record::Record,
    store::{Joining, StoreError},
};
use everstate_sql::{
    __private::{Presence, watch},
    open, open_as_worker, open_to_mend,
};
use everstate_test_postgres::{Link, Moment, Proxy, Server};

use crate::{
    calls::{assert_fails, holding, save},
    eventually,
    operator::{append, assert_only_mends, get, race},
};

#[test]
fn no_edit_and_no_save_is_lost_in_a_race_with_a_writer_or_a_worker() {
    let Some(server) = Server::start() else { return };
    race(&server.url(), &mut *open(&server.url()).unwrap());

    let url = format!("{}&world=shared", server.url());
    let mut worker = open_as_worker(&url).unwrap();
    worker.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
    race(&url, &mut *worker);
}

#[test]
fn an_operator_creates_nothing_and_only_mends() {
    let Some(server) = Server::start() else { return };
    for _ in 0..2 {
        assert_fails(open_to_mend(&server.url()), &["does not exist"]);
    }
    save(&mut *open(&server.url()).unwrap(), [Record::new("a")]).unwrap();
    assert_only_mends(&server.url());
}

#[test]
fn a_writer_without_its_hold_is_ended_only_for_a_record_that_it_held() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let (mut writer, mut operator) =
        (open(&proxy.url()).unwrap(), open_to_mend(&server.url()).unwrap());
    save(&mut *writer, ["offline", "online"].map(Record::new)).unwrap();
    writer.release(&["offline".into()]).unwrap();

    proxy.set(Link::Down);
    append(&mut *operator, "offline", 1).unwrap();
    proxy.set(Link::Up);
    save(&mut *writer, [Record::new("online")]).unwrap();

    proxy.set(Link::Down);
    while let Err(error) = append(&mut *operator, "online", 1) {
        assert!(matches!(error, StoreError::Held { .. }), "{error}");
    }
    proxy.set(Link::Up);
    let late = save(&mut *writer, [holding("online", "late")]);
    assert!(matches!(late, Err(StoreError::Stale { .. })), "{late:?}");
    assert_eq!(get(&mut *operator, "online").state, [1]);
}

#[test]
fn a_process_that_only_waits_for_the_hold_is_no_live_writer() {
    let Some(server) = Server::start() else { return };
    let proxy = Proxy::start(&server);
    let mut writer = open(&proxy.url()).unwrap();
    save(&mut *writer, [Record::new("a")]).unwrap();
    let locks = |condition: &str| {
        server.sql(&format!(
            "SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
            WHERE locktype = 'advisory' AND {condition}"
        ))
    };
    let key = locks("mode = 'ExclusiveLock'");
    proxy.set(Link::Down);
    server.sql("CREATE TABLE finished ()");

    // A joining worker shares the lock, and a writer that starts meanwhile waits for it.
    let lock_until_finished = |function: &str| {
        server.sql(&format!(
            "SET statement_timeout = '60s'; SELECT {function}({key});
            DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM finished) LOOP
                PERFORM pg_sleep(0.02);
            END LOOP; END $$"
        ))
    };
    let (presence, mended) = thread::scope(|scope| {
        scope.spawn(|| lock_until_finished("pg_advisory_lock_shared"));
        eventually(|| locks("mode = 'ShareLock' AND granted").contains(&key));
        scope.spawn(|| lock_until_finished("pg_advisory_lock"));
        eventually(|| locks("NOT granted") == key);
        let presence = watch(&server.url()).unwrap().server();
        let mended = append(&mut *open_to_mend(&server.url()).unwrap(), "a", 1);
        server.sql("INSERT INTO finished DEFAULT VALUES");
        (presence, mended)
    });
    assert_eq!(
        (presence.unwrap(), mended.err().map(|error| error.to_string())),
        (Presence::Nobody, None)
    );
}

#[test]
fn a_writer_keeps_what_it_holds_through_a_restart_of_the_database() {
    let Some(server) = Server::start() else { return };
    let mut writer = open(&server.url()).unwrap();
    save(&mut *writer, [Record::new("a")]).unwrap();
    server.crash();
    server.recover();
    let mut operator = open_to_mend(&server.url()).unwrap();
    assert_fails(append(&mut *operator, "a", 1), &["\"a\" is held by the running server"]);
    save(&mut *writer, [Record::new("a")]).unwrap();
}

#[test]
fn one_who_freezes_inside_a_commit_is_outwaited_and_commits_nothing() {
    let Some(server) = Server::start() else { return };
    for world in ["sole", "shared"] {
        let proxy = Proxy::start(&server);
        let url = format!("{}&world={world}&hold_timeout=2&request_timeout=600", proxy.url());
        let mut writer = if world == "sole" { open(&url) } else { open_as_worker(&url) }.unwrap();
        writer.join(&Joining::new("east", Duration::from_secs(3600))).unwrap();
        save(&mut *writer, [Record::new("a")]).unwrap();
        proxy.set_at(Moment::BeforeCommit, Link::Silent);
        let frozen = thread::spawn(move || save(&mut *writer, [holding("a", "late")]));
        while proxy.is_waiting() {
            thread::sleep(Duration::from_millis(10));
        }
        server.sql(&format!("UPDATE everstate_{world}.heartbeats SET expires_at = now()"));

        let mut operator = open_to_mend(&format!("{}&world={world}", server.url())).unwrap();
        append(&mut *operator, "a", 1).unwrap();
        proxy.set(Link::Up);
        let late = frozen.join().unwrap();
        assert!(matches!(late, Err(StoreError::Stale { .. } | StoreError::LeaseLost)), "{late:?}");
        assert_eq!(get(&mut *operator, "a").state, [1]);
    }
}

#[test]
fn an_operator_who_is_cut_off_holds_no_writer_up_and_edits_at_most_once() {
    let Some(server) = Server::start() else { return };
    let (proxy, mut writer) = (Proxy::start(&server), open(&server.url()).unwrap());
    save(&mut *writer, [Record::new("a")]).unwrap();
    writer.release(&["a".into()]).unwrap();

    let mut operator = open_to_mend(&format!("{}&request_timeout=1", proxy.url())).unwrap();
    for (moment, link, state) in
        [(Moment::BeforeCommit, Link::Silent, &[][..]), (Moment::AfterCommit, Link::Up, &[1])]
    {
        proxy.set_at(moment, link);
        assert_fails(append(&mut *operator, "a", 1), &["may or may not have been committed"]);
        save(&mut *writer, [Record::new("b")]).unwrap();
        assert_eq!(get(&mut *writer, "a").state, state);
        proxy.set(Link::Up);
    }
}
