//! A column: the values of one blob entry for all entities in a block.

use crate::{
    Handle,
    value::{Link, Links, NO_TARGET, Series, Sizes},
};

/// Written as the size of a column's values when their sizes differ.
const VARIOUS: u32 = u32::MAX;

/// Values of equal size, up to this many bytes, are stored in planes: every first byte, then every second. The
/// signs and exponents of floats, and the high bytes of integers, then lie together and compress.
const MAX_PLANES: usize = 64;

pub(super) const MALFORMED: &str = "its contents do not fit together";

#[derive(Debug, Default)]
pub(super) struct Column {
    pub(super) sizes: Vec<u32>,
    /// The values, end to end. A reference is the index of its target in the file, or −1.
    pub(super) bytes: Vec<u8>,
    /// The offset in `bytes` of each reference that has or once had a target, in ascending order.
    pub(super) references: Vec<u32>,
}

impl Column {
    /// Appends the column to `out`, and clears it for reuse.
    pub(super) fn write(&mut self, out: &mut Vec<u8>) {
        let first = self.sizes.first().copied().unwrap_or(VARIOUS);
        let is_same = self.sizes.iter().fold(true, |is_same, &size| is_same & (size == first));
        self.write_same(if is_same { first } else { VARIOUS }, out);
    }

    /// Like [`write`](Self::write), for values that are known to have this size. `sizes` may be empty.
    pub(super) fn write_same(&mut self, size: u32, out: &mut Vec<u8>) {
        out.extend(size.to_le_bytes());
        if size == VARIOUS {
            write_numbers(self.sizes.iter().copied(), out);
            out.extend_from_slice(&self.bytes);
        } else {
            write_planes(&self.bytes, size as usize, out);
        }
        out.extend((self.references.len() as u32).to_le_bytes());
        let before = [0].iter().chain(&self.references);
        write_numbers(self.references.iter().zip(before).map(|(at, before)| at - before), out);
        self.sizes.clear();
        self.bytes.clear();
        self.references.clear();
    }
}

/// Reads a column. As in a blob, a reference's bytes then only say whether it is set. Its link has the index of
/// its target, which is below `entities` or is that of [`Handle::NONE`].
pub(super) fn read(input: &mut &[u8], count: usize, entities: usize) -> Option<Series> {
    let (sizes, bytes) = match take_number(input)? {
        VARIOUS => {
            let (mut ends, mut end) = (take_numbers(input, count)?, 0u32);
            for size in &mut ends {
                end = end.checked_add(*size)?;
                *size = end;
            }
            (Sizes::Various(ends), input.split_off(..end as usize)?.to_vec())
        }
        size => (Sizes::Same(size as usize), take_planes(input, count, size as usize)?),
    };
    let mut series = Series { bytes, sizes, links: Links::default() };
    let (references, mut at, mut row) = (take_number(input)?, 0usize, 0);
    for (index, step) in take_numbers(input, references as usize)?.into_iter().enumerate() {
        at = at.checked_add(step as usize).filter(|_| index == 0 || step >= 4)?;
        row = (row..count).find(|&row| at < series.range(row).end)?;
        let value = series.range(row);
        let bytes = series.bytes[at..value.end].first_chunk_mut()?;
        let target = match i32::from_le_bytes(*bytes) {
            NO_TARGET => Handle::NONE,
            index => {
                *bytes = [0; 4];
                Handle {
                    index: u32::try_from(index).ok().filter(|&n| (n as usize) < entities)?,
                    generation: 0,
                }
            }
        };
        series.links.push(row, Link { offset: (at - value.start) as u32, target });
    }
    Some(series)
}

pub(super) fn take_number(input: &mut &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*input.split_off(..4)?.first_chunk()?))
}

pub(super) fn write_numbers(numbers: impl Iterator<Item = u32>, out: &mut Vec<u8>) {
    write_planes(numbers.map(u32::to_le_bytes).collect::<Vec<_>>().as_flattened(), 4, out);
}

pub(super) fn take_numbers(input: &mut &[u8], count: usize) -> Option<Vec<u32>> {
    let bytes = take_planes(input, count, 4)?;
    Some(bytes.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number)).collect())
}

/// How many values are split into planes at once. Their 32-bit words are gathered into an array first, since
/// the compiler can vectorize the split of adjacent words.
const TILE: usize = 512;

fn write_planes(bytes: &[u8], size: usize, out: &mut Vec<u8>) {
    if !(2..=MAX_PLANES).contains(&size) {
        return out.extend_from_slice(bytes);
    }
    let (start, count, mut words) = (out.len(), bytes.len() / size, [0u32; TILE]);
    out.resize(start + bytes.len(), 0);
    for (first, tile) in (start..).step_by(TILE).zip(bytes.chunks(TILE * size)) {
        let (values, length) = (|| tile.chunks_exact(size), tile.len() / size);
        for plane in 0..size {
            let stored = out[first + plane * count..][..length].iter_mut();
            if plane >= size / 4 * 4 {
                stored.zip(values()).for_each(|(byte, value)| *byte = value[plane]);
                continue;
            }
            if plane % 4 == 0 {
                let word = |value: &[u8]| u32::from_le_bytes(value.as_chunks().0[plane / 4]);
                words.iter_mut().zip(values()).for_each(|(next, value)| *next = word(value));
            }
            stored.zip(&words).for_each(|(byte, word)| *byte = (word >> (plane % 4 * 8)) as u8);
        }
    }
}

fn take_planes(input: &mut &[u8], count: usize, size: usize) -> Option<Vec<u8>> {
    let stored = input.split_off(..count.checked_mul(size)?)?;
    if !(2..=MAX_PLANES).contains(&size) {
        return Some(stored.to_vec());
    }
    let (mut bytes, mut words) = (vec![0; stored.len()], [0u32; TILE]);
    for (first, tile) in (0..).step_by(TILE).zip(bytes.chunks_mut(TILE * size)) {
        for plane in 0..size {
            let stored = &stored[first + plane * count..][..tile.len() / size];
            let values = tile.chunks_exact_mut(size);
            if plane >= size / 4 * 4 {
                values.zip(stored).for_each(|(value, &byte)| value[plane] = byte);
                continue;
            }
            words
                .iter_mut()
                .zip(stored)
                .for_each(|(word, &byte)| *word = *word >> 8 | u32::from(byte) << 24);
            if plane % 4 == 3 {
                values.zip(&words).for_each(|(value, word)| {
                    value.as_chunks_mut().0[plane / 4] = word.to_le_bytes()
                });
            }
        }
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_have_each_byte_in_its_place_and_give_it_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, count) in
            (2..=MAX_PLANES).flat_map(|size| [0, 1, TILE, TILE + 3].map(|n| (size, n)))
        {
            let (mut bytes, mut out) = (vec![0; size * count], vec![9]);
            random.fill(&mut bytes);
            write_planes(&bytes, size, &mut out);
            let plain =
                (0..size).flat_map(|plane| bytes.chunks(size).map(move |value| value[plane]));
            assert!(out.iter().copied().eq([9].into_iter().chain(plain)), "{count} of {size}");
            assert_eq!(take_planes(&mut &out[1..], count, size), Some(bytes));
        }
    }
}
