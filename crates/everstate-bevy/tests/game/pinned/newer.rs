//! The pinned files with their versions raised, which stand for those of a later release.

use std::{collections::BTreeMap, fs, path::Path};

use everstate_bevy::{
    evolution::{SchemaError, SchemaFile},
    prelude::*,
    record::{Layout, Record},
    sql,
};
use everstate_test_postgres::Server;

use super::{
    IDENTITY, POSTGRES, SCHEMA, SQLITE, WORLD_FILE, read, text,
    world::{self, Calendar, ODD_KEY, Running},
};
use crate::fixture::explicit_game;
use crate::{
    files::{
        format::{assemble_version, sections},
        records,
    },
    fixture::{Disk, Look},
};

#[track_caller]
fn assert_refused(setup: WorldSetup, version: u8) {
    let mut game = explicit_game(1, |app| _ = world::latest(app));
    let server = crate::sockets::open(&mut game, setup);
    assert_eq!(game.everstate(server).status(), Status::Closed);
    let log = game.take_log(server);
    let cause = format!("has format version {version}, and this build");
    assert!(log.last().unwrap().contains(&cause), "{log:?}");
}

fn contents(folder: &Path) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name(), fs::read(file.path()).unwrap())).collect()
}

#[test]
fn no_world_opens_on_a_newer_file_and_its_folder_stays_as_it_is() {
    let (mut store, mut file) = (read(SQLITE), read(WORLD_FILE));
    store[63] = 3;
    // With the first checksum still that of version 1, it would be damage.
    (file[8], file[20]) = (3, 0);
    let identity = text(IDENTITY).replacen("version 1", "version 2", 1).into_bytes();
    type Setup = fn(&Path) -> WorldSetup;
    let cases: [(_, Setup); 4] = [
        (&store, |path| WorldSetup::server().store(path.to_str().unwrap())),
        (&file, |path| WorldSetup::server().file(path)),
        (&file, |path| WorldSetup::server().start_from(path).file(path.with_extension("own"))),
        (&identity, |path| WorldSetup::server().listen("127.0.0.1:0").identity(path)),
    ];
    for (bytes, setup) in cases {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("newer"), bytes).unwrap();
        // A generation that this build could read is no reason to go back to it.
        fs::write(folder.path().join("newer.1"), read(WORLD_FILE)).unwrap();
        let before = contents(folder.path());
        assert_refused(setup(&folder.path().join("newer")), if *bytes == identity { 2 } else { 3 });
        assert!(contents(folder.path()) == before, "{:?}", contents(folder.path()).keys());
    }
}

#[test]
fn no_server_or_worker_opens_a_newer_world_in_postgresql() {
    let Some(server) = Server::start() else { return };
    server.restore(&text(POSTGRES));
    let mut early = sql::open_as_worker(&server.url()).unwrap();
    server.sql("UPDATE everstate_default.everstate_format SET version = 3");
    let before = server.dump("default");

    let setup = WorldSetup::server().store(server.url());
    assert_refused(setup.clone(), 3);
    assert_refused(setup.worker("north"), 3);
    let joining = everstate_bevy::store::Joining::new("south", std::time::Duration::from_secs(60));
    let error = early.join(&joining).err().expect("a worker that opened before cannot join");
    assert!(error.to_string().contains("has format version 3"), "{error}");
    assert!(server.dump("default") == before);
}

#[test]
fn a_newer_blob_or_layout_is_held_back_and_passes_through_a_store_and_a_world_file() {
    let mut all = sections(&read(WORLD_FILE));
    // The specimen and the blank are in columns, and the heirloom is a whole record.
    let mut groups: Vec<serde_json::Value> = serde_json::from_slice(&all[2]).unwrap();
    let group =
        groups.iter_mut().find(|group| group["layout"]["components"]["Scalars"].is_object());
    group.unwrap()["layout"] = serde_json::json!({"kinds": [[1.5, {}]], "version": 3});
    all[2] = serde_json::to_vec(&groups).unwrap();
    let whole = all.last_mut().unwrap();
    for line in String::from_utf8(whole.split_off(12)).unwrap().lines() {
        let mut record: Record = serde_json::from_str(line).unwrap();
        if record.key == ODD_KEY {
            record.state[0] = 2;
        }
        whole.extend(serde_json::to_string(&record).unwrap().bytes().chain([b'\n']));
    }
    let (disk, folder) = (Disk::default(), tempfile::tempdir().unwrap());
    let path = folder.path().join("world");
    fs::write(&path, assemble_version(1, &all)).unwrap();
    disk.import(records(&path));
    let newer = |mut all: Vec<Record>| {
        let is_layout = |layout: &Layout| layout.as_json().ends_with(r#""version":3}"#);
        all.retain(|record| record.key == ODD_KEY || record.layout.as_ref().is_some_and(is_layout));
        all
    };
    let before = newer(records(&path));
    assert_eq!(before.len(), 3);

    for setup in [disk.server(), WorldSetup::server().file(&path)] {
        let mut running = Running::open(&setup, world::latest);
        running.world().resource_mut::<Calendar>().day += 1;
        let log = running.close();
        let held_back =
            log.iter().filter(|line| line.contains(", and this build reads up to version"));
        assert_eq!(held_back.count(), 3, "{log:?}");
    }
    assert!(fs::read(&path).unwrap() != assemble_version(1, &all), "it has been saved");
    assert!(newer(disk.records()) == before && newer(records(&path)) == before);
}

#[test]
fn a_newer_schema_file_is_neither_read_nor_replaced() {
    let (file, schema) = (tempfile::NamedTempFile::new().unwrap(), world::schema());
    let newer = text(SCHEMA).replacen("\"schema\": 1", "\"schema\": 2", 1);
    fs::write(&file, &newer).unwrap();
    for error in [SchemaFile::read(&file).unwrap_err(), schema.write(&file).unwrap_err()] {
        assert!(matches!(error, SchemaError::Newer { version: 2, .. }), "{error}");
        assert!(error.to_string().starts_with(file.path().to_str().unwrap()), "{error}");
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), newer);
}
