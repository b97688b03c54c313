//! Reads a selection of records.

use std::{
    collections::{BTreeSet, HashMap},
    ops::ControlFlow,
};

use everstate::{
    record::{Layout, Record},
    store::{Select, StoreError},
};
use rusqlite::{Connection, OptionalExtension, Row};

use super::Failure;
use crate::row::{CACHED_LAYOUTS, COLUMNS, Cells};

pub(super) fn read(
    connection: &mut Connection,
    select: Select<'_>,
    visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
) -> Result<(), Failure> {
    // One transaction makes all of the statements see the same cut.
    let transaction = connection.transaction()?;
    let mut read = Read { connection: &transaction, layouts: HashMap::new(), visit };
    match select {
        Select::All => read.scan("TRUE"),
        // A damaged flag must reach the row's check, not hide its record.
        Select::Unowned => read.scan("owned IS NOT 1"),
        Select::Keys(keys) => read.keys(keys.iter().collect()),
        Select::ChildrenOf(parents) => read.keys(children(&transaction, parents)?.iter().collect()),
        _ => Err(StoreError::backend("this everstate-sql cannot read such a selection").into()),
    }
}

fn children(connection: &Connection, parents: &[String]) -> Result<Vec<String>, Failure> {
    // The second condition lets SQLite use the partial index.
    let mut statement = connection
        .prepare_cached("SELECT key FROM records WHERE parent_key = ?1 AND parent_key <> ''")?;
    let mut keys = Vec::new();
    for parent in parents {
        let mut rows = statement.query([parent])?;
        while let Some(row) = rows.next()? {
            keys.push(Cells::of(row)?.0);
        }
    }
    Ok(keys)
}

struct Read<'a> {
    connection: &'a Connection,
    layouts: HashMap<i64, Layout>,
    visit: &'a mut dyn FnMut(Record) -> ControlFlow<()>,
}

impl Read<'_> {
    fn scan(&mut self, condition: &str) -> Result<(), Failure> {
        let query = format!("SELECT key, {COLUMNS} FROM records WHERE {condition} ORDER BY key");
        let mut statement = self.connection.prepare_cached(&query)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            if self.show(row)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn keys(&mut self, keys: BTreeSet<&String>) -> Result<(), Failure> {
        let query = format!("SELECT key, {COLUMNS} FROM records WHERE key = ?1");
        let mut statement = self.connection.prepare_cached(&query)?;
        for key in keys {
            if let Some(row) = statement.query([key])?.next()?
                && self.show(row)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    fn show(&mut self, row: &Row<'_>) -> Result<ControlFlow<()>, Failure> {
        let record = Cells::record(row, |id| self.layout(id))?;
        Ok((self.visit)(record))
    }

    fn layout(&mut self, id: i64) -> Result<Layout, String> {
        if let Some(layout) = self.layouts.get(&id) {
            return Ok(layout.clone());
        }
        let json: String = self
            .connection
            .prepare_cached("SELECT json FROM layouts WHERE id = ?1")
            .and_then(|mut statement| statement.query_row([id], |row| row.get(0)).optional())
            .map_err(|error| error.to_string())?
            .ok_or_else(|| format!("there is no layout {id}"))?;
        let layout = Layout::from_json(&json).map_err(|error| error.to_string())?;
        if self.layouts.len() == CACHED_LAYOUTS {
            self.layouts.clear();
        }
        self.layouts.insert(id, layout.clone());
        Ok(layout)
    }
}
