//! Translates a `Select` into conditions on the indexes that both databases have.

use std::collections::BTreeSet;

use everstate::{
    place::Container,
    store::{Select, StoreError},
};

/// The row limit of a read's first statement. Each further statement reads four times as many, up to
/// [`LAST_PAGE`], so that an early stop wastes little and a long read takes few statements.
pub(crate) const FIRST_PAGE: usize = 1024;

pub(crate) const LAST_PAGE: usize = 65_536;

pub(crate) fn next_page(size: usize) -> usize {
    (size * 4).min(LAST_PAGE)
}

pub(crate) enum Filter<'a> {
    All,
    /// Sorted in byte order, without duplicates.
    Keys(Vec<&'a str>),
    Groups(Groups<'a>),
}

/// Selects the records whose indexed columns equal any of a list of values.
pub(crate) struct Groups<'a> {
    /// One or two column names.
    pub(crate) columns: &'static [&'static str],
    /// One entry for each group, with a value for each column. There are no duplicates.
    pub(crate) values: Vec<[&'a str; 2]>,
    /// The SQL condition of the partial index, and any other condition that the records must meet.
    pub(crate) condition: &'static str,
}

impl<'a> Filter<'a> {
    /// The condition on `owned` also selects a row with a damaged flag, so the damage is reported, not hidden.
    pub(crate) fn of(select: Select<'a>) -> Result<Self, StoreError> {
        let linked = |columns, keys: &'a [String], condition| {
            Self::groups(columns, keys.iter().map(|key| [&**key, ""]), condition)
        };
        let placed = |containers: &'a [Container], condition| {
            let ids = containers.iter().map(|container| [container.scope(), container.id()]);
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

/// The SQL operator that compares keys with `after` on a read's first page. Only damage can put a record at
/// the empty key, and a read from the start must still find that record.
pub(crate) fn first_comparison(after: &str) -> &'static str {
    if after.is_empty() { ">=" } else { ">" }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}
