//! Bevy's colours as values. A `Color` keeps its colour space.

use bevy_color::{
    Color, Hsla, Hsva, Hwba, Laba, Lcha, LinearRgba, Okhsla, Okhsva, Okhwba, Oklaba, Oklcha, Srgba,
    Xyza,
};

use super::mirror::{mirrors, structs};
use crate::Value;

macro_rules! spaces {
    ($($space:ident { $($channel:ident),* })*) => {
        structs!($($space { $($channel,)* alpha }: f32;)*);

        #[derive(Value)]
        #[value(crate = crate)]
        enum InSpace {
            $($space { color: $space }),*
        }

        mirrors! {
            Color as InSpace:
                |own| match *own { $(Color::$space(color) => InSpace::$space { color }),* },
                |mirror, _| Ok(match mirror { $(InSpace::$space { color } => Color::$space(color)),* });
        }
    };
}

spaces! {
    Srgba { red, green, blue }
    LinearRgba { red, green, blue }
    Hsla { hue, saturation, lightness }
    Hsva { hue, saturation, value }
    Hwba { hue, whiteness, blackness }
    Laba { lightness, a, b }
    Lcha { lightness, chroma, hue }
    Oklaba { lightness, a, b }
    Oklcha { lightness, chroma, hue }
    Xyza { x, y, z }
    Okhsla { hue, saturation, lightness }
    Okhsva { hue, saturation, value }
    Okhwba { hue, whiteness, blackness }
}
