//! Any serde type, as CBOR.
//!
//! CBOR describes itself, so every serde attribute works, and serde's own means (`default`, `alias`)
//! carry a type across releases.

use ciborium::{Value as Cbor, de};
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Limit, MAX_DEPTH, ReadError, Reader, Type, Types, Writer};

/// The encoding that `#[value(serde)]` chooses.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved or sent through serde",
    label = "lacks serde's traits",
    note = "add `#[derive(Serialize, Deserialize)]` to the type, turn on its crate's feature for serde, or take `#[value(serde)]` off the field"
)]
pub trait Serde<E>: Sized {
    fn describe(types: &mut Types) -> Type;
    fn write(value: &Self, writer: &mut Writer<'_, E>);
    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError>;
}

#[diagnostic::do_not_recommend]
impl<E, T: Serialize + DeserializeOwned> Serde<E> for T {
    fn describe(_: &mut Types) -> Type {
        Type::Cbor
    }

    fn write(value: &T, writer: &mut Writer<'_, E>) {
        let mut tree = match Cbor::serialized(value) {
            Ok(tree) => tree,
            Err(ciborium::value::Error::Custom(reason)) => return writer.fail(reason),
        };
        if writer.is_canonical() {
            canonicalize(&mut tree);
        }
        let bytes = to_bytes(&tree);
        // serde lets a type write what it cannot read, and that must never replace a good save.
        match from_bytes::<T>(&bytes) {
            Err(ReadError::Limit(limit)) => writer.record(limit.into()),
            Err(error) if !writer.is_canonical() => {
                writer.fail(format_args!("it could not be read back: {error}"));
            }
            _ => writer.prefixed(|writer| writer.raw(&bytes)),
        }
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError> {
        from_bytes(reader.prefixed(|reader| reader.raw(reader.remaining()))?)
    }
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ReadError> {
    // The parser takes either a limit on depth or a buffer, and a type that borrows its text while
    // it is read needs a buffer for the longest.
    de::from_reader_with_recursion_limit(bytes, MAX_DEPTH as usize)
        .and_then(|IgnoredAny| de::from_reader_with_buffer(bytes, &mut vec![0; bytes.len() + 4]))
        .map_err(|error| match error {
            de::Error::Semantic(_, reason) => ReadError::invalid(reason.escape_debug()),
            de::Error::RecursionLimitExceeded => Limit::Depth.into(),
            _ => ReadError::invalid("it holds damaged CBOR"),
        })
}

/// Makes equal floats alike and sorts maps, for a hook's comparison. Saved bytes keep a map's order,
/// which its type may depend on.
fn canonicalize(tree: &mut Cbor) {
    match tree {
        Cbor::Float(float) => *float = if float.is_nan() { f64::NAN } else { *float + 0.0 },
        Cbor::Tag(_, tagged) => canonicalize(tagged),
        Cbor::Array(items) => items.iter_mut().for_each(canonicalize),
        Cbor::Map(items) => {
            items.iter_mut().flat_map(|(key, value)| [key, value]).for_each(canonicalize);
            items.sort_by_cached_key(|(key, _)| to_bytes(key));
        }
        _ => {}
    }
}

pub(crate) fn to_bytes(tree: &Cbor) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(tree, &mut bytes).expect("a tree of CBOR can be written to memory");
    bytes
}
