//! The tables, and the mark that tells a world from any other schema.

use tokio_postgres::{error::SqlState, types::Type};

use super::{Connection, Failure, Settings, VERSION, settings::lock_key, tables};
use crate::{
    journal::{self, FIRST_POINT},
    row::{Cell, Format},
};

/// The tables of version 1.
///
/// The columns of `records` that change most are last, since PostgreSQL logs a row from its first change to its
/// last. No statement depends on their order, which is another in a world that release 0.1 made.
///
/// The collation `C` is byte order. The free space in `records` lets a save stay in its page and leave the
/// indexes alone. An index cannot contain a long value, so the index of `layouts` is on a digest, and those
/// that group records are on a hash. The latter have the key in `POSIX`, which is byte order under another
/// name, so that the planner cannot walk the primary key instead.
const TABLES: &str = r#"
CREATE TABLE everstate_format (version integer NOT NULL);

CREATE TABLE writer (
    sole boolean PRIMARY KEY DEFAULT true CHECK (sole),
    token bigint NOT NULL,
    term bigint NOT NULL,
    writes bigint NOT NULL
);
INSERT INTO writer (token, term, writes) VALUES (0, 0, 0);

CREATE TABLE layouts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest bytea NOT NULL UNIQUE,
    json text NOT NULL
);

CREATE TABLE records (
    key text COLLATE "C" PRIMARY KEY,
    scene_id bigint NOT NULL,
    owned boolean NOT NULL,
    server_driven boolean NOT NULL,
    replicated boolean NOT NULL,
    prefab_id bigint NOT NULL,
    prefab_name text NOT NULL,
    scope_key text COLLATE "C" NOT NULL,
    container_id text COLLATE "C" NOT NULL,
    part_id text COLLATE "C" NOT NULL,
    carrier_key text COLLATE "C" NOT NULL,
    parent_key text COLLATE "C" NOT NULL,
    name text NOT NULL,
    saved_by text NOT NULL,
    layout_id bigint,
    refs text,
    state bytea NOT NULL,
    position bytea NOT NULL,
    rotation bytea NOT NULL,
    velocity bytea NOT NULL,
    saved_at bigint NOT NULL,
    version bigint NOT NULL,
    epoch bigint NOT NULL,
    holder bigint
) WITH (fillfactor = 50);

CREATE INDEX records_by_parent ON records (hashtextextended(parent_key, 0), key COLLATE "POSIX")
    WHERE parent_key <> '';
CREATE INDEX records_by_carrier ON records (hashtextextended(carrier_key, 0), key COLLATE "POSIX")
    WHERE carrier_key <> '';
CREATE INDEX records_by_container
    ON records (hashtextextended(container_id, hashtextextended(scope_key, 0)), key COLLATE "POSIX")
    WHERE carrier_key = '';
CREATE INDEX records_by_scope ON records (hashtextextended(scope_key, 0), key COLLATE "POSIX");

CREATE TABLE vacant_keys (
    key text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,
    kind text NOT NULL,
    worker bigint
);

CREATE TABLE workers (
    id bigint PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    writes bigint NOT NULL,
    number bigint NOT NULL,
    committed_at timestamptz
) WITH (fillfactor = 10);

