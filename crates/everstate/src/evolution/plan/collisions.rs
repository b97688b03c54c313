//! Finds the sets and maps in which distinct items can become equal.
//!
//! It needs the whole plan, since a type that contains itself can be an item of its own set.

use super::{Effect, Finding, Many, Op, OpId, reaching};
use crate::evolution::shape::Container;

/// Gives a finding to those of `places`, which are operations with their paths, that need one.
pub(super) fn mark(ops: &mut [Op], places: Vec<(OpId, String)>, findings: &mut Vec<Finding>) {
    let sources = (0..ops.len()).filter(|&op| merges_values(ops, op));
    let is_lossy = reaching(ops.iter().map(parts).collect(), sources);
    for (op, path) in places {
        let Op::Many(many) = &ops[op] else { continue };
        let has_lossy_keys = match &ops[many.item] {
            Op::Fields(pair) => {
                pair.sources.first().is_some_and(|key| key.saved.iter().any(|it| is_lossy[it.1]))
            }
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

/// Whether the operation itself can give one value for two.
fn merges_values(ops: &[Op], op: OpId) -> bool {
    match &ops[op] {
        // A set or a map has no order, so lists that differed in theirs become equal.
        Op::Many(many) => is_newly_keyed(many),
        Op::Fields(fields) => {
            let mut sources = fields.sources.iter();
            !fields.leftovers.is_empty()
                || sources.any(|it| it.absent.is_some() && !it.saved.is_empty())
        }
        Op::Enum(_, cases) => {
            let mut tags = foldhash::HashSet::default();
            cases.iter().any(|&(tag, op)| !matches!(ops[op], Op::Fail(_)) && !tags.insert(tag))
        }
        Op::Copy | Op::Fail(_) | Op::Number(..) | Op::Wrap(..) | Op::Pass(..) => false,
    }
}

/// Whether items or keys have to be distinct that did not.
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
            fields.sources.iter().flat_map(|it| &it.saved).map(|it| it.1).collect()
        }
        Op::Enum(_, cases) => cases.iter().map(|it| it.1).collect(),
    }
}
