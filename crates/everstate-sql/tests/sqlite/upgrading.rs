//! A store of format version 1.

use std::fs;

use everstate::{record::Record, store::StoreError};
use everstate_sql::{import, open, open_to_mend};

use crate::{
    calls::{all, assert_fails, save},
    checksums::{chest, damaged_keys},
    first_release::pinned,
    operator::{append, get},
    world::World,
};

fn old_world() -> World {
    let world = World::new();
    fs::write(world.path(), pinned("sqlite/v1/0.1.0.db")).unwrap();
    world
}

fn version(world: &World) -> i32 {
    world.sql().pragma_query_value(None, "user_version", |row| row.get(0)).unwrap()
}

#[test]
fn a_reader_changes_nothing_and_a_writer_upgrades_with_every_record_as_it_was() {
    let world = old_world();
    let exported = String::from_utf8(pinned("export/v1/0.1.0.jsonl")).unwrap();
    let exported: Vec<Record> =
        exported.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let before = world.files();
    assert!(all(&mut *world.reader()) == exported);
    assert!(world.files() == before);

    let mut early = world.reader();
    assert!(all(&mut *world.open()) == exported);
    assert_eq!(version(&world), 2);
    assert!(all(&mut *world.reader()) == exported);
    world.sql().execute_batch("UPDATE records SET name = 'Ola' WHERE key = 'specimen'").unwrap();
    assert_eq!(damaged_keys(&mut *early), ["specimen"]);
}

#[test]
fn an_upgraded_store_has_the_tables_of_a_new_one() {
    let tables = |world: World| -> String {
        drop(world.open());
        let query = "SELECT group_concat(sql, ';' ORDER BY name) FROM sqlite_schema";
        world.sql().query_row(query, [], |row| row.get(0)).unwrap()
    };
    assert_eq!(tables(old_world()), tables(World::new()));
}

#[test]
fn an_upgrade_takes_every_row_of_a_large_store_or_none() {
    let world = old_world();
    let columns = "epoch, version, scene_id, owned, server_driven, replicated, prefab_id, prefab_name,
        scope_key, container_id, part_id, carrier_key, parent_key, position, rotation, velocity, name,
        saved_at, saved_by, layout_id, state";
    let grow = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 9000)
        INSERT INTO records (key, {columns}) SELECT n, {columns} FROM numbers, records WHERE key = 'player:bo';
        CREATE TRIGGER fault BEFORE UPDATE ON records WHEN old.key = '8999'
        BEGIN SELECT RAISE(ABORT, 'out of luck'); END"
    );
    world.sql().execute_batch(&grow).unwrap();
    let (before, records) = (world.files(), all(&mut *world.reader()));
    assert_fails(open(&world.url()), &["out of luck"]);
    assert!(world.files() == before);

    world.sql().execute_batch("DROP TRIGGER fault").unwrap();
    assert!(records.len() > 9000 && all(&mut *world.open()) == records);
}

#[test]
fn an_import_upgrades_only_if_it_succeeds() {
    let world = old_world();
    let (before, records) = (world.files(), [Ok(chest("new")), Err(StoreError::backend("bad"))]);
    assert_fails(import(&world.url(), &mut records.iter().cloned()), &["bad"]);
    assert!(world.files() == before);
    import(&world.url(), &mut records.into_iter().take(1)).unwrap();
    assert_eq!((version(&world), damaged_keys(&mut *world.reader())), (2, vec![]));
}

#[test]
fn a_mending_keeps_the_version_that_it_finds() {
    let world = old_world();
    let mut operator = open_to_mend(&world.url()).unwrap();
    let (mut moved, gone) = (get(&mut *operator, "specimen"), get(&mut *operator, "player:bo"));
    (moved.container_id, moved.layout) = ("inn".into(), chest("").layout);
    operator.mend(&[moved, everstate::store::world_record(None)], &[gone]).unwrap();
    append(&mut *operator, "specimen", 1).unwrap();
    assert_eq!(version(&world), 1);

    save(&mut *world.open(), [chest("new")]).unwrap();
    append(&mut *operator, "specimen", 2).unwrap();
    let mut reader = world.reader();
    assert!(get(&mut *reader, "specimen").state.ends_with(&[1, 2]));
    assert_eq!(damaged_keys(&mut *reader), [""; 0]);
}
