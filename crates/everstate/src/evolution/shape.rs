//! Types as a graph, in which a type that contains itself is a cycle.

use std::{collections::BTreeMap, hash::Hash};

use foldhash::HashSet;

use crate::value::{Field, ReadError, Type, Variant};

/// How many parts a type can have once its cycles are unrolled.
const MAX_PARTS: usize = 1 << 16;

/// How deep structs and enums can nest in an unrolled type. This is more than fit in a layout.
const MAX_LEVELS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ShapeId(pub(super) usize);

#[derive(Debug)]
pub(crate) enum Shape {
    /// A type with no parts.
    Leaf(Type),
    Many(Container, ShapeId),
    Fields(Group),
    Enum(Vec<Case>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Container {
    Option,
    Kept,
    List,
    Set,
    /// A map, whose items are groups of the kind `Pair`.
    Map,
    Array(usize),
    Rotation,
}

#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) kind: GroupKind,
    pub(crate) members: Vec<Member>,
    pub(super) dropped: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum GroupKind {
    Struct,
    Variant,
    Tuple,
    /// An item of a map, which is encoded with an operation byte and a length before its key and its value.
    Pair,
}

#[derive(Debug)]
pub(crate) struct Member {
    /// The field's names and default. Its `ty` is a placeholder, and `shape` has the real type.
    pub(crate) field: Field,
    pub(crate) shape: ShapeId,
}

#[derive(Debug)]
pub(crate) struct Case {
    /// The variant's names and tag. Its `fields` are empty, and `body` has the real ones.
    pub(crate) variant: Variant,
    pub(crate) body: ShapeId,
}

/// The fields to add to each group, with their saved shapes.
pub(super) type Additions = BTreeMap<ShapeId, Vec<(String, ShapeId)>>;

#[derive(Debug, Default)]
pub(crate) struct Shapes {
    shapes: Vec<Shape>,
    /// For each shape: the size in bytes of its values, if they all have the same.
    sizes: Vec<Option<usize>>,
}

impl std::ops::Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0]
    }
}

impl Container {
    /// The fewest and the most items that the container can have.
    pub(crate) fn bounds(self) -> (usize, usize) {
        match self {
            Self::Option | Self::Kept => (0, 1),
            Self::List | Self::Set | Self::Map => (0, usize::MAX),
            Self::Array(count) => (count, count),
            Self::Rotation => (4, 4),
        }
    }
}

impl Group {
    /// Whether the group is a struct or a tuple around a single value.
    pub(super) fn is_wrapper(&self) -> bool {
        matches!(&self.members[..], [only] if only.field.name == "0")
            && self.kind != GroupKind::Variant
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.members.iter().position(|member| member.field.name == name)
    }
}

