//! A PostgreSQL transaction, as the journal and the history use it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use everstate::{
    record::{Epoch, Record},
    store::{
        Imported, Select,
        journal::{Folded, Holding, IndexRange, IndexRow, Link, Origin},
    },
};
use tokio_postgres::types::Type;

use super::{
    Connection, Failure,
    cell::{Text, texts},
    mend::Mending,
    read, write,
    writing::Writing,
};
use crate::{
    journal::{Database, Values, on_index_conflict},
    row::{BATCH_KEYS, CACHED_LAYOUTS, Cell, Format, Records, Row, StoredLayout, StoredRow},
};

/// SQL for the time in milliseconds since the Unix epoch.
pub(super) const NOW: &str = "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS bigint)";

pub(super) struct Postgres<'a> {
    writing: Writing<'a>,
    /// What a mending knows of the sole writer. Other transactions have none.
    mending: Option<Mending>,
    layouts: BTreeMap<i64, StoredLayout>,
}

impl<'a> Postgres<'a> {
    pub(super) fn new(writing: Writing<'a>) -> Self {
        Self { writing, mending: None, layouts: BTreeMap::new() }
    }

    pub(super) fn mending(writing: Writing<'a>, mending: Mending) -> Self {
        Self { mending: Some(mending), ..Self::new(writing) }
    }
}

/// Runs a statement. A cell that cannot be read is null.
pub(super) fn query(
    connection: &Connection,
    sql: &str,
    with: &[Cell<'_>],
) -> Result<Vec<Values>, Failure> {
    let kind = |cell: &Cell<'_>| match cell {
        Cell::Flag(_) => Type::BOOL,
        Cell::Null | Cell::Integer(_) => Type::INT8,
        Cell::Text(_) => Type::TEXT,
        Cell::Bytes(_) => Type::BYTEA,
    };
    let rows =
        connection.query(sql, &Vec::from_iter(with.iter().map(|cell| (cell as _, kind(cell)))))?;
    let values = |row: tokio_postgres::Row| {
        (0..row.len()).map(|index| row.cell(index).map_or(Cell::Null, Cell::into_owned)).collect()
    };
    Ok(rows.into_iter().map(values).collect())
}

pub(super) fn now(connection: &Connection) -> Result<i64, Failure> {
    Ok(connection
        .query(&format!("SELECT {NOW}"), &[])?
        .first()
        .map_or(Ok(0), |row| row.try_get(0))?)
}

