//! Values: how a field turns into bytes and back.
//!
//! Most games only write `#[derive(Value)]`. The rest is for encodings written by hand.

mod blend;
pub(crate) mod bytes;
pub(crate) mod codec;
mod collections;
pub(crate) mod custom;
mod encoded;
mod entity;
mod float;
#[cfg(feature = "indexmap")]
mod indexed;
#[cfg(feature = "glam")]
mod math;
pub(crate) mod packing;
pub(crate) mod press;
mod reader;
mod scalars;
#[cfg(feature = "serde")]
pub(crate) mod serde;
mod series;
mod spans;
mod text;
pub(crate) mod types;
mod wrappers;
mod write_error;
mod writer;

use std::fmt;

pub(crate) use blend::{Blend, Offset};
pub(crate) use encoded::{Cell, Encoded, Link};
pub(crate) use packing::{Number, Packing, PackingOptions};
pub use press::Press;
pub use reader::{ReadError, Reader};
pub(crate) use series::{Links, Series};
pub(crate) use types::{
    Custom, Spelling,
    field::{Fallback, WriteDefault},
};
pub use types::{Type, Types, Variant, field::Field};
pub use write_error::WriteError;
pub(crate) use writer::Buffer;
pub use writer::Writer;

/// How deep boxes and collections can nest inside one field.
pub const MAX_DEPTH: u32 = 128;

/// How much memory the items in the boxes and collections of one field can take, in bytes.
///
/// Each item counts as its `size_of`, and at least 1. The spare room in a map or a set is not counted.
pub const MAX_MEMORY: usize = 256 << 20;

/// A length of this or more is written as this marker, followed by the real length as a `u32`.
const LONG_LENGTH: u16 = u16::MAX;

/// The four bytes of a reference with no target.
pub(crate) const NO_TARGET: i32 = -1;

/// A type that a tracked field can have.
///
/// Derive `Value` for your own structs and enums. `E` marks the engine, which lets an adapter
/// [implement](crate::entity_value) the trait for its engine's entity type. A type with no entity in it is a
/// value for every `E`.
///
/// Implement the trait by hand for a type that is stored as another type.
///
/// ```
/// use everstate::value::{ReadError, Reader, Type, Types, Value, Writer};
///
/// struct Percent(u8);
///
/// impl<E> Value<E> for Percent {
///     fn describe(_: &mut Types) -> Type {
///         Type::U8
///     }
///
///     fn write(&self, writer: &mut Writer<'_, E>) {
///         writer.write(&self.0);
///     }
///
///     fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError> {
///         match reader.read()? {
///             percent @ 0..=100 => Ok(Self(percent)),
///             other => Err(ReadError::invalid(format!("{other} is not a percentage"))),
///         }
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be saved or sent",
    label = "not a value",
    note = "if the type is yours, add `#[derive(Value)]` to it",
    note = "if it implements serde's traits, put `#[value(serde)]` on the field",
    note = "`Handle`, `Color` and `Uuid` need the features `asset`, `color` and `uuid`"
)]
pub trait Value<E = ()>: Sized + 'static {
    /// Returns the shape of the encoded bytes, which a later build uses to convert them. If no shape fits the
    /// bytes, derive the trait with `#[value(write = …, read = …)]`.
    fn describe(types: &mut Types) -> Type;

    /// Encodes the value. Equal values must give equal bytes, since changes are detected by comparing bytes.
    fn write(&self, writer: &mut Writer<'_, E>);

    /// Reads what [`write`](Self::write) wrote.
    ///
    /// # Errors
    ///
    /// Fails if the bytes end early or are not a value of this type.
    fn read(reader: &mut Reader<'_, E>) -> Result<Self, ReadError>;

    /// Writes an option with a tag byte. Strings and references override this: their `None` needs no tag.
    #[doc(hidden)]
    fn write_option(option: Option<&Self>, writer: &mut Writer<'_, E>) {
        writer.write(&option.is_some());
        if let Some(value) = option {
            value.write(writer);
        }
    }

    #[doc(hidden)]
    fn read_option(reader: &mut Reader<'_, E>) -> Result<Option<Self>, ReadError> {
        reader.read::<bool>()?.then(|| reader.read()).transpose()
    }

    /// Writes the items of a list or an array. `u8` overrides this to copy them all at once.
    #[doc(hidden)]
    fn write_items(items: &[Self], writer: &mut Writer<'_, E>) {
        items.iter().for_each(|item| item.write(writer));
    }

    #[doc(hidden)]
    fn read_items(count: usize, reader: &mut Reader<'_, E>) -> Result<Vec<Self>, ReadError> {
        // `count` is untrusted, so cap it at the bytes left. Grow exactly: doubling could pass `MAX_MEMORY`.
        let mut items = Vec::with_capacity(count.min(reader.remaining()));
        while items.len() < count {
            let item = reader.read()?;
            if items.len() == items.capacity() {
                items.reserve_exact(count - items.len());
            }
            items.push(item);
        }
        Ok(items)
    }
}

/// An engine's name for one of its live entities.
///
/// An engine keeps indices small, and never has two live entities with the same index. A handle in a field is
/// a reference: it names the same entity on a client and after a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Handle {
    /// The entity's index in the engine.
    pub index: u32,
    /// Tells apart the entities that have had this index.
    pub generation: u32,
}

