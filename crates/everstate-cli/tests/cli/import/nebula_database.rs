use rusqlite::Connection;
use serde_json::json;

use super::{assert_imports_as, lines, nebula_records, refusal};
use crate::shell::Shell;

/// Its characters mean something in a URI. Windows allows no `?` in a name.
const DATABASE: &str = if cfg!(windows) { "nebula%20#.db" } else { "nebula?#.db" };

/// The records of the JSON vector.
const STORE: &str = "
CREATE TABLE nebula_entity (
    entity_key TEXT PRIMARY KEY, prefab_id INTEGER, prefab_name TEXT, scene_id INTEGER,
    container_id TEXT, carrier_key TEXT, pos_x REAL DEFAULT 1, pos_y REAL DEFAULT 2,
    pos_z REAL DEFAULT 3, rot_x REAL DEFAULT 0, rot_y REAL DEFAULT 0, rot_z REAL DEFAULT 0,
    rot_w REAL DEFAULT 1, vel_x REAL, vel_y REAL DEFAULT 0, vel_z REAL, epoch INTEGER,
    server_driven INTEGER, owned INTEGER, name TEXT, state BLOB DEFAULT
    x'0102000c0043686573742e436f696e730400290000000c0043686573742373746174650200d204',
    version INTEGER, saved_at INTEGER DEFAULT 1800000000000, saved_by TEXT DEFAULT 'w1',
    scope_key TEXT, part_id TEXT
);
INSERT INTO nebula_entity (entity_key, prefab_id, prefab_name, scene_id, container_id, carrier_key,
    vel_x, vel_z, epoch, server_driven, owned, name, version, scope_key, part_id) VALUES
('crate-1', 0, 'Crate', 0, 'rt_7764605123837071696', '', 0, 0, 4, 1, 0, 'Crate', 1, 'world/alpha', 'c/1/0/-2'),
('player:alice', 2, 'Pawn', 0, '', 'crate-1', 0.5, -1.25, 9, 0, 1, '', 31, 'world/alpha', ''),
('scene:77', 65535, '', 77, 'plaza', '', 0, 0, 1, 0, 0, '', 1, NULL, NULL);
UPDATE nebula_entity SET state = x'010000' WHERE scene_id = 77;";

fn open(shell: &Shell, before: &str, after: &str) -> Connection {
    let connection = Connection::open(shell.path(DATABASE)).unwrap();
    connection.execute_batch(&format!("{before}; {STORE} {after}")).unwrap();
    connection
}

/// The bytes of the store, with SQL run before and after it was filled.
fn database(before: &str, after: &str) -> Vec<u8> {
    let shell = Shell::new();
    drop(open(&shell, before, after));
    shell.read(DATABASE)
}

#[test]
fn it_gives_the_records_of_the_json_and_is_left_untouched() {
    for pragma in ["", "PRAGMA journal_mode = WAL", "PRAGMA encoding = 'UTF-16'"] {
        assert_imports_as(&database(pragma, ""), &nebula_records());
    }
}

#[test]
fn older_columns_a_null_state_and_extreme_numbers_are_read() {
    let changes =
        "ALTER TABLE nebula_entity DROP scope_key; ALTER TABLE nebula_entity DROP part_id;
        UPDATE nebula_entity SET state = NULL, version = 9223372036854775807, pos_x = -9e999,
            pos_y = 0.1, pos_z = 3.4028235e38";
    let mut records = nebula_records();
    for record in &mut records {
        for field in ["scopeKey", "partId", "state"] {
            record[field] = json!("");
        }
        record["version"] = json!(i64::MAX);
        record["position"] = json!(["-Infinity", 0.1, f32::MAX]);
    }
    assert_imports_as(&database("", changes), &records);
}

#[test]
fn what_is_still_in_its_log_is_read() {
    let shell = Shell::new();
    let _running = open(&shell, "PRAGMA journal_mode = WAL", "");
    let log = shell.read(&format!("{DATABASE}-wal"));
    shell.succeeds(&format!("import world.db {DATABASE}"));
    assert_eq!(shell.export(), Shell::with_world(&lines(&nebula_records())).export());
    assert!(shell.read(&format!("{DATABASE}-wal")) == log);
}

#[test]
fn a_bad_value_is_found_by_row_key_and_column() {
    for (change, cause) in [
        ("prefab_id = 65536", "column prefab_id: 65536 is out of range for u16"),
        ("epoch = 1.5", "column epoch: expected an integer, found 1.5"),
        ("epoch = NULL", "column epoch: expected an integer, found NULL"),
        ("version = -1", "column version: -1 is out of range"),
        ("owned = 2", "column owned: 2 is out of range"),
        ("pos_y = 1e39", "column pos_y: 1e39 is out of range for f32"),
        ("rot_w = NULL", "column rot_w: it is NULL"),
        ("state = 'AQAA'", "column state: expected a blob, found text"),
        ("name = CAST(x'e9' AS TEXT)", "column name: it is not UTF-8"),
    ] {
        let bytes = database("", &format!("UPDATE nebula_entity SET {change} WHERE owned"));
        refusal(bytes, &format!(r#"in, row 2, key "player:alice": {cause}"#));
    }
    for (change, cause) in [
        ("UPDATE nebula_entity SET entity_key = NULL", "row 1: column entity_key: a key cannot"),
        ("ALTER TABLE nebula_entity DROP epoch", "has no column epoch"),
        ("ALTER TABLE nebula_entity RENAME TO other", "has no table nebula_entity"),
    ] {
        refusal(database("", change), cause);
    }
    let whole = database("", "");
    for size in [20, 200, whole.len() - 4096, whole.len() - 100, whole.len() - 1] {
        refusal(&whole[..size], "it is damaged");
    }
}

#[test]
fn a_value_has_a_limit_that_a_flag_sets() {
    let shell = Shell::new();
    shell.write(
        "in",
        database("", "UPDATE nebula_entity SET state = zeroblob(1500000) WHERE owned"),
    );
    shell.fails("import world.db in --max-record 1", 1, "row 2: a value is over 1 MiB");
    shell.succeeds("import world.db in --max-record 2");
}
