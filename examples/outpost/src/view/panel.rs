//! The side panel: the player, the audit, the whole map and the news.

use everstate_bevy::Role;
use ratatui::{
    prelude::{Buffer, Color, Constraint, Layout, Line, Margin, Rect, Span, Stylize, Widget},
    widgets::{Block, Borders, Paragraph, Wrap},
};

use super::{
    Scene, minimap,
    palette::{self, BAD, CART, DIM, GOLD, GOOD, RULE, SETTLER, TEXT},
};
use crate::{
    game::ALL_COINS,
    text::{grouped, printable},
};

const MINIMAP_HEIGHT: u16 = 10;
/// The panel has blank lines between its sections from this height on.
const ROOM_FOR_GAPS: u16 = 22;
/// The panel has a minimap from this height on.
const ROOM_FOR_MINIMAP: u16 = 33;

/// A label on the left, and a value on the right.
type Row = (Line<'static>, Line<'static>);

pub(super) fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let area = area.inner(Margin::new(1, 0));
    let (you, audit) = (you(scene), audit(scene));
    let map_height = if area.height >= ROOM_FOR_MINIMAP { MINIMAP_HEIGHT + 1 } else { 0 };
    let gap = u16::from(area.height >= ROOM_FOR_GAPS);
    let [you_area, audit_area, map_area, _, news_area] = area.layout(&Layout::vertical([
        Constraint::Length(you.len() as u16 + 1 + gap),
        Constraint::Length(audit.len() as u16 + 1 + gap),
        Constraint::Length(map_height),
        Constraint::Length(gap.min(map_height)),
        Constraint::Fill(1),
    ]));

    let role = if scene.everstate.role() == Some(Role::Host) { "hosting" } else { "joined" };
    let online = format!(" {role}, {} online", scene.roster.names.len());
    table(you, section("OUTPOST ".fg(GOLD), online.fg(DIM), you_area, buffer), buffer);
    table(audit, section("Coins ".fg(TEXT), Span::default(), audit_area, buffer), buffer);
    let visits: usize = scene.journal.iter().map(|journal| journal.visits.len()).sum();
    let visited = format!(" {visits} of {} visited", scene.land.squares().len());
    minimap::draw(scene, section("Map ".fg(TEXT), visited.fg(DIM), map_area, buffer), buffer);
    Paragraph::new(scene.feed.0.iter().cloned().collect::<Vec<_>>())
        .wrap(Wrap { trim: true })
        .render(section("News ".fg(TEXT), Span::default(), news_area, buffer), buffer);
}

/// The figures that matter most, for a screen with no room for the panel.
pub(super) fn one_line(scene: &Scene) -> Line<'static> {
    let purse = scene.me().map_or(0, |(.., purse)| purse.coins());
    Line::from(vec![
        " purse ".fg(DIM),
        grouped(purse).fg(GOLD),
        "  all ".fg(DIM),
        total(scene),
        "  saved ".fg(DIM),
        checkpoint(scene),
    ])
}

/// Draws a heading, and returns the area below it.
fn section(title: Span, note: Span, area: Rect, buffer: &mut Buffer) -> Rect {
    let block = Block::new()
        .borders(Borders::TOP)
        .border_style(RULE)
        .title(title.bold())
        .title(Line::from(note).right_aligned());
    (&block).render(area, buffer);
    block.inner(area)
}

fn table(rows: Vec<Row>, area: Rect, buffer: &mut Buffer) {
    for ((label, value), area) in rows.into_iter().zip(area.rows()) {
        label.render(area, buffer);
        value.right_aligned().render(area, buffer);
    }
}

fn row(label: impl Into<Line<'static>>, value: impl Into<Line<'static>>) -> Row {
    (label.into(), value.into())
}

fn you(scene: &Scene) -> Vec<Row> {
    let Some((_, player, _, purse)) = scene.me() else {
        return vec![row("Arriving…".fg(DIM), "")];
    };
    let mut rows = vec![row(palette::name(&player.name), grouped(purse.coins()).fg(GOLD).bold())];
    rows.extend(within_reach(scene).unwrap_or_else(|| {
        [row("Walk up to a chest or a cart".fg(DIM), ""), row("to take and give.".fg(DIM), "")]
    }));
    rows
}

fn within_reach(scene: &Scene) -> Option<[Row; 2]> {
    let stash = scene.stash_in_reach()?;
    let name_of =
        |village| scene.villages.get(village).ok().map(|(village, _)| printable(&village.name));
    if let Ok((_, cart, _, purse)) = scene.carts.get(stash) {
        let status = if cart.is_parked { "parked at" } else { "bound for" };
        let village = cart.village.and_then(name_of).unwrap_or_else(|| "afar".to_owned());
        return Some([row("Cart", grouped(purse.coins())), row(status.fg(DIM), village.fg(DIM))]);
    }
    let (_, chest, _, purse) = scene.chests.get(stash).ok()?;
    let village = name_of(scene.parents.get(stash).ok()?.parent())?;
    // A player who is offline or out of sight is still referred to, as an `Absent` entity with no name.
    let opener = match chest.opened_by.map(|player| scene.players.get(player)) {
        Some(Ok((_, player, ..))) => palette::name(&player.name),
        Some(Err(_)) => "someone away".fg(DIM),
        None => "no player".fg(DIM),
    };
    Some([
        row(format!("Chest of {village}"), grouped(purse.coins())),
        row("opened by".fg(DIM), opener),
    ])
}

fn audit(scene: &Scene) -> Vec<Row> {
    let audit = &scene.audit;
    let [chests, carts, settlers] = audit.census;
    let parts = [
        (format!("{chests} chests"), audit.chests, GOLD),
        (format!("{carts} carts"), audit.carts, CART),
        (format!("{settlers} settlers"), audit.settlers, SETTLER),
        ("players here".to_owned(), audit.players, Color::from_u32(0x5fd7ff)),
        ("players away".to_owned(), audit.away, DIM),
    ];
    let parts =
        parts.map(|(label, coins, colour)| row("■ ".fg(colour) + label.fg(DIM), grouped(coins)));
    let verdicts = [row("Audit".bold(), total(scene)), row("Checkpoint".bold(), checkpoint(scene))];
    parts.into_iter().chain(verdicts).collect()
}

fn total(scene: &Scene) -> Span<'static> {
    let total = scene.audit.total();
    let (mark, colour) = if total == u64::from(ALL_COINS) { ('✓', GOOD) } else { ('✗', BAD) };
    format!("{mark} {}", grouped(total)).fg(colour).bold()
}

fn checkpoint(scene: &Scene) -> Span<'static> {
    match scene.audit.checkpoint_age {
        Some(age) => format!("{:.1} s ago", age.as_secs_f32()).fg(if scene.audit.is_overdue {
            BAD
        } else {
            GOOD
        }),
        None => "pending".fg(DIM),
    }
}
