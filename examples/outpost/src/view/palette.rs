//! The colours, and how each thing looks. A tile is two characters wide, which is about square.

use std::hash::{DefaultHasher, Hash, Hasher};

use ratatui::prelude::{Color, Line, Span, Stylize};

use crate::{
    game::{Player, Position, Terrain},
    text::printable,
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
pub(super) const VILLAGE: Color = Color::from_u32(0xa88a5a);

const PLAYERS: [u32; 6] = [0x5fd7ff, 0xff87d7, 0xc3a6ff, 0x5fffc3, 0xffaf5f, 0x87afff];
const NAME_LENGTH: usize = 16;

/// A player has the same colour on every screen.
pub(super) fn colour_of(player: &Player) -> Color {
    Color::from_u32(PLAYERS[hash(&player.name) % PLAYERS.len()])
}

/// A name is checked when its player joins, but a client need not trust its server to have done so.
pub(super) fn name(player: &Player) -> Span<'static> {
    let mut name = printable(&player.name);
    if let Some((end, _)) = name.char_indices().nth(NAME_LENGTH) {
        name.replace_range(end.., "…");
    }
    name.fg(colour_of(player)).bold()
}

pub(super) fn player(colour: Color) -> Line<'static> {
    "@ ".fg(PANEL).bg(colour).bold().into()
}

pub(super) fn settler(is_laden: bool) -> Line<'static> {
    "☻".fg(SETTLER) + if is_laden { "•" } else { " " }.fg(GOLD)
}

/// The gold in it rises with its coins.
pub(super) fn chest(coins: u32) -> Line<'static> {
    let levels = ["  ", "▁▁", "▂▂", "▃▃", "▄▄", "▅▅", "▆▆"];
    levels[(coins.div_ceil(2000) as usize).min(levels.len() - 1)].fg(GOLD).bg(CHEST).into()
}

pub(super) fn cart() -> Line<'static> {
    "oo".fg(SETTLER).bg(CART).bold().into()
}

pub(super) fn ground(terrain: Terrain) -> Color {
    Color::from_u32(match terrain {
        Terrain::Deep => 0x173f6e,
        Terrain::Shallows => 0x235f94,
        Terrain::Sand => 0x9c8f5c,
        Terrain::Grass | Terrain::Roof => 0x35622c,
        Terrain::House => 0x8d8a78,
        Terrain::Forest => 0x1c4a1e,
        Terrain::Rock => 0x55565c,
        Terrain::Field => 0x66682a,
        Terrain::Road => 0x75674c,
        Terrain::Bridge => 0x5e4630,
    })
}

/// Each tile has its own one of its terrain's patterns, and the water's changes with the clock.
pub(super) fn tile(terrain: Terrain, at: Position, clock: u32) -> Span<'static> {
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
