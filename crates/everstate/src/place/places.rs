//! How a world is divided into containers, and when those load.

use std::{collections::BTreeMap, time::Duration};

use super::{Chunk, Container, Motion, Pose, pose::distance};

/// The most chunks that a load range covers along each axis, on each side of a player's own chunk.
const MAX_REACH: f32 = 64.0;

/// Replaces `MAX_REACH` when all three axes are divided, since the number of chunks then grows with the cube.
const MAX_CUBIC_REACH: f32 = 16.0;

/// How a world is divided into containers, when those load, and when a pose is worth saving.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Places {
    pub(crate) chunk_size: Option<[f32; 3]>,
    load_range: Option<f32>,
    border_margin: Option<f32>,
    pub(crate) idle_time: Duration,
    origins: BTreeMap<String, Pose>,
    distance: f32,
    angle: f32,
    speed: f32,
    pub(crate) pose_entries: Vec<String>,
}

/// A box of chunks, as its lowest and highest corners, inclusive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span([Chunk; 2]);

impl Default for Places {
    fn default() -> Self {
        Self {
            chunk_size: None,
            load_range: None,
            border_margin: None,
            idle_time: Duration::from_secs(30),
            origins: BTreeMap::new(),
            distance: 0.5,
            angle: 0.1,
            speed: 0.5,
            pose_entries: Vec::new(),
        }
    }
}

impl Places {
    /// Divides every scope into chunks of this size. An axis whose size is `f32::INFINITY` has only the chunk 0.
    ///
    /// A saved world can be given another size, or gain or lose its grid. The first start after that reads
    /// every record, and moves each entity to the chunk that has its position before the world opens.
    ///
    /// # Panics
    ///
    /// Unless the size along each axis is above zero.
    #[track_caller]
    pub fn chunks(mut self, size: impl Into<[f32; 3]>) -> Self {
        let size = size.into();
        let is_positive = size.iter().all(|&side| side > 0.0);
        assert!(is_positive, "a chunk's size must be above zero, not {size:?}");
        self.chunk_size = Some(size);
        self
    }

    /// Keeps loaded the chunks that are within this distance of a player along each axis: up to 64 in each
    /// direction, or 16 if all three axes are divided. The default is the view range with its margin, or else
    /// one chunk.
    ///
    /// # Panics
    ///
    /// If the range is negative or not finite.
    #[track_caller]
    pub fn load_range(mut self, range: f32) -> Self {
        self.load_range = Some(checked("a load range", range));
        self
    }

    /// Sets how far an entity must go past the border of its chunk to enter the next, so that it does not
    /// change chunk with each step. The default is a sixteenth of a chunk.
    ///
    /// # Panics
    ///
    /// If the margin is negative or not finite.
    #[track_caller]
    pub fn border_margin(mut self, margin: f32) -> Self {
        self.border_margin = Some(checked("a border's margin", margin));
        self
    }

    /// Sets how long a container stays loaded once nothing needs it. The default is 30 seconds.
    pub fn idle_time(mut self, time: Duration) -> Self {
        self.idle_time = time;
        self
    }

    /// Sets the origin of a named or a runtime container, in every scope. Poses in the container are saved
    /// relative to it, so the entities follow when a patch moves the container. The default is the world's origin.
    pub fn origin(mut self, container: &Container, pose: Pose) -> Self {
        self.origins.insert(container.id().to_owned(), pose);
        self
    }

    /// Sets how far an entity must move, how many radians it must turn, or by how much its velocity must
    /// change, for that alone to cause a save. The defaults are 0.5, 0.1 and 0.5.
    ///
    /// # Panics
    ///
    /// If a threshold is negative or not finite.
    #[track_caller]
    pub fn thresholds(mut self, distance: f32, angle: f32, speed: f32) -> Self {
        self.distance = checked("a threshold", distance);
        self.angle = checked("a threshold", angle);
        self.speed = checked("a threshold", speed);
        self
    }

    /// Names a persisted entry, such as `Body.position`, that only repeats the pose or the velocity. A change to
    /// that entry then waits for the [thresholds](Self::thresholds). Changes to other entries are saved at once.
    pub fn pose_entry(mut self, name: impl Into<String>) -> Self {
        self.pose_entries.push(name.into());
        self
    }

    /// Returns the chunk that contains this position, or `None` if there is no grid or the position is not finite.
    pub fn chunk_at(&self, position: impl Into<[f32; 3]>) -> Option<Chunk> {
        let (size, position) = (self.chunk_size?, position.into());
        let [x, y, z] = [0, 1, 2].map(|axis| (position[axis] / size[axis]).floor() as i32);
        position.iter().all(|part| part.is_finite()).then(|| Chunk::new(x, y, z))
    }

    /// Whether the world is divided into [chunks](Self::chunks).
    pub fn has_grid(&self) -> bool {
        self.chunk_size.is_some()
    }

