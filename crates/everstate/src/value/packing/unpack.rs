//! Converts a value from the packed encoding to the ordinary one. The input is untrusted.

use super::{
    MAX_LEVELS,
    bits::{BitReader, Fault},
    node::{Node, NodeId, Nodes},
};
use crate::value::LONG_LENGTH;

pub(super) fn unpack(
    nodes: &Nodes,
    wire: &[u8],
    out: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Fault> {
    let value = Output { bytes: out, room: limit };
    let mut unpacker = Unpacker { nodes: &nodes.all, wire: BitReader::new(wire), value };
    unpacker.node(Nodes::ROOT, MAX_LEVELS)?;
    if unpacker.wire.remaining() == 0 { Ok(()) } else { Err(Fault::Spare) }
}

struct Unpacker<'a> {
    nodes: &'a [Node],
    wire: BitReader<'a>,
    value: Output<'a>,
}

impl Unpacker<'_> {
    /// Work that does not recurse is in other functions, to keep this function's stack frame small.
    fn node(&mut self, id: NodeId, levels: u32) -> Result<(), Fault> {
        let levels = levels.checked_sub(1).ok_or(Fault::Depth)?;
        match &self.nodes[id] {
            &Node::Option(item) => match self.flag()? {
                true => self.node(item, levels),
                false => Ok(()),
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

    fn leaf(&mut self, leaf: &Node) -> Result<(), Fault> {
        match leaf {
            Node::Integer(integer) => {
                integer.unpack(&mut self.wire, self.value.grow(integer.size)?)
            }
            Node::Grid(grid) => grid.unpack(&mut self.wire, self.value.grow(grid.float.size())?),
            Node::Rotation(quat) => {
                quat.unpack(&mut self.wire, self.value.grow(4 * quat.float.size())?)
            }
            Node::Bool => self.flag().map(drop),
            Node::Bytes(size) => self.copy(*size),
            Node::Prefixed { excess } => {
                let length = self.length()?;
                self.copy(length.saturating_sub(*excess))
            }
            _ => unreachable!("`node` takes those that have parts"),
        }
    }

    fn list(&mut self, item: NodeId, levels: u32) -> Result<(), Fault> {
        let count = self.length()?;
        if let Node::Bytes(size) = self.nodes[item] {
            return self.copy(size.saturating_mul(count));
        }
        for _ in 0..count {
            self.node(item, levels)?;
            self.wire.align();
        }
        Ok(())
    }

    fn map(&mut self, pair: [NodeId; 2], levels: u32) -> Result<(), Fault> {
        for _ in 0..self.map_header(pair)? {
            self.value.put(&[1])?;
            for id in pair {
                let start = self.value.open_prefix()?;
                self.node(id, levels)?;
                self.value.close_prefix(start)?;
            }
            self.wire.align();
        }
        Ok(())
    }

    fn map_header(&mut self, [key, _]: [NodeId; 2]) -> Result<i32, Fault> {
        let count = i32::try_from(self.wire.length()?).map_err(|_| Fault::Number)?;
        // Only one distinct key has no bytes. More of them could fill the output while consuming no input.
        if count > 1 && matches!(self.nodes[key], Node::Bytes(0)) {
            return Err(Fault::Number);
        }
        self.value.put(&[1, 1])?;
        self.value.put(&count.to_le_bytes())?;
        Ok(count)
    }

    fn variant(&mut self, bits: u32, variants: &[(i32, NodeId)]) -> Result<NodeId, Fault> {
        let &(tag, body) = variants.get(self.wire.bits(bits)? as usize).ok_or(Fault::Variant)?;
        self.value.put(&tag.to_le_bytes())?;
        Ok(body)
    }

    fn flag(&mut self) -> Result<bool, Fault> {
        let flag = self.wire.bits(1)? as u8;
        self.value.put(&[flag])?;
        Ok(flag == 1)
    }

    fn length(&mut self) -> Result<usize, Fault> {
        let length = self.wire.length()?;
        let short = u16::try_from(length).unwrap_or(LONG_LENGTH);
        self.value.put(&short.to_le_bytes())?;
        if short == LONG_LENGTH {
            self.value.put(&length.to_le_bytes())?;
        }
        Ok(length as usize)
    }

    fn copy(&mut self, size: usize) -> Result<(), Fault> {
        if size > self.wire.remaining() {
            return Err(Fault::End);
        }
        self.wire.bytes(self.value.grow(size)?)
    }
}

struct Output<'a> {
    bytes: &'a mut Vec<u8>,
    room: usize,
}

impl Output<'_> {
    #[inline]
    fn grow(&mut self, size: usize) -> Result<&mut [u8], Fault> {
        self.room = self.room.checked_sub(size).ok_or(Fault::Size)?;
        let start = self.bytes.len();
        self.bytes.resize(start + size, 0);
        Ok(&mut self.bytes[start..])
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.grow(bytes.len()).map(|space| space.copy_from_slice(bytes))
    }

    /// Reserves two bytes for a length, and returns the offset of the bytes that the length will count.
    fn open_prefix(&mut self) -> Result<usize, Fault> {
        self.grow(2)?;
        Ok(self.bytes.len())
    }

    fn close_prefix(&mut self, start: usize) -> Result<(), Fault> {
        let length = u32::try_from(self.bytes.len() - start).map_err(|_| Fault::Size)?;
        let short = u16::try_from(length).unwrap_or(LONG_LENGTH);
        self.bytes[start - 2..start].copy_from_slice(&short.to_le_bytes());
        if short == LONG_LENGTH {
            self.put(&length.to_le_bytes())?;
            self.bytes[start..].rotate_right(4);
        }
        Ok(())
    }
}
