//! A selection in the terms of the indexes, which either database has.

use std::collections::BTreeSet;

use everstate::{
    place::Container,
    store::{Select, StoreError},
};

/// The rows of a read's first statement. Each further one has four times as many, up to
/// [`LAST_PAGE`], so that an early stop wastes little and a long read takes few statements.
pub(crate) const FIRST_PAGE: usize = 1024;

pub(crate) const LAST_PAGE: usize = 65_536;

pub(crate) fn next_page(size: usize) -> usize {
    (size * 4).min(LAST_PAGE)
}

pub(crate) enum Filter<'a> {
    All,
    /// In byte order, and each once.
    Keys(Vec<&'a str>),
    Groups(Groups<'a>),
}

/// The records that have one of some values in indexed columns.
pub(crate) struct Groups<'a> {
    /// One or two.
    pub(crate) columns: &'static [&'static str],
    /// A value for each column. No group is there twice.
    pub(crate) values: Vec<[&'a str; 2]>,
    /// That of the index, and whatever else the records must meet.
    pub(crate) condition: &'static str,
}

impl<'a> Filter<'a> {
    /// The conditions on `owned` let a damaged flag reach the row's check, and not hide its record.
    pub(crate) fn of(select: Select<'a>) -> Result<Self, StoreError> {
        let linked = |columns, keys: &'a [String], condition| {
            Self::groups(columns, keys.iter().map(|key| [&**key, ""]), condition)
        };
        let placed = |containers: &'a [Container], condition| {
            let ids = containers.iter().map(|it| [it.scope(), it.id()]);
            Self::groups(&["scope_key", "container_id"], ids, condition)
        };
        Ok(match select {
            Select::All => Self::All,
            Select::Keys(keys) => Self::Keys(sorted(keys.iter().map(String::as_str))),
            Select::ChildrenOf(keys) => linked(&["parent_key"], keys, "parent_key <> ''"),
            Select::CarriedBy(keys) => linked(&["carrier_key"], keys, "carrier_key <> ''"),
            Select::InContainers(containers) => placed(containers, "carrier_key = ''"),
            Select::UnownedIn(containers) => {
                placed(containers, "carrier_key = '' AND (owned = TRUE) IS NOT TRUE")
            }
            Select::InScope(scope) => Self::groups(&["scope_key"], [[scope, ""]], "TRUE"),
            _ => {
                return Err(StoreError::backend("this everstate-sql cannot read such a selection"));
            }
        })
    }

    fn groups(
        columns: &'static [&'static str],
        values: impl IntoIterator<Item = [&'a str; 2]>,
        condition: &'static str,
    ) -> Self {
        Self::Groups(Groups { columns, values: sorted(values), condition })
    }
}

/// How a read's first page compares keys with the one that it starts after. Only damage can have put
/// a record at the empty key, and a read from the start must meet it.
pub(crate) fn first_comparison(after: &str) -> &'static str {
    if after.is_empty() { ">=" } else { ">" }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}
