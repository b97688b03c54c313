//! The fields inside a value that this build does not know, and how they get back into each save.
//!
//! One stays with its struct for as long as that is in the same place: in the same field, the same
//! variant, an option that has not been none, or under the same key. A position in a list is no such
//! place, since sorting the list would give one item the data of another.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    convert::encode,
    plan::{FindingId, Plan},
    shape::{Container, Shape, ShapeId},
    walk::{Span, Walker, write_member},
};
use crate::{
    Handle,
    value::{Cell, Encoded, ReadError, Spelling, Writer},
};

/// All of them in one entry. Their references are numbered as the keys of their record are.
#[derive(Debug, Clone)]
pub(crate) struct Extras {
    pub(super) plan: Arc<Plan>,
    pub(super) root: Extra,
}

/// It mirrors the declared type.
#[derive(Debug, Clone)]
pub(super) enum Extra {
    Fields {
        /// Each with its place among the unknown fields of the group.
        own: Vec<(usize, FindingId, Cell)>,
        /// By the index of the declared field.
        inner: Vec<(usize, Extra)>,
    },
    Variant(i32, Box<Extra>),
    Some(Box<Extra>),
    Keyed(HashMap<Identity, Extra>),
    Ordered {
        /// A hash of the list as the game first had it.
        seen: Option<u128>,
        merged: Cell,
        findings: BTreeSet<FindingId>,
    },
}

/// An item of a set, or the key of an item of a map.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Identity(Vec<u8>, Vec<Handle>);

/// Gives a reference the number that its target has among the keys of the record.
pub(crate) type Renumber<'a> = &'a dyn Fn(Handle) -> Handle;

impl Identity {
    pub(super) fn of(
        walker: &Walker<'_>,
        (kind, item): (Container, ShapeId),
        span: &Span<'_>,
        renumber: Renumber<'_>,
    ) -> Result<Self, ReadError> {
        let key = match kind {
            Container::Map => walker.members(walker.shapes.group(item), span)?.swap_remove(0),
            _ => span.clone(),
        };
        Ok(Self(key.bytes().to_vec(), key.targets().map(renumber).collect()))
    }
}

impl Extra {
    pub(super) fn collect_findings(&self, all: &mut BTreeSet<FindingId>) {
        match self {
            Self::Fields { own, inner } => {
                all.extend(own.iter().map(|&(_, finding, _)| finding));
                inner.iter().for_each(|(_, extra)| extra.collect_findings(all));
            }
            Self::Variant(_, extra) | Self::Some(extra) => extra.collect_findings(all),
            Self::Keyed(extras) => extras.values().for_each(|extra| extra.collect_findings(all)),
            Self::Ordered { findings, .. } => all.extend(findings),
        }
    }
}

impl Extras {
    /// Takes note of the field's value, first as it was loaded and then each time that it changes,
    /// and lets go of what no longer has a place in it. Adds the paths of the fields that are lost
    /// though their structs may remain, and says whether anything is left.
    pub(crate) fn follow(
        &mut self,
        value: Encoded<'_>,
        renumber: Renumber<'_>,
        lost: &mut Vec<String>,
    ) -> bool {
        let (plan, mut findings) = (&*self.plan, BTreeSet::new());
        let mut follower =
            Follower { walker: &Walker::new(&plan.shapes), renumber, lost: &mut findings };
        let is_left = follower.follow(plan.declared, &Span::whole(value), &mut self.root);
        if is_left.is_err() {
            self.root.collect_findings(&mut findings);
        }
        lost.extend(findings.into_iter().map(|finding| plan.findings[finding].path.clone()));
        is_left.unwrap_or(false)
    }

    /// The value that was followed last with the unknown fields in it, and the type of that. Its
    /// references have to be renumbered.
    pub(crate) fn merge(&self, value: Encoded<'_>) -> Result<(Cell, Spelling), ReadError> {
        let merger = Merger { plan: &self.plan, walker: &Walker::new(&self.plan.shapes) };
        let (value, ()) = encode(|writer| {
            merger.merge(self.plan.declared, &Span::whole(value), Some(&self.root), writer)
        })?;
        Ok((value, self.plan.merged.clone()))
    }
}

struct Follower<'a> {
    walker: &'a Walker<'a>,
    renumber: Renumber<'a>,
    lost: &'a mut BTreeSet<FindingId>,
}

