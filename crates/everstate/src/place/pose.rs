//! Positions and rotations, and how one space nests in another.

type Vector = [f32; 3];

/// A position and a rotation. With the feature `glam`, a pose converts from and to `(Vec3, Quat)`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pose {
    /// The position as x, y, z. In two dimensions, z is 0.
    pub position: [f32; 3],
    /// A unit quaternion, as x, y, z, w.
    pub rotation: [f32; 4],
}

impl Pose {
    /// The pose at the origin, with no rotation.
    pub const IDENTITY: Self = Self { position: [0.0; 3], rotation: [0.0, 0.0, 0.0, 1.0] };

    /// Returns the pose at this position, with no rotation.
    pub fn at(position: impl Into<[f32; 3]>) -> Self {
        Self { position: position.into(), ..Self::IDENTITY }
    }

    /// Transforms a pose from this pose's local space to its parent space.
    #[must_use]
    pub fn apply(self, local: Self) -> Self {
        if self == Self::IDENTITY {
            return local;
        }
        let position = zip(self.position, self.turn(local.position), |a, b| a + b);
        Self { position, rotation: self.turn_rotation(local.rotation) }
    }

    /// Rotates a direction or a velocity from this pose's local space to its parent space.
    pub fn turn(self, vector: [f32; 3]) -> [f32; 3] {
        if self.rotation == Self::IDENTITY.rotation {
            return vector;
        }
        let [x, y, z, w] = self.rotation;
        let twice = cross([x, y, z], vector).map(|part| 2.0 * part);
        zip(zip(vector, twice, |a, b| a + w * b), cross([x, y, z], twice), |a, b| a + b)
    }

    /// The pose that undoes this one.
    #[must_use]
    pub fn inverse(self) -> Self {
        self.localize(Self::IDENTITY)
    }

    /// The reverse of [`apply`](Self::apply).
    pub(super) fn localize(self, outer: Self) -> Self {
        if self == Self::IDENTITY {
            return outer;
        }
        let back = self.turned_back();
        let position = back.turn(zip(outer.position, self.position, |a, b| a - b));
        Self { position, rotation: back.turn_rotation(outer.rotation) }
    }

    fn turned_back(self) -> Self {
        let [x, y, z, w] = self.rotation;
        Self { rotation: [-x, -y, -z, w], ..Self::IDENTITY }
    }

    fn turn_rotation(self, rotation: [f32; 4]) -> [f32; 4] {
        if self.rotation == Self::IDENTITY.rotation {
            return rotation;
        }
        let ([a, b, c, d], [x, y, z, w]) = (self.rotation, rotation);
        [
            d * x + a * w + b * z - c * y,
            d * y - a * z + b * w + c * x,
            d * z + a * y - b * x + c * w,
            d * w - a * x - b * y - c * z,
        ]
    }
}

impl Default for Pose {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[cfg(feature = "glam")]
impl From<(glam::Vec3, glam::Quat)> for Pose {
    fn from((position, rotation): (glam::Vec3, glam::Quat)) -> Self {
        Self { position: position.into(), rotation: rotation.into() }
    }
}

#[cfg(feature = "glam")]
impl From<Pose> for (glam::Vec3, glam::Quat) {
    fn from(pose: Pose) -> Self {
        (pose.position.into(), glam::Quat::from_array(pose.rotation))
    }
}

/// An entity's pose and velocity, either of which it may lack.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Motion {
    pub(crate) pose: Option<Pose>,
    pub(crate) velocity: Option<Vector>,
}

impl Motion {
    /// Transforms the motion from the local space of `origin` to its parent space.
    pub(crate) fn out_of(self, origin: Pose) -> Self {
        Self {
            pose: self.pose.map(|pose| origin.apply(pose)),
            velocity: self.velocity.map(|velocity| origin.turn(velocity)),
        }
    }

    pub(crate) fn inside(self, origin: Pose) -> Self {
        Self {
            pose: self.pose.map(|pose| origin.localize(pose)),
            velocity: self.velocity.map(|velocity| origin.turned_back().turn(velocity)),
        }
    }

    /// Compares bits, so that a NaN equals itself, unlike with `==`.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let bits = |Self { pose, velocity }: &Self| {
            let pose =
                pose.map(|pose| (pose.position.map(f32::to_bits), pose.rotation.map(f32::to_bits)));
            (pose, velocity.map(|velocity| velocity.map(f32::to_bits)))
        };
        bits(self) == bits(other)
    }
}

pub(super) fn distance<const N: usize>(a: [f32; N], b: [f32; N]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}

fn zip(a: Vector, b: Vector, combine: impl Fn(f32, f32) -> f32) -> Vector {
    [0, 1, 2].map(|axis| combine(a[axis], b[axis]))
}

fn cross([a, b, c]: Vector, [x, y, z]: Vector) -> Vector {
    [b * z - c * y, c * x - a * z, a * y - b * x]
}
