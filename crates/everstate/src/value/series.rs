//! One field's encoded values for a run of entities.

use std::ops::Range;

use super::{Encoded, Link};

/// A column of encoded values, stored end to end.
#[derive(Debug, Default)]
pub(crate) struct Series {
    pub(crate) bytes: Vec<u8>,
    pub(crate) sizes: Sizes,
    pub(crate) links: Links,
}

#[derive(Debug)]
pub(crate) enum Sizes {
    #[cfg_attr(not(feature = "files"), expect(dead_code, reason = "only a file has a series"))]
    Same(usize),
    /// Where each value ends.
    Various(Vec<u32>),
}

impl Default for Sizes {
    fn default() -> Self {
        Self::Various(Vec::new())
    }
}

/// The references of a series, in order. An offset counts from the start of its value.
#[derive(Debug, Default)]
pub(crate) struct Links {
    pub(crate) rows: Vec<u32>,
    pub(crate) links: Vec<Link>,
}

impl Links {
    pub(crate) fn push(&mut self, row: usize, link: Link) {
        self.rows.push(row as u32);
        self.links.push(link);
    }
}

impl Series {
    #[inline]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        match &self.sizes {
            Sizes::Same(size) => row * size..(row + 1) * size,
            Sizes::Various(ends) => {
                row.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[row] as usize
            }
        }
    }

    /// Iterates over the values of `rows`, with the given links instead of the series' own.
    #[inline]
    pub(crate) fn values<'a>(
        &'a self,
        rows: Range<usize>,
        Links { rows: linked, links }: &'a Links,
    ) -> impl Iterator<Item = Encoded<'a>> {
        let mut next = linked.partition_point(|&row| (row as usize) < rows.start);
        rows.map(move |row| {
            let first = next;
            while linked.get(next) == Some(&(row as u32)) {
                next += 1;
            }
            Encoded { bytes: &self.bytes[self.range(row)], links: &links[first..next] }
        })
    }

    /// Copies the rows whose flag in `is_wanted` is set.
    #[cfg(feature = "files")]
    pub(crate) fn filtered(&self, is_wanted: &[bool]) -> Self {
        let (mut kept, mut ends) = (Self::default(), Vec::new());
        let values = self.values(0..is_wanted.len(), &self.links).zip(is_wanted);
        for (value, _) in values.filter(|(_, is_wanted)| **is_wanted) {
            value.links.iter().for_each(|&link| kept.links.push(ends.len(), link));
            kept.bytes.extend_from_slice(value.bytes);
            ends.push(kept.bytes.len() as u32);
        }
        Self { sizes: Sizes::Various(ends), ..kept }
    }
}
