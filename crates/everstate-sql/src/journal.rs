//! The tables of the journal and the history, whose SQL both databases share.

mod compression;

use std::ops::ControlFlow;

use everstate::{
    record::{Epoch, Record},
    store::{
        Imported, Select, StoreError,
        journal::{
            Extent, Folded, Holding, IndexRange, IndexRow, Link, Origin, PieceInfo, Point,
            PointInfo, Recorder, Span, Tables, Tails, Transaction,
        },
    },
};

use self::compression::{compress, decompress};
use crate::row::{Cell, Format, Records, next_batch};

/// The tables that a store of the current version has besides those of version 1.
pub(crate) const TABLES: [&str; 5] = ["journal", "points", "history", "notes", "index_entries"];

/// The first point of a store that had entities before it had a history. `$1` is the time.
pub(crate) const FIRST_POINT: &str =
    "INSERT INTO points (point, at, origin) SELECT 1, $1, 'upgrade' WHERE EXISTS
    (SELECT 1 FROM records WHERE key NOT LIKE 'everstate:%' AND key <> 'resource:everstate:world')";

/// The indexes of the table `index_entries`, and the view by which other programs read it.
pub(crate) const INDEX_VIEW: &str = "
CREATE INDEX index_by_number ON index_entries (field, number, key) WHERE number IS NOT NULL;
CREATE INDEX index_by_text ON index_entries (field, text, key) WHERE text IS NOT NULL;
CREATE INDEX index_marks ON index_entries (key) WHERE field = '';
CREATE VIEW indexed_fields AS SELECT key, field, number, text FROM index_entries WHERE field <> '';
";

/// What a piece's row takes besides its data, roughly.
const ROW_SIZE: usize = 64;

/// The most numbers in one statement's list.
const LIST_LENGTH: usize = 1000;

pub(crate) type Values = Vec<Cell<'static>>;

/// The open transaction of one kind of database. Its methods are those of [`Tables`] that have SQL of their own.
pub(crate) trait Database {
    type Failure: From<StoreError>;

    fn format(&self) -> Format;
    fn writer(&self) -> Option<i64>;
    fn now(&mut self) -> Result<i64, Self::Failure>;