impl Shapes {
    /// Fails for a type that no build can have declared, or that is too large.
    pub(crate) fn add(&mut self, ty: &Type) -> Result<ShapeId, ReadError> {
        self.add_inside(ty, &mut Vec::new()).ok_or_else(|| {
            ReadError::invalid(match self.len() > 2 * MAX_PARTS {
                true => "its type is too large to convert",
                false => {
                    "its type has a name or a tag twice, or refers to one that does not enclose it"
                }
            })
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.shapes.len()
    }

    pub(super) fn size(&self, id: ShapeId) -> Option<usize> {
        self.sizes[id.0]
    }

    /// Returns the group of a shape that is known to be one. Panics for any other shape.
    pub(crate) fn group(&self, id: ShapeId) -> &Group {
        match &self[id] {
            Shape::Fields(group) => group,
            other => unreachable!("{other:?} has no fields"),
        }
    }

    pub(super) fn parts(&self, id: ShapeId) -> Vec<ShapeId> {
        match &self[id] {
            Shape::Leaf(_) => Vec::new(),
            Shape::Many(_, item) => vec![*item],
            Shape::Fields(group) => group.members.iter().map(|member| member.shape).collect(),
            Shape::Enum(cases) => cases.iter().map(|case| case.body).collect(),
        }
    }

    /// Whether an option of this shape has no tag, because the shape has its own encoding for `None`.
    pub(crate) fn is_nullable(&self, id: ShapeId) -> bool {
        matches!(self[id], Shape::Leaf(Type::String | Type::Reference))
    }

    /// Names a shape in a few words, for a message.
    pub(crate) fn name(&self, id: ShapeId) -> String {
        match &self[id] {
            Shape::Leaf(Type::Custom(custom)) => format!("{} by hand", custom.name.escape_debug()),
            Shape::Leaf(ty) => format!("{ty:?}").to_lowercase(),
            Shape::Many(Container::Array(count), item) => {
                format!("[{}; {count}]", self.name(*item))
            }
            Shape::Many(Container::Map, pair) => format!("map of {}", self.name(*pair)),
            Shape::Many(kind, item) => {
                format!("{}<{}>", format!("{kind:?}").to_lowercase(), self.name(*item))
            }
            Shape::Fields(Group { kind: GroupKind::Tuple | GroupKind::Pair, members, .. }) => {
                let names: Vec<_> = members.iter().map(|member| self.name(member.shape)).collect();
                format!("({})", names.join(", "))
            }
            Shape::Fields(group) => {
                format!("struct {}", braced(group.members.iter().map(|member| &member.field.name)))
            }
            Shape::Enum(cases) => {
                format!("enum {}", braced(cases.iter().map(|case| &case.variant.name)))
            }
        }
    }

    /// Turns a shape back into a type, with `additions` added. Returns `None` if it is too large for a layout.
    pub(super) fn unroll(&self, id: ShapeId, additions: &Additions) -> Option<Type> {
        let mut unroller = Unroller { shapes: self, additions, outer: Vec::new(), parts: 0 };
        unroller.ty(id).filter(Type::fits_in_json)
    }

    /// `outer` has the structs and enums that enclose `ty`.
    fn add_inside(&mut self, ty: &Type, outer: &mut Vec<ShapeId>) -> Option<ShapeId> {
        if let Type::Recursive(levels) = ty {
            return outer.iter().rev().nth(*levels).copied();
        }
        if self.len() > 2 * MAX_PARTS {
            return None;
        }
        let (id, depth) = (self.push(Shape::Leaf(Type::Opaque)), outer.len());
        let mut many = |kind, item| Some(Shape::Many(kind, self.add_inside(item, outer)?));
        let shape = match ty {
            Type::Option(item) => many(Container::Option, item)?,
            Type::Kept(item) => many(Container::Kept, item)?,
            Type::List(item) => many(Container::List, item)?,
            Type::Set(item) => many(Container::Set, item)?,
            Type::Array(item, count) => many(Container::Array(*count), item)?,
            Type::Rotation(item) => many(Container::Rotation, item)?,
            Type::Map(key, value) => {
                let pair = self.positional(GroupKind::Pair, [&**key, &**value], outer)?;
                Shape::Many(Container::Map, self.push(pair))
            }
            Type::Tuple(fields) => self.positional(GroupKind::Tuple, fields, outer)?,
            Type::Struct(fields) => {
                outer.push(id);
                self.named(GroupKind::Struct, fields, outer)?
            }
            Type::Enum(variants) => {
                if has_duplicates(variants, |case| case.tag)
                    || has_duplicates(variants, |case| &case.name)
                {
                    return None;
                }
                outer.push(id);
                let cases = variants.iter().map(|variant| {
                    let body = self.named(GroupKind::Variant, &variant.fields, outer)?;
                    let mut bare = Variant::new(&variant.name, variant.tag, Vec::new());
                    bare.was.clone_from(&variant.was);
                    Some(Case { variant: bare, body: self.push(body) })
                });
                Shape::Enum(cases.collect::<Option<_>>()?)
            }
            leaf => Shape::Leaf(leaf.clone()),
        };
        outer.truncate(depth);
        (self.shapes[id.0], self.sizes[id.0]) = (shape, ty.fixed_size());
        Some(id)
    }

    fn push(&mut self, shape: Shape) -> ShapeId {
        self.shapes.push(shape);
        self.sizes.push(None);
        ShapeId(self.shapes.len() - 1)
    }

    fn named(
        &mut self,
        kind: GroupKind,
        fields: &[Field],
        outer: &mut Vec<ShapeId>,
    ) -> Option<Shape> {
        if has_duplicates(fields, |field| &field.name) {
            return None;
        }
        let mut group = Group { kind, members: Vec::new(), dropped: Vec::new() };
        for field in fields {
            if field.ty == Type::Dropped {
                group.dropped.push(field.name.clone());
                continue;
            }
            let mut bare = Field::new(&field.name, Type::Dropped);
            (bare.was, bare.fallback) = (field.was.clone(), field.fallback);
            group.members.push(Member { field: bare, shape: self.add_inside(&field.ty, outer)? });
        }
        Some(Shape::Fields(group))
    }

    fn positional<'t>(
        &mut self,
        kind: GroupKind,
        types: impl IntoIterator<Item = &'t Type>,
        outer: &mut Vec<ShapeId>,
    ) -> Option<Shape> {
        let members = types.into_iter().enumerate().map(|(index, ty)| {
            let field = Field::new(&index.to_string(), Type::Dropped);
            Some(Member { field, shape: self.add_inside(ty, outer)? })
        });
        Some(Shape::Fields(Group {
            kind,
            members: members.collect::<Option<_>>()?,
            dropped: Vec::new(),
        }))
    }
}

fn has_duplicates<'a, T, K: Eq + Hash>(all: &'a [T], key: impl Fn(&'a T) -> K) -> bool {
    all.iter().map(key).collect::<HashSet<_>>().len() < all.len()
}

fn braced<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = if names.len() > 4 { ", …" } else { "" };
    let names: Vec<_> = names.take(4).map(|name| name.escape_debug().to_string()).collect();
    format!("{{{}{more}}}", names.join(", "))
}

