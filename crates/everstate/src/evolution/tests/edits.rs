//! A type is edited by a random script, which also says what becomes of each value.

use std::{collections::BTreeMap, rc::Rc};

use super::{
    cases,
    codec::{decode, encode},
    generate::{Generator, NUMBERS},
    model::{Case, Fields, Group, Kind, Label, Member, Ty, Val},
    plan,
};
use crate::{
    evolution::plan::{Effect, Plan},
    value::Type,
};

#[test]
fn an_edited_type_reads_the_expected_value_or_fails() {
    cases((200, 2), |rng| {
        let mut script = Script { random: Generator::new(rng), rules: Rules::default() };
        script.random.has_kept = true;
        let depth = script.random.rng.u32(..5);
        let old = script.random.ty(depth);
        let (new, rule) = script.edit(&old, Place { may_change_layers: true, is_enclosed: false });
        let plan = plan(&old.describe(), &new.describe());
        let values: [_; 3] = std::array::from_fn(|_| script.random.value(&old, &old, 3));
        values.map(|it| check(&plan, (&old, &it), (&new, rule(&it, &script.rules)))).contains(&true)
    });
}

fn check(plan: &Plan, (old, value): (&Ty, &Val), (new, expected): (&Ty, Option<Val>)) -> bool {
    let story =
        || format!("\n{}\n{}\n{value:?}", old.describe().spelling(), new.describe().spelling());
    let converted = match plan.convert(encode(old, value).unwrap().get()) {
        Ok(converted) => converted,
        Err(failure) => {
            let is_safe = plan.findings.iter().all(|it| it.effect.is_safe());
            assert!(!is_safe, "{failure:?}{}", story());
            return false;
        }
    };
    let bytes = expected.as_ref().and_then(|it| encode(new, it));
    let (mut found, mut merged) = (decode(new, converted.value.get()), Vec::new());
    let is_right = bytes.is_some_and(|it| it.get() == converted.value.get());
    assert!(is_right, "{found:?}, not {expected:?}{}", story());

    new.settle(new, &mut found, &mut merged);
    let is_noted = converted.applied.iter().any(|&it| plan.findings[it].effect == Effect::Merged);
    assert!(merged.iter().all(|&kind| kind == Kind::Set && is_noted), "twins{}", story());
    true
}

/// What becomes of a value. It is none if the new type has no place for it.
type Rule<T = Val> = Rc<dyn Fn(&T, &Rules) -> Option<T>>;

/// Those of the types that can contain themselves.
#[derive(Default)]
struct Rules(BTreeMap<Label, Rule>);

struct Script {
    random: Generator,
    rules: Rules,
}

#[derive(Clone, Copy)]
struct Place {
    /// Two changes to one stack of layers can add up to a third, with another meaning.
    may_change_layers: bool,
    /// Whether the default of the whole field says nothing about it.
    is_enclosed: bool,
}

fn is_pair(ty: &Ty) -> bool {
    matches!(ty, Ty::Tuple(all) if all.len() == 2)
}

fn wrap(value: Val) -> Val {
    Val::Fields([("0".to_owned(), value)].into())
}

impl Script {
    fn edit(&mut self, ty: &Ty, place: Place) -> (Ty, Rule) {
        if !place.may_change_layers || !self.random.one_in(4) {
            return self.inside(ty, place);
        }
        let place = Place { may_change_layers: false, ..place };
        match (self.random.rng.u8(..4), ty) {
            (0, Ty::Many(_, item)) => {
                let (ty, rule) = self.edit(item, place);
                (
                    ty,
                    Rc::new(move |it, all| match it.items() {
                        [only] => rule(only, all),
                        _ => None,
                    }),
                )
            }
            (0 | 1, Ty::Struct(_, group)) if group.members.len() == 1 => {
                let (ty, rule) = self.edit(&group.members[0].ty, place);
                (ty, Rc::new(move |it, all| rule(&it.fields()["0"], all)))
            }
            (1, Ty::Many(..)) => {
                let (Ty::Many(_, item), rule) = self.inside(ty, place) else { unreachable!() };
                let is_map = is_pair(&item) && self.random.one_in(2);
                (Ty::Many(if is_map { Kind::Map } else { self.random.kind() }, item), rule)
            }
            (2, _) => {
                let (ty, rule) = self.inside(ty, place);
                (self.random.wrapper(ty), Rc::new(move |it, all| rule(it, all).map(wrap)))
            }
            _ => {
                let (ty, rule) = self.inside(ty, place);
                (
                    self.random.kind().of(ty),
                    Rc::new(move |it, all| Some(Val::Items(vec![rule(it, all)?]))),
                )
            }
        }
    }

