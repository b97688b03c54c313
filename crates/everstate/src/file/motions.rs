//! The poses and velocities of a block's entities.

use std::ops::Range;

use super::{
    column::{take_number, take_planes, write_planes},
    section::Contents,
};
use crate::{place::Pose, records::Columns, value::Series};

/// Written for a part that the entities do not have.
const ABSENT: u32 = u32::MAX;

/// Written for a part whose values follow. Any other number is that of an entry which has the same bytes.
const OWN: u32 = u32::MAX - 1;

/// The bytes of a position, a rotation and a velocity.
const SIZES: [usize; 3] = [12, 16, 12];

/// The positions, the rotations and the velocities of a block, as they are written.
#[derive(Default)]
pub(super) struct Motions([Part; 3]);

#[derive(Default)]
enum Part {
    #[default]
    Absent,
    Own(Vec<u8>),
    Entry(usize),
}

pub(super) fn write(pieces: &[&Columns], out: &mut Contents) {
    fn bytes<const N: usize>(all: impl Iterator<Item = [f32; N]>) -> Vec<u8> {
        Vec::from_iter(all.map(|floats| floats.map(f32::to_le_bytes)))
            .into_flattened()
            .into_flattened()
    }
    let poses = || pieces.iter().flat_map(|columns| &columns.poses);
    let velocities = pieces.iter().flat_map(|columns| &columns.velocities).copied();
    let parts = [
        bytes(poses().map(|pose| pose.position)),
        bytes(poses().map(|pose| pose.rotation)),
        bytes(velocities),
    ];
    for (bytes, size) in parts.iter().zip(SIZES) {
        let has_them = |&entry: &usize| {
            let mut rest = &bytes[..];
            pieces.iter().map(|columns| &columns.values[entry]).all(|series| {
                series.same_size() == Some(size)
                    && series.links.links.is_empty()
                    && rest.split_off(..series.bytes.len()) == Some(&series.bytes)
            })
        };
        let entries = 0..pieces.first().map_or(0, |columns| columns.values.len());
        let source = if bytes.is_empty() {
            ABSENT
        } else {
            entries.into_iter().find(has_them).map_or(OWN, |entry| entry as u32)
        };
        out.bytes.extend(source.to_le_bytes());
        if source == OWN {
            write_planes(bytes, size, out);
        }
    }
}

impl Motions {
    pub(super) fn read(input: &mut &[u8], count: usize) -> Option<Self> {
        let mut motions = Self::default();
        for (part, size) in motions.0.iter_mut().zip(SIZES) {
            *part = match take_number(input)? {
                ABSENT => Part::Absent,
                OWN => Part::Own(take_planes(input, count, size)?),
                entry => Part::Entry(entry as usize),
            };
        }
        Some(motions)
    }

    /// Gives `columns` the motions of these rows. `values` are the whole block's. Fails if the parts do not fit.
    pub(super) fn fill(
        &self,
        columns: &mut Columns,
        rows: Range<usize>,
        values: &[Series],
    ) -> Option<()> {
        fn floats<const N: usize>(bytes: &[u8]) -> impl Iterator<Item = [f32; N]> {
            bytes
                .as_chunks()
                .0
                .as_chunks::<N>()
                .0
                .iter()
                .map(|floats| floats.map(f32::from_le_bytes))
        }
        let [positions, rotations, velocities] = [0, 1, 2].map(|part| {
            let all = match &self.0[part] {
                Part::Absent => return Some(&[][..]),
                Part::Own(bytes) => bytes,
                Part::Entry(entry) => {
                    &values
                        .get(*entry)
                        .filter(|series| series.same_size() == Some(SIZES[part]))?
                        .bytes
                }
            };
            all.get(rows.start * SIZES[part]..rows.end * SIZES[part])
        });
        let (positions, rotations) = (positions?, rotations?);
        let poses = floats(positions).zip(floats(rotations));
        columns.poses = poses.map(|(position, rotation)| Pose { position, rotation }).collect();
        columns.velocities = floats(velocities?).collect();
        (positions.is_empty() == rotations.is_empty()).then_some(())
    }
}