    /// Runs a statement whose parameters are `$1`, `$2` and so on.
    fn query(&mut self, sql: &str, with: &[Cell<'_>]) -> Result<Vec<Values>, Self::Failure>;

    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Result<(), Self::Failure>;

    fn lock_rows(&mut self, keys: &[String]) -> Result<Vec<(Record, Option<Link>)>, Self::Failure>;
    fn fold(&mut self, rows: &[Folded<'_>]) -> Result<(), Self::Failure>;
    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result<(), Self::Failure>;
    fn import(&mut self, records: Records<'_>) -> Result<Imported, Self::Failure>;
    fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>, Self::Failure>;
    fn erase(&mut self, keys: &[String]) -> Result<(), Self::Failure>;
    fn lock_notes(&mut self) -> Result<(), Self::Failure>;

    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Result<(), Self::Failure>;
    fn delete_index(&mut self, keys: &[String]) -> Result<(), Self::Failure>;

    /// Runs a query of keys whose parameters are a field, the least and the greatest value, and two counts.
    fn find_index(
        &mut self,
        sql: &str,
        range: &IndexRange<'_>,
    ) -> Result<Vec<String>, Self::Failure>;

    fn wait_for_writers(&mut self) -> Result<(), Self::Failure> {
        Ok(())
    }

    /// Adds the next point, and returns its number and its time.
    fn add_point(&mut self, origin: Origin) -> Result<Vec<Values>, Self::Failure>;

    /// Called with the rows that a table has gained or lost, each as the numbers that identify it.
    fn count(&mut self, _table: &str, _rows: &[Values], _are_added: bool) {}
}

/// What ends an `INSERT` into `index_entries`.
pub(crate) fn on_index_conflict(overwrites: bool) -> &'static str {
    match overwrites {
        true => {
            "ON CONFLICT (key, field) DO UPDATE SET number = excluded.number, text = excluded.text"
        }
        false => "ON CONFLICT (key, field) DO NOTHING",
    }
}

/// Runs `work` inside the database's open transaction.
pub(crate) fn within<D: Database, T>(
    database: &mut D,
    tails: &mut Tails,
    work: impl FnOnce(&mut Transaction<'_>) -> Result<T, StoreError>,
) -> Result<T, D::Failure> {
    let mut tables = SqlTables { database, failure: None };
    let outcome = work(&mut Transaction::new(&mut tables, tails));
    tables.failure.map_or(outcome.map_err(Into::into), Err)
}

/// Imports records as one point, for the store's only writer.
pub(crate) fn import<D: Database>(
    database: &mut D,
    tails: &mut Tails,
    records: Records<'_>,
) -> Result<Imported, D::Failure> {
    within(database, tails, |transaction| transaction.drop_index())?;
    // A history's first point has nothing before it to lead back to.
    if database.query("SELECT point FROM points LIMIT 1", &[])?.is_empty() {
        let mut has_entities = false;
        let counts =
            database
                .import(&mut records.inspect(|record| {
                    has_entities |= record.as_ref().is_ok_and(Record::is_entity)
                }))?;
        if has_entities {
            let point = database.add_point(Origin::Import)?;
            database.count("points", &point, true);
        }
        return Ok(counts);
    }
    let (mut records, mut recorder, mut counts) =
        (records.fuse(), Recorder::new(Origin::Import), Imported::default());
    loop {
        let batch = next_batch(&mut records)?;
        if batch.is_empty() {
            within(database, tails, |transaction| recorder.finish(transaction, None))?;
            return Ok(counts);
        }
        within(database, tails, |transaction| recorder.note(transaction, &batch, &[]))?;
        let more = database.import(&mut batch.into_iter().map(Ok))?;
        counts.imported += more.imported;
        counts.stale += more.stale;
    }
}

struct SqlTables<'a, D: Database> {
    database: &'a mut D,
    /// The database's first failure, by which its store decides whether to try again.
    failure: Option<D::Failure>,
}

type Outcome<T = ()> = Result<T, StoreError>;

impl<D: Database> SqlTables<'_, D> {
    fn call<T>(&mut self, work: impl FnOnce(&mut D) -> Result<T, D::Failure>) -> Outcome<T> {
        work(self.database).map_err(|failure| {
            self.failure.get_or_insert(failure);
            StoreError::backend("the database has failed")
        })
    }

    /// Version 1 has none of these tables, and reads as if they were empty.
    fn query(&mut self, sql: &str, with: &[Cell<'_>]) -> Outcome<Vec<Values>> {
        match self.database.format() {
            Format::V1 => Ok(Vec::new()),
            Format::V2 => self.call(|database| database.query(sql, with)),
        }
    }

    /// Runs an `INSERT` or a `DELETE`, and returns how many rows that was.
    fn change(&mut self, table: &str, sql: &str, with: &[Cell<'_>]) -> Outcome<usize> {
        let rows = self.query(&format!("{sql} RETURNING {}", identity(table)), with)?;
        self.database.count(table, &rows, sql.starts_with("INSERT"));
        Ok(rows.len())
    }

    fn delete(&mut self, table: &str, column: &str, numbers: &[i64]) -> Outcome<usize> {
        let lists = numbers
            .chunks(LIST_LENGTH)
            .map(|list| Vec::from_iter(list.iter().map(i64::to_string)).join(", "));
        lists
            .map(|list| {
                self.change(table, &format!("DELETE FROM {table} WHERE {column} IN ({list})"), &[])
            })
            .sum()
    }

    /// Reads the one compressed value that a query selects. A damaged one has no bytes.
    fn bytes(&mut self, sql: &str, with: Cell<'_>) -> Outcome<Option<Vec<u8>>> {
        Ok(self.query(sql, &[with])?.first().map(|row| decompress(&row[0]).unwrap_or_default()))
    }
}

/// The columns that identify a row of a table, and that say what its data belongs to.
pub(crate) fn identity(table: &str) -> &'static str {
    match table {
        "journal" => "point, writer",
        "history" => "id, first_point, last_point",
        _ => "point, at",
    }
}

fn number(point: Point) -> Cell<'static> {
    Cell::Integer(point.0.try_into().unwrap_or(i64::MAX))
}

/// The first cells of a row, which are integers.
fn integers<const N: usize>(row: &Values) -> Outcome<[i64; N]> {
    let mut all = [0; N];
    for (index, integer) in all.iter_mut().enumerate() {
        match row.get(index) {
            Some(&Cell::Integer(found)) => *integer = found,
            _ => return Err(StoreError::backend("the store's history has a row that is damaged")),
        }
    }
    Ok(all)
}

fn point(number: i64) -> Point {
    Point(number.cast_unsigned())
}

impl<D: Database> Tables for SqlTables<'_, D> {
    fn now(&mut self) -> Outcome<i64> {
        self.call(D::now)
    }

    fn writer(&self) -> Option<i64> {
        self.database.writer()
    }

    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Outcome {
        self.call(|database| database.rows(select, after, visit))
    }

    fn lock_rows(&mut self, keys: &[String]) -> Outcome<Vec<(Record, Option<Link>)>> {
        self.call(|database| database.lock_rows(keys))
    }

    fn fold(&mut self, rows: &[Folded<'_>]) -> Outcome {
        self.call(|database| database.fold(rows))
    }

    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Outcome {
        self.call(|database| database.write(saves, deletes, link))
    }

    fn holdings(&mut self, keys: &[String]) -> Outcome<Vec<Holding>> {
        self.call(|database| database.holdings(keys))
    }

    fn erase(&mut self, keys: &[String]) -> Outcome {
        self.call(|database| database.erase(keys))
    }

    fn extents(&mut self) -> Outcome<Vec<Extent>> {
        let sql =
            "SELECT writer, min(point), max(point), count(*), CAST(sum(size) AS bigint), min(at)
            FROM journal GROUP BY writer";
        let extent = |row: &Values| {
            let [writer, first, last, entries, size, since] = integers(row)?;
            let span = Span { first: point(first), last: point(last) };
            Ok(Extent {
                writer,
                span,
                entries: entries.cast_unsigned(),
                size: size.cast_unsigned(),
                since,
            })
        };
        self.query(sql, &[])?.iter().map(extent).collect()
    }

    fn entries(&mut self, writer: i64, span: Span) -> Outcome<Vec<(Point, Option<Vec<u8>>)>> {
        let sql = "SELECT point, data FROM journal WHERE writer = $1 AND point BETWEEN $2 AND $3 ORDER BY point";
        let rows =
            self.query(sql, &[Cell::Integer(writer), number(span.first), number(span.last)])?;
        rows.iter().map(|row| Ok((point(integers::<1>(row)?[0]), decompress(&row[1])))).collect()
    }

    fn add_entry(&mut self, writer: i64, info: PointInfo, bytes: &[u8]) -> Outcome {
        let sql = "INSERT INTO journal (point, writer, at, size, data) VALUES ($1, $2, $3, $4, $5)";
        let [writer, at, size] = [writer, info.at, bytes.len() as i64].map(Cell::Integer);
        self.change(
            "journal",
            sql,
            &[number(info.point), writer, at, size, Cell::Bytes(compress(bytes)?.into())],
        )
        .map(drop)
    }

    fn delete_entries(&mut self, writer: i64, through: Point) -> Outcome {
        let sql = "DELETE FROM journal WHERE writer = $1 AND point <= $2";
        self.change("journal", sql, &[Cell::Integer(writer), number(through)]).map(drop)
    }

    fn points(&mut self) -> Outcome<Vec<PointInfo>> {
        let info = |row: &Values| {
            let [number, at] = integers(row)?;
            let origin = Origin::named(if let Cell::Text(name) = &row[2] { name } else { "" });
            Ok(PointInfo { point: point(number), at, origin })
        };
        self.query("SELECT point, at, origin FROM points ORDER BY point", &[])?
            .iter()
            .map(info)
            .collect()
    }

    fn add_point(&mut self, origin: Origin) -> Outcome<PointInfo> {
        if self.database.format() == Format::V1 {
            return Ok(PointInfo { point: Point(0), at: 0, origin });
        }
        let rows = self.call(|database| database.add_point(origin))?;
        self.database.count("points", &rows, true);
        let [number, at] = integers(rows.first().unwrap_or(&Vec::new()))?;
        Ok(PointInfo { point: point(number), at, origin })
    }

    fn delete_points(&mut self, points: &[Point]) -> Outcome {
        self.delete(
            "points",
            "point",
            &Vec::from_iter(points.iter().map(|point| point.0.cast_signed())),
        )
        .map(drop)
    }

    fn pieces(&mut self, after: Point) -> Outcome<Vec<PieceInfo>> {
        let sql = "SELECT id, first_point, last_point, size FROM history WHERE last_point > $1 ORDER BY last_point, id";
        let info = |row: &Values| {
            let [id, first, last, size] = integers(row)?;
            Ok(PieceInfo {
                id,
                span: Span { first: point(first), last: point(last) },
                size: size.clamp(0, u32::MAX.into()).cast_unsigned(),
            })
        };
        self.query(sql, &[number(after)])?.iter().map(info).collect()
    }

    fn piece(&mut self, id: i64) -> Outcome<Option<Vec<u8>>> {
        self.bytes("SELECT data FROM history WHERE id = $1", Cell::Integer(id))
    }

    fn add_piece(&mut self, span: Span, bytes: &[u8]) -> Outcome {
        let sql =
            "INSERT INTO history (first_point, last_point, size, data) VALUES ($1, $2, $3, $4)";
        let data = compress(bytes)?;
        let size = Cell::Integer((data.len() + ROW_SIZE) as i64);
        self.change(
            "history",
            sql,
            &[number(span.first), number(span.last), size, Cell::Bytes(data.into())],
        )
        .map(drop)
    }

    fn delete_pieces(&mut self, ids: &[i64]) -> Outcome<usize> {
        self.delete("history", "id", ids)
    }

    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Outcome {
        if rows.is_empty() {
            Ok(())
        } else {
            self.call(|database| database.put_index(rows, overwrites))
        }
    }

    fn delete_index(&mut self, keys: &[String]) -> Outcome {
        if keys.is_empty() { Ok(()) } else { self.call(|database| database.delete_index(keys)) }
    }

    fn clear_index(&mut self) -> Outcome {
        self.query("DELETE FROM index_entries", &[]).map(drop)
    }

    fn find_index(&mut self, range: &IndexRange<'_>) -> Outcome<Vec<String>> {
        let column = if range.is_text { "text" } else { "number" };
        let direction = if range.is_descending { "DESC" } else { "ASC" };
        let [least, most] = [(0, ">= $2"), (1, "<= $3")].map(|(end, test)| {
            if range.ends[end].is_some() { format!("AND {column} {test}") } else { String::new() }
        });
        let sql = format!(
            "SELECT key FROM index_entries WHERE field = $1 AND {column} IS NOT NULL {least} {most}
            ORDER BY {column} {direction}, key {direction} LIMIT $4 OFFSET $5"
        );
        self.call(|database| database.find_index(&sql, range))
    }

    fn marked(&mut self, count: usize) -> Outcome<Vec<String>> {
        let rows = self.query(
            "SELECT key FROM index_entries WHERE field = '' ORDER BY key LIMIT $1",
            &[Cell::Integer(count as i64)],
        )?;
        let key = |mut row: Values| {
            if let Some(Cell::Text(key)) = row.pop() { Some(key.into_owned()) } else { None }
        };
        Ok(rows.into_iter().filter_map(key).collect())
    }

    fn wait_for_writers(&mut self) -> Outcome {
        self.call(D::wait_for_writers)
    }

    fn lock_notes(&mut self) -> Outcome {
        match self.database.format() {
            Format::V1 => Err(StoreError::backend(
                "the store has no history until a server of this release has upgraded it",
            )),
            Format::V2 => self.call(D::lock_notes),
        }
    }

    fn note(&mut self, name: &str) -> Outcome<Option<Vec<u8>>> {
        self.bytes("SELECT data FROM notes WHERE name = $1", Cell::text(name))
    }

    fn set_note(&mut self, name: &str, bytes: Option<&[u8]>) -> Outcome {
        let set = "INSERT INTO notes (name, data) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = excluded.data";
        match bytes {
            Some(bytes) => {
                self.query(set, &[Cell::text(name), Cell::Bytes(compress(bytes)?.into())]).map(drop)
            }
            None => self.query("DELETE FROM notes WHERE name = $1", &[Cell::text(name)]).map(drop),
        }
    }
}
