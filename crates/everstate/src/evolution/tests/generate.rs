//! Random types, and random values of them.

use fastrand::Rng;

use super::{
    codec::encode,
    model::{Case, Group, Kind, Label, Member, Ty, Val},
};
use crate::value::{Type, custom::describe_custom};

pub(super) const NUMBERS: [Type; 12] = {
    use Type::*;
    [U8, U16, U32, U64, U128, I8, I16, I32, I64, I128, F32, F64]
};

pub(super) struct Generator {
    pub(super) rng: Rng,
    /// Whether a generated field can be `Kept`, which only a field of a saved type can be.
    pub(super) has_kept: bool,
    labels: Label,
    /// The enclosing types that a part can refer to.
    outer: Vec<Label>,
}

impl Generator {
    pub(super) fn new(rng: Rng) -> Self {
        Self { rng, has_kept: false, labels: 0, outer: Vec::new() }
    }

    pub(super) fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())].clone()
    }

    pub(super) fn wrapper(&mut self, inner: Ty) -> Ty {
        self.labels += 1;
        Ty::Struct(self.labels, Group::positional([inner]))
    }

    pub(super) fn kind(&mut self) -> Kind {
        let count = self.rng.usize(..3);
        self.pick(&[
            Kind::Option,
            Kind::Option,
            Kind::List,
            Kind::List,
            Kind::Set,
            Kind::Array(count),
        ])
    }

    pub(super) fn leaf(&mut self) -> Type {
        match self.rng.u8(..12) {
            0..4 => self.pick(&NUMBERS),
            4 => Type::U16,
            5 | 6 => Type::String,
            7..10 => Type::Reference,
            10 => describe_custom("Flags", 1, &[]),
            _ => {
                let rotation = Type::Rotation(Type::F32.into());
                self.pick(&[Type::Bool, Type::Char, Type::Duration, Type::Cbor, rotation])
            }
        }
    }

    pub(super) fn ty(&mut self, depth: u32) -> Ty {
        let Some(depth) = depth.checked_sub(1) else {
            return Ty::Leaf(self.leaf());
        };
        match self.rng.u8(..16) {
            0 => Ty::Leaf(self.leaf()),
            1..5 => self.kind().of(self.ty(depth)),
            5 | 6 => Kind::Map.of(Ty::Tuple(vec![self.ty(depth), self.ty(depth)])),
            7 => Ty::Tuple((0..self.pick(&[0, 2, 2, 3])).map(|_| self.ty(depth)).collect()),
            8 => {
                let inner = self.ty(depth);
                self.wrapper(inner)
            }
            9 | 10 if !self.outer.is_empty() => {
                let label = self.pick(&self.outer.clone());
                self.pick(&[Kind::Option, Kind::List, Kind::Set]).of(Ty::Back(label))
            }
            choice => {
                self.labels += 1;
                let label = self.labels;
                self.outer.push(label);
                let ty = match choice {
                    11 | 12 => Ty::Enum(label, self.cases(depth)),
                    _ => Ty::Struct(label, self.group(depth, 2)),
                };
                self.outer.pop();
                ty
            }
        }
    }

    fn cases(&mut self, depth: u32) -> Vec<Case> {
        let mut tags = [0, 1, 2, -1, i32::MAX];
        self.rng.shuffle(&mut tags);
        let all = ["A", "B", "C"].into_iter().zip(tags).take(self.rng.usize(1..4));
        all.map(|(name, tag)| Case {
            name: name.into(),
            was: Vec::new(),
            tag,
            body: self.group(depth, 0),
        })
        .collect()
    }

    fn group(&mut self, depth: u32, fewest: usize) -> Group {
        let count = self.rng.usize(fewest..4);
        if self.one_in(4) {
            return Group::positional((0..count).map(|_| self.ty(depth)));
        }
        let mut names = ["a", "b", "c"];
        self.rng.shuffle(&mut names);
        let members = names.into_iter().take(count).map(|name| {
            let ty = self.ty(depth);
            Member::new(name, if self.has_kept && self.one_in(6) { Kind::Kept.of(ty) } else { ty })
        });
        Group { members: members.collect(), dropped: Vec::new() }
    }

    /// Generates a value of `ty`, a part of `root`. Collections are empty from `depth` levels down.
    pub(super) fn value(&mut self, root: &Ty, ty: &Ty, depth: u32) -> Val {
        let (ty, inner) = (root.resolve(ty), depth.saturating_sub(1));
        let empty = match ty {
            Ty::Leaf(ty) => return self.scalar(ty),
            Ty::Many(kind, item) => {
                let count = match kind {
                    Kind::Array(count) => *count,
                    _ if depth == 0 => 0,
                    Kind::Option | Kind::Kept => usize::from(!self.one_in(4)),
                    _ => self.rng.usize(..4),
                };
                let mut items: Vec<_> = (0..count).map(|_| self.value(root, item, inner)).collect();
                // Items that are nearly equal are the ones that get mixed up.
                if count > 1 && self.one_in(3) {
                    items[1] = items[0].clone();
                    self.change(root, item, &mut items[1], inner);
                }
                items.retain(|item| *kind != Kind::Option || *item != Val::Reference(None));
                return root.settled(ty, Val::Items(items));
            }
            Ty::Enum(_, cases) => {
                Val::Variant(cases[self.rng.usize(..cases.len())].name.clone(), [].into())
            }
            _ => Val::Fields([].into()),
        };
        let members = ty.members(Some(&empty)).into_iter();
        empty.with(members.map(|(name, ty)| (name, self.value(root, ty, depth))).collect())
    }

    /// Changes one part of a value, as a game would.
    pub(super) fn change(&mut self, root: &Ty, ty: &Ty, value: &mut Val, depth: u32) {
        let ty = root.resolve(ty);
        match (ty, &mut *value) {
            (Ty::Leaf(_), _) => *value = self.value(root, ty, depth),
            _ if self.one_in(8) => *value = self.value(root, ty, depth),
            (Ty::Many(kind, item), Val::Items(items)) => {
                let can_grow = matches!(kind, Kind::List | Kind::Set | Kind::Map);
                let (index, inner) =
                    (self.rng.usize(..items.len().max(1)), depth.saturating_sub(1));
                match self.rng.u8(..6) {
                    0 if can_grow => items.insert(index, self.value(root, item, inner)),
                    _ if items.is_empty() => {}
                    1 if can_grow => _ = items.remove(index),
                    2 => items.reverse(),
                    _ => self.change(root, item, &mut items[index], inner),
                }
                items.retain(|item| *kind != Kind::Option || *item != Val::Reference(None));
                root.settle(ty, value, &mut Vec::new());
            }
            _ => {
                if let Some((name, ty)) = self.rng.choice(ty.members(Some(value))) {
                    self.change(root, ty, value.fields_mut().get_mut(&name).unwrap(), depth);
                }
            }
        }
    }

    fn scalar(&mut self, ty: &Type) -> Val {
        let (byte, target) =
            (self.rng.u8(..2), Some(self.rng.u32(..5)).filter(|&index| index != 0));
        let raw = |bytes| Val::Raw(format!("{ty:?}"), bytes);
        match ty {
            Type::String if self.one_in(400) => {
                Val::Text("x".repeat(self.rng.usize(65_528..65_537)))
            }
            Type::String => Val::Text(self.pick(&["", "\0", "a", "épée"]).to_owned()),
            Type::Reference => Val::Reference(target),
            Type::Custom(_) => Val::Custom(vec![0xff; byte.into()], target),
            Type::Bool | Type::Cbor => raw(vec![byte]),
            Type::Char => raw(vec![byte, 0, 0, 0]),
            Type::Duration => raw(vec![byte; 12]),
            Type::Rotation(_) => raw(vec![byte; 16]),
            _ => loop {
                let number = self.number();
                if encode(&Ty::Leaf(ty.clone()), &number).is_some() {
                    break number;
                }
            },
        }
    }

    /// Generates a number at the edge of some type's range.
    fn number(&mut self) -> Val {
        let power = 1u128 << self.pick(&[0, 0, 1, 7, 8, 15, 16, 24, 31, 32, 53, 63, 64, 127]);
        let size = self.pick(&[power - 1, power, power + 1, power - 1 + power]);
        match self.rng.u8(..8) {
            0 => {
                let (tiny, large) = (f64::MIN_POSITIVE, f32::MAX.into());
                Val::float(self.pick(&[0.5, 0.1, -0.0, 1e39, tiny, large, f64::INFINITY, f64::NAN]))
            }
            1..4 if size != 0 => Val::Number(format!("-{size}")),
            _ => Val::Number(size.to_string()),
        }
    }
}
