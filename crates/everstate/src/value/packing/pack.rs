//! Converts a value from the ordinary encoding to the packed one.

use super::{
    MAX_LEVELS,
    bits::BitWriter,
    node::{Node, NodeId, Nodes},
};
use crate::value::{Encoded, Reader};

/// Returns whether anything was clamped, or `None` if the bytes are not of the type.
pub(super) fn pack(nodes: &Nodes, bytes: &[u8], out: &mut Vec<u8>) -> Option<bool> {
    let mut packer = Packer {
        nodes: &nodes.all,
        value: Reader::new(Encoded { bytes, links: &[] }),
        wire: BitWriter::new(out),
        was_clamped: false,
    };
    packer.node(Nodes::ROOT, MAX_LEVELS)?;
    (packer.value.remaining() == 0).then_some(packer.was_clamped)
}

struct Packer<'a> {
    nodes: &'a [Node],
    value: Reader<'a>,
    wire: BitWriter<'a>,
    was_clamped: bool,
}

impl<'a> Packer<'a> {
    /// Work that does not recurse is in other functions, to keep this function's stack frame small.
    fn node(&mut self, id: NodeId, levels: u32) -> Option<()> {
        let levels = levels.checked_sub(1)?;
        match &self.nodes[id] {
            &Node::Option(item) => match self.flag()? {
                true => self.node(item, levels),
                false => Some(()),
            },
            &Node::Array(item, count) => (0..count).try_for_each(|_| self.node(item, levels)),
            &Node::List(item) => self.list(item, levels),
            &Node::Map(pair) => self.map(pair, levels),
            Node::Fields(ids) => ids.iter().try_for_each(|&id| self.node(id, levels)),
            Node::Enum(bits, variants) => {
                let body = self.variant(*bits, variants)?;
                self.node(body, levels)
            }
            leaf => self.leaf(leaf),
        }
    }

    fn leaf(&mut self, leaf: &Node) -> Option<()> {
        self.was_clamped |= match leaf {
            Node::Integer(integer) => integer.pack(self.take(integer.size)?, &mut self.wire),
            Node::Grid(grid) => grid.pack(self.take(grid.float.size())?, &mut self.wire),
            Node::Rotation(quat) => quat.pack(self.take(4 * quat.float.size())?, &mut self.wire),
            Node::Bool => return self.flag().map(drop),
            Node::Bytes(size) => return self.copy(*size),
            Node::Prefixed { excess } => {
                let length = self.length()?;
                return self.copy(length.saturating_sub(*excess));
            }
            _ => return None,
        };
        Some(())
    }

    fn list(&mut self, item: NodeId, levels: u32) -> Option<()> {
        let count = self.length()?;
        if let Node::Bytes(size) = self.nodes[item] {
            return self.copy(size.checked_mul(count)?);
        }
        for _ in 0..count {
            self.node(item, levels)?;
            self.wire.align();
        }
        Some(())
    }

    /// Omits the length before each key and value, since unpacking can work it out from the type.
    fn map(&mut self, pair: [NodeId; 2], levels: u32) -> Option<()> {
        let count = self.value.map_header().ok()?;
        self.wire.length(count);
        for _ in 0..count {
            (self.take(1)? == [1]).then_some(())?;
            for id in pair {
                let end = self.value.length().ok()?.checked_add(self.value.offset())?;
                self.node(id, levels)?;
                (self.value.offset() == end).then_some(())?;
            }
            self.wire.align();
        }
        Some(())
    }

    fn variant(&mut self, bits: u32, variants: &[(i32, NodeId)]) -> Option<NodeId> {
        let tag: i32 = self.value.read().ok()?;
        let index = match variants.get(tag as usize) {
            Some(variant) if variant.0 == tag => tag as usize,
            _ => variants.iter().position(|variant| variant.0 == tag)?,
        };
        self.wire.bits(index as u128, bits);
        Some(variants[index].1)
    }

    fn flag(&mut self) -> Option<bool> {
        let flag: bool = self.value.read().ok()?;
        self.wire.bits(flag.into(), 1);
        Some(flag)
    }

    fn length(&mut self) -> Option<usize> {
        self.value.length().ok().inspect(|&length| self.wire.length(length))
    }

    fn copy(&mut self, size: usize) -> Option<()> {
        self.take(size).map(|bytes| self.wire.bytes(bytes))
    }

    fn take(&mut self, size: usize) -> Option<&'a [u8]> {
        self.value.raw(size).ok()
    }
}
