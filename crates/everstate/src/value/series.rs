//! One field's encoded values for a run of entities.

use std::ops::Range;

use super::{Encoded, Handle, Link, NO_TARGET, bytes};

/// A column of encoded values, stored end to end.
#[derive(Debug, Default)]
pub(crate) struct Series {
    pub(crate) bytes: Vec<u8>,
    pub(crate) links: Links,
    count: usize,
    /// The size of every value, while `ends` is empty.
    size: usize,
    /// Where each value ends, if their sizes differ.
    ends: Vec<usize>,
}

/// The references of a series, in order. An offset counts from the start of its value.
#[derive(Debug, Default)]
pub(crate) struct Links {
    pub(crate) rows: Vec<u32>,
    pub(crate) links: Vec<Link>,
}

impl Links {
    #[inline]
    pub(crate) fn push(&mut self, row: usize, link: Link) {
        self.rows.push(row as u32);
        self.links.push(link);
    }
}

impl Series {
    /// `bytes` must have `count` values of `size` bytes each.
    pub(crate) fn of_same_size(bytes: Vec<u8>, count: usize, size: usize) -> Self {
        Self { bytes, count, size, ..Self::default() }
    }

    /// `ends` must ascend, and its last must be the length of `bytes`.
    #[cfg(feature = "files")]
    pub(crate) fn with_ends(bytes: Vec<u8>, ends: Vec<usize>) -> Self {
        Self { bytes, count: ends.len(), ends, ..Self::default() }
    }

    /// Appends a value. `rename` gives the target that each of its links is to have here.
    #[inline]
    pub(crate) fn push(&mut self, value: Encoded<'_>, mut rename: impl FnMut(Handle) -> Handle) {
        if self.count == 0 {
            self.size = value.bytes.len();
        } else if self.ends.is_empty() && value.bytes.len() != self.size {
            self.ends.extend((1..=self.count).map(|count| count * self.size));
        }
        bytes::append(value.bytes, &mut self.bytes);
        if !self.ends.is_empty() {
            self.ends.push(self.bytes.len());
        }
        for link in value.links {
            self.links.push(self.count, Link { target: rename(link.target), ..*link });
        }
        self.count += 1;
    }

    /// Gives each link another target. A link that gets none is to a dead entity, and its bytes then say so too.
    pub(crate) fn rename_targets(&mut self, mut rename: impl FnMut(Handle) -> Option<Handle>) {
        for index in 0..self.links.links.len() {
            let (value, link) =
                (self.range(self.links.rows[index] as usize), &mut self.links.links[index]);
            link.target = rename(link.target).unwrap_or(Handle::NONE);
            if link.target == Handle::NONE
                && let Some(bytes) = self.bytes[value]
                    .get_mut(link.offset as usize..)
                    .and_then(<[u8]>::first_chunk_mut)
            {
                *bytes = NO_TARGET.to_le_bytes();
            }
        }
    }

    #[cfg(feature = "files")]
    pub(crate) fn len(&self) -> usize {
        self.count
    }

    /// The size of every value, if they are known to have the same.
    pub(crate) fn same_size(&self) -> Option<usize> {
        self.ends.is_empty().then_some(self.size)
    }

    pub(crate) fn largest_size(&self) -> usize {
        let largest = || (0..self.count).map(|row| self.range(row).len()).max().unwrap_or(0);
        self.same_size().unwrap_or_else(largest)
    }

    #[inline]
    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        match self.ends.get(row) {
            None => row * self.size..(row + 1) * self.size,
            Some(&end) => row.checked_sub(1).map_or(0, |before| self.ends[before])..end,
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

    /// Copies some rows, of which there must be one at least. `rename` is as for [`push`](Self::push).
    #[cfg(feature = "files")]
    pub(crate) fn slice(
        &self,
        rows: Range<usize>,
        mut rename: impl FnMut(Handle) -> Handle,
    ) -> Self {
        let (start, end) = (self.range(rows.start).start, self.range(rows.end - 1).end);
        let ends = self.ends.get(rows.clone()).unwrap_or_default().iter().map(|end| end - start);
        let mut slice = Self {
            bytes: self.bytes[start..end].to_vec(),
            links: Links::default(),
            count: rows.len(),
            size: self.size,
            ends: ends.collect(),
        };
        let before = |end| self.links.rows.partition_point(|&row| (row as usize) < end);
        for index in before(rows.start)..before(rows.end) {
            let (row, link) = (self.links.rows[index] as usize, self.links.links[index]);
            slice.links.push(row - rows.start, Link { target: rename(link.target), ..link });
        }
        slice
    }
}