CREATE TABLE heartbeats (
    worker bigint PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    note text NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE leases (
    scope_key text COLLATE "C",
    container_id text COLLATE "C",
    part_id text NOT NULL,
    worker bigint NOT NULL,
    PRIMARY KEY (scope_key, container_id)
);

CREATE INDEX leases_by_worker ON leases (worker);

CREATE TABLE handovers (
    key text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL,
    scope_key text COLLATE "C",
    container_id text COLLATE "C",
    part_id text,
    state bytea NOT NULL,
    added_at timestamptz NOT NULL
);
"#;

/// What version 2 adds.
///
/// With a constant default `records` is not rewritten, so a reader's older snapshot stays valid. The data of
/// entries and pieces is compressed already. The note with no name is there to be locked.
const VERSION_2: &str = "\
ALTER TABLE records
    ADD COLUMN checksum bigint NOT NULL DEFAULT 0,
    ADD COLUMN journal_writer bigint,
    ADD COLUMN journal_point bigint;

CREATE TABLE journal (
    point bigint,
    writer bigint,
    at bigint NOT NULL,
    size bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (writer, point)
);
ALTER TABLE journal ALTER COLUMN data SET STORAGE EXTERNAL;

CREATE TABLE points (point bigint PRIMARY KEY, at bigint NOT NULL, origin text NOT NULL);

CREATE TABLE last_point (
    sole boolean PRIMARY KEY DEFAULT true CHECK (sole),
    point bigint NOT NULL
);

CREATE TABLE history (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_point bigint NOT NULL,
    last_point bigint NOT NULL,
    size bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE history ALTER COLUMN data SET STORAGE EXTERNAL;

CREATE TABLE notes (name text PRIMARY KEY, data bytea NOT NULL);
INSERT INTO notes VALUES ('', '');

CREATE TABLE index_entries (
    key text COLLATE \"C\",
    field text COLLATE \"C\",
    number double precision,
    text text COLLATE \"C\",
    PRIMARY KEY (key, field)
);
";

pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Creates the tables if they are missing, inside the caller's transaction. Of several concurrent callers,
/// one creates them and the others wait.
pub(super) fn ensure(connection: &Connection, settings: &Settings) -> Result<(), Failure> {
    connection.run(&format!("SELECT pg_advisory_xact_lock({})", lock_key("create", settings)))?;
    match exists(connection, &settings.schema())? {
        true => Ok(()),
        false => create(connection, &settings.schema()),
    }
}

fn create(connection: &Connection, schema: &str) -> Result<(), Failure> {
    // `IF NOT EXISTS` would need the right to create schemas even if this one exists.
    let query = "SELECT FROM pg_namespace WHERE nspname = $1";
    if connection.query(query, &[(&schema, Type::NAME)])?.is_empty() {
        connection.run(&format!("CREATE SCHEMA {}", quoted(schema)))?;
    }
    connection.run(&format!("{TABLES} INSERT INTO everstate_format VALUES (1)"))?;
    add_version_2(connection, || Ok(()))
}

/// Adds what version 2 has, and has `fill` give the records their checksums. A new world is made in the same
/// two steps, and so is identical to an upgraded one.
pub(super) fn add_version_2(
    connection: &Connection,
    fill: impl FnOnce() -> Result<(), Failure>,
) -> Result<(), Failure> {
    connection.run(&format!("{VERSION_2};{}", journal::INDEX_VIEW))?;
    fill()?;
    tables::query(connection, FIRST_POINT, &[Cell::Integer(tables::now(connection)?)])?;
    connection.run(
        "ALTER TABLE records ALTER COLUMN checksum DROP DEFAULT;
        INSERT INTO last_point (point) SELECT count(*) FROM points;
        UPDATE everstate_format SET version = 2",
    )
}

/// Whether the world has been created. A schema that is neither empty nor a world that this build
/// can use is an error.
pub(super) fn exists(connection: &Connection, schema: &str) -> Result<bool, Failure> {
    let query = "SELECT relname FROM pg_class
        WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)";
    let rows = connection.query(query, &[(&schema, Type::NAME)])?;
    let tables: Vec<&str> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
    if tables.is_empty() {
        return Ok(false);
    }
    if !tables.contains(&"everstate_format") {
        return Err(Failure::Foreign);
    }
    let has_history = format(connection, schema)? != Format::V1;
    let later = journal::TABLES.into_iter().chain(["last_point"]).filter(|_| has_history);
    let needed = [
        "layouts",
        "records",
        "vacant_keys",
        "writer",
        "workers",
        "heartbeats",
        "leases",
        "handovers",
    ];
    match needed.into_iter().chain(later).find(|table| !tables.contains(table)) {
        Some(table) => Err(Failure::Damaged(format!("it has no table {table}"))),
        None => Ok(true),
    }
}

/// The format of a world that exists.
pub(super) fn format(connection: &Connection, schema: &str) -> Result<Format, Failure> {
    let version = version(connection, schema)?;
    Format::of(version).ok_or_else(|| match version > VERSION {
        true => Failure::Newer(version),
        false => Failure::Damaged(format!("its format version is {version}")),
    })
}

fn version(connection: &Connection, schema: &str) -> Result<i32, Failure> {
    // The search path silently skips a schema that the role may not use. A qualified name reports that.
    let query = format!("SELECT version FROM {}.everstate_format LIMIT 2", quoted(schema));
    match connection.query(&query, &[]) {
        Ok(rows) => match &rows[..] {
            [row] => row.try_get(0).map_err(|_| Failure::Foreign),
            _ => Err(Failure::Damaged("everstate_format does not have one row".into())),
        },
        Err(Failure::Postgres(error)) if error.code() == Some(&SqlState::UNDEFINED_COLUMN) => {
            Err(Failure::Foreign)
        }
        Err(failure) => Err(failure),
    }
}
