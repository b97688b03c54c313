//! One entry's values for the entities of a chunk.

use std::ops::Range;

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

    pub(super) fn read(input: &mut &[u8], count: usize) -> Option<Self> {
        let (sizes, bytes) = match take_number(input)? {
            VARIOUS => {
                let sizes = take_numbers(input, count)?;
                let total =
                    sizes.iter().try_fold(0usize, |total, &it| total.checked_add(it as usize))?;
                (sizes, input.split_off(..total)?.to_vec())
            }
            size => (vec![size; count], take_planes(input, count, size as usize)?),
        };
        let count = take_number(input)?;
        let (mut references, mut at) = (take_numbers(input, count as usize)?, 0u32);
        for (index, reference) in references.iter_mut().enumerate() {
            at = at.checked_add(*reference).filter(|_| index == 0 || *reference >= 4)?;
            *reference = at;
        }
        Some(Self { sizes, bytes, references })
    }

    /// Where each value is in `bytes`, and the references that start in it.
    pub(super) fn values(&self) -> impl Iterator<Item = (Range<usize>, &[u32])> {
        let (mut end, mut references) = (0, &self.references[..]);
        self.sizes.iter().map(move |&size| {
            end += size as usize;
            let count = references.iter().take_while(|&&at| (at as usize) < end).count();
            let own;
            (own, references) = references.split_at(count);
            (end - size as usize..end, own)
        })
    }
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
