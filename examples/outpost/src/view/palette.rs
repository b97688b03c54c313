//! The colours, and how each thing looks. A tile is two characters wide, which is about square.

use std::hash::{DefaultHasher, Hash, Hasher};

use ratatui::prelude::{Color, Line, Span, Stylize};

use crate::{
    game::{Terrain, Tile},
    text::shortened,
};

pub(super) const PANEL: Color = Color::from_u32(0x171a21);
pub(super) const RULE: Color = Color::from_u32(0x3a4150);
pub(super) const TEXT: Color = Color::from_u32(0xdcdfe4);
pub(super) const DIM: Color = Color::from_u32(0x8b93a3);
pub(super) const GOLD: Color = Color::from_u32(0xffd24a);
pub(super) const GOOD: Color = Color::from_u32(0x8fdc7a);
pub(super) const BAD: Color = Color::from_u32(0xff6b6b);
pub(super) const CHEST: Color = Color::from_u32(0x6b3a12);
pub(super) const CART: Color = Color::from_u32(0xb5402f);
pub(super) const SETTLER: Color = Color::from_u32(0xf5e9d3);
pub(super) const VISITED: Color = Color::from_u32(0xe8c27a);
pub(super) const VILLAGE: Color = Color::from_u32(0xa88a5a);

const DEEP: Color = Color::from_u32(0x173f6e);
const SHALLOWS: Color = Color::from_u32(0x235f94);
const SAND: Color = Color::from_u32(0x9c8f5c);
const GRASS: Color = Color::from_u32(0x35622c);
const FOREST: Color = Color::from_u32(0x1c4a1e);
const ROAD: Color = Color::from_u32(0x75674c);
const BRIDGE: Color = Color::from_u32(0x5e4630);

const PLAYERS: [u32; 6] = [0x5fd7ff, 0xff87d7, 0xc3a6ff, 0x5fffc3, 0xffaf5f, 0x87afff];
const NAME_LENGTH: usize = 16;

/// A player has the same colour on every screen.
pub(super) fn colour_of(name: &str) -> Color {
    Color::from_u32(PLAYERS[hash(&name) % PLAYERS.len()])
}

/// A name is checked when its player joins, but a client need not trust its server to have done so.
pub(super) fn name(name: &str) -> Span<'static> {
    shortened(name, NAME_LENGTH).fg(colour_of(name)).bold()
}

/// The colour of land that is too far away for a client to know what is on it.
pub(super) fn shaded(colour: Color) -> Color {
    match colour {
        Color::Rgb(red, green, blue) => Color::Rgb(red / 2, green / 2, blue / 2),
        other => other,
    }
}

pub(super) fn player(colour: Color) -> Line<'static> {
    "@ ".fg(PANEL).bg(colour).bold().into()
}

pub(super) fn settler(is_laden: bool) -> Line<'static> {
    "☻".fg(SETTLER) + if is_laden { "•" } else { " " }.fg(GOLD)
}

/// A chest, whose level of gold rises with its coins.
pub(super) fn chest(coins: u32) -> Line<'static> {
    let levels = ["  ", "▁▁", "▂▂", "▃▃", "▄▄", "▅▅", "▆▆"];
    levels[(coins.div_ceil(2000) as usize).min(levels.len() - 1)].fg(GOLD).bg(CHEST).into()
}

pub(super) fn cart() -> Line<'static> {
    "oo".fg(SETTLER).bg(CART).bold().into()
}

pub(super) fn ground(terrain: Terrain) -> Color {
    match terrain {
        Terrain::Deep => DEEP,
        Terrain::Shallows => SHALLOWS,
        Terrain::Sand => SAND,
        Terrain::Grass | Terrain::Roof => GRASS,
        Terrain::Forest => FOREST,
        Terrain::Rock => Color::from_u32(0x55565c),
        Terrain::Field => Color::from_u32(0x66682a),
        Terrain::House => Color::from_u32(0x8d8a78),
        Terrain::Road => ROAD,
        Terrain::Bridge => BRIDGE,
    }
}

/// The colour to use on a terminal that has only 256. The nearest to a muted green or brown is a grey
/// or a pink, so those are chosen by eye.
pub fn among_256(colour: Color) -> Color {
    Color::Indexed(match colour {
        DEEP => 24,
        SHALLOWS => 25,
        SAND => 143,
        GRASS | FOREST => 22,
        ROAD => 101,
        BRIDGE | CHEST => 94,
        CART => 124,
        DIM => 246,
        SETTLER => 230,
        Color::Rgb(red, green, blue) => anstyle_lossy::rgb_to_xterm((red, green, blue).into()).0,
        other => return other,
    })
}

/// Picks one of the terrain's patterns by a hash of the tile. Water's pattern also changes with the clock.
pub(super) fn tile(terrain: Terrain, at: Tile, clock: u32) -> Span<'static> {
    let (patterns, ink): (&[&str], u32) = match terrain {
        Terrain::Deep => (&["~ ", "  ", "  ", " ~", "  ", "  "], 0x2f62a0),
        Terrain::Shallows => (&["≈ ", "  ", " ~", "  ", "~ ", "  "], 0x5596cc),
        Terrain::Sand => (&["· ", "  ", " .", "  "], 0xc4b67c),
        Terrain::Grass => (&["  ", "  ", "' ", "  ", " ,", "  ", "  ", " \"", "  "], 0x4f8440),
        Terrain::Forest => (&["♣ ", " ♠", "♠♣", " ♣", "♣♠"], 0x3f8f45),
        Terrain::Rock => (&["▲ ", " ▲", "/\\", "^ "], 0x9d9fa8),
        Terrain::Field => (&["ψψ"], 0x9a9a3e),
        Terrain::House => (&["∩▫", "▫∩"], 0x3a3226),
        Terrain::Roof => (&["◢◣"], 0xb5704a),
        Terrain::Road => (&["  ", "  ", " ·", "  ", ". "], 0x94846a),
        Terrain::Bridge => (&["══"], 0x94744e),
    };
    let mut pattern = hash(&(at.x, at.y)) % 1024;
    if matches!(terrain, Terrain::Deep | Terrain::Shallows) {
        pattern += (clock as usize + pattern) / 32;
    }
    patterns[pattern % patterns.len()].fg(Color::from_u32(ink)).bg(ground(terrain))
}

fn hash(value: &impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as usize
}
