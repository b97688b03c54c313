//! Writes a batch of records in one statement, as a parameter for each column.

use std::{
    collections::{HashMap, HashSet},
    iter,
};

use everstate::{
    record::{Layout, Record},
    store::Stamp,
};
use tokio_postgres::{Row, types::Type};

use super::{Connection, Failure, cell::texts, connection::Parameter, write::Writing};
use crate::row::{self, CACHED_LAYOUTS, COLUMNS, Cell};

/// The type of each of [`COLUMNS`], and of an array of it.
const TYPES: [(Type, Type); 22] = {
    const B: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);
    const F: (Type, Type) = (Type::BOOL, Type::BOOL_ARRAY);
    const I: (Type, Type) = (Type::INT8, Type::INT8_ARRAY);
    const T: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);
    [I, I, I, F, F, F, I, T, T, T, T, T, T, B, B, B, T, I, T, I, T, B]
};

/// No key is there twice.
pub(super) struct Rows<'a> {
    keys: Vec<Cell<'a>>,
    /// A column in which all have the same value has only that.
    columns: [Vec<Cell<'a>>; 22],
}

impl<'a> Rows<'a> {
    pub(super) fn new(
        saves: impl Iterator<Item = (&'a Record, Stamp)>,
        layouts: &LayoutIds,
    ) -> Self {
        let mut rows = Self { keys: Vec::new(), columns: Default::default() };
        for (record, stamp) in saves {
            let layout_id = record.layout.as_ref().map(|layout| layouts.0[layout]);
            for (column, cell) in iter::zip(&mut rows.columns, row::cells(record, stamp, layout_id))
            {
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
        let new = COLUMNS.replace(", ", ", excluded.");
        let sql = |source, values: Vec<String>| {
            format!(
                "INSERT INTO records (key, {COLUMNS}, holder) SELECT new.key, {}, $24 FROM {source}
                ON CONFLICT (key) DO UPDATE SET ({COLUMNS}, holder) = (excluded.{new}, excluded.holder)",
                values.join(", ")
            )
        };
        self.run(writing, sql).map(drop)
    }

    /// Saves over each row that [takes the save](row::takes_save). Gives the places of the others from 1, in order.
    pub(super) fn update(&self, writing: Writing<'_>) -> Result<Vec<i64>, Failure> {
        let sql = |source, mut values: Vec<String>| {
            "records.version + 1".clone_into(&mut values[1]);
            format!(
                "WITH done AS (
                    UPDATE records SET ({COLUMNS}, holder) = ({}, $24) FROM {source}
                    WHERE records.key = ANY(ARRAY[new.key]) AND {} RETURNING new.place
                ) SELECT array_agg(place) FROM done",
                values.join(", "),
                row::takes_save(&values[0])
            )
        };
        let done = self.run(writing, sql)?.first().map(|row| row.try_get(0)).transpose()?;
        let mut done: Vec<i64> = done.flatten().unwrap_or_default();
        done.sort_unstable();
        Ok((1..=self.keys.len() as i64).filter(|it| done.binary_search(it).is_err()).collect())
    }

    /// `sql` is given a source named `new` that has `key` and `place`, and an expression for each of [`COLUMNS`].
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
        let sql = sql(format!("unnest({arrays}) WITH ORDINALITY new ({names}, place)"), values);
        let outcome = writing.connection.query(&sql, &parameters);
        outcome.map_err(|failure| failure.writing(first, self.keys.len()))
    }
}

/// It ends with the transaction, since a rollback takes back the ids.
#[derive(Default)]
pub(super) struct LayoutIds(HashMap<Layout, i64>);

impl LayoutIds {
    /// Finds the id of each of these layouts, and adds those that the store does not have.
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
            ), added AS (
                INSERT INTO layouts (digest, json) SELECT digest, json FROM found WHERE id IS NULL
                RETURNING id, digest
            )
            SELECT coalesce(id, (SELECT id FROM added WHERE digest = found.digest))
            FROM found ORDER BY place";
        let json = texts(new.iter().map(|layout| layout.as_json()));
        for (layout, row) in iter::zip(&new, connection.query(sql, &[(&json, Type::TEXT_ARRAY)])?) {
            self.0.insert((*layout).clone(), row.try_get(0)?);
        }
        Ok(())
    }
}
