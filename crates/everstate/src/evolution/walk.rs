//! Takes encoded values apart, and puts them together, by their shapes alone.

use std::{cell::Cell as Counter, ops::Range};

use super::shape::{Case, Container, Group, GroupKind, Shape, ShapeId, Shapes};
use crate::Handle;
use crate::value::{Cell, Encoded, Link, NO_TARGET, ReadError, Reader, Type, Writer};

/// How many steps a walk can take. The largest blob needs a few for each byte.
const MAX_STEPS: usize = 1 << 28;

/// How many zero-byte items a conversion can visit, and zero-byte unknown fields it can keep. Without a
/// limit, a value of a few bytes could cost as much as the largest blob.
const MAX_EMPTY_ITEMS: usize = 1 << 20;

/// A byte range of an encoded value.
#[derive(Debug, Clone)]
pub(super) struct Span<'a> {
    pub(super) value: Encoded<'a>,
    pub(super) range: Range<usize>,
}

impl<'a> Span<'a> {
    pub(super) fn whole(value: Encoded<'a>) -> Self {
        Self::since(value, 0)
    }

    pub(super) fn since(value: Encoded<'a>, start: usize) -> Self {
        Self { value, range: start..value.bytes.len() }
    }

    pub(super) fn bytes(&self) -> &'a [u8] {
        &self.value.bytes[self.range.clone()]
    }

    pub(super) fn copy_to(&self, writer: &mut Writer<'_>) {
        writer.copy(self.value, self.range.clone());
    }

    pub(super) fn to_cell(&self) -> Cell {
        let links = self.value.links_in(self.range.clone()).iter();
        let moved = |link: &Link| Link { offset: link.offset - self.range.start as u32, ..*link };
        Cell::new(Encoded { bytes: self.bytes(), links: &links.map(moved).collect::<Vec<_>>() })
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = Handle> {
        self.value.links_in(self.range.clone()).iter().map(|link| link.target)
    }

    pub(super) fn reader(&self) -> Reader<'a> {
        Reader::within(self.value, self.range.clone())
    }

    fn part(&self, range: Range<usize>) -> Self {
        Self { value: self.value, range }
    }
}

/// Keeps a walk within its limits, whatever the shapes and the bytes are.
#[derive(Debug)]
pub(crate) struct Walker<'s> {
    pub(crate) shapes: &'s Shapes,
    steps_left: Counter<usize>,
    empty_items_left: Counter<usize>,
    levels_left: Counter<u32>,
    was_too_deep: Counter<bool>,
}

/// A guard that counts as one level of a walk's depth until it is dropped.
pub(crate) struct Level<'w>(&'w Counter<u32>);

impl Drop for Level<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() + 1);
    }
}

impl<'s> Walker<'s> {
    pub(crate) fn new(shapes: &'s Shapes, levels: u32) -> Self {
        Self {
            shapes,
            steps_left: MAX_STEPS.into(),
            empty_items_left: usize::MAX.into(),
            levels_left: levels.into(),
            was_too_deep: false.into(),
        }
    }

    /// Limits zero-byte items, for a value that comes from a save and not from the game.
    pub(super) fn limit_empty_items(&self) {
        self.empty_items_left.set(MAX_EMPTY_ITEMS);
    }

    pub(super) fn was_too_deep(&self) -> bool {
        self.was_too_deep.get()
    }

    pub(super) fn spend(&self, steps: usize) -> Result<(), ReadError> {
        withdraw(&self.steps_left, steps)
    }

    /// Copies an unknown field's value. An empty one counts against the limit, since it still takes memory.
    pub(super) fn keep(&self, span: &Span<'_>) -> Result<Cell, ReadError> {
        withdraw(&self.empty_items_left, span.range.is_empty().into()).map(|()| span.to_cell())
    }

