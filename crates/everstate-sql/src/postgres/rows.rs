//! Writes a batch of records in one statement, as a parameter for each column.

use std::{
    collections::{HashMap, HashSet},
    iter,
};

use everstate::{
    record::{Layout, Record},
    store::{Stamp, journal::Link},
};
use tokio_postgres::{Row, types::Type};

use super::{Connection, Failure, cell::texts, connection::Parameter, writing::Writing};
use crate::row::{self, CACHED_LAYOUTS, COLUMNS, Cell, LayoutId, NewRow, checksum};

/// The type of each of [`COLUMNS`], and of an array of it.
const TYPES: [(Type, Type); 22] = {
    const B: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);
    const F: (Type, Type) = (Type::BOOL, Type::BOOL_ARRAY);
    const I: (Type, Type) = (Type::INT8, Type::INT8_ARRAY);
    const T: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);
    [I, I, I, F, F, F, I, T, T, T, T, T, T, B, B, B, T, I, T, I, T, B]
};

/// A batch of rows by column. The keys must be distinct.
pub(super) struct Rows<'a> {
    keys: Vec<Cell<'a>>,
    /// A column in which every row has the same value stores that value once.
    columns: [Vec<Cell<'a>>; 22],
    checksums: Vec<i64>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        saves: impl Iterator<Item = (&'a Record, Stamp)>,
        layouts: &LayoutIds,
        link: Option<Link>,
    ) -> Self {
        let mut rows =
            Self { keys: Vec::new(), columns: Default::default(), checksums: Vec::new() };
        for (record, stamp) in saves {
            let row = NewRow::new(
                record,
                stamp,
                record.layout.as_ref().map(|layout| layouts.0[layout]),
                link,
            );
            rows.checksums.push(row.checksum);
            for (column, cell) in iter::zip(&mut rows.columns, row.cells) {
                match &column[..] {
                    [only] if *only == cell => continue,
                    [only] => column.resize(rows.keys.len(), only.clone()),
                    _ => {}
                }
                column.push(cell);
            }
            rows.keys.push(Cell::text(&record.key));
        }
        rows
    }

    pub(super) fn upsert(&self, writing: Writing<'_>) -> Result<(), Failure> {
        let sql = |source, values: Vec<String>| {
            let (columns, values) = assignments(writing, &values);
            format!(
                "INSERT INTO records (key, {columns}) SELECT new.key, {values} FROM {source}
                ON CONFLICT (key) DO UPDATE SET ({columns}) = (excluded.{})",
                columns.replace(", ", ", excluded.")
            )
        };
        self.run(writing, sql).map(drop)
    }

    /// Updates each row that [accepts the save](row::takes_save). Returns the others' 1-based positions, sorted.
    pub(super) fn update(&self, writing: Writing<'_>) -> Result<Vec<i64>, Failure> {
        let sql = |source, mut values: Vec<String>| {
            "records.version + 1".clone_into(&mut values[1]);
            let takes_save = row::takes_save(&values[0]);
            let (columns, values) = assignments(writing, &values);
            format!(
                "WITH done AS (
                    UPDATE records SET ({columns}) = ({values}) FROM {source}
                    WHERE records.key = ANY(ARRAY[new.key]) AND {takes_save} RETURNING new.place
                ) SELECT array_agg(place) FROM done"
            )
        };
        let done = sorted_places(&self.run(writing, sql)?)?;
        Ok((1..=self.keys.len() as i64).filter(|row| done.binary_search(row).is_err()).collect())
    }

    /// Writes only the columns that a fold can change.
    pub(super) fn fold(mut self, writing: Writing<'_>) -> Result<(), Failure> {
        for (_, column) in
            self.columns.iter_mut().enumerate().filter(|(index, _)| !row::FOLDED.contains(index))
        {
            column.truncate(1);
        }
        let sql = |source, values: Vec<String>| {
            let columns =
                row::FOLDED.map(|index| format!("{} = {}", row::column_name(index), values[index]));
            format!(
                "UPDATE records SET {}, checksum = {}, journal_writer = $26, journal_point = $27
                FROM {source} WHERE records.key = ANY(ARRAY[new.key])",
                columns.join(", "),
                checksum::with_version("new.checksum", &values[1])
            )
        };
        self.run(writing, sql).map(drop)
    }

    /// `sql` is given a source named `new` that has `key`, `checksum` and `place` (the row's 1-based
    /// position), and an expression for each of [`COLUMNS`].
    fn run(
        &self,
        writing: Writing<'_>,
        sql: impl FnOnce(String, Vec<String>) -> String,
    ) -> Result<Vec<Row>, Failure> {
        let Some(Cell::Text(first)) = self.keys.first() else {
            return Ok(Vec::new());
        };
        let mut parameters: Vec<Parameter<'_>> = vec![(&self.keys, Type::TEXT_ARRAY)];
        let (mut arrays, mut names, mut values) = ("$1".to_owned(), "key".to_owned(), Vec::new());
        for (number, (column, (one, many))) in (2..).zip(iter::zip(&self.columns, TYPES)) {
            if let [only] = &column[..] {
                parameters.push((only, one));
                values.push(format!("${number}"));
            } else {
                parameters.push((column, many));
                values.push(format!("new.c{number}"));
                arrays += &format!(", ${number}");
                names += &format!(", c{number}");
            }
        }
        parameters.push((&writing.holder, Type::INT8));
        parameters.push((&self.checksums, Type::INT8_ARRAY));
        let link = row::link_cells(writing.link);
        parameters.extend(link.iter().map(|cell| (cell as _, Type::INT8)));
        let source =
            format!("unnest({arrays}, $25) WITH ORDINALITY new ({names}, checksum, place)");
        let sql = sql(source, values);
        let outcome = writing.connection.query(&sql, &parameters);
        outcome.map_err(|failure| failure.writing(first, self.keys.len()))
    }
}

