//! The fields inside a value that this build does not know, and how they get back into each save.
//!
//! One stays with its struct for as long as that is in the same place: in the same field, the same
//! variant, an option that has not been none, or under the same key. A position in a list is no such
//! place, since sorting the list would give one item the data of another.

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

/// All of them in one entry. Their references are numbered as the keys of their record are.
#[derive(Debug, Clone)]
pub(crate) struct Extras {
    plan: Arc<Plan>,
    root: Extra,
    /// Whether it has been shown the value as the game has it.
    is_settled: bool,
}

/// It mirrors the declared type.
#[derive(Debug, Clone)]
pub(super) enum Extra {
    Fields {
        /// Each with its place among the unknown fields of the group, and in that order.
        own: Vec<(usize, FindingId, Cell)>,
        /// By the index of the declared field.
        inner: Vec<(usize, Extra)>,
    },
    Variant(i32, Box<Extra>),
    Some(Box<Extra>),
    /// In the order of their positions.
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
    /// In the value that was converted or followed last.
    pub(super) position: usize,
    /// Once it is settled, with the game's own references, which stay the same when a target dies.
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
            Self::Keyed(items) => items.iter().for_each(|it| it.extra.collect_findings(all)),
            Self::Ordered { findings, .. } => all.extend(findings),
        }
    }

    #[cfg(feature = "files")]
    fn size(&self) -> usize {
        let bytes = |cell: &Cell| cell.get().bytes.len();
        let inside = match self {
            Self::Fields { own, inner } => {
                let own = own.iter().map(|it| size_of_val(it) + bytes(&it.2));
                own.chain(inner.iter().map(|it| it.1.size())).sum()
            }
            Self::Variant(_, extra) | Self::Some(extra) => extra.size(),
            Self::Keyed(items) => items.iter().map(|it| size_of_val(it) + it.extra.size()).sum(),
            Self::Ordered { merged, .. } => bytes(merged),
        };
        size_of::<Self>() + inside
    }
}

impl Extras {
    pub(super) fn new(plan: Arc<Plan>, root: Extra) -> Self {
        Self { plan, root, is_settled: false }
    }

    /// About how much memory they take, without the plan that they share with others.
    #[cfg(feature = "files")]
    pub(crate) fn size(&self) -> usize {
        self.root.size()
    }

    /// Takes note of the field's value, first as it was loaded and then each time that it changes,
    /// and lets go of what no longer has a place in it. Adds the paths of the fields that are lost
    /// though their structs may remain, and says whether anything is left.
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

    /// The value that was followed last with the unknown fields in it, and the type of that. Its
    /// references have to be renumbered.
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
    /// For the value as it was loaded: each target's number among the keys of the record.
    numbers: Option<&'a HashMap<Handle, Handle>>,
    lost: BTreeSet<FindingId>,
}

/// What is left of an extra, if anything is.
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
                self.follow(cases[index].body, &body, extra)?
                    .map(|it| Extra::Variant(*tag, it.into()))
            }
            (&Shape::Many(kind, item), Extra::Some(extra)) => {
                let Some(span) = walker.items((kind, item), span)?.1.next() else {
                    return Ok(None);
                };
                self.follow(item, &span?, extra)?.map(|it| Extra::Some(it.into()))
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
                Some(Extra::Ordered {
                    seen: Some(now),
                    merged: merged.clone(),
                    findings: findings.clone(),
                })
            }
            _ => unreachable!("an extra has the shape that it was made for"),
        })
    }

    fn keyed(&mut self, container: (Container, ShapeId), span: &Span<'_>, items: &[Item]) -> Left {
        let (walker, mut left) = (self.walker, Vec::new());
        let mut missing: HashMap<_, _> = items.iter().map(|it| (&it.identity, &it.extra)).collect();
        for (position, span) in walker.items(container, span)?.1.enumerate() {
            let span = span?;
            let identity = Identity::of(walker, container, &span, &|handle| handle)?;
            let saved =
                self.numbers.map(|all| Identity::of(walker, container, &span, &|it| all[&it]));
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
                walker.spend(count)?;
                let mut own = own.iter().peekable();
                for place in 0..count {
                    let value = own.next_if(|it| it.0 == place);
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
                for (position, span) in items.enumerate() {
                    let span = span?;
                    let extra = match extra {
                        Some(Extra::Some(extra)) => Some(&**extra),
                        Some(Extra::Keyed(all)) => {
                            let found = all.binary_search_by_key(&position, |it| it.position);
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
