//! A value once it is encoded: its bytes, and where its references point.
//!
//! A reference takes four bytes that only say whether there is one. Its target is kept beside the
//! bytes, so each destination can name the target in its own way without encoding the value again.

use std::{ops::Range, sync::Arc};

use super::{Handle, WriteError, bytes};

/// A reference at `offset` in a value's bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) offset: u32,
    pub(crate) target: Handle,
}

/// A borrowed encoded value. `links` is sorted by offset.
#[derive(Debug, Clone, Copy, Default, Eq)]
pub(crate) struct Encoded<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) links: &'a [Link],
}

impl PartialEq for Encoded<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        bytes::same(self.bytes, other.bytes) && self.links == other.links
    }
}

impl<'a> Encoded<'a> {
    pub(crate) fn links_in(self, range: Range<usize>) -> &'a [Link] {
        let before = |end| self.links.partition_point(|link| (link.offset as usize) < end);
        &self.links[before(range.start)..before(range.end)]
    }

    /// Checks the value against what its type describes, which a hand-written `Value` impl may violate.
    #[inline]
    pub(crate) fn fitting(self, size: Option<usize>, may_refer: bool) -> Result<Self, WriteError> {
        if size.is_some_and(|size| size != self.bytes.len())
            || !(may_refer || self.links.is_empty())
        {
            return Err(WriteError::Failed(
                "its bytes are not of the type that it describes".to_owned(),
            ));
        }
        Ok(self)
    }
}

const INLINE: usize = 22;

/// An owned [`Encoded`] of 24 bytes. Short values and lone references need no allocation, and
/// cloning a long one shares it.
#[derive(Debug, Clone)]
pub(crate) enum Cell {
    Short(u8, [u8; INLINE]),
    Reference([u8; 4], [Link; 1]),
    Long(Arc<(Vec<u8>, Vec<Link>)>),
}

impl Default for Cell {
    fn default() -> Self {
        Self::Short(0, [0; INLINE])
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Cell {
    /// Whether a `Cell` with this value would allocate.
    #[inline]
    pub(crate) fn is_long(value: Encoded<'_>) -> bool {
        match value.links.len() {
            0 => value.bytes.len() > INLINE,
            count => count > 1 || value.bytes.len() != 4,
        }
    }

    #[inline]
    pub(crate) fn new(value: Encoded<'_>) -> Self {
        match (value.bytes, value.links) {
            (bytes, []) if bytes.len() <= INLINE => {
                let mut inline = [0; INLINE];
                bytes::copy(bytes, &mut inline[..bytes.len()]);
                Self::Short(bytes.len() as u8, inline)
            }
            (&[a, b, c, d], &[link]) => Self::Reference([a, b, c, d], [link]),
            (bytes, links) => Self::Long(Arc::new((bytes.to_vec(), links.to_vec()))),
        }
    }

    #[inline]
    pub(crate) fn get(&self) -> Encoded<'_> {
        let (bytes, links): (&[u8], &[Link]) = match self {
            Self::Short(length, bytes) => (&bytes[..usize::from(*length)], &[]),
            Self::Reference(bytes, link) => (bytes, link),
            Self::Long(long) => (&long.0, &long.1),
        };
        Encoded { bytes, links }
    }

    /// Makes the references to `old` refer to `new`.
    pub(crate) fn redirect(&mut self, old: Handle, new: Handle) {
        if self.get().links.iter().any(|link| link.target == old) {
            let redirect =
                |&link: &Link| if link.target == old { Link { target: new, ..link } } else { link };
            let links = Vec::from_iter(self.get().links.iter().map(redirect));
            *self = Self::new(Encoded { links: &links, ..self.get() });
        }
    }

    /// Replaces the value. Reuses the cell's allocation, unless that is shared or has become far too large.
    pub(crate) fn set(&mut self, value: Encoded<'_>) {
        if let Self::Long(long) = self
            && let Some((bytes, links)) = Arc::get_mut(long)
            && bytes.capacity() <= 4 * value.bytes.len().max(INLINE)
        {
            value.bytes.clone_into(bytes);
            value.links.clone_into(links);
        } else {
            *self = Self::new(value);
        }
    }
}
