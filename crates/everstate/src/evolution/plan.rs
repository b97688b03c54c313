//! How a value that was saved with one type is read as another.
//!
//! A plan is made once for each pair of types. A load runs it, and a schema check lists its findings,
//! so the two cannot disagree.

mod collisions;
mod fields;
mod planner;

use std::sync::Arc;

use super::{
    number::Number,
    shape::{Additions, Container, ShapeId, Shapes},
};
use crate::{
    schema::Code,
    value::{Spelling, WriteDefault},
};

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) shapes: Shapes,
    /// The operations. The first converts the whole value.
    pub(super) ops: Vec<Op>,
    pub(super) findings: Vec<Finding>,
    pub(super) saved: ShapeId,
    pub(super) declared: ShapeId,
    /// The saved fields that each declared group lacks.
    pub(super) unknown: Additions,
    /// For each shape: whether it is or contains a group that has unknown fields.
    pub(super) contains_unknown: Vec<bool>,
    /// The declared type with the unknown fields added.
    pub(super) merged: Spelling,
}

pub(super) type OpId = usize;
pub(super) type FindingId = usize;

#[derive(Debug)]
pub(super) enum Op {
    Copy,
    Fail(FindingId),
    Number(Number, Number, FindingId),
    /// The saved value becomes the field of a new wrapper, which adds no bytes.
    Wrap(OpId, FindingId),
    /// Runs the inner operation and notes a finding, for a removed wrapper or a rename. Adds no bytes.
    Pass(OpId, FindingId),
    Many(Many),
    Fields(Fields),
    /// For each saved variant: its declared tag, and how its fields are read.
    Enum(ShapeId, Vec<(i32, OpId)>),
}

/// Converts an option or a collection. A side with no container is a single value.
#[derive(Debug)]
pub(super) struct Many {
    pub(super) from: Option<(Container, ShapeId)>,
    pub(super) to: Option<(Container, ShapeId)>,
    pub(super) item: OpId,
    /// Set if the kind of container changes.
    pub(super) change: Option<FindingId>,
    /// Set if items that were distinct can become equal in a set or a map.
    pub(super) collision: Option<FindingId>,
}

#[derive(Debug)]
pub(super) struct Fields {
    pub(super) from: ShapeId,
    pub(super) to: ShapeId,
    /// The source of each declared field.
    pub(super) sources: Vec<Source>,
    pub(super) leftovers: Vec<Leftover>,
}

#[derive(Debug)]
pub(super) struct Source {
    /// The index of the saved field, and how it is read. If a value can lack that field, the saved fields
    /// with its older names follow.
    pub(super) saved: Vec<(usize, OpId)>,
    /// The default, if any, and the finding for a value that lacks the field. `None` if no value can lack it.
    pub(super) absent: Option<(Option<Arc<Default>>, FindingId)>,
}

/// A saved field that the declared group lacks, or reads only when a field with a newer name is absent.
#[derive(Debug)]
pub(super) struct Leftover {
    pub(super) index: usize,
    /// The field's index among the group's unknown fields. `None` if it is declared as dropped.
    pub(super) place: Option<usize>,
    pub(super) finding: FindingId,
}

/// Where a default comes from. A default is computed anew for each use, since it may be random.
#[derive(Debug)]
pub(super) enum Default {
    /// The default exists only in a build that is known from a schema file.
    Elsewhere,
    Field(WriteDefault),
    /// The field at this index of a fresh component.
    Component(Code, usize),
    /// The member at this index of another default, which has this shape.
    Member(Arc<Default>, ShapeId, usize),
}

/// One difference between the two types.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Finding {
    /// The path from the field inwards, as in `items[].count`.
    pub(super) path: String,
    pub(super) effect: Effect,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Effect {
    Added,
    /// A field was added, and has no default.
    NoDefault,
    Renamed(String),
    Unknown,
    Dropped,
    NewVariant,
    NoVariant,
    /// The types, in a few words each, and how many of the saved values can be read.
    Retyped {
        from: String,
        to: String,
        fit: Fit,
    },
    /// Equal items of a set become one.
    Merged,
    /// Keys or items that were distinct become equal.
    Collision,
    /// An unknown nested field is lost, because a migration consumes or changes the field around it.
    Unread,
    /// A field or a component is saved under an old name, and under a newer one too.
    Superseded,
    Migrated(u16),
    NewComponent,
    NoLongerResource,
    /// The saved type's build could read this old name, and the declared one's cannot.
    Forgotten {
        name: String,
        is_readable: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    All,
    Some,
    None,
    Ambiguous,
}

impl Effect {
    /// Whether every saved value still reaches the game whole, or is given up as declared.
    pub(super) fn is_safe(&self) -> bool {
        matches!(
            self,
            Self::Added
                | Self::Renamed(_)
                | Self::Dropped
                | Self::NewVariant
                | Self::Retyped { fit: Fit::All, .. }
        )
    }
}

/// Given the parts of each node of a graph, returns for each node whether it is or contains a source.
fn reaching(parts: Vec<Vec<usize>>, sources: impl Iterator<Item = usize>) -> Vec<bool> {
    let mut outer = vec![Vec::new(); parts.len()];
    for (node, parts) in parts.into_iter().enumerate() {
        parts.into_iter().for_each(|part| outer[part].push(node));
    }
    let (mut reaches, mut waiting) = (vec![false; outer.len()], Vec::from_iter(sources));
    while let Some(node) = waiting.pop() {
        if !std::mem::replace(&mut reaches[node], true) {
            waiting.append(&mut outer[node]);
        }
    }
    reaches
}
