//! A page of one field's values, in the most compact form that their type allows.

use crate::{
    Handle,
    schema::Field,
    value::{Cell, Encoded, Link, NO_TARGET, bytes},
};

#[derive(Debug, Clone)]
pub(super) enum Page {
    /// Values of `size` bytes each, stored contiguously.
    Fixed {
        size: usize,
        bytes: Vec<u8>,
    },
    /// Values that are each exactly one reference. Storing any other value converts the page to `Cells`.
    References(Vec<Link>),
    Cells(Vec<Cell>),
}

impl Default for Page {
    fn default() -> Self {
        Self::Cells(Vec::new())
    }
}

const SOMETHING: [u8; 4] = [0; 4];
const NOTHING: [u8; 4] = NO_TARGET.to_le_bytes();

/// Represents a reference to nothing, whose encoding has no link.
const NO_LINK: Link = Link { offset: u32::MAX, target: Handle::NONE };

#[inline]
fn as_reference(value: Encoded<'_>) -> Option<Link> {
    match (<[u8; 4]>::try_from(value.bytes).ok()?, value.links) {
        (SOMETHING, &[link @ Link { offset: 0, .. }]) => Some(link),
        (NOTHING, []) => Some(NO_LINK),
        _ => None,
    }
}

impl Page {
    pub(super) fn blank(field: &Field) -> Self {
        match field.fixed_size {
            Some(size) => Self::Fixed { size, bytes: Vec::new() },
            None if field.may_refer => Self::References(Vec::new()),
            None => Self::default(),
        }
    }

    /// Returns an empty page of the same kind, with capacity for `count` values.
    pub(super) fn with_room(&self, count: usize) -> Self {
        match *self {
            Self::Fixed { size, .. } => {
                Self::Fixed { size, bytes: Vec::with_capacity(count * size) }
            }
            Self::References(_) => Self::References(Vec::with_capacity(count)),
            Self::Cells(_) => Self::Cells(Vec::with_capacity(count)),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Encoded<'_> {
        match self {
            Self::Fixed { size, bytes } => {
                Encoded { bytes: &bytes[index * size..][..*size], links: &[] }
            }
            Self::References(links) if links[index].offset == 0 => {
                Encoded { bytes: &SOMETHING, links: &links[index..=index] }
            }
            Self::References(_) => Encoded { bytes: &NOTHING, links: &[] },
            Self::Cells(cells) => cells[index].get(),
        }
    }

    /// Returns the bytes of `count` consecutive values of a `Fixed` page.
    pub(super) fn run(&self, first: usize, count: usize) -> &[u8] {
        match self {
            Self::Fixed { size, bytes } => &bytes[first * size..][..count * size],
            Self::References(_) | Self::Cells(_) => unreachable!("its field has no fixed size"),
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: Encoded<'_>) {
        match self {
            Self::Fixed { bytes, .. } => bytes::append(value.bytes, bytes),
            Self::References(links) if let Some(link) = as_reference(value) => links.push(link),
            _ => self.cells().push(Cell::new(value)),
        }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, index: usize, value: Encoded<'_>) {
        match self {
            Self::Fixed { size, bytes } => {
                bytes::copy(value.bytes, &mut bytes[index * *size..][..*size]);
            }
            Self::References(links) if let Some(link) = as_reference(value) => links[index] = link,
            _ => self.cells()[index].set(value),
        }
    }

    pub(super) fn has_heap(&self, index: usize) -> bool {
        matches!(self, Self::Cells(cells) if matches!(cells[index], Cell::Long(_)))
    }

    pub(super) fn free(&mut self, index: usize) {
        self.cells()[index] = Cell::default();
    }

    fn cells(&mut self) -> &mut Vec<Cell> {
        if let Self::References(links) = &*self {
            let mut cells = Vec::with_capacity(links.capacity());
            cells.extend((0..links.len()).map(|index| Cell::new(self.get(index))));
            *self = Self::Cells(cells);
        }
        match self {
            Self::Cells(cells) => cells,
            Self::Fixed { .. } | Self::References(_) => unreachable!("its field has a fixed size"),
        }
    }
}
