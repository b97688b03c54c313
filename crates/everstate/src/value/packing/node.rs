//! Compiles a type and its packing options into nodes, which say how to pack each part of a value.

use std::ptr;

use super::{
    PackingOptions,
    bits::bits_for,
    numbers::{Ends, Grid, Integer},
    rotation::{self, Rotation},
};
use crate::value::{Field, Type, float::Float};

pub(super) type NodeId = usize;

/// How one part of a value is packed. All but `Bytes(0)` consume at least a bit, which bounds unpacking time.
#[derive(Debug, Clone)]
pub(super) enum Node {
    /// This many bytes, copied unchanged.
    Bytes(usize),
    Bool,
    Integer(Integer),
    Grid(Grid),
    Rotation(Rotation),
    /// A length, followed by `length - excess` bytes.
    Prefixed {
        excess: usize,
    },
    Option(NodeId),
    Array(NodeId, usize),
    List(NodeId),
    Map([NodeId; 2]),
    Fields(Vec<NodeId>),
    /// The index of a variant in this many bits, and then its fields.
    Enum(u32, Vec<(i32, NodeId)>),
}

#[derive(Debug, Clone)]
pub(super) struct Nodes {
    pub(super) all: Vec<Node>,
    pub(super) fixed_bits: Option<usize>,
}

impl Nodes {
    pub(super) const ROOT: NodeId = 0;

    pub(super) fn new(options: &PackingOptions, ty: &Type) -> Result<Self, String> {
        let range = options.range.map(Ends::new).transpose()?;
        if let Some(precision) = options.precision.filter(|step| !step.is_finite() || *step <= 0.0)
        {
            return Err(format!(
                "the precision is {precision:?}: write a step above 0, such as `precision = 0.01`"
            ));
        }
        if let Some(bits) = options.rotation_bits.filter(|bits| !rotation::BITS.contains(bits)) {
            return Err(format!("`rotation_bits` is {bits}: write one in {:?}", rotation::BITS));
        }
        let mut builder = Builder {
            range,
            precision: options.precision,
            rotation_bits: options.rotation_bits,
            nodes: Vec::new(),
            bits: Vec::new(),
            outer: Vec::new(),
            compounds: Vec::new(),
        };
        builder.add(ty, Mode::Packed)?;
        builder.check_use()?;
        Ok(Self { fixed_bits: builder.bits[Self::ROOT], all: builder.nodes })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Packed,
    /// Inside a map's key or a set's item, where rounding or clamping could make two distinct ones equal.
    Exact,
}

struct Builder<'t> {
    range: Option<Ends>,
    precision: Option<f64>,
    rotation_bits: Option<u8>,
    nodes: Vec<Node>,
    /// The packed size of each finished node in bits, if that is fixed.
    bits: Vec<Option<usize>>,
    /// The structs and enums around the type that is being added.
    outer: Vec<&'t Type>,
    compounds: Vec<(&'t Type, Mode, NodeId)>,
}

impl<'t> Builder<'t> {
    fn add(&mut self, ty: &'t Type, mode: Mode) -> Result<NodeId, String> {
        if let Type::Recursive(levels) = ty {
            return self.add_outer(*levels, mode);
        }
        let (id, depth) = (self.reserve(), self.outer.len());
        if matches!(ty, Type::Struct(_) | Type::Enum(_)) {
            self.outer.push(ty);
            self.compounds.push((ty, mode, id));
        }
        let node = self.node(ty, mode)?;
        self.outer.truncate(depth);
        Ok(self.finish(id, node))
    }

    fn add_outer(&mut self, levels: usize, mode: Mode) -> Result<NodeId, String> {
        let depth =
            self.outer.len().checked_sub(levels.saturating_add(1)).ok_or_else(unwalkable)?;
        let ty = self.outer[depth];
        let mut compounds = self.compounds.iter();
        if let Some(known) = compounds.find(|known| ptr::eq(known.0, ty) && known.1 == mode) {
            return Ok(known.2);
        }
        // The type recurs in a key or a set's item, so it needs a second node that leaves numbers unpacked.
        let inner = self.outer.split_off(depth);
        let id = self.add(ty, mode);
        self.outer.extend(inner);
        id
    }

    fn reserve(&mut self) -> NodeId {
        self.nodes.push(Node::Fields(Vec::new()));
        self.bits.push(None);
        self.nodes.len() - 1
    }

    fn finish(&mut self, id: NodeId, node: Node) -> NodeId {
        self.bits[id] = self.fixed_bits(&node);
        self.nodes[id] = node;
        id
    }

