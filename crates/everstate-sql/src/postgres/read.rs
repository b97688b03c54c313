//! Reads a selection of records, a page at a time, from one snapshot.

use std::{
    collections::{BTreeSet, HashMap},
    ops::ControlFlow,
};

use everstate::{
    record::{Layout, Record},
    store::{Select, StoreError},
};
use tokio_postgres::types::Type;

use super::{Connection, Failure, cell::texts, connection::Parameter};
use crate::row::{CACHED_LAYOUTS, COLUMNS, Cell, Cells, Row};

/// The rows of one statement. They are streamed, so this bounds only what an early stop wastes, and
/// how often a new layout is sent.
const PAGE: usize = 1024;

pub(super) fn read(
    connection: &Connection,
    select: Select<'_>,
    visit: &mut dyn FnMut(Record) -> ControlFlow<()>,
) -> Result<(), Failure> {
    let _snapshot = connection.begin("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
    let mut read = Read { connection, layouts: HashMap::new(), last_key: String::new(), visit };
    match select {
        Select::All => read.scan("TRUE"),
        Select::Unowned => read.scan("owned IS NOT TRUE"),
        Select::Keys(keys) => read.keys(keys),
        Select::ChildrenOf(parents) => read.keys(&children(connection, parents)?),
        _ => Err(StoreError::backend("this everstate-sql cannot read such a selection").into()),
    }
}

fn children(connection: &Connection, parents: &[String]) -> Result<Vec<String>, Failure> {
    // The first two conditions are those of the index.
    let query = "SELECT key FROM unnest($1) parent JOIN records ON parent_key <> ''
        AND left(parent_key, 256) = left(parent, 256) AND parent_key = parent";
    let mut keys = Vec::new();
    for parents in parents.chunks(PAGE) {
        let parents = texts(parents.iter().map(String::as_str));
        let _ = connection.stream(query, &[(&parents, Type::TEXT_ARRAY)], |row| {
            keys.push(Cells::of(row)?.0);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(keys)
}

struct Read<'a> {
    connection: &'a Connection,
    layouts: HashMap<i64, Layout>,
    last_key: String,
    visit: &'a mut dyn FnMut(Record) -> ControlFlow<()>,
}

impl Read<'_> {
    fn scan(&mut self, condition: &str) -> Result<(), Failure> {
        // The first page starts at the empty key, which only damage can have put there.
        let mut comparison = ">=";
        loop {
            let after = Cell::Text(self.last_key.clone().into());
            let condition = format!("key {comparison} $1 AND {condition}");
            if self.page(&condition, (&after, Type::TEXT))? != ControlFlow::Continue(PAGE) {
                return Ok(());
            }
            comparison = ">";
        }
    }

    fn keys(&mut self, keys: &[String]) -> Result<(), Failure> {
        let keys = texts(BTreeSet::from_iter(keys.iter().map(String::as_str)));
        for keys in keys.chunks(PAGE) {
            if self.page("key = ANY($1)", (&keys, Type::TEXT_ARRAY))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Gives the count of the records that it showed.
    fn page(
        &mut self,
        condition: &str,
        parameter: Parameter<'_>,
    ) -> Result<ControlFlow<(), usize>, Failure> {
        if self.layouts.len() > CACHED_LAYOUTS {
            self.layouts.clear();
        }
        // No other statement can run amid the rows, so a layout comes with them until it is known.
        let known = Vec::from_iter(self.layouts.keys().copied());
        let query = format!(
            "SELECT key, {COLUMNS},
                CASE WHEN layout_id <> ALL($2) THEN (SELECT json FROM layouts WHERE id = layout_id) END
            FROM records WHERE {condition} ORDER BY key LIMIT {PAGE}"
        );
        let mut count = 0;
        let connection = self.connection;
        let flow = connection.stream(&query, &[parameter, (&known, Type::INT8_ARRAY)], |row| {
            let record = Cells::record(row, |id| self.layout(id, row))?;
            self.last_key.clone_from(&record.key);
            count += 1;
            Ok((self.visit)(record))
        })?;
        Ok(flow.map_continue(|()| count))
    }

    fn layout(&mut self, id: i64, row: &tokio_postgres::Row) -> Result<Layout, String> {
        if let Some(layout) = self.layouts.get(&id) {
            return Ok(layout.clone());
        }
        let Cell::Text(json) = row.cell(row.len() - 1)? else {
            return Err(format!("there is no layout {id}"));
        };
        let layout = Layout::from_json(&json).map_err(|error| error.to_string())?;
        Ok(self.layouts.entry(id).or_insert(layout).clone())
    }
}
