//! The bytes of the model's values, as `docs/formats.md` gives them.

use super::model::{Kind, Ty, Val};
use crate::{
    Handle,
    value::{Encoded, Link, Type},
};

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Bytes {
    pub(super) bytes: Vec<u8>,
    pub(super) links: Vec<Link>,
}

/// Returns `None` if the type cannot represent the value.
pub(super) fn encode(ty: &Ty, value: &Val) -> Option<Bytes> {
    let mut bytes = Bytes::default();
    bytes.value(ty, ty, value)?;
    Some(bytes)
}

/// Panics unless every byte and every link belongs to the value.
pub(super) fn decode(ty: &Ty, from: Encoded<'_>) -> Val {
    let mut decoder = Decoder { root: ty, from, offset: 0, links: 0 };
    let value = decoder.value(ty);
    assert_eq!((decoder.offset, decoder.links), (from.bytes.len(), from.links.len()));
    value
}

macro_rules! integers {
    ($macro:ident) => {
        $macro!(U8 u8, U16 u16, U32 u32, U64 u64, U128 u128, I8 i8, I16 i16, I32 i32, I64 i64, I128 i128)
    };
}

impl Bytes {
    pub(super) fn get(&self) -> Encoded<'_> {
        Encoded { bytes: &self.bytes, links: &self.links }
    }

    fn length(&mut self, length: usize) {
        self.bytes.extend((length.min(0xffff) as u16).to_le_bytes());
        if length >= 0xffff {
            self.bytes.extend((length as u32).to_le_bytes());
        }
    }

    fn reference(&mut self, target: Option<u32>) {
        let offset = self.bytes.len() as u32;
        self.links
            .extend(target.map(|index| Link { offset, target: Handle { index, generation: 0 } }));
        self.bytes.extend([if target.is_some() { 0 } else { 0xff }; 4]);
    }

    fn value(&mut self, root: &Ty, ty: &Ty, value: &Val) -> Option<()> {
        match root.resolve(ty) {
            Ty::Leaf(ty) => self.leaf(ty, value)?,
            Ty::Many(kind, item) => self.items(root, (*kind, item), value.items())?,
            group => {
                if let (Ty::Enum(_, cases), Val::Variant(name, _)) = (group, value) {
                    self.bytes
                        .extend(cases.iter().find(|case| case.name == *name)?.tag.to_le_bytes());
                }
                for (name, ty) in group.members(Some(value)) {
                    self.value(root, ty, &value.fields()[&name])?;
                }
            }
        }
        Some(())
    }

    fn items(&mut self, root: &Ty, (kind, item): (Kind, &Ty), items: &[Val]) -> Option<()> {
        match (kind, item, items.len()) {
            (Kind::Option, Ty::Leaf(Type::String), 0) => self.length(0),
            (Kind::Option, Ty::Leaf(Type::Reference), 0) => self.reference(None),
            (Kind::Option, Ty::Leaf(Type::String | Type::Reference), 1) => {}
            (Kind::Option | Kind::Kept, _, count @ (0 | 1)) => self.bytes.push(count as u8),
            (Kind::List | Kind::Set, _, count) => self.length(count),
            (Kind::Array(wanted), _, count) if wanted == count => {}
            (Kind::Map, _, count) => {
                self.bytes.extend([1, 1].into_iter().chain((count as i32).to_le_bytes()));
            }
            _ => return None,
        }
        for value in items {
            if kind != Kind::Map {
                self.value(root, item, value)?;
                continue;
            }
            self.bytes.push(1);
            for (name, ty) in item.members(None) {
                let mut part = Self::default();
                part.value(root, ty, &value.fields()[&name])?;
                self.length(part.bytes.len());
                let start = self.bytes.len() as u32;
                let moved = |link: &Link| Link { offset: start + link.offset, ..*link };
                self.links.extend(part.links.iter().map(moved));
                self.bytes.extend(part.bytes);
            }
        }
        Some(())
    }

    fn leaf(&mut self, ty: &Type, value: &Val) -> Option<()> {
        match value {
            Val::Number(text) => {
                let float: f64 = text.parse().unwrap();
                macro_rules! bytes {
                    ($($type:ident $integer:ty),*) => {
                        match ty {
                            $(Type::$type => text.parse::<$integer>().ok().filter(|_| text != "-0")?.to_le_bytes().to_vec(),)*
                            Type::F32 if Val::float((float as f32).into()) == *value => (float as f32).to_le_bytes().to_vec(),
                            Type::F64 if Val::float(float) == *value => float.to_le_bytes().to_vec(),
                            _ => return None,
                        }
                    };
                }
                self.bytes.extend(integers!(bytes));
            }
            Val::Text(text) => {
                self.length(text.len() + 1);
                self.bytes.extend(text.as_bytes());
            }
            Val::Reference(target) => self.reference(*target),
            Val::Raw(_, bytes) => {
                if *ty == Type::Cbor {
                    self.length(bytes.len());
                }
                self.bytes.extend(bytes);
            }
            Val::Custom(bytes, target) => {
                self.length(2 + bytes.len() + 4);
                self.bytes.extend([1, 0].iter().chain(bytes));
                self.reference(*target);
            }
            _ => unreachable!(),
        }
        Some(())
    }
}

