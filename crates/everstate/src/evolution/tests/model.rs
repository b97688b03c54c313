//! A model of types and values, which shares nothing with the code that converts them.

use std::collections::BTreeMap;

use crate::value::{Field, Type, Variant};

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Ty {
    Leaf(Type),
    /// The item of a map is a tuple of two.
    Many(Kind, Box<Ty>),
    Tuple(Vec<Ty>),
    Struct(Label, Group),
    Enum(Label, Vec<Case>),
    /// The enclosing struct or enum with this label.
    Back(Label),
}

pub(super) type Label = u32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Option,
    Kept,
    List,
    Set,
    Map,
    Array(usize),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Group {
    pub(super) members: Vec<Member>,
    pub(super) dropped: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Member {
    pub(super) name: String,
    pub(super) was: Option<String>,
    pub(super) ty: Ty,
    /// Whether the field declares [`Ty::default`] as its default.
    pub(super) has_default: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Case {
    pub(super) name: String,
    pub(super) was: Vec<String>,
    pub(super) tag: i32,
    pub(super) body: Group,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Val {
    /// A number in decimal, which is the same text whatever its type.
    Number(String),
    Text(String),
    Reference(Option<u32>),
    /// The name of the value's type, and the value's bytes.
    Raw(String, Vec<u8>),
    /// Some bytes, and then a reference.
    Custom(Vec<u8>, Option<u32>),
    Items(Vec<Val>),
    Fields(Fields),
    Variant(String, Fields),
}

pub(super) type Fields = BTreeMap<String, Val>;

impl Member {
    pub(super) fn new(name: impl ToString, ty: Ty) -> Self {
        Self { name: name.to_string(), was: None, ty, has_default: false }
    }
}

impl Group {
    pub(super) fn positional(types: impl IntoIterator<Item = Ty>) -> Self {
        let members = types.into_iter().enumerate().map(|(index, ty)| Member::new(index, ty));
        Self { members: members.collect(), dropped: Vec::new() }
    }

    fn describe(&self, outer: &mut Vec<Label>) -> Vec<Field> {
        let members = self.members.iter().map(|member| {
            let field = Field::new(&member.name, member.ty.describe_inside(outer));
            let field = member.was.iter().fold(field, |field, name| field.was(name));
            match member.ty {
                _ if !member.has_default => field,
                Ty::Leaf(_) => field.default(|writer| writer.raw(&[77, 0])),
                _ => field.default(|writer| writer.raw(&[0, 0])),
            }
        });
        members.chain(self.dropped.iter().map(|name| Field::new(name, Type::Dropped))).collect()
    }
}

impl Kind {
    pub(super) fn of(self, item: Ty) -> Ty {
        Ty::Many(self, item.into())
    }

    /// The part of an item that identifies it: a map item's key, or else the whole item.
    pub(super) fn key(self, item: &Val) -> &Val {
        if self == Self::Map { &item.fields()["0"] } else { item }
    }

    pub(super) fn is_keyed(self) -> bool {
        matches!(self, Self::Set | Self::Map)
    }
}

impl Ty {
    pub(super) fn describe(&self) -> Type {
        self.describe_inside(&mut Vec::new())
    }

    fn describe_inside(&self, outer: &mut Vec<Label>) -> Type {
        let depth = outer.len();
        let ty = match self {
            Self::Leaf(ty) => ty.clone(),
            Self::Many(kind, item) => match (kind, item.describe_inside(outer)) {
                (Kind::Map, Type::Tuple(pair)) => {
                    Type::Map(pair[0].clone().into(), pair[1].clone().into())
                }
                (Kind::Map, _) => unreachable!(),
                (Kind::Option, item) => Type::Option(item.into()),
                (Kind::Kept, item) => Type::Kept(item.into()),
                (Kind::List, item) => Type::List(item.into()),
                (Kind::Set, item) => Type::Set(item.into()),
                (Kind::Array(count), item) => Type::Array(item.into(), *count),
            },
            Self::Tuple(all) => {
                Type::Tuple(all.iter().map(|ty| ty.describe_inside(outer)).collect())
            }
            Self::Struct(label, group) => {
                outer.push(*label);
                Type::Struct(group.describe(outer))
            }
            Self::Enum(label, cases) => {
                outer.push(*label);
                let variants = cases.iter().map(|case| {
                    let variant = Variant::new(&case.name, case.tag, case.body.describe(outer));
                    case.was.iter().fold(variant, |variant, name| variant.was(name))
                });
                Type::Enum(variants.collect())
            }
            Self::Back(label) => {
                Type::Recursive(outer.iter().rev().position(|other| other == label).unwrap())
            }
        };
        outer.truncate(depth);
        ty
    }

    /// The model's default value. Only a `u16` and a list have one.
    pub(super) fn default(&self) -> Option<Val> {
        match self {
            Self::Leaf(Type::U16) => Some(Val::Number("77".to_owned())),
            Self::Many(Kind::List, _) => Some(Val::Items(Vec::new())),
            _ => None,
        }
    }

    /// Resolves a back reference inside this type. Any other `part` is returned as it is.
    pub(super) fn resolve<'t>(&'t self, part: &'t Self) -> &'t Self {
        match part {
            Self::Back(label) => self.find(*label).unwrap(),
            _ => part,
        }
    }

    fn find(&self, wanted: Label) -> Option<&Self> {
        match self {
            Self::Struct(label, _) | Self::Enum(label, _) if *label == wanted => Some(self),
            Self::Many(_, item) => item.find(wanted),
            Self::Enum(_, cases) => cases
                .iter()
                .flat_map(|case| &case.body.members)
                .find_map(|field| field.ty.find(wanted)),
            Self::Struct(..) | Self::Tuple(_) => {
                self.members(None).into_iter().find_map(|(_, ty)| ty.find(wanted))
            }
            Self::Leaf(_) | Self::Back(_) => None,
        }
    }

    /// The fields of a tuple or a struct, or of the variant that this value is.
    pub(super) fn members(&self, value: Option<&Val>) -> Vec<(String, &Self)> {
        let group = match (self, value) {
            (Self::Tuple(all), _) => return (0..).map(|n: u8| n.to_string()).zip(all).collect(),
            (Self::Struct(_, group), _) => group,
            (Self::Enum(_, cases), Some(Val::Variant(name, _))) => {
                &cases.iter().find(|case| case.name == *name).unwrap().body
            }
            _ => unreachable!(),
        };
        group.members.iter().map(|member| (member.name.clone(), &member.ty)).collect()
    }

    /// Sorts and deduplicates each set and map in a value of `part`, as a game would have it. Adds to
    /// `merged` the kind of each collection in which items were merged.
    pub(super) fn settle(&self, part: &Self, value: &mut Val, merged: &mut Vec<Kind>) {
        match (self.resolve(part), value) {
            (Self::Leaf(_), _) => {}
            (Self::Many(kind, item), Val::Items(items)) => {
                items.iter_mut().for_each(|value| self.settle(item, value, merged));
                if kind.is_keyed() {
                    let count = items.len();
                    items.sort();
                    items.dedup_by(|a, b| kind.key(a) == kind.key(b));
                    merged.extend((items.len() < count).then_some(*kind));
                }
            }
            (group, value) => {
                for (name, ty) in group.members(Some(value)) {
                    self.settle(ty, value.fields_mut().get_mut(&name).unwrap(), merged);
                }
            }
        }
    }

    pub(super) fn settled(&self, part: &Self, mut value: Val) -> Val {
        self.settle(part, &mut value, &mut Vec::new());
        value
    }
}

impl Val {
    pub(super) fn float(value: f64) -> Self {
        Self::Number(if value.fract() == 0.0 {
            format!("{value:.0}")
        } else {
            format!("{value:?}")
        })
    }

    pub(super) fn items(&self) -> &[Self] {
        let Self::Items(items) = self else { unreachable!() };
        items
    }

    pub(super) fn fields(&self) -> &Fields {
        let (Self::Fields(fields) | Self::Variant(_, fields)) = self else { unreachable!() };
        fields
    }

    pub(super) fn fields_mut(&mut self) -> &mut Fields {
        let (Self::Fields(fields) | Self::Variant(_, fields)) = self else { unreachable!() };
        fields
    }

    /// The same struct or variant, with other fields.
    pub(super) fn with(&self, fields: Fields) -> Self {
        match self {
            Self::Variant(name, _) => Self::Variant(name.clone(), fields),
            _ => Self::Fields(fields),
        }
    }
}
