//! Reads a selection of records.

use std::{collections::HashSet, ops::ControlFlow};

use everstate::{record::Record, store::Select};
use rusqlite::{Connection, Row};

use super::{Failure, layouts::Layouts, schema};
use crate::{
    filter::{FIRST_PAGE, Filter, Groups, LAST_PAGE, first_comparison, next_page},
    row::{Cells, StoredRow},
};

pub(super) fn read(
    connection: &mut Connection,
    select: Select<'_>,
    after: &str,
    visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
) -> Result<(), Failure> {
    // One transaction makes all of the statements see the same snapshot.
    let transaction = connection.transaction()?;
    let (columns, layouts) =
        (schema::format(&transaction)?.selection(), Layouts::new(&transaction));
    let mut read = Read { connection: &transaction, columns, layouts, visit };
    match Filter::of(select)? {
        Filter::All => read.scan(after),
        Filter::Keys(keys) => read.keys(keys.into_iter().filter(|key| *key > after)).map(drop),
        Filter::Groups(mut groups) => {
            narrow(&mut groups, &transaction)?;
            read.groups(&groups, after)
        }
    }
}

pub(super) fn count(connection: &Connection, select: Select<'_>) -> Result<u64, Failure> {
    let (source, values) = match Filter::of(select)? {
        Filter::All => ("records".to_owned(), None),
        Filter::Keys(keys) => {
            let source = "json_each(?1) it CROSS JOIN records ON records.key = it.value";
            (source.to_owned(), Some(serde_json::json!(keys).to_string()))
        }
        Filter::Groups(groups) => (members(&groups), Some(values(&groups))),
    };
    let mut statement = connection.prepare_cached(&format!("SELECT count(*) FROM {source}"))?;
    let count = statement.query_row(rusqlite::params_from_iter(values), |row| row.get(0));
    Ok(count.map(i64::cast_unsigned)?)
}

/// The SQL after `FROM` that selects the records of some groups. Their [`values`] are the first parameter.
fn members(groups: &Groups<'_>) -> String {
    let columns = groups.columns.iter().enumerate();
    let equal =
        String::from_iter(columns.map(|(at, name)| format!("{name} = it.value ->> {at} AND ")));
    format!("json_each(?1) it CROSS JOIN {} WHERE {equal}{}", indexed(groups), groups.condition)
}

fn indexed(groups: &Groups<'_>) -> &'static str {
    match groups.columns {
        ["parent_key"] => "records INDEXED BY records_by_parent",
        ["carrier_key"] => "records INDEXED BY records_by_carrier",
        ["scope_key"] => "records INDEXED BY records_by_scope",
        _ => "records INDEXED BY records_by_container",
    }
}

/// Drops the groups that are empty, if reading all of their index is less work than a look-up for each group.
fn narrow(groups: &mut Groups<'_>, connection: &Connection) -> Result<(), Failure> {
    let ([column], count @ 2..) = (groups.columns, groups.values.len()) else {
        return Ok(());
    };
    let query =
        format!("SELECT {column} FROM {} WHERE {} LIMIT ?1", indexed(groups), groups.condition);
    let (mut statement, mut present) = (connection.prepare_cached(&query)?, HashSet::new());
    let (mut rows, mut seen) = (statement.query([count as i64])?, 0);
    while let Some(row) = rows.next()? {
        present.extend(row.get_ref(0)?.as_str().ok().map(str::to_owned));
        seen += 1;
    }
    groups.values.retain(|[value, _]| seen == count || present.contains(*value));
    Ok(())
}

fn values(groups: &Groups<'_>) -> String {
    serde_json::json!(groups.values).to_string()
}

struct Read<'a> {
    connection: &'a Connection,
    /// The SQL select list for a record.
    columns: String,
    layouts: Layouts<'a>,
    visit: &'a mut dyn FnMut(Record) -> ControlFlow<()>,
}

impl Read<'_> {
    fn scan(&mut self, after: &str) -> Result<(), Failure> {
        let query = format!(
            "SELECT {} FROM records WHERE key {} ?1 ORDER BY key",
            self.columns,
            first_comparison(after)
        );
        let mut statement = self.connection.prepare_cached(&query)?;
        let mut rows = statement.query([after])?;
        while let Some(row) = rows.next()? {
            if self.show(row)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn groups(&mut self, groups: &Groups<'_>, after: &str) -> Result<(), Failure> {
        let (members, values) = (members(groups), values(groups));
        let (mut after, mut comparison) = (after.to_owned(), first_comparison(after));
        // Each page of several groups takes a pass over all of them. One group is in order already.
        let mut size = if groups.values.len() > 1 { LAST_PAGE } else { FIRST_PAGE };
        let query = format!("SELECT {} FROM records WHERE id = ?1", self.columns);
        let mut by_id = self.connection.prepare_cached(&query)?;
        loop {
            let mut statement = self.connection.prepare_cached(&format!(
                "SELECT records.id FROM {members} AND records.key {comparison} ?2
                ORDER BY records.key LIMIT {size}"
            ))?;
            let ids = statement.query_map([&values, &after], |row| row.get(0))?;
            let ids: Vec<i64> = ids.collect::<Result<_, _>>()?;
            for (index, id) in (1..).zip(&ids) {
                let mut rows = by_id.query([id])?;
                let row = rows.next()?.ok_or_else(|| {
                    Failure::Damaged("an index has a row that its table lacks".into())
                })?;
                if self.show(row)?.is_break() {
                    return Ok(());
                }
                if index == size {
                    after = Cells::of(row)?.0;
                }
            }
            if ids.len() < size {
                return Ok(());
            }
            (comparison, size) = (">", next_page(size));
        }
    }

    fn keys<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k str>,
    ) -> Result<ControlFlow<()>, Failure> {
        let query = format!("SELECT {} FROM records WHERE key = ?1", self.columns);
        let mut statement = self.connection.prepare_cached(&query)?;
        for key in keys {
            if let Some(row) = statement.query([key])?.next()?
                && self.show(row)?.is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn show(&mut self, row: &Row<'_>) -> Result<ControlFlow<()>, Failure> {
        let row = StoredRow::of(row);
        let layout = self.layouts.get(row.layout_id())?;
        Ok((self.visit)(row.into_record(layout)?))
    }
}
