//! Records from Nebula's SQLite store, which is only read.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use everstate::record::{Epoch, Record, check_key};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row, limits::Limit, types::ValueRef};

use crate::{progress::Progress, source::log_path, transfer::Visit};

const TABLE: &str = "nebula_entity";

pub(super) struct NebulaDatabase {
    path: PathBuf,
    /// Whether the database is in WAL mode.
    has_log: bool,
    max_mib: u16,
}

impl NebulaDatabase {
    pub(super) fn new(path: PathBuf, header: &[u8], max_mib: u16) -> Self {
        Self { path, has_log: header.get(18) == Some(&2), max_mib }
    }

    pub(super) fn read(self, name: &str, visit: Visit<'_>) -> Result<()> {
        let path = fs::canonicalize(&self.path).with_context(|| format!("cannot open {name}"))?;
        // To lock a closed database in WAL mode, SQLite would make a log and leave it behind.
        let is_unlocked = self.has_log && !log_path(&path).exists();
        let modified = || fs::metadata(&path).and_then(|file| file.modified()).ok();
        let before = modified();

        let connection = self.connect(&path, is_unlocked).with_context(|| name.to_owned())?;
        self.rows(&connection, name, visit)?;
        ensure!(
            !is_unlocked || modified() == before && !log_path(&path).exists(),
            "{name} changed while it was being read; try again"
        );
        Ok(())
    }

    /// Starts the one transaction in which everything is read.
    fn connect(&self, path: &Path, is_unlocked: bool) -> Result<Connection> {
        let _progress = Progress::waiting("Opening");
        let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let uri = format!("file:{encoded}?immutable={}", u8::from(is_unlocked));
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let explain = |error| self.explain(&error);
        let connection = Connection::open_with_flags(uri, flags).map_err(explain)?;
        connection.execute_batch("PRAGMA trusted_schema = OFF; BEGIN").map_err(explain)?;
        // Without this, a damaged page can read as fewer records and no error.
        let verdict = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0));
        let verdict: String = verdict.map_err(explain)?;
        let finding = verdict.lines().last().unwrap_or_default();
        ensure!(finding == "ok", "it is damaged: {finding}; get a sound copy");
        // SQLite reads what is missing from the last page as zeros. A log may still have that page.
        let page = connection.pragma_query_value(None, "page_size", |row| row.get::<_, u32>(0));
        let is_whole = fs::metadata(path)?.len().is_multiple_of(page.map_err(explain)?.into());
        ensure!(
            is_whole || log_path(path).exists(),
            "it is damaged: it ends inside a page; get a sound copy"
        );
        ensure!(
            connection.table_exists(None, TABLE).map_err(explain)?,
            "it is a SQLite database, but no store of Everstate or Nebula: it has no table {TABLE}"
        );
        let limit = i32::try_from(u64::from(self.max_mib) << 20).unwrap_or(i32::MAX);
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, limit).map_err(explain)?;
        Ok(connection)
    }

    fn rows(&self, connection: &Connection, name: &str, visit: Visit<'_>) -> Result<()> {
        let progress = Progress::records("Importing", || {
            let count = format!("SELECT count(*) FROM {TABLE}");
            connection.query_row(&count, [], |row| row.get(0)).map(i64::cast_unsigned).ok()
        });
        let explain = |error| self.explain(&error).context(name.to_owned());
        let mut statement =
            connection.prepare(&format!("SELECT * FROM {TABLE}")).map_err(explain)?;
        let columns = Columns::from_iter(statement.column_names().map(str::to_lowercase).zip(0..));
        let mut rows = statement.query([]).map_err(explain)?;
        for number in 1u64.. {
            let at_row = || format!("{name}, row {number}");
            let row = rows.next().map_err(|error| self.explain(&error)).with_context(at_row)?;
            let Some(row) = row else { break };
            let cells = Cells { row, columns: &columns };
            let key = cells.key().with_context(at_row)?;
            let record =
                cells.record(&key).with_context(|| format!("{}, key {key:?}", at_row()))?;
            progress.advance();
            visit(record)?;
        }
        Ok(())
    }

    fn explain(&self, error: &rusqlite::Error) -> anyhow::Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::TooBig) => {
                anyhow!("a value is over {} MiB; raise --max-record", self.max_mib)
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                anyhow!("it is damaged: {error}; get a sound copy")
            }
            _ => anyhow!("cannot be read: {error}"),
        }
    }
}

