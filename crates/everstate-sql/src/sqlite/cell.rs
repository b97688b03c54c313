//! Converts a `Cell` to and from SQLite's values.

use std::str;

use rusqlite::{
    ToSql,
    types::{Assign, ValueRef},
};

use crate::row::{Cell, Row};

impl ToSql for Cell<'_> {
    fn to_sql(&self, target: Assign<'_>) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Flag(flag) => ValueRef::Integer((*flag).into()),
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(target)
    }
}

impl Row for rusqlite::Row<'_> {
    #[inline(always)]
    fn cell(&self, index: usize) -> Result<Cell<'_>, String> {
        match self.get_ref(index).map_err(|error| error.to_string())? {
            ValueRef::Null => Ok(Cell::Null),
            ValueRef::Integer(number) => Ok(Cell::Integer(number)),
            ValueRef::Real(number) => Err(format!("it is the float {number}")),
            ValueRef::Text([]) => Ok(Cell::text("")),
            ValueRef::Text(text) => {
                Ok(str::from_utf8(text).map_or(Cell::Bytes(text.into()), Cell::text))
            }
            ValueRef::Blob(bytes) => Ok(Cell::Bytes(bytes.into())),
        }
    }
}
