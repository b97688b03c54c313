//! Bevy's rectangles, directions and plane rotations as values.
//!
//! Packing and interpolation treat each float by itself, so a direction or a rotation is brought back to length 1.

use bevy_math::{Dir2, Dir3, Dir3A, IRect, IVec2, Rect, Rot2, URect, UVec2, Vec2, Vec3, Vec3A};

use super::mirror::{mirrors, structs};
use crate::ReadError;

structs! {
    Rect { min, max }: Vec2;
    IRect { min, max }: IVec2;
    URect { min, max }: UVec2;
    Rot2 { cos, sin }: f32, |own: Rot2| own.try_normalize().filter(|_| !own.is_normalized()).unwrap_or(own);
}

macro_rules! directions {
    ($($direction:ident: $vector:ty),*) => {
        mirrors! {$(
            $direction as $vector: |own| **own, |vector, _| match vector.is_normalized() {
                true => Ok($direction::new_unchecked(vector)),
                false => $direction::new(vector).map_err(|_| ReadError::invalid("it holds a vector with no direction")),
            };
        )*}
    };
}

directions!(Dir2: Vec2, Dir3: Vec3, Dir3A: Vec3A);