/// The index of each column, by its name in lower case.
type Columns = HashMap<String, usize>;

struct Cells<'a> {
    row: &'a Row<'a>,
    columns: &'a Columns,
}

impl Cells<'_> {
    fn key(&self) -> Result<String> {
        let key = self.text("entity_key")?;
        check_key(&key).context("column entity_key")?;
        Ok(key)
    }

    fn record(&self, key: &str) -> Result<Record> {
        let mut record = Record::new(key);
        record.prefab_id = self.integer("prefab_id")?;
        record.prefab_name = self.text("prefab_name")?;
        record.scene_id = self.integer("scene_id")?;
        record.container_id = self.text("container_id")?;
        record.carrier_key = self.text("carrier_key")?;
        record.position = self.floats(["pos_x", "pos_y", "pos_z"])?;
        record.rotation = self.floats(["rot_x", "rot_y", "rot_z", "rot_w"])?;
        record.velocity = self.floats(["vel_x", "vel_y", "vel_z"])?;
        record.epoch = Epoch(self.integer("epoch")?);
        record.server_driven = self.integer("server_driven")?;
        record.owned = self.integer("owned")?;
        record.name = self.text("name")?;
        record.state = match self.cell("state")? {
            ValueRef::Null => Vec::new(),
            ValueRef::Blob(bytes) => bytes.to_vec(),
            other => return Err(mismatch("state", "a blob", other)),
        };
        record.version = self.integer("version")?;
        record.saved_at = self.integer("saved_at")?;
        record.saved_by = self.text("saved_by")?;
        // Older Nebula databases lack these two columns.
        if self.columns.contains_key("scope_key") {
            record.scope_key = self.text("scope_key")?;
        }
        if self.columns.contains_key("part_id") {
            record.part_id = self.text("part_id")?;
        }
        Ok(record)
    }

    /// A null string is empty, as in a blob.
    fn text(&self, column: &str) -> Result<String> {
        match self.cell(column)? {
            ValueRef::Null => Ok(String::new()),
            ValueRef::Text(text) => String::from_utf8(text.to_vec())
                .map_err(|_| anyhow!("column {column}: it is not UTF-8")),
            other => Err(mismatch(column, "text", other)),
        }
    }

    fn integer<T: TryFrom<i64>>(&self, column: &str) -> Result<T> {
        match self.cell(column)? {
            ValueRef::Integer(number) => T::try_from(number).map_err(|_| {
                anyhow!(
                    "column {column}: {number} is out of range for {}",
                    std::any::type_name::<T>()
                )
            }),
            other => Err(mismatch(column, "an integer", other)),
        }
    }

    fn floats<const N: usize>(&self, columns: [&str; N]) -> Result<[f32; N]> {
        let mut floats = [0.0; N];
        for (float, column) in floats.iter_mut().zip(columns) {
            *float = match self.cell(column)? {
                ValueRef::Integer(number) => number as f32,
                ValueRef::Real(number) if number.is_finite() && (number as f32).is_infinite() => {
                    bail!("column {column}: {number:e} is out of range for f32")
                }
                ValueRef::Real(number) => number as f32,
                ValueRef::Null => bail!(
                    "column {column}: it is NULL, which may be a NaN or a missing value; put a \
                     number there, in a copy of the file"
                ),
                other => return Err(mismatch(column, "a number", other)),
            };
        }
        Ok(floats)
    }

    fn cell(&self, column: &str) -> Result<ValueRef<'_>> {
        let index = self.columns.get(column);
        let index = index.with_context(|| format!("the table {TABLE} has no column {column}"))?;
        Ok(self.row.get_ref(*index)?)
    }
}

fn mismatch(column: &str, expected: &str, found: ValueRef<'_>) -> anyhow::Error {
    let found = match found {
        ValueRef::Null => "NULL".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Text(_) => "text".to_owned(),
        ValueRef::Blob(_) => "a blob".to_owned(),
    };
    anyhow!("column {column}: expected {expected}, found {found}")
}