/// The index, `v` and the generation, as in `7v2`.
impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}v{}", self.index, self.generation)
    }
}

/// The depth and memory that one field has used of its limits. The writer counts them just as the reader
/// does, so that it never writes what could not be read.
#[derive(Debug, Clone, Copy, Default)]
struct Allowance {
    depth: u32,
    memory: usize,
}

/// Tighter limits for a value that comes from a client. Such a value's floats must also be finite.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Strictness {
    pub(crate) nesting: u32,
}

impl Strictness {
    /// The memory that a value can take, in bytes: a base amount, and an amount per encoded byte.
    const MEMORY: (usize, usize) = (64 << 10, 64);

    fn allowance(self, size: usize) -> Allowance {
        let memory = size.saturating_mul(Self::MEMORY.1).saturating_add(Self::MEMORY.0);
        Allowance { depth: MAX_DEPTH - self.nesting, memory: MAX_MEMORY.saturating_sub(memory) }
    }

    pub(crate) fn explain(self, limit: Limit) -> ReadError {
        let (base, factor) = Self::MEMORY;
        ReadError::invalid(match limit {
            Limit::Depth => format!("it nests more than the limit of {} levels deep", self.nesting),
            Limit::Memory => {
                format!(
                    "it takes more memory than the limit of {base} bytes and {factor} for each that was sent"
                )
            }
        })
    }
}

/// A field is over a limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Limit {
    /// See [`MAX_DEPTH`].
    #[error("it nests more than {MAX_DEPTH} levels deep")]
    Depth,
    /// See [`MAX_MEMORY`].
    #[error("it takes more than {MAX_MEMORY} bytes of memory")]
    Memory,
}

impl Allowance {
    /// Goes one level down, into `count` items of type `T`.
    fn enter<T>(&mut self, count: usize) -> Result<(), Limit> {
        let size = count.saturating_mul(size_of::<T>().max(1));
        self.memory = self.memory.saturating_add(size);
        if self.memory > MAX_MEMORY {
            return Err(Limit::Memory);
        }
        if self.depth >= MAX_DEPTH {
            return Err(Limit::Depth);
        }
        self.depth += 1;
        Ok(())
    }

    /// Goes one level down to see whether an optional box is present. This may exceed the depth limit by one.
    fn probe(&mut self) -> Result<(), Limit> {
        if self.depth > MAX_DEPTH {
            return Err(Limit::Depth);
        }
        self.depth += 1;
        Ok(())
    }

    fn leave(&mut self) {
        self.depth -= 1;
    }
}
