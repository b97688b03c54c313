//! One entry's values for the entities of a chunk.

use crate::{
    Handle,
    value::{Link, Links, NO_TARGET, Series, Sizes},
};

/// Stands for the size of a column's values when they differ.
const VARIOUS: u32 = u32::MAX;

/// Values of one size up to this are stored in planes: every first byte, then every second. The signs
/// and exponents of floats, and the high bytes of integers, then lie together and compress.
const MAX_PLANES: usize = 64;

pub(super) const MALFORMED: &str = "its contents do not fit together";

#[derive(Debug, Default)]
pub(super) struct Column {
    pub(super) sizes: Vec<u32>,
    /// The values, end to end. A reference is the index of its target in the file, or −1.
    pub(super) bytes: Vec<u8>,
    /// Where in `bytes` each reference starts that has a target, or had one. In order.
    pub(super) references: Vec<u32>,
}

impl Column {
    /// Leaves it empty, for the next.
    pub(super) fn write(&mut self, out: &mut Vec<u8>) {
        let size =
            self.sizes.first().copied().filter(|first| self.sizes.iter().all(|it| it == first));
        out.extend(size.unwrap_or(VARIOUS).to_le_bytes());
        match size {
            Some(size) => write_planes(&self.bytes, size as usize, out),
            None => {
                write_numbers(self.sizes.iter().copied(), out);
                out.extend_from_slice(&self.bytes);
            }
        }
        out.extend((self.references.len() as u32).to_le_bytes());
        let before = [0].iter().chain(&self.references);
        write_numbers(self.references.iter().zip(before).map(|(at, before)| at - before), out);
        self.sizes.clear();
        self.bytes.clear();
        self.references.clear();
    }
}

/// Reads a column. A reference then only says whether there is one, as in a blob, and the index of its
/// target is in its link. That is below `entities`, or is [`Handle::NONE`]'s.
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
                    index: u32::try_from(index).ok().filter(|&it| (it as usize) < entities)?,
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

fn write_planes(bytes: &[u8], size: usize, out: &mut Vec<u8>) {
    if !(2..=MAX_PLANES).contains(&size) {
        return out.extend_from_slice(bytes);
    }
    for plane in 0..size {
        out.extend(bytes.chunks_exact(size).map(|value| value[plane]));
    }
}

fn take_planes(input: &mut &[u8], count: usize, size: usize) -> Option<Vec<u8>> {
    let stored = input.split_off(..count.checked_mul(size)?)?;
    let mut bytes = stored.to_vec();
    if (2..=MAX_PLANES).contains(&size) && count > 0 {
        for (plane, stored) in stored.chunks_exact(count).enumerate() {
            bytes.chunks_exact_mut(size).zip(stored).for_each(|(value, &byte)| value[plane] = byte);
        }
    }
    Some(bytes)
}