impl Follower<'_> {
    fn follow(
        &mut self,
        id: ShapeId,
        span: &Span<'_>,
        extra: &mut Extra,
    ) -> Result<bool, ReadError> {
        let walker = self.walker;
        Ok(match (&walker.shapes[id], extra) {
            (Shape::Fields(group), Extra::Fields { own, inner }) => {
                let spans =
                    if inner.is_empty() { Vec::new() } else { walker.members(group, span)? };
                for index in (0..inner.len()).rev() {
                    let (member, extra) = &mut inner[index];
                    if !self.follow(group.members[*member].shape, &spans[*member], extra)? {
                        inner.remove(index);
                    }
                }
                !own.is_empty() || !inner.is_empty()
            }
            (Shape::Enum(cases), Extra::Variant(tag, extra)) => {
                let (index, body) = walker.case(cases, span)?;
                cases[index].variant.tag == *tag && self.follow(cases[index].body, &body, extra)?
            }
            (&Shape::Many(kind, item), Extra::Some(extra)) => {
                let found = walker.items((kind, item), span)?.1.next().transpose()?;
                found.map_or(Ok(false), |span| self.follow(item, &span, extra))?
            }
            (&Shape::Many(kind, item), Extra::Keyed(extras)) => {
                let mut left = HashMap::default();
                for span in walker.items((kind, item), span)?.1 {
                    let span = span?;
                    let identity = Identity::of(walker, (kind, item), &span, self.renumber)?;
                    if let Some(mut extra) = extras.remove(&identity)
                        && self.follow(item, &span, &mut extra)?
                    {
                        left.insert(identity, extra);
                    }
                }
                // An item of a set that was changed cannot be told from one that was removed.
                if kind == Container::Set {
                    extras.values().for_each(|extra| extra.collect_findings(self.lost));
                }
                *extras = left;
                !extras.is_empty()
            }
            (_, Extra::Ordered { seen, findings, .. }) => {
                let now = hash(span);
                let is_same = *seen.get_or_insert(now) == now;
                self.lost.extend(findings.iter().filter(|_| !is_same));
                is_same
            }
            _ => unreachable!("an extra has the shape that it was made for"),
        })
    }
}

fn hash(span: &Span<'_>) -> u128 {
    let mut hasher = Xxh3Default::new();
    hasher.update(span.bytes());
    for Handle { index, generation } in span.targets() {
        hasher.update([index, generation].map(u32::to_le_bytes).as_flattened());
    }
    hasher.digest128()
}

pub(super) struct Merger<'a> {
    pub(super) plan: &'a Plan,
    pub(super) walker: &'a Walker<'a>,
}

impl Merger<'_> {
    /// Writes a value of a declared shape as one of the merged type.
    pub(super) fn merge(
        &self,
        id: ShapeId,
        span: &Span<'_>,
        extra: Option<&Extra>,
        writer: &mut Writer<'_>,
    ) -> Result<(), ReadError> {
        let (walker, _level) = (self.walker, self.walker.descend()?);
        match (&self.plan.shapes[id], extra) {
            (_, Some(Extra::Ordered { merged, .. })) => Span::whole(merged.get()).copy_to(writer),
            (Shape::Leaf(_), _) => span.copy_to(writer),
            _ if !self.plan.holds_unknown[id.0] => span.copy_to(writer),
            (Shape::Fields(group), _) => {
                let (own, inner) = match extra {
                    Some(Extra::Fields { own, inner }) => (&own[..], &inner[..]),
                    _ => (&[][..], &[][..]),
                };
                for (index, span) in walker.members(group, span)?.iter().enumerate() {
                    let extra = inner.iter().find(|it| it.0 == index).map(|it| &it.1);
                    write_member((group.kind, index), writer, |writer| {
                        self.merge(group.members[index].shape, span, extra, writer)
                    })?;
                }
                let count = self.plan.unknown.get(&id).map_or(0, Vec::len);
                walker.spend(count * (1 + own.len()))?;
                for place in 0..count {
                    let value = own.iter().find(|it| it.0 == place);
                    writer.write(&value.is_some());
                    value.iter().for_each(|it| Span::whole(it.2.get()).copy_to(writer));
                }
            }
            (Shape::Enum(cases), _) => {
                let (index, body) = walker.case(cases, span)?;
                writer.write(&cases[index].variant.tag);
                let extra = match extra {
                    Some(Extra::Variant(_, extra)) => Some(&**extra),
                    _ => None,
                };
                self.merge(cases[index].body, &body, extra, writer)?;
            }
            (&Shape::Many(kind, item), _) => {
                let (count, items) = walker.items((kind, item), span)?;
                walker.write_count((kind, item), count, writer);
                for span in items {
                    let span = span?;
                    let extra = match extra {
                        Some(Extra::Some(extra)) => Some(&**extra),
                        Some(Extra::Keyed(all)) => {
                            all.get(&Identity::of(walker, (kind, item), &span, &|it| it)?)
                        }
                        _ => None,
                    };
                    self.merge(item, &span, extra, writer)?;
                }
            }
        }
        Ok(())
    }
}
