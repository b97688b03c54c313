//! `outpost serve` on a throwaway PostgreSQL server.

use everstate_test_postgres::{Link, Proxy, Server};
use rustix::process::Signal;
use tempfile::tempdir;

use crate::{
    process::{eventually, serve},
    save::{MILLION, Save, audit_past},
};

#[track_caller]
fn audited(url: &str) -> Save {
    let save = Save::read_url(url);
    assert_eq!(save.coins(), MILLION);
    save
}

#[test]
fn a_world_outlasts_a_crash_of_the_database_and_of_the_game() {
    let Some(database) = Server::start() else { return };
    let (folder, url) = (tempdir().unwrap(), database.url());
    let args = ["--store", &url, "--settlers", "50"];
    let server = serve(folder.path(), &args);
    server.listening();
    serve(folder.path(), &args).finish().assert_failed(1, "another writer");

    database.crash();
    assert!(!server.warning().contains("secret"));
    database.recover();
    let recovered = audited(&url);
    for _ in 0..2 {
        let before = audited(&url);
        eventually("a save", || (audited(&url).purses_changed_since(&before) > 0).then_some(()));
    }

    server.stop(Signal::KILL);
    audit_past(&url);
    let summary = serve(folder.path(), &["--store", &url, "--seconds", "0"]).finish().summary();
    assert_eq!([&summary["restored"], &summary["coins"]], [recovered.0.len() as u64, MILLION]);
}

#[test]
fn a_server_that_was_replaced_stops_and_saves_nothing() {
    let Some(database) = Server::start() else { return };
    let (folder, url, proxy) = (tempdir().unwrap(), database.url(), Proxy::start(&database));
    let old = serve(folder.path(), &["--store", &proxy.url(), "--settlers", "50"]);
    old.listening();
    proxy.set(Link::Down);
    serve(folder.path(), &["--store", &url, "--seconds", "0"]).finish().summary();
    let left = audited(&url);

    proxy.set(Link::Up);
    old.finish().assert_failed(1, "under another writer");
    assert!(audited(&url).0 == left.0);
}
