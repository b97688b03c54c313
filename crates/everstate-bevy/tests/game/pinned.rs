//! What each release has stored, opened as a game opens it. `pinned/README.md` has the rules.

mod guild;
mod newer;
mod values;
mod world;
mod writing;

use std::{
    fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use everstate_bevy::{evolution::SchemaFile, prelude::*, record::Record, sql, store::Select};
use everstate_test_postgres::Server;
use tempfile::TempDir;

use crate::fixture::Look;
use crate::fixture::explicit_game;

const SQLITE: &str = "sqlite/v1/0.1.0.db";
const POSTGRES: &str = "postgres/v1/0.1.0.sql";
const WORLD_FILE: &str = "world-file/v1/0.1.0.world";
const EXPORT: &str = "export/v1/0.1.0.jsonl";
const SCHEMA: &str = "schema/v1/0.1.0.json";
const IDENTITY: &str = "identity/v1/0.1.0.pem";

/// What a load reports of the files of release 0.1, and of later ones.
const FIRST_NOTES: &[&str] =
    &["Dangling Task.value", "Defaulted everstate:Audience.accounts", "displaced"];
const NOTES: &[&str] = &["displaced"];

/// The files of release 0.2, which have a guild too.
const SQLITE_2: &str = "sqlite/v2/0.2.0.db";
const POSTGRES_2: &str = "postgres/v2/0.2.0.sql";
const WORLD_FILE_2: &str = "world-file/v2/0.2.0.world";
const EXPORT_2: &str = "export/v1/0.2.0.jsonl";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../pinned")
}

fn read(name: &str) -> Vec<u8> {
    fs::read(folder().join(name)).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(read(name)).unwrap()
}

/// Only a copy is ever opened.
fn copy(name: &str) -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("copy").to_str().unwrap().to_owned();
    fs::write(&path, read(name)).unwrap();
    (folder, path)
}

fn exported(name: &str) -> Vec<Record> {
    text(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn records(url: &str) -> Vec<Record> {
    let mut all = Vec::new();
    let mut keep = |record| {
        all.push(record);
        ControlFlow::Continue(())
    };
    sql::open_read_only(url).unwrap().read(Select::All, &mut keep).unwrap();
    all
}

#[test]
fn the_sqlite_store_opens_whole() {
    let (_folder, path) = copy(SQLITE);
    world::check(&WorldSetup::server().store(path), FIRST_NOTES);
}

#[test]
fn the_postgresql_dump_opens_whole_for_a_server_and_for_a_worker() {
    let Some(server) = Server::start() else { return };
    let setup = WorldSetup::server().store(server.url());
    for setup in [setup.clone(), setup.worker("south").lease(std::time::Duration::from_secs(3600))]
    {
        server.restore(&text(POSTGRES));
        world::check(&setup, FIRST_NOTES);
        server.sql("DROP SCHEMA everstate_default CASCADE");
    }
}

#[test]
fn the_world_file_opens_whole() {
    let (_folder, path) = copy(WORLD_FILE);
    let header = WorldFile::open(&path).unwrap().header().clone();
    assert_eq!((&*header.metadata, &*header.thumbnail), ("The mill, day 366", &b"\x89PNG\r\n"[..]));
    assert_eq!((header.saved_at, &*header.saved_by), (1_798_543_116_729, "north"));
    assert_eq!((header.entities, header.components["Purse"]), (22, 5));
    world::check(&WorldSetup::server().file(path), FIRST_NOTES);
}

#[test]
fn the_export_opens_whole_once_it_is_imported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("world.db").to_str().unwrap().to_owned();
    sql::import(&path, &mut exported(EXPORT).into_iter().map(Ok)).unwrap();
    world::check(&WorldSetup::server().store(path), FIRST_NOTES);
}

#[test]
fn the_files_of_the_second_release_open_whole() {
    let [(_first, store), (_second, file)] = [SQLITE_2, WORLD_FILE_2].map(copy);
    let imported = store.clone() + "-imported";
    sql::import(&imported, &mut exported(EXPORT_2).into_iter().map(Ok)).unwrap();
    let server = Server::start().inspect(|server| server.restore(&text(POSTGRES_2)));
    let on = WorldSetup::server;
    let postgres = server.as_ref().map(|server| (on().store(server.url()), true));
    for (setup, has_history) in
        [(on().store(store), true), (on().file(file), false), (on().store(imported), false)]
            .into_iter()
            .chain(postgres)
    {
        world::check(&setup, NOTES);
        guild::check(&setup, has_history);
    }
    guild::schema().assert_reads(folder().join("schema/v1/0.2.0.json"));
}

#[test]
fn the_schema_file_is_that_of_the_game() {
    let (pinned, now) = (folder().join(SCHEMA), world::schema());
    now.assert_reads(&pinned);
    let pinned = SchemaFile::read(pinned).unwrap();
    // Only the plugin's own components differ, and only by what has been added.
    for change in now.changes_since(&pinned) {
        assert!(change.component.starts_with("everstate:"), "{change:?}");
        assert_eq!(change.verdict, everstate_bevy::evolution::Verdict::Safe);
    }
    assert_eq!(pinned.to_string(), text(SCHEMA));
}

#[test]
fn the_identity_keeps_its_fingerprint() {
    let fingerprint: Fingerprint =
        "e0cceae9cc08d75e6f5cb286612a104cefefb0ecebac24676de2df08a97b00a1".parse().unwrap();
    let (_folder, path) = copy(IDENTITY);
    let mut game = explicit_game(1, |_| {});
    let setup = WorldSetup::server().listen("127.0.0.1:0").identity(path);
    let server = crate::sockets::open(&mut game, setup);
    let address = game.everstate(server).address().unwrap().to_string();
    let client = crate::sockets::open(&mut game, WorldSetup::client(address, fingerprint));
    assert_eq!(game.everstate(client).status(), Status::Open);
}
