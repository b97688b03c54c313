//! Splits a packed value into its integers and joins them again, so that two values can be subtracted.

use super::{
    bits::{BitReader, BitWriter, WORD_BITS, unzigzag, zigzag},
    node::{Node, NodeId, Nodes},
};

/// The most scalars in a value.
const MAX_SCALARS: usize = 64;

/// The deepest nesting of arrays and structs, which ends the walk of a type that contains itself.
const MAX_LEVELS: u32 = 16;

#[derive(Debug, Clone, Copy)]
enum Scalar {
    /// A quantity in this many bits.
    Number(u32),
    /// A quantity that has no range.
    Varint,
    /// This many bits that are not a quantity, such as a `bool` or which part a rotation omits.
    Tag(u32),
}

/// The integers that every packed value of one type consists of.
#[derive(Debug, Clone)]
pub(crate) struct Scalars(Vec<Scalar>);

impl Scalars {
    pub(super) fn new(nodes: &Nodes) -> Option<Self> {
        let mut scalars = Self(Vec::new());
        scalars.add(&nodes.all, Nodes::ROOT, MAX_LEVELS)?;
        Some(scalars)
    }

    /// Says for each scalar whether it is a tag, which tells nothing by being near another.
    pub(crate) fn are_tags(&self) -> impl Iterator<Item = bool> {
        self.0.iter().map(|scalar| matches!(scalar, Scalar::Tag(_)))
    }

    /// Appends the scalars of a packed value. Returns `None`, with some appended, if the bytes are not one.
    #[inline]
    pub(crate) fn split(&self, packed: &[u8], out: &mut Vec<i64>) -> Option<()> {
        let mut wire = BitReader::new(packed);
        for &scalar in &self.0 {
            out.push(match scalar {
                Scalar::Number(bits) | Scalar::Tag(bits) => wire.word(bits).ok()? as i64,
                Scalar::Varint => unzigzag(wire.varint().ok()?),
            });
        }
        (wire.remaining() == 0).then_some(())
    }

    /// Appends the packed value that has these scalars. A scalar that is too large loses its high bits.
    #[inline]
    pub(crate) fn join(&self, values: &[i64], out: &mut Vec<u8>) {
        let mut wire = BitWriter::new(out);
        for (&scalar, &value) in self.0.iter().zip(values) {
            match scalar {
                Scalar::Number(bits) | Scalar::Tag(bits) => wire.word(value as u64, bits),
                Scalar::Varint => wire.varint(zigzag(value)),
            }
        }
    }

    fn add(&mut self, nodes: &[Node], id: NodeId, levels: u32) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        match &nodes[id] {
            &Node::Bytes(size) => (0..size).try_for_each(|_| self.push(Scalar::Tag(8))),
            Node::Bool => self.push(Scalar::Tag(1)),
            Node::Integer(integer) if integer.bits <= WORD_BITS => {
                self.push(Scalar::Number(integer.bits))
            }
            Node::Grid(grid) => self.push(grid.bits.map_or(Scalar::Varint, Scalar::Number)),
            Node::Rotation(rotation) => {
                self.push(Scalar::Tag(2))?;
                (0..3).try_for_each(|_| self.push(Scalar::Number(rotation.part_bits)))
            }
            &Node::Array(item, count) => (0..count).try_for_each(|_| self.add(nodes, item, levels)),
            Node::Fields(ids) => ids.iter().try_for_each(|&id| self.add(nodes, id, levels)),
            _ => None,
        }
    }

    fn push(&mut self, scalar: Scalar) -> Option<()> {
        (self.0.len() < MAX_SCALARS).then(|| self.0.push(scalar))
    }
}
