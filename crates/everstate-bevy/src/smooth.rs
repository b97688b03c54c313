//! A `Transform` that is interpolated on clients.

use bevy_transform::components::Transform;
use glam::{Quat, Vec3};

use crate::{Proxy, Stateful};

/// Tracks `Transform` so that it moves smoothly on clients: `app.track_as::<SmoothTransform>()`.
///
/// The transform is saved just as `app.track::<Transform>()` saves it. To pack it, or to have its owner
/// write it, declare a [`Proxy`] like this one.
#[derive(Stateful, Debug)]
#[stateful(name = "Transform", explicit, crate = crate)]
#[persist]
#[sync(interpolate)]
pub struct SmoothTransform {
    translation: Vec3,
    rotation: Quat,
    scale: Vec3,
}

impl Default for SmoothTransform {
    fn default() -> Self {
        Self::capture(&Transform::IDENTITY)
    }
}

impl Proxy for SmoothTransform {
    type Of = Transform;

    fn capture(&Transform { translation, rotation, scale }: &Transform) -> Self {
        Self { translation, rotation, scale }
    }

    fn build(self) -> Transform {
        let Self { translation, rotation, scale } = self;
        Transform { translation, rotation, scale }
    }

    fn apply(self, transform: &mut Transform) {
        *transform = self.build();
    }
}
