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
    value::{Spelling, field::WriteDefault},
};

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) shapes: Shapes,
    /// The first is for the whole value.
    pub(super) ops: Vec<Op>,
    pub(super) findings: Vec<Finding>,
    pub(super) saved: ShapeId,
    pub(super) declared: ShapeId,
    /// The saved fields that each declared group lacks.
    pub(super) unknown: Additions,
    /// By shape: whether it has such a group in it.
    pub(super) holds_unknown: Vec<bool>,
    /// The declared type with those fields added.
    pub(super) merged: Spelling,
}

pub(super) type OpId = usize;
pub(super) type FindingId = usize;

#[derive(Debug)]
pub(super) enum Op {
    Copy,
    Fail(FindingId),
    Number(Number, Number, FindingId),
    /// The bytes stay as they are, but are now those of a wrapper's field.
    Wrap(OpId, FindingId),
    /// The bytes stay as they are, and the value is as if it had not been wrapped, or renamed.
    Pass(OpId, FindingId),
    Many(Many),
    Fields(Fields),
    /// For each saved variant: its declared tag, and how its fields are read.
    Enum(ShapeId, Vec<(i32, OpId)>),
}

/// A side with no container is a single value.
#[derive(Debug)]
pub(super) struct Many {
    pub(super) from: Option<(Container, ShapeId)>,
    pub(super) to: Option<(Container, ShapeId)>,
    pub(super) item: OpId,
    /// Unless the container is the same.
    pub(super) change: Option<FindingId>,
    /// If items that were distinct can become equal in a set or a map.
    pub(super) collision: Option<FindingId>,
}

#[derive(Debug)]
pub(super) struct Fields {
    pub(super) from: ShapeId,
    pub(super) to: ShapeId,
    /// One for each declared field.
    pub(super) sources: Vec<Source>,
    pub(super) leftovers: Vec<Leftover>,
}

#[derive(Debug)]
pub(super) struct Source {
    /// The index of the saved field, and how it is read. If a value can lack that one, those under
    /// its older names follow.
    pub(super) saved: Vec<(usize, OpId)>,
    /// Unless every saved value has the field.
    pub(super) absent: Option<(Option<Arc<Default>>, FindingId)>,
}

/// A saved field that the declared group lacks, or reads only in the place of another.
#[derive(Debug)]
pub(super) struct Leftover {
    pub(super) index: usize,
    /// Its place among the group's unknown fields, unless it is dropped.
    pub(super) place: Option<usize>,
    pub(super) finding: FindingId,
}

/// Where a default comes from. It is made anew each time, since it may be random.
#[derive(Debug)]
pub(super) enum Default {
    /// In a build that only a schema file tells of.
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
    /// From the field inwards, as in `items[].count`.
    pub(super) path: String,
    pub(super) effect: Effect,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Effect {
    Added,
    /// It is added, and there is nothing to give it.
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
    /// It is unknown, in a field that a migration takes.
    Unread,
    /// It is saved under an old name, and under a newer one too.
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

/// Given the parts of each node of a graph, says of each whether it is or has one of `sources` in it.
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
