//! Refuses a record from `show --json` whose `values` were edited, since only its `state` is imported.

use std::collections::BTreeMap;

use everstate::{inspect::Inspector, record::Record};
use serde::Deserialize;
use serde_json::Value;

use super::piece::{Fault, Piece};

#[derive(Deserialize)]
struct Shown {
    values: BTreeMap<String, Value>,
}

pub(super) fn check_values(piece: &Piece, record: &Record) -> Result<(), Fault> {
    // An export has no such property, and is not parsed a second time.
    let may_have_values =
        str::from_utf8(&piece.text).is_ok_and(|text| text.contains(r#""values""#));
    let Some(Shown { values: mut given }) = may_have_values.then(|| piece.try_parse()).flatten()
    else {
        return Ok(());
    };
    let entries = Inspector::default().entries(record).unwrap_or_default();
    let edited = entries.into_iter().find(|entry| {
        let saved = serde_json::from_str(&entry.json).ok();
        !given.remove(&entry.name).zip(saved).is_some_and(|(given, saved)| is_same(&given, &saved))
    });
    match edited.map(|entry| entry.name).or_else(|| given.into_keys().next()) {
        None => Ok(()),
        Some(name) => Err(Fault {
            line: piece.place.line,
            cause: format!(
                "field values: {name:?} differs from `state`, which is what is imported; change \
                 it with `everstate set`, or remove `values`"
            ),
        }),
    }
}

/// Tools such as jq read each number as a double, and write 1.0 as 1.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => one.as_f64() == other.as_f64(),
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(name, a)| other.get(name).is_some_and(|b| is_same(a, b)))
        }
        _ => one == other,
    }
}
