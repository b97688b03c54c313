//! The land around the player, and all that is on it.

use bevy_ecs::entity::Entity;
use ratatui::prelude::{Buffer, Color, Line, Rect, Span, Style, Stylize};

use super::{
    Scene,
    palette::{self, BAD, GOLD, PANEL, TEXT},
};
use crate::{
    game::{Land, Position, Tile},
    text::{grouped, printable},
};

/// How many ticks a chest or a cart glints for when its coins change.
const GLINT: u8 = 4;

pub(super) fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let mut map = Window::around(scene.focus(), area, buffer);
    map.paint_terrain(scene);
    for (_, _, &at, purse) in &scene.settlers {
        map.put(at, &palette::settler(purse.coins() > 0));
    }
    for (village, &square) in &scene.villages {
        map.label(square, -2, format!(" {} ", printable(&village.name)).fg(TEXT).bg(PANEL));
    }
    for (entity, _, &at, purse) in &scene.chests {
        map.put(at, &glinting(scene, entity, palette::chest(purse.coins())));
    }
    for (entity, _, &at, _) in &scene.carts {
        map.put(at, &glinting(scene, entity, palette::cart()));
    }
    if let Some((stash, &at)) = scene.stash_in_reach().and_then(|id| scene.stashes.get(id).ok())
        && let Ok(purse) = scene.purses.get(stash)
    {
        let far_side = if scene.focus().y > at.tile().y { -1 } else { 1 };
        map.label(at, far_side, grouped(purse.coins()).fg(GOLD).bg(PANEL));
    }
    // This process's player comes last, to be on top of any crowd.
    for (entity, player, &at, _) in scene.players.iter().chain(scene.me()) {
        map.put(at, &palette::player(palette::colour_of(&player.name)));
        map.label(at, -1, palette::name(&player.name).bg(PANEL));
        if let Some(change) = scene.effects.changes.get(&entity) {
            let colour = if change.coins > 0 { GOLD } else { BAD };
            let rise = i32::from(change.age / 15);
            map.label(at, -2 - rise, format!("{:+}", change.coins).fg(colour).bg(PANEL).bold());
        }
    }
}

fn glinting(scene: &Scene, entity: Entity, mut look: Line<'static>) -> Line<'static> {
    if scene.effects.changes.get(&entity).is_some_and(|change| change.age < GLINT) {
        look.spans.iter_mut().for_each(|span| span.style.fg = Some(Color::from_u32(0xfff6c8)));
    }
    look
}

/// The part of the map that fits an area of the screen.
struct Window<'a> {
    area: Rect,
    /// The tile at the top left.
    corner: Tile,
    buffer: &'a mut Buffer,
}

impl<'a> Window<'a> {
    /// Keeps `focus` in the middle until an edge is in view, and centres a map that fits whole.
    fn around(focus: Tile, area: Rect, buffer: &'a mut Buffer) -> Self {
        let start = |focus: i16, shown: u16, all: i16| {
            let shown = i16::try_from(shown).unwrap_or(i16::MAX);
            match all - shown {
                hidden @ 0.. => focus.saturating_sub(shown / 2).clamp(0, hidden),
                spare => spare / 2,
            }
        };
        let corner = Tile {
            x: start(focus.x, area.width / 2, Land::WIDTH),
            y: start(focus.y, area.height, Land::HEIGHT),
        };
        Self { area, corner, buffer }
    }

    fn paint_terrain(&mut self, scene: &Scene) {
        let is_in_sight = scene.sight();
        for (south, y) in (0..i16::MAX).zip(self.area.top()..self.area.bottom()) {
            for (east, x) in (0..i16::MAX).zip((self.area.left()..self.area.right()).step_by(2)) {
                let at = self.corner.offset(east, south);
                let mut tile = palette::tile(scene.land.terrain(at), at, scene.effects.clock);
                if !is_in_sight(at) {
                    tile.style.fg = tile.style.fg.map(palette::shaded);
                    tile.style.bg = tile.style.bg.map(palette::shaded);
                }
                self.buffer.set_span(x, y, &tile, self.area.right() - x);
            }
        }
    }

    /// Returns a position's column and row relative to the area, possibly outside it. A tile is two columns
    /// wide, so movement east or west is drawn at half tiles too.
    fn cell(&self, at: Position) -> (i32, i32) {
        let corner = Position::from(self.corner);
        let cell = |tiles: f32| i32::from(tiles.round() as i16);
        (cell((at.x - corner.x) * 2.0), cell(at.y - corner.y))
    }

    /// Converts a cell of the area to screen coordinates, or returns `None` if it is outside the area.
    fn on_screen(&self, (column, row): (i32, i32)) -> Option<(u16, u16)> {
        let column = u16::try_from(column).ok().filter(|&x| x < self.area.width)?;
        let row = u16::try_from(row).ok().filter(|&y| y < self.area.height)?;
        Some((self.area.x + column, self.area.y + row))
    }

    fn put(&mut self, at: Position, look: &Line) {
        if let Some((x, y)) = self.on_screen(self.cell(at)) {
            self.buffer.set_line(x, y, look, self.area.right() - x);
        }
    }

    /// Writes text `rows_below` rows under a tile that is in view, shifted sideways so that none is cut off.
    fn label(&mut self, at: Position, rows_below: i32, text: Span) {
        let ((column, row), width) = (self.cell(at), text.width() as i32);
        let start = (column + 1 - width / 2).min(i32::from(self.area.width) - width).max(0);
        if self.on_screen((column, row)).is_some()
            && let Some((x, y)) = self.on_screen((start, row + rows_below))
        {
            let style = Style::new().not_bold().patch(text.style);
            self.buffer.set_span(x, y, &text.style(style), self.area.right() - x);
        }
    }
}
