//! What a layout says about a value's bytes.

use std::any::TypeId;

use serde::{Deserialize, Serialize};

/// The shape of an encoded value. It holds declared names only, never the name of a Rust type.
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
    Struct(Vec<(String, Type)>),
    /// One of these variants.
    Enum(Vec<Variant>),
    /// The struct or enum that lies this many structs and enums further out; 0 is the nearest.
    Recursive(usize),
    /// A serde type, as CBOR.
    Cbor,
    /// Bytes written by hand.
    Opaque,
}

/// One variant of an enum.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    /// Its declared name.
    pub name: String,
    /// The number that stands for it in the bytes.
    pub tag: i32,
    /// Its fields, by name or by position.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<(String, Type)>,
}

impl Variant {
    /// A variant with this name, tag and fields.
    pub fn new(name: &str, tag: i32, fields: Vec<(String, Type)>) -> Self {
        Self { name: name.to_owned(), tag, fields }
    }
}

impl Type {
    /// The size of every value of this type, if they all have the same and hold no reference.
    pub(crate) fn fixed_size(&self) -> Option<usize> {
        Some(match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 => 2,
            Self::U32 | Self::I32 | Self::F32 | Self::Char => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::Duration => 12,
            Self::U128 | Self::I128 => 16,
            Self::Rotation(float) => 4 * float.fixed_size()?,
            Self::Array(item, count) => item.fixed_size()?.checked_mul(*count)?,
            Self::Tuple(fields) => fields.iter().map(Self::fixed_size).sum::<Option<_>>()?,
            Self::Struct(fields) => {
                fields.iter().map(|(_, field)| field.fixed_size()).sum::<Option<_>>()?
            }
            Self::Enum(variants) if variants.iter().all(|variant| variant.fields.is_empty()) => 4,
            _ => return None,
        })
    }

    pub(crate) fn may_refer(&self) -> bool {
        let any = |fields: &[(String, Self)]| fields.iter().any(|(_, field)| field.may_refer());
        match self {
            Self::Reference | Self::Opaque => true,
            Self::Option(item) | Self::List(item) | Self::Set(item) | Self::Array(item, _) => {
                item.may_refer()
            }
            Self::Map(key, value) => key.may_refer() || value.may_refer(),
            Self::Tuple(fields) => fields.iter().any(Self::may_refer),
            Self::Struct(fields) => any(fields),
            Self::Enum(variants) => variants.iter().any(|variant| any(&variant.fields)),
            _ => false,
        }
    }
}

/// The structs and enums that are being described, so that one can contain itself.
#[derive(Debug, Default)]
pub struct Types(Vec<TypeId>);

impl Types {
    /// Describes the struct or enum `T`, unless this is already inside it.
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