struct Unroller<'a> {
    shapes: &'a Shapes,
    additions: &'a Additions,
    outer: Vec<ShapeId>,
    parts: usize,
}

impl Unroller<'_> {
    fn ty(&mut self, id: ShapeId) -> Option<Type> {
        self.parts += 1;
        if self.parts > MAX_PARTS || self.outer.len() > MAX_LEVELS {
            return None;
        }
        if let Some(levels) = self.outer.iter().rev().position(|&outer| outer == id) {
            return Some(Type::Recursive(levels));
        }
        let depth = self.outer.len();
        let ty = match &self.shapes[id] {
            Shape::Leaf(ty) => ty.clone(),
            Shape::Many(kind, item) => match (kind, self.ty(*item)?) {
                (Container::Map, Type::Tuple(pair)) => {
                    let [key, value] = <[Type; 2]>::try_from(pair).ok()?;
                    Type::Map(key.into(), value.into())
                }
                (Container::Map, _) => return None,
                (Container::Option, item) => Type::Option(item.into()),
                (Container::Kept, item) => Type::Kept(item.into()),
                (Container::List, item) => Type::List(item.into()),
                (Container::Set, item) => Type::Set(item.into()),
                (Container::Array(count), item) => Type::Array(item.into(), *count),
                (Container::Rotation, item) => Type::Rotation(item.into()),
            },
            Shape::Fields(Group { kind: GroupKind::Tuple | GroupKind::Pair, .. }) => {
                Type::Tuple(self.fields(id)?.into_iter().map(|field| field.ty).collect())
            }
            Shape::Fields(_) => {
                self.outer.push(id);
                Type::Struct(self.fields(id)?)
            }
            Shape::Enum(cases) => {
                self.outer.push(id);
                let variants = cases.iter().map(|Case { variant, body }| {
                    Some(Variant::new(&variant.name, variant.tag, self.fields(*body)?))
                });
                Type::Enum(variants.collect::<Option<_>>()?)
            }
        };
        self.outer.truncate(depth);
        Some(ty)
    }

    fn fields(&mut self, id: ShapeId) -> Option<Vec<Field>> {
        let mut fields = Vec::new();
        for member in &self.shapes.group(id).members {
            fields.push(Field::new(&member.field.name, self.ty(member.shape)?));
        }
        for (name, shape) in self.additions.get(&id).into_iter().flatten() {
            fields.push(Field::new(name, Type::Kept(self.ty(*shape)?.into())));
        }
        Some(fields)
    }
}