/// Reads the reply to `SELECT array_agg(place)`, which is NULL if no row was written.
pub(super) fn sorted_places(reply: &[Row]) -> Result<Vec<i64>, Failure> {
    let places = reply.first().map(|row| row.try_get(0)).transpose()?;
    let mut places: Vec<i64> = places.flatten().unwrap_or_default();
    places.sort_unstable();
    Ok(places)
}

/// Every column that a save sets, and their values, given the values for [`COLUMNS`].
fn assignments(writing: Writing<'_>, values: &[String]) -> (String, String) {
    let checksum = format!(", {}, $26, $27", checksum::with_version("new.checksum", &values[1]));
    (
        format!(
            "{COLUMNS}, holder{}",
            writing.format.with_checksum(", checksum, journal_writer, journal_point")
        ),
        format!("{}, $24{}", values.join(", "), writing.format.with_checksum(&checksum)),
    )
}

/// A cache of layout ids. It lasts for one transaction, since a rollback invalidates the ids.
#[derive(Default)]
pub(super) struct LayoutIds(HashMap<Layout, LayoutId>);

impl LayoutIds {
    /// Finds the id of each of these layouts, and adds those that the store does not have. A row whose text
    /// does not match its digest has its text restored, or every new save would be damaged too.
    pub(super) fn learn<'a>(
        &mut self,
        connection: &Connection,
        layouts: impl Iterator<Item = &'a Layout>,
    ) -> Result<(), Failure> {
        if self.0.len() > CACHED_LAYOUTS {
            self.0.clear();
        }
        let new: HashSet<_> = layouts.filter(|layout| !self.0.contains_key(layout)).collect();
        if new.is_empty() {
            return Ok(());
        }
        let sql = "WITH wanted AS (
                SELECT place, json, sha256(convert_to(json, 'UTF8')) AS digest
                FROM unnest($1) WITH ORDINALITY it (json, place)
            ), found AS (
                SELECT *, (SELECT id FROM layouts WHERE digest = wanted.digest) FROM wanted
            ), restored AS (
                UPDATE layouts SET json = wanted.json FROM wanted
                WHERE layouts.digest = ANY(ARRAY[wanted.digest]) AND layouts.json <> wanted.json
            ), added AS (
                INSERT INTO layouts (digest, json) SELECT digest, json FROM found WHERE id IS NULL
                RETURNING id, digest
            )
            SELECT coalesce(id, (SELECT id FROM added WHERE digest = found.digest))
            FROM found ORDER BY place";
        let json = texts(new.iter().map(|layout| layout.as_json()));
        for (layout, row) in iter::zip(&new, connection.query(sql, &[(&json, Type::TEXT_ARRAY)])?) {
            self.0.insert((*layout).clone(), LayoutId::new(row.try_get(0)?, layout));
        }
        Ok(())
    }
}