struct Decoder<'a> {
    root: &'a Ty,
    from: Encoded<'a>,
    offset: usize,
    links: usize,
}

impl Decoder<'_> {
    fn take(&mut self, count: usize) -> Vec<u8> {
        self.offset += count;
        self.from.bytes[self.offset - count..self.offset].to_vec()
    }

    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.take(N).try_into().unwrap()
    }

    fn length(&mut self) -> usize {
        match u16::from_le_bytes(self.array()) {
            0xffff => u32::from_le_bytes(self.array()) as usize,
            short => short.into(),
        }
    }

    fn reference(&mut self) -> Option<u32> {
        let link = self.from.links.iter().find(|link| link.offset as usize == self.offset);
        self.links += usize::from(link.is_some());
        assert_eq!(self.array(), [if link.is_some() { 0 } else { 0xff }; 4]);
        link.map(|link| link.target.index)
    }

    fn value(&mut self, ty: &Ty) -> Val {
        let ty = self.root.resolve(ty);
        let empty = match ty {
            Ty::Leaf(ty) => return self.leaf(ty),
            Ty::Many(kind, item) => return Val::Items(self.items(*kind, item)),
            Ty::Enum(_, cases) => {
                let tag = i32::from_le_bytes(self.array());
                let case = cases.iter().find(|case| case.tag == tag).unwrap();
                Val::Variant(case.name.clone(), [].into())
            }
            _ => Val::Fields([].into()),
        };
        let members = ty.members(Some(&empty)).into_iter();
        empty.with(members.map(|(name, ty)| (name, self.value(ty))).collect())
    }

    fn items(&mut self, kind: Kind, item: &Ty) -> Vec<Val> {
        let count = match (kind, item) {
            (Kind::Option, Ty::Leaf(ty @ (Type::String | Type::Reference))) => {
                let none: &[u8] = if *ty == Type::String { &[0; 2] } else { &[0xff; 4] };
                let is_none = self.from.bytes[self.offset..].starts_with(none);
                self.offset += if is_none { none.len() } else { 0 };
                usize::from(!is_none)
            }
            (Kind::Option | Kind::Kept, _) => self.take(1)[0].into(),
            (Kind::List | Kind::Set, _) => self.length(),
            (Kind::Array(count), _) => count,
            (Kind::Map, _) => {
                assert_eq!(self.array(), [1, 1]);
                return (0..i32::from_le_bytes(self.array())).map(|_| self.pair(item)).collect();
            }
        };
        (0..count).map(|_| self.value(item)).collect()
    }

    fn pair(&mut self, pair: &Ty) -> Val {
        assert_eq!(self.array(), [1]);
        let members = pair.members(None).into_iter().map(|(name, ty)| {
            let end = self.length() + self.offset;
            let value = self.value(ty);
            assert_eq!(self.offset, end);
            (name, value)
        });
        Val::Fields(members.collect())
    }

    fn leaf(&mut self, ty: &Type) -> Val {
        macro_rules! numbers {
            ($($type:ident $integer:ty),*) => {
                match ty {
                    $(Type::$type => return Val::Number(<$integer>::from_le_bytes(self.array()).to_string()),)*
                    Type::F32 => return Val::float(f32::from_le_bytes(self.array()).into()),
                    Type::F64 => return Val::float(f64::from_le_bytes(self.array())),
                    _ => {}
                }
            };
        }
        integers!(numbers);
        let size = match ty {
            Type::Reference => return Val::Reference(self.reference()),
            Type::Bool => 1,
            Type::Char => 4,
            Type::Duration => 12,
            Type::Rotation(_) => 16,
            _ => self.length(),
        };
        match ty {
            Type::String => Val::Text(String::from_utf8(self.take(size - 1)).unwrap()),
            Type::Custom(_) => Val::Custom(self.take(size - 4).split_off(2), self.reference()),
            _ => Val::Raw(format!("{ty:?}"), self.take(size)),
        }
    }
}
