//! Finds the entities in a value while serde writes it.
//!
//! A serializer is handed each element with its type, which reveals most entities. It never sees the type of
//! an entity in a `Box`, or behind `transparent`, `untagged` or `serialize_with`. Such an entity is
//! recognized by the location in the engine's source code from which its number is written.

use std::{
    borrow::Cow,
    cell::{Cell, RefCell},
    panic::Location,
};

use ciborium::Value as Cbor;
use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};

use super::{
    entity_codec::EntityCodec,
    references::{self, Reference},
};
use crate::{
    Handle,
    value::{Limit, MAX_DEPTH, WriteError},
};

/// How deep values can nest, counting the options and newtypes that leave no trace in CBOR. This limit only
/// keeps the stack from overflowing before [`MAX_DEPTH`] is checked.
const MAX_NESTING: u32 = 4 * MAX_DEPTH;

/// What a search has found in a value.
#[derive(Debug)]
pub(super) struct Found<'c> {
    pub(super) codec: Option<&'c EntityCodec>,
    pub(super) targets: Vec<Handle>,
    /// Whether the value also has a number that looks like an entity.
    pub(super) has_lookalike: bool,
}

impl Found<'_> {
    pub(super) fn target(&self, reference: &Reference) -> Handle {
        self.targets.get(reference.number() as usize).copied().unwrap_or(Handle::NONE)
    }

    /// Puts the entities back into CBOR from this search. A target that `keep` rejects becomes `Handle::NONE`.
    pub(super) fn restore<'b>(
        &self,
        bytes: &'b [u8],
        keep: impl Fn(Handle) -> bool,
    ) -> Cow<'b, [u8]> {
        let Some(codec) = self.codec.filter(|_| !self.targets.is_empty()) else {
            return bytes.into();
        };
        references::replace(bytes, |reference| {
            let target = Some(self.target(reference)).filter(|&target| keep(target));
            codec.form(target.unwrap_or(Handle::NONE), reference.is_optional())
        })
    }
}

/// Converts the value to CBOR, in which each entity is a reference that contains its index in the targets.
/// `replacement`, if given, is written for each other number that looks like an entity.
pub(super) fn entities<'c>(
    value: &impl Serialize,
    codec: Option<&'c EntityCodec>,
    replacement: Option<u64>,
) -> Result<(Cbor, Found<'c>), WriteError> {
    let search = Search { codec, replacement, ..Search::default() };
    let tree = Cbor::serialized(&search.element(value));
    match tree {
        _ if search.is_too_deep.get() => Err(Limit::Depth.into()),
        Err(ciborium::value::Error::Custom(reason)) => Err(WriteError::Failed(reason)),
        Ok(tree) => {
            let (targets, has_lookalike) = (search.targets.take(), search.has_lookalike.get());
            Ok((tree, Found { codec, targets, has_lookalike }))
        }
    }
}

/// The source location from which a value that serializes as a single `u64` writes it.
pub(super) fn call_site(value: &impl Serialize) -> Option<&'static Location<'static>> {
    let search = Search::default();
    Cbor::serialized(&search.element(value)).ok().filter(Cbor::is_integer)?;
    search.last_call_site.get()
}

#[derive(Default)]
struct Search<'c> {
    codec: Option<&'c EntityCodec>,
    replacement: Option<u64>,
    targets: RefCell<Vec<Handle>>,
    has_lookalike: Cell<bool>,
    last_call_site: Cell<Option<&'static Location<'static>>>,
    nesting: Cell<u32>,
    is_too_deep: Cell<bool>,
}

impl Search<'_> {
    fn element<'a, T: ?Sized>(&'a self, value: &'a T) -> Element<'a, T> {
        Element { value, search: self, is_optional: false }
    }
}

/// A value, or a part of one, that is searched as it is written.
struct Element<'a, T: ?Sized> {
    value: &'a T,
    search: &'a Search<'a>,
    /// Whether the value is directly inside an option.
    is_optional: bool,
}

