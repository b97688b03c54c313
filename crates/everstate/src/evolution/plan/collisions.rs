//! Finds the sets and maps in which distinct items can become equal.
//!
//! This needs the whole plan, since a type that contains itself can be an item of its own set.

use super::{Effect, Finding, Many, Op, OpId, reaching};
use crate::evolution::shape::Container;

/// Adds a finding to each of `containers`, which are operations with their paths, whose items can collide.
pub(super) fn mark(ops: &mut [Op], containers: Vec<(OpId, String)>, findings: &mut Vec<Finding>) {
    let sources = (0..ops.len()).filter(|&op| merges_values(ops, op));
    let is_lossy = reaching(ops.iter().map(parts).collect(), sources);
    for (op, path) in containers {
        let Op::Many(many) = &ops[op] else { continue };
        let has_lossy_keys = match &ops[many.item] {
            Op::Fields(pair) => pair
                .sources
                .first()
                .is_some_and(|key| key.saved.iter().any(|&(_, op)| is_lossy[op])),
            _ => false,
        };
        let effect = match many.to {
            _ if many.from.is_none_or(|(kind, _)| kind.bounds().1 <= 1) => continue,
            Some((Container::Map, _)) if is_newly_keyed(many) || has_lossy_keys => {
                Effect::Collision
            }
            Some((Container::Set, _)) if is_lossy[many.item] => Effect::Collision,
            Some((Container::Set, _)) if is_newly_keyed(many) => Effect::Merged,
            _ => continue,
        };
        if let Op::Many(many) = &mut ops[op] {
            many.collision = Some(findings.len());
            findings.push(Finding { path, effect });
        }
    }
}

/// Whether the operation itself can map two distinct values to the same one.
fn merges_values(ops: &[Op], op: OpId) -> bool {
    match &ops[op] {
        // A set or a map has no order, so lists that differed only in their order become equal.
        Op::Many(many) => is_newly_keyed(many),
        Op::Fields(fields) => {
            let mut sources = fields.sources.iter();
            !fields.leftovers.is_empty()
                || sources.any(|source| source.absent.is_some() && !source.saved.is_empty())
        }
        Op::Enum(_, cases) => {
            let mut tags = foldhash::HashSet::default();
            cases.iter().any(|&(tag, op)| !matches!(ops[op], Op::Fail(_)) && !tags.insert(tag))
        }
        Op::Copy | Op::Fail(_) | Op::Number(..) | Op::Wrap(..) | Op::Pass(..) => false,
    }
}

/// Whether the declared container requires distinct items or keys, and the saved one did not.
fn is_newly_keyed(many: &Many) -> bool {
    match many.from.zip(many.to).map(|((from, _), (to, _))| (from, to)) {
        Some((Container::Map, _) | (Container::Set, Container::Set)) => false,
        Some((from, Container::Set | Container::Map)) => from.bounds().1 > 1,
        _ => false,
    }
}

fn parts(op: &Op) -> Vec<OpId> {
    match op {
        Op::Copy | Op::Fail(_) | Op::Number(..) => Vec::new(),
        Op::Wrap(op, _) | Op::Pass(op, _) | Op::Many(Many { item: op, .. }) => vec![*op],
        Op::Fields(fields) => {
            fields.sources.iter().flat_map(|source| &source.saved).map(|&(_, op)| op).collect()
        }
        Op::Enum(_, cases) => cases.iter().map(|&(_, op)| op).collect(),
    }
}