    /// Leaves the outermost layer as it is.
    fn inside(&mut self, ty: &Ty, place: Place) -> (Ty, Rule) {
        let (edited, rule): (_, Rule) = match ty {
            Ty::Leaf(leaf) => {
                let is_retyped = NUMBERS.contains(leaf) && self.random.one_in(2);
                let leaf = if is_retyped { self.random.pick(&NUMBERS) } else { leaf.clone() };
                (Ty::Leaf(leaf), Rc::new(|it, _| Some(it.clone())))
            }
            &Ty::Back(label) => (ty.clone(), Rc::new(move |it, all| all.0[&label](it, all))),
            Ty::Many(kind, item) => {
                let place = Place { is_enclosed: true, ..place };
                let (item, rule) = match kind {
                    Kind::Map => self.inside(item, place),
                    _ => self.edit(item, place),
                };
                (
                    kind.of(item),
                    Rc::new(move |it, all| {
                        it.items()
                            .iter()
                            .map(|it| rule(it, all))
                            .collect::<Option<_>>()
                            .map(Val::Items)
                    }),
                )
            }
            Ty::Struct(label, group) if group.members.len() == 1 => {
                let (inner, rule) = self.edit(&group.members[0].ty, place);
                let rule = move |it: &Val, all: &Rules| rule(&it.fields()["0"], all).map(wrap);
                (Ty::Struct(*label, Group::positional([inner])), Rc::new(rule))
            }
            Ty::Tuple(types) => {
                let (group, rule) = self.members(&Group::positional(types.clone()), place);
                let types = group.members.into_iter().map(|it| it.ty).collect();
                (Ty::Tuple(types), Rc::new(move |it, all| rule(it.fields(), all).map(Val::Fields)))
            }
            Ty::Struct(label, group) => {
                let (group, rule) = self.group(group, place);
                (
                    Ty::Struct(*label, group),
                    Rc::new(move |it, all| rule(it.fields(), all).map(Val::Fields)),
                )
            }
            Ty::Enum(label, cases) => self.variants(*label, cases),
        };
        if let Ty::Struct(label, _) | Ty::Enum(label, _) = ty {
            self.rules.0.insert(*label, rule.clone());
        }
        (edited, rule)
    }

    fn variants(&mut self, label: Label, old: &[Case]) -> (Ty, Rule) {
        let (mut cases, mut rules) = (Vec::<Case>::new(), BTreeMap::new());
        for case in old {
            let place = Place { may_change_layers: true, is_enclosed: true };
            let ((body, rule), mut new) = (self.group(&case.body, place), case.clone());
            let empty = cases.iter_mut().find(|it| it.body.members.is_empty());
            match (self.random.rng.u8(..10), empty) {
                (0, _) => continue,
                (1..5, Some(heir)) if body.members.is_empty() => {
                    heir.was.push(new.name);
                    rules.insert(case.name.clone(), (heir.name.clone(), rule));
                    continue;
                }
                (1, _) => {
                    (new.name, new.was) = (format!("{}2", case.name), vec![case.name.clone()])
                }
                _ => {}
            }
            rules.insert(case.name.clone(), (new.name.clone(), rule));
            cases.push(Case { body, ..new });
        }
        if self.random.one_in(3) {
            cases.push(Case {
                name: "New".into(),
                was: Vec::new(),
                tag: 9,
                body: Group::default(),
            });
            self.random.rng.shuffle(&mut cases);
            cases.iter_mut().zip(0..).for_each(|(case, tag)| case.tag = tag);
        }
        (
            Ty::Enum(label, cases),
            Rc::new(move |it, all| {
                let Val::Variant(name, fields) = it else { unreachable!() };
                let (name, rule) = rules.get(name)?;
                Some(Val::Variant(name.clone(), rule(fields, all)?))
            }),
        )
    }

    /// Removes, adds and reorders fields, as well as editing them.
    fn group(&mut self, old: &Group, place: Place) -> (Group, Rule<Fields>) {
        let is_named = old.members.first().is_none_or(|it| it.name != "0");
        let mut left = Group::default();
        for member in &old.members {
            match self.random.rng.u8(..12) {
                0 if is_named => {}
                1 if is_named => left.dropped.push(member.name.clone()),
                _ => left.members.push(member.clone()),
            }
        }
        let (mut group, rule) = self.members(&left, place);
        let mut added = None;
        if self.random.one_in(4) {
            let name = if is_named { "new".to_owned() } else { group.members.len().to_string() };
            let has_default = !place.is_enclosed || !self.random.one_in(8);
            let member = Member { has_default, ..Member::new(&name, Ty::Leaf(Type::U16)) };
            added = Some((name, member.ty.default().filter(|_| has_default)));
            group.members.push(member);
        }
        if is_named {
            self.random.rng.shuffle(&mut group.members);
        }
        (
            group,
            Rc::new(move |it, all| {
                let mut fields = rule(it, all)?;
                if let Some((name, default)) = added.clone() {
                    fields.insert(name, default?);
                }
                Some(fields)
            }),
        )
    }

    fn members(&mut self, old: &Group, place: Place) -> (Group, Rule<Fields>) {
        let (mut group, mut rules) = (Group { members: Vec::new(), ..old.clone() }, Vec::new());
        let place = Place { may_change_layers: true, ..place };
        for member in &old.members {
            let mut new = member.clone();
            let rule: Rule = if let Ty::Many(Kind::Kept, item) = &member.ty {
                let (ty, rule) = self.edit(item, place);
                let default = ty.default();
                if default.is_none() && !place.is_enclosed {
                    continue;
                }
                (new.ty, new.has_default) = (ty, default.is_some());
                Rc::new(move |it, all| {
                    it.items().first().map_or(default.clone(), |it| rule(it, all))
                })
            } else {
                let (ty, rule) = self.edit(&member.ty, place);
                new.ty = ty;
                rule
            };
            if member.name.parse::<u8>().is_err() && self.random.one_in(6) {
                (new.name, new.was) = (format!("{}2", member.name), Some(member.name.clone()));
            }
            rules.push((member.name.clone(), new.name.clone(), rule));
            group.members.push(new);
        }
        (
            group,
            Rc::new(move |it, all| {
                rules
                    .iter()
                    .map(|(old, new, rule)| Some((new.clone(), rule(&it[old], all)?)))
                    .collect()
            }),
        )
    }
}
