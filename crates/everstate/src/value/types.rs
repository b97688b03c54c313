//! What a layout says about a value's bytes.

pub(crate) mod field;

use std::{any::TypeId, sync::Arc};

use serde::{Deserialize, Serialize};

use self::field::Field;

/// The JSON parser stops at 128 levels, and a type sits a few levels down wherever it is written.
const MAX_JSON_DEPTH: usize = 112;

/// A type as the JSON text of a layout. It is kept as text, so that a newer build's types pass through.
pub(crate) type Spelling = Arc<str>;

/// The shape of an encoded value. It contains declared names only, never the name of a Rust type.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "a scalar's name says it all")]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    F32,
    F64,
    Char,
    String,
    Duration,
    /// An entity.
    Reference,
    /// A quaternion of four floats of this type.
    Rotation(Box<Type>),
    /// A value or none.
    Option(Box<Type>),
    /// Any number of items, in order.
    List(Box<Type>),
    /// Any number of distinct items.
    Set(Box<Type>),
    /// This many items.
    Array(Box<Type>, usize),
    /// Keys and their values.
    Map(Box<Type>, Box<Type>),
    /// Unnamed fields.
    Tuple(Vec<Type>),
    /// Named fields.
    Struct(Vec<Field>),
    /// One of these variants.
    Enum(Vec<Variant>),
    /// The struct or enum that lies this many structs and enums further out; 0 is the nearest.
    #[doc(hidden)]
    Recursive(usize),
    /// A serde type, as CBOR.
    #[doc(hidden)]
    Cbor,
    /// Bytes written by hand, after their length and their version.
    #[doc(hidden)]
    Custom(Custom),
    /// Bytes written by hand, which run to the end of the entry. Only a whole field can have this type.
    Opaque,
    /// A field that the saving build did not know and only carried along. Each value may have it or lack it.
    #[doc(hidden)]
    Kept(Box<Type>),
    /// A field whose name is retired for good. It has no bytes.
    #[doc(hidden)]
    Dropped,
}

/// A type that is encoded by hand.
#[doc(hidden)]
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Custom {
    /// The type's declared name.
    pub name: String,
    /// The newest version of the type's encoding.
    pub version: u16,
    /// The type's earlier names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub was: Vec<String>,
}

/// One variant of an enum.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    /// The variant's declared name.
    pub name: String,
    /// The number that identifies the variant in the bytes.
    pub tag: i32,
    /// The variant's earlier names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub was: Vec<String>,
    /// The variant's fields, by name or by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

impl Variant {
    /// A variant with this name, tag and fields.
    pub fn new(name: &str, tag: i32, fields: Vec<Field>) -> Self {
        Self { name: name.to_owned(), tag, was: Vec::new(), fields }
    }

    /// Adds a name that the variant had in older saves.
    #[must_use]
    pub fn was(mut self, name: &str) -> Self {
        self.was.push(name.to_owned());
        self
    }
}

impl Type {
    /// The size in bytes of every value of this type, if all have the same size and contain no reference.
    pub(crate) fn fixed_size(&self) -> Option<usize> {
        Some(match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 | Self::Char => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::Duration => 12,
            Self::Dropped => 0,
            Self::U128 | Self::I128 => 16,
            Self::Rotation(float) => float.fixed_size()?.checked_mul(4)?,
            Self::Array(item, count) => item.fixed_size()?.checked_mul(*count)?,
            Self::Tuple(_) | Self::Struct(_) => {
                let mut parts = self.parts().into_iter();
                parts.try_fold(0usize, |size, part| size.checked_add(part.fixed_size()?))?
            }

            Self::Enum(variants) if variants.iter().all(|variant| variant.fields.is_empty()) => 4,
            _ => return None,
        })
    }

    pub(crate) fn may_refer(&self) -> bool {
        matches!(self, Self::Reference | Self::Cbor | Self::Custom(_) | Self::Opaque)
            || self.parts().into_iter().any(Self::may_refer)
    }

    pub(crate) fn has_collection(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..))
            || self.parts().into_iter().any(Self::has_collection)
    }

    /// Whether an `Opaque`, whose end nothing marks, is nested inside this type.
    pub(crate) fn contains_opaque(&self) -> bool {
        self.parts().into_iter().any(|part| *part == Self::Opaque || part.contains_opaque())
    }

    /// The type's JSON in a layout. Properties are sorted, and what only a reader needs is left out: old
    /// names, defaults and dropped fields.
    pub(crate) fn spelling(&self) -> Spelling {
        let mut bare = self.clone();
        bare.strip();
        let mut json = serde_json::json!(bare);
        json.sort_all_objects();
        json.to_string().into()
    }

    /// Whether the JSON parser can read this type back from inside a layout, an export or a schema file.
    pub(crate) fn fits_in_json(&self) -> bool {
        fn depth(json: &serde_json::Value) -> usize {
            let inner = match json {
                serde_json::Value::Array(items) => items.iter().map(depth).max(),
                serde_json::Value::Object(members) => members.values().map(depth).max(),
                _ => None,
            };
            1 + inner.unwrap_or(0)
        }
        depth(&serde_json::json!(self)) <= MAX_JSON_DEPTH
    }

    pub(super) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Rotation(item)
            | Self::Option(item)
            | Self::List(item)
            | Self::Set(item)
            | Self::Array(item, _)
            | Self::Kept(item) => vec![item],
            Self::Map(key, value) => vec![key, value],
            Self::Tuple(fields) => fields.iter().collect(),
            Self::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
            Self::Enum(variants) => {
                variants.iter().flat_map(|case| &case.fields).map(|field| &field.ty).collect()
            }
            _ => Vec::new(),
        }
    }

    fn strip(&mut self) {
        let strip_fields = |fields: &mut Vec<Field>| {
            fields.retain(|field| field.ty != Self::Dropped);
            for field in fields {
                field.strip();
                field.ty.strip();
            }
        };
        match self {
            Self::Option(item)
            | Self::List(item)
            | Self::Set(item)
            | Self::Array(item, _)
            | Self::Kept(item) => item.strip(),
            Self::Map(key, value) => [key, value].into_iter().for_each(|part| part.strip()),
            Self::Tuple(fields) => fields.iter_mut().for_each(Self::strip),
            Self::Struct(fields) => strip_fields(fields),
            Self::Enum(variants) => variants.iter_mut().for_each(|variant| {
                variant.was.clear();
                strip_fields(&mut variant.fields);
            }),
            Self::Custom(custom) => custom.was.clear(),
            _ => {}
        }
    }
}

/// The stack of structs and enums that are being described, which lets a type contain itself.
#[derive(Debug, Default)]
pub struct Types(Vec<TypeId>);

impl Types {
    /// Describes the struct or enum `T`, or returns a back reference if `T` is already being described.
    pub fn compound<T: 'static>(&mut self, describe: impl FnOnce(&mut Self) -> Type) -> Type {
        if let Some(levels) = self.0.iter().rev().position(|&outer| outer == TypeId::of::<T>()) {
            return Type::Recursive(levels);
        }
        self.0.push(TypeId::of::<T>());
        let described = describe(self);
        self.0.pop();
        described
    }
}
