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
        let (new, rule) =
            script.edit(&old, EditContext { may_change_layers: true, is_enclosed: false });
        let plan = plan(&old.describe(), &new.describe());
        let values: [_; 3] = std::array::from_fn(|_| script.random.value(&old, &old, 3));
        let is_converted =
            |value: Val| check(&plan, (&old, &value), (&new, rule(&value, &script.rules)));
        values.map(is_converted).contains(&true)
    });
}

fn check(plan: &Plan, (old, value): (&Ty, &Val), (new, expected): (&Ty, Option<Val>)) -> bool {
    let story =
        || format!("\n{}\n{}\n{value:?}", old.describe().spelling(), new.describe().spelling());
    let converted = match plan.convert(encode(old, value).unwrap().get()) {
        Ok(converted) => converted,
        Err(failure) => {
            let is_safe = plan.findings.iter().all(|finding| finding.effect.is_safe());
            assert!(!is_safe, "{failure:?}{}", story());
            return false;
        }
    };
    let bytes = expected.as_ref().and_then(|expected| encode(new, expected));
    let (mut found, mut merged) = (decode(new, converted.value.get()), Vec::new());
    let is_right = bytes.is_some_and(|bytes| bytes.get() == converted.value.get());
    assert!(is_right, "{found:?}, not {expected:?}{}", story());

    new.settle(new, &mut found, &mut merged);
    let is_noted = converted.applied.iter().any(|&id| plan.findings[id].effect == Effect::Merged);
    assert!(merged.iter().all(|&kind| kind == Kind::Set && is_noted), "twins{}", story());
    true
}

/// Maps an old value to the expected new one, or to `None` if the new type cannot represent it.
type Rule<T = Val> = Rc<dyn Fn(&T, &Rules) -> Option<T>>;

/// The rules of the structs and enums, by label, so that a type can contain itself.
#[derive(Default)]
struct Rules(BTreeMap<Label, Rule>);

struct Script {
    random: Generator,
    rules: Rules,
}

#[derive(Clone, Copy)]
struct EditContext {
    /// Two changes to one stack of layers can add up to a third, with another meaning.
    may_change_layers: bool,
    /// Whether the value is inside a container or a variant, where the whole field's default does not apply.
    is_enclosed: bool,
}

fn is_pair(ty: &Ty) -> bool {
    matches!(ty, Ty::Tuple(all) if all.len() == 2)
}

fn wrap(value: Val) -> Val {
    Val::Fields([("0".to_owned(), value)].into())
}

impl Script {
    fn edit(&mut self, ty: &Ty, at: EditContext) -> (Ty, Rule) {
        if !at.may_change_layers || !self.random.one_in(4) {
            return self.inside(ty, at);
        }
        let at = EditContext { may_change_layers: false, ..at };
        match (self.random.rng.u8(..4), ty) {
            (0, Ty::Many(_, item)) => {
                let (ty, rule) = self.edit(item, at);
                let rule: Rule = Rc::new(move |value, all| match value.items() {
                    [only] => rule(only, all),
                    _ => None,
                });
                (ty, rule)
            }
            (0 | 1, Ty::Struct(_, group)) if group.members.len() == 1 => {
                let (ty, rule) = self.edit(&group.members[0].ty, at);
                (ty, Rc::new(move |value, all| rule(&value.fields()["0"], all)))
            }
            (1, Ty::Many(..)) => {
                let (Ty::Many(_, item), rule) = self.inside(ty, at) else { unreachable!() };
                let is_map = is_pair(&item) && self.random.one_in(2);
                (Ty::Many(if is_map { Kind::Map } else { self.random.kind() }, item), rule)
            }
            (2, _) => {
                let (ty, rule) = self.inside(ty, at);
                (self.random.wrapper(ty), Rc::new(move |value, all| rule(value, all).map(wrap)))
            }
            _ => {
                let (ty, rule) = self.inside(ty, at);
                let rule: Rule =
                    Rc::new(move |value, all| Some(Val::Items(vec![rule(value, all)?])));
                (self.random.kind().of(ty), rule)
            }
        }
    }