    /// Returns the origin of a container's space, in the world's space.
    pub(crate) fn origin_of(&self, container: &Container) -> Pose {
        self.origin_in(container, None)
    }

    /// Like `origin_of`, but with the chunk size that a record was `saved` with, if it names one.
    pub(crate) fn origin_in(&self, container: &Container, saved: Option<[f32; 3]>) -> Pose {
        match container.as_chunk().zip(saved.or(self.chunk_size)) {
            Some((chunk, size)) => {
                Pose::at([0, 1, 2].map(|axis| match chunk.coordinates()[axis] {
                    index if size[axis].is_finite() => index as f32 * size[axis],
                    _ => 0.0,
                }))
            }
            None if container.id().is_empty() => Pose::IDENTITY,
            None => self.origins.get(container.id()).copied().unwrap_or_default(),
        }
    }

    /// Whether an entity at this position is still in this chunk, allowing for the border margin.
    pub(crate) fn keeps(&self, chunk: Chunk, position: [f32; 3]) -> bool {
        let margin = |size: f32| self.border_margin.unwrap_or(size / 16.0);
        self.span(position, margin).is_none_or(|Span([low, high])| {
            let [low, at, high] = [low, chunk, high].map(Chunk::coordinates);
            (0..3).all(|axis| (low[axis]..=high[axis]).contains(&at[axis]))
        })
    }

    /// The chunks that a player at this position needs.
    pub(crate) fn around(&self, position: [f32; 3]) -> Option<Span> {
        let most = self.max_reach();
        self.span(position, |size| self.load_range.unwrap_or(size).min(most * size))
    }

    /// Defaults the load range to the view's range plus its margin, and warns if that exceeds the reach.
    pub(crate) fn with_view(mut self, view: Option<(f32, f32)>) -> Self {
        self.load_range = self.load_range.or(view.map(|(range, margin)| range + margin));
        let most = self.max_reach();
        if let Some((range, size)) = self.load_range.zip(self.chunk_size)
            && size.iter().any(|size| range > most * size)
        {
            tracing::warn!(
                "only {most} chunks load on each side of a player, which is short of the range of \
                 {range}: make the chunks larger"
            );
        }
        self
    }

    fn max_reach(&self) -> f32 {
        let is_cubic = self.chunk_size.is_some_and(|size| size.into_iter().all(f32::is_finite));
        if is_cubic { MAX_CUBIC_REACH } else { MAX_REACH }
    }

    /// Whether the change from `saved` to `live` reaches a threshold.
    pub(crate) fn is_worth_saving(&self, saved: &Motion, live: &Motion) -> bool {
        // A distance from or to NaN is within no threshold.
        let is_pose_near = match (saved.pose, live.pose) {
            (Some(a), Some(b)) => {
                let chord = distance(a.rotation, b.rotation);
                let chord = chord.min(distance(a.rotation, b.rotation.map(|part| -part)));
                distance(a.position, b.position) < self.distance
                    && 4.0 * (chord / 2.0).asin() < self.angle
            }
            (a, b) => a.is_none() && b.is_none(),
        };
        let is_velocity_near = match (saved.velocity, live.velocity) {
            (Some(a), Some(b)) => distance(a, b) < self.speed,
            (a, b) => a.is_none() && b.is_none(),
        };
        !(saved.is_same(live) || (is_pose_near && is_velocity_near))
    }

    fn span(&self, position: [f32; 3], reach: impl Fn(f32) -> f32) -> Option<Span> {
        let reach = self.chunk_size?.map(|size| if size.is_finite() { reach(size) } else { 0.0 });
        let corner =
            |sign: f32| self.chunk_at([0, 1, 2].map(|axis| position[axis] + sign * reach[axis]));
        Some(Span([corner(-1.0)?, corner(1.0)?]))
    }
}

impl Span {
    pub(crate) fn chunks(self) -> impl Iterator<Item = Chunk> {
        let [low, high] = self.0.map(Chunk::coordinates);
        let along = move |axis: usize| low[axis]..=high[axis];
        along(0).flat_map(move |x| {
            along(1).flat_map(move |y| along(2).map(move |z| Chunk::new(x, y, z)))
        })
    }
}

#[track_caller]
fn checked(what: &str, number: f32) -> f32 {
    assert!(number.is_finite() && number >= 0.0, "{what} must be zero or more, not {number}");
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_range_stops_at_the_reach_for_its_number_of_axes() {
        for (height, reach, axes) in [(f32::INFINITY, 64usize, 2), (1.0, 16, 3)] {
            let count = |range: usize| {
                let places = Places::default().chunks([1.0, height, 1.0]).load_range(range as f32);
                places.around([0.5; 3]).unwrap().chunks().count()
            };
            let expected = [reach - 1, reach, reach].map(|side| (2 * side + 1).pow(axes));
            assert_eq!([reach - 1, reach, reach + 1].map(count), expected);
        }
    }
}
