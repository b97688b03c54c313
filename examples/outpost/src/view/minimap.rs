//! The whole map at a glance, with two pixels in each character. A client grows all the land
//! from its seed, but knows of only the players who are near.

use ratatui::prelude::{Buffer, Color, Rect};

use super::{Scene, palette};
use crate::game::{Land, Terrain, Tile};

pub(super) fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let (width, height) = (i32::from(area.width), i32::from(area.height) * 2);
    let (land_width, land_height) = (i32::from(Land::WIDTH), i32::from(Land::HEIGHT));
    let mut paint = |x: i32, y: i32, colour: Color| {
        if (0..width).contains(&x) && (0..height).contains(&y) {
            let cell = buffer[(area.x + x as u16, area.y + y as u16 / 2)].set_char('▀');
            *(if y % 2 == 0 { &mut cell.fg } else { &mut cell.bg }) = colour;
        }
    };

    let is_in_sight = scene.sight();
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let corner =
            Tile { x: (x * land_width / width) as i16, y: (y * land_height / height) as i16 };
        let ground = palette::ground(prevailing(&scene.land, corner));
        let is_seen = is_in_sight(corner.offset(2, 2));
        paint(x, y, if is_seen { ground } else { palette::shaded(ground) });
    }

    let has_visited = |square| scene.journal.iter().any(|journal| journal.has_visited(square));
    let villages = scene.land.squares().iter().map(|&square| {
        (square, if has_visited(square) { palette::VISITED } else { palette::VILLAGE })
    });
    let players = scene
        .players
        .iter()
        .map(|(_, player, at, _)| (at.tile(), palette::colour_of(&player.name)));
    let me = scene.me().map(|(_, _, at, _)| (at.tile(), Color::from_u32(0xffffff)));
    for (at, colour) in villages.chain(players).chain(me) {
        paint(i32::from(at.x) * width / land_width, i32::from(at.y) * height / land_height, colour);
    }
}

/// The most common terrain among the tiles that one pixel covers, without the details.
fn prevailing(land: &Land, corner: Tile) -> Terrain {
    let samples = [(0, 1), (3, 0), (1, 3), (4, 3), (2, 2)].map(|(east, south)| {
        match land.terrain(corner.offset(east, south)) {
            Terrain::Deep | Terrain::Shallows | Terrain::Bridge => Terrain::Shallows,
            wild @ (Terrain::Forest | Terrain::Rock) => wild,
            _ => Terrain::Grass,
        }
    });
    let count = |terrain: &Terrain| samples.iter().filter(|&sample| sample == terrain).count();
    samples.into_iter().max_by_key(count).unwrap_or(Terrain::Grass)
}