    /// Edits the inside of a type, and leaves its outermost layer as it is.
    fn inside(&mut self, ty: &Ty, at: EditContext) -> (Ty, Rule) {
        let (edited, rule): (_, Rule) = match ty {
            Ty::Leaf(leaf) => {
                let is_retyped = NUMBERS.contains(leaf) && self.random.one_in(2);
                let leaf = if is_retyped { self.random.pick(&NUMBERS) } else { leaf.clone() };
                (Ty::Leaf(leaf), Rc::new(|value, _| Some(value.clone())))
            }
            &Ty::Back(label) => (ty.clone(), Rc::new(move |value, all| all.0[&label](value, all))),
            Ty::Many(kind, item) => {
                let at = EditContext { is_enclosed: true, ..at };
                let (item, rule) = match kind {
                    Kind::Map => self.inside(item, at),
                    _ => self.edit(item, at),
                };
                let rule: Rule = Rc::new(move |value, all| {
                    let items = value.items().iter().map(|item| rule(item, all));
                    items.collect::<Option<_>>().map(Val::Items)
                });
                (kind.of(item), rule)
            }
            Ty::Struct(label, group) if group.members.len() == 1 => {
                let (inner, rule) = self.edit(&group.members[0].ty, at);
                let rule =
                    move |value: &Val, all: &Rules| rule(&value.fields()["0"], all).map(wrap);
                (Ty::Struct(*label, Group::positional([inner])), Rc::new(rule))
            }
            Ty::Tuple(types) => {
                let (group, rule) = self.members(&Group::positional(types.clone()), at);
                let types = group.members.into_iter().map(|member| member.ty).collect();
                (
                    Ty::Tuple(types),
                    Rc::new(move |value, all| rule(value.fields(), all).map(Val::Fields)),
                )
            }
            Ty::Struct(label, group) => {
                let (group, rule) = self.group(group, at);
                (
                    Ty::Struct(*label, group),
                    Rc::new(move |value, all| rule(value.fields(), all).map(Val::Fields)),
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
            let at = EditContext { may_change_layers: true, is_enclosed: true };
            let ((body, rule), mut new) = (self.group(&case.body, at), case.clone());
            let empty = cases.iter_mut().find(|case| case.body.members.is_empty());
            match (self.random.rng.u8(..10), empty) {
                (0, _) => continue,
                (1..5, Some(survivor)) if body.members.is_empty() => {
                    survivor.was.push(new.name);
                    rules.insert(case.name.clone(), (survivor.name.clone(), rule));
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
            Rc::new(move |value, all| {
                let Val::Variant(name, fields) = value else { unreachable!() };
                let (name, rule) = rules.get(name)?;
                Some(Val::Variant(name.clone(), rule(fields, all)?))
            }),
        )
    }

    /// Removes, adds and reorders fields, as well as editing them.
    fn group(&mut self, old: &Group, at: EditContext) -> (Group, Rule<Fields>) {
        let is_named = old.members.first().is_none_or(|first| first.name != "0");
        let mut left = Group::default();
        for member in &old.members {
            match self.random.rng.u8(..12) {
                0 if is_named => {}
                1 if is_named => left.dropped.push(member.name.clone()),
                _ => left.members.push(member.clone()),
            }
        }
        let (mut group, rule) = self.members(&left, at);
        let mut added = None;
        if self.random.one_in(4) {
            let name = if is_named { "new".to_owned() } else { group.members.len().to_string() };
            let has_default = !at.is_enclosed || !self.random.one_in(8);
            let member = Member { has_default, ..Member::new(&name, Ty::Leaf(Type::U16)) };
            added = Some((name, member.ty.default().filter(|_| has_default)));
            group.members.push(member);
        }
        if is_named {
            self.random.rng.shuffle(&mut group.members);
        }
        (
            group,
            Rc::new(move |old, all| {
                let mut fields = rule(old, all)?;
                if let Some((name, default)) = added.clone() {
                    fields.insert(name, default?);
                }
                Some(fields)
            }),
        )
    }

    fn members(&mut self, old: &Group, at: EditContext) -> (Group, Rule<Fields>) {
        let (mut group, mut rules) = (Group { members: Vec::new(), ..old.clone() }, Vec::new());
        let at = EditContext { may_change_layers: true, ..at };
        for member in &old.members {
            let mut new = member.clone();
            let rule: Rule = if let Ty::Many(Kind::Kept, item) = &member.ty {
                let (ty, rule) = self.edit(item, at);
                let default = ty.default();
                if default.is_none() && !at.is_enclosed {
                    continue;
                }
                (new.ty, new.has_default) = (ty, default.is_some());
                Rc::new(move |value, all| {
                    value.items().first().map_or(default.clone(), |item| rule(item, all))
                })
            } else {
                let (ty, rule) = self.edit(&member.ty, at);
                new.ty = ty;
                rule
            };
            if member.name.parse::<u8>().is_err() && self.random.one_in(6) {
                (new.name, new.was) = (format!("{}2", member.name), Some(member.name.clone()));
            }
            rules.push((member.name.clone(), new.name.clone(), rule));
            group.members.push(new);
        }
        let rule: Rule<Fields> = Rc::new(move |fields, all| {
            let rules = rules.iter();
            rules.map(|(old, new, rule)| Some((new.clone(), rule(&fields[old], all)?))).collect()
        });
        (group, rule)
    }
}
