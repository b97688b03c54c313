//! A column: the values of one blob entry for all entities in a block.

use super::section::Contents;
use crate::{
    Handle,
    value::{Link, NO_TARGET, Series},
};

/// Written as the size of a column's values when their sizes differ.
const VARIOUS: u32 = u32::MAX;

/// Values of equal size, up to this many bytes, are stored in planes: every first byte, then every second. The
/// signs and exponents of floats, and the high bytes of integers, then lie together and compress.
const MAX_PLANES: usize = 64;

/// A plane of this many bytes is compressed with statistics of its own, which then save more than they take.
const LONG_PLANE: usize = 4096;

pub(super) const MALFORMED: &str = "its contents do not fit together";

/// Appends a column that has the values of each series in turn. `index_of` is given the position of a series
/// and the target of one of its links, and returns that target's index in the file, or −1.
pub(super) fn write(
    all: &[&Series],
    mut index_of: impl FnMut(usize, Handle) -> i32,
    out: &mut Contents,
) {
    let mut bytes = Vec::with_capacity(all.iter().map(|series| series.bytes.len()).sum());
    // The offset in `bytes` of each reference that has or once had a target.
    let mut references = Vec::new();
    for (position, series) in all.iter().enumerate() {
        let start = bytes.len();
        bytes.extend_from_slice(&series.bytes);
        for (&row, link) in series.links.rows.iter().zip(&series.links.links) {
            let at = start + series.range(row as usize).start + link.offset as usize;
            bytes[at..][..4].copy_from_slice(&index_of(position, link.target).to_le_bytes());
            references.push(at as u32);
        }
    }
    let first = all.first().and_then(|series| series.same_size());
    match first.filter(|_| all.iter().all(|series| series.same_size() == first)) {
        Some(size) => {
            out.bytes.extend((size as u32).to_le_bytes());
            write_planes(&bytes, size, out);
        }
        None => {
            out.bytes.extend(VARIOUS.to_le_bytes());
            write_numbers(
                all.iter()
                    .flat_map(|series| (0..series.len()).map(|row| series.range(row).len() as u32)),
                out,
            );
            out.bytes.extend_from_slice(&bytes);
        }
    }
    out.bytes.extend((references.len() as u32).to_le_bytes());
    let before = [0].iter().chain(&references);
    write_numbers(references.iter().zip(before).map(|(at, before)| at - before), out);
}

/// Reads a column. As in a blob, a reference's bytes then only say whether it is set. Its link has the index of
/// its target, which is below `entities` or is that of [`Handle::NONE`].
pub(super) fn read(input: &mut &[u8], count: usize, entities: usize) -> Option<Series> {
    let mut series = match take_number(input)? {
        VARIOUS => {
            let (mut ends, mut end) = (Vec::with_capacity(count), 0usize);
            for size in take_numbers(input, count)? {
                end = end.checked_add(size as usize)?;
                ends.push(end);
            }
            Series::with_ends(input.split_off(..end)?.to_vec(), ends)
        }
        size => {
            Series::of_same_size(take_planes(input, count, size as usize)?, count, size as usize)
        }
    };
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

pub(super) fn write_numbers(numbers: impl Iterator<Item = u32>, out: &mut Contents) {
    write_planes(numbers.map(u32::to_le_bytes).collect::<Vec<_>>().as_flattened(), 4, out);
}

pub(super) fn take_numbers(input: &mut &[u8], count: usize) -> Option<Vec<u32>> {
    let bytes = take_planes(input, count, 4)?;
    Some(bytes.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number)).collect())
}

/// How many values are split into planes at once. Their 32-bit words are gathered into an array first, since
/// the compiler can vectorize the split of adjacent words.
const TILE: usize = 512;

pub(super) fn write_planes(bytes: &[u8], size: usize, out: &mut Contents) {
    let Contents { bytes: out, breaks } = out;
    if !(2..=MAX_PLANES).contains(&size) {
        return out.extend_from_slice(bytes);
    }
    let (start, count, mut words) = (out.len(), bytes.len() / size, [0u32; TILE]);
    out.resize(start + bytes.len(), 0);
    breaks.extend((1..=size).map(|plane| start + plane * count).filter(|_| count >= LONG_PLANE));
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

pub(super) fn take_planes(input: &mut &[u8], count: usize, size: usize) -> Option<Vec<u8>> {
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
    use crate::buffer::{Format, decompress};

    #[test]
    fn long_planes_compress_better_apart_and_decompress_alike() {
        let mut random = fastrand::Rng::with_seed(1);
        let floats = Vec::from_iter((0..3 * LONG_PLANE).map(|_| random.f32().to_le_bytes()));
        let mut apart = Contents::default();
        write_planes(floats.as_flattened(), 12, &mut apart);
        let framed = apart.compress().unwrap();
        assert!(framed.len() < Contents::from(apart.bytes.clone()).compress().unwrap().len());
        let payload = &framed[Format::Zstd.header_size()..];
        assert_eq!(decompress(Format::Zstd, payload, apart.bytes.len()).unwrap(), apart.bytes);
    }

    #[test]
    fn planes_have_each_byte_in_its_place_and_give_it_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for (size, count) in
            (2..=MAX_PLANES).flat_map(|size| [0, 1, TILE, TILE + 3].map(|n| (size, n)))
        {
            let (mut bytes, mut out) = (vec![0; size * count], Contents::from(vec![9]));
            random.fill(&mut bytes);
            write_planes(&bytes, size, &mut out);
            let plain =
                (0..size).flat_map(|plane| bytes.chunks(size).map(move |value| value[plane]));
            assert!(
                out.bytes.iter().copied().eq([9].into_iter().chain(plain)),
                "{count} of {size}"
            );
            assert_eq!(take_planes(&mut &out.bytes[1..], count, size), Some(bytes));
        }
    }
}
