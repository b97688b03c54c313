//! Any serde type, as CBOR.
//!
//! CBOR describes itself, so every serde attribute works, and serde's own means (`default`, `alias`)
//! carry a type across releases. An entity inside the value is written as a [reference](references), and
//! is put back in its engine's own form before serde reads the value.

pub(crate) mod entity;
mod entity_codec;
pub(crate) mod references;
mod search;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ciborium::{Value as Cbor, de};
use foldhash::HashSet;
use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use self::{entity_codec::EntityCodec, search::Found};
use super::{Handle, Limit, MAX_DEPTH, ReadError, Reader, Type, Types, WriteError, Writer};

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
        if let Err(error) = write(value, writer) {
            writer.record(error);
        }
    }

    fn read(reader: &mut Reader<'_, E>) -> Result<T, ReadError> {
        let value = reader.prefixed(read)?;
        // Check the decoded value and not the bytes, since serde rounds a large `f64` to an infinite `f32`.
        match reader.is_finite && Cbor::serialized(&value).is_ok_and(|tree| !is_finite(&tree)) {
            true => Err(ReadError::NotFinite),
            false => Ok(value),
        }
    }
}

fn write<T: Serialize + DeserializeOwned, E>(
    value: &T,
    writer: &mut Writer<'_, E>,
) -> Result<(), WriteError> {
    let codec = EntityCodec::of::<E>();
    let (mut tree, found) = search::entities(value, codec, None)?;
    if writer.is_canonical() {
        canonicalize(&mut tree, &found);
    }
    let bytes = to_bytes(&tree);
    if references::find(&bytes).count() != found.targets.len() {
        return Err(WriteError::Failed("it has a CBOR tag that is reserved for entities".into()));
    }
    // serde lets a type write what it cannot read, and such bytes must never replace a good save.
    match from_bytes::<T>(&found.restore(&bytes, |_| true)) {
        Err(ReadError::Limit(limit)) => return Err(limit.into()),
        _ if writer.is_canonical() => {}
        Err(error) => {
            return Err(WriteError::Failed(format!("it could not be read back: {error}")));
        }
        Ok(_) if hides_entity(value, &found) => return Err(WriteError::HiddenEntity),
        Ok(_) => {}
    }
    writer.prefixed(|writer| {
        let mut done = 0;
        for reference in references::find(&bytes) {
            writer.raw(&bytes[done..reference.payload().start]);
            writer.write(&found.target(&reference));
            done = reference.payload().end;
        }
        writer.raw(&bytes[done..]);
    });
    Ok(())
}

fn read<T: Serialize + DeserializeOwned, E>(reader: &mut Reader<'_, E>) -> Result<T, ReadError> {
    let (start, bytes) = (reader.offset(), reader.raw(reader.remaining())?);
    let Some(codec) = EntityCodec::of::<E>() else {
        return from_bytes(bytes);
    };
    let target = |reference: &references::Reference| {
        let target = reader.target_at(start + reference.payload().start);
        target.filter(|_| reference.has_target()).unwrap_or(Handle::NONE)
    };
    let restored = references::replace(bytes, |reference| {
        codec.form(target(reference), reference.is_optional())
    });
    let value = from_bytes::<T>(&restored)?;
    if !codec.may_be_in(bytes) {
        return Ok(value);
    }

    // Bytes from the first release, or from a client, can name an entity by its bare number. In this process
    // that number means some other entity, so it is read as no entity.
    let Ok((tree, found)) = search::entities(&value, Some(codec), None) else {
        return Ok(value);
    };
    let linked = HashSet::from_iter(references::find(bytes).map(|reference| target(&reference)));
    let is_linked = |entity: Handle| entity == Handle::NONE || linked.contains(&entity);
    let (tree, found) = if hides_entity(&value, &found) {
        search::entities(&value, Some(codec), codec.number_of_none())
            .map_err(ReadError::unwritable)?
    } else if found.targets.iter().all(|&entity| is_linked(entity)) {
        return Ok(value);
    } else {
        (tree, found)
    };
    from_bytes(&found.restore(&to_bytes(&tree), is_linked))
}

/// Whether a number in the value is read back as an entity, although it was not written as one. That happens
/// where the game's code has converted the entity, or serde has buffered it.
///
/// The value is read twice, with each number that looks like an entity replaced: first by a number that no
/// entity can have, then by the next number, which is valid. A type of plain numbers accepts both or neither.
fn hides_entity<T: Serialize + DeserializeOwned>(value: &T, found: &Found<'_>) -> bool {
    // An engine's conversion may panic on the invalid number, which only a build that unwinds survives.
    let codec = found.codec.filter(|_| found.has_lookalike && cfg!(panic = "unwind"));
    let accepts = |number| {
        search::entities(value, codec, Some(number)).is_ok_and(|(tree, found)| {
            let bytes = to_bytes(&tree);
            let read = || from_bytes::<T>(&found.restore(&bytes, |_| true)).is_ok();
            catch_unwind(AssertUnwindSafe(read)).unwrap_or(false)
        })
    };
    codec
        .and_then(EntityCodec::invalid_number)
        .is_some_and(|number| !accepts(number) && accepts(number + 1))
}

pub(crate) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ReadError> {
    // The parser accepts a depth limit or a buffer but not both, so it runs twice. A type that borrows its
    // text while it is read needs a buffer that fits the longest string.
    de::from_reader_with_recursion_limit(bytes, MAX_DEPTH as usize)
        .and_then(|IgnoredAny| de::from_reader_with_buffer(bytes, &mut vec![0; bytes.len() + 4]))
        .map_err(|error| match error {
            de::Error::Semantic(_, reason) => ReadError::invalid(reason.escape_debug()),
            de::Error::RecursionLimitExceeded => Limit::Depth.into(),
            _ => ReadError::invalid("it holds damaged CBOR"),
        })
}

fn is_finite(tree: &Cbor) -> bool {
    match tree {
        Cbor::Float(float) => float.is_finite(),
        Cbor::Tag(_, tagged) => is_finite(tagged),
        Cbor::Array(items) => items.iter().all(is_finite),
        Cbor::Map(items) => items.iter().all(|(key, value)| is_finite(key) && is_finite(value)),
        _ => true,
    }
}

/// Gives equal floats the same bits and sorts maps, for a hook's comparison. Saved bytes keep a map's order,
/// which the map's type may depend on.
fn canonicalize(tree: &mut Cbor, found: &Found<'_>) {
    match tree {
        Cbor::Float(float) => *float = if float.is_nan() { f64::NAN } else { *float + 0.0 },
        Cbor::Tag(_, tagged) => canonicalize(tagged, found),
        Cbor::Array(items) => {
            for item in items {
                canonicalize(item, found);
            }
        }
        Cbor::Map(items) => {
            for part in items.iter_mut().flat_map(|(key, value)| [key, value]) {
                canonicalize(part, found);
            }
            items.sort_by_cached_key(|(key, _)| {
                found.restore(&to_bytes(key), |_| true).into_owned()
            });
        }
        _ => {}
    }
}

pub(crate) fn to_bytes(tree: &Cbor) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(tree, &mut bytes).expect("a tree of CBOR can be written to memory");
    bytes
}
