//! The identity of an item of a set or a map, which distinguishes it from the other items.

use std::collections::BTreeSet;

use super::{
    shape::{Container, GroupKind, Shape, ShapeId},
    walk::{Span, Walker},
};
use crate::{
    Handle,
    value::{ReadError, Reader},
};

/// How many steps of a walk's budget it costs to store one identity.
const ITEM_STEPS: usize = 64;

/// An item of a set, or the key of an item of a map. Two identities are equal if a game would read them as
/// equal, so the order of any set or map inside them does not count.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Identity {
    bytes: Vec<u8>,
    targets: Vec<Handle>,
}

/// Maps a reference to the number that its target has among the keys of the record.
pub(crate) type Renumber<'a> = &'a dyn Fn(Handle) -> Handle;

impl Identity {
    pub(super) fn of(
        walker: &Walker<'_>,
        (kind, item): (Container, ShapeId),
        span: &Span<'_>,
        renumber: Renumber<'_>,
    ) -> Result<Self, ReadError> {
        let (id, key) = match kind {
            Container::Map => {
                let pair = walker.shapes.group(item);
                (pair.members[0].shape, walker.members(pair, span)?.swap_remove(0))
            }
            _ => (item, span.clone()),
        };
        Scanner { walker, span: &key, renumber }.identity(id, &mut key.reader())
    }
}

/// Builds an identity in one pass over a span.
struct Scanner<'a> {
    walker: &'a Walker<'a>,
    span: &'a Span<'a>,
    renumber: Renumber<'a>,
}

impl Scanner<'_> {
    fn identity(&self, id: ShapeId, reader: &mut Reader<'_>) -> Result<Identity, ReadError> {
        self.walker.spend(ITEM_STEPS)?;
        let mut identity = Identity::default();
        self.add(id, reader, &mut identity)?;
        Ok(identity)
    }

    fn add(
        &self,
        id: ShapeId,
        reader: &mut Reader<'_>,
        to: &mut Identity,
    ) -> Result<(), ReadError> {
        let (walker, shapes, _level) = (self.walker, self.walker.shapes, self.walker.descend()?);
        match &shapes[id] {
            &Shape::Many(kind @ (Container::Set | Container::Map), item) => {
                let mut all = BTreeSet::new();
                for _ in 0..walker.count((kind, item), reader)? {
                    let start = reader.offset();
                    all.insert(self.identity(item, reader)?);
                    if reader.offset() == start {
                        break;
                    }
                }
                to.bytes.extend(all.len().to_le_bytes());
                for Identity { bytes, targets } in all {
                    to.bytes.extend(bytes);
                    to.targets.extend(targets);
                }
            }
            &Shape::Many(kind, item) if shapes.size(item).is_none() => {
                let count = walker.count((kind, item), reader)?;
                to.bytes.extend(count.to_le_bytes());
                (0..count).try_for_each(|_| self.add(item, reader, to))?;
            }
            Shape::Fields(pair) if pair.kind == GroupKind::Pair => {
                to.bytes.push(reader.read()?);
                for member in &pair.members {
                    reader.prefixed(|reader| self.add(member.shape, reader, to))?;
                }
            }
            Shape::Fields(group) if shapes.size(id).is_none() => {
                group.members.iter().try_for_each(|member| self.add(member.shape, reader, to))?;
            }
            Shape::Enum(cases) => {
                let case = &cases[walker.tag(cases, reader)?];
                to.bytes.extend(case.variant.tag.to_le_bytes());
                self.add(case.body, reader, to)?;
            }
            _ => {
                let span = walker.take(id, self.span, reader)?;
                to.bytes.extend(span.bytes());
                to.targets.extend(span.targets().map(self.renumber));
            }
        }
        Ok(())
    }
}
