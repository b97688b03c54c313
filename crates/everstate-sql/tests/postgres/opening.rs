//! Creating a world, finding one, and refusing what is not one.

use std::{sync::Barrier, thread};

use everstate::{record::Record, store::StoreError};
use everstate_sql::{PostgresStore, file_path, import, open, open_read_only};
use everstate_test_postgres::{Link, Proxy, Server};

use crate::calls::{all, assert_fails, holding, save};

fn schemas(server: &Server) -> String {
    server.sql("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'everstate%' ORDER BY 1")
}

#[test]
fn of_those_that_start_together_one_writes_each_world() {
    let Some(server) = Server::start() else { return };
    let worlds = ["a", "b", "a", "b", "a", "b"];
    let start = Barrier::new(worlds.len());
    let race = |world| {
        start.wait();
        open(&format!("{}&world={world}", server.url()))
    };
    let outcomes = thread::scope(|scope| {
        worlds.map(|world| scope.spawn(move || race(world))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(outcomes.iter().flatten().count(), 2);
    for (world, outcome) in worlds.into_iter().zip(outcomes) {
        match outcome {
            Ok(mut store) => save(&mut *store, [Record::new(world)]).unwrap(),
            refused => drop(assert_fails(refused, &["another writer"])),
        }
    }
    for world in ["a", "b"] {
        assert_eq!(server.sql(&format!("SELECT key FROM everstate_{world}.records")), world);
    }
}

#[test]
fn a_world_can_have_any_name() {
    let Some(server) = Server::start() else { return };
    let worlds =
        ["north", "North", "a%22;%20DROP%20TABLE%20x;--'", "$user,%C3%A9", &"w".repeat(53)];
    let urls = worlds.map(|world| format!("{}&world={world}", server.url()));
    for url in &urls {
        save(&mut *open(url).unwrap(), [holding("a", &**url)]).unwrap();
    }
    for url in &urls {
        assert_eq!(all(&mut *open_read_only(url).unwrap())[0].state, url.as_bytes());
        assert_eq!(file_path(url), None);
    }
    assert!(schemas(&server).contains("everstate_a\"; DROP TABLE x;--'"));
}

#[test]
fn neither_a_reader_nor_a_failed_import_creates_anything() {
    let Some(server) = Server::start() else { return };
    assert_fails(open_read_only(&server.url()), &["\"default\"", "does not exist"]);
    let good = (0..5000).map(|index| Ok(Record::new(index.to_string())));
    let mut records = good.chain([Err(StoreError::backend("a bad line"))]);
    assert_eq!(assert_fails(import(&server.url(), &mut records), &[]), "a bad line");
    assert_eq!(schemas(&server), "");

    import(&server.url(), &mut [].into_iter()).unwrap();
    assert_eq!(all(&mut *open_read_only(&server.url()).unwrap()), []);
}

#[test]
fn what_this_build_cannot_use_is_refused_and_left_alone() {
    let Some(server) = Server::start() else { return };
    let reset = "DROP SCHEMA everstate_default CASCADE; CREATE SCHEMA everstate_default;";
    for (change, cause) in [
        ("UPDATE everstate_format SET version = 3", "newer build"),
        ("UPDATE everstate_format SET version = 0", "damaged"),
        ("DELETE FROM everstate_format", "damaged"),
        ("DROP TABLE vacant_keys", "no table vacant_keys"),
        ("DROP TABLE everstate_format", "another program"),
        ("ALTER TABLE everstate_format RENAME version TO other", "another program"),
    ] {
        save(&mut *open(&server.url()).unwrap(), [Record::new("a")]).unwrap();
        server.sql(&format!("SET search_path = everstate_default; {change}"));
        let contents = "SELECT *, (SELECT count(*) FROM pg_class)
            FROM everstate_default.writer, everstate_default.records";
        let before = server.sql(contents);
        assert_fails(open(&server.url()), &[cause]);
        assert_fails(open_read_only(&server.url()), &[cause]);
        assert_fails(import(&server.url(), &mut [Ok(Record::new("b"))].into_iter()), &[cause]);
        assert_eq!(server.sql(contents), before);
        server.sql(reset);
    }
    server.sql("CREATE DATABASE latin TEMPLATE template0 ENCODING LATIN1");
    assert_fails(open(&format!("{}&dbname=latin", server.url())), &["LATIN1", "UTF8"]);
}

#[test]
fn a_role_needs_only_a_schema_of_its_own() {
    let Some(server) = Server::start() else { return };
    server.sql("CREATE ROLE modest LOGIN PASSWORD 'p@ss/word'");
    let url = format!("{}&user=modest&password=p%40ss%2Fword", server.url());
    assert_fails(open(&url), &["permission denied"]);
    server.sql("CREATE SCHEMA everstate_default AUTHORIZATION modest");
    save(&mut *open(&url).unwrap(), [Record::new("a")]).unwrap();
    assert_eq!(all(&mut *open(&url).unwrap()).len(), 1);
}

#[test]
fn a_socket_a_list_of_hosts_and_an_application_name_are_taken() {
    let Some(server) = Server::start() else { return };
    let (port, password, folder) = (server.port(), server.password(), server.folder().display());
    let encoded = folder.to_string().replace('/', "%2F");
    let dead = Proxy::start(&server);
    dead.set(Link::Down);
    for (index, (url, address)) in [
        (format!("postgresql://game:{password}@{encoded}:{port}/postgres?sslmode=require"), ""),
        (format!("postgres://game:{password}@/postgres?host={folder}&port={port}"), ""),
        (dead.url().replace("/postgres?", &format!(",127.0.0.1:{port}/postgres?")), "127.0.0.1"),
    ]
    .into_iter()
    .enumerate()
    {
        let _store = open(&format!("{url}&application_name=game%20{index}")).unwrap();
        let query = format!(
            "SELECT DISTINCT 'from ', client_addr FROM pg_stat_activity
             WHERE application_name = 'game {index}'"
        );
        assert_eq!(server.sql(&query), format!("from |{address}"));
    }
}

#[test]
fn a_password_is_never_shown() {
    let Some(server) = Server::start() else { return };
    let store = PostgresStore::open(&server.url()).unwrap();
    let shown = format!("{store:?}");
    assert!(shown.contains("127.0.0.1") && !shown.contains("secret"), "{shown}");
    for (option, cause) in [
        ("password=secret", "authentication failed"),
        ("dbname=missing", "does not exist"),
        ("sslmode=require", "does not support TLS"),
        ("world=default", "another writer"),
    ] {
        let error = PostgresStore::open(&format!("{}&{option}", server.url())).unwrap_err();
        let shown = format!("{error} {error:?}");
        assert!(shown.contains(cause) && !shown.contains("secret"), "{shown}");
    }
}
