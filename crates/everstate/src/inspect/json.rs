//! JSON, taken apart one level at a time, so that a number stays text until its type is known.

use std::fmt;

use foldhash::HashSet;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::evolution::{Container, Group, GroupKind, Shape, ShapeId, Shapes};
use crate::value::Type;

pub(super) enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    Text(String),
    Array(Vec<&'a RawValue>),
    /// The properties in the order in which they were written, with no name twice.
    Object(Vec<(String, &'a RawValue)>),
}

impl<'a> Json<'a> {
    pub(super) fn open(raw: &'a RawValue) -> Result<Self, String> {
        fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
            serde_json::from_str(text).map_err(|error| error.to_string())
        }

        let text = raw.get();
        Ok(match text.bytes().next() {
            Some(b'n') => Self::Null,
            Some(first @ (b't' | b'f')) => Self::Bool(first == b't'),
            Some(b'"') => Self::Text(parse(text)?),
            Some(b'[') => Self::Array(parse(text)?),
            Some(b'{') => {
                let (Properties(all), mut seen) = (parse(text)?, HashSet::default());
                if let Some((name, _)) = all.iter().find(|(name, _)| !seen.insert(name)) {
                    return Err(format!("it has {name:?} twice"));
                }
                drop(seen);
                Self::Object(all)
            }
            _ => Self::Number(text),
        })
    }
}

/// Describes the value in a few words, for an error message.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(text) if text.len() <= 64 => f.write_str(text),
            Self::Number(_) => f.write_str("a very long number"),
            Self::Text(text) if text.len() <= 64 => write!(f, "the string {text:?}"),
            Self::Text(_) => f.write_str("a string"),
            Self::Array(items) => write!(f, "an array of {}", items.len()),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}

struct Properties<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Properties<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Properties<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(property) = map.next_entry()? {
            self.0.push(property);
        }
        Ok(self)
    }
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// How a group of fields is written in JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// As the value of the group's only field, which has no name.
    Bare(ShapeId),
    Array,
    Object,
}

impl Form {
    pub(super) fn of(group: &Group) -> Self {
        let mut members = group.members.iter().enumerate();
        let is_positional = members.all(|(at, member)| member.field.name.parse() == Ok(at));
        match &group.members[..] {
            [only] if is_positional => Self::Bare(only.shape),
            [] if group.kind == GroupKind::Struct => Self::Object,
            _ if is_positional => Self::Array,
            _ => Self::Object,
        }
    }
}

/// Whether an option's value is wrapped in an array, because the value itself can be `null`.
pub(super) fn is_bracketed(shapes: &Shapes, (kind, mut item): (Container, ShapeId)) -> bool {
    if kind == Container::Option && shapes.is_nullable(item) {
        return false;
    }
    // The loop is bounded because a wrapper may wrap itself. Such a type has no values.
    for _ in 0..shapes.len().min(crate::value::MAX_DEPTH as usize) {
        match &shapes[item] {
            Shape::Many(Container::Option | Container::Kept, _)
            | Shape::Leaf(Type::Reference | Type::Cbor) => return true,
            Shape::Fields(group) if let Form::Bare(inner) = Form::of(group) => item = inner,
            _ => break,
        }
    }
    false
}

/// Returns the shapes of a map's keys and values, and whether its JSON is an object and not an array of pairs.
pub(super) fn map_parts(shapes: &Shapes, pair: ShapeId) -> ([ShapeId; 2], bool) {
    let parts = [0, 1].map(|at| shapes.group(pair).members[at].shape);
    (parts, matches!(shapes[parts[0]], Shape::Leaf(Type::String)))
}
