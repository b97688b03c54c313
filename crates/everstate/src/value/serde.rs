//! Any serde type, as CBOR.
//!
//! CBOR describes itself, so every serde attribute works, and serde's own means (`default`, `alias`)
//! carry a type across releases.

use ciborium::Value as Cbor;
use serde::{Serialize, de::DeserializeOwned};

use super::{Codec, MAX_DEPTH, ReadError, Reader, Type, Types, Writer};

/// The encoding that `#[value(serde)]` chooses.
#[doc(hidden)]
#[derive(Debug)]
pub struct Serde;

impl<E, T: Serialize + DeserializeOwned> Codec<T, E> for Serde {
    fn describe(_: &mut Types) -> Type {
        Type::Cbor
    }

    fn write(value: &T, writer: &mut Writer<'_, E>) {
        let mut tree = match Cbor::serialized(value) {
            Ok(tree) => tree,
            Err(ciborium::value::Error::Custom(reason)) => return writer.fail(reason),
        };
        if !normalize(&mut tree, writer.is_canonical(), 0) {
            return writer.fail(super::Limit::Depth);
        }
        writer.prefixed(|writer| writer.raw(&to_bytes(&tree)));
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError> {
        let bytes = reader.prefixed(|reader| reader.raw(reader.remaining()))?;
        // An enum takes two of the parser's levels for its one in the tree.
        ciborium::de::from_reader_with_recursion_limit(bytes, 2 * MAX_DEPTH as usize + 2).map_err(
            |error| match error {
                ciborium::de::Error::Semantic(_, reason) => {
                    ReadError::invalid(reason.escape_debug())
                }
                ciborium::de::Error::RecursionLimitExceeded => super::Limit::Depth.into(),
                _ => ReadError::invalid("it holds damaged CBOR"),
            },
        )
    }
}

/// Says whether the tree is shallow enough to be read back. For a hook's comparison it also makes
/// equal floats alike and sorts maps; saved bytes keep the order, which a type may depend on.
fn normalize(tree: &mut Cbor, canonical: bool, depth: u32) -> bool {
    let inner = |tree: &mut Cbor| depth < MAX_DEPTH && normalize(tree, canonical, depth + 1);
    match tree {
        Cbor::Float(float) if canonical => {
            *float = if float.is_nan() { f64::NAN } else { *float + 0.0 };
            true
        }
        Cbor::Tag(_, tagged) => inner(tagged),
        Cbor::Array(items) => items.iter_mut().all(inner),
        Cbor::Map(items) => {
            let fits = items.iter_mut().all(|(key, value)| inner(key) && inner(value));
            if fits && canonical {
                items.sort_by_cached_key(|(key, _)| to_bytes(key));
            }
            fits
        }
        _ => true,
    }
}

fn to_bytes(tree: &Cbor) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(tree, &mut bytes).expect("a tree of CBOR can be written to memory");
    bytes
}
