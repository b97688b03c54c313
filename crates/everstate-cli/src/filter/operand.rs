//! What a condition compares a value with, such as the `100` of `Purse.coins > 100`.

use std::{cmp::Ordering, collections::BTreeMap, str::FromStr};

use serde_json::{Value, value::RawValue};

#[derive(Debug, Clone)]
pub(super) struct Operand {
    /// The operand as it was written, without its quotes.
    text: String,
    json: Value,
    /// Whether the operand is not valid JSON, and so was parsed as a bare string.
    is_word: bool,
}

/// What sort of value some JSON is, as far as a comparison goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Bool,
    Number,
    /// `"NaN"` or an infinity, which is a float unless it is a string that happens to say so.
    NotFinite,
    Text,
    /// An object with one property: a reference, or a variant that has fields.
    Tagged,
    List,
    Object,
    /// Bytes in hex, whose type is not known.
    Bytes,
}

impl Kind {
    pub(super) fn of(json: &str) -> Self {
        match json.bytes().next() {
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Bool,
            Some(b'[') => Self::List,
            _ if matches!(json, r#""NaN""# | r#""Infinity""# | r#""-Infinity""#) => Self::NotFinite,
            Some(b'"') => Self::Text,
            _ if json.starts_with(r#"{"hex":""#) => Self::Bytes,
            Some(b'{') if object(json).is_some_and(|all| all.len() == 1) => Self::Tagged,
            Some(b'{') => Self::Object,
            _ => Self::Number,
        }
    }
}

impl Operand {
    pub(super) fn new(text: &str) -> Self {
        match text.parse::<Value>() {
            Ok(json) => {
                Self { text: json.as_str().unwrap_or(text).to_owned(), json, is_word: false }
            }
            Err(_) => Self { text: text.to_owned(), json: text.into(), is_word: true },
        }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn is_word(&self) -> bool {
        self.is_word
    }

    pub(super) fn is_text(&self) -> bool {
        self.json.is_string()
    }

    pub(super) fn has_order(&self) -> bool {
        self.json.is_string() || self.json.is_number()
    }

    /// Whether a value of this kind could equal the operand. Null always fits, as any value may be an `Option`.
    pub(super) fn fits(&self, kind: Kind) -> bool {
        match &self.json {
            _ if kind == Kind::Null => true,
            Value::Null => kind != Kind::Bytes,
            Value::Bool(_) => kind == Kind::Bool,
            Value::Number(_) => matches!(kind, Kind::Number | Kind::NotFinite),
            Value::String(_) => matches!(kind, Kind::Text | Kind::Tagged | Kind::NotFinite),
            Value::Array(_) => kind == Kind::List,
            // An enum's other variants may have no fields.
            Value::Object(_) => {
                matches!(kind, Kind::Object | Kind::Tagged | Kind::Bytes | Kind::Text)
            }
        }
    }

    /// Compares a value with the operand. Returns `None` if the two are unequal and have no order.
    pub(super) fn compare(&self, json: &str) -> Option<Ordering> {
        match &self.json {
            Value::Number(_) => compare_numbers(json, &self.text),
            Value::String(text) => Some(text_of(json)?.cmp(text)),
            other => (json.parse::<Value>().ok()? == *other).then_some(Ordering::Equal),
        }
    }
}

/// The text that a value is compared by: a string's contents, a reference's key or a variant's name.
pub(super) fn text_of(json: &str) -> Option<String> {
    match object(json).as_ref().map(Vec::from_iter).as_deref() {
        Some([(name, key)]) if *name == "ref" => serde_json::from_str(key.get()).ok(),
        Some([(name, _)]) => Some((*name).clone()),
        _ => serde_json::from_str(json).ok(),
    }
}

pub(super) fn object(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

/// Whole numbers are compared exactly, however large.
fn compare_numbers(json: &str, number: &str) -> Option<Ordering> {
    fn compare<T: FromStr + PartialOrd>(left: &str, right: &str) -> Option<Ordering> {
        left.parse::<T>().ok()?.partial_cmp(&right.parse().ok()?)
    }

    let json = if json.ends_with("Infinity\"") { json.trim_matches('"') } else { json };
    compare::<i128>(json, number)
        .or_else(|| compare::<u128>(json, number))
        .or_else(|| compare::<f64>(json, number))
}
