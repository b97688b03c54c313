//! Converts a `Cell` to and from PostgreSQL's values.
//!
//! PostgreSQL's `text` cannot contain NUL. So NUL is written as U+0001 and `0`, and U+0001 as itself and `1`.
//! This escaping leaves all other text as it is, and keeps the byte order.

use std::{borrow::Cow, error::Error};

use bytes::BytesMut;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};

use super::failure::describe;
use crate::row::{Cell, Row};

const ESCAPE: char = '\u{1}';

type Fallible<T> = Result<T, Box<dyn Error + Sync + Send>>;

impl ToSql for Cell<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Fallible<IsNull> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Flag(flag) => flag.to_sql_checked(kind, out),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Text(text) => escape(text).to_sql_checked(kind, out),
            Self::Bytes(bytes) => (&**bytes).to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl<'a> FromSql<'a> for Cell<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Fallible<Self> {
        Ok(match *kind {
            Type::BOOL => Self::Flag(bool::from_sql(kind, raw)?),
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::TEXT => Self::Text(unescape(str::from_utf8(raw)?)?),
            Type::BYTEA => Self::Bytes(raw.into()),
            _ => return Err(format!("it has the type {kind}").into()),
        })
    }

    fn from_sql_null(_: &Type) -> Fallible<Self> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl Row for tokio_postgres::Row {
    fn cell(&self, index: usize) -> Result<Cell<'_>, String> {
        self.try_get(index).map_err(|error| describe(&error))
    }
}

/// A `text` that is read outside a record.
pub(super) struct Text(pub(super) String);

impl FromSql<'_> for Text {
    fn from_sql(_: &Type, raw: &[u8]) -> Fallible<Self> {
        Ok(Self(unescape(str::from_utf8(raw)?)?.into_owned()))
    }

    fn accepts(kind: &Type) -> bool {
        *kind == Type::TEXT
    }
}

/// The elements of a `text[]`.
pub(super) fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Vec<Cell<'a>> {
    texts.into_iter().map(Cell::text).collect()
}

fn escape(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte <= ESCAPE as u8) {
        true => text.replace(ESCAPE, "\u{1}1").replace('\0', "\u{1}0").into(),
        false => text.into(),
    }
}

fn unescape(text: &str) -> Result<Cow<'_, str>, &'static str> {
    let Some((start, rest)) = text.split_once(ESCAPE) else {
        return Ok(text.into());
    };
    let mut plain = start.to_owned();
    for piece in rest.split(ESCAPE) {
        plain.push(match piece.bytes().next() {
            Some(b'0') => '\0',
            Some(b'1') => ESCAPE,
            _ => return Err("it has a U+0001 that is followed by neither 0 nor 1"),
        });
        plain.push_str(&piece[1..]);
    }
    Ok(plain.into())
}
