//! A `Transform` that is interpolated on clients, and one that is predicted too.

use bevy_transform::components::Transform;
use glam::{Quat, Vec3};

use crate::{Proxy, Stateful};

macro_rules! transform_proxy {
    ($(#[doc = $doc:literal])* $visibility:vis $name:ident, $($option:ident),*) => {
        $(#[doc = $doc])*
        #[derive(Stateful, Debug)]
        #[stateful(name = "Transform", explicit, crate = crate)]
        #[persist]
        #[sync($($option),*)]
        $visibility struct $name {
            translation: Vec3,
            rotation: Quat,
            scale: Vec3,
        }

        impl Default for $name {
            fn default() -> Self {
                Self::capture(&Transform::IDENTITY)
            }
        }

        impl Proxy for $name {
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
    };
}

transform_proxy! {
    /// Tracks `Transform` so that it moves smoothly on clients: `app.track_as::<SmoothTransform>()`.
    ///
    /// The transform is saved just as `app.track::<Transform>()` saves it. To pack it, or to have its owner
    /// write it, declare a [`Proxy`] like this one.
    pub SmoothTransform, interpolate
}

transform_proxy! {
    /// Like [`SmoothTransform`], and [predicted](crate::prediction) too: `app.track_as::<PredictedTransform>()`.
    pub PredictedTransform, interpolate, predict
}

transform_proxy! {
    /// Is declared as `Transform` itself is.
    pub(crate) PlainTransform,
}
