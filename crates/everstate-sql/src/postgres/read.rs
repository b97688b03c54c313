//! Reads a selection of records, a page at a time, from one snapshot.

use std::{collections::BTreeMap, iter, ops::ControlFlow};

use everstate::{
    record::Record,
    store::{Select, journal::Link},
};
use tokio_postgres::types::Type;

use super::{
    Connection, Failure,
    cell::texts,
    connection::{Begin, Parameter},
};
use crate::{
    filter::{FIRST_PAGE, Filter, Groups, LAST_PAGE, first_comparison, next_page},
    row::{CACHED_LAYOUTS, Cell, Format, Row, StoredLayout, StoredRow},
};

pub(super) const SNAPSHOT: Begin = Begin::new("REPEATABLE READ READ ONLY");

/// SQL for a table of the groups, whose values are the first two parameters.
const GROUPS: &str = "unnest($1, $2) it (a, b)";

/// From this many groups on, a pass over all of them costs more than a round trip.
const MANY_GROUPS: usize = 64;

/// The most bytes of records that [`at_once`] keeps.
const AT_ONCE_SIZE: usize = 4 << 20;

/// Reads a few keys with one statement, which needs no transaction for its snapshot. Returns `None` for any other
/// selection, and if a record may have a tail.
pub(super) fn at_once(
    connection: &Connection,
    format: Format,
    select: Select<'_>,
    after: &str,
) -> Result<Option<Vec<Record>>, Failure> {
    let (mut records, mut size) =
        (matches!(select, Select::Keys(keys) if keys.len() <= FIRST_PAGE).then(Vec::new), 0);
    if records.is_some() {
        read(connection, format, select, after, &mut |record, link| {
            size += record.state.len();
            records.take_if(|_| link.is_some() || size > AT_ONCE_SIZE);
            let Some(records) = &mut records else { return ControlFlow::Break(()) };
            records.push(record);
            ControlFlow::Continue(())
        })?;
    }
    Ok(records)
}

/// The caller's transaction makes all of the statements see the same snapshot.
pub(super) fn read(
    connection: &Connection,
    format: Format,
    select: Select<'_>,
    after: &str,
    visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
) -> Result<(), Failure> {
    let mut read =
        Read { connection, format, layouts: BTreeMap::new(), last_key: after.to_owned(), visit };
    match Filter::of(select)? {
        Filter::All => read.scan(),
        Filter::Keys(keys) => {
            read.pages_of_keys(&texts(keys.into_iter().filter(|key| *key > after))).map(drop)
        }
        Filter::Groups(groups) => read.groups(&groups),
    }
}

pub(super) fn count(connection: &Connection, select: Select<'_>) -> Result<u64, Failure> {
    let (source, arrays) = match Filter::of(select)? {
        Filter::All => ("records".to_owned(), Vec::new()),
        Filter::Keys(keys) => ("records WHERE key = ANY($1)".to_owned(), vec![texts(keys)]),
        Filter::Groups(groups) => {
            // The offset keeps the planner from reversing the join order.
            let source = format!("{GROUPS}, LATERAL ({} OFFSET 0) member", members(&groups));
            (source, values(&groups).into())
        }
    };
    let with = Vec::from_iter(arrays.iter().map(|array| (array as _, Type::TEXT_ARRAY)));
    let rows = connection.query(&format!("SELECT count(*) FROM {source}"), &with)?;
    Ok(rows.first().map_or(Ok(0), |row| row.try_get(0)).map(i64::cast_unsigned)?)
}

/// A query for the keys of one of [`GROUPS`].
fn members(groups: &Groups<'_>) -> String {
    let (mut hash, mut wanted, mut equal) = ("0".to_owned(), "0".to_owned(), String::new());
    for (column, value) in iter::zip(groups.columns, ["a", "b"]) {
        hash = format!("hashtextextended({column}, {hash})");
        wanted = format!("hashtextextended({value}, {wanted})");
        equal += &format!("{column} = {value} AND ");
    }
    format!("SELECT key FROM records WHERE {hash} = {wanted} AND {equal}{}", groups.condition())
}

fn values<'a>(groups: &Groups<'a>) -> [Vec<Cell<'a>>; 2] {
    [0, 1].map(|column| texts(groups.values.iter().map(|group| group[column])))
}

struct Read<'a> {
    connection: &'a Connection,
    format: Format,
    layouts: BTreeMap<i64, StoredLayout>,
    last_key: String,
    visit: &'a mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
}

