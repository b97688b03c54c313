//! The fields inside a value that this build does not know, and how they are merged back into each save.
//!
//! An unknown field is kept for as long as its struct stays where it was: in the same field, in the same
//! variant, in an option that has not been `None`, or under the same key. An index in a list does not
//! identify a struct, since sorting the list would give one item the data of another.

use std::{collections::BTreeSet, sync::Arc};

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use super::{
    encode::encode,
    identity::{Identity, Renumber},
    plan::{FindingId, Plan},
    shape::{Container, Shape, ShapeId},
    stack,
    walk::{Span, Walker, write_member},
};
use crate::{
    Handle,
    value::{Cell, Encoded, ReadError, Spelling, Writer},
};

/// All unknown fields of one entry. Their references are numbered as the keys of their record are.
#[derive(Debug, Clone)]
pub(crate) struct Extras {
    plan: Arc<Plan>,
    root: Extra,
    /// Whether `follow` has been called with the value as the game has it.
    is_settled: bool,
}

/// A tree of unknown fields, which mirrors the declared type.
#[derive(Debug, Clone)]
pub(super) enum Extra {
    Fields {
        /// This group's unknown fields, each with its index among them in the plan, sorted by that index.
        own: Vec<(usize, FindingId, Cell)>,
        /// The unknown fields inside declared fields, by the index of the declared field.
        inner: Vec<(usize, Extra)>,
    },
    Variant(i32, Box<Extra>),
    Some(Box<Extra>),
    /// The items of a set or a map, sorted by position.
    Keyed(Vec<Item>),
    Ordered {
        /// A hash of the list as the game first had it.
        seen: Option<u128>,
        merged: Cell,
        findings: BTreeSet<FindingId>,
    },
}

/// An item of a set or a map that has unknown fields in it.
#[derive(Debug, Clone)]
pub(super) struct Item {
    /// The item's index in the value that was converted or followed last.
    pub(super) position: usize,
    /// After the first `follow`, this uses the game's own handles, which stay the same when a target dies.
    pub(super) identity: Identity,
    pub(super) extra: Extra,
}

impl Extra {
    pub(super) fn collect_findings(&self, all: &mut BTreeSet<FindingId>) {
        match self {
            Self::Fields { own, inner } => {
                all.extend(own.iter().map(|&(_, finding, _)| finding));
                inner.iter().for_each(|(_, extra)| extra.collect_findings(all));
            }
            Self::Variant(_, extra) | Self::Some(extra) => extra.collect_findings(all),
            Self::Keyed(items) => items.iter().for_each(|item| item.extra.collect_findings(all)),
            Self::Ordered { findings, .. } => all.extend(findings),
        }
    }

    #[cfg(feature = "files")]
    fn size(&self) -> usize {
        let bytes = |cell: &Cell| cell.get().bytes.len();
        let inside = match self {
            Self::Fields { own, inner } => {
                let own = own.iter().map(|field| size_of_val(field) + bytes(&field.2));
                own.chain(inner.iter().map(|(_, extra)| extra.size())).sum()
            }
            Self::Variant(_, extra) | Self::Some(extra) => extra.size(),
            Self::Keyed(items) => {
                items.iter().map(|item| size_of_val(item) + item.extra.size()).sum()
            }
            Self::Ordered { merged, .. } => bytes(merged),
        };
        size_of::<Self>() + inside
    }
}

impl Extras {
    pub(super) fn new(plan: Arc<Plan>, root: Extra) -> Self {
        Self { plan, root, is_settled: false }
    }

    /// The approximate memory of the unknown fields in bytes, not counting the shared plan.
    #[cfg(feature = "files")]
    pub(crate) fn size(&self) -> usize {
        self.root.size()
    }

    /// Discards the unknown fields whose struct is gone from `value`. Call this with the value as it was
    /// loaded, and then after each change. Adds to `lost` the paths of fields that are discarded although
    /// their structs may remain. Returns whether any unknown field is left.
    pub(crate) fn follow(
        &mut self,
        value: Encoded<'_>,
        renumber: Renumber<'_>,
        lost: &mut Vec<String>,
    ) -> bool {
        let targets = value.links.iter().filter(|_| !self.is_settled).map(|link| link.target);
        let numbers: HashMap<_, _> = targets.map(|target| (target, renumber(target))).collect();
        let (plan, numbers) = (&*self.plan, (!self.is_settled).then_some(&numbers));
        let followed = stack::walk(&plan.shapes, |walker| {
            let mut follower = Follower { walker, numbers, lost: BTreeSet::new() };
            let left = follower.follow(plan.declared, &Span::whole(value), &self.root);
            left.map(|left| (left, follower.lost))
        });
        let (left, findings) = followed.unwrap_or_else(|_| {
            let mut all = BTreeSet::new();
            self.root.collect_findings(&mut all);
            (None, all)
        });
        lost.extend(findings.into_iter().map(|finding| plan.findings[finding].path.clone()));
        self.is_settled = true;
        left.map(|left| self.root = left).is_some()
    }

