//! The whole map at a glance, with two pixels in each character.

use ratatui::prelude::{Buffer, Color, Rect};

use super::{Scene, palette};
use crate::game::{Land, Position};

pub(super) fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let (width, height) = (i32::from(area.width), i32::from(area.height) * 2);
    let (land_width, land_height) = (i32::from(Land::WIDTH), i32::from(Land::HEIGHT));
    let mut paint = |x: i32, y: i32, colour: Color| {
        if (0..width).contains(&x) && (0..height).contains(&y) {
            let cell = buffer[(area.x + x as u16, area.y + y as u16 / 2)].set_char('▀');
            *(if y % 2 == 0 { &mut cell.fg } else { &mut cell.bg }) = colour;
        }
    };

    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let corner =
            Position { x: (x * land_width / width) as i16, y: (y * land_height / height) as i16 };
        paint(x, y, blend(&scene.land, corner));
    }

    let villages = scene.villages.iter().map(|(_, at)| (at, palette::VILLAGE));
    let players = scene.players.iter().map(|(_, player, at, _)| (at, palette::colour_of(player)));
    let me = scene.me().map(|(_, _, at, _)| (at, Color::from_u32(0xffffff)));
    for (at, colour) in villages.chain(players).chain(me) {
        paint(i32::from(at.x) * width / land_width, i32::from(at.y) * height / land_height, colour);
    }
}

/// The mean colour of some of the tiles that one pixel covers.
fn blend(land: &Land, corner: Position) -> Color {
    const SAMPLES: [(i16, i16); 5] = [(0, 1), (3, 0), (2, 2), (1, 3), (3, 3)];
    let mut mean = [0; 3];
    for (east, south) in SAMPLES {
        let terrain = land.terrain(corner.offset(east, south));
        if let Color::Rgb(red, green, blue) = palette::ground(terrain) {
            for (mean, part) in mean.iter_mut().zip([red, green, blue]) {
                *mean += part / SAMPLES.len() as u8;
            }
        }
    }
    Color::Rgb(mean[0], mean[1], mean[2])
}