impl Read<'_> {
    fn scan(&mut self) -> Result<(), Failure> {
        self.pages(&[], |comparison, _| format!("key {comparison} $1"))
    }

    fn groups(&mut self, groups: &Groups<'_>) -> Result<(), Failure> {
        let (members, [a, b]) = (members(groups), values(groups));
        let with: [Parameter<'_>; 2] = [(&a, Type::TEXT_ARRAY), (&b, Type::TEXT_ARRAY)];
        let keys = |comparison: &str, size| {
            format!(
                r#"SELECT key FROM {GROUPS}, LATERAL (
                    {members} AND key COLLATE "POSIX" {comparison} $3
                    ORDER BY key COLLATE "POSIX" LIMIT {size}
                ) member ORDER BY key LIMIT {size}"#
            )
        };
        if groups.values.len() >= MANY_GROUPS {
            return self.listed_keys(&with, keys);
        }
        self.pages(&with, |comparison, size| {
            format!("key = ANY(ARRAY({}))", keys(comparison, size))
        })
    }

    /// Like [`pages`](Self::pages), for a costly query of keys. It is run once for the largest page, whose
    /// records are then read in smaller ones.
    fn listed_keys(
        &mut self,
        with: &[Parameter<'_>],
        query: impl Fn(&str, usize) -> String,
    ) -> Result<(), Failure> {
        let mut comparison = first_comparison(&self.last_key);
        loop {
            let after = Cell::Text(self.last_key.clone().into());
            let with = [with, &[(&after, Type::TEXT)]].concat();
            let rows = self.connection.query(&query(comparison, LAST_PAGE), &with)?;
            let keys: Vec<_> = rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?;
            if self.pages_of_keys(&keys)?.is_break() || keys.len() < LAST_PAGE {
                return Ok(());
            }
            comparison = ">";
        }
    }

    /// Reads until a page is not full. The parameter after those given is the key to start from.
    fn pages(
        &mut self,
        with: &[Parameter<'_>],
        condition: impl Fn(&str, usize) -> String,
    ) -> Result<(), Failure> {
        let (mut comparison, mut size) = (first_comparison(&self.last_key), FIRST_PAGE);
        loop {
            let after = Cell::Text(self.last_key.clone().into());
            let with = [with, &[(&after, Type::TEXT)]].concat();
            if self.page(&condition(comparison, size), &with, size)? != ControlFlow::Continue(size)
            {
                return Ok(());
            }
            (comparison, size) = (">", next_page(size));
        }
    }

    fn pages_of_keys(&mut self, mut keys: &[Cell<'_>]) -> Result<ControlFlow<()>, Failure> {
        let mut size = FIRST_PAGE;
        while !keys.is_empty() {
            let (page, rest) = keys.split_at(size.min(keys.len()));
            if self.page("key = ANY($1)", &[(&page, Type::TEXT_ARRAY)], size)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            (keys, size) = (rest, next_page(size));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Visits one page of records, and returns their count unless the visitor has stopped.
    fn page(
        &mut self,
        condition: &str,
        with: &[Parameter<'_>],
        size: usize,
    ) -> Result<ControlFlow<(), usize>, Failure> {
        if self.layouts.len() > CACHED_LAYOUTS {
            self.layouts.clear();
        }
        // No other statement can run while rows stream, so a layout that is not cached comes with each row.
        let known = Vec::from_iter(self.layouts.keys().copied());
        let query = format!(
            "SELECT {},
                CASE WHEN layout_id <> ALL(${}) THEN (SELECT json FROM layouts WHERE id = layout_id) END
            FROM records WHERE {condition} ORDER BY key LIMIT {size}",
            self.format.selection(),
            with.len() + 1
        );
        let mut count = 0;
        let connection = self.connection;
        let with = [with, &[(&known, Type::INT8_ARRAY)]].concat();
        let flow = connection.stream(&query, &with, |row| {
            let stored = StoredRow::of(row);
            let layout = stored.layout_id().map(|id| {
                let read = || StoredLayout::new(id, row.cell(row.len() - 1));
                &*self.layouts.entry(id).or_insert_with(read)
            });
            let record = stored.to_record(layout)?;
            self.last_key.clone_from(&record.key);
            count += 1;
            Ok((self.visit)(record, stored.link()))
        })?;
        Ok(flow.map_continue(|()| count))
    }
}
