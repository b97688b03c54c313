//! The difference between two byte strings, as copies from the older one.
//!
//! A delta alternates between length-prefixed literal bytes and a copy, and can end after either. A copy is its
//! length and the zigzag change in its shift: its offset in the base less its offset in the new bytes.
//!
//! Existing crates cost too much for a tick. `gdelta` and `fossil-delta` allocate each result and take no limit
//! on what a delta expands to, and `qbsdiff` builds a suffix array of every base.

mod index;
#[cfg(test)]
mod tests;

use std::{cell::RefCell, ops::Range};

use self::index::{Index, LEVELS, block_size};
use super::{
    Violation,
    wire::{Cursor, Put},
};

/// A copy of fewer bytes saves nothing.
const MIN_COPY: usize = 4;

/// How many leading bytes can contain an item count, and so change along with an item anywhere.
const HEADER: usize = 8;

/// A delta of this size is not worth a search for a smaller one.
const GOOD_ENOUGH: usize = 48;

/// The index of more bytes than this is freed after its use.
const MAX_KEPT: usize = 4 << 20;

thread_local! {
    static INDEX: RefCell<Index> = RefCell::default();
}

/// Appends a delta that turns `base` into `new`. It is never longer than `new` with a length prefix.
pub(super) fn encode(base: &[u8], new: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    let tail = Some(common_suffix(base, new)).filter(|&tail| tail >= MIN_COPY).unwrap_or(0);
    let (base_end, new_end) = (base.len() - tail, new.len() - tail);
    let tail = Match { at: new_end, from: base_end, length: tail };
    let head = match (base[..base_end].get(HEADER..), new[..new_end].get(HEADER..)) {
        (Some(base), Some(new)) => common_prefix(base, new),
        _ => 0,
    };
    let head = (head >= MIN_COPY).then(|| {
        let before = common_suffix(&base[..HEADER], &new[..HEADER]);
        Match { at: HEADER - before, from: HEADER - before, length: before + head }
    });
    let changed = head.map_or(0, Match::end)..new_end;

    let mut encoder = Encoder::new(base, new, head, out);
    encoder.cover_in_place(changed.clone());
    encoder.finish(tail);

    if out.len() - start > GOOD_ENOUGH {
        // Moved bytes come from where the base has changed, and repeated bytes from nearby. So one large item
        // in a long list does not have the whole list indexed.
        let margin = changed.len().saturating_mul(2);
        let source =
            changed.start.saturating_sub(margin)..base_end.saturating_add(margin).min(base.len());
        let second = out.len();
        let mut encoder = Encoder::new(base, new, head, out);
        INDEX.with_borrow_mut(|index| {
            index.build(base, source.clone());
            encoder.search(index, changed);
            if source.len() > MAX_KEPT {
                *index = Index::default();
            }
        });
        encoder.finish(tail);
        match out.len() - second < second - start {
            true => drop(out.drain(start..second)),
            false => out.truncate(second),
        }
    }
    if out.len() - start > new.len() {
        out.truncate(start);
        out.prefixed(new);
    }
}

