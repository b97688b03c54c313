//! Works out where each record is, from a pose in the space of its chunk, its parent or its carrier.

use everstate::{place::Pose, record::Record};
use serde::{Deserialize, Serialize};

use super::{Index, RowId};

/// The size of a chunk along each axis, or none along one that is not divided.
type Size = [Option<f32>; 3];

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::ui) struct Grid {
    pub(in crate::ui) size: Size,
    /// Whether no layout gives the size, so that it is estimated from how far entities spread in a chunk.
    is_guessed: bool,
}

/// The `place` of a layout.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(default)]
pub(super) struct Place {
    pose: bool,
    chunk: Option<Size>,
    /// Whether the position is from the centre of its chunk, as in a record from Nebula.
    centred: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    /// The row's chain of parents and carriers is being walked, or has a missing record or a cycle.
    Lost,
    Settled,
}

impl Place {
    pub(super) fn of(layout: &str) -> Self {
        #[derive(Deserialize)]
        struct Head {
            place: Place,
        }

        let mut place =
            serde_json::from_str::<Head>(layout).map(|head| head.place).unwrap_or_default();
        let is_valid = |side: &f32| side.is_normal() && *side > 0.0;
        place.chunk = place.chunk.map(|size| size.map(|side| side.filter(is_valid)));
        place
    }

    /// For a record with no layout, the identity counts as a pose only inside a container or a carrier.
    pub(super) fn has_pose(&self, record: &Record) -> bool {
        let is_inside = !(record.carrier_key.is_empty() && record.container_id.is_empty());
        self.pose
            || self.centred
            || (record.layout.is_none() && is_inside)
            || Pose { position: record.position, rotation: record.rotation } != Pose::IDENTITY
    }
}

impl Grid {
    /// The corner of a chunk.
    pub(in crate::ui) fn origin(&self, coordinates: [i32; 3]) -> [f64; 3] {
        origin(self.size, coordinates)
    }
}

fn origin(size: Size, coordinates: [i32; 3]) -> [f64; 3] {
    [0, 1, 2].map(|axis| f64::from(size[axis].unwrap_or(0.0)) * f64::from(coordinates[axis]))
}

/// Gives each row its home and its position there, and sorts the rows into areas.
pub(super) fn settle(index: &mut Index, rotations: &[(RowId, [f32; 4])]) {
    index.grid = saved_grid(index).or_else(|| guessed_grid(index));
    for (at, home) in index.homes.values_mut().enumerate() {
        let (container, chunk) = (&home.container, home.container.as_chunk());
        let id = if chunk.is_some() { "" } else { container.id() };
        let entry = index.areas.entry((container.scope().to_owned(), id.to_owned()));
        home.area = entry.index() as u32;
        let area = entry.or_default();
        if let Some((chunk, grid)) = chunk.zip(index.grid) {
            home.origin = grid.origin(chunk.coordinates());
            area.chunks.push(at as u32);
        }
    }
    resolve_positions(index, rotations);
    for (id, row) in index.rows.iter_mut().enumerate() {
        let home = &mut index.homes[row.home as usize];
        let area = &mut index.areas[home.area as usize];
        (home.records, area.records) = (home.records + 1, area.records + 1);
        row.is_placed &= row.position.iter().all(|axis| axis.is_finite());
        area.points.extend(row.is_placed.then_some(id as RowId));
    }
}

/// Returns the grid that the most records were saved with, since a game's update can change the chunk size.
fn saved_grid(index: &Index) -> Option<Grid> {
    let sizes =
        index.layouts.values().filter_map(|usage| Some((usage.records, usage.place.chunk?)));
    sizes.max_by_key(|&(records, _)| records).map(|(_, size)| Grid { size, is_guessed: false })
}

fn guessed_grid(index: &Index) -> Option<Grid> {
    let (mut reach, mut is_divided, mut has_chunks) = ([0_f32; 3], [false; 3], false);
    for (id, row) in index.rows.iter().enumerate() {
        if let Some(chunk) = index.homes[row.container as usize].container.as_chunk() {
            has_chunks = true;
            for axis in 0..3 {
                is_divided[axis] |= chunk.coordinates()[axis] != 0;
                if row.position[axis].is_finite() && holder(index, id as RowId).is_empty() {
                    let is_centred = index.layouts[row.layout as usize].place.centred;
                    let side = row.position[axis].abs() * if is_centred { 2.0 } else { 1.0 };
                    reach[axis] = reach[axis].max(side);
                }
            }
        }
    }
    let widest =
        (0..3).filter(|&axis| is_divided[axis]).map(|axis| reach[axis]).fold(1.0, f32::max);
    let side = widest.log2().ceil().min(64.0).exp2();
    let size = is_divided.map(|divided| divided.then_some(side));
    has_chunks.then_some(Grid { size, is_guessed: true })
}

fn holder(index: &Index, row: RowId) -> &str {
    let texts = index.texts(row);
    if texts.parent.is_empty() { texts.carrier } else { texts.parent }
}

/// Resolves each row's container and position through its chain of parents and carriers. It does not recurse,
/// since a chain can include every record of the world.
fn resolve_positions(index: &mut Index, rotations: &[(RowId, [f32; 4])]) {
    let mut inherited = foldhash::HashMap::<RowId, [f32; 4]>::default();
    let mut progress = vec![Progress::Waiting; index.rows.len()];
    let mut chain = Vec::new();
    for start in 0..index.rows.len() as RowId {
        let mut top = Some(start);
        while let Some(row) = top.filter(|&row| progress[row as usize] == Progress::Waiting) {
            if holder(index, row).is_empty() {
                regrid(index, row);
                progress[row as usize] = Progress::Settled;
            } else {
                progress[row as usize] = Progress::Lost;
                chain.push(row);
                top = index.find(holder(index, row));
            }
        }
        let mut top = top.filter(|&row| progress[row as usize] == Progress::Settled);
        while let Some(row) = chain.pop() {
            let Some(above) = top else {
                index.rows[row as usize].is_placed = false;
                continue;
            };
            let pose = |row: RowId| {
                let own =
                    rotations.binary_search_by_key(&row, |pair| pair.0).map(|at| rotations[at].1);
                let rotation = inherited.get(&row).copied().or(own.ok());
                let position = index.rows[row as usize].position;
                Pose { position, rotation: rotation.unwrap_or(Pose::IDENTITY.rotation) }
            };
            let (pose, home) = (pose(above).apply(pose(row)), index.rows[above as usize].home);
            if pose.rotation != Pose::IDENTITY.rotation {
                inherited.insert(row, pose.rotation);
            }
            (index.rows[row as usize].position, index.rows[row as usize].home) =
                (pose.position, home);
            (progress[row as usize], top) = (Progress::Settled, Some(row));
        }
    }
}

/// Moves a position that is from a chunk's centre, or from a chunk of another size, into the grid of the map.
fn regrid(index: &mut Index, row: RowId) {
    let row = &mut index.rows[row as usize];
    if let Some(grid) = index.grid.filter(|_| index.layouts[row.layout as usize].place.centred) {
        row.position = [0, 1, 2].map(|at| row.position[at] + grid.size[at].unwrap_or(0.0) / 2.0);
    }
    if let Some(size) = index.layouts[row.layout as usize].place.chunk
        && index.grid.is_some_and(|grid| grid.size != size)
        && let home = &index.homes[row.home as usize]
        && let Some(chunk) = home.container.as_chunk()
    {
        let own = origin(size, chunk.coordinates());
        row.position = [0, 1, 2].map(|at| row.position[at] + (own[at] - home.origin[at]) as f32);
    }
}
