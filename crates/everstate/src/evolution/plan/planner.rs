//! Builds the plan that converts a saved type to a declared one.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Default, Effect, Finding, FindingId, Fit, Many, Op, OpId, Plan, collisions, reaching};
use crate::{
    evolution::{
        nesting::{Nesting, nesting, wrapped},
        number::Number,
        shape::{Additions, Case, Container, Shape, ShapeId, Shapes},
    },
    value::{ReadError, Type},
};

const MAX_OPS: usize = 1 << 16;
const MAX_LEVELS: usize = 256;

/// Where in the declared type the planner is.
#[derive(Clone)]
pub(super) struct Position {
    pub(super) path: String,
    /// The part of an enclosing value's default that applies at this path.
    pub(super) default: Option<Arc<Default>>,
}

pub(super) struct Planner<'s> {
    pub(super) shapes: &'s Shapes,
    pub(super) ops: Vec<Op>,
    findings: Vec<Finding>,
    pub(super) unknown: Additions,
    /// The index of each field in `unknown` among the unknown fields of its group.
    pub(super) unknown_indices: HashMap<(ShapeId, String), usize>,
    /// The operations on options and collections, each with its path.
    containers: Vec<(OpId, String)>,
    planned: HashMap<(ShapeId, ShapeId), OpId>,
    levels: usize,
    is_too_large: bool,
}

impl Plan {
    /// `default` is the default of the whole declared field.
    pub(in crate::evolution) fn new(
        saved: &Type,
        declared: &Type,
        default: Default,
    ) -> Result<Self, ReadError> {
        let mut shapes = Shapes::default();
        let (declared, saved) = (shapes.add(declared)?, shapes.add(saved)?);
        let mut planner = Planner {
            shapes: &shapes,
            ops: Vec::new(),
            findings: Vec::new(),
            unknown: Additions::new(),
            planned: HashMap::default(),
            unknown_indices: HashMap::default(),
            containers: Vec::new(),
            levels: 0,
            is_too_large: false,
        };
        let root = Position { path: String::new(), default: Some(default.into()) };
        planner.plan(saved, declared, &root);
        let Planner { mut ops, mut findings, unknown, containers, is_too_large, .. } = planner;
        let merged = shapes.unroll(declared, &unknown).filter(|_| !is_too_large);
        let merged =
            merged.ok_or_else(|| ReadError::invalid("its type is too large to convert"))?;
        collisions::mark(&mut ops, containers, &mut findings);
        let parts = (0..shapes.len())
            .map(|id| shapes.parts(ShapeId(id)).iter().map(|part| part.0).collect());
        let contains_unknown = reaching(parts.collect(), unknown.keys().map(|id| id.0));
        let merged = merged.spelling();
        Ok(Self { shapes, ops, findings, saved, declared, unknown, contains_unknown, merged })
    }
}

