//! A pose with a scale, which defines the space that an entity's children are in.

use super::Pose;

/// Where an entity is in its parent's space, and how large.
///
/// A frame transforms a position exactly. A rotation and a scale are exact too, unless the parent is
/// stretched along an axis that the child is rotated against, which would shear the child.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Frame {
    /// The position and the rotation.
    pub pose: Pose,
    /// The scale along each of the entity's own axes. A negative factor mirrors the entity.
    pub scale: [f32; 3],
}

impl Frame {
    /// The frame that changes nothing.
    pub const IDENTITY: Self = Self { pose: Pose::IDENTITY, scale: [1.0; 3] };

    /// Transforms a frame from this frame's local space to its parent space.
    #[must_use]
    pub fn apply(self, local: Self) -> Self {
        let scaled = local.stretched(self.scale, |part, factor| part * factor);
        Self { pose: self.pose.apply(scaled.pose), ..scaled }
    }

    /// The reverse of [`apply`](Self::apply). The scaling of an axis whose scale is zero is not reversed.
    #[must_use]
    pub fn localize(self, outer: Self) -> Self {
        let unscaled = Self { pose: self.pose.localize(outer.pose), ..outer };
        unscaled.stretched(self.scale, |part, by| if by == 0.0 { part } else { part / by })
    }

    fn stretched(self, factors: [f32; 3], stretch: fn(f32, f32) -> f32) -> Self {
        if factors == Self::IDENTITY.scale {
            return self;
        }
        let each = |vector: [f32; 3]| [0, 1, 2].map(|axis| stretch(vector[axis], factors[axis]));
        // A mirror reverses the rotations about the two axes in its plane.
        let ([a, b, c], [x, y, z, w]) = (factors.map(f32::signum), self.pose.rotation);
        let rotation = [x * b * c, y * a * c, z * a * b, w];
        Self {
            pose: Pose { position: each(self.pose.position), rotation },
            scale: each(self.scale),
        }
    }
}

impl From<Pose> for Frame {
    fn from(pose: Pose) -> Self {
        Self { pose, ..Self::IDENTITY }
    }
}

#[cfg(all(test, feature = "glam"))]
mod tests {
    use glam::{Affine3A, EulerRot, Quat, Vec3};

    use super::*;

    #[test]
    fn frames_nest_as_matrices_do_through_mirrors() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut frame = || {
            let mut number = || random.f32() * 6.0 - 3.0;
            let position = Vec3::new(number(), number(), number());
            let rotation = Quat::from_euler(EulerRot::XYZ, number(), number(), number());
            let size = number().abs() + 0.5;
            let scale = [(); 3].map(|()| size * number().signum());
            Frame { pose: (position, rotation).into(), scale }
        };
        let matrix = |frame: Frame| {
            let (position, rotation) = frame.pose.into();
            Affine3A::from_scale_rotation_translation(frame.scale.into(), rotation, position)
        };
        for _ in 0..200 {
            let (parent, child) = (frame(), frame());
            let outer = parent.apply(child);
            assert!(matrix(outer).abs_diff_eq(matrix(parent) * matrix(child), 1e-3));
            assert!(matrix(parent.localize(outer)).abs_diff_eq(matrix(child), 1e-3));
        }
    }
}