    pub(crate) fn descend(&self) -> Result<Level<'_>, ReadError> {
        self.spend(1)?;
        let Some(left) = self.levels_left.get().checked_sub(1) else {
            self.was_too_deep.set(true);
            return Err(ReadError::invalid("it nests too deeply to convert"));
        };
        self.levels_left.set(left);
        Ok(Level(&self.levels_left))
    }

    /// The value at the start of a span, without any spare bytes after it.
    pub(super) fn first<'a>(&self, id: ShapeId, span: &Span<'a>) -> Result<Span<'a>, ReadError> {
        self.take(id, span, &mut span.reader())
    }

    pub(super) fn members<'a>(
        &self,
        group: &Group,
        span: &Span<'a>,
    ) -> Result<Vec<Span<'a>>, ReadError> {
        let mut reader = span.reader();
        if group.kind != GroupKind::Pair {
            let members = group.members.iter();
            return members.map(|member| self.take(member.shape, span, &mut reader)).collect();
        }
        if reader.read::<u8>()? != 1 {
            return Err(ReadError::invalid("it holds a map that removes a key"));
        }
        let members = group.members.iter().map(|member| {
            let length = reader.length()?;
            reader.raw(length)?;
            self.first(member.shape, &span.part(reader.offset() - length..reader.offset()))
        });
        members.collect()
    }

    /// Returns the index of the value's variant, and the span of its fields.
    pub(super) fn case<'a>(
        &self,
        cases: &[Case],
        span: &Span<'a>,
    ) -> Result<(usize, Span<'a>), ReadError> {
        let mut reader = span.reader();
        let index = self.tag(cases, &mut reader)?;
        Ok((index, span.part(reader.offset()..span.range.end)))
    }

    /// Returns the number of items, and an iterator over their spans.
    pub(super) fn items<'w, 'a: 'w>(
        &'w self,
        (kind, item): (Container, ShapeId),
        span: &Span<'a>,
    ) -> Result<
        (usize, impl Iterator<Item = Result<Span<'a>, ReadError>> + use<'w, 'a, 's>),
        ReadError,
    > {
        let (mut reader, span) = (span.reader(), span.clone());
        let count = self.count((kind, item), &mut reader)?;
        let items = (0..count).map(move |index| {
            let start = reader.offset();
            self.skip_item(item, (index, count), &mut reader)?;
            Ok(span.part(start..reader.offset()))
        });
        Ok((count, items))
    }

    /// Writes the header before a container's items. `count` must be within the container's bounds.
    pub(crate) fn write_count(
        &self,
        (kind, item): (Container, ShapeId),
        count: usize,
        writer: &mut Writer<'_>,
    ) {
        match (kind, &self.shapes[item]) {
            (Container::Option, _) if count == 1 && self.shapes.is_nullable(item) => {}
            (Container::Option, Shape::Leaf(Type::String)) => writer.length(0),
            (Container::Option, Shape::Leaf(Type::Reference)) => writer.reference(None),
            (Container::Option | Container::Kept, _) => writer.write(&(count == 1)),
            (Container::List | Container::Set, _) => writer.length(count),
            (Container::Map, _) => writer.map_header(count),
            (Container::Array(_) | Container::Rotation, _) => {}
        }
    }

    pub(super) fn take<'a>(
        &self,
        id: ShapeId,
        span: &Span<'a>,
        reader: &mut Reader<'_>,
    ) -> Result<Span<'a>, ReadError> {
        let start = reader.offset();
        self.skip(id, reader)?;
        Ok(span.part(start..reader.offset()))
    }

    pub(crate) fn tag(&self, cases: &[Case], reader: &mut Reader<'_>) -> Result<usize, ReadError> {
        let tag: i32 = reader.read()?;
        let has_tag = |case: &Case| case.variant.tag == tag;
        if let Some(index) =
            usize::try_from(tag).ok().filter(|&index| cases.get(index).is_some_and(has_tag))
        {
            return Ok(index);
        }
        self.spend(cases.len() / 8)?;
        cases.iter().position(has_tag).ok_or(ReadError::UnknownVariant(tag))
    }

    /// Reads the number of items, and leaves the reader at the first item.
    pub(crate) fn count(
        &self,
        (kind, item): (Container, ShapeId),
        reader: &mut Reader<'_>,
    ) -> Result<usize, ReadError> {
        Ok(match (kind, &self.shapes[item]) {
            (Container::Option, Shape::Leaf(Type::String)) => usize::from(!reader.skip_if(&[0, 0])),
            (Container::Option, Shape::Leaf(Type::Reference)) => {
                usize::from(!reader.skip_if(&NO_TARGET.to_le_bytes()))
            }
            (Container::Option | Container::Kept, _) => reader.read::<bool>()?.into(),
            (Container::List | Container::Set, _) => reader.length()?,
            (Container::Map, _) => reader.map_header()?,
            (Container::Array(_) | Container::Rotation, _) => kind.bounds().0,
        })
    }

    /// Skips one item. If the first takes no bytes then none does, so all count as empty items at once.
    fn skip_item(
        &self,
        id: ShapeId,
        (index, count): (usize, usize),
        reader: &mut Reader<'_>,
    ) -> Result<(), ReadError> {
        let start = reader.offset();
        self.skip(id, reader)?;
        match index == 0 && reader.offset() == start {
            true => withdraw(&self.empty_items_left, count),
            false => Ok(()),
        }
    }

    fn skip(&self, id: ShapeId, reader: &mut Reader<'_>) -> Result<(), ReadError> {
        let _level = self.descend()?;
        let size = match (self.shapes.size(id), &self.shapes[id]) {
            (Some(size), _) => size,
            (_, Shape::Leaf(Type::Reference)) => 4,
            (_, Shape::Leaf(Type::String)) => reader.length()?.saturating_sub(1),
            (_, Shape::Leaf(Type::Cbor | Type::Custom(_))) => reader.length()?,
            (_, Shape::Leaf(_)) => {
                return Err(ReadError::invalid("it has bytes of no known length"));
            }
            (_, &Shape::Many(kind, item)) => {
                match (self.count((kind, item), reader)?, self.shapes.size(item)) {
                    (count, Some(size)) => count.saturating_mul(size),
                    (count, None) => {
                        return (0..count)
                            .try_for_each(|index| self.skip_item(item, (index, count), reader));
                    }
                }
            }
            (_, Shape::Fields(Group { kind: GroupKind::Pair, .. })) => {
                reader.read::<u8>()?;
                let key = reader.length()?;
                reader.raw(key)?;
                reader.length()?
            }
            (_, Shape::Fields(group)) => {
                return group.members.iter().try_for_each(|field| self.skip(field.shape, reader));
            }
            (_, Shape::Enum(cases)) => {
                return self.skip(cases[self.tag(cases, reader)?].body, reader);
            }
        };
        reader.raw(size).map(drop)
    }
}

fn withdraw(budget: &Counter<usize>, amount: usize) -> Result<(), ReadError> {
    let left = budget.get().checked_sub(amount);
    budget.set(left.unwrap_or(0));
    left.map(drop).ok_or_else(|| ReadError::invalid("it has too many parts to convert"))
}

/// Writes the member at `index` of a group, with the framing that a map's item needs.
pub(super) fn write_member<R>(
    (kind, index): (GroupKind, usize),
    writer: &mut Writer<'_>,
    write: impl FnOnce(&mut Writer<'_>) -> R,
) -> R {
    if kind != GroupKind::Pair {
        return write(writer);
    }
    if index == 0 {
        writer.write(&1u8);
    }
    writer.prefixed(write)
}
