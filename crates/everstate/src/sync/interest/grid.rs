//! Distances, and the cells that keep their comparison local.
//!
//! An entity or a viewer counts as being at its **anchor**, which catches up with it only once it is
//! an eighth of the margin away. So most moves cost one comparison. Two anchors are together at most a
//! quarter of the margin off, which the two radii allow for.

pub(super) type Point = [f32; 3];

#[derive(Debug, Clone, Copy)]
pub(super) struct Grid {
    /// Distances between anchors: an entity comes into view within the first, and leaves beyond the second.
    radii: [f32; 2],
    /// The distance beyond which an entity's motion is sent less often.
    far: f32,
    slack: f32,
    cell_size: f32,
}

/// Returns NaN, which is within no radius, if any coordinate is NaN.
#[inline]
pub(super) fn distance(a: Point, b: Point) -> f32 {
    let [x, y, z] = [0, 1, 2].map(|axis| a[axis] - b[axis]);
    (x * x + y * y + z * z).sqrt()
}

impl Grid {
    pub(super) fn new(range: f32, margin: f32) -> Self {
        let radii = [range + margin / 4.0, range + margin * 0.75];
        // Cells exceed the radius slightly, so that rounding cannot put points in range two cells apart.
        Self { radii, far: range / 2.0, slack: margin / 8.0, cell_size: radii[1] * 1.001 }
    }

    #[inline]
    pub(super) fn is_moved(self, anchor: Point, position: Point) -> bool {
        distance(anchor, position).partial_cmp(&self.slack).is_none_or(|order| order.is_gt())
    }

    #[inline]
    pub(super) fn is_in_range(self, a: Point, b: Point, is_seen: bool) -> bool {
        distance(a, b) <= self.radii[usize::from(is_seen)]
    }

    #[inline]
    pub(super) fn is_far(self, distance: f32) -> bool {
        distance > self.far
    }

    /// Whether a viewer's move can have changed whether it sees what is at `point`.
    #[inline]
    pub(super) fn is_crossed(self, (from, to): (Point, Point), point: Point) -> bool {
        let (before, after) = (distance(from, point), distance(to, point));
        self.radii.into_iter().any(|radius| (before <= radius) != (after <= radius))
    }

    pub(super) fn cell(self, point: Point) -> [i32; 3] {
        const EDGE: f64 = (1 << 30) as f64;
        let size = f64::from(self.cell_size);
        point.map(|coordinate| (f64::from(coordinate) / size).floor().clamp(-EDGE, EDGE) as i32)
    }

    /// The cells that can have something in range.
    pub(super) fn cells_around(self, point: Point) -> impl Iterator<Item = [i32; 3]> {
        let [x, y, z] = self.cell(point);
        (0..27).map(move |index| [x + index / 9 - 1, y + index / 3 % 3 - 1, z + index % 3 - 1])
    }
}
