//! The indexes, each of which has a second copy of some of its table's columns.
//!
//! A changed byte in an index hides a record from a read, which no row's checksum can detect.

/// One of the indexes that [`schema`](super::schema) creates.
pub(super) struct Index {
    pub(super) table: &'static str,
    pub(super) name: &'static str,
    pub(super) columns: &'static [&'static str],
    pub(super) members: Members,
}

/// Which rows an index has.
#[derive(Clone, Copy)]
pub(super) enum Members {
    All,
    /// The rows in which this column is empty.
    Without(&'static str),
    /// The rows in which this column is not empty.
    With(&'static str),
}

pub(super) const OF_LAYOUTS: [Index; 1] = [Index {
    table: "layouts",
    name: "sqlite_autoindex_layouts_1",
    columns: &["json"],
    members: Members::All,
}];

pub(super) const OF_RECORDS: [Index; 5] = [
    of_records("sqlite_autoindex_records_1", &["key"], Members::All),
    of_records("records_by_parent", &["parent_key", "key"], Members::With("parent_key")),
    of_records("records_by_carrier", &["carrier_key", "key"], Members::With("carrier_key")),
    of_records(
        "records_by_container",
        &["scope_key", "container_id", "key"],
        Members::Without("carrier_key"),
    ),
    of_records("records_by_scope", &["scope_key", "key"], Members::All),
];

const fn of_records(
    name: &'static str,
    columns: &'static [&'static str],
    members: Members,
) -> Index {
    Index { table: "records", name, columns, members }
}

impl Index {
    /// A query for the id and the columns of each entry.
    pub(super) fn entries(&self) -> String {
        self.query(&format!("INDEXED BY {}", self.name))
    }

    /// A query for the entries that match no row of the table.
    pub(super) fn stray_entries(&self) -> String {
        format!("{} EXCEPT {}", self.entries(), self.query("NOT INDEXED"))
    }

    /// A query for the entries that the index should have and lacks.
    pub(super) fn missing_entries(&self) -> String {
        format!("{} EXCEPT {}", self.query("NOT INDEXED"), self.entries())
    }

    fn query(&self, route: &str) -> String {
        let condition = match self.members {
            Members::All => String::new(),
            Members::Without(column) => format!("WHERE {column} = ''"),
            Members::With(column) => format!("WHERE {column} <> ''"),
        };
        format!(
            "SELECT id, {} FROM main.{} {route} {condition}",
            self.columns.join(", "),
            self.table
        )
    }
}
