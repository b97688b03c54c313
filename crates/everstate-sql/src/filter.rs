//! Translates a `Select` into conditions on the indexes that both databases have.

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
    /// One entry for each group, with a value for each column. Sorted in byte order, without duplicates.
    pub(crate) values: Vec<[&'a str; 2]>,
    /// The SQL condition of the partial index.
    pub(crate) index_condition: &'static str,
    /// A SQL condition on columns that the index lacks, which the records must also meet.
    pub(crate) row_condition: &'static str,
}

impl<'a> Groups<'a> {
    fn new(
        columns: &'static [&'static str],
        values: impl IntoIterator<Item = [&'a str; 2]>,
        index_condition: &'static str,
    ) -> Self {
        Self { columns, values: sorted(values), index_condition, row_condition: "TRUE" }
    }

    /// Both conditions, as SQL.
    pub(crate) fn condition(&self) -> String {
        format!("{} AND {}", self.index_condition, self.row_condition)
    }
}

impl<'a> Filter<'a> {
    /// The condition on `owned` also selects a row with a damaged flag, so the damage is reported, not hidden.
    pub(crate) fn of(select: Select<'a>) -> Result<Self, StoreError> {
        let linked = |columns, keys: &'a [String], condition| {
            Self::Groups(Groups::new(columns, keys.iter().map(|key| [&**key, ""]), condition))
        };
        let placed = |containers: &'a [Container], row_condition| {
            let ids = containers.iter().map(|container| [container.scope(), container.id()]);
            let groups = Groups::new(&["scope_key", "container_id"], ids, "carrier_key = ''");
            Self::Groups(Groups { row_condition, ..groups })
        };
        Ok(match select {
            Select::All => Self::All,
            Select::Keys(keys) => Self::Keys(sorted(keys.iter().map(String::as_str))),
            Select::ChildrenOf(keys) => linked(&["parent_key"], keys, "parent_key <> ''"),
            Select::CarriedBy(keys) => linked(&["carrier_key"], keys, "carrier_key <> ''"),
            Select::InContainers(containers) => placed(containers, "TRUE"),
            Select::UnownedIn(containers) => placed(containers, "(owned = TRUE) IS NOT TRUE"),
            Select::InScope(scope) => {
                Self::Groups(Groups::new(&["scope_key"], [[scope, ""]], "TRUE"))
            }
            _ => {
                return Err(StoreError::backend("this everstate-sql cannot read such a selection"));
            }
        })
    }
}

/// The SQL operator that compares keys with `after` on a read's first page. Only damage can put a record at
/// the empty key, and a read from the start must still find that record.
pub(crate) fn first_comparison(after: &str) -> &'static str {
    if after.is_empty() { ">=" } else { ">" }
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items.dedup();
    items
}
