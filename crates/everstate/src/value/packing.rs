//! Packs the numbers in a value into fewer bits, for the wire.
//!
//! The packed form has the parts of the value in their order, as a stream of bits, lowest first. A
//! length, the bytes of a string and each item of a list, set or map start on a byte boundary, so
//! that an edit leaves the other items' bytes as they were.

mod bits;
mod node;
mod numbers;
mod pack;
mod rotation;
mod scalars;
#[cfg(test)]
mod tests;
mod unpack;

use self::node::Nodes;
pub(crate) use self::{
    bits::{BitReader, BitWriter, Fault, unzigzag, zigzag},
    rotation::Rotation,
    scalars::{Meaning, Scalars},
};
use super::{MAX_DEPTH, ReadError, Type};

/// The recursion limit of packing: eight levels of type for each box or collection of the deepest value.
const MAX_LEVELS: u32 = 8 * MAX_DEPTH;

/// What a field's attributes say about its packing.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PackingOptions {
    /// The least and the most that each number can be.
    pub range: Option<(Number, Number)>,
    /// The step between the values that each float can take.
    pub precision: Option<f64>,
    /// The bits for each of the three smallest parts of a rotation.
    pub rotation_bits: Option<u8>,
}

/// One end of a range.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl PackingOptions {
    pub const NONE: Self = Self { range: None, precision: None, rotation_bits: None };
}

/// How the values of one type are packed.
#[derive(Debug, Clone)]
pub(crate) struct Packing(Nodes);

impl Packing {
    /// Returns `None` if no option is set. An error tells the user what to write instead.
    pub(crate) fn new(options: &PackingOptions, ty: &Type) -> Result<Option<Self>, String> {
        if *options == PackingOptions::NONE {
            return Ok(None);
        }
        Nodes::new(options, ty).map(|nodes| Some(Self(nodes)))
    }

    /// The packed size in bytes, if it is the same for every value.
    pub(crate) fn fixed_size(&self) -> Option<usize> {
        self.0.fixed_bits.map(|bits| bits.div_ceil(8))
    }

    /// The integers that make up a packed value, if every value has the same ones and they are few.
    pub(crate) fn scalars(&self) -> Option<Scalars> {
        Scalars::new(&self.0)
    }

    /// Appends the packed form of a value, and returns whether anything in it was clamped.
    ///
    /// Bytes that are not of the type count as clamped. If the size is fixed they give zeros, so that what
    /// follows on the wire keeps its offset. Otherwise they give no bytes, which fail to unpack.
    pub(crate) fn pack(&self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        pack::pack(&self.0, bytes, out).unwrap_or_else(|| {
            out.truncate(start);
            out.resize(start + self.fixed_size().unwrap_or(0), 0);
            true
        })
    }

    /// Unpacks all of `wire` and appends the value, in at most `limit` bytes. Appends nothing on failure.
    /// Each part of the value is at the offset that it had before it was packed.
    pub(crate) fn unpack(
        &self,
        wire: &[u8],
        out: &mut Vec<u8>,
        limit: usize,
    ) -> Result<(), ReadError> {
        let start = out.len();
        unpack::unpack(&self.0, wire, out, limit).map_err(|fault| {
            out.truncate(start);
            ReadError::invalid(fault)
        })
    }
}
