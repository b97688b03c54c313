//! A SQLite transaction, as the journal and the history use it.

use std::{ops::ControlFlow, time::SystemTime};

use everstate::{
    record::{Epoch, Record},
    store::{
        Imported, Select,
        journal::{Folded, Holding, IndexRange, IndexRow, Link, Origin},
    },
};
use rusqlite::{Connection, params, params_from_iter};

use super::{Failure, read, schema, write::Writer};
use crate::{
    journal::{Database, Values, on_index_conflict},
    row::{Cell, Format, Records, Row},
};

pub(super) struct Sqlite<'a, 'w> {
    connection: &'a Connection,
    format: Format,
    /// The writer's term.
    term: Option<i64>,
    /// `None` in a transaction that only reads.
    writer: Option<&'a mut Writer<'w>>,
}

impl<'a, 'w> Sqlite<'a, 'w> {
    pub(super) fn reading(connection: &'a Connection, term: Option<i64>) -> Result<Self, Failure> {
        Ok(Self { connection, format: schema::format(connection)?, term, writer: None })
    }

    pub(super) fn writing(writer: &'a mut Writer<'w>) -> Self {
        let (connection, format, term) = writer.context();
        Self { connection, format, term, writer: Some(writer) }
    }

    fn writer(&mut self) -> Result<&mut Writer<'w>, Failure> {
        self.writer.as_deref_mut().ok_or(Failure::ReadOnly)
    }
}

/// The time in milliseconds since the Unix epoch.
pub(super) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
}

/// Runs a statement whose parameters are `$1`, `$2` and so on. A cell that cannot be read is null.
pub(super) fn query(
    connection: &Connection,
    sql: &str,
    with: &[Cell<'_>],
) -> Result<Vec<Values>, Failure> {
    let mut statement = connection.prepare_cached(&sql.replace('$', "?"))?;
    let columns = statement.column_count();
    let rows = statement.query_map(params_from_iter(with), |row| {
        Ok((0..columns).map(|index| row.cell(index).map_or(Cell::Null, Cell::into_owned)).collect())
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

impl Database for Sqlite<'_, '_> {
    type Failure = Failure;

    fn format(&self) -> Format {
        self.format
    }

    fn writer(&self) -> Option<i64> {
        self.term
    }

    fn now(&mut self) -> Result<i64, Failure> {
        Ok(now())
    }

    fn query(&mut self, sql: &str, with: &[Cell<'_>]) -> Result<Vec<Values>, Failure> {
        query(self.connection, sql, with)
    }

    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Result<(), Failure> {
        read::read(self.connection, self.format, select, after, visit)
    }

    /// A transaction that writes has the whole file locked.
    fn lock_rows(&mut self, keys: &[String]) -> Result<Vec<(Record, Option<Link>)>, Failure> {
        let mut rows = Vec::new();
        self.rows(Select::Keys(keys), "", &mut |record, link| {
            rows.push((record, link));
            ControlFlow::Continue(())
        })?;
        Ok(rows)
    }

    fn fold(&mut self, rows: &[Folded<'_>]) -> Result<(), Failure> {
        self.writer()?.fold(rows)
    }

    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result<(), Failure> {
        self.writer()?.write(saves, deletes, link)
    }

    fn import(&mut self, records: Records<'_>) -> Result<Imported, Failure> {
        self.writer()?.import(records)
    }

    fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>, Failure> {
        self.writer()?.holdings(keys)
    }

    fn erase(&mut self, keys: &[String]) -> Result<(), Failure> {
        let sql = "DELETE FROM vacant_keys WHERE key = $1";
        keys.iter().try_for_each(|key| self.query(sql, &[Cell::text(key)]).map(drop))
    }

    fn lock_notes(&mut self) -> Result<(), Failure> {
        self.writer().map(drop)
    }

    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Result<(), Failure> {
        let sql = format!(
            "INSERT INTO index_entries VALUES (?1, ?2, ?3, ?4) {}",
            on_index_conflict(overwrites)
        );
        let mut statement = self.connection.prepare_cached(&sql)?;
        for IndexRow { key, field, value } in rows {
            statement.execute(params![key, field, value.number, value.text])?;
        }
        Ok(())
    }

    fn delete_index(&mut self, keys: &[String]) -> Result<(), Failure> {
        let mut statement =
            self.connection.prepare_cached("DELETE FROM index_entries WHERE key = ?1")?;
        Ok(keys.iter().try_for_each(|key| statement.execute([key]).map(drop))?)
    }

    fn find_index(&mut self, sql: &str, range: &IndexRange<'_>) -> Result<Vec<String>, Failure> {
        let mut statement = self.connection.prepare_cached(&sql.replace('$', "?"))?;
        let (field, count, skip) = (range.field, range.count as i64, range.skip as i64);
        let [least, most] = range.ends.clone().map(Option::unwrap_or_default);
        let keys: Result<_, _> = match range.is_text {
            true => statement
                .query_map(params![field, least.text, most.text, count, skip], |row| row.get(0))?
                .collect(),
            false => statement
                .query_map(params![field, least.number, most.number, count, skip], |row| {
                    row.get(0)
                })?
                .collect(),
        };
        Ok(keys?)
    }

    fn add_point(&mut self, origin: Origin) -> Result<Vec<Values>, Failure> {
        let sql = "INSERT INTO points (at, origin) VALUES ($1, $2) RETURNING point, at";
        self.query(sql, &[Cell::Integer(now()), Cell::text(origin.name())])
    }

    fn count(&mut self, table: &str, rows: &[Values], are_added: bool) {
        if let Some(writer) = &mut self.writer {
            writer.change().count_rows(table, rows, are_added);
        }
    }
}