impl<T: Serialize + ?Sized> Serialize for Element<'_, T> {
    fn serialize<S: Serializer>(&self, inner: S) -> Result<S::Ok, S::Error> {
        let &Self { value, search, is_optional } = self;
        let searcher = Searcher { inner, search, is_optional };
        if let Some(codec) = search.codec.filter(|codec| codec.is_entity::<T>()) {
            return searcher.reference(codec, &Cbor::serialized(value).map_err(S::Error::custom)?);
        }
        let nesting = search.nesting.get();
        if nesting > MAX_NESTING {
            search.is_too_deep.set(true);
            return Err(S::Error::custom(Limit::Depth));
        }
        search.nesting.set(nesting + 1);
        let written = value.serialize(searcher);
        search.nesting.set(nesting);
        written
    }
}

/// Wraps a serializer, or its state for a compound value, and forwards everything except entities.
struct Searcher<'a, S> {
    inner: S,
    search: &'a Search<'a>,
    is_optional: bool,
}

impl<S: Serializer> Searcher<'_, S> {
    fn reference(self, codec: &EntityCodec, form: &Cbor) -> Result<S::Ok, S::Error> {
        let target =
            codec.handle(form).ok_or_else(|| S::Error::custom("an entity cannot be read back"))?;
        let mut targets = self.search.targets.borrow_mut();
        let number = i32::try_from(targets.len()).map_err(S::Error::custom)?;
        targets.push(target);
        references::tagged(number, self.is_optional).serialize(self.inner)
    }
}

macro_rules! scalars {
    ($($method:ident($($argument:ident: $ty:ty),*);)*) => {$(
        fn $method(self, $($argument: $ty),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($argument),*)
        }
    )*};
}

macro_rules! compounds {
    ($($method:ident($($argument:ident: $ty:ty),*) -> $state:ident;)*) => {$(
        type $state = Searcher<'a, S::$state>;

        fn $method(self, $($argument: $ty),*) -> Result<Self::$state, S::Error> {
            let inner = self.inner.$method($($argument),*)?;
            Ok(Searcher { inner, search: self.search, is_optional: false })
        }
    )*};
}

type Name = &'static str;

impl<'a, S: Serializer> Serializer for Searcher<'a, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    scalars! {
        serialize_bool(value: bool);
        serialize_i8(value: i8);
        serialize_i16(value: i16);
        serialize_i32(value: i32);
        serialize_i64(value: i64);
        serialize_i128(value: i128);
        serialize_u8(value: u8);
        serialize_u16(value: u16);
        serialize_u32(value: u32);
        serialize_u128(value: u128);
        serialize_f32(value: f32);
        serialize_f64(value: f64);
        serialize_char(value: char);
        serialize_str(value: &str);
        serialize_bytes(value: &[u8]);
        serialize_none();
        serialize_unit();
        serialize_unit_struct(name: Name);
        serialize_unit_variant(name: Name, index: u32, variant: Name);
    }

    compounds! {
        serialize_seq(length: Option<usize>) -> SerializeSeq;
        serialize_tuple(length: usize) -> SerializeTuple;
        serialize_tuple_struct(name: Name, length: usize) -> SerializeTupleStruct;
        serialize_tuple_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeTupleVariant;
        serialize_map(length: Option<usize>) -> SerializeMap;
        serialize_struct(name: Name, length: usize) -> SerializeStruct;
        serialize_struct_variant(name: Name, index: u32, variant: Name, length: usize) -> SerializeStructVariant;
    }

    #[track_caller]
    fn serialize_u64(self, number: u64) -> Result<S::Ok, S::Error> {
        let (search, call_site) = (self.search, Location::caller());
        search.last_call_site.set(Some(call_site));
        match search.codec {
            Some(codec) if codec.is_written_at(call_site) => self.reference(codec, &number.into()),
            Some(codec) if codec.looks_like_entity(number) => {
                search.has_lookalike.set(true);
                self.inner.serialize_u64(search.replacement.unwrap_or(number))
            }
            _ => self.inner.serialize_u64(number),
        }
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&Element { value, search: self.search, is_optional: true })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_struct(name, &self.search.element(value))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_variant(name, index, variant, &self.search.element(value))
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! states {
    ($($state:ident: $($method:ident($($key:ident)?)),*;)*) => {$(
        impl<S: ser::$state> ser::$state for Searcher<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($key: Name,)?
                value: &T,
            ) -> Result<(), S::Error> {
                self.inner.$method($($key,)? &self.search.element(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

states! {
    SerializeSeq: serialize_element();
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeMap: serialize_key(), serialize_value();
    SerializeStruct: serialize_field(key);
    SerializeStructVariant: serialize_field(key);
}