impl Planner<'_> {
    pub(super) fn plan(&mut self, saved: ShapeId, declared: ShapeId, at: &Position) -> OpId {
        // Reusing the operation of a pair that is already planned ends recursion. Every cycle passes through
        // an option, a collection or a variant, and no enclosing default reaches inside those.
        if at.default.is_none() {
            match self.planned.get(&(saved, declared)) {
                Some(&op) => return op,
                None => _ = self.planned.insert((saved, declared), self.ops.len()),
            }
        }
        let id = self.push(Op::Fail(0));
        self.is_too_large |= id.max(self.findings.len()) > MAX_OPS || self.levels > MAX_LEVELS;
        if !self.is_too_large {
            self.levels += 1;
            self.ops[id] = self.op(saved, declared, at);
            self.levels -= 1;
            if let Op::Many(_) = self.ops[id] {
                self.containers.push((id, at.path.clone()));
            }
        }
        id
    }

    pub(super) fn push(&mut self, op: Op) -> OpId {
        self.ops.push(op);
        self.ops.len() - 1
    }

    pub(super) fn find(&mut self, path: &str, effect: Effect) -> FindingId {
        self.findings.push(Finding { path: path.to_owned(), effect });
        self.findings.len() - 1
    }

    pub(super) fn is_copy(&self, op: OpId) -> bool {
        matches!(self.ops[op], Op::Copy)
    }

    pub(super) fn retyped(
        &mut self,
        (saved, declared): (ShapeId, ShapeId),
        path: &str,
        fit: Fit,
    ) -> FindingId {
        let (from, to) = (self.shapes.name(saved), self.shapes.name(declared));
        self.find(path, Effect::Retyped { from, to, fit })
    }

    /// Notes the old names that only the saved type's build could read.
    pub(super) fn forget<'n>(
        &mut self,
        (was, path): (&[String], &str),
        known: impl Iterator<Item = &'n str> + Clone,
        is_readable: bool,
    ) {
        for name in was.iter().filter(|&old| known.clone().all(|name| name != old)) {
            self.find(path, Effect::Forgotten { name: name.clone(), is_readable });
        }
    }

    fn op(&mut self, saved: ShapeId, declared: ShapeId, at: &Position) -> Op {
        let (shapes, pair, path) = (self.shapes, (saved, declared), &at.path);
        let many = |id| match shapes[id] {
            Shape::Many(kind, item) => Some((kind, item)),
            _ => None,
        };
        let fit = match (nesting(shapes, saved, declared), &shapes[saved], &shapes[declared]) {
            (Nesting::Ambiguous, ..) => Fit::Ambiguous,
            (Nesting::Unrelated, ..) => Fit::None,
            (Nesting::Lost, ..) => match wrapped(shapes, saved) {
                Some(inner) if many(inner).is_none_or(|(kind, _)| kind != Container::Kept) => {
                    let op = self.plan(inner, declared, at);
                    return Op::Pass(op, self.retyped(pair, path, Fit::All));
                }
                Some(_) => Fit::None,
                None => return self.many(pair, (many(saved), None), at),
            },
            (Nesting::Gained, ..) => match wrapped(shapes, declared) {
                Some(inner) => {
                    let default =
                        at.default.clone().map(|outer| Default::Member(outer, declared, 0).into());
                    let op = self.plan(saved, inner, &Position { default, ..at.clone() });
                    return Op::Wrap(op, self.retyped(pair, path, Fit::All));
                }
                None => return self.many(pair, (None, many(declared)), at),
            },
            (_, Shape::Leaf(old), Shape::Leaf(new)) => return self.leaf(pair, (old, new), path),
            (_, Shape::Many(old, _), Shape::Many(new, _))
                if (*old == Container::Rotation) == (*new == Container::Rotation) =>
            {
                return self.many(pair, (many(saved), many(declared)), at);
            }
            (_, Shape::Fields(old), Shape::Fields(new)) => {
                return self.fields(pair, (old, new), at);
            }
            (_, Shape::Enum(old), Shape::Enum(new)) => {
                return self.variants(saved, (old, new), path);
            }
            _ => Fit::None,
        };
        Op::Fail(self.retyped(pair, path, fit))
    }

    fn leaf(&mut self, pair: (ShapeId, ShapeId), types: (&Type, &Type), path: &str) -> Op {
        match (types, Number::pair(types.0, types.1)) {
            ((Type::Custom(old), Type::Custom(new)), _)
                if old.name == new.name || new.was.contains(&old.name) =>
            {
                let names = [&new.name].into_iter().chain(&new.was).map(String::as_str);
                self.forget((&old.was, path), names, false);
                if old.version > new.version {
                    let [from, to] = [old, new]
                        .map(|ty| format!("{} version {}", ty.name.escape_debug(), ty.version));
                    self.find(path, Effect::Retyped { from, to, fit: Fit::Some });
                }
                Op::Copy
            }
            ((old, new), _) if old == new => Op::Copy,
            (_, Some((old, new))) => {
                let fit = if old.widens_to(new) { Fit::All } else { Fit::Some };
                Op::Number(old, new, self.retyped(pair, path, fit))
            }
            _ => Op::Fail(self.retyped(pair, path, Fit::None)),
        }
    }

    fn many(&mut self, pair: (ShapeId, ShapeId), (from, to): (Side, Side), at: &Position) -> Op {
        let kinds = [from, to].map(|side| side.map(|(kind, _)| kind));
        let [old, new] = kinds.map(|kind| kind.map_or((1, 1), Container::bounds));
        if old.0 > new.1 || old.1 < new.0 {
            return Op::Fail(self.retyped(pair, &at.path, Fit::None));
        }
        let items = (from.map_or(pair.0, |side| side.1), to.map_or(pair.1, |side| side.1));
        let suffix = if new.1 > 1 { "[]" } else { "" };
        let inside = Position { path: format!("{}{suffix}", at.path), default: None };
        let item = self.plan(items.0, items.1, &inside);
        let is_same = kinds[0] == kinds[1];
        let is_tagged_alike = kinds[0] != Some(Container::Option)
            || self.shapes.is_nullable(items.0) == self.shapes.is_nullable(items.1);
        if is_same && is_tagged_alike && self.is_copy(item) {
            return Op::Copy;
        }
        let fit = if old.0 >= new.0 && old.1 <= new.1 { Fit::All } else { Fit::Some };
        Op::Many(Many {
            from,
            to,
            item,
            change: (!is_same).then(|| self.retyped(pair, &at.path, fit)),
            collision: None,
        })
    }

    fn variants(&mut self, saved: ShapeId, (old, new): (&[Case], &[Case]), path: &str) -> Op {
        let path_of = |case: &Case| format!("{path}.{}", case.variant.name);
        let by_name: HashMap<_, _> =
            new.iter().flat_map(|case| names(case).map(move |name| (name, case))).collect();
        let (mut cases, mut taken, mut is_same) = (Vec::new(), Vec::new(), true);
        for case in old {
            let name = &case.variant.name;
            let Some(&found) = by_name.get(name.as_str()) else {
                let finding = self.find(&path_of(case), Effect::NoVariant);
                cases.push((0, self.push(Op::Fail(finding))));
                is_same = false;
                continue;
            };
            self.forget((&case.variant.was, &path_of(found)), by_name.keys().copied(), false);
            let mut op =
                self.plan(case.body, found.body, &Position { path: path_of(found), default: None });
            if found.variant.name != *name {
                let finding = self.find(&path_of(found), Effect::Renamed(name.clone()));
                op = self.push(Op::Pass(op, finding));
            }
            taken.push(found.body);
            is_same &= found.variant.tag == case.variant.tag && self.is_copy(op);
            cases.push((found.variant.tag, op));
        }
        for case in new.iter().filter(|case| !taken.contains(&case.body)) {
            self.find(&path_of(case), Effect::NewVariant);
            // Plain copying would let a damaged tag be read as the new variant.
            is_same = false;
        }
        if is_same { Op::Copy } else { Op::Enum(saved, cases) }
    }
}

type Side = Option<(Container, ShapeId)>;

fn names(case: &Case) -> impl Iterator<Item = &str> {
    [&case.variant.name].into_iter().chain(&case.variant.was).map(String::as_str)
}
