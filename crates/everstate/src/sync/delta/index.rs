//! Finds the blocks of a base in other bytes, by a rolling hash, at several sizes of block.

use std::ops::Range;

use super::Match;

pub(super) const LEVELS: usize = 7;

/// How many blocks of one level make one of the next.
const FAN: usize = 4;

/// A block's hash is a polynomial in this, with its bytes as the coefficients.
const FACTOR: u64 = 0x9e37_79b9_7f4a_7c15;

pub(super) fn block_size(level: usize) -> usize {
    16 * FAN.pow(level as u32)
}

#[derive(Default)]
pub(super) struct Index {
    /// Where the first block is in the base.
    start: usize,
    levels: [Level; LEVELS],
}

#[derive(Default)]
struct Level {
    /// [`FACTOR`] to the power of the size of a block.
    weight: u64,
    hashes: Vec<u64>,
    /// A hash table of the first block whose hash falls in each bucket, or else 0.
    table: Vec<u32>,
}

impl Index {
    pub(super) fn build(&mut self, base: &[u8], source: Range<usize>) {
        self.start = source.start;
        let mut finer: Option<&Level> = None;
        for (number, level) in self.levels.iter_mut().enumerate() {
            level.weight = FACTOR.wrapping_pow(block_size(number) as u32);
            level.hashes.clear();
            match finer {
                None => {
                    level.hashes.extend(base[source.clone()].chunks_exact(block_size(0)).map(hash))
                }
                Some(finer) => level.hashes.extend(finer.hashes.chunks_exact(FAN).map(|parts| {
                    let join = |sum: u64, &part| sum.wrapping_mul(finer.weight).wrapping_add(part);
                    parts.iter().fold(0, join)
                })),
            }
            level.table.clear();
            level.table.resize((2 * level.hashes.len()).next_power_of_two().max(64), 0);
            for (block, &hash) in level.hashes.iter().enumerate().rev() {
                let bucket = level.place(hash);
                level.table[bucket] = block as u32;
            }
            finer = Some(level);
        }
    }

    /// Finds the first occurrence in `new[within]` of any of the base's blocks at this level.
    pub(super) fn find(
        &self,
        level: usize,
        base: &[u8],
        new: &[u8],
        mut within: Range<usize>,
    ) -> Option<Match> {
        let (length, level) = (block_size(level), &self.levels[level]);
        while within.len() >= length && !level.hashes.is_empty() {
            let (offset, block) = level.scan(&new[within.clone()], length)?;
            let (at, from) = (within.start + offset, self.start + block * length);
            if new[at..at + length] == base[from..from + length] {
                return Some(Match { at, from, length });
            }
            // Collisions can be made on purpose. Skipping what was compared keeps the time linear.
            within.start = at + length;
        }
        None
    }
}

impl Level {
    /// The offset of the first window that has the hash of a block, and that block.
    fn scan(&self, bytes: &[u8], length: usize) -> Option<(usize, usize)> {
        let (mut rolling, mut offset) = (hash(&bytes[..length]), 0);
        loop {
            let block = self.table[self.place(rolling)] as usize;
            if self.hashes[block] == rolling {
                return Some((offset, block));
            }
            let entering = u64::from(*bytes.get(offset + length)?);
            let leaving = u64::from(bytes[offset]).wrapping_mul(self.weight);
            rolling = rolling.wrapping_add(entering.wrapping_sub(leaving)).wrapping_mul(FACTOR);
            offset += 1;
        }
    }

    #[inline]
    fn place(&self, hash: u64) -> usize {
        // The hashes of counting numbers are evenly spaced, and unmixed they crowd into few buckets.
        let mixed = (hash ^ (hash >> 32)).wrapping_mul(FACTOR);
        (mixed >> (64 - self.table.len().trailing_zeros())) as usize
    }
}

fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |hash: u64, &byte| hash.wrapping_add(byte.into()).wrapping_mul(FACTOR))
}
