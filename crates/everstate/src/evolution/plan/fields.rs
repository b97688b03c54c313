//! Matches the fields of a saved struct, variant or tuple with those of the declared one.

use std::sync::Arc;

use super::{
    Default, Effect, Fields, Fit, Leftover, Op, Source,
    planner::{Planner, Position},
};
use crate::{
    evolution::{
        nesting::is_same_type,
        shape::{Additions, Container, Group, GroupKind, Member, Shape, ShapeId},
    },
    value::Fallback,
};

impl Planner<'_> {
    pub(super) fn fields(
        &mut self,
        (from, to): (ShapeId, ShapeId),
        (old, new): (&Group, &Group),
        at: &Position,
    ) -> Op {
        if !is_same_type(old, new) {
            return Op::Fail(self.retyped((from, to), &at.path, Fit::None));
        }
        let (mut sources, mut is_taken) = (Vec::new(), vec![false; old.members.len()]);
        for (index, member) in new.members.iter().enumerate() {
            let path = match (new.kind, index) {
                (GroupKind::Pair, 0) => format!("{}.key", at.path),
                (GroupKind::Pair, _) => at.path.clone(),
                _ => format!("{}.{}", at.path, member.field.name),
            };
            let outer = at.default.clone().map(|outer| Default::Member(outer, to, index));
            let default = match member.field.fallback {
                Fallback::Chosen(write) => Some(Default::Field(write)),
                Fallback::Implied(write) => outer.or(Some(Default::Field(write))),
                Fallback::Elsewhere => Some(Default::Elsewhere),
                Fallback::None => outer,
            };
            // An item that was made during a rollback has only the name that the older build knows.
            let mut found =
                Vec::from_iter(member.field.names().filter_map(|name| old.position(name)));
            let certain = found.iter().position(|&index| self.kept(&old.members[index]).is_none());
            found.truncate(certain.map_or(found.len(), |last| last + 1));
            if let Some(&index) = found.first() {
                is_taken[index] = true;
            }
            sources.push(self.source(
                (&found, old),
                (member, new),
                &Position { path, default: default.map(Arc::new) },
            ));
        }
        let mut leftovers = Vec::new();
        for (index, member) in old.members.iter().enumerate().filter(|&(index, _)| !is_taken[index])
        {
            let (name, shape) = (&member.field.name, self.kept(member).unwrap_or(member.shape));
            let path = format!("{}.{name}", at.path);
            if new.dropped.contains(name) {
                let finding = self.find(&path, Effect::Dropped);
                leftovers.push(Leftover { index, place: None, finding });
                continue;
            }
            // Several saved types can map to one declared type, and each can have a field of this name.
            let all = self.unknown.entry(to).or_default();
            let known = *self.unknown_indices.entry((to, name.clone())).or_insert_with(|| {
                all.push((name.clone(), shape));
                all.len() - 1
            });
            let (first, type_of) = (all[known].1, |id| self.shapes.unroll(id, &Additions::new()));
            if first != shape && type_of(first) != type_of(shape) {
                return Op::Fail(self.retyped((from, to), &at.path, Fit::Ambiguous));
            }
            let finding = self.find(&path, Effect::Unknown);
            leftovers.push(Leftover { index, place: Some(known), finding });
        }
        let is_copied = |(index, source): (usize, &Source)| {
            source.absent.is_none()
                && matches!(source.saved[..], [(saved, op)] if saved == index && self.is_copy(op))
        };
        let is_framed_alike = (old.kind == GroupKind::Pair) == (new.kind == GroupKind::Pair);
        match leftovers.is_empty() && is_framed_alike && sources.iter().enumerate().all(is_copied) {
            true => Op::Copy,
            false => Op::Fields(Fields { from, to, sources, leftovers }),
        }
    }

    fn source(
        &mut self,
        (found, saved): (&[usize], &Group),
        (member, group): (&Member, &Group),
        at: &Position,
    ) -> Source {
        let can_lack = found.iter().all(|&index| self.kept(&saved.members[index]).is_some());
        let absent = can_lack.then(|| {
            let effect = if at.default.is_some() { Effect::Added } else { Effect::NoDefault };
            (at.default.clone(), self.find(&at.path, effect))
        });
        let saved = found.iter().map(|&index| {
            let old = &saved.members[index];
            let dropped = group.dropped.iter().map(String::as_str);
            let known: Vec<_> =
                group.members.iter().flat_map(|other| other.field.names()).chain(dropped).collect();
            self.forget((&old.field.was, &at.path), known.into_iter(), true);
            let op = self.plan(self.kept(old).unwrap_or(old.shape), member.shape, at);
            if old.field.name == member.field.name {
                return (index, op);
            }
            let finding = self.find(&at.path, Effect::Renamed(old.field.name.clone()));
            (index, self.push(Op::Pass(op, finding)))
        });
        Source { saved: saved.collect(), absent }
    }

    /// The shape of a field that a value may lack, because a build that did not know it made the value.
    fn kept(&self, member: &Member) -> Option<ShapeId> {
        match self.shapes[member.shape] {
            Shape::Many(Container::Kept, inner) => Some(inner),
            _ => None,
        }
    }
}
