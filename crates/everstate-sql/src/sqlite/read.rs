//! Reads a selection of records.

use std::ops::ControlFlow;

use everstate::{
    record::Record,
    store::{Select, journal::Link},
};
use rusqlite::{Connection, Row};

use super::{
    Failure,
    layouts::Layouts,
    members::{Members, indexed},
};
use crate::{
    filter::{FIRST_PAGE, Filter, Groups, LAST_PAGE, first_comparison, next_page},
    row::{Format, StoredRow},
};

/// SQL for a table of the elements of the JSON array `?1`. Ordering by `ordinal` costs nothing.
const LIST: &str = "(SELECT rowid AS ordinal, value FROM json_each(?1))";

/// The most keys or row ids that one statement is given.
const LIST_LENGTH: usize = 1024;

/// The caller's transaction makes all of the statements see the same snapshot.
pub(super) fn read(
    connection: &Connection,
    format: Format,
    select: Select<'_>,
    after: &str,
    visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
) -> Result<(), Failure> {
    let mut read =
        Read { connection, columns: format.selection(), layouts: Layouts::new(connection), visit };
    match Filter::of(select)? {
        Filter::All => read.scan(after),
        Filter::Keys(keys) => read.keys(&keys[keys.partition_point(|key| *key <= after)..]),
        Filter::Groups(groups) => read.groups(&groups, after),
    }
}

pub(super) fn count(connection: &Connection, select: Select<'_>) -> Result<u64, Failure> {
    let (source, values) = match Filter::of(select)? {
        Filter::All => ("records".to_owned(), None),
        Filter::Keys(keys) => (listed_keys(), Some(serde_json::json!(keys).to_string())),
        Filter::Groups(groups) => {
            (listed_groups(&groups), Some(serde_json::json!(groups.values).to_string()))
        }
    };
    let mut statement = connection.prepare_cached(&format!("SELECT count(*) FROM {source}"))?;
    let count = statement.query_row(rusqlite::params_from_iter(values), |row| row.get(0));
    Ok(count.map(i64::cast_unsigned)?)
}

/// The SQL after `FROM` that selects the records whose keys are in the [`LIST`].
fn listed_keys() -> String {
    format!("{LIST} CROSS JOIN records ON key = value")
}

/// The SQL after `FROM` that selects the records of the groups whose values are in the [`LIST`].
fn listed_groups(groups: &Groups<'_>) -> String {
    let columns = groups.columns.iter().enumerate();
    let equal =
        String::from_iter(columns.map(|(at, name)| format!("{name} = value ->> {at} AND ")));
    format!("{LIST} CROSS JOIN {} WHERE {equal}{}", indexed(groups), groups.condition())
}

struct Read<'a> {
    connection: &'a Connection,
    /// The SQL select list for a record.
    columns: String,
    layouts: Layouts<'a>,
    visit: &'a mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
}

impl Read<'_> {
    fn scan(&mut self, after: &str) -> Result<(), Failure> {
        let query = format!(
            "SELECT {} FROM records WHERE key {} ?1 ORDER BY key",
            self.columns,
            first_comparison(after)
        );
        self.show_rows(&query, after).map(drop)
    }

    fn keys(&mut self, keys: &[&str]) -> Result<(), Failure> {
        let query = format!("SELECT {} FROM {} ORDER BY ordinal", self.columns, listed_keys());
        for keys in keys.chunks(LIST_LENGTH) {
            if self.show_rows(&query, &serde_json::json!(keys).to_string())?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn groups(&mut self, groups: &Groups<'_>, after: &str) -> Result<(), Failure> {
        // The outer join gives NULLs for an id that has no row, so that the damage is noticed.
        let query = format!(
            "SELECT {} FROM {LIST} LEFT JOIN records ON id = value WHERE {} ORDER BY ordinal",
            self.columns, groups.row_condition
        );
        let mut members = Members::new(self.connection, groups, after)?;
        // Each page of several groups takes a pass over all of them. One group is in order already.
        let mut size = if groups.values.len() > 1 { LAST_PAGE } else { FIRST_PAGE };
        while let Some(ids) = members.next_page(size)? {
            for ids in ids.chunks(LIST_LENGTH) {
                if self.show_rows(&query, &serde_json::json!(ids).to_string())?.is_break() {
                    return Ok(());
                }
            }
            size = next_page(size);
        }
        Ok(())
    }

    /// Visits the records of a query that has one parameter.
    fn show_rows(&mut self, query: &str, parameter: &str) -> Result<ControlFlow<()>, Failure> {
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query([parameter])?;
        while let Some(row) = rows.next()? {
            if self.show(row)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn show(&mut self, row: &Row<'_>) -> Result<ControlFlow<()>, Failure> {
        let row = StoredRow::of(row);
        if row.is_absent() {
            return Err(Failure::Damaged("an index has a row that its table lacks".into()));
        }
        let layout = self.layouts.get(row.layout_id())?;
        Ok((self.visit)(row.to_record(layout)?, row.link()))
    }
}