impl Database for Postgres<'_> {
    type Failure = Failure;

    fn format(&self) -> Format {
        self.writing.format
    }

    fn writer(&self) -> Option<i64> {
        self.writing.holder
    }

    fn now(&mut self) -> Result<i64, Failure> {
        now(self.writing.connection)
    }

    fn query(&mut self, sql: &str, with: &[Cell<'_>]) -> Result<Vec<Values>, Failure> {
        query(self.writing.connection, sql, with)
    }

    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        read::read(self.writing.connection, self.writing.format, select, after, visit)
    }

    fn lock_rows(&mut self, keys: &[String]) -> Result<Vec<(Record, Option<Link>)>, Failure> {
        let Writing { connection, worker, format, .. } = self.writing;
        // The sole writer's fence keeps everyone else out.
        let lock = if worker.is_some() || self.mending.is_some() { "FOR UPDATE" } else { "" };
        let sql = format!(
            "SELECT {} FROM records WHERE key = ANY($1) ORDER BY key {lock}",
            format.selection()
        );
        let rows = connection
            .query(&sql, &[(&texts(keys.iter().map(String::as_str)), Type::TEXT_ARRAY)])?;
        if self.layouts.len() > CACHED_LAYOUTS {
            self.layouts.clear();
        }
        let rows = Vec::from_iter(rows.iter().map(StoredRow::of));
        let ids = rows.iter().filter_map(StoredRow::layout_id);
        let missing =
            Vec::from_iter(BTreeSet::from_iter(ids.filter(|id| !self.layouts.contains_key(id))));
        if !missing.is_empty() {
            let sql = "SELECT id, json FROM unnest($1) AS id LEFT JOIN layouts USING (id)";
            for row in connection.query(sql, &[(&missing, Type::INT8_ARRAY)])? {
                let id = row.try_get(0)?;
                self.layouts.insert(id, StoredLayout::new(id, row.cell(1)));
            }
        }
        let layout = |row: &StoredRow<'_, _>| row.layout_id().map(|id| &self.layouts[&id]);
        rows.iter().map(|row| Ok((row.to_record(layout(row))?, row.link()))).collect()
    }

    fn fold(&mut self, rows: &[Folded<'_>]) -> Result<(), Failure> {
        write::fold(self.writing, rows)
    }

    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result<(), Failure> {
        write::save_and_delete(Writing { link, ..self.writing }, saves, deletes)
    }

    fn import(&mut self, records: Records<'_>) -> Result<Imported, Failure> {
        write::import(self.writing, records)
    }

    fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>, Failure> {
        self.mending.ok_or(Failure::ReadOnly)?.holdings(self.writing.connection, keys)
    }

    fn erase(&mut self, keys: &[String]) -> Result<(), Failure> {
        let sql = "WITH gone AS (DELETE FROM handovers WHERE key = ANY($1)) DELETE FROM vacant_keys WHERE key = ANY($1)";
        self.writing
            .connection
            .query(sql, &[(&texts(keys.iter().map(String::as_str)), Type::TEXT_ARRAY)])
            .map(drop)
    }

    fn lock_notes(&mut self) -> Result<(), Failure> {
        self.writing.connection.run("SELECT FROM notes WHERE name = '' FOR UPDATE")
    }

    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Result<(), Failure> {
        let sql = format!(
            "INSERT INTO index_entries SELECT * FROM unnest($1, $2, $3, $4) {}",
            on_index_conflict(overwrites)
        );
        for rows in rows.chunks(BATCH_KEYS) {
            let (keys, fields) = (
                texts(rows.iter().map(|row| &*row.key)),
                texts(rows.iter().map(|row| &*row.field)),
            );
            let numbers = Vec::from_iter(rows.iter().map(|row| row.value.number));
            let values = Vec::from_iter(
                rows.iter().map(|row| row.value.text.as_deref().map_or(Cell::Null, Cell::text)),
            );
            let with = [
                (&keys as _, Type::TEXT_ARRAY),
                (&fields as _, Type::TEXT_ARRAY),
                (&numbers as _, Type::FLOAT8_ARRAY),
                (&values as _, Type::TEXT_ARRAY),
            ];
            self.writing.connection.query(&sql, &with)?;
        }
        Ok(())
    }

    fn delete_index(&mut self, keys: &[String]) -> Result<(), Failure> {
        let keys = texts(keys.iter().map(String::as_str));
        self.writing
            .connection
            .query("DELETE FROM index_entries WHERE key = ANY($1)", &[(&keys, Type::TEXT_ARRAY)])
            .map(drop)
    }

    fn find_index(&mut self, sql: &str, range: &IndexRange<'_>) -> Result<Vec<String>, Failure> {
        let (field, [count, skip]) =
            (Cell::text(range.field), [range.count, range.skip].map(|count| count as i64));
        let numbers = range.ends.each_ref().map(|end| end.as_ref()?.number);
        let values = range.ends.each_ref().map(|end| {
            end.as_ref().and_then(|end| end.text.as_deref()).map_or(Cell::Null, Cell::text)
        });
        let [least, most] = [0, 1].map(|end| match range.is_text {
            true => (&values[end] as _, Type::TEXT),
            false => (&numbers[end] as _, Type::FLOAT8),
        });
        let with = [
            (&field as _, Type::TEXT),
            least,
            most,
            (&count as _, Type::INT8),
            (&skip as _, Type::INT8),
        ];
        self.writing
            .connection
            .query(sql, &with)?
            .iter()
            .map(|row| Ok(row.try_get::<_, Text>(0)?.0))
            .collect()
    }

    /// Each of a worker's transactions locks its row.
    fn wait_for_writers(&mut self) -> Result<(), Failure> {
        self.writing.connection.run("SELECT FROM workers ORDER BY id FOR SHARE")
    }

    /// The lock on the row in `last_point` gives all workers one order of commits.
    fn add_point(&mut self, origin: Origin) -> Result<Vec<Values>, Failure> {
        let sql = format!(
            "WITH next AS (UPDATE last_point SET point = point + 1 RETURNING point)
            INSERT INTO points (point, at, origin) SELECT point, {NOW}, $1 FROM next RETURNING point, at"
        );
        self.query(&sql, &[Cell::text(origin.name())])
    }
}
