//! The tables, and the marks that tell a store from any other file.

use rusqlite::Connection;

use super::{Failure, VERSION};
use crate::row::Format;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"EvSt");

/// The tables of version 1.
///
/// `records` has row ids because its rows can be large, and SQLite reads whole rows to search a table
/// that has none. The pose is bytes because a `REAL` keeps neither NaN nor minus zero.
const TABLES: &str = "
CREATE TABLE writer (term INTEGER NOT NULL) STRICT;
INSERT INTO writer VALUES (0);

CREATE TABLE layouts (
    id INTEGER PRIMARY KEY,
    json TEXT NOT NULL UNIQUE
) STRICT;

CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    epoch INTEGER NOT NULL,
    version INTEGER NOT NULL,
    holder INTEGER,
    scene_id INTEGER NOT NULL,
    owned INTEGER NOT NULL,
    server_driven INTEGER NOT NULL,
    replicated INTEGER NOT NULL,
    prefab_id INTEGER NOT NULL,
    prefab_name TEXT NOT NULL,
    scope_key TEXT NOT NULL,
    container_id TEXT NOT NULL,
    part_id TEXT NOT NULL,
    carrier_key TEXT NOT NULL,
    parent_key TEXT NOT NULL,
    position BLOB NOT NULL,
    rotation BLOB NOT NULL,
    velocity BLOB NOT NULL,
    name TEXT NOT NULL,
    saved_at INTEGER NOT NULL,
    saved_by TEXT NOT NULL,
    layout_id INTEGER,
    refs TEXT,
    state BLOB NOT NULL
) STRICT;

CREATE INDEX records_by_parent ON records (parent_key, key) WHERE parent_key <> '';
CREATE INDEX records_by_carrier ON records (carrier_key, key) WHERE carrier_key <> '';
CREATE INDEX records_by_container ON records (scope_key, container_id, key) WHERE carrier_key = '';
CREATE INDEX records_by_scope ON records (scope_key, key);

CREATE TABLE vacant_keys (
    key TEXT PRIMARY KEY,
    epoch INTEGER NOT NULL,
    kind TEXT NOT NULL
) STRICT, WITHOUT ROWID;
";

/// What version 2 adds. A new store is made in the same two steps, and so is identical to an upgraded one.
const VERSION_2: &str = "
ALTER TABLE writer ADD COLUMN total INTEGER DEFAULT 0;
ALTER TABLE layouts ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE records ADD COLUMN journal_writer INTEGER;
ALTER TABLE records ADD COLUMN journal_point INTEGER;
ALTER TABLE vacant_keys ADD COLUMN holder INTEGER;

CREATE TABLE journal (
    point INTEGER PRIMARY KEY,
    writer INTEGER NOT NULL,
    at INTEGER NOT NULL,
    size INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE points (point INTEGER PRIMARY KEY, at INTEGER NOT NULL, origin TEXT NOT NULL) STRICT;

CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    first_point INTEGER NOT NULL,
    last_point INTEGER NOT NULL,
    size INTEGER NOT NULL,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE notes (name TEXT PRIMARY KEY, data BLOB NOT NULL) STRICT;

CREATE TABLE index_entries (
    key TEXT NOT NULL,
    field TEXT NOT NULL,
    number REAL,
    text TEXT,
    PRIMARY KEY (key, field)
) STRICT, WITHOUT ROWID;

PRAGMA user_version = 2;
";

pub(super) fn create(connection: &Connection) -> Result<(), Failure> {
    connection.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; {TABLES}"))?;
    add_version_2(connection)
}

pub(super) fn add_version_2(connection: &Connection) -> Result<(), Failure> {
    Ok(connection.execute_batch(&format!("{VERSION_2}{}", crate::journal::INDEX_VIEW))?)
}

/// Reads the format. A writer may upgrade the store between any two transactions of another connection.
pub(super) fn format(connection: &Connection) -> Result<Format, Failure> {
    let version =
        connection.prepare_cached("PRAGMA user_version")?.query_row([], |row| row.get(0))?;
    Format::of(version).ok_or_else(|| match version > VERSION {
        true => Failure::Newer(version),
        false => Failure::Damaged(format!("its format version is {version}")),
    })
}

/// Checks that a database is a store that this build can use, and that its structure is intact.
pub(super) fn check(connection: &Connection) -> Result<Format, Failure> {
    let id: i32 = connection.pragma_query_value(None, "application_id", |row| row.get(0))?;
    if id != APPLICATION_ID {
        return Err(Failure::Foreign);
    }
    let format = format(connection)?;
    let later = crate::journal::TABLES.into_iter().filter(|_| format != Format::V1);
    for table in ["layouts", "records", "vacant_keys", "writer"].into_iter().chain(later) {
        if !connection.table_exists(None, table)? {
            return Err(Failure::Damaged(format!("it has no table {table}")));
        }
    }
    // Without this, a damaged page can read as fewer records and no error.
    let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    match verdict.lines().last() {
        Some("ok") => Ok(format),
        finding => Err(Failure::Damaged(finding.unwrap_or_default().to_owned())),
    }
}
