use std::{fs, path::Path};

use everstate::{record::Record, store::StoreError};
use everstate_sql::{SqliteStore, file_path, open};
use rusqlite::config::DbConfig;

use crate::{
    calls::{all, assert_fails},
    world::World,
};

#[test]
fn a_url_names_a_file() {
    for (url, path) in [
        ("sqlite:world.db", "world.db"),
        ("SQLite:/srv/a b.db", "/srv/a b.db"),
        ("saves/what?.db", "saves/what?.db"),
        (r"C:\saves\world.db", r"C:\saves\world.db"),
        ("./:memory:", "./:memory:"),
    ] {
        assert_eq!(file_path(url).as_deref(), Some(Path::new(path)));
    }
}

#[test]
fn a_url_that_names_no_file_is_refused_without_being_repeated() {
    for (url, cause) in [
        ("", "empty"),
        ("sqlite: ", "empty"),
        (":memory:", "save nothing"),
        ("sqlite::memory:", "save nothing"),
        ("file:world.db?mode=memory", "no file: URI"),
        ("sqlite:file:world.db", "no file: URI"),
        ("sqlite:world.db?mode=memory", "no options"),
        ("sqlite://world.db", "ambiguous"),
        ("sqlite:///world.db", "ambiguous"),
        ("postgres://me:secret@/db", "PostgreSQL"),
        ("sqlite:postgres://me:secret@localhost/db", "has the form"),
        ("PostgreSQL:/me:secret@localhost", "has the form"),
        ("mysql://me:secret@localhost/db", "not supported"),
        ("mysql:db", "not supported"),
        ("password=secret", "not supported"),
        ("port=5432 dbname=secret", "has the form postgres://"),
    ] {
        assert!(!assert_fails(open(url), &[cause]).contains("secret"));
        assert_eq!(file_path(url), None);
    }
}

#[test]
fn a_closed_store_is_one_marked_file() {
    let world = World::with(&["a"]);
    let files = world.files();
    assert!(files.keys().eq(["world.db"]));
    let header = &files["world.db"];
    assert_eq!(header[18..20], [2, 2], "write-ahead log");
    assert_eq!(header[60..64], [0, 0, 0, 2], "format version");
    assert_eq!(header[68..72], *b"EvSt", "application id");
}

#[test]
fn an_empty_file_becomes_a_store() {
    let world = World::new();
    fs::write(world.path(), "").unwrap();
    assert_eq!(all(&mut *world.open()), []);
}

#[test]
fn a_folder_is_not_a_store_and_is_never_created() {
    let world = World::new();
    for (name, cause) in [
        (".", "not a regular file"),
        ("saves/", "not a regular file"),
        ("saves/world.db", "folder that does not exist"),
    ] {
        assert_fails(SqliteStore::open(world.file(name)), &[cause]);
    }
    assert!(world.files().is_empty());
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let world = World::with(&["a"]);
    let newer = world.sql();
    let keep_log = DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
    newer.set_db_config(keep_log, true).unwrap();
    newer.execute_batch("PRAGMA user_version = 3").unwrap();
    drop(newer);
    world.assert_refused("format version 3");
}

#[test]
fn the_database_of_another_program_is_refused_untouched() {
    for mode in ["DELETE", "WAL"] {
        let world = World::new();
        let theirs = format!("PRAGMA journal_mode = {mode}; CREATE TABLE records (title)");
        world.sql().execute_batch(&theirs).unwrap();
        world.assert_refused("another program");
    }
}

#[test]
fn a_file_that_is_no_database_is_refused_untouched() {
    let world = World::new();
    for text in ["x", "{\"key\": \"a\"}\n"] {
        for copies in [1, 1000] {
            fs::write(world.path(), text.repeat(copies)).unwrap();
            world.assert_refused("left as it is");
        }
    }
}

#[test]
fn an_import_creates_a_store_only_if_it_succeeds() {
    let world = World::new();
    let records = [Ok(Record::new("a")), Err(StoreError::backend("bad"))];
    let import = |count| {
        let mut records = records.iter().take(count).cloned();
        everstate_sql::import(&world.url(), &mut records)
    };
    assert_fails(import(2), &["bad"]);
    assert!(world.files().is_empty());
    for version in [1, 2] {
        assert_eq!(import(1).unwrap().imported, 1);
        assert_fails(import(2), &["bad"]);
        assert_eq!(all(&mut *world.reader())[0].version, version);
    }
}
