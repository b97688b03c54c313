//! A value passes through a build that lacks some nested fields, and is edited there.

use super::{
    cases,
    codec::{Bytes, decode, encode},
    generate::Generator,
    model::{Group, Kind, Member, Ty, Val},
    parse, plan,
};
use crate::{
    Handle,
    evolution::{Extras, plan::Effect},
    value::{Cell, Type},
};

#[test]
fn unknown_fields_come_back_where_they_are_kept_and_nowhere_else() {
    cases((40, 5), |rng| {
        let mut random = Generator::new(rng);
        let depth = random.rng.u32(1..5);
        let plain = random.ty(depth);
        let mut full = plain.clone();
        grow(&mut full, &mut random);
        let mut oracle = Oracle { full: &full, plain: &plain, must_report: false };
        let mut expected = random.value(&full, &full, 3);
        let mut saved = (Cell::new(encode(&full, &expected).unwrap().get()), full.describe());
        let mut was_kept = false;
        for _ in 0..3 {
            let plan = plan(&saved.1, &plain.describe());
            let converted = match plan.convert(saved.0.get()) {
                Ok(converted) => converted,
                Err(failure) => {
                    assert!(
                        plan.findings.iter().any(|finding| finding.effect == Effect::Collision)
                    );
                    assert!(failure.cause.to_string().contains("distinct"), "{failure:?}");
                    return false;
                }
            };
            let mut value = plain.settled(&plain, decode(&plain, converted.value.get()));
            assert_eq!(value, oracle.strip(&plain, &expected));
            let mut extras = converted.extra.map(|root| Extras::new(plan.into(), root));
            assert_eq!(follow(&mut extras, encode(&plain, &value).unwrap()), [""; 0]);
            for _ in 0..random.rng.u8(..3) {
                random.change(&plain, &plain, &mut value, 3);
                oracle.must_report = false;
                expected =
                    full.settled(&full, oracle.carry((&full, &plain), Some(&expected), &value));
                let lost = follow(&mut extras, encode(&plain, &value).unwrap());
                assert!(!oracle.must_report || !lost.is_empty(), "{full:?}\n{value:?}");
            }
            let bytes = encode(&plain, &value).unwrap();
            was_kept |= extras.is_some();
            saved = match extras.map(|extras| extras.merge(bytes.get()).unwrap()) {
                Some((merged, ty)) => (merged, parse(&ty)),
                None => (Cell::new(bytes.get()), plain.describe()),
            };
            let back = super::plan(&saved.1, &full.describe()).convert(saved.0.get()).unwrap();
            let found = full.settled(&full, decode(&full, back.value.get()));
            assert_eq!(found, expected, "{}", full.describe().spelling());
        }
        was_kept
    });
}

/// Calls `Extras::follow` with handles that differ from the record's numbers and sort the other way.
fn follow(extras: &mut Option<Extras>, mut value: Bytes) -> Vec<String> {
    let flip = |handle: Handle| Handle { index: !handle.index, ..handle };
    value.links.iter_mut().for_each(|link| link.target = flip(link.target));
    let mut lost = Vec::new();
    extras.take_if(|extras| !extras.follow(value.get(), &flip, &mut lost));
    lost
}

/// Adds fields to some of the structs and variants.
fn grow(ty: &mut Ty, random: &mut Generator) {
    let (label, groups): (_, Vec<&mut Group>) = match ty {
        Ty::Leaf(_) | Ty::Back(_) => return,
        Ty::Many(_, item) => return grow(item, random),
        Ty::Tuple(all) => return all.iter_mut().for_each(|ty| grow(ty, random)),
        Ty::Struct(label, group) => (*label, vec![group]),
        Ty::Enum(label, cases) => (*label, cases.iter_mut().map(|case| &mut case.body).collect()),
    };
    for Group { members, .. } in groups {
        members.iter_mut().for_each(|member| grow(&mut member.ty, random));
        let is_named = members.first().is_none_or(|first| first.name != "0");
        for _ in 0..random.rng.u8(..3) {
            let items = [Ty::Leaf(Type::Reference), Ty::Leaf(random.leaf()), Ty::Back(label)];
            let list = Kind::List.of(random.pick(&items));
            let (ty, count) = (random.pick(&[Ty::Leaf(Type::U16), list]), members.len());
            let (name, index) = match is_named {
                true => (format!("x{count}"), random.rng.usize(..=count)),
                false => (count.to_string(), count),
            };
            members.insert(index, Member { has_default: true, ..Member::new(name, ty) });
        }
    }
}

/// Models the table of unknown data in `docs/evolution.md`.
struct Oracle<'t> {
    full: &'t Ty,
    plain: &'t Ty,
    /// Whether unknown data was lost from a list or a set, which has to be reported.
    must_report: bool,
}

impl Oracle<'_> {
    /// What the plain build sees of a value.
    fn strip(&self, ty: &Ty, value: &Val) -> Val {
        match self.plain.resolve(ty) {
            Ty::Leaf(_) => value.clone(),
            Ty::Many(_, item) => {
                let items = value.items().iter().map(|value| self.strip(item, value));
                self.plain.settled(ty, Val::Items(items.collect()))
            }
            group => {
                let members = group.members(Some(value)).into_iter();
                value.with(
                    members
                        .map(|(name, ty)| (name.clone(), self.strip(ty, &value.fields()[&name])))
                        .collect(),
                )
            }
        }
    }

    /// The expected full value, after the plain build has replaced `before` with `now`.
    fn carry(&mut self, (full, plain): (&Ty, &Ty), before: Option<&Val>, now: &Val) -> Val {
        match (self.full.resolve(full), self.plain.resolve(plain)) {
            (Ty::Leaf(_), _) => now.clone(),
            (Ty::Many(kind, full_item), Ty::Many(_, item)) => {
                if let Some(before) = before.filter(|before| self.strip(plain, before) == *now) {
                    return before.clone();
                }
                let old = before.map_or(&[][..], Val::items);
                let stripped: Vec<_> = old.iter().map(|value| self.strip(item, value)).collect();
                let is_same_item = |old: &Val, new: &Val| {
                    *kind == Kind::Option || (kind.is_keyed() && kind.key(old) == kind.key(new))
                };
                for (old, seen) in old.iter().zip(&stripped) {
                    let is_gone = !now.items().iter().any(|new| is_same_item(seen, new));
                    if is_gone && !matches!(kind, Kind::Option | Kind::Map) {
                        let bare = self.carry((full_item, item), None, seen);
                        self.must_report |= self.full.settled(full_item, bare) != *old;
                    }
                }
                let items = now.items().iter().map(|new| {
                    let index = stripped.iter().position(|old| is_same_item(old, new));
                    self.carry((full_item, item), index.map(|index| &old[index]), new)
                });
                Val::Items(items.collect())
            }
            (full, plain) => {
                let before = before.filter(|before| before.with([].into()) == now.with([].into()));
                let known = plain.members(Some(now));
                let fields = full.members(Some(now)).into_iter().map(|(name, ty)| {
                    let old = before.map(|before| &before.fields()[&name]);
                    let value = match known.iter().find(|member| member.0 == name) {
                        Some((_, plain)) => self.carry((ty, plain), old, &now.fields()[&name]),
                        None => old.cloned().or(ty.default()).unwrap(),
                    };
                    (name, value)
                });
                now.with(fields.collect())
            }
        }
    }
}