/// Appends the bytes that a delta makes of `base`, at most `limit` of them, or nothing if it fails.
pub(super) fn apply(
    base: &[u8],
    delta: &[u8],
    out: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Violation> {
    let start = out.len();
    expand(base, Cursor(delta), out, limit).inspect_err(|_| out.truncate(start))
}

fn expand(
    base: &[u8],
    mut delta: Cursor<'_>,
    out: &mut Vec<u8>,
    limit: usize,
) -> Result<(), Violation> {
    let start = out.len();
    let mut append = |bytes: &[u8]| {
        if bytes.len() > limit - (out.len() - start) {
            return Err(Violation::Malformed("a delta gives a value that is too large"));
        }
        out.extend_from_slice(bytes);
        Ok(out.len() - start)
    };
    let mut shift = 0i64;
    while !delta.is_empty() {
        let at = append(delta.prefixed()?)?;
        if delta.is_empty() {
            break;
        }
        let (length, zigzag): (usize, u64) = (delta.number()?, delta.number()?);
        shift = shift.saturating_add((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        let from = usize::try_from(shift.saturating_add(at as i64)).ok();
        let copied = from.and_then(|from| base.get(from..)?.get(..length));
        append(copied.ok_or(Violation::Malformed("a delta copies from outside its base"))?)?;
    }
    Ok(())
}

/// A run of equal bytes, at offset `at` in the new bytes and `from` in the base.
#[derive(Debug, Clone, Copy)]
struct Match {
    at: usize,
    from: usize,
    length: usize,
}

impl Match {
    fn end(self) -> usize {
        self.at + self.length
    }
}

struct Encoder<'a> {
    base: &'a [u8],
    new: &'a [u8],
    out: &'a mut Vec<u8>,
    /// Where the last copy ended in `new`.
    written: usize,
    shift: isize,
}

impl<'a> Encoder<'a> {
    fn new(base: &'a [u8], new: &'a [u8], head: Option<Match>, out: &'a mut Vec<u8>) -> Self {
        let mut encoder = Self { base, new, out, written: 0, shift: 0 };
        if let Some(head) = head {
            encoder.copy(head);
        }
        encoder
    }

    fn search(&mut self, index: &Index, gap: Range<usize>) {
        // Finding the first match up front scans unrelated bytes once, and not at every level.
        let first = index.find(0, self.base, self.new, gap.clone());
        let first = first.map_or(gap.end, |found| self.extend(found, &gap).at);
        self.cover_in_place(gap.start..first);
        self.cover(index, LEVELS, first..gap.end);
    }

    /// Copies the longest blocks first, and fills the gaps between them with shorter ones. Where items are
    /// mostly alike, a short block matches at many offsets, and only a long block finds the right one.
    fn cover(&mut self, index: &Index, levels: usize, mut gap: Range<usize>) {
        let Some(level) = levels.checked_sub(1) else {
            return self.cover_in_place(gap);
        };
        while let Some(found) = index.find(level, self.base, self.new, gap.clone()) {
            let mut best = self.extend(found, &gap);
            if let Some(from) = self.in_place(found.at, block_size(level)) {
                let unmoved = self.extend(Match { from, ..found }, &gap);
                best = if unmoved.end() >= best.end() { unmoved } else { best };
            }
            self.cover(index, level, gap.start..best.at);
            self.copy(best);
            gap.start = best.end();
        }
        self.cover(index, level, gap);
    }

    /// Covers `gap` with the matches that have the same shift as the last copy.
    fn cover_in_place(&mut self, mut gap: Range<usize>) {
        while gap.len() >= MIN_COPY {
            let Some(from) = self.in_place(gap.start, MIN_COPY) else {
                gap.start += 1;
                continue;
            };
            let found = self.extend(Match { at: gap.start, from, length: MIN_COPY }, &gap);
            self.copy(found);
            gap.start = found.end();
        }
    }

    /// Where these bytes are in the base, if they have the same shift as the last copy.
    #[inline]
    fn in_place(&self, at: usize, length: usize) -> Option<usize> {
        let from = at.checked_add_signed(self.shift)?;
        (*self.base.get(from..from + length)? == self.new[at..at + length]).then_some(from)
    }

    fn extend(&self, found: Match, gap: &Range<usize>) -> Match {
        let Match { at, from, length } = found;
        let before = common_suffix(&self.base[..from], &self.new[gap.start..at]);
        let after = common_prefix(&self.base[from + length..], &self.new[at + length..gap.end]);
        Match { at: at - before, from: from - before, length: before + length + after }
    }

    fn copy(&mut self, found: Match) {
        let shift = found.from as isize - found.at as isize;
        let change = shift as i64 - self.shift as i64;
        self.out.prefixed(&self.new[self.written..found.at]);
        self.out.number(found.length as u64);
        self.out.number(((change << 1) ^ (change >> 63)) as u64);
        (self.written, self.shift) = (found.end(), shift);
    }

    fn finish(mut self, tail: Match) {
        if tail.length > 0 {
            self.copy(tail);
        } else if self.written < self.new.len() {
            self.out.prefixed(&self.new[self.written..]);
        }
    }
}

/// The bytes that are compared at once.
const STRIDE: usize = 32;

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let strides = a.as_chunks::<STRIDE>().0.iter().zip(b.as_chunks::<STRIDE>().0);
    let same = STRIDE * strides.take_while(|(a, b)| a == b).count();
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let strides =
        a.as_rchunks::<STRIDE>().1.iter().rev().zip(b.as_rchunks::<STRIDE>().1.iter().rev());
    let same = STRIDE * strides.take_while(|(a, b)| a == b).count();
    let bytes = a[..a.len() - same].iter().rev().zip(b[..b.len() - same].iter().rev());
    same + bytes.take_while(|(a, b)| a == b).count()
}
