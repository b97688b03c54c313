//! What a client sees from its viewer.

/// About 500 of 100,000 standard entities are this near to one of them.
pub(crate) const RANGE: f32 = 220.0;

/// Nothing further than this beyond the range is seen.
pub(crate) const MARGIN: f32 = 20.0;

pub(super) fn distance(a: [f32; 3], b: [f32; 3]) -> f32 {
    let [x, y, z] = [0, 1, 2].map(|axis| a[axis] - b[axis]);
    (x * x + y * y + z * z).sqrt()
}

/// Whether a client has to have what is at `position`. In the margin it may or may not.
pub(crate) fn verdict(viewer: [f32; 3], position: [f32; 3]) -> Option<bool> {
    let distance = distance(viewer, position);
    (distance <= RANGE || distance > RANGE + MARGIN).then_some(distance <= RANGE)
}
