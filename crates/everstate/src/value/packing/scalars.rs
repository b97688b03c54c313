//! Splits a packed value into its integers and joins them again, so that two values can be subtracted.

use super::{
    bits::{BitReader, BitWriter, WORD_BITS, unzigzag, zigzag},
    node::{Node, NodeId, Nodes},
    rotation::Rotation,
};

/// The most scalars in a value.
const MAX_SCALARS: usize = 64;

/// The deepest nesting of arrays and structs, which ends the walk of a type that contains itself.
const MAX_LEVELS: u32 = 16;

/// What a scalar stands for.
#[derive(Debug, Clone)]
pub(crate) enum Meaning {
    Quantity,
    /// Something that tells nothing by being near another value, such as a `bool`.
    Tag,
    /// Which part a rotation omits. The other three follow, as quantities.
    Omitted(Rotation),
}

#[derive(Debug, Clone)]
struct Scalar {
    /// `None` for a zigzag varint.
    bits: Option<u32>,
    meaning: Meaning,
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

    pub(crate) fn meanings(&self) -> impl Iterator<Item = Meaning> {
        self.0.iter().map(|scalar| scalar.meaning.clone())
    }

    /// Appends the scalars of a packed value. Returns `None`, with some appended, if the bytes are not one.
    #[inline]
    pub(crate) fn split(&self, packed: &[u8], out: &mut Vec<i64>) -> Option<()> {
        let mut wire = BitReader::new(packed);
        for scalar in &self.0 {
            out.push(match scalar.bits {
                Some(bits) => wire.word(bits).ok()? as i64,
                None => unzigzag(wire.varint().ok()?),
            });
        }
        (wire.remaining() == 0).then_some(())
    }

    /// Appends the packed value that has these scalars. A scalar that is too large loses its high bits.
    #[inline]
    pub(crate) fn join(&self, values: &[i64], out: &mut Vec<u8>) {
        let mut wire = BitWriter::new(out);
        for (scalar, &value) in self.0.iter().zip(values) {
            match scalar.bits {
                Some(bits) => wire.word(value as u64, bits),
                None => wire.varint(zigzag(value)),
            }
        }
    }

    fn add(&mut self, nodes: &[Node], id: NodeId, levels: u32) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        match &nodes[id] {
            &Node::Bytes(size) => (0..size).try_for_each(|_| self.push(Some(8), Meaning::Tag)),
            Node::Bool => self.push(Some(1), Meaning::Tag),
            Node::Integer(integer) if integer.bits <= WORD_BITS => {
                self.push(Some(integer.bits), Meaning::Quantity)
            }
            Node::Grid(grid) => self.push(grid.bits, Meaning::Quantity),
            Node::Rotation(rotation) => {
                self.push(Some(2), Meaning::Omitted(rotation.clone()))?;
                (0..3).try_for_each(|_| self.push(Some(rotation.part_bits), Meaning::Quantity))
            }
            &Node::Array(item, count) => (0..count).try_for_each(|_| self.add(nodes, item, levels)),
            Node::Fields(ids) => ids.iter().try_for_each(|&id| self.add(nodes, id, levels)),
            _ => None,
        }
    }

    fn push(&mut self, bits: Option<u32>, meaning: Meaning) -> Option<()> {
        (self.0.len() < MAX_SCALARS).then(|| self.0.push(Scalar { bits, meaning }))
    }
}
