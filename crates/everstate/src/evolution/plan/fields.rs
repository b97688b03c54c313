//! Matches the fields of a saved struct, variant or tuple with those of the declared one.

use std::sync::Arc;

use super::{
    Default, Effect, Fields, Fit, Leftover, Op, Source,
    planner::{Place, Planner},
};
use crate::{
    evolution::{
        nesting::share_a_name,
        shape::{Container, Group, GroupKind, Member, Shape, ShapeId},
    },
    value::field::Fallback,
};

impl Planner<'_> {
    pub(super) fn fields(
        &mut self,
        (from, to): (ShapeId, ShapeId),
        (old, new): (&Group, &Group),
        place: &Place,
    ) -> Op {
        if !is_same_type(old, new) {
            return Op::Fail(self.retyped((from, to), &place.path, Fit::None));
        }
        let (mut sources, mut is_taken) = (Vec::new(), vec![false; old.members.len()]);
        for (index, member) in new.members.iter().enumerate() {
            let path = match (new.kind, index) {
                (GroupKind::Pair, 0) => format!("{}.key", place.path),
                (GroupKind::Pair, _) => place.path.clone(),
                _ => format!("{}.{}", place.path, member.field.name),
            };
            let outer = place.default.clone().map(|it| Default::Member(it, to, index));
            let default = match member.field.fallback {
                Fallback::Chosen(write) => Some(Default::Field(write)),
                Fallback::Implied(write) => outer.or(Some(Default::Field(write))),
                Fallback::Elsewhere => Some(Default::Elsewhere),
                Fallback::None => outer,
            };
            let found = member.field.names().find_map(|name| old.position(name));
            found.into_iter().for_each(|index| is_taken[index] = true);
            let saved = found.map(|index| (index, &old.members[index]));
            sources.push(self.source(
                saved,
                (member, new),
                &Place { path, default: default.map(Arc::new) },
            ));
        }
        let mut leftovers = Vec::new();
        for (index, member) in old.members.iter().enumerate().filter(|&(index, _)| !is_taken[index])
        {
            let (name, shape) = (&member.field.name, self.kept(member).unwrap_or(member.shape));
            let path = format!("{}.{name}", place.path);
            self.losses += 1;
            if new.dropped.contains(name) {
                leftovers.push(Leftover {
                    index,
                    place: None,
                    finding: self.find(&path, Effect::Dropped),
                });
                continue;
            }
            // Several saved types can lead to one declared, and each can have a field of this name.
            let all = self.unknown.get(&to).map_or(&[][..], Vec::as_slice);
            let known = all.iter().position(|(other, _)| other == name);
            let type_of = |shape| self.shapes.unroll(shape, &std::default::Default::default());
            if known.is_some_and(|it| all[it].1 != shape && type_of(all[it].1) != type_of(shape)) {
                return Op::Fail(self.retyped((from, to), &place.path, Fit::Ambiguous));
            }
            let place = known.unwrap_or(all.len());
            if known.is_none() {
                self.unknown.entry(to).or_default().push((name.clone(), shape));
            }
            leftovers.push(Leftover {
                index,
                place: Some(place),
                finding: self.find(&path, Effect::Unknown),
            });
        }
        let is_copied = |(index, source): (usize, &Source)| {
            source.absent.is_none()
                && source.saved.is_some_and(|(it, op)| it == index && self.is_copy(op))
        };
        let is_framed_alike = (old.kind == GroupKind::Pair) == (new.kind == GroupKind::Pair);
        match leftovers.is_empty() && is_framed_alike && sources.iter().enumerate().all(is_copied) {
            true => Op::Copy,
            false => Op::Fields(Fields { from, to, sources, leftovers }),
        }
    }

    fn source(
        &mut self,
        saved: Option<(usize, &Member)>,
        (member, group): (&Member, &Group),
        place: &Place,
    ) -> Source {
        let kept = saved.and_then(|(_, old)| self.kept(old));
        let absent = (saved.is_none() || kept.is_some()).then(|| {
            let effect = if place.default.is_some() { Effect::Added } else { Effect::NoDefault };
            (place.default.clone(), self.find(&place.path, effect))
        });
        self.losses += usize::from(kept.is_some());
        let saved = saved.map(|(index, old)| {
            let dropped = group.dropped.iter().map(String::as_str);
            let known: Vec<_> =
                group.members.iter().flat_map(|it| it.field.names()).chain(dropped).collect();
            self.forget((&old.field.was, &place.path), known.into_iter(), true);
            let op = self.plan(kept.unwrap_or(old.shape), member.shape, place);
            if old.field.name == member.field.name {
                return (index, op);
            }
            let finding = self.find(&place.path, Effect::Renamed(old.field.name.clone()));
            (index, self.push(Op::Pass(op, finding)))
        });
        Source { saved, absent }
    }

    /// The shape of a field that a value may lack, because a build that did not know it made the value.
    fn kept(&self, member: &Member) -> Option<ShapeId> {
        match self.shapes[member.shape] {
            Shape::Many(Container::Kept, inner) => Some(inner),
            _ => None,
        }
    }
}

/// Structs with no field in common are two types, and so are tuples of different lengths.
fn is_same_type(old: &Group, new: &Group) -> bool {
    let is_tuple = |group: &Group| matches!(group.kind, GroupKind::Tuple | GroupKind::Pair);
    if is_tuple(old) || is_tuple(new) {
        let mut names = new.members.iter().map(|member| &member.field.name);
        return old.members.len() == new.members.len()
            && names.all(|it| old.position(it).is_some());
    }
    old.members.is_empty() || new.members.is_empty() || share_a_name(old, new)
}