    fn node(&mut self, ty: &'t Type, mode: Mode) -> Result<Node, String> {
        Ok(match ty {
            Type::Bool => Node::Bool,
            Type::Reference => Node::Bytes(4),
            Type::String => Node::Prefixed { excess: 1 },
            Type::Cbor | Type::Custom(_) => Node::Prefixed { excess: 0 },
            Type::Option(item) if matches!(**item, Type::String | Type::Reference) => {
                self.node(item, mode)?
            }
            Type::Option(item) => Node::Option(self.add(item, mode)?),
            Type::List(item) => Node::List(self.add(item, mode)?),
            Type::Set(item) => Node::List(self.add(item, Mode::Exact)?),
            Type::Map(key, value) => {
                Node::Map([self.add(key, Mode::Exact)?, self.add(value, mode)?])
            }
            Type::Array(_, 0) => Node::Bytes(0),
            Type::Array(item, count) => {
                let item = self.add(item, mode)?;
                match self.nodes[item] {
                    Node::Bytes(size) => Node::Bytes(size.saturating_mul(*count)),
                    _ => Node::Array(item, *count),
                }
            }
            Type::Tuple(fields) => self.fields(fields.iter(), mode)?,
            Type::Struct(fields) => self.fields(types(fields), mode)?,
            Type::Enum(variants) => {
                let bits = bits_for(variants.len().saturating_sub(1) as u128);
                let variants = variants.iter().map(|variant| {
                    let (id, body) = (self.reserve(), self.fields(types(&variant.fields), mode)?);
                    Ok((variant.tag, self.finish(id, body)))
                });
                Node::Enum(bits, variants.collect::<Result<_, String>>()?)
            }
            _ => self.scalar(ty, mode)?,
        })
    }

    fn scalar(&self, ty: &Type, mode: Mode) -> Result<Node, String> {
        let size = ty.fixed_size().ok_or_else(unwalkable)?;
        if mode == Mode::Exact {
            return Ok(Node::Bytes(size));
        }
        Ok(match (ty, Float::of(ty), self.precision, self.range) {
            (Type::Rotation(part), ..) => match (Float::of(part), self.rotation_bits) {
                (Some(float), Some(bits)) => {
                    Node::Rotation(Rotation { float, part_bits: bits.into() })
                }
                _ => Node::Bytes(size),
            },
            (Type::Char | Type::Duration | Type::Dropped, ..) => Node::Bytes(size),
            (_, Some(float), Some(precision), range) => {
                Node::Grid(Grid::new(float, precision, range)?)
            }
            (_, Some(_), None, Some(_)) => {
                return Err("a `range` of floats needs a step: add one such as `precision = 0.01`"
                    .to_owned());
            }
            (_, None, _, Some(ends)) => Node::Integer(Integer::new(ty, size, ends)?),
            _ => Node::Bytes(size),
        })
    }

    fn fields(
        &mut self,
        types: impl Iterator<Item = &'t Type>,
        mode: Mode,
    ) -> Result<Node, String> {
        let ids = types.map(|ty| self.add(ty, mode)).collect::<Result<Vec<_>, _>>()?;
        let size = ids.iter().try_fold(0usize, |total, &id| match self.nodes[id] {
            Node::Bytes(size) => Some(total.saturating_add(size)),
            _ => None,
        });
        Ok(size.map_or(Node::Fields(ids), Node::Bytes))
    }

    fn fixed_bits(&self, node: &Node) -> Option<usize> {
        match node {
            Node::Bytes(size) => size.checked_mul(8),
            Node::Bool => Some(1),
            Node::Integer(integer) => Some(integer.bits as usize),
            Node::Grid(grid) => grid.bits.map(|bits| bits as usize),
            Node::Rotation(rotation) => Some(rotation.bits() as usize),
            Node::Array(item, count) => self.bits[*item]?.checked_mul(*count),
            Node::Fields(ids) => {
                ids.iter().try_fold(0usize, |total, &id| total.checked_add(self.bits[id]?))
            }
            Node::Enum(bits, variants) => {
                let body = self.bits[variants.first()?.1]?;
                let are_alike = variants.iter().all(|&(_, id)| self.bits[id] == Some(body));
                body.checked_add(*bits as usize).filter(|_| are_alike)
            }
            Node::Prefixed { .. } | Node::Option(_) | Node::List(_) | Node::Map(_) => None,
        }
    }

    fn check_use(&self) -> Result<(), String> {
        let has = |is_kind: fn(&Node) -> bool| self.nodes.iter().any(is_kind);
        let has_grid = has(|node| matches!(node, Node::Grid(_)));
        let has_number = has_grid || has(|node| matches!(node, Node::Integer(_)));
        let (option, subject) = if self.range.is_some() && !has_number {
            ("range", "integer or float outside a rotation")
        } else if self.precision.is_some() && !has_grid {
            ("precision", "float outside a rotation")
        } else if self.rotation_bits.is_some() && !has(|node| matches!(node, Node::Rotation(_))) {
            ("rotation_bits", "rotation")
        } else {
            return Ok(());
        };
        Err(format!(
            "the field has no {subject} for `{option}` to pack: take it off. \
             Keys, items of sets, and serde or hand-written values are never packed"
        ))
    }
}

fn types(fields: &[Field]) -> impl Iterator<Item = &Type> {
    fields.iter().map(|field| &field.ty)
}

fn unwalkable() -> String {
    "the field's bytes have no known shape, so they cannot be packed: \
     take off `range`, `precision` and `rotation_bits`"
        .to_owned()
}