    /// Merges the unknown fields into the value that was followed last, and returns the result with its type.
    /// The references in `value` must already be renumbered as the record's keys are.
    pub(crate) fn merge(&self, value: Encoded<'_>) -> Result<(Cell, Spelling), ReadError> {
        let (plan, span) = (&*self.plan, Span::whole(value));
        let (value, ()) = stack::walk(&plan.shapes, |walker| {
            let merger = Merger { plan, walker };
            encode(|writer| merger.merge(plan.declared, &span, Some(&self.root), writer))
        })?;
        Ok((value, self.plan.merged.clone()))
    }
}

struct Follower<'a> {
    walker: &'a Walker<'a>,
    /// Only when following the value as it was loaded: each target's number among the keys of the record.
    numbers: Option<&'a HashMap<Handle, Handle>>,
    lost: BTreeSet<FindingId>,
}

/// What remains of an `Extra` after a change, if anything does.
type Left = Result<Option<Extra>, ReadError>;

impl Follower<'_> {
    fn follow(&mut self, id: ShapeId, span: &Span<'_>, extra: &Extra) -> Left {
        let (walker, _level) = (self.walker, self.walker.descend()?);
        Ok(match (&walker.shapes[id], extra) {
            (Shape::Fields(group), Extra::Fields { own, inner }) => {
                let spans =
                    if inner.is_empty() { Vec::new() } else { walker.members(group, span)? };
                let mut left = Vec::new();
                for &(index, ref extra) in inner {
                    let extra = self.follow(group.members[index].shape, &spans[index], extra)?;
                    left.extend(extra.map(|extra| (index, extra)));
                }
                (!own.is_empty() || !left.is_empty())
                    .then(|| Extra::Fields { own: own.clone(), inner: left })
            }
            (Shape::Enum(cases), Extra::Variant(tag, extra)) => {
                let (index, body) = walker.case(cases, span)?;
                if cases[index].variant.tag != *tag {
                    return Ok(None);
                }
                let left = self.follow(cases[index].body, &body, extra)?;
                left.map(|left| Extra::Variant(*tag, left.into()))
            }
            (&Shape::Many(kind, item), Extra::Some(extra)) => {
                let Some(span) = walker.items((kind, item), span)?.1.next() else {
                    return Ok(None);
                };
                self.follow(item, &span?, extra)?.map(|left| Extra::Some(left.into()))
            }
            (&Shape::Many(kind, item), Extra::Keyed(items)) => {
                self.keyed((kind, item), span, items)?
            }
            (_, Extra::Ordered { seen, merged, findings }) => {
                let now = hash(span);
                if seen.is_some_and(|seen| seen != now) {
                    self.lost.extend(findings);
                    return Ok(None);
                }
                let (merged, findings) = (merged.clone(), findings.clone());
                Some(Extra::Ordered { seen: Some(now), merged, findings })
            }
            _ => unreachable!("an extra has the shape that it was made for"),
        })
    }

    fn keyed(&mut self, container: (Container, ShapeId), span: &Span<'_>, items: &[Item]) -> Left {
        let (walker, mut left) = (self.walker, Vec::new());
        let mut missing: HashMap<_, _> =
            items.iter().map(|item| (&item.identity, &item.extra)).collect();
        for (position, span) in walker.items(container, span)?.1.enumerate() {
            let span = span?;
            let identity = Identity::of(walker, container, &span, &|handle| handle)?;
            let saved =
                self.numbers.map(|all| Identity::of(walker, container, &span, &|live| all[&live]));
            if let Some(extra) = missing.remove(saved.transpose()?.as_ref().unwrap_or(&identity))
                && let Some(extra) = self.follow(container.1, &span, extra)?
            {
                left.push(Item { position, identity, extra });
            }
        }
        // An item of a set that was changed cannot be told from one that was removed. A key that is
        // missing from the start was changed by the load.
        if container.0 == Container::Set || self.numbers.is_some() {
            missing.values().for_each(|extra| extra.collect_findings(&mut self.lost));
        }
        Ok((!left.is_empty()).then_some(Extra::Keyed(left)))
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
    /// Writes a value of a declared shape in the merged type, which also has the unknown fields.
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
            _ if !self.plan.contains_unknown[id.0] => span.copy_to(writer),
            (Shape::Fields(group), _) => {
                let (own, inner) = match extra {
                    Some(Extra::Fields { own, inner }) => (&own[..], &inner[..]),
                    _ => (&[][..], &[][..]),
                };
                for (index, span) in walker.members(group, span)?.iter().enumerate() {
                    let extra = inner.iter().find(|pair| pair.0 == index).map(|(_, extra)| extra);
                    write_member((group.kind, index), writer, |writer| {
                        self.merge(group.members[index].shape, span, extra, writer)
                    })?;
                }
                let count = self.plan.unknown.get(&id).map_or(0, Vec::len);
                walker.spend(count)?;
                let mut own = own.iter().peekable();
                for position in 0..count {
                    let field = own.next_if(|field| field.0 == position);
                    writer.write(&field.is_some());
                    if let Some((_, _, value)) = field {
                        Span::whole(value.get()).copy_to(writer);
                    }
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
                for (position, span) in items.enumerate() {
                    let span = span?;
                    let extra = match extra {
                        Some(Extra::Some(extra)) => Some(&**extra),
                        Some(Extra::Keyed(all)) => {
                            let found = all.binary_search_by_key(&position, |item| item.position);
                            found.ok().map(|index| &all[index].extra)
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
