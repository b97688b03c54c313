//! The line of keys, and the help that `?` opens.

use bevy_ecs::prelude::*;
use ratatui::{
    prelude::{Buffer, Constraint, Line, Rect, Span, Stylize, Widget},
    widgets::{Block, BorderType, Clear, Padding, Paragraph, Wrap},
};

use super::{
    Action, Scene,
    palette::{self, DIM, GOLD, PANEL, RULE, TEXT},
};

/// Wide enough for a fingerprint.
const WIDTH: u16 = 68;

#[derive(Resource, Default)]
pub(super) struct Help {
    pub(super) is_open: bool,
}

pub(super) fn toggle(action: On<Action>, mut help: ResMut<Help>) {
    match *action {
        Action::ToggleHelp => help.is_open = !help.is_open,
        Action::Cancel => help.is_open = false,
        _ => {}
    }
}

/// The line of key hints. A narrow screen cuts off the last ones, which the help lists too.
pub(super) fn keys(is_typing: bool) -> Line<'static> {
    let keys: &[_] = match is_typing {
        true => &[("Enter", "send"), ("Esc", "cancel")],
        false => &[
            ("←↑↓→", "walk"),
            ("t", "take"),
            ("g", "give"),
            ("?", "help"),
            ("q", "quit"),
            ("v", "travel"),
            ("Enter", "chat"),
        ],
    };
    keys.iter()
        .flat_map(|(key, does)| [format!(" {key} ").fg(GOLD).bold(), format!("{does} ").fg(DIM)])
        .collect()
}

pub(super) fn draw(scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let legend = |look: Line<'static>, meaning| look + Span::raw("  ") + Span::raw(meaning);
    let mut lines = vec![
        Line::raw("This world has a million coins. Kill its server whenever you"),
        Line::raw("like and start it again: it will still have a million."),
        Line::default(),
        legend(palette::player(TEXT), "A player, who walks with the arrows, WASD or HJKL"),
        legend(palette::settler(true), "A settler who is hauling coins"),
        legend(palette::chest(8000), "A chest, and how full it is"),
        legend(palette::cart(), "A cart, which carries coins between villages"),
        Line::default(),
        Line::raw("Press v to travel to the next village, and Enter to chat or /pay."),
    ];
    if let Some((address, fingerprint)) =
        scene.everstate.address().zip(scene.everstate.fingerprint())
    {
        lines.extend([
            Line::default(),
            Line::raw("Others can join with:"),
            format!("outpost join {address} --fingerprint").fg(GOLD).into(),
            fingerprint.to_string().fg(GOLD).into(),
        ]);
    }
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(RULE)
        .padding(Padding::horizontal(1))
        .title(" Help ".fg(GOLD).bold());
    let area = area.centered(Constraint::Length(WIDTH), Constraint::Length(lines.len() as u16 + 2));
    Clear.render(area, buffer);
    let text = Paragraph::new(lines).wrap(Wrap { trim: false });
    text.fg(TEXT).bg(PANEL).block(block).render(area, buffer);
}
